"""Times hierarchies, and counts whether their contexts give cheaper plans than pruning does.

A query has one random target and some random observed variables. Its plan after pruning alone is
compared, in multiply-adds, with three others:

- Formula: the hierarchy's formula, with its marginals made beforehand and its divisions free.
- Hierarchy: our plan, with all variables outside that formula summed out beforehand.
- Planner: what `compile` makes, which may sum out all but the query's own variables beforehand.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mncbn
from benchmarks import machine, markdown, networks
from benchmarks.timing import elapsed
from mncbn.compiler.compilation import Compilation
from mncbn.compiler.driver import Compiler
from mncbn.compiler.scheduling.presum import in_context, presum
from mncbn.compiler.settings import Settings
from mncbn.independence.hierarchy import Hierarchy
from mncbn.independence.statements import JointFormula
from mncbn.ir.networks.kinds import AnyNetwork
from mncbn.ir.request import Pattern, Question

NETWORKS = ("alarm", "hepar2", "win95pts", "andes", "pigs")
#: A formula with a larger marginal than this is not planned, and counts as dearer.
_MOST_STATES = 2**20
_CASES = 2048


class Flops(NamedTuple):
    """The multiply-adds of a first case, which include the work done once, and of each other."""

    first: float
    each: float


def _flops(compilation: Compilation) -> Flops:
    return Flops(compilation.flops, compilation.footprint.case_flops)


def _pruned_plan(net: AnyNetwork, question: Question, pattern: Pattern) -> Compilation:
    compiler = Compiler(settings=Settings(presum_gain=math.inf))
    return compiler.compile_plan(net._model, question, pattern)


def _by_formula(
    net: mncbn.Network, formula: JointFormula, asked: Question, known: Pattern
) -> Flops:
    shapes = {scope: [len(net.variables[name]) for name in scope] for scope in formula.numerator}
    if max(map(math.prod, shapes.values())) > _MOST_STATES:
        return Flops(math.inf, math.inf)
    marginals = _pruned_plan(net, Question(formula.numerator), Pattern((), thorough=False))
    stored = mncbn.MarkovNetwork(
        {name: net.variables[name] for name in (*formula.names, *formula.summed)},
        [(scope, np.ones(shape)) for scope, shape in shapes.items()],
    )
    first, each = _flops(_pruned_plan(stored, asked, known))
    return Flops(marginals.flops + first, each)


def compare(net: mncbn.Network, root: Hierarchy, names: Sequence[str]) -> dict[str, Flops]:
    """Cost each plan for the first of `names` given the others, as a share of pruning's."""
    question, pattern = Question(((names[0],),)), Pattern(tuple(names[1:]))
    pruned, formula = _pruned_plan(net, question, pattern), root.formula(names)
    numbers = pruned.tree.graph.numbers
    context = frozenset(numbers[n] for n in (*formula.names, *formula.summed) if n in numbers)
    plans = {
        "Formula": _by_formula(net, formula, question, pattern),
        "Hierarchy": _flops(in_context(pruned, context, _CASES, Settings())),
        "Planner": _flops(presum(pruned, _CASES, Compiler().limits, Settings())),
    }
    base = _flops(pruned)
    return {way: Flops(f.first / base.first, f.each / base.each) for way, f in plans.items()}


def _building(title: str, net: mncbn.Network) -> dict[str, str]:
    seconds = min(elapsed(lambda: mncbn.hierarchy(net).independences()) for _ in range(3))
    root = mncbn.hierarchy(net)
    return {
        "Network": title,
        "Variables": f"{len(net.variables):,}",
        "Root hyperedges": f"{len(root.hyperedges):,}",
        "Largest": f"{max(map(len, root.hyperedges)):,}",
        "Networks": f"{len(list(root._walk())):,}",
        "Independences": f"{len(root.independences()):,}",
        "Time": markdown.duration(seconds),
    }


def _tally(shares: Iterable[float]) -> str:
    listed = list(shares)
    best, median = (markdown.figure(pick(listed)) for pick in (min, statistics.median))
    return f"{sum(share < 1 for share in listed)}; {best}; {median}"


def _planning(title: str, found: Sequence[dict[str, Flops]]) -> dict[str, str]:
    return {
        "Queries": title,
        "Formula, first case": _tally(one["Formula"].first for one in found),
        **{way: _tally(one[way].each for one in found) for way in found[0]},
        "Hierarchy beats planner twofold": str(
            sum(2 * one["Hierarchy"].each <= one["Planner"].each for one in found)
        ),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the benchmark that the command line asks for."""
    parser = argparse.ArgumentParser(
        "python -m benchmarks.hierarchy",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("networks", nargs="*", help=f"names or files; by default {', '.join(NETWORKS)}")
    add("--data", type=Path, default=networks.DEFAULT_DATA, help="holds bnlearn/NAME.bif.gz")
    add("--observed", type=int, nargs="+", default=[2, 4, 8], help="variables in a query")
    add("--queries", type=int, default=10, help="for each network and number of observed")
    add("--seed", type=int, default=0, help="of the queries")
    options = parser.parse_args(arguments)
    if min(options.queries, *options.observed) < 1 or options.seed < 0:
        parser.error("--queries and --observed must be at least 1, and --seed at least 0")
    rng, built = np.random.default_rng(options.seed), []
    found: dict[int, list[dict[str, Flops]]] = {count: [] for count in options.observed}
    try:
        for path in [networks.locate(name, options.data) for name in options.networks or NETWORKS]:
            print(f"Measuring {networks.title(path)}", file=sys.stderr)
            net = mncbn.load(path)
            built.append(_building(networks.title(path), net))
            root = mncbn.hierarchy(net)
            for count, results in found.items():
                for _ in range(options.queries):
                    names = rng.permutation(list(net.variables))[: count + 1].tolist()
                    results.append(compare(net, root, names))
    except (FileNotFoundError, mncbn.MncbnError) as error:
        sys.exit(f"error: {error}")
    planned = [_planning(f"{len(ones)} with {n} observed", ones) for n, ones in found.items()]
    legend = (
        "Cells: queries cheaper than with pruning alone; least share of its cost; median share."
    )
    tables = map(markdown.table, (built, planned))
    print(machine.describe(["mncbn"]), *tables, legend, sep="\n\n")


if __name__ == "__main__":
    main()
