"""Conversions to and from the live objects of pgmpy and pyAgrum, each imported on first use."""

from __future__ import annotations

import importlib
import itertools
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mncbn.compiler.formats.common.expansion import full_tables
from mncbn.compiler.formats.common.numeric import as_agrum_intervals, as_values, rises
from mncbn.ir.errors import ModelError, listing, warn
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import MAX_TABLE_SIZE, check_table_size
from mncbn.ir.networks.decisions import InfluenceDiagram, network_or_diagram
from mncbn.ir.networks.definitions import Utility
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.markov import MarkovNetwork
from mncbn.ir.networks.network import Network
from mncbn.ir.scales import Intervals, Scale, Values
from mncbn.ir.text import NUMBER, plain_number
from mncbn.ir.values import Floats

_NOT_FOR_PYAGRUM = re.compile(r"[\x00\ud800-\udfff]")
_REMEDY = "Query the compact network with mncbn.compile instead."
_EMPIRICAL = re.compile(rf"\(({NUMBER});.*;({NUMBER})\)")


# `Any` stands for `MarkovNetwork`, as in `load`.
def from_pgmpy(model: Any) -> Network | Any:
    """Convert a model of pgmpy's. Names and states that are not strings become their `str`.

    Args:
        model: A `DiscreteBayesianNetwork` of `TabularCPD`s, or a `DiscreteMarkovNetwork`.

    Returns:
        A `Network` of tables, or a `MarkovNetwork`.

    >>> mncbn.from_pgmpy(mncbn.to_pgmpy(net)).parents("cough")
    ('flu', 'cold')
    """
    models = _peer("pgmpy.models")
    if isinstance(model, models.DiscreteMarkovNetwork):
        return _from_pgmpy_markov(model)
    tabular = _peer("pgmpy.factors.discrete").TabularCPD
    if others := [cpd for cpd in getattr(model, "cpds", ()) if not isinstance(cpd, tabular)]:
        raise ModelError(
            f"Cannot convert the {type(others[0]).__name__} of "
            f"{listing(cpd.variable for cpd in others)}. Discretise them, and give each a "
            "TabularCPD."
        )
    if not isinstance(model, models.DiscreteBayesianNetwork):
        raise _wrong_type("from_pgmpy", "DiscreteBayesianNetwork or DiscreteMarkovNetwork", model)

    names, cpds = _spelled(model.nodes, "variables"), {cpd.variable: cpd for cpd in model.cpds}
    if missing := [node for node in names if node not in cpds]:
        raise ModelError(f"No CPD is given for {listing(missing)}; add one with add_cpds.")
    states, tables = {node: _pgmpy_states(cpds[node], node) for node in names}, {}
    for node, name in names.items():
        parents = cpds[node].variables[1:]
        if set(parents) != set(model.predecessors(node)):
            raise ModelError(
                f"The CPD of {node!r} has the parents {parents}, but the graph gives it "
                f"{list(model.predecessors(node))}. Make them agree.",
                name,
            )
        values = np.moveaxis(_pgmpy_values(cpds[node], states), 0, -1)
        tables[name] = Table(values, [names[parent] for parent in parents])
    return Network(_variables(names, states), tables, {"name": str(model.name)})


def to_pgmpy(net: Network | MarkovNetwork) -> Any:
    """Convert to a model of pgmpy's.

    Args:
        net: A `Network`, whose local models become full tables, or a `MarkovNetwork`.

    Returns:
        A `DiscreteBayesianNetwork`, or a `DiscreteMarkovNetwork`.

    >>> mncbn.to_pgmpy(net).get_cpds("flu").values.tolist()
    [0.9, 0.1]
    """
    if isinstance(net, MarkovNetwork):
        model = _to_pgmpy_markov(net)
    else:
        model = _to_pgmpy_bayesian(checked_kind(net, "to_pgmpy", Network))
    model.name = net.metadata.get("name", "")
    if lost := [name for name, states in net.variables.items() if isinstance(states, Scale)]:
        warn(f"pgmpy gets the states of {listing(lost)} as names, without their numbers.")
    return model


