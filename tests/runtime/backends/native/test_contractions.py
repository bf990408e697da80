"""One instruction at a time against NumPy, in shapes that reach each way to lay out its loops."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mncbn.ir.plan.tape import Code
from tests.backends import needs_kernels
from tests.runtime.backends.native.tapes import NO_TERMS, contraction, kernels, shared, words

pytestmark = needs_kernels

#: The axes of `a`, `b` and `out`, and their sizes.
SHAPES = {
    "a short list": ("ir", "ir", "r", {"i": 3, "r": 16}),
    "a list in outer loops": ("ijr", "j", "ijr", {"i": 90, "j": 70, "r": 8}),
    "a transposition": ("ijk", "", "kji", {"i": 23, "j": 18, "k": 35}),
    "a transposition of joined axes": ("nijk", "", "nkij", {"n": 3, "i": 5, "j": 7, "k": 32}),
    "dot products": ("ijk", "jk", "i", {"i": 9, "j": 5, "k": 37}),
    "long sums of rows": ("ik", "i", "i", {"i": 3, "k": 9000}),
    "repeats": ("i", "j", "ijr", {"i": 6, "j": 3, "r": 21}),
    "tiles of two sizes": ("ikr", "jkr", "ijr", {"i": 7, "j": 11, "k": 5, "r": 32}),
    "tiles without a row": ("ik", "jk", "ij", {"i": 13, "j": 10, "k": 9}),
    "a row that only b has": ("ik", "kr", "ir", {"i": 9, "k": 7, "r": 48}),
    "a ragged row in stages": ("ikr", "jk", "ijr", {"i": 5, "j": 4, "k": 390, "r": 19}),
    "a sum of prime length": ("kr", "k", "r", {"k": 2053, "r": 21}),
    "a sum to one number": ("ijk", "kj", "", {"i": 30, "j": 45, "k": 14}),
    "blocks for threads": ("ikr", "kj", "ijr", {"i": 36, "j": 30, "k": 20, "r": 67}),
    "a batch for threads": ("nikr", "nkjr", "nijr", {"n": 45, "i": 6, "j": 5, "k": 9, "r": 64}),
}


def check(rng, a, b, out, sizes, dtype, isa):
    """Small whole numbers make every order of a sum exact. Gaps show a write outside `out`."""
    scopes, gap = (out, a, b), 17
    arrays = [rng.integers(0, 8, [sizes[label] for label in s]).astype(dtype) for s in scopes]
    starts = np.cumsum([gap, *(array.size + gap for array in arrays)])
    before = np.full(starts[-1], -1, dtype)
    for start, array in zip(starts, arrays, strict=False):
        before[start : start + array.size] = array.ravel()
    strides = [
        {label: step // array.itemsize for label, step in zip(s, array.strides, strict=True)}
        for s, array in zip(scopes, arrays, strict=True)
    ]
    axes = [(size, *(own.get(label, 0) for own in strides)) for label, size in sizes.items()]
    summed = "".join(label for label in sizes if label not in out)
    terms = f"{a},{b},{out}->{summed}{out}", *arrays[1:], np.ones_like(arrays[0])
    products = np.einsum(*terms).reshape(-1, arrays[0].size)
    for code, reduced in ((Code.SUM, products.sum(0)), (Code.MAX, products.max(0))):
        step = contraction(code, *map(shared, starts[:3]), axes)
        tape = kernels().load(
            words([step], shared_size=len(before)), NO_TERMS, before.itemsize, isa
        )
        found, expected = before.copy(), before.copy()
        expected[gap : gap + len(reduced)] = reduced
        kernels().prepare(tape, found, np.empty(0), 3)
        assert_array_equal(found, expected, f"{code.name} of {a},{b}->{out} with {sizes}")


@pytest.mark.parametrize("shape", SHAPES)
def test_each_layout_of_loops(shape, isa, dtype):
    check(np.random.default_rng(0), *SHAPES[shape], dtype, isa)


def test_random_contractions(isa, dtype):
    rng = np.random.default_rng(isa)
    for _ in range(150):
        sizes = {label: int(rng.choice([1, 2, 3, 4, 5, 7, 8, 16, 17, 131])) for label in "ijklmr"}
        while math.prod(sizes.values()) > 2**16:
            del sizes[next(iter(sizes))]
        homes = {label: rng.choice(["a", "b", "ab", "ao", "bo", "abo"]) for label in sizes}
        aligned = rng.random() < 0.7  # Arrays that end in the same axes have a row.
        scopes = [
            "".join(
                label
                for label in (sizes if aligned else rng.permutation(list(sizes)))
                if array in homes[label]
            )
            for array in "abo"
        ]
        check(rng, *scopes, sizes, dtype, isa)


@pytest.mark.parametrize(
    ("code", "function"),
    [
        (Code.ADD, lambda a: a + a),
        (Code.NEGATE, np.negative),
        (Code.INVERT, lambda a: np.where(a == 0, 0, 1 / a)),
        (Code.LOG, np.log),
        (Code.EXP, np.exp),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_entrywise_instructions(code, function, isa, dtype):
    values = np.arange(2 * 37, dtype=dtype) / 8
    step = [code, shared(37), shared(0), shared(0), 37]
    tape = kernels().load(words([step], shared_size=len(values)), NO_TERMS, values.itemsize, isa)
    kernels().prepare(tape, values, np.empty(0), 1)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(values[37:], function(values[:37]), 4 * np.finfo(dtype).eps)
