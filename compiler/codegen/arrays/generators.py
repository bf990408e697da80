"""Code for the backends that work on whole arrays: a chunk size, stacking, and then kernels."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from mncbn.compiler.codegen.arrays import chunks, forms, stacking_policy
from mncbn.compiler.codegen.arrays.kernels import select_kernels
from mncbn.compiler.codegen.arrays.stacking import stack
from mncbn.compiler.limits import Limits
from mncbn.compiler.settings import Settings, Stacking
from mncbn.compiler.transforms.batching import (
    per_case_part,
    with_dotted_sums,
    with_pieces_in_cases,
    without_hoisting,
)
from mncbn.ir.plan.executable import Memory, Numbers, Target
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.routine import Routines, RunCircuit
from mncbn.ir.plan.steps import CASE, Op
from mncbn.ir.plan.tape import Tape

#: A matrix product beats a broadcast sum once it uses each entry this many times. The second figure
#: is for a CPU under a caller's `jit`, where sums are slower since we cannot set XLA's options.
_REUSE, _REUSE_UNTUNED = 16, 3
#: XLA would be slow to compile more shared steps than this. Each case may repeat them instead, if
#: they take at most so many multiply-adds, or so many times those of a case.
_SHARED, _SHARED_IN_WIDE = (100, 2**13, 2), (0, 2**17, 16)
#: Every call reserves the memory of its rescue, and fresh pages would slow the usual way down.
_RESCUE_SHRINKS = 4
#: In a rescue in floats, a larger table stays shared, so that it can enter matrix products.
_LARGEST_PIECE = 2048


class Generated(NamedTuple):
    """Code, the target that it was in the end made for, and how to feed it."""

    code: Routines | Tape
    target: Target
    chunk: int
    threads: int = 1

    def memory(self, packed: PackedPlan, limit: int) -> Memory:
        """Say what running this code for `packed` takes."""
        code, target, chunk, threads = self
        size = target.itemsize
        if isinstance(code, Tape):
            fixed = (code.shared_size + code.once_size) * size + 2 * code.alignment
            return Memory(fixed, code.lanes, code.arena_size * size, code.workers, limit)
        needs = packed.footprint
        circuits = [k.circuit for k in code.per_case.kernels if isinstance(k, RunCircuit)]
        # A circuit holds its rows, and the two factors of each term.
        entries = needs.case_entries + 3 * sum(circuit.rows for circuit in circuits)
        fixed, case_bytes = needs.once_bytes(size), entries * size
        if target.backend == "numpy":
            return Memory(fixed, 1, case_bytes, chunk, limit)
        return Memory(fixed, chunk, chunk * case_bytes, threads, limit)


def for_numpy(packed: PackedPlan, target: Target, limits: Limits, settings: Settings) -> Generated:
    """Run cases side by side or, if they come singly, one at a time through circuits."""
    needs, part = packed.footprint, per_case_part(packed)
    case_bytes = needs.case_entries * target.itemsize
    room = limits.memory - needs.once_bytes(target.itemsize)
    chunk = min(chunks.chunk_size(case_bytes, room), settings.most_cases)
    if target.cases == 1 and _stackable(packed, target):
        spare = room - 2 * needs.fixed_bytes - chunk * case_bytes
        how = settings.stacking or stacking_policy.for_one_case(part.plan, spare)
        if how.largest:
            part, chunk = stack(part, how), 1
    form = _host_form(target)
    return Generated(select_kernels(packed, part, chunk, form, form), target, chunk)


def for_xla(packed: PackedPlan, target: Target, limits: Limits, settings: Settings) -> Generated:
    """Compile for one chunk size, or leave to NumPy a plan that XLA could not keep in memory."""
    if packed.loop:
        target = target._replace(hardware=target.hardware._replace(devices=1))
    needs = packed.footprint
    case_bytes = needs.case_entries * target.itemsize
    devices, share, threads, room = chunks.spread(
        case_bytes, needs.fixed_bytes, limits, target.hardware
    )
    # XLA would reorder steps and merge those that are recomputed. It also copies shared values.
    if packed.in_order or not share or 3 * needs.fixed_bytes + case_bytes > limits.memory:
        return for_numpy(packed, target._replace(backend="numpy"), limits, settings)
    if packed.sums_cases:
        packed = with_dotted_sums(packed)
    share, part = min(share, settings.most_cases), per_case_part(packed)
    if _stackable(packed, target):
        how: Stacking = settings.stacking or stacking_policy.for_xla(
            part.plan, share, room - share * case_bytes
        )
        if not target.hardware.accelerated:
            rows = stacking_policy.circuit_rows(part.plan, how)
            share = min(share, chunks.cpu_share(rows * target.itemsize))
        part = stack(part, how)
    if target.cases:
        share = chunks.even_share(-(-target.cases // devices), share)
    alone = share == 1 and not target.hardware.accelerated
    linear = forms.on_xla_alone if alone else partial(forms.on_xla, _REUSE)
    form = linear if target.numbers is Numbers.LINEAR else forms.in_place
    code = select_kernels(packed, part, share, _host_form(target), form)
    target = target._replace(hardware=target.hardware._replace(devices=devices))
    return Generated(code, target, share * devices, threads)


def for_tracing(
    packed: PackedPlan, target: Target, limits: Limits, settings: Settings
) -> Generated:
    """Loop over chunks that fit the cache, unless the batch may be spread over devices."""
    cases, hardware, wide = target.cases or 1, target.hardware, target.numbers is Numbers.WIDE
    if target.rescue and not wide:
        packed = with_pieces_in_cases(packed, _LARGEST_PIECE)
    elif _stacks_better_unhoisted(packed, *(_SHARED_IN_WIDE if wide else _SHARED)):
        packed = without_hoisting(packed)
    packed = with_dotted_sums(packed)
    part, case_bytes = per_case_part(packed), packed.footprint.case_entries * target.itemsize
    chunk = min(chunks.chunk_size(case_bytes, limits.memory), settings.most_cases)
    whole = hardware.devices > 1 or (hardware.accelerated and not (wide or target.rescue))
    if not packed.selects:
        rescue = partial(stacking_policy.for_rescue, wide=wide)
        policy = rescue if target.rescue else stacking_policy.for_xla
        how = settings.stacking or policy(part.plan, cases if whole else chunk, limits.memory)
        if how.largest:
            rows, part = stacking_policy.circuit_rows(part.plan, how), stack(part, how)
            if target.rescue:  # A circuit gains more from a long chunk than from the cache.
                rows = max(part.plan.entries) * (stacking_policy.WIDE_ROWS if wide else 1)
                rows *= _RESCUE_SHRINKS
            row_bytes = max(rows, 1) * target.dtype.itemsize
            chunk = min(chunk, chunks.chunk_size(row_bytes, limits.memory))
    chunk = cases if whole or cases < 2 * chunk else chunk
    reuse = _REUSE if hardware.accelerated else _REUSE_UNTUNED
    form = forms.one_sum if wide else partial(forms.on_xla, reuse)
    return Generated(select_kernels(packed, part, chunk, form, form), target, chunk)


def _stacks_better_unhoisted(packed: PackedPlan, steps: int, most: int, times: int) -> bool:
    """Say whether many small steps lack the cases. Only steps that have them can be stacked."""
    plan = packed.plan
    shared = [
        work
        for (op, operands, scope, _), work in zip(plan.steps, plan.work, strict=True)
        if operands and op is not Op.PIECE and CASE not in scope
    ]
    small = sum(shared) <= max(most, times * (plan.flops - sum(shared)))
    return len(shared) > steps and small and not packed.selects


def _stackable(packed: PackedPlan, target: Target) -> bool:
    return target.numbers is Numbers.LINEAR and not packed.in_order


def _host_form(target: Target) -> forms.Policy:
    plain = target.numbers not in (Numbers.LOGARITHMIC, Numbers.WIDE)
    return forms.on_numpy if plain else forms.in_place
