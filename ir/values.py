"""Immutable containers, and the array types that every layer shares."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
#: Each variable's states, in their declared order.
Variables: TypeAlias = Mapping[str, tuple[str, ...]]

K = TypeVar("K")
V = TypeVar("V")
A = TypeVar("A", bound=NDArray[Any])


class FrozenDict(dict[K, V]):
    """A dict that refuses changes. A copy or a pickle of it is a plain one."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping is read-only; copy it with dict(...) and change the copy")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A pickle names no private class.


def read_only(array: A) -> A:
    """Lock `array` against writes and return it."""
    array.setflags(write=False)
    return array


class Value:
    """The base of frozen dataclasses that hold arrays: equal when their fields are."""

    def _set(self, **fields: object) -> None:
        """Set fields, which are otherwise frozen."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def _arguments(self) -> tuple[Any, ...]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return tuple(getattr(self, field.name) for field in fields if field.init)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value) or type(other) is not type(self):
            return NotImplemented
        return _same(self._arguments(), other._arguments())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments()


def _same(a: Any, b: Any) -> bool:
    """Compare deeply. The order of a mapping counts, since it is the order of the parameters."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return _same(tuple(a.items()), tuple(b.items()))
    if isinstance(a, tuple) and isinstance(b, tuple):
        if type(a) is not type(b):  # States with a scale, and the same without.
            return False
        return a == b if hasattr(a, "_arguments") else len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b)
