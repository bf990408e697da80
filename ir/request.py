"""What a plan is asked for, and what it may assume of the evidence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

#: How a step in time runs: forward alone, forward with its beliefs, or backward.
Way: TypeAlias = Literal["advance", "filter", "back"]


@dataclass(frozen=True)
class Method:
    """The lowerings asked for: `nat` for causal models, and `tree` for context-specific ones."""

    nat: str = "auto"
    tree: str = "auto"


@dataclass(frozen=True)
class Question:
    """Every plan gives the probability of the evidence. This says what else."""

    #: Groups of variables, for each of which the joint with the evidence is wanted.
    beliefs: tuple[tuple[str, ...], ...] = ()
    #: Variables to maximise over, once all others are summed out.
    maximized: tuple[str, ...] = ()
    #: What is done with the plan: answer, draw states, count expected cases, or differentiate.
    use: Literal["answer", "draw", "count", "derive"] = "answer"
    #: Whether each draw has findings of its own. If not, all share one case.
    apart: bool = False
    #: The families that are counted.
    counted: frozenset[str] = frozenset()
    #: Whether the entries of the masks are counted too, for each case.
    masks_counted: bool = False
    #: Variables to draw, even if they are no ancestors of a finding.
    drawn: tuple[str, ...] = ()
    #: Of one step in time: the variables of a factor from the past, and of one from the future.
    carried: tuple[tuple[str, ...], ...] = ()
    way: Way = "filter"

    @property
    def names(self) -> list[str]:
        """The variables asked about."""
        groups = (*self.beliefs, *self.carried)
        return [*(name for group in groups for name in group), *self.maximized, *self.drawn]

    @property
    def chooses(self) -> bool:
        """Whether it asks for states: the best ones, or drawn ones."""
        return self.use == "draw" or bool(self.maximized)

    @property
    def only_sums(self) -> bool:
        """Whether it asks for posteriors alone, on which nothing unobserved downstream bears."""
        return self.use == "answer" and not self.maximized


@dataclass(frozen=True)
class Pattern:
    """The evidence that a plan serves. The more it assumes, the cheaper the plan can be."""

    #: The variables that may have a finding.
    masked: tuple[str, ...]
    #: Those of them that are known to be in one state, whichever it is.
    hard: frozenset[str] = frozenset()
    #: The states that each finding allows, if the plan is to rely on that. It is then `sparse`.
    allowed: tuple[tuple[int, ...], ...] | None = None
    #: Whether the plan may rely on the parameters' zeros.
    sparse: bool = False
    #: Whether it is to answer so many cases that only its speed counts, and not the planner's.
    thorough: bool = True

    @property
    def cases(self) -> int:
        """The number of cases that is to repay the planner's trouble."""
        return 2048 if self.thorough else 1

    def __str__(self) -> str:
        if self.allowed is not None:
            return f"these {len(self.masked):,} findings, and the zeros of the parameters"
        known = f", {len(self.hard):,} of them known to be in one state" if self.hard else ""
        zeros = ", and the zeros of the parameters" if self.sparse else ""
        return f"any findings on {len(self.masked):,} variables{known}{zeros}"
