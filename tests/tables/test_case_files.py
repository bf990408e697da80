import csv
import gzip
import io
import subprocess
import sys

import pandas as pd
import pytest

from mncbn import ParseError, read_cases
from mncbn.cli.tables import write_table
from mncbn.evidence.cases import encode_cases
from mncbn.tables import blocks
from mncbn.tables.reading import read_chunks
from tests.shared import data_path

PLAIN = "id,rash,grade\n007,None,1\n8,NA,\n"
EXPECTED = {"id": ["007", "8"], "rash": ["None", "NA"], "grade": ["1", ""]}


def written(folder, data, name="cases.csv"):
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN,
        *[PLAIN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")],
        *[PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n")],
        f"\n,,\n{PLAIN},,\n  \n",
        '"id", "rash", "grade"\n"007", "None", "1"\n"8", "NA", ""\n',
    ],
)
def test_forms_of_one_table(tmp_path, text):
    assert read_cases(written(tmp_path, text)).to_dict("list") == EXPECTED


def test_gzip_and_parquet(tmp_path):
    zipped = written(tmp_path, gzip.compress(PLAIN.encode()), "cases.CSV.GZ")
    assert read_cases(zipped).to_dict("list") == EXPECTED
    pd.DataFrame(EXPECTED).set_index("id").to_parquet(tmp_path / "cases.parquet")
    assert read_cases(tmp_path / "cases.parquet").to_dict("list") == EXPECTED


def test_parquet_keeps_long_ids_and_likelihoods(tmp_path):
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None]), "flu": [[0.2, 0.8], None]})
    frame.to_parquet(tmp_path / "cases.parquet")
    variables = {"flu": ("no", "yes")}
    cases = encode_cases(read_cases(tmp_path / "cases.parquet"), variables, variables)
    assert cases.carried["id"][0] == 2**60 + 1
    assert cases.evidence.masks(variables)["flu"].tolist() == [[0.2, 0.8], [1, 1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("a\nx;y\n", {"a": ["x;y"]}),
        (",a\n0,x\n", {"Unnamed: 0": ["0"], "a": ["x"]}),
        ("mass, kg;a\n1;x\n2,5;y\n", {"mass, kg": ["1", "2,5"], "a": ["x", "y"]}),
        ('a,b\n"x,\n""y""",z\n', {"a": ['x,\n"y"'], "b": ["z"]}),
    ],
)
def test_awkward_tables(tmp_path, text, expected):
    assert read_cases(written(tmp_path, text)).to_dict("list") == expected


@pytest.mark.parametrize("text", ["a,b\nx,y\n,\n?,\n,\n", "a\nx\n\n?\n\n"])
def test_empty_rows_between_cases_are_skipped_with_a_warning(tmp_path, text):
    with pytest.warns(UserWarning, match="Skipped 1 empty row between cases, from row 3"):
        assert len(read_cases(written(tmp_path, text))) == 2


def findings(path, variables):
    return encode_cases(read_cases(path), variables, variables).evidence.indices.tolist()


@pytest.mark.parametrize(("label", "name"), [("e\u0301", "é"), ("é", "e\u0301"), ('" s"', " s")])
def test_a_column_is_found_whatever_became_of_its_accents_and_spaces(tmp_path, label, name):
    variables = {"a": ("x", "y"), name: ("x", "y")}
    assert findings(written(tmp_path, f"a,{label}\nx,y\n"), variables) == [[0, 1]]


def test_text_that_we_guarded_against_spreadsheets_reads_back(tmp_path):
    write_table([pd.DataFrame({"@test": ["-", "+", "-1", "'a"]})], tmp_path / "cases.csv")
    variables = {"@test": ("+", "-", "-1", "a", "'a")}
    assert findings(tmp_path / "cases.csv", variables) == [[1], [0], [2], [4]]


def test_single_precision_in_parquet_names_its_state(tmp_path):
    pd.DataFrame({"dose": [0.1, None, 1]}, dtype="float32").to_parquet(tmp_path / "cases.pq")
    assert findings(tmp_path / "cases.pq", {"dose": ("1", "0.1")}) == [[1], [-1], [0]]


def test_intervals_and_periods_in_parquet_become_their_text(tmp_path):
    path = tmp_path / "cases.pq"
    ages = pd.arrays.IntervalArray.from_tuples([(10, 50), None, (0, 10)])
    months = pd.PeriodIndex(["2024-01", "2024-02", None], freq="M")
    pd.DataFrame({"age": ages, "month": months}).to_parquet(path)
    variables = {"age": ("(0, 10]", "(10, 50]"), "month": ("2024-01", "2024-02")}
    assert findings(path, variables) == [[1, 0], [-1, 1], [0, -1]]
    # A process that has not written the file has yet to learn of pandas' types.
    code = "import mncbn, sys; print(*mncbn.read_cases(sys.argv[1]).iloc[0])"
    fresh = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert fresh == "(10.0, 50.0] 2024-01\n"


