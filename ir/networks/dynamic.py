"""The dynamic network: one step's variables and models, which repeat over time."""

from __future__ import annotations

import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from mncbn.ir.errors import ModelError, TooLargeError, listing, suggestion
from mncbn.ir.model import Model
from mncbn.ir.models import base
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import network_or_diagram
from mncbn.ir.networks.definitions import (
    Definition,
    Known,
    Utility,
    Written,
    as_known,
    by_kind,
    checked_decisions,
    checked_forgetting,
    checked_utilities,
    is_decision,
)
from mncbn.ir.networks.metadata import checked_metadata, unrolled_metadata
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import (
    check_known,
    checked_models,
    checked_variables,
    parents_first,
    resolved,
)
from mncbn.ir.values import FrozenDict, Variables

#: The most variables of an unrolled network.
MAX_UNROLLED = 10**6
_INDEXED = re.compile(r"(?s)(.+)\[(0|-?[1-9][0-9]{0,8})\]")


def indexed(name: str, step: int) -> str:
    """Return the name of a variable at a step, or at a lag if that is negative."""
    return f"{name}[{step}]"


def split_index(name: str) -> tuple[str, int | None]:
    """Undo `indexed`. A plain name has no index."""
    match = _INDEXED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)


def lag_of(parent: str) -> int:
    """Return how many steps back a parent is."""
    return -(split_index(parent)[1] or 0)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class DynamicNetwork(BaseNetwork):
    """An immutable network over time, whose parameters all steps share.

    Args:
        variables: As for `Network`.
        models: Each chance variable's model. A parent `name[-k]` is that variable k steps earlier.
        initial: For each model or utility with such parents, the one for the steps at which a lag
            would reach before the start. Or a list, with one for each of those steps. A decision
            needs none: it does not know what lies before the start.
        static: The variables and utilities that exist once, before the first step.
        metadata: As for `Network`.
        decisions: As for `InfluenceDiagram`, and with lags. Each is taken at every step.
        utilities: As for `InfluenceDiagram`, and with lags. They add up over the steps.
        final: The variables and utilities that exist once, after the last step.
        forgetting: Whether a decision knows only its own list. If not, it recalls as in a diagram,
            and also every decision of an earlier step, and what that knew.

    >>> hmm
    <DynamicNetwork of 2 variables and 5 parameters, with lags up to 1>
    """

    variables: Variables
    models: Mapping[str, base.LocalModel] = field()
    initial: Mapping[str, Any] = field()
    static: tuple[str, ...]
    metadata: Mapping[str, Any]
    decisions: Mapping[str, tuple[str, ...]] = field()
    utilities: Mapping[str, Utility] = field()
    final: tuple[str, ...]
    forgetting: bool
    _definitions: Mapping[str, Definition] = field(init=False)
    #: A family for each key of `params`. Its variables include those keys and the lagged parents.
    _model: Model = field(init=False)

    def __init__(
        self,
        variables: Mapping[str, Sequence[str]],
        models: Mapping[str, Written],
        initial: Mapping[str, Any] | None = None,
        static: Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
        decisions: Mapping[str, Sequence[str]] | None = None,
        utilities: Mapping[str, Utility] | None = None,
        final: Iterable[str] = (),
        forgetting: bool = False,
    ) -> None:
        self._set(variables=checked_variables(variables), models=base.as_mapping(models, "models"))
        optional = {"initial": initial, "decisions": decisions, "utilities": utilities}
        self._set(**{key: base.as_optional_mapping(given, key) for key, given in optional.items()})
        self._set(static=self._listed(static, "static"), final=self._listed(final, "final"))
        self._check_names()
        self._set(forgetting=checked_forgetting(forgetting))
        self._resolve()
        self._set(initial=self._initial(), metadata=checked_metadata(metadata, self._nodes))
        # The graph changes only at a step where an initial definition starts or stops serving.
        starts = {split_index(key)[1] or 0 for key in self._definitions}
        for step in starts | set(map(self._lag, self.variables)):
            parents_first({name: self.parents(self._key(name, step)) for name in self.variables})

    def unroll(self, steps: int) -> Network | Any:
        """Return so many steps: a `Network`, or with decisions or utilities a diagram.

        Its names have their step, unless they are static or final.

        >>> list(hmm.unroll(2).variables)
        ['wear[0]', 'alarm[0]', 'wear[1]', 'alarm[1]']
        """
        if checked_count(steps, "steps", least=1) * len(self._nodes) > MAX_UNROLLED:
            raise TooLargeError(
                f"{steps:,} steps would make more than {MAX_UNROLLED:,} variables. Compile the "
                "dynamic network itself, which takes any length."
            )
        first = [name for name in self._nodes if name not in self.final]
        later = [name for name in first if name not in self.static]
        nodes = [(name, step) for step in range(steps) for name in (later if step else first)]
        nodes += [(name, steps - 1) for name in self.final]
        copies = [(self._at(step, name), name, step) for name, step in nodes]
        variables = {new: self.variables[name] for new, name, _ in copies if name in self.variables}
        definitions = {new: self._unrolled(name, step) for new, name, step in copies}
        metadata = unrolled_metadata(self.metadata, copies)
        return network_or_diagram(variables, definitions, self.forgetting, metadata)

    def _unrolled(self, name: str, step: int) -> Definition:
        """Return a node's definition at a step, with the unrolled names of its parents."""
        definition = self._definitions[self._key(name, step)]
        if isinstance(definition, Known):
            recalled = [] if self.forgetting else self._decided_before(name)
            known = dict.fromkeys((*recalled, *definition))
            definition = Known(other for other in known if lag_of(other) <= step)
        return definition._renamed(partial(self._at, step))

    def _decided_before(self, name: str) -> list[str]:
        """Name the latest decisions that time alone puts before one. They recall the rest."""
        if name in self.static:
            return []
        earlier = [other for other in self.decisions if other not in self.final]
        if name in self.final:
            return earlier
        return [other if other in self.static else indexed(other, -1) for other in earlier]

    def _key(self, name: str, step: int) -> str:
        """Return the key of a node's definition at a step. For a model, it is that in `params`."""
        keys = (indexed(name, step), indexed(name, 0)) if step < self._lag(name) else ()
        return next(filter(self._definitions.__contains__, keys), name)

    def _lag(self, key: str) -> int:
        return _longest_lag(self._definitions[key])

    def _at(self, step: int, parent: str) -> str:
        """Return the unrolled name of what a step calls `parent`."""
        name = split_index(parent)[0]
        once = name in self.static or name in self.final
        return name if once else indexed(name, step - lag_of(parent))

    def _listed(self, given: object, what: str) -> tuple[str, ...]:
        """Check the names in `static` or `final`, and put them in their declared order."""
        names = base.as_names(sorted(given) if isinstance(given, set) else given, what)
        for name in names:
            check_known(name, self._nodes)
        return tuple(name for name in self._nodes if name in names)

    def _check_names(self) -> None:
        for name in self._nodes:
            self._check_name(base.as_name(name, "A utility"))
        for name in (*self.models, *self.decisions):
            check_known(name, self.variables)
        for name in self.initial:
            if name not in self._nodes:
                raise ModelError(
                    f"There is no variable {name!r}, and no such utility for the later steps. "
                    f"{suggestion(name, self._nodes)}",
                    indexed(name, 0),
                )
        if both := [name for name in self.static if name in self.final]:
            raise ModelError(f"{both[0]!r} cannot be both static and final; choose one.", both[0])

    def _resolve(self) -> None:
        """Check the models, decisions and utilities, initial ones too, as a diagram's are."""
        models, utilities = dict(self.models), dict(self.utilities)
        decisions: dict[str, Any] = {n: as_known(k, n) for n, k in self.decisions.items()}
        for name in filter(self.initial.__contains__, self._nodes):
            own = next((kind for kind in (models, utilities, decisions) if name in kind), models)
            own |= self._initial_by_key(name, own.get(name), self.initial[name])
        scope = dict(self.variables)
        for key, definition in {**models, **decisions, **utilities}.items():
            parents = getattr(definition, "parents", ())
            for parent in parents:
                self._check_parent(key, parent)
            for alias in (key, *parents):
                if (name := split_index(alias)[0]) in self.variables:
                    scope[alias] = self.variables[name]
        known = {key: Known(k) for key, k in checked_decisions(decisions, models, scope).items()}
        chance = [name for name in self.variables if name not in decisions]
        written = checked_models(models, scope, dict.fromkeys([*chance, *models]))
        self._set(
            _definitions={**written, **known, **checked_utilities(utilities, scope)},
            _model=resolved(scope, written),
            models=FrozenDict({name: written[name] for name in chance}),
            decisions=FrozenDict({n: known[n].parents for n in self.variables if n in known}),
            utilities=FrozenDict(self.utilities),
        )

    def _check_parent(self, key: str, parent: str) -> None:
        (child, step), (name, index) = split_index(key), split_index(parent)
        if index is not None and index >= 0:
            problem = f"Write {name!r} for the same step, or {indexed(name, -1)!r} for the last"
        elif index and name in self.static:
            problem = f"A static variable has no earlier state; write {name!r}"
        elif child in self.static and name in self.variables and name not in self.static:
            problem = "The parents of a static variable must be static too"
        elif name in self.final and child not in self.final:
            problem = "A final variable comes after every step, so its children must be final too"
        elif index and child in self.final:
            problem = f"What is final depends on the last step alone; write {name!r}"
        elif step is not None and lag_of(parent) > step:
            problem = f"At step {step}, it would lie before the start"
        else:
            return
        raise ModelError(f"{key!r} cannot have the parent {parent!r}. {problem}.", key)

    def _initial(self) -> Mapping[str, Any]:
        initial = _grouped(self._definitions)
        for name in self._nodes:
            lag, count = self._lag(name), len(initial.get(name, ()))
            if lag and not count and name not in self.decisions:
                raise ModelError(
                    f"{name!r} has a lag of {lag:,}, so it needs an initial "
                    f"{'utility' if name in self.utilities else 'model'} for the steps "
                    f"at which that would reach before the start: initial={{{name!r}: ...}}, or "
                    f"{indexed(name, 0)} in a file.",
                    name,
                )
            if count and count not in (min(lag, 1), lag):
                needed = f"one, or one for each of the first {lag:,} steps" if lag else "none"
                raise ModelError(
                    f"{name!r} has {count:,} initial model(s), but its longest lag is {lag:,}, so "
                    f"it takes {needed}.",
                    name,
                )
        entries = {name: initial[name] for name in self._nodes if name in initial}
        return FrozenDict({name: each if each[1:] else each[0] for name, each in entries.items()})

    @staticmethod
    def _fields(definitions: Mapping[str, Any]) -> dict[str, Any]:
        later = {key: each for key, each in definitions.items() if split_index(key)[1] is None}
        return {**by_kind(later), "initial": _grouped(definitions)}

    def _split(self, key: str) -> tuple[str, int | None]:
        return split_index(key)

    def _check_name(self, name: str) -> None:
        if split_index(name)[1] is not None:
            raise ModelError(
                f"The name {name!r} ends as a lag or a step does. Declare a variable once, "
                "without that; only a parent is written as name[-1].",
                name,
            )

    def _check_over_time(self, call: str) -> None:
        pass

    def _initial_by_key(self, name: str, model: object, initial: object) -> dict[str, Any]:
        """Return a node's entry in `initial` by key. `model` is its definition at later steps."""
        if initial is None:
            return {}
        listed = list(initial) if isinstance(initial, list | tuple) else [initial]
        if is_decision(model):
            one_list = all(isinstance(item, str) for item in listed)
            listed = [as_known(names, name) for names in ([listed] if one_list else listed)]
        return {indexed(name, step): definition for step, definition in enumerate(listed)}

    def _merged(self, changes: Mapping[str, Any], restarted: Collection[str]) -> dict[str, Any]:
        """Also drop the initial definitions that a change outdates.

        Those are a model's if the node becomes a decision, or the reverse, and any past its lag.
        """
        new = {k: as_known(each, k) if is_decision(each) else each for k, each in changes.items()}

        def serves(key: str, old: Definition) -> bool:
            name, step = split_index(key)
            if step is None or name not in new:
                return True
            same_sort = is_decision(old) == is_decision(new[name])
            return name not in restarted and same_sort and step < _longest_lag(new[name])

        return {key: old for key, old in self._definitions.items() if serves(key, old)} | new

    def _recalling(self, before: Self) -> Self:
        """Refuse to let a decision forget: a list of lags cannot reach back to the first step."""
        if self.forgetting or not self.decisions:
            return self
        # Initial definitions serve for up to one lag, and what follows is recalled for one more.
        longest = 2 + 2 * max(net._lag(name) for net in (before, self) for name in net.variables)
        # What a final decision recalls differs with the number of steps.
        shortest = 1 if self.decisions.keys() & self.final else longest
        for steps in range(shortest, longest + 1):
            _refuse_forgetting(before.unroll(steps), self.unroll(steps))
        return self

    def _edges(self) -> list[tuple[Any, ...]]:
        lags: dict[tuple[str, str], set[int]] = {}
        for key, definition in self._definitions.items():
            for parent in definition.parents:
                arc = split_index(parent)[0], split_index(key)[0]
                lags.setdefault(arc, set()).add(lag_of(parent))
        return [(*arc, {"lags": tuple(sorted(each))}) for arc, each in lags.items()]

    def __repr__(self) -> str:
        choices = f", {len(self.decisions):,} decisions, {len(self.utilities):,} utilities"
        return (
            f"<DynamicNetwork of {len(self.models):,} variables"
            f"{choices if self.decisions or self.utilities else ''} and {self.num_parameters:,} "
            f"parameters, with lags up to {max(map(self._lag, self._nodes)):,}>"
        )


