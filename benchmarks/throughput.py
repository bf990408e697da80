"""Compares the time per case for all posteriors with that of pyAgrum, of JAX and of pgmpy."""

import statistics
from collections.abc import Sequence

import mncbn
from benchmarks import markdown, networks, peaks, run_mncbn, run_pgmpy, run_pyagrum
from benchmarks.cases import posterior_entries
from benchmarks.isolation import isolated
from benchmarks.measurement import TOLERANCES, Measurement, check_agreement
from benchmarks.suite import Row, Section, Suite, Workload, announced
from mncbn.runtime.host import cores

#: The density and the duplications of each random network, from across the thesis's range.
_THESIS = ((0.05, 0), (0.10, 4), (0.10, 10))
#: The precision and the backend of each of our engines.
_ENGINES = {
    "float32": ("float32", "native"),
    "float64": ("float64", "native"),
    "jax": ("float32", "jax"),
}
_PGMPY_PATIENCE = 4.0
_PGMPY_CASES = 64


def ratio(row: Row, engine: str, other: str = "pyagrum", timing: str = "per_case") -> float:
    """Return how many times faster `engine` is than `other`, per case."""
    return float(row[other]["per_case"] / row[engine][timing])


def _measure(suite: Suite) -> list[Row]:
    workloads, budget = suite.workloads(networks.ALL), suite.settings.seconds
    arithmetic = {dtype: isolated(peaks.arithmetic, dtype, budget) for dtype in TOLERANCES}
    machine = {"peaks": {**arithmetic, "memory": isolated(peaks.memory, budget)}}
    return [_compare(each, budget, list(_ENGINES)) | machine for each in announced(workloads)]


def _measure_pgmpy(suite: Suite) -> list[Row]:
    workloads, rows = suite.workloads(networks.ALL), []
    problems = [(each.net, each.cases[:_PGMPY_CASES]) for each in workloads]
    answers = isolated(run_pgmpy.measure_all, problems, suite.settings.seconds, _PGMPY_PATIENCE)
    for workload, theirs in zip(announced(workloads), answers, strict=True):
        ours = workload.ours("float64")
        peer = theirs and {
            "per_case": theirs.timing.per_case,
            "cases": theirs.timing.cases,
            "difference": check_agreement(
                ours.posteriors, theirs.posteriors, TOLERANCES["float64"]
            ),
        }
        rows.append({"network": workload.name, "float64": _figures(ours), "pgmpy": peer})
    return rows


def _measure_thesis(suite: Suite) -> list[Row]:
    size, seed = suite.settings.size, suite.settings.seed
    workloads = [
        suite.workload(
            f"d = {density:.0%}, k = {duplications}",
            mncbn.random_network(size, density=density, duplications=duplications, seed=seed + n),
        )
        for n, (density, duplications) in enumerate(_THESIS)
    ]
    budget = suite.settings.seconds
    return [_compare(each, budget, ["float32"]) | {"size": size} for each in announced(workloads)]


def _compare(workload: Workload, budget: float, engines: Sequence[str]) -> Row:
    net, cases = workload.net, workload.cases
    peers = {n: isolated(run_pyagrum.measure, net, cases, budget, n) for n in {1, cores()}}
    threads = min(peers, key=lambda count: peers[count].timing.per_case)
    peer = peers[threads]
    row: Row = {"network": workload.name, "pyagrum": _figures(peer) | {"threads": threads}}
    for engine in engines:
        dtype, backend = _ENGINES[engine]
        ours = workload.ours(dtype, backend)
        itemsize = next(iter(ours.posteriors.values())).itemsize
        row[engine] = _figures(ours) | {
            "compiling": ours.compiling,
            "in_few": ours.in_few,
            "flops": ours.flops,
            "bytes": cases[0].nbytes + posterior_entries(net) * itemsize,
            "difference": check_agreement(ours.posteriors, peer.posteriors, TOLERANCES[dtype]),
        }
    return row


def _figures(found: Measurement) -> Row:
    return {
        "per_case": found.timing.per_case,
        "cases": found.timing.cases,
        "planning": found.planning,
        "peak_bytes": found.peak_bytes,
    }


