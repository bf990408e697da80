"""Which sequence and which step each row is."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mncbn
from mncbn import EvidenceError, Table

NET = mncbn.DynamicNetwork(
    {"x": ["a", "b"], "y": ["no", "yes"]},
    {"x": Table([[0.9, 0.1], [0.1, 0.9]], ["x[-1]"]), "y": Table([[0.8, 0.2], [0.3, 0.7]], ["x"])},
    initial={"x": Table([0.95, 0.05])},
)
PROGRAM = mncbn.compile(NET)


def test_fit_tells_our_own_samples_apart():
    draws = PROGRAM.sample(3, n=500, seed=0)
    x = draws["x"].cat.codes.to_numpy().reshape(-1, 3)
    leaves_b = 1 - x[:, 1:][x[:, :-1] == 1].mean()
    shuffled = draws.sample(frac=1, random_state=0)
    for table in (draws, shuffled, shuffled.set_index(["sequence", "step"])):
        assert mncbn.fit(NET, table).network.params["x"][1, 0] == pytest.approx(leaves_b)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("kind", [int, str, "category"])
def test_steps_out_of_order_or_skipped_are_those_of_the_unrolled_network(first, kind):
    steps, findings = np.array([4, 2, 0, 1, 0]), ["yes", "yes", "no", {"no": 1, "yes": 3}, None]
    table = pd.DataFrame({"Sequence": [*"pqppq"], "Step": steps + first, "y": findings})
    table = table.astype({"Step": kind})
    unrolled = mncbn.compile(NET.unroll(6))
    of_p = {"y[0]": "no", "y[1]": findings[3], "y[4]": "yes"}
    p, q = unrolled.query(of_p), unrolled.query({"y[2]": "yes"})
    smoothed = PROGRAM.smooth(table)
    assert_allclose(smoothed["x"], [p["x[4]"], q["x[2]"], p["x[0]"], p["x[1]"], q["x[0]"]])
    assert smoothed.log_evidence.sum() == pytest.approx(p.log_evidence + q.log_evidence)
    assert_allclose(PROGRAM.filter(table)["x"][:2], [p["x[4]"], q["x[2]"]])
    ahead = PROGRAM.forecast(table, 1)
    assert_allclose(ahead["x"], [p["x[5]"], q["x[3]"]])
    assert ahead.to_frame()["step"].tolist() == [5 + first, 3 + first]
    best, path = PROGRAM.mpe(table), mncbn.compile(NET.unroll(5)).mpe(of_p)
    assert best.log_probability[0] == pytest.approx(path.log_probability)
    assert best.assignment["x"][[0, 2, 3]].tolist() == [path.assignment[f"x[{t}]"] for t in "401"]


def test_fit_and_encode_take_a_skipped_step_as_unobserved():
    draws = PROGRAM.sample(6, n=30, seed=0)
    kept = ~draws["step"].isin([2, 3])
    blanked = draws.assign(x=draws["x"].where(kept), y=draws["y"].where(kept))
    assert_allclose(*(mncbn.fit(NET, t).network.params["x"] for t in (draws[kept], blanked)))
    assert_allclose(PROGRAM.encode(draws[kept][:4])["x"], PROGRAM.encode(blanked[:6])["x"])
    with pytest.raises(EvidenceError, match="one sequence"):
        PROGRAM.encode(draws)


def test_an_impossible_step_is_named_by_its_number():
    program = PROGRAM.with_params({"x": np.eye(2)})
    with pytest.warns(UserWarning, match=r"at step 4 \(row 1\)"):
        batch = program.filter({"step": [6, 4, 1], "x": ["b", "b", "a"]})
    assert batch.impossible.tolist() == [True, True, False]


def test_variables_that_are_called_step_and_sequence():
    states, coin = {"Step": ["l", "r"], "sequence": ["s", "t"]}, Table([0.5, 0.5])
    program = mncbn.compile(mncbn.DynamicNetwork(states, dict.fromkeys(states, coin)))
    draws = program.sample(2, n=2, seed=0).drop(columns="Step")
    assert program.forecast(draws, 1).to_frame()["step_"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"step": [0, 1, 0]}, "Several rows are step 0"),
        ({"step": [0, 0.5, 1]}, "row 1.*no whole number"),
        ({"step": ["0", "", "1"]}, "row 1.*no whole number"),
        ({"step": [2020, 2021, 2022]}, "starts at 2,020"),
        ({"step": [1, 2, 101], "sequence": [*"ppq"]}, "starts at 101 for sequence='q'"),
        ({"step": [1, 2, 0], "sequence": [*"ppq"]}, "starts at 1 for sequence='p'"),
        ({"step": pd.date_range("2026-01-01", periods=3)}, r"date.min\(\)\).dt.days"),
        ({"step": [0, 1, 10**15]}, "skips.*memory_limit"),
        ({"sequence": [1, 2, 3]}, "differs in every row"),
    ],
)
def test_numbers_that_give_no_order(columns, message):
    with pytest.raises(mncbn.MncbnError, match=message):
        PROGRAM.smooth({"y": ["no"] * 3} | columns)


DAYS = pd.date_range("2026-01-29", periods=6)
READINGS = ["no", "yes", "yes", "no", "yes", "no"]


@pytest.mark.parametrize(
    "columns",
    [
        {"day": range(10, 70, 10), "machine": ["a"] * 6},
        {"date": DAYS, "operator": [*"aaabbb"], "birth_date": DAYS[:1].repeat(6)},
        *({"date": DAYS.strftime(form)} for form in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%Y%m%d")),
        {"date": pd.date_range("2026-02-01", periods=6).strftime("%d/%m/%Y")},
        {"date": pd.bdate_range("2026-01-29", periods=6)},
        {"date": pd.bdate_range("2026-01-29", periods=6, tz="Asia/Tokyo")},
        {"month": pd.date_range("2026-10-01", periods=6, freq="MS")},
        {"month": pd.period_range("2026-10", periods=6, freq="M")},
        {"month": [202610, 202611, 202612, 202701, 202702, 202703]},
        {"at": pd.date_range("2026-03-29", periods=6, freq="h", tz="Europe/Berlin")},
        {"time": [0, 10.2, 19.9, 30, 40.4, 50]},
        {"day": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"], "note": [*"abbaab"]},
    ],
)
def test_regular_times_are_only_carried(columns):
    table = pd.DataFrame({"y": READINGS} | columns)
    assert_allclose(PROGRAM.filter(table)["x"], PROGRAM.filter(table[["y"]])["x"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"day": [0, 1, 29, 30, 31, 32]}, "row 2 the column 'day' skips"),
        ({"Day": [*"543210"]}, "row 1 the column 'Day' runs backwards"),
        ({"day": [0, 1, 1, 2, 3, 4]}, "row 2 the column 'day' repeats"),
        ({"seen": DAYS[::-1], "month": [2, 2, 2, 1, 1, 1]}, "runs backwards"),
        ({"date": DAYS[[0, 1, 2, 0, 1, 2]].strftime("%d.%m.%Y")}, "row 3.*runs backwards"),
        ({"date": DAYS.delete(2).append(DAYS[5:] + pd.Timedelta(days=1)).astype(str)}, "skips"),
        ({"day": [0, 1, 2, 0, 1, 2], "pump": [*"aaabbb"]}, "by='pump'"),
        ({"date": DAYS[:3].repeat(2), "pump": [*"ababab"]}, "by='pump'"),
        ({"machine": [*"aaabbb"]}, "by='machine'"),
        ({"day": [0, 0, 1, 1, 2, 5], "sequence": [*"ababab"]}, "row 5.*skips"),
    ],
)
def test_times_or_ids_that_contradict_the_rows_are_refused(columns, message):
    table = pd.DataFrame({"y": READINGS} | columns)
    for call in (PROGRAM.filter, lambda table: mncbn.fit(NET, table)):
        with pytest.raises(EvidenceError, match=message):
            call(table)
    numbered = table.assign(step=table.groupby(table.get("sequence", [0] * 6)).cumcount())
    assert len(PROGRAM.filter(numbered)["x"]) == 6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"date": DAYS[:2].repeat(3), "hour": [0, 8, 16] * 2}, "'date' repeats"),
        ({"hour": [21, 22, 23, 0, 1, 2]}, "'hour' runs backwards"),
        ({"phase": [*"aaabbb"]}, "by='phase'"),
    ],
)
def test_times_or_ids_that_may_fit_the_rows_get_a_warning(columns, message):
    with pytest.warns(UserWarning, match=message):
        PROGRAM.filter({"y": READINGS} | columns)


def test_dates_in_the_index_count_and_the_remedy_gives_the_missing_days():
    table = pd.DataFrame({"y": READINGS}, DAYS).drop(DAYS[[1, 5]])
    with pytest.raises(EvidenceError, match="skips"):
        PROGRAM.filter(table)
    date = table.index.to_series()
    found = PROGRAM.filter(table.assign(step=(date - date.min()).dt.days))
    assert_allclose(found["x"][-1], PROGRAM.filter({"y": ["no", None, *READINGS[2:5]]})["x"][-1])


def read(folder, text, name="days.csv"):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for line in text.splitlines():
            book.active.append(line.split(","))
        book.save(folder / name)
    else:
        (folder / name).write_text(text)
    return mncbn.read_cases(folder / name)


@pytest.mark.filterwarnings("ignore:.*empty row")
@pytest.mark.parametrize("name", ["days.csv", "days.xlsx"])
@pytest.mark.parametrize(
    ("text", "row"),
    [("y\nno\n\n\nyes\n", 3), ("x,y\n\na,no\n,\nb,no\n", 4)],
)
def test_an_empty_row_may_be_a_step(tmp_path, text, row, name):
    table, stream = read(tmp_path, text, name), PROGRAM.stream()
    calls = [
        lambda: PROGRAM.filter(table[["y"]]),
        lambda: PROGRAM.encode(table),
        lambda: mncbn.fit(NET, table),
        lambda: [stream.update(findings) for _, findings in table.iterrows()],
    ]
    for call in calls:
        with pytest.raises(EvidenceError, match=f"Row {row} of the file is empty"):
            call()


def test_empty_rows_that_move_no_step(tmp_path):
    apart = read(tmp_path, "\nsequence,y\n\np,no\np,yes\n\nq,no\nq,yes\n\n")
    assert_allclose(*PROGRAM.smooth(apart)["x"].reshape(2, -1))
    assert len(PROGRAM.smooth(read(tmp_path, "x,y\n\na,no\nb,no\n"))["x"]) == 2
    numbered = PROGRAM.smooth(read(tmp_path, "step,y\n0,no\n\n2,yes\n"))
    assert_allclose(numbered["x"], PROGRAM.smooth({"y": ["no", None, "yes"]})["x"][::2])
    with pytest.raises(EvidenceError, match="Row 4 of the file is empty"):
        PROGRAM.smooth(read(tmp_path, "sequence,y\np,no\nq,yes\n\np,no\nq,yes\n"))


def test_likelihoods_of_a_static_variable_are_not_counted_for_each_copy():
    net = mncbn.DynamicNetwork({"k": ["x", "y"]}, {"k": Table([0.5, 0.5])}, static=["k"])
    program = mncbn.compile(net)
    with pytest.raises(EvidenceError, match="same likelihoods in every row"):
        program.smooth({"k": [[1, 2]] * 10})
    assert program.smooth({"k": [[1, 2], None, [1, 3]]})["k", "y"] == pytest.approx(6 / 7)
    assert program.smooth({"k": [{"y"}] * 3})["k", "y"].tolist() == [1] * 3


@pytest.mark.parametrize("dtype", ["int8", "uint64", "Int64", "float32"])
def test_sequences_with_rising_numbers_are_those_with_names(dtype):
    units, y, program = [3, 3, 4, 9, 9, 9], ["no", "yes"] * 3, mncbn.compile(NET)
    found = program.forecast({"unit": pd.Series(units, dtype=dtype), "y": y}, 1, by="unit")
    expected = program.forecast({"unit": list("ccbaaa"), "y": y}, 1, by="unit")
    assert found["x"].tolist() == expected["x"].tolist()
    assert found.to_frame()["unit"].tolist() == [3, 4, 9]
