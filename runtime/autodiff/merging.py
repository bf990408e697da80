"""Finds, in the MLIR that JAX is writing, an earlier call whose work a new call can take over.

JAX asks for a value and for its gradient in two calls, and the second repeats the upward sweep of
the first. One call can give both, unless the cotangents are computed from the value. No rule of a
primitive sees both calls before they are lowered, so they are merged here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo


def replaceable(results: Sequence[Any]) -> list[Any]:
    """Return copies of a call's results for JAX to hold, so that the call itself may be erased."""
    return [stablehlo.convert(result.type, result) for result in results]


def earlier_calls(target: str, values: Sequence[Any], skipped: int) -> Iterator[Any]:
    """Yield this block's custom calls that read the first of `values`, after `skipped` others."""
    block = ir.InsertionPoint.current.block
    for use in list(values[0].uses) if values else ():
        call = use.owner.operation
        if use.operand_number != skipped or call.name != "stablehlo.custom_call":
            continue
        if call.block == block and call.attributes["call_target_name"].value == target:
            operands = list(call.operands)[skipped:]
            if operands == list(values[: len(operands)]):
                yield call


def dependents(call: Any, values: Sequence[Any]) -> set[Any] | None:
    """Return the operations of its block that wait for a call, or None if one makes a value."""
    found, waiting, given = set(), [call], set(values)
    while waiting:
        for result in waiting.pop().results:
            if result in given:
                return None
            for use in result.uses:
                reader = use.owner.operation
                while reader.block != call.block:
                    reader = reader.parent
                if reader not in found:
                    found.add(reader)
                    waiting.append(reader)
    return found


def replace(call: Any, results: Sequence[Any], readers: set[Any]) -> None:
    """Put the `results` of the latest operation in place of a call's, and its `readers` after."""
    last = results[0].owner
    for reader in [op for op in call.block.operations if op.operation in readers]:
        reader.move_after(last)
        last = reader
    for old, new in zip(call.results, results, strict=True):
        old.replace_all_uses_with(new)
    call.erase()
