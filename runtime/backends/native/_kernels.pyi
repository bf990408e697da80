"""The C++ extension. `ValueError` says that a tape is bad, or that arrays do not fit it."""

from typing import Any

from numpy.typing import NDArray

def instruction_sets() -> list[str]:
    """Name those that this machine has, from the narrowest to the widest."""

def load(
    words: NDArray[Any], terms: NDArray[Any], itemsize: int, isa: int, wide: bool = False, /
) -> object:
    """Check a tape and lay out its loops, for one of `instruction_sets()`."""

def prepare(
    tape: object, shared: NDArray[Any], scratch: NDArray[Any], threads: int, exponents: int = 0, /
) -> None:
    """Run the section `once`. A wide number has its exponent so many bytes after its mantissa."""

def run(
    tape: object,
    shared: NDArray[Any],
    scratch: NDArray[Any],
    operands: list[NDArray[Any]],
    mask_rows: NDArray[Any],
    results: list[NDArray[Any]],
    cases: int,
    workers: int,
    threads: int,
    exponents: int = 0,
    loop: tuple[NDArray[Any], NDArray[Any], bool] = ...,
    /,
) -> None:
    """Run the other sections. An operand of integers holds a row of states for each variable.

    A `loop` over time has two flags for each port, whether it is lagged and whether it is a carry;
    the cases of each step; and whether it runs in reverse.
    """

def count(
    bits: NDArray[Any],
    starts: NDArray[Any],
    axes: NDArray[Any],
    others: NDArray[Any],
    results: NDArray[Any],
    n_log_n: NDArray[Any] = ...,
    /,
) -> None:
    """Count the cases in each joint state of `axes`, beside each state of each of `others`.

    With `n_log_n` of every count, give for each of `others` only the log-likelihood of the last
    axis, given it and the other axes.
    """

def xla_handler() -> object | None:
    """Return the handler of XLA's custom call, if XLA's headers were there for the build."""
