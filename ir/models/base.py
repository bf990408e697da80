"""What every local model does, and the checks on arguments that they share."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import numpy as np

from mncbn.ir.errors import ModelError, listing, suggestion
from mncbn.ir.family import Family
from mncbn.ir.values import Floats, Value, Variables, read_only

_STATE_TYPES = (str, numbers.Integral, np.bool_)
_NOT_LISTS = (str, bytes, set, frozenset)
#: The names of states, in lower case, that stand for each truth.
TRUTHS = {
    True: ("true", "yes", "present", "on", "t", "y"),
    False: ("false", "no", "absent", "off", "f", "n"),
}


class LocalModel(Value, ABC):
    """The distribution of one variable given its parents, as its author wrote it.

    A model checks what it can when it is made. `Network` checks the rest, through `_resolve`.
    """

    if TYPE_CHECKING:  # A field of some models and a property of the others.

        @property
        def parents(self) -> tuple[str, ...]: ...

    @abstractmethod
    def _resolve(self, child: str, variables: Variables) -> Family:
        """Check names and shapes against `variables`, which has the child and its parents."""

    @abstractmethod
    def _with_rows(self, family: Any, rows: Floats) -> Self:
        """Return this model with other parameters. `family` is what `_resolve` gave."""

    def _renamed(self, new: Callable[[str], str]) -> Self:
        """Return this model with `new` names for its parents. This serves a field `parents`."""
        return replace(self, parents=tuple(map(new, self.parents)))  # type: ignore[type-var]


def as_numbers(values: object, what: str) -> Floats:
    """Copy `values` into a locked float64 array."""
    try:
        if values is None or np.iscomplexobj(values):  # type: ignore[arg-type]
            raise TypeError
        return read_only(np.array(values, dtype=np.float64, order="C"))
    except (TypeError, ValueError, OverflowError):
        raise ModelError(
            f"{what} must be numbers in rows of equal length, not {values!r:.80}."
        ) from None


def as_name(name: object, what: str) -> str:
    """Check a variable's name."""
    if not isinstance(name, str) or not name:
        raise ModelError(f"{what} must be a name (a non-empty string), not {name!r:.80}.")
    return str(name)


def as_names(names: object, what: str) -> tuple[str, ...]:
    """Check distinct variable names. A lone string is one name."""
    if are_plain_names(names):
        return names
    items = [names] if isinstance(names, str) else as_sequence(names, what)
    return distinct([as_name(item, f"Each of {what}") for item in items], what)


def are_plain_names(names: object) -> TypeGuard[tuple[str, ...]]:
    """Tell quickly whether `names` are already a tuple of distinct strings, none of them empty."""
    if type(names) is not tuple or not {str}.issuperset(map(type, names)):
        return False
    return all(names) and len(set(names)) == len(names)


def as_state(state: object) -> str:
    """Check a state's name. Integers and booleans stand for their spelling."""
    if not isinstance(state, _STATE_TYPES):
        raise ModelError(f"A state is named by a string or an integer, not by {state!r:.80}.")
    return str(state)


def truth_of(state: str, states: Sequence[str]) -> bool | None:
    """Return the truth that a state's name stands for, if any."""
    if len(state) == 1 and len(states) > 2:  # Such as the grade F, or the base T.
        return None
    return next((truth for truth, words in TRUTHS.items() if state.casefold() in words), None)


def as_state_set(states: object) -> str | tuple[str, ...]:
    """Check one state, or a collection of states. A collection of one becomes that state."""
    if isinstance(states, set | frozenset):
        states = sorted(map(as_state, states))
    if not isinstance(states, tuple | list):
        return as_state(states)
    if not states:
        raise ModelError("A set of states is empty; name at least one.")
    names = distinct([as_state(state) for state in states], "a set of states")
    return names[0] if len(names) == 1 else names


def as_sequence(items: object, what: str) -> list[Any]:
    """Check a collection whose order matters."""
    if isinstance(items, _NOT_LISTS) or not isinstance(items, Iterable):
        raise ModelError(f"Give {what} as a list, in order, not as {items!r:.80}.")
    return list(items)


def as_mapping(items: object, what: str) -> Mapping[Any, Any]:
    """Check a mapping."""
    if not isinstance(items, Mapping):
        raise ModelError(f"Give {what} as a dict, not as {items!r:.80}.")
    return items


def as_optional_mapping(items: object, what: str) -> Mapping[Any, Any]:
    """Check a mapping. None stands for an empty one."""
    return {} if items is None else as_mapping(items, what)


def distinct(names: Sequence[str], what: str) -> tuple[str, ...]:
    """Refuse a name that is given twice."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ModelError(f"{listing(repeated)} stands more than once in {what}; give it once.")
    return tuple(names)


def positions(variables: Variables, name: str, states: str | tuple[str, ...]) -> tuple[int, ...]:
    """Find one or several states among those of the variable `name`."""
    declared = variables[name]
    wanted = (states,) if isinstance(states, str) else states
    for state in wanted:
        if state not in declared:
            raise ModelError(f"{name!r} has no state {state!r}. {suggestion(state, declared)}")
    return tuple(map(declared.index, wanted))


def distribution(row: Floats, states: tuple[str, ...], what: str) -> Floats:
    """Check that `row` has one number per state."""
    if row.shape != (len(states),):
        raise ModelError(
            f"{what} has shape {row.shape}, but needs {len(states)} probabilities: "
            f"one for each of {listing(states)}."
        )
    return row


def check_declared(
    names: Iterable[str], variables: Variables, what: str, owner: str | None = None
) -> None:
    """Refuse a name that is not among the `variables`."""
    for name in names:
        if name not in variables:
            advice = suggestion(name, variables)
            raise ModelError(f"{what} {name!r} is not declared. {advice}", owner)


def check_axes(
    values: Floats, axes: Sequence[str], variables: Variables, what: str, owner: str | None = None
) -> None:
    """Refuse an array that lacks one axis for each of the variables `axes`."""
    if values.shape != (shape := tuple([len(variables[name]) for name in axes])):
        needed = f"one axis for each of {listing(axes)}, in that order" if axes else "one number"
        raise ModelError(f"{what} has shape {values.shape}, but needs {shape}: {needed}.", owner)
