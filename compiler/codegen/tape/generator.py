"""Code for the native kernels: how many cases run side by side, and then a tape."""

from __future__ import annotations

from collections.abc import Iterator

from mncbn.compiler.codegen.arrays.generators import Generated, for_numpy
from mncbn.compiler.codegen.tape.fusion import Schedule, fused
from mncbn.compiler.codegen.tape.rows import with_rows
from mncbn.compiler.codegen.tape.terms import listed_steps
from mncbn.compiler.codegen.tape.writer import TapeWriter
from mncbn.compiler.limits import Limits
from mncbn.compiler.settings import Settings
from mncbn.ir.plan.executable import Numbers, Target
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.steps import CASE
from mncbn.ir.plan.tape import Tape

#: A cache line, and the widest vector.
_LINE_BYTES = 64
#: The first instruction set whose vectors are that wide. Before it, large blocks take half.
_WHOLE_LINES = 2
#: Huge pages spread an arena evenly over the cache. They are taken if so much memory is to spare.
_HUGE_PAGE, _AMPLE = 2**21, 2**26
#: Likelihoods become an array of masks, for as many cases as fit this many bytes.
_CHUNK_BYTES = 2**26
#: A case whose arrays all fit this many bytes would not repay the time to lay them out well.
_TOO_SMALL_TO_PACK = 2**17


def for_native(packed: PackedPlan, target: Target, limits: Limits, settings: Settings) -> Generated:
    """Put cases in vector lanes if they fit the memory, and else vectorise along variables."""
    cores, itemsize = target.hardware.cores, target.itemsize
    for tape in _tapes(packed, target, limits, settings):
        room = limits.memory - (tape.shared_size + 2 * len(tape.terms)) * itemsize
        if max(tape.arena_size, tape.once_size) * itemsize <= room:
            workers = min(cores, room // max(tape.arena_size * itemsize, 1))
            if tape.lanes == 1 and tape.arena_size * itemsize > settings.most_arena_bytes:
                workers = 1
            room -= workers * tape.arena_size * itemsize
            if tape.lanes > 1 and 8 * tape.arena_size * itemsize > _HUGE_PAGE and room > _AMPLE:
                tape, room = tape._replace(alignment=_HUGE_PAGE), room - 2 * _HUGE_PAGE
            rows = sum(sum(port.sizes) for port in packed.operands if port.per_case)
            blocks = min(room, _CHUNK_BYTES) // (2 * max(rows, 1) * itemsize * tape.lanes)
            chunk = min(max(blocks, 1) * tape.lanes, settings.most_cases)
            return Generated(tape._replace(workers=workers, threads=cores), target, chunk)
    return for_numpy(packed, target.for_arrays(packed)._replace(backend="numpy"), limits, settings)


def _tapes(
    packed: PackedPlan, target: Target, limits: Limits, settings: Settings
) -> Iterator[Tape]:
    """Yield tapes, from the fastest to the smallest."""
    itemsize = target.dtype.itemsize
    line, maxima = _LINE_BYTES // itemsize, target.numbers is Numbers.SUPPORT
    if target.numbers is Numbers.WIDE and packed.plan.sliced:
        return
    if target.cases != 1 and not packed.in_order:
        sparsity = target.sparsity if target.numbers is Numbers.LINEAR else None
        listed = listed_steps(packed, sparsity) if sparsity else {}
        schedule = fused(packed, listed, max(settings.cache_bytes // _LINE_BYTES, 1))
        arena = _peak(schedule) * _LINE_BYTES
        if arena <= min(settings.most_arena_bytes, limits.memory // target.hardware.cores):
            # Each block reads all the tables, so large ones are worth more cases at a time.
            tables = sum(sum(p.sizes) for p in packed.operands if not p.per_case) * itemsize
            cache = min(max(settings.cache_bytes, tables // 2), limits.memory // 8)
            lanes = line * next((n for n in (4, 2) if n * arena <= cache), 1)
            if arena > 2 * settings.cache_bytes and target.hardware.instruction_set < _WHOLE_LINES:
                lanes //= 2
            yield TapeWriter(schedule, lanes, line, maxima=maxima).tape()
    if packed.plan.total_entries * itemsize <= _TOO_SMALL_TO_PACK:
        yield TapeWriter(Schedule(packed, {}), 1, 1, maxima=maxima, reuse=False).tape()
    yield TapeWriter(Schedule(with_rows(packed, itemsize), {}), 1, line, maxima=maxima).tape()
    yield TapeWriter(Schedule(packed, {}), 1, 1, maxima=maxima).tape()


def _peak(schedule: Schedule) -> int:
    """Count the most entries that a case has alive."""
    plan = schedule.packed.plan
    sizes = [
        n * (CASE in step.scope and bool(step.operands))
        for n, step in zip(plan.entries, plan.steps, strict=True)
    ]
    for number, terms in schedule.listed.items():
        sizes[number] = terms.entries
    for nest in schedule.nests:
        for number in nest.inside:
            sizes[number] //= plan.size(nest.labels)
    alive = peak = 0
    for size, released in zip(sizes, plan.releases, strict=True):
        peak = max(peak, alive := alive + size)
        for number in released:
            alive -= sizes[number]
    return peak
