"""Compares `discover` with pyAgrum's hill climbing and bnlearn's tabu search, on sampled cases.

Every graph's BIC is computed here, and is given above the true graph's. The structural Hamming
distance is between equivalence classes. The other sections try compact models, and classifiers.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mncbn
from benchmarks import machine, markdown, networks
from mncbn.learning.structure.constraints import checked_constraints, compelled, group_of

NETWORKS = ("alarm", "hepar2", "win95pts", "andes", "pigs")
SECTIONS = ("graphs", "growth", "compact", "classifiers")
Graph = Mapping[str, Sequence[str]]
Row = dict[str, str]

_TABU = """
suppressMessages(library(bnlearn)); given <- commandArgs(TRUE)
cases <- read.csv(given[1], colClasses = "factor", check.names = FALSE)
cat(system.time(found <- tabu(cases, score = "bic"))[["elapsed"]])
write.csv(arcs(found), given[2], row.names = FALSE)
"""


def bic(graph: Graph, cases: pd.DataFrame) -> float:
    """Return the BIC of full tables. The columns are categorical."""
    total = 0.0
    for child in cases:
        family = [cases[name].cat for name in (*graph.get(str(child), ()), child)]
        shape = [len(column.categories) for column in family]
        cells = np.ravel_multi_index([column.codes.to_numpy() for column in family], shape)
        for sign, seen in ((1, cells), (-1, cells // shape[-1])):
            counts = np.unique(seen, return_counts=True)[1]
            total += sign * float(counts @ np.log(counts))
        total -= np.log(len(cases)) / 2 * np.prod(shape[:-1]) * (shape[-1] - 1)
    return total


def distance(first: Graph, second: Graph, names: Sequence[str]) -> int:
    """Count the pairs of variables on which two equivalence classes differ."""

    def marks(graph: Graph) -> dict[frozenset[int], object]:
        parents = [[names.index(p) for p in graph.get(name, ())] for name in names]
        sure = compelled(list(map(group_of, parents)), checked_constraints(names, {}))
        arcs = ((parent, child) for child, own in enumerate(parents) for parent in own)
        return {frozenset(arc): arc if arc in sure else "either" for arc in arcs}

    a, b = marks(first), marks(second)
    return sum(a.get(pair) != b.get(pair) for pair in a.keys() | b.keys())


def graph_of(net: mncbn.Network) -> Graph:
    """Return each variable's parents."""
    return {name: net.parents(name) for name in net.variables}


def sampled(net: mncbn.Network, count: int, seed: int = 0) -> pd.DataFrame:
    """Draw cases. No searcher is told of states that do not occur, or gets a constant column."""
    cases = mncbn.compile(net).sample(count, seed=seed)
    cases = cases.apply(lambda column: column.cat.remove_unused_categories())
    varied: pd.DataFrame = cases.drop(columns=cases.columns[cases.nunique() < 2])
    return varied


def ours(cases: pd.DataFrame) -> tuple[Graph, float]:
    """Return the graph, and the seconds that the whole call took."""
    start = time.perf_counter()
    return graph_of(mncbn.discover(cases, local="table").network), time.perf_counter() - start


def peers(cases: pd.DataFrame, rscript: str | None) -> Iterator[tuple[str, Graph, float]]:
    """Yield each peer's graph, and the seconds of its search alone."""
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        data, arcs = Path(folder, "cases.csv"), Path(folder, "arcs.csv")
        cases.apply(lambda column: "s" + column.cat.codes.astype(str)).to_csv(data, index=False)
        learner = pyagrum.BNLearner(str(data))
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        learner.useNoPrior()
        start = time.perf_counter()
        dag, seconds = learner.learnDAG(), time.perf_counter() - start
        name = learner.nameFromId
        yield "pyAgrum", {name(n): list(map(name, dag.parents(n))) for n in dag.nodes()}, seconds
        if rscript:
            seconds = float(subprocess.check_output([rscript, "-e", _TABU, data, arcs]))
            listed = pd.read_csv(arcs, dtype=str).groupby("to")["from"]
            yield "bnlearn", {str(child): list(own) for child, own in listed}, seconds