def from_pyagrum(model: Any) -> Network | Any:
    """Convert a model of pyAgrum's. Labels become states, and descriptions become comments.

    Args:
        model: A `BayesNet` or an `InfluenceDiagram`.

    Returns:
        A `Network` of tables. With decisions or utilities, an `InfluenceDiagram` that is
        `forgetting`, as pyAgrum's are.

    >>> mncbn.from_pyagrum(mncbn.to_pyagrum(net)).variables["flu"]
    ('no', 'yes')
    """
    pyagrum = _peer("pyagrum")
    diagram = isinstance(model, pyagrum.InfluenceDiagram)
    if not diagram and not isinstance(model, pyagrum.BayesNet):
        raise _wrong_type("from_pyagrum", "BayesNet or an InfluenceDiagram", model)

    variables, definitions, comments = {}, dict[str, object](), {}
    for node in sorted(model.nodes()):
        variable = model.variable(node)
        if variable.description() != (name := variable.name()):
            comments[name] = variable.description()
        if diagram and model.isUtilityNode(node):
            values, parents = _pyagrum_table(model.utility(node), name)
            definitions[name] = Utility(values[..., 0], parents)
            continue
        variables[name] = _pyagrum_states(variable)
        if diagram and model.isDecisionNode(node):
            definitions[name] = [model.variable(p).name() for p in sorted(model.parents(node))]
        else:
            definitions[name] = Table(*_pyagrum_table(model.cpt(node), name))
    metadata = {"name": model.propertyWithDefault("name", ""), "comments": comments}
    return network_or_diagram(variables, definitions, forgetting=True, metadata=metadata)


def to_pyagrum(net: Network | InfluenceDiagram) -> Any:
    """Convert to a model of pyAgrum's.

    Args:
        net: A `Network` or an `InfluenceDiagram`, whose local models become full tables.

    Returns:
        A `BayesNet`, or an `InfluenceDiagram` in which a decision has an arc from all that it
        knows. Variables are numeric where pyAgrum can hold their scales.

    >>> model = mncbn.to_pyagrum(net)
    >>> model.cpt("flu").tolist()
    [0.9, 0.1]
    """
    checked_kind(net, "to_pyagrum", Network, InfluenceDiagram)
    tables = full_tables(net, MAX_TABLE_SIZE, _REMEDY)
    pyagrum, comments = _peer("pyagrum"), net.metadata.get("comments", {})
    title, decisions, utilities = net.metadata.get("name", ""), net._known, net.utilities
    texts = [title, *comments.values(), *utilities, *net.variables]
    texts += itertools.chain(*net.variables.values())
    if unfit := [text for text in texts if _NOT_FOR_PYAGRUM.search(text)]:
        raise ModelError(
            f"pyAgrum cannot hold the NUL characters or lone surrogates in {listing(unfit)}. "
            "Remove them."
        )
    model = pyagrum.InfluenceDiagram() if isinstance(net, InfluenceDiagram) else pyagrum.BayesNet()
    model.setProperty("name", title)
    lost = []
    for name, states in net.variables.items():
        about = name, comments.get(name, "")
        variable = _pyagrum_numeric(about, states)
        if variable is None or not _has_no_other_names(states, variable):
            variable = pyagrum.LabelizedVariable(*about, list(states))
            if isinstance(states, Scale):
                lost.append(name)
        (model.addDecisionNode if name in decisions else model.add)(variable)
    for name in utilities:
        model.addUtilityNode(pyagrum.LabelizedVariable(name, comments.get(name, ""), 1))
    if lost:
        warn(
            f"pyAgrum gets the states of {listing(lost)} as labels, without their numbers. Its "
            "numeric variables have no names for states, and need rising, finite numbers and "
            "intervals closed on the left."
        )
    for name in (*net.variables, *utilities):
        for parent in decisions.get(name, net.parents(name)):
            model.addArc(parent, name)
    for name, values in tables:
        tensor = model.utility(name) if name in utilities else model.cpt(name)
        # The child runs fastest, and then the parents in the order of their arcs.
        tensor.fillWith(np.moveaxis(values, -1, 0).ravel(order="F").tolist())
    return model


