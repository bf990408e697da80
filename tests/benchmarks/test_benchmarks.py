"""The benchmarks draw sound cases, give each peer the same problem, and notice a wrong answer."""

import importlib.util
import json
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from benchmarks import __main__ as command
from benchmarks import (
    circuits,
    cold,
    cold_start,
    one_target,
    run_mncbn,
    run_pgmpy,
    run_pyagrum,
    scaling,
    suite,
    timing,
)
from benchmarks.cases import UNOBSERVED, ancestral_sample, by_name, draw_cases
from benchmarks.isolation import isolated
from benchmarks.measurement import DisagreementError, check_agreement
from mncbn.runtime.backends.native.kernels import instruction_sets


@pytest.fixture(scope="module")
def net():
    return mncbn.load(Path(__file__).resolve().parents[2] / "examples" / "heating.mncbn")


def test_samples_are_possible_and_follow_the_priors(net):
    program = mncbn.compile(net, backend="numpy")
    states = ancestral_sample(net, 20_000, np.random.default_rng(0))
    assert not program.query_batch(indices=states[:2000]).impossible.any()
    for column, prior in zip(states.T, program.query().values(), strict=True):
        assert_allclose(np.bincount(column, minlength=len(prior)) / len(column), prior, atol=0.015)


def test_each_case_observes_its_own_variables(net):
    shown = draw_cases(net, 100, findings=5, seed=0) != UNOBSERVED
    assert (shown.sum(axis=1) == 5).all()
    assert len(np.unique(shown, axis=0)) > 90


def test_pyagrum_answers_the_same_cases(net):
    cases = draw_cases(net, 8, findings=5, seed=0)
    theirs = run_pyagrum.measure(net, cases, budget=0, threads=1).posteriors
    ours = mncbn.compile(net, backend="numpy").query_batch(indices=cases)
    assert check_agreement(ours, theirs, tolerance=1e-10) <= 1e-10


@pytest.mark.parametrize("wrong", [0.51, np.nan])
def test_a_wrong_answer_is_refused(wrong):
    theirs = {"a": np.full((3, 2), 0.5)}
    ours = {"a": np.array([[0.5, 0.5], [0.5, wrong], [0.5, 0.5]])}
    with pytest.raises(DisagreementError, match="case 1"):
        check_agreement(ours, theirs, tolerance=1e-4)


def test_pgmpy_answers_the_same_cases(net):
    cases = draw_cases(net, 3, findings=5, seed=0)
    theirs = run_pgmpy.measure(run_pgmpy.engine_for(net), net, cases, budget=0)
    ours = mncbn.compile(net, backend="numpy").query_batch(indices=cases)
    assert theirs.timing.cases == 1
    assert check_agreement(ours, theirs.posteriors, tolerance=1e-10) <= 1e-10


def test_names_and_categories_hold_the_same_cases(net):
    cases, program = draw_cases(net, 8, findings=5, seed=0), mncbn.compile(net, backend="numpy")
    expected = program.query_batch(indices=cases)
    frame = run_mncbn.categorical(net, cases)
    assert (frame.dtypes == "category").all()
    assert check_agreement(program.query_batch(frame), expected, 1e-12) <= 1e-12
    assert program.query(by_name(net, cases[3])).log_evidence == pytest.approx(
        expected.log_evidence[3]
    )


def test_a_diagnosis_observes_childless_variables_in_every_case(net):
    target, observed, cases = one_target.diagnosis(net, 50, seed=0)
    parents = [parent for name in net.variables for parent in net.parents(name)]
    assert parents.count(target) == max(map(parents.count, parents))
    assert not set(observed) & set(parents)
    assert cases.shape == (50, len(observed))
    assert (cases >= 0).all()


def test_forward_backward_agrees_with_pyagrum():
    chain = scaling.chain(7, seed=0)
    cases = draw_cases(chain, 8, findings=2, seed=0)
    theirs = run_pyagrum.measure(chain, cases, budget=0, threads=1).posteriors
    assert check_agreement(scaling.forward_backward(chain, cases), theirs, 1e-12) <= 1e-12


