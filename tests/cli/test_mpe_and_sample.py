import io
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mncbn
from tests import reference
from tests.cli.inputs import FINDINGS, NET

pytestmark = pytest.mark.usefixtures("folder")


def assert_best(row, case):
    table = reference.joint(NET, case)
    chosen = tuple(states.index(row[name]) for name, states in NET.variables.items())
    assert table[chosen] == pytest.approx(table.max())
    assert float(row["log_probability"]) == pytest.approx(np.log(table.max()))


def rows_of(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False).to_dict("records")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(import_module("mncbn.cli.commands.cases"), "_CHUNK_CELLS", 3 * 500)


def test_one_explanation(run):
    lines = run("mpe net.mncbn -e rash=[red] -e co2=>=7.5").out.splitlines()
    expected = f"log_probability  {np.log(0.1 * 0.715 * 0.7):.6g}"
    assert lines == ["flu   yes", "rash  [red]", "co2   >=7.5", "", expected]

    answer = json.loads(run("mpe net.mncbn -e rash=None:1,[red]:40 --json").out)
    assert list(answer) == ["assignment", "log_probability"]
    assert_best({**answer, **answer["assignment"]}, {"rash": [1, 40]})

    assert run("mpe net.mncbn -e flu=yes -o out.csv") == (0, "", "")
    (row,) = rows_of(Path("out.csv").read_text())
    assert_best(row, {"flu": "yes"})


def test_a_table_of_explanations(run):
    result = run("mpe net.mncbn --cases cases.csv -e flu=no:1,yes:3")
    rows = rows_of(result.out)
    assert (result.status, result.err) == (0, "")
    assert list(rows[0]) == ["id", "flu", "rash", "co2", "log_probability"]
    assert [row["id"] for row in rows] == ["007", "'=1+1", "9"]
    for row, case in zip(rows, FINDINGS, strict=True):
        assert_best(row, {**case, "flu": [1, 3]})


def test_observed_leaves_the_other_columns_to_be_explained(run):
    assert run("mpe net.mncbn --cases cases.csv --observed rash -o out.parquet").status == 0
    rows = pd.read_parquet("out.parquet").to_dict("records")
    for row, case in zip(rows, [{"rash": "None"}, {"rash": "[red]"}, {}], strict=True):
        assert_best(row, case)


def test_cases_without_an_explanation(run):
    Path("cases.csv").write_text("id,co2\na,off\nb,of\nc,<7.5\nd,off\n")
    result = run("mpe net.mncbn --cases cases.csv --errors flag")
    _, impossible, invalid, _, _ = result.out.splitlines()
    assert (impossible, invalid) == ("a,,,,-inf", "b,,,,")
    assert_best(rows_of(result.out)[2], {"co2": "<7.5"})
    first, second = result.err.splitlines()
    assert "2 of 4 cases have impossible" in first
    assert "1 of 4 cases has a bad cell" in second


def test_no_rows_give_a_header(run):
    Path("cases.csv").write_text("id,rash\n")
    assert run("mpe net.mncbn --cases cases.csv") == (0, "id,flu,rash,co2,log_probability\n", "")
    assert run("sample net.mncbn -n 0") == (0, "flu,rash,co2\n", "")


def test_results_never_hide_a_column_of_the_cases(run):
    Path("cases.csv").write_text("log_probability,rash\n1,None\n")
    assert "two columns called 'log_probability'" in run("mpe net.mncbn --cases cases.csv").err


def test_a_short_sample_is_the_librarys(run):
    expected = mncbn.compile(NET).sample(50, {"co2": ">=7.5"}, seed=3).to_dict("records")
    assert rows_of(run("sample net.mncbn -n 50 --seed 3 -e co2=>=7.5").out) == expected


def test_a_long_sample_streams_and_follows_the_posterior(run, small_chunks):
    """All of the draws at once would pass the limit on memory."""
    line = "sample net.mncbn -n 10001 -e rash=[red] --memory-limit 20KB -o out.parquet"
    assert run(line) == (0, "", "")
    frame = pd.read_parquet("out.parquet")
    assert len(frame) == 10_001
    for name, expected in reference.posteriors(NET, {"rash": "[red]"})[0].items():
        shares = [(frame[name] == state).mean() for state in NET.variables[name]]
        assert shares == pytest.approx(expected, abs=0.02)


def test_chunks_repeat_with_the_seed_and_never_otherwise(run, small_chunks):
    first, again, other = (run(f"sample net.mncbn -n 1500 --seed {s}").out for s in (0, 0, 1))
    assert first == again
    lines = [*first.splitlines()[1:], *other.splitlines()[1:]]
    assert len({tuple(lines[start : start + 500]) for start in range(0, 3000, 500)}) == 6


@pytest.mark.parametrize("command", ["sample -n 1", "mpe"])
def test_names_and_states_never_become_formulas(run, command):
    variables = {"=A1": ["@SUM(1,2)", "x"], "n": ["-1", "1"]}
    mncbn.save(mncbn.Network(variables, dict.fromkeys(variables, mncbn.Table([1, 0]))), "f.mncbn")
    assert run(f"{command} f.mncbn -o out.csv").status == 0
    (row,) = rows_of(Path("out.csv").read_text())
    assert (row["'=A1"], row["n"]) == ("'@SUM(1,2)", "-1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mpe net.mncbn -e co2=off", "rules out co2=off"),
        ("mpe net.mncbn -e flue=no", "Did you mean 'flu'"),
        ("mpe net.mncbn --max-flops 1", "max_flops"),
        ("mpe net.mncbn --cases cases.csv --json", "JSON is for one case"),
        ("mpe net.mncbn --cases cases.csv -o cases.csv", "would replace the input"),
        ("sample net.mncbn -e co2=off -o out.csv", "rules out co2=off"),
        ("sample net.mncbn -n 0 -e co2=off", "rules out co2=off"),
        ("sample net.mncbn -n -1", "Invalid value for '-n'"),
        ("sample net.mncbn --seed -1", "Invalid value for '--seed'"),
        ("sample net.mncbn -o out.xls", "Use .csv"),
        ("sample net.mncbn -o net.mncbn", "would replace the input"),
    ],
)
def test_mistakes(run, line, message):
    result = run(line)
    assert (result.status != 0, result.out) == (True, "")
    assert message in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["cases.csv", "net.mncbn"]
