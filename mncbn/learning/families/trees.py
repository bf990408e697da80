"""The search for the CPT-tree of least cost.

It starts from the greedy tree, which takes each context's most promising test. Branch and bound
then tries ever more tests in each context, until a budget is spent. What a leaf costs, and which
tests are promising, is up to the `Context`: see `tree_counts.py` for BIC, and `tree_bands.py` for
the fewest leaves within a tolerance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from mncbn.ir.models.tree import Edge, Split, Tree
from mncbn.ir.values import Floats, Variables

#: Disjoint sets of positions along one axis.
Groups = list[list[int]]
#: The states that each position of each axis stands for.
Names = list[list[tuple[str, ...]]]


class Branching(NamedTuple):
    """A split of one parent's states."""

    #: No tree that starts with it costs less.
    bound: float
    #: Among tests of equal bounds, the lower the more promising.
    rank: float
    axis: int
    branches: Groups


class Context(ABC):
    """The rows of a table that reach a node, with the best subtree that is known for them."""

    #: Whether a test that lost with greedy subtrees is searched further all the same.
    persistent: ClassVar[bool]

    def __init__(self, leaf_cost: float, tests: list[Branching], test_cost: float = 0) -> None:
        """`tests` are those worth trying, the most promising first."""
        self.cost, self.tests, self.test_cost = leaf_cost, tests, test_cost
        #: The contexts under each test that has been tried, and the best test, if not a leaf.
        self.tried: dict[int, Sequence[Context]] = {}
        self.chosen: int | None = None
        #: How many tests were open to the last search from here.
        self.width = 0

    @abstractmethod
    def split(self, test: Branching) -> Sequence[Context]:
        """Return the context of each branch."""

    @abstractmethod
    def leaf(self) -> Floats:
        """Return the one distribution that stands for all the rows."""

    def regrouped(self, names: Names) -> Names:
        """Name this context's own positions, given those of the branch that leads to it."""
        return names


def search(root: Context, widths: Sequence[int], budget: int) -> None:
    """Grow the greedy tree, and improve it with so many tests for a context in turn.

    Once `budget` further contexts have been made, no further test is tried.
    """
    made, most = 0, 0

    def improve(context: Context, width: int) -> float:
        if context.width < width:
            context.width = width
            for number, test in enumerate(context.tests[:width]):
                if test.bound >= context.cost or (
                    number and made > most and number not in context.tried
                ):
                    break
                attempt(context, number, width if context.persistent else 1)
            if context.chosen is not None and not context.persistent:
                attempt(context, context.chosen, width)
        return context.cost

    def attempt(context: Context, number: int, width: int) -> None:
        nonlocal made
        if number not in context.tried:
            context.tried[number] = context.split(context.tests[number])
            made += sum(not below.width for below in context.tried[number])
        cost = context.test_cost + sum(improve(below, width) for below in context.tried[number])
        if cost < context.cost:
            context.chosen, context.cost = number, cost

    improve(root, 1)
    most = made + budget
    for width in widths:
        improve(root, width)


def written(root: Context, parents: Sequence[str], variables: Variables) -> Tree:
    """Return the best tree that the search found."""

    def node(context: Context, names: Names) -> Split | Floats:
        if context.chosen is None:
            return context.leaf()
        names = context.regrouped(names)
        _, _, axis, branches = context.tests[context.chosen]
        parent = parents[axis]
        edges: dict[Edge, Split | Floats] = {}
        for branch, below in zip(branches, context.tried[context.chosen], strict=True):
            reaching = [names[axis][position] for position in branch]
            subtree = node(below, [*names[:axis], reaching, *names[axis + 1 :]])
            if isinstance(subtree, Split) and subtree.parent == parent:
                edges.update(subtree.branches)
            else:
                states = {state for group in reaching for state in group}
                edges[tuple(state for state in variables[parent] if state in states)] = subtree
        return Split(parent, edges)

    return Tree(node(root, [[(state,) for state in variables[parent]] for parent in parents]))