@pytest.mark.parametrize(("per_case", "sizes"), [(1.0, [16]), (0.003, [16, 32, *[64] * 5])])
def test_batches_grow_and_repeat_within_the_budget(monkeypatch, per_case, sizes):
    asked = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: per_case * sum(asked))
    found = timing.time_batches(asked.append, available=1000, budget=1.0)
    assert asked == sizes
    assert found.per_case == pytest.approx(per_case)


def test_a_first_answer_imports_nothing_on_the_clock(net, tmp_path):
    mncbn.save(net, tmp_path / "net.mncbn")
    cases, modules = [by_name(net, case) for case in draw_cases(net, 3, 2, seed=0)], []
    job = partial(cold_start.one_by_one, cold_start.open_mncbn, tmp_path / "net.mncbn", cases, 0)
    start = cold_start.fresh(job, modules)
    assert "mncbn.compiler.formats.language.reader" in modules
    assert (start.imported_jax, len(start.further)) == (False, 2)


def test_a_cold_batch_answers_the_same_cases(net, tmp_path):
    mncbn.save(net, tmp_path / "net.mncbn")
    cases = draw_cases(net, 8, findings=5, seed=0)
    ours = cold_start.in_one_batch(tmp_path / "net.mncbn", cases).posteriors
    theirs = run_pyagrum.measure(net, cases, budget=0, threads=1).posteriors
    assert check_agreement(ours, theirs, tolerance=1e-10) <= 1e-10


def test_only_the_cases_that_did_not_run_are_extrapolated():
    start = cold_start.Start(10.0, [1.0, 3.0], {}, 0, imported_jax=False)
    assert [cold.projected(start, count) for count in (1, 2, 3, 103)] == [10, 11, 14, 214]


@pytest.mark.skipif(not instruction_sets(), reason="needs the native kernels")
def test_the_native_measurement_never_imports_jax(net):
    script = "measure(net, cases, 0, 'float32') and 'jax' in __import__('sys').modules"
    names = {"measure": run_mncbn.measure, "net": net, "cases": draw_cases(net, 8, 2, seed=0)}
    assert isolated(eval, script, names) is False


def test_compiled_knowledge_answers_the_same_cases(net):
    pytest.importorskip("ck")
    cases = draw_cases(net, 8, findings=5, seed=0)
    ours = mncbn.compile(net, backend="numpy").query_batch(indices=cases)
    found = circuits.run(sys.executable, net, cases, ours, "Cython VM", counts=[1, 8])
    assert found["difference"] < 1e-4
    assert len(found["cold"]) == 2


def test_a_peer_past_its_time_limit_is_reported_so(net, monkeypatch):
    monkeypatch.setattr(circuits, "PATIENCE", 0)
    found = circuits.run(sys.executable, net, draw_cases(net, 1, 1, seed=0), {}, "LLVM -O2")
    row = {"network": "a", "compiler": "LLVM -O2", "mncbn": 1e-6, "preparing": 1, "ck": found}
    assert "over 0 s" in circuits.SECTION.report([row])[-1]


def test_sections_share_a_workload_and_its_measurement(net, tmp_path, monkeypatch):
    mncbn.save(net, tmp_path / "net.mncbn.gz")
    runs = []
    monkeypatch.setattr(suite, "isolated", lambda *arguments, **_: runs.append(arguments))
    run = suite.Suite(suite.Settings([str(tmp_path / "net.mncbn.gz")]), tmp_path)
    for usual in ["alarm"], ["andes", "pigs"]:
        (workload,) = run.workloads(usual)
        workload.ours("float32")
    assert len(runs) == 1
    assert workload.file.name == "net.mncbn"
    assert mncbn.load(workload.file).variables == net.variables


def _throughput_row(network, times):
    figures = {"cases": 16, "planning": 0.1, "peak_bytes": 2**27}
    ours = figures | {"per_case": 1e-6, "compiling": 2, "flops": 500, "bytes": 40, "difference": 0}
    ours["in_few"] = 4e-6
    return {
        "network": network,
        "float32": ours,
        "float64": ours | {"per_case": 2e-6},
        "jax": ours | {"per_case": 7e-6},
        "pyagrum": figures | {"per_case": times * 1e-6, "threads": 1},
        "peaks": {"float32": 2e9, "float64": 1e9, "memory": 1e9},
    }