def _report(rows: Sequence[Row]) -> list[str]:
    parts = [
        "All posteriors. Each case observes a different tenth of the variables, 20 at most, in "
        "states drawn from the network. Each engine runs alone, in its own process, on as many of "
        "the same cases as fit the time. The peers compute in float64. Peak memory is that of the "
        "whole process."
    ]
    for dtype in TOLERANCES:
        parts += [
            f"### Native kernels in {dtype}",
            markdown.table([_our_line(row, dtype) | _shares(row, dtype) for row in rows]),
            f"Times pyAgrum, {_summary(rows, dtype, 'pyagrum')}. In batches of {run_mncbn.FEW}, "
            f"{_summary(rows, dtype, 'pyagrum', 'in_few')}.",
        ]
    peak = {name: markdown.figure(value / 1e9) for name, value in rows[0]["peaks"].items()}
    return [
        *parts,
        f"Time in float64 over time in float32, {_summary(rows, 'float32', 'float64')}.",
        f"The arithmetic peak is a large matrix product's: {peak['float32']} billion multiply-adds "
        f"a second in float32 and {peak['float64']} in float64. Our share counts all the plan's "
        "multiply-adds, also those that the tape skips for zeros and equal entries, so it "
        "overstates the arithmetic done on sparse networks. The memory peak is a large copy's, "
        f"{peak['memory']} GB/s, and our share counts only the cases read and the answers written.",
        "### JAX in float32",
        markdown.table([_jax_line(row) for row in rows]),
        f"Native, times JAX, {_summary(rows, 'float32', 'jax')}.",
        "### pyAgrum",
        markdown.table([_peer_line(row) for row in rows]),
    ]


def _summary(rows: Sequence[Row], engine: str, other: str, timing: str = "per_case") -> str:
    ratios = [ratio(row, engine, other, timing) for row in rows]
    mean, least, most = (markdown.figure(f(ratios)) for f in (statistics.geometric_mean, min, max))
    return f"as a geometric mean: {mean}, from {least} to {most}"


def _report_pgmpy(rows: Sequence[Row]) -> list[str]:
    return [
        "Time per case for all posteriors, both in float64. pgmpy is left out where a case takes "
        f"it more than {_PGMPY_PATIENCE:g} s.",
        markdown.table([_pgmpy_line(row) for row in rows]),
    ]


def _report_thesis(rows: Sequence[Row]) -> list[str]:
    return [
        f"All posteriors in float32, on random networks of {rows[0]['size']} variables with NATs "
        "and CPT-trees, of density d and with k duplications. pyAgrum gets their full tables.",
        markdown.table([_our_line(row, "float32") for row in rows]),
        markdown.table([_peer_line(row) for row in rows]),
    ]


def _our_line(row: Row, engine: str) -> dict[str, str]:
    ours, times = row[engine], ratio(row, engine)
    return {
        "Network": row["network"],
        "Per case": markdown.duration(ours["per_case"]),
        "Times pyAgrum": markdown.figure(times),
        f"At {run_mncbn.FEW} cases": markdown.figure(ratio(row, engine, timing="in_few")),
        "Planning": markdown.duration(ours["planning"]),
        "Compiling" if engine == "jax" else "Tape": markdown.duration(ours["compiling"]),
        "Cases": f"{ours['cases']:,}",
        "Peak memory": markdown.memory(ours["peak_bytes"]),
        "Difference": f"{ours['difference']:.0e}",
    }


def _jax_line(row: Row) -> dict[str, str]:
    times = markdown.figure(ratio(row, "float32", "jax"))
    return _our_line(row, "jax") | {"Native, times JAX": times}


def _shares(row: Row, dtype: str) -> dict[str, str]:
    ours, peak = row[dtype], row["peaks"]
    slower = {"Over float32": markdown.figure(ratio(row, "float32", dtype))}
    return (slower if dtype != "float32" else {}) | {
        "Of arithmetic peak": f"{ours['flops'] / ours['per_case'] / peak[dtype]:.1%}",
        "Of memory peak": f"{ours['bytes'] / ours['per_case'] / peak['memory']:.1%}",
    }


def _peer_line(row: Row) -> dict[str, str]:
    peer = row["pyagrum"]
    return {
        "Network": row["network"],
        "pyAgrum per case": markdown.duration(peer["per_case"]),
        "Threads": str(peer["threads"]),
        "Planning": markdown.duration(peer["planning"]),
        "Cases": f"{peer['cases']:,}",
        "Peak memory": markdown.memory(peer["peak_bytes"]),
    }


def _pgmpy_line(row: Row) -> dict[str, str]:
    peer = row["pgmpy"]
    return {
        "Network": row["network"],
        "mncbn": markdown.duration(row["float64"]["per_case"]),
        "pgmpy": markdown.duration(peer["per_case"]) if peer else "",
        "Times pgmpy": markdown.figure(ratio(row, "float64", "pgmpy")) if peer else "",
        "Difference": f"{peer['difference']:.0e}" if peer else "",
    }


PUBLISHED = Section("Throughput", _measure, _report)
PGMPY = Section("Against pgmpy", _measure_pgmpy, _report_pgmpy)
THESIS = Section("Throughput on the thesis's networks", _measure_thesis, _report_thesis)