def _refuse_forgetting(old: Any, new: Any) -> None:
    """Compare two unrolled diagrams. A constant tells nothing, and so may be forgotten."""
    constant = {name for name in new.models if not new.parents(name) and new.table(name).max() == 1}
    telling = new.variables.keys() - constant
    for name, known in new._known.items():
        forgotten = telling.difference(known)
        if lost := [other for other in old._known[name] if other in forgotten]:
            raise ModelError(
                f"{name!r} recalls {listing(lost)} only by way of what is set or removed. Add "
                "that to what it knows, or unroll(steps) first.",
                split_index(name)[0],
            )


def _longest_lag(definition: object) -> int:
    return max(map(lag_of, getattr(definition, "parents", ())), default=0)


def _grouped(definitions: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    """List each node's initial definitions by step."""
    steps: dict[str, dict[int, Any]] = {}
    for key, definition in definitions.items():
        name, step = split_index(key)
        if step is not None:
            plain = definition.parents if isinstance(definition, Known) else definition
            steps.setdefault(name, {})[step] = plain
    for name, models in steps.items():
        if wrong := models.keys() - range(len(models)):
            key = indexed(name, min(wrong))
            raise ModelError(f"Initial models count up from step 0, and {key!r} does not.", key)
    return {name: tuple(models[n] for n in sorted(models)) for name, models in steps.items()}


def checked_count(value: Any, what: str, least: int = 0) -> int:
    """Check a whole number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ModelError(f"{what} must be a whole number, {least} or more, not {value!r:.80}.")
    return int(value)
