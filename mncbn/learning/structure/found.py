"""The graph that a search found, and its local models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.network import Network
from mncbn.learning.families.choice import choose, noisy_maxes
from mncbn.learning.families.tree_counts import likeliest_tree
from mncbn.learning.structure.candidates import Parents
from mncbn.learning.structure.constraints import Constraints, group_of
from mncbn.learning.structure.scores import Scores


class Found(NamedTuple):
    """Each variable's family, and an order in which parents come first."""

    parents: list[Parents]
    order: list[int]
    #: What the search had to respect. A graph of a fixed form has none, and loses no arc.
    constraints: Constraints | None = None

    @property
    def compact(self) -> int:
        """The set of the variables whose models are no tables."""
        return group_of(child for child, own in enumerate(self.parents) if own.model)

    def network(self, scores: Scores) -> Network:
        """Return the models that the search scored."""
        models = {
            name: local_model(scores, child, self.parents[child])
            for child, name in enumerate(scores.names)
        }
        return Network(scores.variables, models)


def local_model(scores: Scores, child: int, parents: Parents) -> LocalModel:
    """Return the compact model if there is one, or else a smoothed table."""
    return parents.model or choose(scores.counts(child, parents.group), 0.5, "table").model


def compact_families(
    scores: Scores, child: int, pool: int, required: int, most: int
) -> Iterator[Parents]:
    """Yield noisy-MAXes and a tree over up to `most` of `pool`, with all those `required`.

    A score is the BIC, less the nats that it takes to name each cause or test. Without that, one of
    the many that are tried would always gain by chance.
    """
    if not pool:
        return
    counts, needed, naming = scores.counts(child, pool), scores.named(required), scores.naming
    tree = likeliest_tree(counts, 0.5, thorough=False, naming=naming)
    if len(used := list(dict.fromkeys([*needed, *tree.model.parents]))) > most:
        if not most:
            return
        tree = likeliest_tree(counts.over(used[:most]), 0.5, thorough=False, naming=naming)
    for model, score, _ in (*noisy_maxes(counts, naming, needed, most), tree):
        yield Parents(score, scores.group(model.parents) | required, model)
