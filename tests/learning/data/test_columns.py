"""What a raw column becomes, in `discover`, `learn` and `Classifier`, from a frame or a file."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mncbn
from mncbn import EvidenceError, Intervals, Values
from mncbn.cli import main
from mncbn.learning.data.training import named, prepared
from tests.shared import data_path

SIZES = [f"{n % 12 / 4 + 1:g}" for n in range(48)]


def with_target(cells):
    return pd.DataFrame({"x": cells, "y": np.resize(["no", "yes", "yes"], len(cells))})


def through_a_file(table, folder):
    table.to_csv(folder / "cases.csv", index=False)
    return mncbn.read_cases(folder / "cases.csv")


LEARNERS = [
    lambda table, **bins: mncbn.discover(table, local="table", **bins).network,
    lambda table, **bins: mncbn.learn({name: [] for name in table}, table, **bins).network,
    lambda table, **bins: (
        mncbn.Classifier("naive", **bins).fit(table.drop(columns="y"), table["y"]).network_
    ),
]


def read(table, **bins):
    """Return the states of x and each cell's state, on which both ways to them must agree."""
    found = prepared(table, bins.get("bins")).evidence.of(["x"])
    given = named(table, ["x"], bins.get("bins")).evidence
    if "bins" not in bins and isinstance(found.variables["x"], Intervals):
        given = named(table, ["x"], 4).evidence  # The two differ in when they cut.
    assert repr(given.variables) == repr(found.variables)
    assert given.indices.tolist() == found.indices.tolist()
    states = found.variables["x"]
    return states, [[*states, None][position] for position in found.indices[:, 0]]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return " ".join(err.split()) if status else out

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.10", "1.2"],
        [f"1.{n}" for n in range(1, 13)],
        ["01234", "1234", "99999"],
        [f"0{n}234" for n in range(10)],
        [str(2**60 + n) for n in range(10)],
        ["NA", "EU", "AS"],
        ["NA", "EMEA", "APAC", "LATAM"],
        ["*", "**", "***"],
        ["+", "-"],
        ["AA", "Aa", "aa"],
        ["1.2", "1.9", "1.10"],
        ["2", "3", "4", "5more"],
        [*map(str, range(1, 23)), "X", "Y"],
        [f"{n}0%" for n in range(1, 11)],
    ],
)
def test_each_of_these_is_a_state(cells, tmp_path):
    table = with_target(cells * 5)
    for own in (table, through_a_file(table, tmp_path)):
        states, found = read(own)
        assert (sorted(states), found) == (sorted(cells), cells * 5)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "no", "NA"], ["yes", "no", None]),
        (["LOW", "HIGH", "NA", "*"], ["LOW", "HIGH", None, None]),
        (["M", "F", "NA"], ["M", "F", None]),
        (["DE", "NA", "ZA", ""], ["DE", "NA", "ZA", None]),
        (["1", "1.0", "2", "NULL"], ["1", "1", "2", None]),
        (["007", "008", "N/A"], ["007", "008", None]),
        ([0, 1, "-"], ["0", "1", None]),
        (["0,5", "1,5", "n/a"], ["0.5", "1.5", None]),
    ],
)
def test_blanks(cells, expected, tmp_path):
    table = with_target(cells * 5)
    assert read(table)[1] == read(through_a_file(table, tmp_path))[1] == expected * 5