@pytest.mark.parametrize(
    ("data", "message", "line"),
    [
        ("", "empty", None),
        (PLAIN + "9,None\n", "2 cells, but the header has 3", 4),
        (PLAIN + "Doe, J.,None,\n", "4 cells.*quotes", 4),
        ("a,b,\nx,y,z\n", "past the header's last name", 2),
        (PLAIN + '9,None,"1\n10,None,2\n', "quote is closed", 4),
        ("Ward 3\n\n" + PLAIN, "title above the header", 3),
        ("Ward 3,,\n" + PLAIN, "title above the header", 2),
        ("a,b, a\n", "several columns called 'a'", None),
        ("a\ncafé\n".encode("cp1252"), "not UTF-8", None),
    ],
)
def test_refusals(tmp_path, data, message, line):
    path = written(tmp_path, data)
    with pytest.raises(ParseError, match=message) as caught:
        read_cases(path)
    assert (caught.value.path, caught.value.line) == (str(path), line)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("cases.csv.gz", PLAIN, "gunzip"),
        ("cases.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-9], "gunzip"),
        ("cases.parquet.gz", b"PAR1\x15\x80", "drop .gz from its name"),
        ("cases.parquet.gzip", b"PAR1\x15\x80", "end its name with .parquet"),
        ("cases.parquet", PLAIN, "as Parquet"),
        ("cases.xlsx", PLAIN, "as a workbook"),
        ("cases.xls", PLAIN, "Save it as .xlsx"),
    ],
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, data, message):
    with pytest.raises(ParseError, match=message):
        read_cases(written(tmp_path, data, name))


def test_a_missing_file(tmp_path):
    with pytest.raises(ParseError, match="No such file"):
        read_cases(tmp_path / "cases.csv")


def test_chunks_are_indexed_by_the_rows_of_a_spreadsheet(tmp_path):
    path, shares = written(tmp_path, '\na,\nx,\n\n"y\ny",\nz,\n'), []
    chunks = list(read_chunks(path, most_rows=2, on_progress=shares.append))
    assert [chunk["a"].to_dict() for chunk in chunks] == [{3: "x", 5: "y\ny"}, {6: "z"}]
    assert shares[-1] == 1


@pytest.mark.parametrize("name", ["alarm.csv.gz", "soybean.csv", "vote.csv"])
def test_real_tables_read_as_in_pandas(name):
    path = data_path(f"cases/{name}")
    expected = pd.read_csv(path, dtype=str, keep_default_na=False, skipinitialspace=True)
    pd.testing.assert_frame_equal(read_cases(path), expected)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "top", ["Ward 3\n", "Ward 3,,\n,,\n", "Rash\n\n", 'A 3" pipe; May\n', "sep=,\nWard 3\n"]
)
def test_the_names_show_the_header_below_a_title(tmp_path, top, delimiter):
    path = written(tmp_path, (top + PLAIN).replace(",", delimiter))
    assert read_cases(path, names=["rash", "GRADE"]).to_dict("list") == EXPECTED


def test_a_declared_delimiter_needs_no_names(tmp_path):
    path = written(tmp_path, "sep=;\na,b;c\n1,5;x\n")
    assert read_cases(path).to_dict("list") == {"a,b": ["1,5"], "c": ["x"]}


def test_a_case_that_spells_the_names_is_no_header(tmp_path):
    path = written(tmp_path, "id,a\nb,a\n")
    assert read_cases(path, names=["a", "b"]).to_dict("list") == {"id": ["b"], "a": ["a"]}


def test_a_full_row_above_the_header_is_not_dropped_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="Row 2 names the variables"):
        read_cases(written(tmp_path, "1,2,3\n" + PLAIN), names=["rash"])


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("mark", ",;|")
def test_results_read_back_though_their_labels_hold_delimiters(tmp_path, name, rows, mark):
    frame = pd.DataFrame({f"x=(0{mark} 1]": 0.25, f"x=(1{mark} 2]": 0.75}, range(rows))
    write_table([frame], tmp_path / name)
    assert read_cases(tmp_path / name).astype(float).equals(frame)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
@pytest.mark.parametrize("cells", [[], ["p|q"], ["p|q", "r"]])
def test_a_table_that_two_marks_split_is_what_its_extension_says(tmp_path, name, cells):
    table = {"age": cells, "x|y": ["a:b"] * len(cells)}
    write_table([pd.DataFrame(table, dtype=str)], tmp_path / name)
    assert read_cases(tmp_path / name).to_dict("list") == table


