"""The reader of OpenMarkov's ProbModelXML: tables, and ICI models that take a MAX or a MIN."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from mncbn.compiler.formats.common.builder import NetworkBuilder, refuse_nodes
from mncbn.compiler.formats.common.diagrams import warn_of_open_order
from mncbn.compiler.formats.common.draws import certain, noisy_max, noisy_min
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.numeric import as_intervals, number
from mncbn.compiler.formats.common.tables import Block, Scope
from mncbn.compiler.formats.openmarkov.utilities import UtilityNode, add_utilities
from mncbn.compiler.formats.syntax.xml_tree import Element, parse
from mncbn.ir.errors import listing, suggestion
from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.scales import Scale
from mncbn.ir.values import Floats

_TYPES = ("BayesianNetwork", "InfluenceDiagram", "LIMID")
_TABLES = ("Table", "ProbTable")
_MAX, _MIN = ("OR / MAX", "GeneralizedMax"), ("AND / MIN", "GeneralizedMin")
_SKIPPED = ("AdditionalProperties", "Evidence", "InferenceOptions")


def read(source: Source) -> Compilable:
    """Read a ProbModelXML file."""
    root = parse(source, "ProbModelXML")
    source.skipped.update(tag for tag in _SKIPPED if any(e.children for e in root.descendants(tag)))
    network = root.one("ProbNet")
    variables, kind = network.one("Variables").all("Variable"), network.attribute("type")
    roles = ("chance",) if kind == "BayesianNetwork" else ("chance", "decision", "utility")
    refuse_nodes(
        [(v.attribute("name"), k, v.line) for v in variables if (k := _other_kind(v, roles))]
    )
    if kind not in _TYPES:
        raise network.error(f"The network has the type {kind!r}; only {listing(_TYPES)} are read.")
    seen = [v for v in variables if v.all("AlwaysObserved") and "decision" in roles]
    refuse_nodes(
        [(v.attribute("name"), "always observed", v.line) for v in seen],
        "Clear that setting in OpenMarkov, and link them to the decisions that know them.",
    )

    builder = NetworkBuilder(source.path, zero_rows=True)
    builder.forgetting = kind == "LIMID"
    builder.metadata["comment"] = network.optional("Comment").text()
    for variable in variables:
        states = () if _role(variable) == "utility" else _states(variable)
        builder.declare(
            variable.attribute("name"),
            states,
            variable.line,
            kind=_role(variable),
            comment=variable.optional("Comment").text(),
            position=_position(variable.optional("Coordinates")),
        )
        if states and not isinstance(states, Scale) and variable.optional("Thresholds").children:
            source.skipped.add("Thresholds")
    declared = {variable.attribute("name"): variable for variable in variables}
    utilities: dict[str, UtilityNode] = {}
    for child, parents, potential in _potentials(root, declared):
        if child in utilities:
            raise potential.error(f"The utility {child!r} already has a potential; keep one.")
        if child in declared and _role(declared[child]) == "utility":
            utilities[child] = UtilityNode(declared[child], parents, potential)
        else:
            builder.define(child, parents, potential.line, partial(_model, builder, potential))
    if utilities:
        add_utilities(builder, root, utilities)
    net: Compilable = builder.build()
    if not builder.forgetting:
        warn_of_open_order(net, source.path)
    return net


def _potentials(
    root: Element, declared: Mapping[str, Element]
) -> Iterator[tuple[str, list[str], Element]]:
    """Yield each child, its parents and its potential, which is uniform if the file has none."""
    network, undefined = root.one("ProbNet"), dict(declared)
    decisions = {name for name, variable in declared.items() if _role(variable) == "decision"}
    policies = root.optional("Policies").all("Potential") * bool(decisions)
    for potential in network.optional("Potentials").all("Potential") + policies:
        child, *parents = _variables(potential)
        if child in decisions:
            raise potential.error(
                f"A policy is imposed on the decision {child!r}. Remove it in OpenMarkov, or make "
                "the decision a chance node."
            )
        yield child, parents, potential
        del undefined[child]
    # A potential names its own parents, so the links matter only where there is none.
    linked = _linked_parents(network, declared) if undefined else {}
    for child, variable in undefined.items():
        yield child, linked.get(child, []), Element("Potential", {"type": "Uniform"}, variable.line)


def _role(variable: Element) -> str:
    return variable.attributes.get("role", "chance")


def _other_kind(variable: Element, roles: Sequence[str]) -> str | None:
    """Return what a variable is, unless it has one of the `roles`, and states or a utility."""
    if (role := _role(variable)) not in roles:
        return role
    if role != "utility" and variable.attribute("type") not in ("finiteStates", "discretized"):
        return variable.attribute("type")
    return "temporal" if "timeSlice" in variable.attributes else None


def _states(variable: Element) -> Sequence[str]:
    """Return the states, as ranges if all the inner thresholds belong to the same side."""
    states = [state.attribute("name") for state in variable.one("States").all("State")]
    if variable.attribute("type") != "discretized":
        return states
    marks = [mark.attributes for mark in variable.optional("Thresholds").all("Threshold")]
    edges = [number(mark.get("value", "")) for mark in marks]
    sides = {
        marks[at].get("belongsTo", "").lower()
        for at in range(1, len(marks) - 1)
        if edges[at - 1] < edges[at] < edges[at + 1]  # A state of one number has both its ends.
    }
    if sides <= {"right"}:
        return as_intervals(states, edges, "left")
    return as_intervals(states, edges, "right") if sides == {"left"} else states


def _position(coordinates: Element) -> list[float] | None:
    text = " ".join(coordinates.attributes.get(axis, "") for axis in "xy")
    position: list[float] = Block(text, coordinates.line).numbers().tolist()
    return position if len(position) == 2 else None


def _linked_parents(network: Element, declared: Mapping[str, Element]) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {}
    for link in network.optional("Links").all("Link"):
        ends = [end.attribute("name") for end in link.all("Variable")]
        if len(ends) != 2 or link.attributes.get("directed") != "true":
            raise link.error('A <Link> needs directed="true" and two <Variable>s; correct it.')
        for name in ends:
            if name not in declared:
                advice = suggestion(name, declared)
                raise link.error(f"The variable {name!r} is not declared. {advice}")
        if link.all("Potential", "RevelationCondition"):
            raise link.error(
                f"Cannot read the restriction or revelation on the link from {ends[0]!r} to "
                f"{ends[1]!r}. Remove it in OpenMarkov."
            )
        parents.setdefault(ends[1], []).append(ends[0])
    return parents


def _variables(potential: Element) -> tuple[str, ...]:
    """Return the child and then its parents. OpenMarkov lists those of an ICI model twice."""
    owner = potential.all("UtilityVariable")  # Where format 0.2 has a utility's own name.
    lists = {
        tuple(variable.attribute("name") for variable in (*owner, *element.all("Variable")))
        for element in potential.all("Variables") or [potential.optional("Variables")]
    }
    if len(lists) != 1 or () in lists:
        raise potential.error("A <Potential> needs one list of <Variables>, with the child first.")
    return lists.pop()


def _model(builder: NetworkBuilder, potential: Element, scope: Scope) -> LocalModel | Floats:
    role = potential.attributes.get("role", "conditionalProbability")
    if role != "conditionalProbability" and (scope.parents or role != "jointProbability"):
        raise scope.error(f"The potential has the role {role!r}, not 'conditionalProbability'.")
    kind = potential.attribute("type")
    if kind in _TABLES:
        return scope.first_parent_fastest(potential.one("Values").table(scope))
    if kind == "Uniform":
        return builder.missing_table(scope)
    if kind == "ICIModel" and (kind := potential.one("Model").text()) in (*_MAX, *_MIN):
        return _causal(kind, potential.one("Subpotentials"), scope)
    raise scope.error(
        f"Cannot read a potential of the type {kind!r}. Make it a table, an {_MAX[0]!r} or an "
        f"{_MIN[0]!r} in OpenMarkov."
    )


def _causal(kind: str, subpotentials: Element, scope: Scope) -> LocalModel:
    states, tables = scope.variables[scope.child], _subtables(subpotentials, scope)
    if missing := [parent for parent in scope.parents if (parent,) not in tables]:
        raise scope.error(f"There is no subpotential for {listing(missing)}; add one.")
    draws, leak = {parent: tables[parent,] for parent in scope.parents}, tables.get(())
    if kind in _MIN:
        return noisy_min(scope, draws, leak, states)
    idle = {parent: certain(rows, 0) for parent, rows in draws.items()}
    if all(rows.any() for rows in idle.values()):
        inactive = {parent: int(rows.argmax()) for parent, rows in idle.items()}
        return noisy_max(scope, draws, leak, states, inactive)
    # Some cause acts in every state. Only a noisy-MIN allows that, so the order is turned round.
    return noisy_min(scope, draws, leak, states[::-1])


def _subtables(subpotentials: Element, scope: Scope) -> dict[tuple[str, ...], Floats]:
    """Return an ICI model's tables by their parents: one parent each, or none for the leak."""
    if len(set(scope.parents)) < len(scope.parents):
        raise scope.error(f"A parent stands twice in {listing(scope.parents)}; give it once.")
    wanted, tables = {(), *((parent,) for parent in scope.parents)}, {}
    for potential in subpotentials.all("Potential"):
        names = _variables(potential)
        child, cause = names[0], names[1:]
        if (
            child != scope.child
            or cause not in wanted
            or potential.attribute("type") not in _TABLES
        ):
            raise scope.error(
                f"The subpotential over {listing(names)} does not fit. Give one table over the "
                "child and each parent, and one over the child alone for the leak.",
                potential.line,
            )
        wanted.remove(cause)
        shape = tuple(len(scope.variables[name]) for name in (*cause, child))
        tables[cause] = potential.one("Values").numbers(scope, shape)
    return tables
