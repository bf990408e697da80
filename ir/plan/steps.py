"""The plan: single-assignment steps over arrays whose axes are labelled by variables."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mncbn.ir.plan.circuit import Circuit, Piece
from mncbn.ir.plan.factors import Constant, Mask, Parameters, Scope, Selector
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.text import abridged, quantity
from mncbn.ir.values import Ints

#: The label of the axis that runs over cases. It comes last in a scope.
CASE = -1
#: A logarithm below this stands for minus infinity. Exponents are floats, whose sums must be exact.
LEAST_LOG = -1e12
#: An entry may lie below zero by this share of its row, so that finite differences can straddle a
#: zero. A lower one is a mistake, such as logits given for parameters.
SLACK = 0.01


class Op(enum.Enum):
    """What a step does. Those from `ADD` on work entry by entry, and serve derivatives."""

    #: Take the plan's next argument.
    INPUT = "input"
    #: Of two operands: multiply, and sum over the shared labels that the result lacks.
    #: Of one: sum over the labels that the result lacks, and repeat along those that it adds.
    CONTRACT = "contract"
    #: The same, with the maximum in place of the sum.
    MAXIMIZE = "maximize"
    #: Run the `Circuit` that is the step's source. The result is flat.
    CIRCUIT = "circuit"
    #: Take a `Piece` of an array's entries. This and the next three go by the order of the entries.
    PIECE = "piece"
    #: Put the entries of any number of operands end to end.
    JOIN = "join"
    #: Take the entries at its `Picks`.
    GATHER = "gather"
    #: Add each entry to the one at its place in its `Picks`.
    SCATTER = "scatter"
    #: Find each row's scale, as its `Top` says. It counts as a constant in derivatives.
    TOP = "top"
    #: Choose joint states for the variables that an earlier step removed, as its `Choice` says.
    CHOOSE = "choose"
    #: Take one variable's state, a `Digit`, from a joint state.
    DIGIT = "digit"
    ADD = "add"
    NEGATE = "negate"
    #: 1 / x, but 0 at 0, so that an impossible case adds nothing to a sum over cases.
    INVERT = "invert"
    LOG = "log"
    EXP = "exp"
    #: The first operand, but its `Fill` where the second is zero.
    GATE = "gate"


#: The operations that go by the order of the entries, and multiply nothing.
MOVES = (Op.PIECE, Op.JOIN, Op.GATHER, Op.SCATTER)


class Slot(NamedTuple):
    """Where an input's entries begin in one of a packed plan's operands."""

    operand: int
    start: int


class Hoisted(NamedTuple):
    """Steps of another plan, which all cases share: one as it is, or several in a `flat` array."""

    steps: tuple[int, ...]
    flat: bool = False


class Choice(NamedTuple):
    """The operands are factors, then a state for each of `given`, then any uniform number.

    With that number the choice is a draw, in proportion to the factors' product. Without, it is
    the first joint state with the largest product.
    """

    factors: int
    given: Scope
    removed: Scope


class Digit(NamedTuple):
    """The state `joint // stride % size`."""

    stride: int
    size: int


@dataclass(frozen=True, eq=False)
class Picks:
    """Positions among an array's entries."""

    index: Ints


class Top(NamedTuple):
    """The largest entry along the operand's second label, or NaN if one is clearly negative.

    A row of zeros gets 1, or NaN if `strict`. With `logs`, all these are logarithms, which
    may be rounded down to `whole` numbers.
    """

    logs: bool
    strict: bool
    whole: bool = False


class Fill(NamedTuple):
    """Zero, minus infinity or NaN."""

    value: float


#: Where an input's entries come from, or what else a step needs to know.
Source: TypeAlias = (
    Constant | Parameters | Mask | Selector | Slot | Hoisted
    | Circuit | Piece | Choice | Digit | Picks | Top | Fill | None
)  # fmt: skip


