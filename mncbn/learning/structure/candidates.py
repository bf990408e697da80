"""The families that a search finds, and a variable's best among those that an order allows it."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Ints
from mncbn.learning.families.choice import choose, noisy_maxes
from mncbn.learning.families.tree_counts import likeliest_tree
from mncbn.learning.structure.constraints import Constraints, group_of, members
from mncbn.learning.structure.scores import Scores

#: A smaller change of a score, relative to the cases, is rounding.
TIE = 1e-11
#: The search starts with so many candidates for a variable's parents. If the variables are few,
#: each gets more, up to so many in all.
_FIRST, _IN_ALL = 7, 1600
#: So many further parents are remembered for a family.
_NEAREST = 32


class Parents(NamedTuple):
    """A set of parents, and their family's score."""

    score: float
    #: A bit for each parent.
    group: int
    #: The compact model that has this score, or None if the full table has it.
    model: LocalModel | None = None

    def local_model(self, scores: Scores, child: int) -> LocalModel:
        """Return the compact model if there is one, or else a smoothed table."""
        return self.model or choose(scores.counts(child, self.group), 0.5, "table").model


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
            name: self.parents[child].local_model(scores, child)
            for child, name in enumerate(scores.names)
        }
        return Network(scores.variables, models)


#: A family, and the variables that it hangs on: to allow or bar any others would not change it.
Choice = tuple[Parents, int]


class ParentSearch:
    """Grows one variable's parents greedily and prunes them. It remembers every step."""

    def __init__(self, child: int, scores: Scores, constraints: Constraints) -> None:
        self.child, self._scores, self._tie = child, scores, TIE * scores.total
        self.required, self._permitted = constraints.required[child], constraints.permitted[child]
        self._most = constraints.most_parents
        self._start = scores.of(child, self.required)
        #: By a set of parents, the candidates that improve it: as a set, and ranked with scores.
        self._better: dict[int, tuple[int, dict[int, float]]] = {}
        #: That ranking among all that are permitted, even if they score worse.
        self._near: dict[int, dict[int, float]] = {}
        self._pruned: dict[int, Parents] = {}
        self._best: dict[int, Choice] = {}
        #: Families that were found otherwise, the best first.
        self._offered: list[Parents] = []
        others = _array(self._permitted & ~self.required)
        self.gains = gains = scores.with_each(child, 0, others) - scores.of(child, 0)
        ranks = np.argsort(-gains, kind="stable")
        #: The others by what each gains as the only parent, with that gain.
        self.ranked = list(zip(others[ranks].tolist(), gains[ranks].tolist(), strict=True))
        first = self.ranked[: max(_FIRST, _IN_ALL // len(scores.sizes))]
        self.candidates = self.required | group_of(other for other, _ in first)
        self._listed = _array(self.candidates)

    def choice(self, allowed: int) -> Choice:
        """Return the best family found among the candidates `allowed`, and what it hangs on."""
        if known := self._best.get(allowed):
            return known
        found, watched = self._grown(self.required, self._start, allowed)
        least, barred = found.score + self._tie, ~(allowed | self.required)
        for other in self._offered:
            if other.score <= least:
                break
            if not (lacking := other.group & barred):
                found, watched = other, watched | other.group
                break
            watched |= lacking
        self._best[allowed] = known = found, watched
        return known

    def best(self, allowed: int) -> Parents:
        """Return only the family."""
        return self.choice(allowed)[0]

    def offer(self, parents: Parents) -> None:
        """Take a family into account, whatever its kind of model."""
        if parents.group.bit_count() <= self._most and parents not in self._offered:
            bisect.insort(self._offered, parents, key=lambda other: -other.score)
            self.propose(parents.group)
            self._best.clear()

    def propose(self, group: int) -> bool:
        """Add candidates, and say whether any was new."""
        if new := group & self._permitted & ~self.candidates:
            self.candidates |= new
            self._listed = _array(self.candidates)
            self._best.clear()
            self._better.clear()
        return bool(new)

    def polished(self, present: Parents, allowed: int) -> Parents:
        """Look among all that are `allowed`, candidates or not, for what greed misses.

        That is doing without a parent, or with one that gains only beside another.
        """
        allowed &= self._permitted
        trials = [present, self.best(allowed & self.candidates)]
        for parent in members(present.group & ~self.required):
            group = present.group ^ 1 << parent
            score = self._scores.of(self.child, group)
            trials.append(self._grown(group, score, allowed & ~(1 << parent))[0])
        group, score = present.group, self._scores.of(self.child, present.group)
        for _ in range(2):
            if group not in self._near:
                others = _array(self._permitted & ~group)
                self._near[group] = self._additions(group, score, others, _NEAREST)
            if not (bit := next((bit for bit in self._near[group] if bit & allowed), 0)):
                break
            group, score = group | bit, self._near[group][bit]
            trials.append(self._grown(group, score, allowed)[0])
        best = max(trials, key=lambda own: (own.score, own.group))
        return best if best.score > present.score + self._tie else present

    def _grown(self, group: int, score: float, allowed: int) -> Choice:
        watched = 0
        while True:
            gaining, ranked = self._better.get(group) or self._improvements(group, score)
            if gaining & allowed:
                for bit in ranked:
                    watched |= bit
                    if bit & allowed:
                        break
                group, score = group | bit, ranked[bit]
            else:
                watched |= gaining
                found = self._pruned.get(group) or self._without_worst(group, score)
                if found.group == group:
                    return found, watched
                score, group, _ = found

    def _improvements(self, group: int, score: float) -> tuple[int, dict[int, float]]:
        ranked = self._additions(group, score, self._listed)
        self._better[group] = found = sum(ranked), ranked
        return found

    def _additions(self, group: int, score: float, others: Ints, best: int = 0) -> dict[int, float]:
        """Rank, by their bits, the further parents that improve on `score`, or else the `best`."""
        if group.bit_count() >= self._most:
            return {}
        others = self._scores.affordable(self.child, group, others, score)
        scores = self._scores.with_each(self.child, group, others)
        count = np.count_nonzero(scores > (-np.inf if best else score + self._tie))
        ranks = (-scores).argsort(kind="stable")[: min(count, best or count)]
        pairs = zip(others[ranks].tolist(), scores[ranks].tolist(), strict=True)
        return {1 << other: own for other, own in pairs if not group >> other & 1}

    def _without_worst(self, group: int, score: float) -> Parents:
        groups = [group ^ 1 << n for n in members(group & ~self.required)]
        best = max([(self._scores.of(self.child, own), own) for own in groups], default=(score, 0))
        self._pruned[group] = found = Parents(*best) if best[0] > score else Parents(score, group)
        return found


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


def _array(group: int) -> Ints:
    """Return the members of a set."""
    octets = np.frombuffer(group.to_bytes(group.bit_length() // 8 + 1, "little"), np.uint8)
    return np.unpackbits(octets, bitorder="little").nonzero()[0]