@pytest.fixture
def kernels(monkeypatch):
    monkeypatch.setattr(command, "instruction_sets", lambda: ("baseline",))


@pytest.mark.usefixtures("kernels")
def test_results_outlast_a_failure_and_give_the_same_report_and_plot(tmp_path, monkeypatch, capsys):
    def disagree(_):
        raise DisagreementError("They differ.")

    rows = [_throughput_row("$<a>$", 10), _throughput_row("b", 16000)]
    for name, measure in ("throughput", lambda _: rows), ("frames", disagree):
        monkeypatch.setitem(
            command.SECTIONS, name, command.SECTIONS[name]._replace(measure=measure)
        )
    results, plot = tmp_path / "results.json", tmp_path / "results.svg"
    command.main(["throughput", "--results", str(results)])
    printed, picture = capsys.readouterr().out, plot.read_bytes()
    for expected in (
        "mean: 400,",
        "mean: 200,",
        "of 500, as a geometric mean: 100,",
        "mean: 2,",
        "mean: 7,",
        " 16,000 |",
        "25.0%",
        "4.0%",
    ):
        assert expected in printed
    assert {"$<a>$", "16,000"} <= set(ElementTree.fromstring(picture).itertext())

    with pytest.raises(SystemExit, match="failed: frames"):
        command.main(["frames", "--results", str(results)])
    assert "Failed: They differ." in capsys.readouterr().out
    assert json.loads(results.read_text())["throughput"]["rows"] == rows

    plot.unlink()
    command.main(["throughput", "--report", "--results", str(results)])
    assert (capsys.readouterr().out, plot.read_bytes()) == (printed, picture)


def test_the_cold_plot_goes_beside_the_throughput_plot(tmp_path, capsys):
    row = {
        "network": "a",
        "cases": 100,
        "mncbn": {"seconds": 0.01, "peak_bytes": 2**27},
        "pyagrum": {"seconds": 3, "cases": 12},
        "difference": 0,
        "counts": [1, 10, 100],
        "curves": {"mncbn": [0.01] * 3, "jax": [2] * 3, "pyagrum": [0.03, 0.3, 3]},
    }
    results, plot = tmp_path / "results.json", tmp_path / "docs" / "throughput.svg"
    results.write_text(json.dumps({"cold": {"rows": [row], "duration": 1, "machine": ""}}))
    command.main(["cold", "--report", "--results", str(results), "--plot", str(plot)])
    assert "geometric mean: 300." in capsys.readouterr().out
    texts = set(ElementTree.parse(plot.with_name("cold.svg")).getroot().itertext())
    assert set(cold.ENGINES.values()) - texts == {"compiled-knowledge"}


def test_missing_kernels_skip_a_section_with_the_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "instruction_sets", tuple)
    command.main(["throughput", "--results", str(tmp_path / "results.json")])
    assert "Skipped: The native kernels are not built. Install" in capsys.readouterr().out


@pytest.mark.usefixtures("kernels")
def test_a_missing_interpreter_skips_its_section_with_the_remedy(tmp_path, capsys):
    options = ["--peer-python", str(tmp_path / "none"), "--results", str(tmp_path / "results.json")]
    command.main(["compiled-knowledge", *options])
    assert "Run `pip install compiled-knowledge`" in capsys.readouterr().out


@pytest.mark.usefixtures("kernels")
def test_a_missing_peer_skips_its_section_with_the_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    command.main(["one-target", "--results", str(tmp_path / "results.json")])
    assert "Skipped: nbn is not installed. To add it: `pip install" in capsys.readouterr().out


@pytest.mark.parametrize(
    "wrong", [["speed"], ["--networks", "nowhere"], ["--report"], ["--most-cases", "0"]]
)
def test_a_wrong_command_line_is_refused_before_any_work(tmp_path, wrong):
    with pytest.raises(SystemExit, match="2"):
        command.main([*wrong, "--results", str(tmp_path / "results.json")])
    assert not list(tmp_path.iterdir())
