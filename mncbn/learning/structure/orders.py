"""The search over orders of the variables, in which each takes its best earlier parents.

Moving a variable to its best place can turn many arcs at once, which hill climbing over single arcs
cannot. At a local optimum, a few neighbours are put anywhere, and that stays if it ends no worse.
Searches from different orders go wrong in different regions, so their graphs are crossed.
"""

from __future__ import annotations

import bisect
import math
import random
from collections.abc import Iterable, Sequence

from mncbn.learning.structure.candidates import Parents, ParentSearch
from mncbn.learning.structure.constraints import group_of, members

#: A smaller difference between two graphs, in nats, is rounding.
_ROUNDING = 1e-6


class VariableOrder:
    """A place for each variable. Only that among its candidate parents and children matters."""

    def __init__(self, families: Sequence[ParentSearch], tie: float, rng: random.Random) -> None:
        self._families, self._tie, self._rng = families, tie, rng
        #: For each variable, its candidate parents and children, as a list and as a set.
        self._near: list[list[int]] = [[] for _ in families]
        self._known = [0] * len(families)
        #: Its required parents and children, which it cannot pass.
        self._bound = [list(members(own.required)) for own in families]
        for own in families:
            for parent in members(own.required):
                self._bound[parent].append(own.child)

    def arrange(self, order: Iterable[int]) -> None:
        """Put the variables in an order, and take in new candidates and offers."""
        families, earlier = self._families, 0
        self._places, self._allowed = [0.0] * len(families), [0] * len(families)
        for place, variable in enumerate(order):
            candidates = families[variable].candidates
            self._places[variable], self._allowed[variable] = place, candidates & earlier
            earlier |= 1 << variable
            for other in members(candidates & ~self._known[variable]):
                for a, b in ((variable, other), (other, variable)):
                    self._near[a].append(b)
                    self._known[a] |= 1 << b
        self._chosen = [own.choice(self._allowed[own.child]) for own in families]

    def variables(self) -> list[int]:
        """Return the order."""
        return sorted(range(len(self._places)), key=self._places.__getitem__)

    def parents(self, variable: int) -> Parents:
        """Return a variable's family."""
        return self._chosen[variable][0]

    def climb(self, variables: Iterable[int]) -> float:
        """Move variables to their best places, and then those affected. Return the gain."""
        waiting, gained = dict.fromkeys(self._shuffled(variables)), 0.0
        while waiting:
            del waiting[variable := next(iter(waiting))]
            gain, touched = self._move(variable, best=True)
            gained += gain
            if gain > self._tie:
                waiting |= dict.fromkeys(members(touched & ~(1 << variable)))
        return gained

    def shake(self) -> None:
        """Try to leave a local optimum, somewhere."""
        before, rng = (list(self._places), list(self._allowed), list(self._chosen)), self._rng
        variable, gained, touched = rng.randrange(len(self._places)), 0.0, 0
        for _ in range(rng.randint(1, 4)):
            if not (linked := list(members(self._linked(variable)))):
                break
            gain, changed = self._move(variable, best=False)
            gained, touched = gained + gain, touched | changed
            variable = rng.choice(linked)
        if gained + self.climb(members(touched)) < -self._tie:
            self._places, self._allowed, self._chosen = before

    def graph(self) -> list[Parents]:
        """Return every variable's family."""
        return [parents for parents, _ in self._chosen]

    def rearrange(self, graph: Sequence[Parents]) -> None:
        """Draw an order that fits a graph, and climb from there.

        The present order may rule out an arc that would close no cycle. Another need not.
        """
        for own, parents in zip(self._families, graph, strict=True):
            own.offer(parents)
        sign = self._rng.choice([-1, 1])
        links = [own.group for own in graph] if sign > 0 else children(graph)
        # A walk in depth keeps relatives together.
        order, left, stack = [], (1 << len(graph)) - 1, self._shuffled(range(len(graph)))
        while stack:
            if ahead := links[stack[-1]] & left:
                stack.append(self._rng.choice(list(members(ahead))))
            elif left >> (variable := stack.pop()) & 1:
                order.append(variable)
                left ^= 1 << variable
        self.arrange(order[::sign])
        self.climb(order)

    def _shuffled(self, variables: Iterable[int]) -> list[int]:
        return sorted(variables, key=lambda _: self._rng.random())

    def _linked(self, variable: int) -> int:
        children = (n for n in self._near[variable] if self.parents(n).group >> variable & 1)
        return self.parents(variable).group | group_of(children)

    def _move(self, variable: int, *, best: bool) -> tuple[float, int]:
        """Move to the best place or to any. Return the gain, and the families that changed."""
        places, allowed, chosen = self._places, self._allowed, self._chosen
        families, bit = self._families, 1 << variable
        others = sorted(self._near[variable], key=places.__getitem__)
        now = bisect.bisect(others, places[variable], key=places.__getitem__)
        choices: Sequence[int] = range(len(others) + 1)
        for wall in map(others.index, self._bound[variable]):
            choices = [n for n in choices if (n > wall) == (now > wall)]
        if best:
            choices = self._best_places(variable, others, choices[0], now, choices[-1])
        if (place := choices[int(self._rng.random() * len(choices))]) == now:
            return 0.0, 0

        passed, gain, touched = others[min(place, now) : max(place, now)], 0.0, bit
        allowed[variable] ^= families[variable].candidates & group_of(passed)
        for other in (*passed, variable):
            allowed[other] ^= families[other].candidates & bit
            old, watched = chosen[other]
            if watched & bit or other == variable:
                new, _ = chosen[other] = families[other].choice(allowed[other])
                gain += new.score - old.score
                if new.group != old.group or other == variable:
                    touched |= old.group | new.group | 1 << other
        low = places[others[place - 1]] if place else places[others[0]] - 2
        high = places[others[place]] if place < len(others) else low + 2
        places[variable] = low + (high - low) * (0.3 + 0.4 * self._rng.random())
        if high - low < 1e-6:
            self.arrange(self.variables())
        return gain, touched

    def _best_places(
        self, variable: int, others: list[int], first: int, now: int, last: int
    ) -> list[int]:
        """Return those from `first` to `last` that score best. Place n is before `others[n]`."""
        allowed, chosen, families = self._allowed, self._chosen, self._families
        own, bit, tie = families[variable], 1 << variable, self._tie / 4
        # What each of the others would gain if the variable passed it.
        gains = [
            families[n].choice(allowed[n] ^ bit)[0].score - chosen[n][0].score
            if chosen[n][1] & bit
            else 0.0
            for n in others
        ]
        earlier = own.candidates & ~sum([1 << n for n in others[last:]])
        gain, top, found = sum(gains[now:last]), chosen[variable][0].score, list[int]()
        # Its own score falls as it moves to the front, so it is sought only where it could win.
        score, watched, stale = math.inf, 0, True
        for place in range(last, first - 1, -1):
            if place < last:
                gain += gains[place] if place < now else -gains[place]
                earlier &= ~(flag := 1 << others[place])
                if watched & flag:
                    stale = True
            if stale and (gain + score >= top - tie or place == now):
                (score, _, _), watched = own.choice(earlier)
                stale = False
            if gain + score >= top - tie:
                if gain + score > top + tie:
                    top, found = gain + score, []
                found.append(place)
        return found or [now]


