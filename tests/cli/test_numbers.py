"""Numbers, interventions and reasons at the command line."""

import io
import json

import pandas as pd
import pytest

import mncbn
from tests import reference
from tests.networks import dosing

NET = dosing()


@pytest.fixture(autouse=True)
def _saved(folder):
    mncbn.save(NET, "dosing.mncbn")


def test_a_number_is_a_finding_and_a_target_has_moments(run):
    lines = run("query dosing.mncbn -e age=47 -t dose").out.splitlines()
    assert lines[3:5] == ["      (mean)  8", "      (std)   8.12404"]
    answer = json.loads(run("query dosing.mncbn -e age=47.5 --json").out)
    assert answer["mean"] == pytest.approx({"age": 50, "dose": 8})
    assert "one number or two" in run("query dosing.mncbn -e age=47,50").err


def test_decimal_commas_in_a_table(run, folder):
    (folder / "in.csv").write_text("id;age\n1;39,9\n2;40,25\n3;\n")
    result = run("query dosing.mncbn --cases in.csv -t dose")
    assert result.err == ""
    table = pd.read_csv(io.StringIO(result.out))
    assert list(table)[-3:] == ["mean(dose)", "std(dose)", "log_evidence"]
    assert table["mean(dose)"].tolist() == pytest.approx([3, 8, 6.6])


def test_interventions(run):
    answer = json.loads(run("query dosing.mncbn --do dose=5:0.5,high:0.5 -e rash=on --json").out)
    assert list(answer["marginals"]["age"].values()) == pytest.approx([0.5, 0.3, 0.2])
    assert answer["marginals"]["dose"]["low"] == pytest.approx(0.24 / (0.24 + 0.62))
    assert "one state" in run("query dosing.mncbn --do dose=low,high").err
    assert "--do 'dose' has no '='" in run("query dosing.mncbn --do dose").err


def test_why(run):
    findings = "-e age=25 -e rash=on"
    answer = json.loads(run(f"why dosing.mncbn -t dose=20 {findings} --json").out)
    without = reference.posteriors(NET, {"age": "20..40"})[0]["dose"][2]
    assert answer["findings"]["rash"]["without"] == pytest.approx(without)
    text = run(f"why dosing.mncbn -t dose {findings}").out
    assert text.startswith("P(dose=high) is 0.427586; with no findings, 0.26.")
    assert "too little to doubt" in text
    assert "mncbn why" in run(f"explain dosing.mncbn {findings}").err


def test_findings_are_doubted_only_in_a_strong_conflict(run):
    models = {"a": mncbn.Table([0.5, 0.5]), "b": mncbn.Table([[0.99, 0.01], [0.01, 0.99]], ["a"])}
    mncbn.save(mncbn.Network(dict.fromkeys("ab", ("x", "y")), models), "ab.mncbn")
    assert "3.91  The findings seldom go" in run("why ab.mncbn -t a=x -e a=x -e b=y").out


def test_a_picture_keeps_the_paths_and_shows_the_prior(run):
    dot = run("draw dosing.mncbn -t age -e rash=on --prior").out
    assert dot.count("->") == 2
    assert "(50.0%)" in dot
    assert "±" in dot


@pytest.fixture
def _mass(folder, monkeypatch):
    scale = mncbn.Intervals([0, 10, 5000])
    mncbn.save(mncbn.Network({"g": scale}, {"g": mncbn.Table([0.5, 0.5])}), "mass.mncbn")
    monkeypatch.setattr("mncbn.tables.rows._CHUNK_CELLS", 1)


@pytest.mark.usefixtures("_mass")
@pytest.mark.parametrize("order", [1, -1])
def test_one_decimal_comma_decides_for_the_whole_file(run, folder, order):
    lines = ["1,250;1,500", "3;1", "4;1", "47,5;0,5"][::order]
    (folder / "in.csv").write_text("\n".join(["g;w", *lines]))
    found = pd.read_csv(io.StringIO(run("query mass.mncbn --cases in.csv").out))
    assert found["g=0..10"].tolist() == [1, 1, 1, 0][::order]
    assert run("fit mass.mncbn --cases in.csv --weights w -o out.mncbn").status == 0
    assert mncbn.load("out.mncbn").table("g") == pytest.approx([3.5 / 4, 0.5 / 4])


