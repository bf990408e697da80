"""The CPT-tree of highest BIC, given a family's counts.

A test is promising by what it gains if its branches end in leaves. The search looks past a few that
gain nothing. A quick search sets one state apart at a time. A thorough one groups a parent's
states, by merging those that are most alike.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mncbn.ir.values import Floats, Ints
from mncbn.learning.families import trees
from mncbn.learning.families.counts import Counts, Scored, best_log_likelihood, ratios
from mncbn.learning.families.trees import Branching, Context, Groups

#: How many tests in a row may gain nothing. Two are enough for the parity of three parents.
_QUICK_PATIENCE, _PATIENCE = 1, 2
#: How many tests of a context a thorough search compares, and in how many contexts in all.
_WIDTH, _BUDGET = 4, 1500
_DEEPEST = 64

#: For each parent, the states that reach a node.
_Reach = tuple[tuple[int, ...], ...]


def likeliest_tree(
    counts: Counts, smoothing: float, *, thorough: bool, naming: float = 0
) -> Scored:
    """Return the tree found, where each test costs `naming` nats beside BIC's charge."""
    problem = _Problem(counts, smoothing, thorough, naming)
    reach = tuple(tuple(range(size)) for size in counts.sizes)
    root = _Counted(problem, reach, np.arange(len(counts.weights)), counts.margins, 0, 0)
    trees.search(root, [_WIDTH] * thorough, _BUDGET)
    return Scored(trees.written(root, counts.parents, counts.variables), -root.cost, counts)


class _Problem:
    """What the contexts of one search share."""

    def __init__(self, counts: Counts, smoothing: float, thorough: bool, naming: float) -> None:
        self.counts, self.smoothing, self.thorough = counts, smoothing, thorough
        self.naming, self.known = naming, dict[_Reach, _Counted]()
        #: The log-likelihood of each row in a leaf of its own.
        self.ceilings = best_log_likelihood(counts.weights) if thorough else np.empty(0)
        #: A smaller count is what rounding leaves of a difference.
        self.residue = 1e-12 * counts.weights.sum()


class _Counted(Context):
    """A context whose cost is minus its BIC."""

    persistent = False

    def __init__(
        self, problem: _Problem, reach: _Reach, rows: Ints, margins: Floats, losses: int, depth: int
    ) -> None:
        """`margins` are as in `Counts`. The last `losses` tests above gained nothing."""
        self._problem, self._reach, self._rows, self._margins = problem, reach, rows, margins
        self._total = margins[: problem.counts.sizes[0]].sum(axis=0)
        self._fit = float(best_log_likelihood(self._total))
        tests = self._groupings() if problem.thorough else self._one_state_apart()
        self._losses, self._depth = losses, depth
        patience = _PATIENCE if problem.thorough else _QUICK_PATIENCE
        if tests and (depth == _DEEPEST or (tests[0].rank >= 0 and losses >= patience)):
            tests = []
        super().__init__(problem.counts.row_price - self._fit, tests, problem.naming)

    def leaf(self) -> Floats:
        return ratios(self._total, self._problem.smoothing)

    def split(self, test: Branching) -> Sequence[Context]:
        problem, counts, axis = self._problem, self._problem.counts, test.axis
        branch_of, reaches = np.zeros(counts.sizes[axis], np.int16), []
        for number, branch in enumerate(test.branches):
            states = [self._reach[axis][position] for position in branch]
            branch_of[states] = number
            reaches.append((*self._reach[:axis], tuple(states), *self._reach[axis + 1 :]))
        taken = branch_of[counts.states[axis, self._rows]]
        parts = [self._rows[taken == number] for number in range(len(reaches))]
        losses, rest = self._losses + 1 if test.rank >= 0 else 0, self._margins
        # The largest branch needs no counting: it has what the others leave.
        *others, largest = sorted(range(len(parts)), key=lambda number: len(parts[number]))
        for number in (*others, largest):
            rows, reach = parts[number], reaches[number]
            if reach not in problem.known:
                if number == largest:
                    margins = np.where(rest > problem.residue, rest, 0)
                else:
                    margins = counts.indicators.take(rows, axis=1) @ counts.weights[rows]
                problem.known[reach] = _Counted(
                    problem, reach, rows, margins, losses, self._depth + 1
                )
            rest = rest - problem.known[reach]._margins
        return [problem.known[reach] for reach in reaches]

    def _test(self, fit: float, axis: int, branches: Groups) -> Branching:
        """Rank a test by what it loses, if its branches are leaves of the log-likelihood `fit`."""
        price = self._problem.counts.row_price * (len(branches) - 1) + self._problem.naming
        return Branching(-math.inf, self._fit - fit + price, axis, branches)

    def _one_state_apart(self) -> list[Branching]:
        """Return the best such test, unless it adds next to nothing to the log-likelihood."""
        sides = np.array([self._margins, np.maximum(self._total - self._margins, 0)])
        fits, starts = best_log_likelihood(sides).sum(axis=0), self._problem.counts.starts
        if fits[best := int(fits.argmax())] < self._fit + 1 + self._problem.residue:
            return []
        axis = int(starts.searchsorted(best, "right")) - 1
        apart = self._reach[axis].index(best - starts[axis])
        rest = [position for position in range(len(self._reach[axis])) if position != apart]
        return [self._test(float(fits[best]), axis, [[apart], rest])]

    def _groupings(self) -> list[Branching]:
        """Return each parent's best grouping and its finest, unless no leaf could repay itself."""
        counts, tests = self._problem.counts, []
        if self._problem.ceilings[self._rows].sum() - self._fit <= counts.row_price:
            return []
        fits, totals = best_log_likelihood(self._margins), self._margins.sum(axis=1).tolist()
        for axis, (start, states) in enumerate(zip(counts.starts.tolist(), self._reach)):  # noqa: B905
            own = [totals[start + state] for state in states]
            seen = [position for position, total in enumerate(own) if total]
            if len(seen) > 1:
                # The states with no cases go with the commonest.
                groups = [[position] for position in seen]
                unseen = [position for position, total in enumerate(own) if not total]
                groups[seen.index(own.index(max(own)))] += unseen
                places = [start + states[position] for position in seen]
                mergers = _mergers(groups, self._margins[places], fits[places])
                found = [self._test(fit, axis, branches) for fit, branches in mergers]
                tests += [found[0]] if min(found) is found[0] else [min(found), found[0]]
        return sorted(tests)


def _mergers(groups: Groups, counts: Floats, fits: Floats) -> Iterator[tuple[float, Groups]]:
    """Yield ever coarser groupings, down to two groups, each with its log-likelihood."""
    yield float(fits.sum()), sorted(map(sorted, groups))
    if len(groups) == 2:
        return
    left = dict(enumerate(groups))
    losses = fits[:, None] + fits - best_log_likelihood(counts[:, None] + counts)
    np.fill_diagonal(losses, np.inf)
    while len(left) > 2:
        kept, gone = sorted(divmod(int(losses.argmin()), len(groups)))
        left[kept] += left.pop(gone)
        counts[kept] += counts[gone]
        fits[kept], fits[gone] = fits[kept] + fits[gone] - losses[kept, gone], 0
        yield float(fits.sum()), sorted(map(sorted, left.values()))
        others = [number for number in left if number != kept]
        merged = best_log_likelihood(counts[kept] + counts[others])
        losses[kept, others] = losses[others, kept] = fits[kept] + fits[others] - merged
        losses[gone] = losses[:, gone] = np.inf