def children(graph: Sequence[Parents]) -> list[int]:
    """Return the set of each variable's children."""
    groups = [0] * len(graph)
    for child, own in enumerate(graph):
        for parent in members(own.group):
            groups[parent] |= 1 << child
    return groups


def total(graph: Sequence[Parents]) -> float:
    """Return a graph's score."""
    return sum(own.score for own in graph)


def crossed(first: list[Parents], second: list[Parents]) -> list[Parents]:
    """Return the better of two graphs, with the other's families wherever those win.

    A family that closes cycles brings along further ones that open them, and must pay for those.
    """
    best, other = sorted([first, second], key=total, reverse=True)
    for child, offered in enumerate(other):
        if (gain := offered.score - best[child].score) > _ROUNDING:
            trial, taken = list(best), [child]
            trial[child] = offered
            for variable in taken:
                while cycle := _cycle(trial, variable):
                    ends = [end for parent, end in cycle if not other[end].group >> parent & 1]
                    change, end = max((other[n].score - trial[n].score, n) for n in ends)
                    gain, trial[end] = gain + change, other[end]
                    taken.append(end)
            if gain > _ROUNDING:
                best = trial
    return best


def _cycle(graph: Sequence[Parents], variable: int) -> list[tuple[int, int]]:
    """Return the arcs of a shortest cycle through a variable, or none."""
    ancestors, seen, child_of = [variable], 0, dict[int, int]()
    for child in ancestors:
        for parent in members(graph[child].group & ~seen):
            ancestors.append(parent)
            child_of[parent] = child
        if (seen := seen | graph[child].group) >> variable & 1:
            arcs = [(variable, child)]
            while child != variable:
                arcs.append((child, child := child_of[child]))
            return arcs
    return []
