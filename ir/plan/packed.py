"""The packed plan: a function from a few flat arrays to a few flat arrays."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass
from typing import NamedTuple

from mncbn.ir.plan.cost import Footprint
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.plan.steps import Op, Plan, Slot


class Kind(enum.Enum):
    """What an operand or a result holds."""

    #: Numbers of the arithmetic that the plan runs in, which come and go as floats.
    PLAIN = enum.auto()
    #: Floats in [0, 1) for draws, whatever the arithmetic.
    UNIFORM = enum.auto()
    #: The logarithm of P(evidence), in float64. It is the first result, and warns of underflow.
    LOG_TOTAL = enum.auto()
    #: Each member divided by its own sum, so that a certain state gets exactly 1.
    NORMALISED = enum.auto()
    #: Positions of states, in int32.
    STATES = enum.auto()
    #: What a loop carries. In wide arithmetic it has rows of mantissas, and then of exponents.
    CARRY = enum.auto()


class Port(NamedTuple):
    """An operand or a result: its members' entries end to end, and a column for each case.

    An operand without the case axis is shared by all cases. Such a result is a sum over them.
    """

    sizes: tuple[int, ...]
    per_case: bool = False
    kind: Kind = Kind.PLAIN
    #: Of a pure function: the shapes, in one case, of the caller's arrays that hold those entries.
    arrays: tuple[tuple[int, ...], ...] = ()
    #: Of a pure function's operand: a harmless number for the columns that only pad a chunk.
    idle: int = 0
    #: In a loop over time: whether each step has as many columns as the step before it, and not
    #: its own number. The two differ where a sequence has ended.
    lagged: bool = False

    def slots(self, operand: int) -> list[Slot]:
        """Say where each member begins, if this is that operand."""
        return [Slot(operand, start) for start in itertools.accumulate(self.sizes, initial=0)][:-1]


class Loop(NamedTuple):
    """Makes a plan the body of a loop over time, whose last result is an operand of the next step.

    The cases are then the steps of sequences.
    """

    #: Which of the operands that vary by case takes that result.
    operand: int
    #: Whether the loop runs from the last step to the first.
    reverse: bool


@dataclass(frozen=True, eq=False, repr=False)
class PackedPlan:
    """A plan whose inputs are constants or `Slot`s, and whose outputs are the results' members.

    Its case axis has length 1, and stands for any number of cases.
    """

    plan: Plan
    operands: tuple[Port, ...]
    results: tuple[Port, ...]
    #: Whether the steps are in an order that keeps a memory limit, and so must run as they stand.
    in_order: bool = False
    #: Whether terms can be negative, so that no floor shows a case to be free of underflow.
    signed: bool = False
    loop: Loop | None = None

    @property
    def chooses(self) -> bool:
        """Whether it goes back through its sweep to choose states."""
        return self.results[-1].kind is Kind.STATES

    @cached_property
    def selects(self) -> bool:
        """Whether it takes maxima or chooses states, which plain floats do only in the kernels."""
        return self.chooses or any(step.op is Op.MAXIMIZE for step in self.plan.steps)

    @property
    def sums_cases(self) -> bool:
        """Whether any result is a sum over the cases."""
        return not all(result.per_case for result in self.results)

    @cached_property
    def operand_steps(self) -> list[list[int]]:
        """The input steps that each operand holds."""
        steps: list[list[int]] = [[] for _ in self.operands]
        sources = ((self.plan.steps[number].source, number) for number in self.plan.inputs)
        for slot, number in sorted((s, n) for s, n in sources if isinstance(s, Slot)):
            steps[slot.operand].append(number)
        return steps

    @cached_property
    def result_steps(self) -> list[list[int]]:
        """The output steps that each result holds."""
        outputs = iter(self.plan.outputs)
        return [list(itertools.islice(outputs, len(result.sizes))) for result in self.results]

    @cached_property
    def footprint(self) -> Footprint:
        """What running it takes."""
        return Footprint.of(self.plan, in_order=self.in_order)

    def shape(self, port: Port, cases: int) -> tuple[int, ...]:
        """Return the shape of an operand or a result."""
        return (sum(port.sizes), cases) if port.per_case else (sum(port.sizes),)

    def __repr__(self) -> str:
        return f"<plan of {len(self.plan.steps):,} steps>"