def graphs(arguments: Any) -> Iterator[Row]:
    """Compare the searches."""
    for name in arguments.networks:
        net = mncbn.load(networks.locate(name, arguments.data))
        cases = sampled(net, arguments.cases, arguments.seed)
        if arguments.shuffle:
            cases = cases.sample(frac=1, axis=1, random_state=0)
        names = list(map(str, cases))
        truth = {n: [p for p in net.parents(n) if p in cases] for n in names}
        found = [
            ("mncbn", *ours(cases)),
            *(() if arguments.alone else peers(cases, arguments.rscript)),
        ]
        row, base = {"Network": name}, bic(truth, cases)
        for engine, graph, seconds in found:
            gain, apart = bic(graph, cases) - base, distance(graph, truth, names)
            row[engine] = f"{gain:+,.0f}; {apart}; {markdown.duration(seconds)}"
        yield row


def growth(arguments: Any) -> Iterator[Row]:
    """Time ten times the cases."""
    net = mncbn.load(networks.locate(arguments.networks[0], arguments.data))
    few, many = (ours(sampled(net, arguments.cases * n))[1] for n in (1, 10))
    yield {
        "Network": arguments.networks[0],
        "Ten times the cases": f"{many / few:.1f} times as long",
    }


def compact(arguments: Any) -> Iterator[Row]:
    """Compare `local="auto"` with tables, on new cases of the thesis's random networks."""
    for duplications in (0, 4):
        program = mncbn.compile(
            mncbn.random_network(100, density=0.1, duplications=duplications, seed=0)
        )
        cases, new = program.sample(arguments.cases, seed=0), program.sample(10_000, seed=1)
        row = {"Duplications": str(duplications)}
        for local in ("table", "auto"):
            start = time.perf_counter()
            net = mncbn.discover(cases, local=local).network
            seconds = time.perf_counter() - start
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The fit has no iterations, and only scores.
                log = mncbn.fit(net, new, max_iterations=0).log_likelihood[0]
            row[local] = f"{log:.3f} nats; {markdown.duration(seconds)}"
        yield row


def classifiers(arguments: Any) -> Iterator[Row]:
    """Give the accuracy in ten stratified folds. The peers take a blank as one more category."""
    from sklearn import linear_model, model_selection, naive_bayes, pipeline, preprocessing

    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    models = {kind: mncbn.Classifier(kind) for kind in ("naive", "tan", "search")} | {
        "Naive Bayes": pipeline.make_pipeline(one_hot, naive_bayes.MultinomialNB()),
        "Logistic": pipeline.make_pipeline(one_hot, linear_model.LogisticRegression(max_iter=1000)),
    }
    folds = model_selection.StratifiedKFold(10, shuffle=True, random_state=0)
    for name in ("vote", "soybean", "breast-cancer"):
        table = mncbn.read_cases(arguments.data / "cases" / f"{name}.csv").astype(object)
        (target,) = (label for label in table if str(label).lower() == "class")
        given = table.drop(columns=target), table[target]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of rare classes and values.
            scores = {
                k: model_selection.cross_val_score(m, *given, cv=folds) for k, m in models.items()
            }
        yield {"Data": name} | {kind: f"{found.mean():.1%}" for kind, found in scores.items()}


def main() -> None:
    """Print a table for each section."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=networks.DEFAULT_DATA, help="holds bnlearn/, cases/"
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the cases that graphs are sought on"
    )
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="of an R with bnlearn")
    parser.add_argument("--alone", action="store_true", help="run no peer's search")
    parser.add_argument("--shuffle", action="store_true", help="the order of the columns")
    arguments = parser.parse_args()
    mncbn.discover({"a": ["x", "y"]})  # No timing includes the imports.
    print(machine.describe(["mncbn", "numpy", "pyagrum", "scikit-learn"]))
    for section in (graphs, growth, compact, classifiers):
        if section.__name__ in arguments.only:
            print(f"\n{markdown.table(list(section(arguments)))}", flush=True)


if __name__ == "__main__":
    main()
