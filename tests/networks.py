"""Networks of a fixed shape, whose answers are known or can be worked out in closed form."""

import numpy as np

from mncbn import (
    DynamicNetwork,
    Intervals,
    Nat,
    Network,
    NoisyOr,
    Table,
    Tree,
    Values,
    direct,
    dual,
    split,
)
from mncbn.compiler.driver import Compiler
from mncbn.ir.request import Pattern, Question

BINARY = ["off", "on"]


def with_roots(model, states=BINARY, priors=None, sizes=None):
    """Return `model` as the variable "y", under independent parents: binary unless `sizes` says."""
    variables, models = {}, {}
    for name in model.parents:
        size = (sizes or {}).get(name, 2)
        variables[name] = BINARY if size == 2 else [f"s{i}" for i in range(size)]
        models[name] = Table((priors or {}).get(name, np.full(size, 1 / size)))
    return Network({**variables, "y": states}, {**models, "y": model})


def clinic():
    """Return a small network with a NAT, a tree and exact zeros."""
    fever = Nat(
        direct(dual("flu", "cold"), "aspirin"),
        {"flu": [[0.1, 0.3, 0.6]], "cold": [[0.5, 0.4, 0.1]], "aspirin": [[0.9, 0.1, 0.0]]},
    )
    by_cold = split("cold", {"off": [0.1, 0.9], "on": [0.4, 0.6]})
    return Network(
        {**dict.fromkeys(["flu", "cold", "aspirin", "work"], BINARY), "fever": ["0", "1", "2"]},
        {
            "flu": Table([0.8, 0.2]),
            "cold": Table([[0.7, 0.3], [0.9, 0.1]], parents=["flu"]),
            "aspirin": Table([0.6, 0.4]),
            "fever": fever,
            "work": Tree(split("fever", {"2": [1.0, 0.0], ("0", "1"): by_cold})),
        },
    )


def pair(prior=(0.3, 0.7), rows=((0.9, 0.1), (0.2, 0.8))):
    """Return a -> b."""
    models = {"a": Table(prior), "b": Table(rows, parents=["a"])}
    return Network({"a": BINARY, "b": BINARY}, models)


def chain(length, rows):
    """Return x0 -> x1 -> ..., which starts at even odds and moves by `rows`."""
    models = {f"x{i}": Table(rows, parents=[f"x{i - 1}"]) for i in range(1, length)}
    models = {"x0": Table([0.5, 0.5]), **models}
    return Network(dict.fromkeys(models, BINARY), models)


def naive_bayes(count, error, prior=(0.3, 0.7)):
    """Return a class "c", and findings f0, f1, ... that each copy it but for the chance `error`."""
    finding = Table([[1 - error, error], [error, 1 - error]], parents=["c"])
    models = {"c": Table(prior), **{f"f{i}": finding for i in range(count)}}
    return Network(dict.fromkeys(models, BINARY), models)


def grid(side):
    """Return a square in which each cell depends on the ones above it and to its left."""
    models = {}
    for i, j in np.ndindex(side, side):
        parents = [f"g{a}_{b}" for a, b in [(i - 1, j), (i, j - 1)] if min(a, b) >= 0]
        models[f"g{i}_{j}"] = Table(np.full([2] * (len(parents) + 1), 0.5), parents=parents)
    return Network(dict.fromkeys(models, BINARY), models)


def noisy_or(strengths, prior, leak=None):
    """Return the effect "y" of the causes c0, c1, ..., each on with the chance `prior`."""
    causals = {f"c{i}": strength for i, strength in enumerate(strengths)}
    return with_roots(NoisyOr(causals, leak), priors=dict.fromkeys(causals, (1 - prior, prior)))


def compile_marginals(net, targets, observed, method):
    """Return the compiler's stages for some posteriors under any findings on `observed`."""
    question = Question(beliefs=tuple((name,) for name in targets))
    return Compiler(method).compile_plan(net._model, question, Pattern(tuple(observed)))


def dosing():
    """Return a network with both kinds of scale, and metadata."""
    return Network(
        {
            "age": Intervals([20, 40, 60, 90]),
            "dose": Values([0, 5, 20], ["none", "low", "high"]),
            "rash": BINARY,
        },
        {
            "age": Table([0.5, 0.3, 0.2]),
            "dose": Table([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.3, 0.6]], ["age"]),
            "rash": NoisyOr({"dose": [0.2, 0.6]}, leak=0.05),
        },
        {"name": "Dosing", "labels": {"age": "Age in years"}, "positions": {"dose": (10, 20)}},
    )


def hidden_markov(start, moves, emissions):
    """Return a chain of the hidden `x`, with the reading `y`. States are named by their numbers."""
    variables = {"x": range(len(start)), "y": range(len(emissions[0]))}
    models = {"x": Table(moves, ["x[-1]"]), "y": Table(emissions, ["x"])}
    return DynamicNetwork(variables, models, {"x": Table(start)})