def _pyagrum_numeric(about: tuple[str, str], states: Sequence[str]) -> Any:
    """Return pyAgrum's variable for a scale, or None if it has no such kind."""
    pyagrum = _peer("pyagrum")
    if isinstance(states, Values) and rises(states.numbers):
        if not all(value.is_integer() and abs(value) < 2**31 for value in states.numbers):
            return pyagrum.NumericalDiscreteVariable(*about, list(states.numbers))
        whole = [int(value) for value in states.numbers]
        if whole[-1] - whole[0] + 1 == len(whole):
            return pyagrum.RangeVariable(*about, whole[0], whole[-1])
        return pyagrum.IntegerVariable(*about, whole)
    if not isinstance(states, Intervals) or states.closed != "left":
        return None
    ticks = list(states.edges)
    # An empirical variable's outer ticks survive only in its labels.
    outer = _EMPIRICAL.fullmatch("".join(states)) if -ticks[0] == ticks[-1] == math.inf else None
    if outer:
        ticks[0], ticks[-1] = float(outer[1]), float(outer[2])
    if not rises(ticks) or not all(map(math.isfinite, ticks)):
        return None
    variable = pyagrum.DiscretizedVariable(*about, ticks)
    variable.setEmpirical(bool(outer))
    return variable


def _has_no_other_names(states: Sequence[str], variable: Any) -> bool:
    """Tell whether the names only spell the numbers, so that pyAgrum's labels lose nothing."""
    assert isinstance(states, Intervals | Values)
    labels = list(_pyagrum_labels(variable))
    return len(labels) == len(states) and (not states._has_own_names or labels == list(states))


def _pyagrum_states(variable: Any) -> Sequence[str]:
    pyagrum, labels = _peer("pyagrum"), _pyagrum_labels(variable)
    if variable.varType() == pyagrum.VarType_LABELIZED:
        return labels
    if variable.varType() == pyagrum.VarType_DISCRETIZED:
        return as_agrum_intervals(labels, variable.ticks(), empirical=variable.isEmpirical())
    return as_values(labels, [variable.numerical(at) for at in range(len(labels))])


def _pyagrum_labels(variable: Any) -> Sequence[str]:
    """Return a variable's labels, with every digit if pyAgrum rounds two of them alike."""
    labels: Sequence[str] = variable.labels()
    if len(set(labels)) == len(labels):
        return labels
    if variable.varType() == _peer("pyagrum").VarType_DISCRETIZED:
        ranges = zip(labels, itertools.pairwise(map(plain_number, variable.ticks())), strict=True)
        return [f"{label[0]}{low};{high}{label[-1]}" for label, (low, high) in ranges]
    return [plain_number(variable.numerical(position)) for position in range(len(labels))]


def _pyagrum_table(cpt: Any, name: str) -> tuple[Floats, list[str]]:
    """Return a tensor's array with the axis `name` last, and the names of the other axes."""
    check_table_size(name, cpt.shape, "Write it as a compact model such as NoisyOr.")
    # Noisy nodes and aggregators store no array, and their `toarray` returns arbitrary memory.
    full = _peer("pyagrum").Tensor()
    for variable in cpt.variablesSequence():
        full.add(variable)
    full.fillWith(cpt)
    values, axes = np.array(full.toarray()).reshape(cpt.shape[::-1]).T, list(cpt.names)
    return np.moveaxis(values, axes.index(name), -1), [axis for axis in axes if axis != name]


def _from_pgmpy_markov(model: Any) -> MarkovNetwork:
    names = _spelled(model.nodes, "variables")
    states: dict[Hashable, list[Hashable]] = {}
    for factor in model.factors:
        states |= {n: _pgmpy_states(factor, n) for n in factor.variables if n not in states}
    if missing := [node for node in names if node not in states]:
        raise ModelError(f"No factor gives the states of {listing(missing)}; add one.")
    if removed := [node for node in states if node not in names]:
        raise ModelError(f"Factors hold {listing(removed)}, but the graph does not; add them.")
    factors = [([names[n] for n in f.variables], _pgmpy_values(f, states)) for f in model.factors]
    return MarkovNetwork(_variables(names, states), factors, {"name": str(model.name)})