@pytest.mark.parametrize("marker", ["N/A", "NULL", "-", "#N/A", "NA"])
def test_a_marker_among_numbers_is_a_blank_from_training_to_scoring(marker, tmp_path):
    clean = with_target([*SIZES, None])
    table = through_a_file(clean.fillna(marker), tmp_path)
    assert read(table) == read(clean)
    assert isinstance(read(table)[0], Intervals)
    assert read(table, bins={"x": [0, 2, 9]})[1][-2:] == ["2..9", None]
    model = mncbn.Classifier().fit(table[["x"]], table["y"])
    assert_allclose(model.predict_proba(table[["x"]]), model.predict_proba(clean[["x"]]))
    scores = [mncbn.evaluate(model.network_, own, "y").log_loss for own in (table, clean)]
    assert scores[0] == scores[1]
    program = mncbn.compile(model.network_)
    assert_allclose(*(program.query_batch(own).log_evidence for own in (table, clean)))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["yes", "no"] * 20 + ["yse"], "row 40, column 'x': 'yse' occurs once.*'yes'"),
        (["very high", "low"] * 20 + ["very hihg"], "slip for 'very high'"),
        (["yes", "no"] * 20 + ["no."], "slip for 'no'"),
        (["yes", "no"] * 20 + ["<b>no</b>"], "slip for 'no'"),
        (["yes", "no"] * 20 + ["x"], "repeats the header"),
        ([*SIZES, "2.o"], "row 48, column 'x': '2.o' is no number"),
        (["0", "1"] * 20 + ["l"], "'l' is no number"),
        ([*SIZES, "<1", "<1"], "'<1' is no number"),
        ([f"${n}.50" for n in range(30)] * 3, "is no plain number"),
        (["DE", "NA", "ZA"] * 5, "'NA' may be a blank, or a code"),
        (["a", "a", "A", "b"] * 5, "'A' may be 'a', or another state"),
        ([f"250.{n}" for n in range(1, 30)] * 3, "may be the number 250.2"),
    ],
)
def test_what_is_in_doubt_is_refused_unless_it_is_a_categorical(cells, message):
    for learner in LEARNERS:
        with pytest.raises(EvidenceError, match=message):
            learner(with_target(cells))
    assert read(with_target(pd.Categorical(cells)))[1] == cells


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        (["yes", "no"], ["maybe"]),
        (["male", "other"], ["female"]),
        (["typical", "none"], ["atypical"]),
        (["east", "north"], ["west"]),
        (["type_a", "type_b"], ["type_c"]),
        (["stage I", "stage II"], ["stage III"]),
        (["sensor10", "sensor11"], ["sensor12"]),
        (["USD", "AUD"], ["AED"]),
        (["A+", "B+"], ["A-"]),
        (["0", "1", "2"], ["3+"]),
        (["Iran", "Peru"], ["Iraq"]),
        (["Jun", "May"], ["Jul", "Mar"]),
        (["BRL", "USD"], ["BLR"]),
        (["EU", "US"], ["EUU"]),
        (["yes", "no"], ["n0", "wes", "y"]),
    ],
)
def test_a_lone_value_stays_with_a_warning(common, rare):
    with pytest.warns(UserWarning, match=f"{re.escape(repr(rare[0]))}.*occurs once"):
        assert read(with_target(common * 20 + rare))[1] == common * 20 + rare


def test_a_marker_among_words_stays_with_a_warning():
    with pytest.warns(UserWarning, match="'N/A' among its states. If that means 'not observed'"):
        assert read(with_target(["yes", "no", "N/A"] * 5))[0] == ("N/A", "no", "yes")


@pytest.mark.parametrize("codes", [range(10), range(1, 13), range(200, 500, 10)])
def test_learn_keeps_numbers_that_repeat_unless_it_is_given_bins(codes):
    table = with_target(list(codes) * 3)
    assert mncbn.learn({"x": []}, table).network.variables["x"] == Values(codes)
    for bins in (3, 30, {"x": 5}):
        first, *others = (learner(table, bins=bins).variables["x"] for learner in LEARNERS)
        assert [repr(first)] * 2 == list(map(repr, others))


def test_the_text_of_a_version_finds_no_other_version():
    program = mncbn.compile(LEARNERS[1](with_target(["1.2", "1.9", "1.10"] * 5)))
    assert program.query({"x": "1.10"})["x", "1.10"] == 1
    with pytest.raises(EvidenceError, match=r"no state '1\.1'"):
        program.query({"x": "1.1"})


def test_points_may_mark_thousands_beside_another_columns_decimal_commas():
    hours = [f"{n * 370 + 100:,}".replace(",", ".") for n in range(24)] * 2
    table = with_target(hours).assign(shake=["2,5", "3"] * 24)
    model = mncbn.Classifier().fit(table[["x", "shake"]].assign(x=SIZES), table["y"])
    for call in (*LEARNERS, lambda table: model.predict(table[["x", "shake"]])):
        with pytest.raises(EvidenceError, match=r"'2,5', so the point in '1\.210'"):
            call(table)
    assert read(table.assign(x=["1.125", "1.25"] * 24))[0] == Values([1.125, 1.25])


