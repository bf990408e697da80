"""The attributes, edits and interventions that every kind of network shares."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from mncbn.ir.display import Displayed
from mncbn.ir.errors import ModelError, TooLargeError, listing
from mncbn.ir.family import Family
from mncbn.ir.model import Model
from mncbn.ir.models import base
from mncbn.ir.networks import edits
from mncbn.ir.networks.definitions import Definition, Known, Utility, Written, by_kind
from mncbn.ir.networks.metadata import moved_metadata
from mncbn.ir.networks.refusals import Refusing
from mncbn.ir.networks.resolution import check_known, check_rows, checked_states
from mncbn.ir.text import quantity
from mncbn.ir.values import Floats, FrozenDict, Value, Variables

#: The most entries of a full table that is built from a compact model, or read from a file.
MAX_TABLE_SIZE = 2**27
#: The most axes of a NumPy array, and so of a full table.
MAX_AXES = 64

_NO_STEPS = "{} is for a DynamicNetwork, and this {} has no steps."


def check_table_size(name: str, shape: Sequence[int], remedy: str, place: str = "") -> None:
    """Refuse a full table that is too large to build. `place` starts the message."""
    if (size := math.prod(shape)) > MAX_TABLE_SIZE or len(shape) > MAX_AXES:
        raise TooLargeError(
            f"{place}The full table of {name!r} would have {quantity(size)} entries on "
            f"{len(shape):,} axes; the limits are {MAX_TABLE_SIZE:,} and {MAX_AXES}. {remedy}"
        )


class BaseNetwork(Value, Displayed, Refusing):
    """The attributes and calls of every kind of network. What a kind lacks is empty.

    Each node has a definition, under a key: its name, or `name[step]` for an initial one. An edit
    changes the definitions, and builds the network again. A kind supplies the methods at the end.
    """

    variables: Variables
    metadata: Mapping[str, Any]
    models: Mapping[str, base.LocalModel] = FrozenDict()
    decisions: Mapping[str, tuple[str, ...]] = FrozenDict()
    utilities: Mapping[str, Utility] = FrozenDict()
    forgetting: bool = False
    initial: Mapping[str, Any] = FrozenDict()
    static: tuple[str, ...] = ()
    final: tuple[str, ...] = ()
    _model: Model
    #: In a diagram, all that each decision knows, the earliest decision first.
    _known: Mapping[str, tuple[str, ...]] = FrozenDict()

    def parents(self, name: str) -> tuple[str, ...]:
        """Return the parents of `name` in the order of its table's axes, or a decision's own list.

        >>> net.parents("cough")
        ('flu', 'cold')
        """
        self._check_directed("parents")
        check_known(name, self._definitions)
        return self._definitions[name].parents

    def table(self, name: str) -> Floats:
        """Return the full CPT of the variable `name`, with the axes `(*parents, child)`.

        >>> net.table("cough").shape
        (2, 2, 2)
        """
        family = self._family(name)
        check_table_size(name, family.shape, "Keep the model compact: queries need no table.")
        return family.table()

    def row_labels(self, name: str) -> list[str]:
        """Return a label for each row of `params[name]`.

        >>> net.row_labels("cough")
        ['flu=yes', 'cold=yes', 'leak']
        """
        return self._family(name).labels()

    @property
    def params(self) -> dict[str, Floats]:
        """A copy of each variable's parameters: rows of distributions over its states.

        A `MarkovNetwork` has each factor's array, under the names `factor0`, `factor1`, ...

        >>> net.params["flu"]
        array([[0.9, 0.1]])
        """
        model = self._model
        return {key: model.params[key].copy() for key in (*model.written_as, *model.potentials)}

    @property
    def num_parameters(self) -> int:
        """The number of free parameters: all entries but one of each row, and all of each factor.

        >>> net.num_parameters
        5
        """
        in_rows = sum(family.num_parameters for family in self._model.families.values())
        return in_rows + sum(factor.values.size for factor in self._model.potentials.values())

    def with_params(self, params: Mapping[str, ArrayLike]) -> Self:
        """Return the network with new numbers for some keys of `params`, in the same local models.

        >>> net.with_params({"flu": [[0.7, 0.3]]}).table("flu")
        array([0.7, 0.3])
        """
        given = base.as_mapping(params, "params")
        return self._with_models({key: self._with_values(key, given[key]) for key in given})

    def with_variable(
        self,
        name: str,
        states: Sequence[str],
        model: Written | Sequence[str],
        *,
        models: Mapping[str, Written | Utility | Sequence[str]] | None = None,
        initial: object = None,
        static: bool = False,
        final: bool = False,
    ) -> Self:
        """Return the network with a new variable, or with other states for one that it has.

        Args:
            name: The variable.
            states: Its states.
            model: Its local model, or for a decision the list of what it knows.
            models: New models and utilities for others, such as children that must change with it.
                A child that was given as a `Formula` is worked out again.
            initial: Over time, its entry in `initial`.
            static: Over time, whether it becomes static.
            final: Over time, whether it becomes final.

        >>> net.with_variable("age", mncbn.Intervals([0, 18, 99]), mncbn.Table([0.2, 0.8]))
        <Network of 4 variables, 2 arcs and 6 parameters: 3 Table, 1 NoisyOr>
        """
        self._check_directed("with_variable")
        states = checked_states(name, states)
        others = base.as_optional_mapping(models, "models")
        for key in others:
            base.as_name(key, "Each key of models")
        if name in self.utilities:
            raise ModelError(f"{name!r} is a utility; give the variable another name.", name)
        if name in others:
            raise ModelError(f"{name!r} has a model both in model and in models; give one.", name)
        once = {"static": static, "final": final}
        lists = {key: {*getattr(self, key), name} for key in once if once[key]}
        if lists:
            self._check_over_time(f"{min(lists)}=True")
        changes = {**others, name: model, **self._initial_by_key(name, model, initial)}
        definitions = self._merged(changes, restarted=[name] * (initial is not None))
        before = self._model.variables
        changed = {alias: states for alias in before if self._split(alias)[0] == name}
        kept = {key: each for key, each in definitions.items() if key not in changes}
        definitions |= edits.carried_over(name, before, changed, kept)
        return self._rebuilt(definitions, variables={**self.variables, name: states}, **lists)

    def with_model(
        self, name: str, model: Written | Utility | Sequence[str], *, initial: object = None
    ) -> Self:
        """Return the network with another local model, and so perhaps other parents, for `name`.

        A list of names makes it a decision that knows them, and a `Utility` may have a new name.
        Over time, `initial` replaces its entry in `initial`.

        >>> net.with_model("cough", mncbn.NoisyOr({"flu": 0.8})).parents("cough")
        ('flu',)
        """
        self._check_directed("with_model")
        if not isinstance(model, Utility):
            check_known(name, self._definitions)
        elif base.as_name(name, "A utility") in self.variables:
            raise ModelError(f"{name!r} is a variable; give the utility another name.", name)
        changes = {name: model, **self._initial_by_key(name, model, initial)}
        return self._rebuilt(self._merged(changes, restarted=[name] * (initial is not None)))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the network in which variables and utilities have new `names`, by their old ones.

        >>> net.renamed({"flu": "influenza"}).parents("cough")
        ('influenza', 'cold')
        """
        new = edits.new_names(names, self._nodes)
        for name in new.values():
            self._check_name(name)
        return self._with_names(new, self._definitions)

    def without(self, name: str) -> Self:
        """Return the network without a utility, or a variable on which nothing else depends.

        >>> list(net.without("cough").variables)
        ['flu', 'cold']
        """
        check_known(name, self._nodes)
        own = self._keys_of(name)
        kept = {key: each for key, each in self._definitions.items() if key not in own}
        if children := [
            key for key in kept if any(self._split(p)[0] == name for p in kept[key].parents)
        ]:
            raise ModelError(self._IN_USE.format(name, listing(children, 100)), name)
        rest = self._with_names({other: other for other in self._nodes if other != name}, kept)
        return rest._recalling(self) if name in self.decisions else rest

    def do(self, interventions: Mapping[str, object]) -> Self:
        """Return the network in which each of `interventions` is cut from its parents and set.

        Each is set to a state or a number, to probabilities in a list or by state, or to a local
        model, which may have parents of its own. Over time, it is set at every step. A decision
        that is set becomes a chance variable, and the others know all that they knew.

        >>> net.do({"cough": "yes"}).table("cough")
        array([0., 1.])
        """
        self._check_directed("do")
        changes = {}
        for key, setting in base.as_mapping(interventions, "the interventions").items():
            name = self._split(key)[0] if isinstance(key, str) else key
            if name in self.utilities:
                raise ModelError(f"{name!r} is a utility. Change it with with_model.", name)
            check_known(name, self.variables)
            if name not in interventions:
                raise ModelError(
                    f"do sets {name!r} at every step. To set {key!r} alone, unroll(steps) first.",
                    name,
                )
            changes[key] = edits.intervention(name, self.variables, setting)
        return self._rebuilt(self._merged(changes, restarted=changes))._recalling(self)

    def unroll(self, steps: int) -> Any:
        """Return so many steps of a `DynamicNetwork`. No other kind has steps.

        >>> hmm.unroll(2).parents("wear[1]")
        ('wear[0]',)
        """
        raise ModelError(_NO_STEPS.format("unroll", type(self).__name__))

    def to_networkx(self) -> Any:
        """Return the graph as a `networkx.DiGraph`, or for a `MarkovNetwork` a `Graph`.

        A node has those of `states`, `model`, `decision`, `utility`, `initial`, `static`, `final`
        and the metadata that apply to it. Over time, an arc has its `lags`.

        >>> list(net.to_networkx().edges)
        [('flu', 'cough'), ('cold', 'cough')]
        """
        import networkx as nx

        graph = (nx.DiGraph if self._DIRECTED else nx.Graph)(name=self.metadata.get("name", ""))
        graph.add_nodes_from(self._nodes)
        attributes = {
            "states": self.variables,
            "model": self.models,
            "decision": dict.fromkeys(self.decisions, True),
            "utility": self.utilities,
            "initial": self.initial,
            "static": dict.fromkeys(self.static, True),
            "final": dict.fromkeys(self.final, True),
            **{key: self.metadata.get(f"{key}s", {}) for key in ("label", "comment", "position")},
        }
        for key, values in attributes.items():
            nx.set_node_attributes(graph, dict(values), key)
        graph.add_edges_from(self._edges())
        return graph

    @cached_property
    def _nodes(self) -> Variables:
        """Each variable's states, and then each utility, with none."""
        return {**self.variables, **dict.fromkeys(self.utilities, ())}

    @cached_property
    def _written(self) -> Mapping[str, base.LocalModel]:
        """Every local model, initial ones included, by its key in `params`."""
        definitions: Mapping[str, Any] = self._definitions
        return {key: definitions[key] for key in self._model.written_as}

    def _with_models(self, models: Mapping[str, Any]) -> Self:
        """Return the network with other local models, by their keys in `params`."""
        return self._rebuilt({**self._definitions, **models})

    def _with_names(self, names: Mapping[str, str], definitions: Mapping[str, Definition]) -> Self:
        """Return the network of the nodes in `names`, under the names that it gives them."""

        def new(key: str) -> str:
            name = self._split(key)[0]
            return names[name] + key.removeprefix(name)

        renamed = {new(k) if self._DIRECTED else k: d._renamed(new) for k, d in definitions.items()}
        lists = {"static": self.static, "final": self.final}
        return self._rebuilt(
            renamed,
            variables={names[n]: states for n, states in self.variables.items() if n in names},
            metadata=moved_metadata(self.metadata, names),
            **{key: [names[n] for n in old if n in names] for key, old in lists.items() if old},
        )

    def _rebuilt(self, definitions: Mapping[str, Any], **fields: Any) -> Self:
        return replace(self, **self._fields(definitions), **fields)  # type: ignore[type-var]

    def _family(self, name: str) -> Family:
        self._check_directed("A variable's own table")
        if isinstance(name, str) and isinstance(self._definitions.get(name), Known | Utility):
            raise ModelError(
                f"{name!r} is a decision or a utility, so it has no probabilities.", name
            )
        check_known(name, self._model.written_as)
        return self._model.families[name]

    def _check_directed(self, call: str) -> None:
        if not self._DIRECTED:
            raise ModelError(
                f"{call} needs arcs and local models, and a MarkovNetwork has neither. It has "
                ".factors: change their numbers with with_params, or build it from other ones."
            )

    # What a kind supplies. These serve a directed network that has no steps.

    _DIRECTED = True
    _REFUSED: ClassVar = {
        ("factors",): "only a MarkovNetwork has. Use .models, or table(name) for a variable's CPT."
    }
    _IN_USE = (
        "{!r} is a parent of {}. First remove each child, or use with_model to give it a model "
        "without this parent."
    )

    @cached_property
    def _definitions(self) -> Mapping[str, Definition]:
        known = {name: Known(names) for name, names in self.decisions.items()}
        return {**self.models, **known, **self.utilities}

    def _fields(self, definitions: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of the constructor that hold `definitions`."""
        return by_kind(definitions)

    def _split(self, key: str) -> tuple[str, int | None]:
        """Return the node that a key or a parent stands for, and its step or lag."""
        return key, None

    def _keys_of(self, name: str) -> Collection[str]:
        """Return the keys of the definitions that go when a node does."""
        return [key for key in self._definitions if self._split(key)[0] == name]

    def _merged(self, changes: Mapping[str, Any], restarted: Collection[str]) -> dict[str, Any]:
        """Return the definitions after `changes`. Those `restarted` lose their initial ones."""
        return {**self._definitions, **changes}

    def _initial_by_key(self, name: str, model: object, initial: object) -> dict[str, Any]:
        if initial is not None:
            self._check_over_time("initial=")
        return {}

    def _check_name(self, name: str) -> None:
        """Refuse a name that this kind would read as something else."""

    def _check_over_time(self, call: str) -> None:
        raise ModelError(_NO_STEPS.format(call, type(self).__name__))

    def _with_values(self, key: str, values: ArrayLike) -> object:
        """Return the definition under `key` with other numbers."""
        family, rows = self._family(key), base.as_numbers(values, f"params[{key!r}]")
        if rows.shape != family.rows.shape:
            raise ModelError(
                f"params[{key!r}] has shape {rows.shape}, but needs {family.rows.shape}: "
                "one distribution for each of row_labels().",
                key,
            )
        check_rows(replace(family, rows=rows))
        return self._written[key]._with_rows(family, rows)

    def _recalling(self, before: Self) -> Self:
        """Return this network, in which each decision knows all that it knew in `before`."""
        return self

    def _edges(self) -> list[tuple[Any, ...]]:
        return [(parent, name) for name in self._nodes for parent in self.parents(name)]
