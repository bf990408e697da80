"""What defines a node of a network: a local model, a utility, or what a decision knows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from numpy.typing import ArrayLike

from mncbn.ir.errors import ModelError
from mncbn.ir.formulas.formula import Formula
from mncbn.ir.models import base
from mncbn.ir.values import Floats, FrozenDict, Value, Variables

#: Sums of utilities up to this size cannot overflow.
_LARGEST = 1e300


@dataclass(frozen=True, init=False, eq=False)
class Utility(Value):
    """What each outcome is worth. `values` has an axis for each of `parents`; a cost is negative.

    >>> mncbn.Utility([0, -15], parents=["test"]).parents
    ('test',)
    """

    values: Floats
    parents: tuple[str, ...]

    def __init__(self, values: ArrayLike, parents: Sequence[str] = ()) -> None:
        numbers = base.as_numbers(values, "A utility")
        if not (abs(numbers) <= _LARGEST).all():
            raise ModelError(
                f"A utility must be a number from -{_LARGEST} to {_LARGEST}. To rule an option "
                "out, give it a large finite cost."
            )
        self._set(values=numbers, parents=base.as_names(parents, "the parents"))

    def _renamed(self, new: Callable[[str], str]) -> Self:
        return replace(self, parents=tuple(map(new, self.parents)))


class Known(tuple[str, ...]):
    """The variables that are known when a decision is taken. They are its parents."""

    @property
    def parents(self) -> tuple[str, ...]:
        """The names, as a plain tuple."""
        return tuple(self)

    def _renamed(self, new: Callable[[str], str]) -> Known:
        return Known(map(new, self))


#: A local model as it may be written.
Written: TypeAlias = base.LocalModel | Formula
#: Each has `parents`, and `_renamed` to give them other names.
Definition: TypeAlias = base.LocalModel | Utility | Known


def as_known(names: object, decision: str) -> Known:
    """Check the list of what a decision knows."""
    listed = sorted(names, key=str) if isinstance(names, set | frozenset) else names
    return Known(base.as_names(listed, f"what {decision!r} knows"))


def is_decision(definition: object) -> bool:
    """Tell whether a definition, checked or as it was given, lists what a decision knows."""
    return isinstance(definition, (list, tuple, set, frozenset))


def by_kind(definitions: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Sort definitions into `models`, `decisions` and `utilities`."""
    fields: dict[str, dict[str, Any]] = {"models": {}, "decisions": {}, "utilities": {}}
    for name, definition in definitions.items():
        if is_decision(definition):
            fields["decisions"][name] = definition
        else:
            fields["utilities" if isinstance(definition, Utility) else "models"][name] = definition
    return fields


def checked_decisions(
    given: object, models: object, variables: Variables
) -> Mapping[str, tuple[str, ...]]:
    """Freeze what each decision knows. None of them may have one of `models`."""
    decisions = {}
    for name, known in base.as_mapping(given, "decisions").items():
        base.check_declared([name], variables, "The decision", name)
        if name in base.as_mapping(models, "models"):
            raise ModelError(f"{name!r} is a decision, so it takes no model.", name)
        decisions[name] = as_known(known, name).parents
        base.check_declared(decisions[name], variables, f"In what {name!r} knows:", name)
    return FrozenDict({name: decisions[name] for name in variables if name in decisions})


def checked_utilities(given: object, variables: Variables) -> Mapping[str, Utility]:
    """Freeze utilities, each with an axis for each of its parents."""
    utilities = base.as_mapping(given, "utilities")
    for name, utility in utilities.items():
        if base.as_name(name, "A utility") in variables:
            raise ModelError(f"{name!r} is both a variable and a utility; rename one.", name)
        if not isinstance(utility, Utility):
            raise ModelError(f"The utility {name!r} must be a Utility, not {utility!r:.80}.", name)
        base.check_declared(utility.parents, variables, f"In the utility {name!r}:", name)
        base.check_axes(utility.values, utility.parents, variables, f"The utility {name!r}", name)
    return FrozenDict(utilities)


def checked_forgetting(forgetting: object) -> bool:
    """Refuse what is neither True nor False."""
    if not isinstance(forgetting, bool):
        raise ModelError(f"forgetting must be True or False, not {forgetting!r:.80}.")
    return forgetting
