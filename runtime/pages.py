"""Memory for the arrays of a run. A small network fills it faster than the system maps it."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from mncbn.runtime.masks import Result

_LINE_BYTES = 64
#: A shorter row is not worth padding.
_LONG_ROW = 1024
#: glibc always hands a larger block back to the system.
_MOST_KEPT = 2**25 - 2**16


def expect(size: int) -> None:
    """Have the allocator keep about so many bytes from call to call, as fresh pages are slow.

    glibc keeps up to twice the largest block that has been freed. This one is never touched.
    """
    np.empty(min(size, _MOST_KEPT), np.uint8)


def aligned(size: int, alignment: int = _LINE_BYTES) -> Result:
    """Return so many bytes, from the start of a cache line or of some other unit."""
    memory = np.empty(size + alignment, np.uint8)
    return memory[-memory.ctypes.data % alignment :][:size]


def matrix(rows: int, columns: int, dtype: DTypeLike, order: Literal["C", "F"]) -> Result:
    """As `np.empty`, but long rows start at cache lines.

    They are an odd number of lines apart, so that they do not crowd each other out of the cache.
    """
    if columns < _LONG_ROW or order == "F":
        return np.empty((rows, columns), dtype, order)
    itemsize = np.dtype(dtype).itemsize
    stride = (columns * itemsize // _LINE_BYTES + 1 | 1) * _LINE_BYTES
    return np.ndarray((rows, columns), dtype, aligned(rows * stride), strides=(stride, itemsize))