def test_letter_case_makes_no_state():
    for learner in LEARNERS:
        with pytest.warns(UserWarning, match="taken as one: 'Yes', 'yes'"):
            net = learner(with_target(["yes", "yes", "Yes ", "no"] * 5))
        assert net.variables["x"] == ("no", "yes")


def test_bins_overrule_codes():
    assert read(with_target(["1.1", "1.10", "02"]), bins={"x": Values([1.1, 2])})[1] == [
        "1.1",
        "1.1",
        "2",
    ]
    assert len(read(with_target(["01", "02", "03", "04"]), bins={"x": 2})[0]) == 2


def test_an_empty_category_is_a_blank():
    assert read(with_target(pd.Categorical(["a", "", "NA"])))[1] == ["a", None, "NA"]


def sorted_by_target(x):
    return pd.DataFrame({"x": x, "y": ["no"] * 20 + ["yes"] * 20})


RISING = np.cumsum(np.arange(40) % 7 + 1) + 1000


@pytest.mark.parametrize("ids", [RISING, RISING[::-1], [None, *RISING[1:]], list(map(str, RISING))])
def test_ids_in_order_are_left_out(ids):
    table = sorted_by_target(ids).assign(z=["a", "b"] * 20)
    for learner in LEARNERS[::2]:
        with pytest.warns(UserWarning, match=r"'x' \(ids\)"):
            assert sorted(learner(table).variables) == ["y", "z"]
    with pytest.raises(EvidenceError, match=r"'x' makes no variable: ids.*bins"):
        mncbn.learn({"y": ["x"]}, table)
    assert len(read(table, bins={"x": 4})[0]) == 4


@pytest.mark.parametrize("x", [RISING / 2, RISING // 2, np.roll(RISING, 9)])
def test_measurements_with_fractions_or_ties_or_out_of_order_stay(x):
    assert isinstance(read(sorted_by_target(x))[0], Intervals)


def test_an_id_that_repeats_is_no_measurement():
    table = sorted_by_target([*RISING[:-1], RISING[0]]).rename(columns={"x": "patient_id"})
    assert list(prepared(table, None).left_out) == ["patient_id"]


def shop():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.choice(["north", "south"], 30),
            "items": rng.integers(1, 4, 30),
            "price": rng.uniform(1, 9, 30).round(2),
            "y": rng.choice(["no", "yes"], 30),
        }
    )


def with_row(table, *cells):
    return pd.concat([table, pd.DataFrame([cells], columns=table.columns)], ignore_index=True)


@pytest.mark.parametrize("label", ["Total", "", "Gesamt"])
def test_a_row_of_totals_is_no_case(label, tmp_path):
    clean = shop()
    table = through_a_file(with_row(clean, label, *clean[["items", "price"]].sum(), ""), tmp_path)
    for learner in LEARNERS:
        with pytest.warns(UserWarning, match="The last row, 30, holds totals"):
            assert learner(table) == (net := learner(clean))
    with pytest.warns(UserWarning, match="holds totals"):
        assert mncbn.evaluate(net, table, "items").confusion.to_numpy().sum() == 30


def test_the_weight_of_a_row_of_totals_goes_with_it():
    table = with_row(shop(), "Total", shop()["items"].sum(), None, None)
    expected = mncbn.learn({"y": []}, shop(), weights="items").network
    for weights in ("items", table["items"], table["items"].tolist()):
        with pytest.warns(UserWarning, match="holds totals"):
            assert mncbn.learn({"y": []}, table, weights=weights).network == expected


def test_a_last_row_that_only_resembles_totals():
    for row in (["Total", 9, 3.5, "yes"], ["average", 2, 3.5, ""]):
        with pytest.raises(EvidenceError, match=f"may hold totals: its 'x' is '{row[0]}'"):
            read(with_row(shop(), *row))
    doubling = {"x": [1, 1, 2, 1, 1, 6]}
    with pytest.raises(EvidenceError, match="may hold totals: its 'x' is the sum"):
        mncbn.discover(doubling)
    assert len(read(doubling, bins={"x": 3})[0]) == 3


