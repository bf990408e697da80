"""The influence diagram: chance variables, decisions, and utilities that add up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mncbn.ir.model import Model
from mncbn.ir.models import base
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.definitions import (
    Utility,
    Written,
    by_kind,
    checked_decisions,
    checked_forgetting,
    checked_utilities,
)
from mncbn.ir.networks.metadata import checked_metadata
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import checked_models, checked_variables, parents_first, resolved
from mncbn.ir.values import FrozenDict, Variables


@dataclass(frozen=True, init=False, eq=False, repr=False)
class InfluenceDiagram(BaseNetwork):
    """An immutable decision problem, validated when it is built.

    Args:
        variables: The states of each chance variable, and the options of each decision.
        models: Each chance variable's local model. Decisions may be among its parents.
        decisions: For each decision, the variables that are known when it is taken.
        utilities: Each `Utility`, by a name of its own. They add up.
        forgetting: Whether a decision knows only its own list. If not, it also knows the decisions
            among its ancestors, and what they knew.
        metadata: As for `Network`, and for utilities too.

    >>> diagram
    <InfluenceDiagram of 3 chance variables, 1 decisions and 1 utilities>
    """

    variables: Variables
    models: Mapping[str, base.LocalModel] = field()
    decisions: Mapping[str, tuple[str, ...]] = field()
    utilities: Mapping[str, Utility] = field()
    forgetting: bool
    metadata: Mapping[str, Any]
    #: The chance variables' families.
    _model: Model = field(init=False)

    def __init__(
        self,
        variables: Mapping[str, Sequence[str]],
        models: Mapping[str, Written],
        decisions: Mapping[str, Sequence[str]],
        utilities: Mapping[str, Utility],
        forgetting: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        declared = checked_variables(variables)
        decisions = checked_decisions(decisions, models, declared)
        chance = [name for name in declared if name not in decisions]
        written = checked_models(models, declared, chance)
        self._set(variables=declared, models=written, decisions=decisions)
        self._set(utilities=checked_utilities(utilities, declared))
        self._set(forgetting=checked_forgetting(forgetting))
        self._set(metadata=checked_metadata(metadata, self._nodes))
        self._set(_model=resolved(declared, written), _known=self._knowledge())

    def _recalling(self, before: Self) -> Self:
        """A decision recalls along arcs, so what came by an arc that was cut joins its own list."""
        diagram = self
        for name in filter(self.decisions.__contains__, before._known):
            if lost := [n for n in before._known[name] if n not in diagram._known[name]]:
                diagram = diagram.with_model(name, [*lost, *self.decisions[name]])
        return diagram

    def _knowledge(self) -> Mapping[str, tuple[str, ...]]:
        graph = {name: model.parents for name, model in self.models.items()} | dict(self.decisions)
        known: dict[str, tuple[str, ...]] = {}
        earlier: dict[str, set[str]] = {}  # The decisions among each variable's ancestors.
        for name in parents_first(graph):
            earlier[name] = set().union(*(earlier[parent] for parent in graph[name]))
            earlier[name].update(parent for parent in graph[name] if parent in self.decisions)
            if name in self.decisions:
                recalled = [] if self.forgetting else [d for d in known if d in earlier[name]]
                past = (other for d in recalled for other in (*known[d], d))
                known[name] = tuple(dict.fromkeys((*past, *graph[name])))
        return FrozenDict(known)

    def __repr__(self) -> str:
        return (
            f"<InfluenceDiagram of {len(self.models):,} chance variables, {len(self.decisions):,} "
            f"decisions and {len(self.utilities):,} utilities{', forgetting' * self.forgetting}>"
        )


def network_or_diagram(
    variables: Mapping[str, Sequence[str]],
    definitions: Mapping[str, Any],
    forgetting: bool,
    metadata: Mapping[str, Any],
) -> Network | InfluenceDiagram:
    """Return the diagram of `definitions`, or a `Network` if all of them are local models."""
    fields = by_kind(definitions)
    if fields["decisions"] or fields["utilities"]:
        return InfluenceDiagram(variables, **fields, forgetting=forgetting, metadata=metadata)
    return Network(variables, definitions, metadata)
