"""One search for a graph, on complete cases.

Each of several starts climbs over orders of the variables, and is crossed with the best graph so
far. An order chooses among a few candidate parents for each variable, so between climbs the search
adds to those, and offers compact families. Only the best graph is shaken, which is costly.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Sequence

import numpy as np

from mncbn.learning.blas import one_blas_thread
from mncbn.learning.families import choice
from mncbn.learning.structure.candidates import TIE, Found, Parents, ParentSearch, compact_families
from mncbn.learning.structure.constraints import Constraints, group_of, members
from mncbn.learning.structure.orders import VariableOrder, children, crossed, total
from mncbn.learning.structure.pruning import Pruning
from mncbn.learning.structure.scores import Scores

#: The most rounds of new candidates and of compact families.
_ROUNDS = 5
#: A compact family chooses among at most so many parents.
_POOL = 64
#: If very many variables are related to a child, a wide family is costly to seek. That is done only
#: if the child's entropy would pay for so many parents.
_AFFORDABLE = 40
#: The most orders that a full search starts from. Many variables get fewer: so many in all divided
#: by their number, but at least half.
_STARTS, _IN_ALL = 22, 4000
#: It stops starting once so many starts have come to its best score on their own, or so many in a
#: row have added nothing.
_AGREEING, _IDLE_STARTS = 3, 14
#: The rounds of shaking the best graph end once so many in a row have gained nothing.
_IDLE_ROUNDS = 2
#: A round tries to leave the local optimum once for so many variables.
_VARIABLES_EACH = 3


class Search:
    """Alternates between improving the order, and offering it further families."""

    def __init__(
        self, scores: Scores, constraints: Constraints, compact: bool, rng: np.random.Generator
    ) -> None:
        self.scores, self._constraints, self._compact, self._rng = scores, constraints, compact, rng
        self._tie = TIE * scores.total
        self._families = [ParentSearch(n, scores, constraints) for n in range(len(scores.sizes))]
        draws = random.Random(int(rng.integers(2**63)))  # Quicker than NumPy for single numbers.
        self._order = VariableOrder(self._families, self._tie, draws)
        #: Each child, with its parents at the time, for which only a narrow family was sought.
        self._narrowed: set[tuple[int, int]] = set()
        #: For each variable, the pools that compact families chose from, with all that they took.
        self._pools: list[list[tuple[int, int]]] = [[] for _ in scores.sizes]

    @one_blas_thread()
    def run(self, start: Sequence[int], effort: float, report: Callable[[float], None]) -> Found:
        """Search from an order, and with enough `effort` from others too.

        `report` gets the share that is done.
        """
        starts = round(effort * np.clip(_IN_ALL / len(start), _STARTS / 2, _STARTS))
        begun, order = itertools.count(1), self._order

        def advance() -> None:
            report(next(begun) / (starts + 2))

        order.arrange(start)
        self._settle(compact=False)
        best = self._polish()
        if self._compact:
            # Tables come first. Later starts can use the compact families that those suggest.
            early = (starts - 1) // 2
            order.rearrange(best := self._restarted(best, early, advance))
            self._settle(compact=True)
            best = self._restarted(crossed(best, order.graph()), starts - early, advance)
        else:
            best = self._restarted(best, starts - 1, advance)
        order.rearrange(best)
        self._settle(self._compact)
        self._shake(starts // 2 + 1)
        self._settle(self._compact)
        found = Found(order.graph(), order.variables(), self._constraints)
        pruning = Pruning(self.scores, self._constraints, compact=True)
        return pruning.pruned(found) if found.compact else found

    def _restarted(
        self, best: list[Parents], starts: int, advance: Callable[[], None]
    ) -> list[Parents]:
        """Cross `best` with the graphs of further starts, until they agree or add nothing."""
        agreeing = idle = 0
        for _ in range(starts):
            advance()
            self._order.arrange(self._by_dependence())
            self._order.climb(range(len(best)))
            before, climbed, own = total(best), total(self._order.graph()), self._polish()
            if self._tie < before - total(own) < total(own) - climbed:  # It is catching up.
                own = self._polish()
            best = crossed(best, own)
            if total(best) > before + self._tie:
                agreeing = idle = 0
            else:
                agreeing, idle = agreeing + (total(own) > before - self._tie), idle + 1
            if agreeing == _AGREEING or idle == _IDLE_STARTS:
                break
        return best

    def _shake(self, rounds: int) -> None:
        """Try to leave the local optimum, for as long as that gains."""
        order, idle = self._order, 0
        for _ in range(rounds):
            before = total(order.graph())
            self._polish()
            for _ in range(len(self._families) // _VARIABLES_EACH + _VARIABLES_EACH):
                order.shake()
            idle = 0 if total(order.graph()) > before + self._tie else idle + 1
            if idle == _IDLE_ROUNDS:
                break

    def _polish(self) -> list[Parents]:
        """Let each variable choose among all that do not descend from it, and climb from there."""
        below = children(graph := self._order.graph())
        for child, own in enumerate(self._families):
            descendants, waiting = 0, below[child]
            while waiting:
                descendants |= 1 << (last := waiting.bit_length() - 1)
                waiting = (waiting | below[last]) & ~descendants
            present, graph[child] = graph[child], own.polished(graph[child], ~descendants)
            for parent in members(present.group ^ graph[child].group):
                below[parent] ^= 1 << child
        self._order.rearrange(graph)
        return self._order.graph()

    def _by_dependence(self) -> list[int]:
        """Draw an order by how much each variable depends on all others.

        What is related to a cause is related to its effect too, so effects tend to come late.
        """
        power, noise = self._rng.uniform(0, 0.4), self._rng.lognormal(0, 0.1, len(self._families))
        keys = noise * [(own.gains[own.gains > 0] ** power).sum() for own in self._families]
        for child in self._constraints.order:  # None comes before a required parent.
            for parent in members(self._constraints.required[child]):
                keys[child] = max(keys[child], keys[parent])
        return sorted(self._constraints.order, key=keys.__getitem__)

    def _settle(self, compact: bool) -> None:
        """Climb, and add candidates and perhaps compact families, until there are no new ones."""
        families, order = self._families, self._order
        changed: Sequence[int] = range(len(families))
        for _ in range(_ROUNDS):
            order.climb(changed)
            news, earlier = [], 0
            for child, present in [(n, order.parents(n)) for n in order.variables() if compact]:
                if self._offer_compact(families[child], present, earlier):
                    news.append(child)
                earlier |= 1 << child
            if news:
                order.arrange(order.variables())
            # An arc can turn only if its ends, and a child's parents, are each other's candidates.
            for child, group in [(n, order.parents(n).group) for n in order.variables()]:
                for parent in members(group):
                    news += [parent] * families[parent].propose(group | 1 << child)
            order.arrange(order.variables())
            if not (changed := sorted(set(news))):
                return
        order.climb(changed)

    def _offer_compact(self, own: ParentSearch, present: Parents, earlier: int) -> bool:
        """Seek compact families, and say whether any beats the tables.

        Their parents come from all variables that are related to the child, from those less the one
        or two that tell most about it (its likeliest children), and from those that are `earlier`.
        """
        scores, child, offered = self.scores, own.child, False
        rows = (scores.sizes - 1) * (scores.sizes[child] - 1)
        # Chance gives half a nat for each parameter, so three times that is asked.
        chance = rows * (1.5 - scores.price) - scores.arc_cost
        related = [n for n, gain in own.ranked[:_POOL] if gain > chance[n]]
        pool = group_of(related) | present.group | own.best(own.candidates).group
        # A compact family must repay the naming of its parents, so the best table has to come near.
        best_gain = own.best(own.candidates).score - scores.of(child, 0)
        if best_gain < scores.naming and not own.required:
            return False
        pools = [*(pool & ~group_of(related[:n]) for n in range(3)), pool & earlier]
        price = scores.price * np.median(rows) + scores.naming
        if len(related) > _POOL // 2 and -scores.of(child, 0) < _AFFORDABLE * price:
            if present.model or (child, present.group) in self._narrowed:
                return False
            self._narrowed.add((child, present.group))
            nearest = [n for n in related if earlier >> n & 1][: _POOL // 4]
            pools = [group_of(nearest) | present.group]
        for group in (group | own.required for group in pools):
            # Leaving out only variables that were not taken would give the same families.
            known = any(not (group & ~wider or used & ~group) for wider, used in self._pools[child])
            if group.bit_count() > 1 and not known:
                most, used = self._constraints.most_parents, 0
                for found in compact_families(scores, child, group, own.required, most):
                    used |= found.group
                    if found.score > own.best(found.group & own.candidates).score + choice.TIE:
                        own.offer(found)
                        offered = True
                self._pools[child].append((group, used))
        return offered
