"""The arguments of `compile`, checked."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import numpy as np

from mncbn.compiler.limits import MEMORY_SHARE, Limits
from mncbn.compiler.settings import Settings, current
from mncbn.evidence.spelling import state_position
from mncbn.ir.errors import EvidenceError, ModelError, listing, suggestion
from mncbn.ir.request import Method
from mncbn.ir.values import Variables
from mncbn.runtime import host
from mncbn.runtime.backends.native.kernels import instruction_sets

Backend: TypeAlias = Literal["auto", "native", "jax", "numpy"]
#: The operations that one case may take by default: some minutes on a CPU.
MAX_FLOPS = 10**12

#: The values that each of these options may have.
CHOICES = {
    "dtype": ("float64", "float32"),
    "backend": get_args(Backend),
    "nat": ("auto", "decausalize", "factorize", "normalize"),
    "tree": ("auto", "transform", "leaf", "normalize"),
}


class Choices(TypedDict, total=False):
    """The keyword arguments of `compile`, for type checkers."""

    targets: Iterable[str] | None
    observed: Iterable[str] | None
    dtype: str
    backend: str
    nat: str
    tree: str
    memory_limit: float | None
    max_flops: float | None
    max_positives: int | None


@dataclass(frozen=True)
class Options:
    """How a network is compiled. A limit of None is settled by the machine that runs the plans."""

    targets: tuple[str, ...]
    #: Whether the user chose the targets.
    targets_named: bool
    observed: tuple[str, ...]
    dtype: np.dtype[np.floating]
    backend: Backend
    method: Method
    memory_limit: int | None
    max_flops: int | None
    max_positives: int | None = None
    settings: Settings = field(default=Settings())

    def plain(self) -> dict[str, Any]:
        """Return what a pickle holds of them."""
        own = {name: value for name, value in vars(self).items() if name != "settings"}
        return own | {"method": vars(self.method)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Options:
        """Undo `plain`."""
        fields: dict[str, Any] = plain | {"method": Method(**plain["method"])}
        return cls(**fields, settings=current())

    def limits(self) -> Limits:
        """Return the limits in force here."""
        memory = self.memory_limit or int(host.memory() * MEMORY_SHARE)
        return Limits(memory, self.max_flops or MAX_FLOPS, self.memory_limit is not None)


def checked_options(variables: Variables, **given: Any) -> Options:
    """Check the keyword arguments of `compile`."""
    given["dtype"] = _dtype_name(given["dtype"])
    for option, choices in CHOICES.items():
        if not isinstance(given[option], str) or given[option] not in choices:
            raise ModelError(f"{option} must be one of {listing(choices)}, not {given[option]!r}.")
    if given["backend"] == "native" and not instruction_sets():
        raise ModelError(
            "backend='native' needs the C++ kernels, which this install lacks. "
            "Install again on Linux or macOS with a C++17 compiler, or use backend='auto'."
        )
    return Options(
        targets=checked_names(given["targets"], variables, "targets"),
        targets_named=given["targets"] is not None,
        observed=checked_names(given["observed"], variables, "observed"),
        dtype=np.dtype(given["dtype"]),
        backend=given["backend"],
        method=Method(given["nat"], given["tree"]),
        memory_limit=_limit(given["memory_limit"], "memory_limit"),
        max_flops=_limit(given["max_flops"], "max_flops"),
        max_positives=_count(given.get("max_positives"), "max_positives"),
        settings=current(),
    )


def checked_names(names: object, variables: Collection[str], what: str) -> tuple[str, ...]:
    """Check a choice of variables. None is all of them, and a set takes their declared order."""
    if names is None:
        return tuple(variables)
    if not isinstance(names, Iterable):
        raise ModelError(f"{what} must be a list of variable names, not {names!r:.80}.")
    chosen: dict[str, None] = {}
    for name in [names] if isinstance(names, str) else names:
        if not isinstance(name, str) or name not in variables:
            advice = suggestion(name, variables)
            if "," in str(name) and all(part.strip() in variables for part in str(name).split(",")):
                advice = "Give each name alone: in a list or, in a command, after its own flag."
            raise EvidenceError(
                f"There is no variable {name!r}, which is named in {what}. {advice}", name
            )
        if name in chosen:
            raise ModelError(f"{name!r} stands more than once in {what}; give it once.", name)
        chosen[str(name)] = None
    if isinstance(names, set | frozenset):
        return tuple(name for name in variables if name in chosen)
    return tuple(chosen)


def checked_some(names: object, variables: Variables, call: str) -> tuple[str, ...]:
    """Check a choice of at least one variable."""
    if not (chosen := checked_names(() if names is None else names, variables, call)):
        raise ModelError(f"{call} needs the name of at least one variable.")
    return chosen


def checked_axes(names: object, variables: Variables) -> tuple[str, ...]:
    """Check the variables of a joint."""
    if isinstance(names, set | frozenset):
        raise ModelError("Give the names as a list, in the order of the axes, not as a set.")
    return checked_some(names, variables, "joint")


def checked_event(event: object, variables: Variables) -> tuple[str, int]:
    """Check a pair `(name, state)`, and return the name and the state's position."""
    if not isinstance(event, tuple | list) or len(event) != 2:
        raise ModelError(f"An event is a pair (name, state), not {event!r:.80}.")
    (name,) = checked_names(event[:1], variables, "the event")
    position = state_position(name, variables[name], event[1])
    if position < 0:
        raise EvidenceError(
            f"The event needs a state of {name!r}, not {event[1]!r}.", name, event[1]
        )
    return name, position


def _dtype_name(dtype: Any) -> Any:
    """Let `np.float32` and its like stand for their names."""
    return getattr(dtype, "__name__", None) or getattr(dtype, "name", dtype)


def _count(value: Any, what: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise ModelError(
            f"{what} must be a whole number of at least 0, or None, not {value!r:.80}."
        )
    return int(value)


def _limit(value: Any, what: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 1:
        raise ModelError(f"{what} must be a number of at least 1, or None, not {value!r:.80}.")
    return int(min(float(value), 2.0**63))