@pytest.fixture(params=[1, 4, 9, 2**20])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", request.param)
    monkeypatch.setattr("mncbn.tables.text.TOP_ROWS", 5)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ['"x,""y""",z', 'x"y,z', ' "x,y",z', '"x\ny",z', "x,\u00a0z"])
def test_an_odd_row_among_plain_chunks_reads_as_in_the_csv_module(tmp_path, odd, end):
    text = end.join(["a,b", *["1,2"] * 5, odd, *['"3",'] * 4, ""])
    _, *rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    read = pd.concat(read_chunks(written(tmp_path, text), most_rows=2))
    assert read.to_numpy().tolist() == [[cell.strip() for cell in row] for row in rows]
    assert read.index.tolist() == list(range(2, 12))


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("bad", ["1", "1,2,3", '"1"2,3', '1,"2'])
def test_the_line_of_a_fault_after_plain_chunks(tmp_path, bad):
    path = written(tmp_path, 'sep=,\nWard 3\na,"b\nc"\n' + "1,2\n" * 5 + bad)
    with pytest.raises(ParseError) as caught:
        list(read_chunks(path, most_rows=2, names=["a"]))
    assert caught.value.line == 10


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("coded", [(), ("a",), ("a", "b")])
@pytest.mark.parametrize("empty", [",", " ,\u00a0", '"",""'])
def test_an_empty_row_among_plain_blocks(tmp_path, empty, coded):
    path = written(tmp_path, "a,b\n" + "x,\n,y\n" * 4 + f"{empty}\n\nx,y\n")
    with pytest.warns(UserWarning, match="Skipped 1 empty row between cases, from row 10"):
        chunks = list(read_chunks(path, names=["a", "b"], coded=coded))
    assert [row for chunk in chunks for row in chunk.index] == [*range(2, 10), 12]


@pytest.mark.usefixtures("_blocks")
def test_coded_columns_give_the_same_findings_in_chunks_of_one_length(tmp_path):
    variables = {"a": ("x", "y", " y")}
    cells = ["y", " x", "x ", "", '"\'"" y"""', "?", "X"] * 3
    path = written(tmp_path, "id,A\n" + "".join(f"00{i},{c}\n" for i, c in enumerate(cells)))
    frames = list(read_chunks(path, 8, variables, variables))
    assert list(map(len, frames)) == [8, 8, 5]
    assert all(isinstance(frame["A"].dtype, pd.ArrowDtype) for frame in frames)
    batches = [encode_cases(frame, variables, variables) for frame in frames]
    assert [i for b in batches for (i,) in b.evidence.indices] == [1, 0, 0, -1, 2, -1, 0] * 3
    assert [i for b in batches for i in b.carried["id"]] == [f"00{i}" for i in range(21)]


@pytest.mark.parametrize("coded", [(), ("a",)])
def test_a_cell_that_is_too_long(tmp_path, coded):
    path = written(tmp_path, "a,b\n" + "x,y\n" * 60 + "x" * 131_073 + ",y\n")
    with pytest.raises(ParseError, match="field limit") as caught:
        list(read_chunks(path, names=["a"], coded=coded))
    assert caught.value.line == 62


def test_a_folder_of_parquet_files_is_read_in_order_with_all_its_columns(tmp_path):
    for part in range(12):
        frame = pd.DataFrame({"id": [part]} | ({"rash": ["NA"]} if part else {}))
        frame.to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_cases(tmp_path)
    assert table["id"].tolist() == list(range(12))
    assert table["rash"].fillna("").tolist() == ["", *["NA"] * 11]


def test_the_keys_of_partitions_stay_text(tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3], "ward": ["007", "7", None]})
    frame.to_parquet(tmp_path / "cases", partition_cols=["ward"])
    table = read_cases(tmp_path / "cases").sort_values("n")
    assert table["ward"].fillna("").tolist() == ["007", "7", ""]


def test_a_folder_that_is_no_table(tmp_path):
    with pytest.raises(ParseError, match="no Parquet files"):
        read_cases(tmp_path)
    written(tmp_path, PLAIN)
    with pytest.raises(ParseError, match=r"folder as Parquet.*cases\.csv"):
        read_cases(tmp_path)


def test_codes_that_look_like_blanks_or_numbers_are_read_exactly(tmp_path):
    states = ("NA", "None", "1.1", "1.10", "01234", "1234", "nan")
    path = written(tmp_path, "\n".join(["a", *states, "?"]))
    assert findings(path, {"a": states}) == [[i] for i in [*range(7), -1]]
