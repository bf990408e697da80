"""Attributes that are worked out when first read, without making other threads wait."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """Has no lock. In Python 3.11 all instances share one, so a large plan would stall others."""

    if not TYPE_CHECKING:  # The base has the types.

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
