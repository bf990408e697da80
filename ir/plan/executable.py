"""The executable: all that the compiler hands to the runtime. It is plain data."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.plan.packed import Loop, PackedPlan, Port
from mncbn.ir.plan.routine import Routines
from mncbn.ir.plan.tape import Sparsity, Tape

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
#: Bytes that a wide entry of an array takes, with the temporaries of the step that makes it.
_WIDE_BYTES = 48


class Numbers(enum.Enum):
    """The arithmetic that a plan runs in."""

    LINEAR = enum.auto()
    #: Logarithms, for plans that choose states. They cannot underflow.
    LOGARITHMIC = enum.auto()
    #: Each entry has an exponent of its own, so it cannot underflow either.
    WIDE = enum.auto()
    #: Zeros and ones, which tell exactly whether evidence is possible. Only the total is made.
    SUPPORT = enum.auto()
    #: Absolute values, which tell how much has cancelled. Only the total is made.
    ABSOLUTE = enum.auto()


class Hardware(NamedTuple):
    """What a backend runs on."""

    cores: int = 1
    devices: int = 1
    accelerated: bool = False
    #: The bytes that each device may allocate, if it has a memory of its own and tells its size.
    memory: int | None = None
    #: Which of the native kernels' instruction sets to use, counted from the narrowest.
    instruction_set: int = 0


class Device(NamedTuple):
    """One of JAX's devices."""

    platform: str
    id: int


class Target(NamedTuple):
    """What code is made for. In a caller's `jit`, XLA is "traced" and the kernels "called"."""

    backend: Literal["native", "numpy", "jax", "traced", "called"]
    numbers: Numbers = Numbers.LINEAR
    dtype: np.dtype[np.floating] = FLOAT64
    #: The cases of a usual call, if that is known.
    cases: int | None = None
    hardware: Hardware = Hardware()
    #: What the native kernels may assume of the parameters.
    sparsity: Sparsity | None = None
    #: For JAX, the one device to use in place of all.
    device: Device | None = None
    #: Whether traced code runs only after underflow, so that it must above all compile quickly.
    rescue: bool = False

    @property
    def itemsize(self) -> int:
        """The bytes of an entry."""
        if self.numbers is not Numbers.WIDE:
            return self.dtype.itemsize
        return 2 * self.dtype.itemsize if self.backend in ("native", "called") else _WIDE_BYTES

    def for_arrays(self, packed: PackedPlan) -> Target:
        """Return it with the numbers in which a backend of arrays takes any maxima and draws."""
        if not packed.selects or self.numbers is not Numbers.LINEAR:
            return self
        if packed.loop:  # A carry is floats or wide numbers.
            return self._replace(numbers=Numbers.WIDE, dtype=FLOAT64)
        return self._replace(numbers=Numbers.LOGARITHMIC)


class Attempt(NamedTuple):
    """Numbers to run in, and the test of whether they were large enough."""

    target: Target
    #: A case whose log P(evidence) is not above this goes on to the next attempt.
    floor: float


class Memory(NamedTuple):
    """The bytes that a run takes, and the limit that its code was made to keep."""

    fixed: int
    #: The cases run in blocks, of which at most `blocks` are under way at once.
    block_cases: int
    block_bytes: int
    blocks: int
    limit: int

    def taken_by(self, cases: int) -> int:
        """Return the bytes of a run of so many cases."""
        return self.fixed + min(-(-cases // self.block_cases), self.blocks) * self.block_bytes


@dataclass(frozen=True, eq=False, repr=False)
class Executable:
    """Code for one target, and how to feed it."""

    target: Target
    code: Routines | Tape
    operands: tuple[Port, ...]
    results: tuple[Port, ...]
    #: The shape of each result in one case.
    shapes: tuple[tuple[int, ...], ...]
    #: The most cases in one call, and how many calls may be under way at once.
    chunk: int
    threads: int
    #: Its own, and then those in larger numbers. The last one cannot underflow, and has no test.
    attempts: tuple[Attempt, ...]
    memory: Memory
    loop: Loop | None

    @cached_property
    def case_ports(self) -> list[Port]:
        """The operands that vary by case."""
        return [port for port in self.operands if port.per_case]
