"""The tape: a plan as integers, which the native kernels run on a block of cases at a time.

It addresses two flat regions of numbers. `SHARED` holds the operands that all cases share, then the
constants, then what is made of them once. `SCRATCH` is one thread's arena. There an entry that
varies by case is `lanes` numbers side by side. An address is twice an offset plus its region.

The words are `lanes`, the slices, and the sizes of `SHARED` and of the arena while `once` and the
other sections run. Then come three sections, each a count of instructions and those instructions:
`once` for a set of parameters, `each` for a block and a slice, and `last` after a thread's blocks.
An instruction is a `Code`, the addresses `out`, `a` and `b`, and the words that its code lists.
*Axes* are a count, and for each a size and its strides in `out`, `a` and `b`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mncbn.ir.values import Floats, Ints

SHARED, SCRATCH = 0, 1


class Code(enum.IntEnum):
    """What an instruction does, and its further words."""

    #: A `Keep`, and axes. The products are summed over the axes that have no stride in `out`.
    SUM = 0
    MAX = enum.auto()
    #: An entry's width, whether `b` has one number to an entry, a start in `Tape.terms`, a count
    #: of groups, and for each its terms to a row and its rows. A row is its entry of `out`, and
    #: then the entries of `a` and `b` for each term.
    TERMS = enum.auto()
    #: Each of these five has a count of numbers.
    ADD = enum.auto()
    NEGATE = enum.auto()
    INVERT = enum.auto()
    LOG = enum.auto()
    EXP = enum.auto()
    #: A stride and a size: the mask of the state `slice // stride % size`.
    SELECT = enum.auto()
    #: An operand, a first row, the rows, and which member they are, of all operands that vary.
    LOAD = enum.auto()
    #: A result, a first row, the rows, and an `Output`.
    STORE = enum.auto()
    #: Whether `a` and `b` vary by case, whether to draw, the address of the uniform numbers, the
    #: axes to choose on, a count of given states, and for each its address and its one axis.
    CHOOSE = enum.auto()
    #: A stride and a size.
    DIGIT = enum.auto()
    #: A count of numbers, and a fill: 0 for zero, 1 for minus infinity, 2 for NaN.
    GATE = enum.auto()
    #: The rows, the states in each, the numbers in each state, and the three flags of a `Top`.
    TOP = enum.auto()
    #: A loop: counts of its axes, of their joint states and of its instructions, and then those.
    #: They are nests or contractions. A contraction's first axes are those of the loops around it.
    #: In place of a `Keep`, it says for how many of them `out` is made anew in each turn.
    NEST = enum.auto()


class Keep(enum.IntEnum):
    """When a contraction adds to what `out` holds."""

    NEVER = 0
    AFTER_FIRST_SLICE = enum.auto()
    AFTER_FIRST_BLOCK = enum.auto()


class Output(enum.IntEnum):
    """How a result is written."""

    PLAIN = 0
    LOG = enum.auto()
    NORMALISED = enum.auto()
    STATES = enum.auto()
    #: One column, to which each thread adds its own.
    SUM = enum.auto()


class Tape(NamedTuple):
    """The words, and what the executor must provide. Sizes count numbers."""

    words: NDArray[np.int64]
    terms: NDArray[np.uint32]
    constants: Floats
    lanes: int
    shared_size: int
    once_size: int
    arena_size: int
    #: The arenas that the memory limit has room for, and the threads to use in all.
    workers: int
    threads: int
    #: What the arenas start at a multiple of, in bytes. They may take up to twice that more.
    alignment: int = 64


@dataclass(frozen=True, eq=False)
class Sparsity:
    """What a tape may assume of the parameters' entries: which are zero, and which are equal."""

    zero: NDArray[np.bool_]
    #: For each entry, the first of its factor that has the same value.
    first: Ints

    def holds_in(self, entries: Floats) -> bool:
        """Say whether other parameters have these zeros and equalities too."""
        return not entries[self.zero].any() and np.array_equal(entries[self.first], entries)
