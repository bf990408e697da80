"""The Markov network: variables, and non-negative factors that are never normalised."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mncbn.ir.errors import ModelError, suggestion
from mncbn.ir.model import Model, Potential
from mncbn.ir.models import base
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.metadata import checked_metadata
from mncbn.ir.networks.resolution import checked_variables
from mncbn.ir.values import Variables

#: A factor is scaled to at most 1 for inference, which must leave its least entry a normal float.
_LEAST_RATIO = 1e-280


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MarkovNetwork(BaseNetwork):
    """An immutable product of non-negative factors.

    It compiles as a `Network` does. Its `log_evidence` is the log of the plain sum, Z(evidence).

    Args:
        variables: Each variable's states, by its name.
        factors: Pairs of variable names and an array with an axis for each of them.
        metadata: As for `Network`.

    >>> field = mncbn.MarkovNetwork({"a": ["off", "on"]}, [(["a"], [1, 3])])
    >>> mncbn.compile(field).query()["a"]
    array([0.25, 0.75])
    """

    variables: Variables
    factors: tuple[Potential, ...]
    metadata: Mapping[str, Any]
    _model: Model = field(init=False)

    _DIRECTED = False
    _IN_USE = "{!r} shares {} with other variables. Build the network again from other factors."

    def __init__(
        self,
        variables: Mapping[str, Sequence[str]],
        factors: Sequence[tuple[Sequence[str], ArrayLike]],
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        declared, potentials = checked_variables(variables), {}
        for number, factor in enumerate(base.as_sequence(factors, "the factors")):
            try:
                potentials[factor_name(number)] = _checked_factor(factor, declared)
            except ModelError as error:
                raise ModelError(f"In factor {number}: {error}", factor_name(number)) from None
        if not potentials:
            raise ModelError("A Markov network needs at least one factor.")
        self._set(variables=declared, metadata=checked_metadata(metadata, declared))
        self._set(factors=tuple(potentials.values()), _model=Model(declared, potentials=potentials))

    @cached_property
    def _definitions(self) -> Mapping[str, Any]:
        return self._model.potentials

    def _fields(self, definitions: Mapping[str, Any]) -> dict[str, Any]:
        return {"factors": list(definitions.values())}

    def _keys_of(self, name: str) -> list[str]:
        return [key for key, factor in self._definitions.items() if factor.scope == (name,)]

    def _with_values(self, key: str, values: ArrayLike) -> object:
        if key not in self._definitions:
            raise ModelError(f"There is no factor {key!r}. {suggestion(key, self._definitions)}")
        return self._definitions[key].scope, values

    def _edges(self) -> list[tuple[Any, ...]]:
        return [pair for scope, _ in self.factors for pair in itertools.combinations(scope, 2)]

    def __repr__(self) -> str:
        return (
            f"<MarkovNetwork of {len(self.variables):,} variables, {len(self.factors):,} factors "
            f"and {self.num_parameters:,} parameters>"
        )


def factor_name(number: int) -> str:
    """Return a factor's key in `params`."""
    return f"factor{number}"


def _checked_factor(factor: object, variables: Variables) -> Potential:
    if not isinstance(factor, tuple | list) or len(factor) != 2:
        raise ModelError(f"A factor is a pair of variables and values, not {factor!r:.80}.")
    scope = base.as_names(factor[0], "its variables")
    values = base.as_numbers(factor[1], "Its values")
    base.check_declared(scope, variables, "The variable")
    base.check_axes(values, scope, variables, "Its array")
    if np.any((values < 0) | ~np.isfinite(values)):
        raise ModelError("An entry is negative, infinite or NaN; each must be a weight.")
    if np.any((values > 0) & (values < values.max() * _LEAST_RATIO)):
        raise ModelError(
            f"An entry is less than {_LEAST_RATIO} times the largest. Split the factor in two."
        )
    return Potential(scope, values)