class Step(NamedTuple):
    """One array. Its operands are the numbers of earlier steps."""

    op: Op
    operands: tuple[int, ...]
    scope: Scope
    source: Source = None


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Steps, and which of them are the results. The arguments are the input steps, in order."""

    sizes: Mapping[int, int]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def take_counts(self, twin: Plan) -> None:
        """Reuse what has been counted of a plan whose steps have the same sizes, in order."""
        for key in vars(twin).keys() & {"inputs", "entries", "work"}:
            vars(self)[key] = vars(twin)[key]

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        """Return the shape of an array over `scope`."""
        return tuple(map(self.sizes.__getitem__, scope))

    def size(self, scope: Iterable[int]) -> int:
        """Count the entries of an array over `scope`."""
        return math.prod(map(self.sizes.__getitem__, scope))

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """The numbers of the input steps."""
        op = Op.INPUT
        return tuple([number for number, step in enumerate(self.steps) if step.op is op])

    @cached_property
    def entries(self) -> list[int]:
        """The size of each step's array."""
        size = self.sizes.__getitem__
        return [math.prod(map(size, step.scope)) for step in self.steps]

    @cached_property
    def work(self) -> list[int]:
        """The multiply-adds of each contraction: the joint states of its operands."""
        steps, sizes, contract, work = self.steps, self.sizes, Op.CONTRACT, []
        for (op, operands, scope, source), size in zip(steps, self.entries, strict=True):
            if not operands:
                work.append(0)
            elif op is contract:
                for label in steps[operands[0]].scope:
                    if label not in scope:  # It is summed over, so any other operand has it too.
                        size *= sizes[label]
                work.append(size)
            elif op in MOVES:
                work.append(self.size(steps[operands[0]].scope if op is Op.SCATTER else scope))
            elif isinstance(source, Choice):
                work.append(self.size((*scope, *source.removed)))
            else:
                labels = {*scope, *steps[operands[0]].scope, *steps[operands[-1]].scope}
                work.append(self.size(labels))
        return work

    @cached_property
    def flops(self) -> int:
        """The multiply-adds of one run, before stacking."""
        return sum(self.work)

    @cached_property
    def total_entries(self) -> int:
        """The entries of all steps that are not inputs."""
        return sum(self.entries) - sum(map(self.entries.__getitem__, self.inputs))

    @cached_property
    def releases(self) -> tuple[tuple[int, ...], ...]:
        """For each step, the arrays that nothing needs after it."""
        last_reads = {o: number for number, step in enumerate(self.steps) for o in step.operands}
        releases: list[tuple[int, ...]] = [()] * len(self.steps)
        for output in self.outputs:
            last_reads.pop(output, None)
        for operand, number in last_reads.items():
            releases[number] += (operand,)
        return tuple(releases)

    @cached_property
    def sliced(self) -> tuple[int, ...]:
        """The variables whose `Selector`s run through all states, while the outputs add up."""
        sources = [self.steps[number].source for number in self.inputs]
        return tuple(dict.fromkeys([s.variable for s in sources if type(s) is Selector]))

    def per_case(self, *, in_order: bool) -> list[bool]:
        """Mark the steps that evidence reaches. In a plan `in_order`, no step may run early."""
        marks: list[bool] = []
        mark = marks.__getitem__
        for step in self.steps:
            if CASE in step.scope:
                marks.append(True)
            elif operands := step.operands:
                marks.append(in_order or marks[operands[0]] or any(map(mark, operands)))
            else:
                marks.append(isinstance(step.source, (Mask, Selector)))
        return marks

    def __repr__(self) -> str:
        lines = [f"%{number} = {self._describe(step)}" for number, step in enumerate(self.steps)]
        return "\n  ".join(
            [
                f"Plan: {len(self.steps) - len(self.inputs):,} steps on {len(self.inputs):,} "
                f"inputs, {quantity(self.flops)} multiply-adds",
                *abridged(lines),
            ]
        )

    def _describe(self, step: Step) -> str:
        if not step.operands:
            return f"{step.source or 'argument'} {list(self.shape(step.scope))}"
        letters: dict[int, str] = {}
        *operands, result = (
            "".join(letters.setdefault(label, _letter(len(letters))) for label in scope)
            for scope in [*(self.steps[operand].scope for operand in step.operands), step.scope]
        )
        arguments = " ".join(f"%{operand}" for operand in step.operands)
        return f"{step.op.value} {','.join(operands)}->{result} {arguments}"


def _letter(number: int) -> str:
    return chr(ord("a") + number % 26) + "'" * (number // 26)