@pytest.mark.usefixtures("_mass")
@pytest.mark.parametrize("command", ["query", "mpe", "fit -o out.mncbn"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.250 3 4 47,5", "in.csv: The table has a decimal comma"),
        ("47,5 3 4 1.250", "in.csv: The table has a decimal comma"),
        ("1,250 3 4 5", "may be a decimal one"),
    ],
)
def test_marks_in_doubt_are_refused_however_far_apart(run, folder, command, cells, message):
    (folder / "in.csv").write_text("id;g\n" + "".join(f"1;{cell}\n" for cell in cells.split()))
    result = run(f"{command} mass.mncbn --cases in.csv")
    assert (result.out, message in result.err) == ("", True)


@pytest.mark.usefixtures("_mass")
@pytest.mark.parametrize("order", [1, -1])
def test_a_decimal_comma_in_any_column_puts_points_in_doubt(run, folder, order):
    lines = ["2.000;1", "3;1", "4;1", "5;2,5"][::order]
    (folder / "in.csv").write_text("\n".join(["g;other", *lines]))
    for command in ("query", "fit -o out.mncbn"):
        assert "point in '2.000'" in run(f"{command} mass.mncbn --cases in.csv").err
    with pytest.raises(mncbn.EvidenceError, match="may separate thousands"):
        mncbn.compile(mncbn.load("mass.mncbn")).query_batch(mncbn.read_cases("in.csv"))
    (folder / "in.csv").write_text("g;other\n1,250;2,5\n3;1\n4;1\n47,5;1")
    found = pd.read_csv(io.StringIO(run("query mass.mncbn --cases in.csv").out))
    assert found["g=0..10"].tolist() == [1, 1, 1, 0]


@pytest.mark.usefixtures("_mass")
@pytest.mark.parametrize(("ids", "kept"), [("a b Total", 2), ("a Total b", 3), ("a b average", 3)])
def test_a_last_row_that_is_called_total_is_not_scored(run, folder, monkeypatch, ids, kept):
    monkeypatch.setattr("mncbn.cli.scoring._RESULT_CELLS", 4)
    (folder / "in.csv").write_text("id,g\n" + "".join(f"{name},3\n" for name in ids.split()))
    result = run("query mass.mncbn --cases in.csv")
    assert pd.read_csv(io.StringIO(result.out))["id"].tolist() == ids.split()[:kept]
    assert ("is left out" in result.err) == (kept == 2)


@pytest.mark.usefixtures("_mass")
def test_a_last_row_that_is_called_total_is_not_fitted(run, folder):
    (folder / "in.csv").write_text("id,g\na,6\nb,7\nTotal,13\n")
    assert "is left out" in run("fit mass.mncbn --cases in.csv -o out.mncbn").err
    assert mncbn.load("out.mncbn").table("g").tolist() == [1, 0]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize(
    "scale", [mncbn.Intervals([0, 5, 10], ["1", "2"]), mncbn.Values([2, 1], ["1", "2"])]
)
def test_states_that_are_named_by_other_numbers_read_back(run, scale, name):
    net = mncbn.Network({"a": scale}, {"a": mncbn.Table([0.4, 0.6])})
    mncbn.save(net, "a.mncbn")
    program = mncbn.compile(net)
    run(f"sample a.mncbn -n 9 -o {name}")
    run(f"mpe a.mncbn --cases {name} -o best.csv")
    for path in (name, "best.csv"):
        read = program.query_batch(mncbn.read_cases(path))["a"].argmax(axis=1)
        assert read.tolist() == program.sample(9, seed=0)["a"].cat.codes.tolist()
    assert program.query(json.loads(run("mpe a.mncbn --json").out)["assignment"])["a"][1] == 1
    assert "2.0 for the number" in run("query a.mncbn -e a=2").err
    assert json.loads(run("query a.mncbn -e a=2.0 --json").out)["marginals"]["a"]["1"] == 1
