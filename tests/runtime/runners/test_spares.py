"""Memory is used again only once no view of it is left."""

import numpy as np

from mncbn.runtime.runners import spares


def test_a_view_keeps_its_memory_and_the_last_one_gives_it_back():
    view = spares.empty(3, 54_321, float)[1:].T[5]
    address = view.ctypes.data
    others = [spares.empty(3, 54_321, float) for _ in range(10)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert spares.empty(3, 54_321, float)[1:].T[5].ctypes.data == address