def _to_pgmpy_bayesian(net: Network) -> Any:
    tables = full_tables(net, MAX_TABLE_SIZE, _REMEDY)
    model = _peer("pgmpy.models").DiscreteBayesianNetwork()
    model.add_nodes_from(net.variables)
    for name, table in tables:
        states, parents = net.variables[name], net.parents(name)
        model.add_edges_from([(parent, name) for parent in parents])
        cpd = _peer("pgmpy.factors.discrete").TabularCPD(
            name,
            len(states),
            table.reshape(-1, len(states)).T,
            evidence=list(parents) or None,
            evidence_card=[len(net.variables[parent]) for parent in parents],
            state_names={axis: list(net.variables[axis]) for axis in (name, *parents)},
        )
        model.add_cpds(cpd)
    return model


def _to_pgmpy_markov(net: MarkovNetwork) -> Any:
    model = _peer("pgmpy.models").DiscreteMarkovNetwork()
    model.add_nodes_from(net.variables)
    # pgmpy learns a variable's states from a factor, and loses a factor that has no variable.
    first = next(iter(net.variables))
    factors = [
        (scope, values) if scope else ((first,), np.full(len(net.variables[first]), values))
        for scope, values in net.factors
    ]
    used = {name for scope, _ in factors for name in scope}
    factors += [((n,), np.ones(len(s))) for n, s in net.variables.items() if n not in used]
    for scope, values in factors:
        model.add_edges_from(list(itertools.combinations(scope, 2)))
        states = {name: list(net.variables[name]) for name in scope}
        factor = _peer("pgmpy.factors.discrete").DiscreteFactor(scope, values.shape, values, states)
        model.add_factors(factor)
    return model


def _pgmpy_states(factor: Any, node: Hashable) -> list[Hashable]:
    size = factor.cardinality[factor.variables.index(node)]
    states = list(factor.state_names.get(node, range(size)))
    if len(states) != size:
        raise ModelError(
            f"The table over {listing(factor.variables)} gives {node!r} {size} states, but names "
            f"{len(states)}: {listing(states)}. Correct its state_names."
        )
    return states


def _pgmpy_values(factor: Any, states: Mapping[Hashable, list[Hashable]]) -> Floats:
    """Return a factor's array with each axis in the order of `states`, which its own may not be."""
    values = np.asarray(factor.values)
    for axis, node in enumerate(factor.variables):
        own = _pgmpy_states(factor, node)
        if set(own) != set(states[node]):
            raise ModelError(
                f"The table over {listing(factor.variables)} gives {node!r} the states "
                f"{listing(own)}, but another gives it {listing(states[node])}. Pass the same "
                "state_names to both."
            )
        if own != states[node]:
            values = values.take([own.index(state) for state in states[node]], axis)
    return values


def _spelled(items: Iterable[Hashable], what: str) -> dict[Hashable, str]:
    """Map each item to its `str`, which must tell it from the others."""
    seen: dict[str, Hashable] = {}
    for item in items:
        if (other := seen.setdefault(str(item), item)) is not item:
            raise ModelError(f"The {what} {other!r} and {item!r} are spelled alike; rename one.")
    return {item: text for text, item in seen.items()}


def _variables(
    names: Mapping[Hashable, str], states: Mapping[Hashable, Sequence[Hashable]]
) -> dict[str, list[str]]:
    return {
        name: list(_spelled(states[node], f"states of {name!r}").values())
        for node, name in names.items()
    }


def _wrong_type(function: str, wanted: str, given: object) -> ModelError:
    return ModelError(f"{function} takes a {wanted}, not a {type(given).__name__}.")


def _peer(module: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ModuleNotFoundError(
            f"This conversion needs {package}. Install it with: pip install {package}", name=package
        ) from None