def test_a_new_number_takes_the_nearest_state():
    doses = np.repeat(np.arange(0, 60, 10), 10)
    model = mncbn.Classifier().fit(pd.DataFrame({"dose": doses}), doses >= 40)
    new, known = ([41, 34.9, 35], [40, 30, 40])
    with pytest.warns(UserWarning, match="beyond those of training.*dose=999"):
        assert model.predict(pd.DataFrame({"dose": [999, -3]})).tolist() == [True, False]
    for cells in (new, list(map(str, new))):
        assert_allclose(
            model.predict_proba(pd.DataFrame({"dose": cells})),
            model.predict_proba(pd.DataFrame({"dose": known})),
        )
    codes = mncbn.Classifier().fit(pd.DataFrame({"dose": pd.Categorical(doses)}), doses >= 40)
    with pytest.warns(UserWarning, match="dose=41"):
        assert codes.predict(pd.DataFrame({"dose": [41]})).tolist() == [False]


def test_a_classifier_needs_a_feature_that_is_no_id():
    with pytest.raises(EvidenceError, match=r"'x0' \(ids\).*name it in bins"):
        mncbn.Classifier().fit(np.arange(40)[:, np.newaxis], np.arange(40) > 20)


def test_the_classes_are_read_as_any_column_is():
    cells = np.arange(41)[:, np.newaxis] % 2
    with pytest.raises(EvidenceError, match="y is blank"):
        mncbn.Classifier().fit(cells, ["yes", "no"] * 20 + [""])
    with pytest.raises(EvidenceError, match="slip for 'yes'"):
        mncbn.Classifier().fit(cells, ["yes", "no"] * 20 + ["yse"])
    model = mncbn.Classifier().fit(cells, [" EU", " NA"] * 20 + ["EU"])
    assert model.classes_.tolist() == [" EU", " NA"]


def test_on_the_command_line(run):
    table = shop().assign(x=["NA", "EU", "AS"] * 10, code=["1.1", "1.10"] * 15)
    table = table.astype(str).assign(y=["yes", "no"] * 14 + ["yse", "NA"])
    table.loc[3, "price"] = "N/A"
    table.to_csv("raw.csv", index=False)
    assert "In row 30, column 'y': 'yse'" in run("learn raw.csv -o raw.mncbn", status=1)
    table.assign(id=range(30)).to_csv("ids.csv", index=False)
    printed = run("learn ids.csv -o raw.mncbn --categorical y")
    variables = mncbn.load("raw.mncbn").variables
    assert [variables[name] for name in ("x", "code", "y")] == [
        ("AS", "EU", "NA"),
        ("1.1", "1.10"),
        ("NA", "no", "yes", "yse"),
    ]
    assert printed.splitlines()[1:4] == [
        "items   the numbers 1, 2, 3",
        "price   cut at " + ", ".join(f"{edge:g}" for edge in variables["price"].edges[1:-1]),
        "id      left out",
    ]
    for given in ("raw.mncbn raw.csv", "raw.csv --categorical y --folds 2"):
        assert json.loads(run(f"evaluate {given} -t code --json"))["accuracy"] > 0.9


def test_a_state_that_occurs_twice_is_no_slip_in_a_fold(run):
    with_target(["Iran", "Peru"] * 30 + ["Iraq"] * 2).to_csv("raw.csv", index=False)
    confusion = json.loads(run("evaluate raw.csv -t y --folds 4 --json"))["confusion"]
    assert sum(sum(row.values()) for row in confusion.values()) == 62


@pytest.mark.filterwarnings("ignore:.*occurs once")
@pytest.mark.parametrize("name", ["breast-cancer.csv", "soybean.csv", "vote.csv", "alarm.csv.gz"])
def test_real_tables_are_read_as_they_stand(name):
    table = mncbn.read_cases(data_path(f"cases/{name}"))
    found = prepared(table, None)
    evidence, left_out = found.evidence, found.left_out
    assert not left_out
    for codes, (column, states) in zip(evidence.indices.T, evidence.variables.items(), strict=True):
        assert np.array([*states, "?"])[codes].tolist() == table[column].tolist()
