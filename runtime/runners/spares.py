"""Large arrays in memory that earlier ones have used.

The C library hands freed pages back to the system, and to touch fresh ones takes longer than the
steps of a small network take to fill them.
"""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from mncbn.runtime.masks import Result

_LINE_BYTES = 64
#: The C library keeps smaller blocks itself, and larger ones get huge pages.
_LEAST_BYTES, _MOST_BYTES = 2**18, 2**24
#: The blocks that no array is using. A new one pushes out the oldest.
_spares = deque[Result](maxlen=8)


def empty(rows: int, columns: int, dtype: DTypeLike, order: Literal["C", "F"] = "C") -> Result:
    """As `np.empty`, for a matrix. A large one starts at a cache line."""
    size = rows * columns * np.dtype(dtype).itemsize
    if not _LEAST_BYTES <= size <= _MOST_BYTES:
        return np.empty((rows, columns), dtype, order)
    block = _block(size + _LINE_BYTES)
    # Every view refers to `flat` and not to the block, so `flat` is the last of them to go.
    flat = np.frombuffer(block.data, dtype, rows * columns, -block.ctypes.data % _LINE_BYTES)
    weakref.finalize(flat, _spares.append, block)
    return flat.reshape((rows, columns), order=order)


def _block(size: int) -> Result:
    """Take a spare block of about so many bytes, or else a fresh one."""
    with contextlib.suppress(IndexError):  # Another thread has taken the last.
        for _ in range(len(_spares)):
            if size <= len(block := _spares.pop()) <= size + size // 4:
                return block
            _spares.appendleft(block)
    return np.empty(size + size // 16, np.uint8)
