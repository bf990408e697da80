"""Runs a circuit in XLA as one loop, which compiles as quickly for many steps as for few."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mncbn.ir.plan.circuit import ZERO_ROW, Circuit, Level
from mncbn.ir.plan.steps import Fill, Op
from mncbn.ir.values import Ints

#: A turn of the loop takes as long as filling this many entries.
_ENTRIES_PER_TURN = 1024


def run_circuit(
    circuit: Circuit,
    operands: Sequence[Any],
    cases: int,
    numbers: Callable[[Any], Any],
    multiply: Callable[[Any, Any], Any],
    level: Callable[[Op | Fill | None, Sequence[Any]], Any],
) -> Any:
    """Return a circuit's result. Each operand has a column for each case, or one for all.

    Any pytree of arrays will do for `numbers`. `level` makes new rows of a level's operation and
    their terms, each of which is a product.
    """

    def join(*arrays: jax.Array) -> jax.Array:
        return jnp.concatenate([jnp.broadcast_to(a, (len(a), cases)) for a in arrays])

    parts = [numbers(np.arange(2.0)[:, None])]
    parts += [a if p is None else _take(a, p) for a, p in zip(operands, circuit.picks, strict=True)]
    given = jax.tree.map(join, *parts)
    if not circuit.levels:
        return given if circuit.kept is None else _take(given, circuit.kept)

    counts = np.array([len(level.starts) for level in circuit.levels])
    width = min(
        (2**power for power in range(12)),
        key=lambda width: (-(-counts // width)).sum() * (width * cases + _ENTRIES_PER_TURN),
    )
    start = sum(part.shape[0] for part in parts)
    factors, places = map(jnp.asarray, _blocks(circuit.levels, start, width))
    operations = [each.operation for each in circuit.levels]
    known = list(dict.fromkeys(operations))
    kinds = jnp.asarray(np.repeat(list(map(known.index, operations)), -(-counts // width)))

    terms = factors.shape[2] // width

    def finish(operation: Op | Fill | None, products: Any) -> Any:
        return level(operation, [products[n * width : (n + 1) * width] for n in range(terms)])

    def turn(number: jax.Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        rows, products = state
        left, right = (_take(rows, side) for side in _at(factors, number))
        # XLA:CPU shares out any other read of a large array among threads, which takes ten times
        # as long. An update in place stays on one thread, if XLA cannot see where it starts.
        products = _put(products, multiply(left, right), lax.min(_at(places, number), np.int32(0)))
        new = lax.switch(_at(kinds, number), [partial(finish, op) for op in known], products)
        return _put(rows, new, _at(places, number)), products

    # A level's last block runs over into the next level's rows, and the last into spare ones.
    def blank(length: int) -> Any:
        return jax.tree.map(lambda a: jnp.zeros_like(a, shape=(length, cases)), given)

    rows, products = _put(blank(circuit.rows + width), given, 0), blank(terms * width + 1)
    rows, _ = lax.fori_loop(0, len(places), turn, (rows, products))
    return rows[:-width] if circuit.kept is None else _take(rows, circuit.kept)


def _blocks(levels: Sequence[Level], start: int, width: int) -> tuple[Ints, Ints]:
    """Cut levels into blocks of `width` rows: their factors, and where each block goes."""
    lengths = [np.diff(starts, append=factors.shape[1]) for factors, starts, _ in levels]
    terms = max(length.max() for length in lengths)
    blocks, places = [], []
    for (factors, starts, _), length in zip(levels, lengths, strict=True):
        row = np.arange(len(starts)).repeat(length)
        padded = np.full((-(-len(starts) // width), 2, terms, width), ZERO_ROW, np.int32)
        padded[row // width, :, np.arange(len(row)) - starts[row], row % width] = factors.T
        blocks.append(padded.reshape(len(padded), 2, -1))
        places.append(start + width * np.arange(len(padded), dtype=np.int32))
        start += len(starts)
    return np.concatenate(blocks), np.concatenate(places)


def _at(table: jax.Array, number: jax.Array) -> Any:
    return lax.dynamic_index_in_dim(table, number, keepdims=False, allow_negative_indices=False)


def _put(array: Any, rows: Any, start: jax.Array | int) -> Any:
    put = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)
    return jax.tree.map(lambda a, b: put(a, b, start), array, rows)


def _take(array: Any, rows: jax.Array | Ints) -> Any:
    if isinstance(rows, np.ndarray):
        if (np.diff(rows) == 1).all():
            return array[rows[0] : rows[-1] + 1]
        rows = rows.astype(np.int32)
    return jax.tree.map(
        lambda a: a.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False), array
    )
