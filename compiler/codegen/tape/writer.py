"""Writes a packed plan out as a tape. `ir.plan.tape` has the format."""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mncbn.compiler.codegen.tape.arena import Arena
from mncbn.compiler.codegen.tape.fusion import Nest, Schedule
from mncbn.compiler.codegen.tape.terms import Listed, picked_groups
from mncbn.ir.plan.circuit import Piece
from mncbn.ir.plan.factors import Constant, Scope, Selector
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.plan.packed import Kind
from mncbn.ir.plan.steps import CASE, Choice, Digit, Fill, Op, Picks, Slot, Top
from mncbn.ir.plan.tape import SCRATCH, SHARED, Code, Keep, Output, Tape
from mncbn.ir.values import Floats, Ints

_OUTPUTS = {
    Kind.PLAIN: Output.PLAIN,
    Kind.CARRY: Output.PLAIN,
    Kind.LOG_TOTAL: Output.LOG,
    Kind.NORMALISED: Output.NORMALISED,
    Kind.STATES: Output.STATES,
}
#: Looking up a member of an enum takes as long as a call.
_CONTRACT, _MAXIMIZE, _PIECE = Op.CONTRACT, Op.MAXIMIZE, Op.PIECE
#: The steps of each section, and what they are when they run.
_ONCE, _EACH, _LAST = range(3)
#: Matrices with shorter sides would not repay turning the cases into rows.
_LEAST_SIDES = (4, 16)
#: Labels that split the cases of a block into vectors, and those into lanes.
_VECTOR, _LANE = CASE - 1, CASE - 2
#: An address, and the stride of each label.
_Array = tuple[int, Mapping[int, int]]


class TapeWriter:
    """Gives each array a place, and each step its instructions."""

    def __init__(
        self, schedule: Schedule, lanes: int, alignment: int, *, maxima: bool, reuse: bool = True
    ) -> None:
        """With `maxima`, sums become maxima too. Over zeros and ones they tell what is possible.

        Without `reuse`, every array keeps its place to the end.
        """
        packed, self._listed, self._nests = schedule
        self._packed, self._plan, self._lanes = packed, packed.plan, lanes
        self._sizes = {**packed.plan.sizes, CASE: lanes, _LANE: min(lanes, alignment)}
        self._sizes[_VECTOR] = lanes // self._sizes[_LANE]
        self._sum = Code.MAX if maxima else Code.SUM
        self._code: list[list[Sequence[int]]] = [[], [], []]
        self._terms: list[Ints] = []
        self._term_count = 0
        self._once, self._arena, self._shared = Arena(alignment), Arena(alignment), Arena(alignment)
        self._arrays: dict[int, _Array] = {}
        self._layouts: dict[Scope, tuple[dict[int, int], int]] = {}
        self._reuse = reuse
        #: The arrays that give their place back after their last use.
        self._owned: dict[int, tuple[Arena, int, int]] = {}
        self._sections = self._find_sections()
        self._constants = self._place_shared()
        self._write()

    def tape(self) -> Tape:
        """Return the tape, for one thread."""
        sizes = (self._shared.size, self._once.size, self._arena.size)
        words = [self._lanes, self._plan.size(self._plan.sliced), *sizes]
        for section in self._code:
            words.append(len(section))
            words += itertools.chain.from_iterable(section)
        terms = np.concatenate([np.zeros(0), *self._terms], None, dtype=np.uint32, casting="unsafe")
        code = np.fromiter(words, np.int64, len(words))
        return Tape(code, terms, self._constants, self._lanes, *sizes, 1, 1)

    def _find_sections(self) -> list[int]:
        """What follows a sum over the cases is linear, so it can wait for the last of them."""
        plan, in_order = self._plan, self._packed.in_order
        sections = list(map(int, plan.per_case(in_order=in_order)))
        if not in_order and self._packed.sums_cases:
            for number, step in enumerate(plan.steps):
                if sections[number] and CASE not in step.scope:
                    sections[number] = _LAST
        return sections

    def _place_shared(self) -> Floats:
        """Address the inputs that all cases share, and return the constants, which start with 1."""
        plan, ports = self._plan, self._packed.operands
        rows = [0 if p.per_case else sum(p.sizes) for p in ports]
        *starts, end = itertools.accumulate(rows, initial=0)
        self._one: _Array = (2 * end + SHARED, {})
        constants: list[Floats] = [np.ones(1)]
        places, free = dict[Constant, int](), end + 1
        for number in plan.inputs:
            _, _, scope, source = plan.steps[number]
            if isinstance(source, Constant):
                if source not in places:
                    places[source], free = free, free + source.values.size
                    constants.append(source.values)
                start = places[source]
            elif isinstance(source, Slot) and CASE not in scope:
                start = starts[source.operand] + source.start
            else:
                continue
            self._arrays[number] = (2 * start + SHARED, self._strides(scope)[0])
        self._shared.take(free)
        return np.concatenate(constants, None)

    def _write(self) -> None:
        plan, sections = self._plan, self._sections
        stores: dict[int, list[tuple[int, int, int, Output]]] = defaultdict(list)
        for result, (port, steps) in enumerate(
            zip(self._packed.results, self._packed.result_steps, strict=True)
        ):
            row, output = 0, _OUTPUTS[port.kind] if port.per_case else Output.SUM
            for number in steps:
                stores[number].append((result, row, plan.entries[number], output))
                row += plan.entries[number]

        self._kept = set(map(self._home, stores))
        self._kept.update(
            self._home(operand)
            for step, section in zip(plan.steps, sections, strict=True)
            for operand in step.operands
            if sections[operand] != section
        )
        last = [number for number, section in enumerate(sections) if section == _LAST]
        totals = self._place_totals(last, stores)
        done = self._last_uses() if self._reuse else {}
        fused = {nest.steps[0] for nest in self._nests}
        for number, step in enumerate(plan.steps):
            if number in fused and number not in self._arrays:
                self._code[_EACH].append(self._nested([], number))
            # An input is read when it is first needed.
            if sections[number] != _LAST and (step.operands or number in stores):
                array = self._array(number)
                if number in stores:
                    self._store(number, array, totals.get(number), stores[number])
            elif number in totals:
                self._add_up(number, totals[number])
            for other in done.get(number, ()):
                if sections[other] != _LAST:
                    self._release(other)
        for number in last:
            if number in totals:
                self._contract(_LAST, self._sum, self._place(number), [totals[number]])
            self._store(number, self._array(number), None, stores.get(number, ()))
            for other in done.get(number, ()):
                self._release(other)

    def _place_totals(self, last: Sequence[int], stored: Iterable[int]) -> dict[int, _Array]:
        """What adds up over blocks or slices must lie where nothing else ever does."""
        steps, sections, totals = self._plan.steps, self._sections, {}
        for number in last:
            if any(sections[operand] == _EACH for operand in steps[number].operands):
                scope, (_, row) = steps[number].scope, self._row_of(number)
                others = (label for label in scope if label not in row)
                totals[number] = self._new(self._arena, (*others, *(row or (_LANE,))))
        for number in stored:
            if sections[number] == _EACH and (self._plan.sliced or CASE not in steps[number].scope):
                totals[number] = self._new(self._arena, steps[number].scope)
        return totals

    def _row_of(self, number: int) -> tuple[int, Scope]:
        """If a sum over the cases is a large matrix product, name an operand and its own labels.

        Vectors then run along those, and not along the cases. Else each lane of one has a total.
        """
        plan, step = self._plan, self._plan.steps[number]
        scopes = [plan.steps[operand].scope for operand in step.operands]
        if self._lanes == 1 or [CASE in scope for scope in scopes] != [True, True]:
            return 0, ()
        own = [tuple(v for v in step.scope if v not in other) for other in reversed(scopes)]
        position = int(plan.size(own[1]) > plan.size(own[0]))
        large = all(map(operator.ge, sorted(map(plan.size, own)), _LEAST_SIDES))
        return position, own[position] if large else ()

    def _add_up(self, number: int, total: _Array) -> None:
        """Add a block's part to a sum over the cases."""
        operands, (position, row) = self._plan.steps[number].operands, self._row_of(number)
        arrays = [self._array(operand) for operand in operands]
        if not row:
            for _, strides in (arrays := [(address, dict(own)) for address, own in arrays]):
                if strides.pop(CASE, 0):
                    strides |= {_VECTOR: self._sizes[_LANE], _LANE: 1}
            return self._contract(_EACH, self._sum, total, arrays, Keep.AFTER_FIRST_BLOCK)
        strides, length = {}, 1
        for label in reversed([*(v for v in arrays[position][1] if v not in row), *row]):
            strides[label], length = length, length * self._sizes[label]
        turned = (2 * (start := self._arena.take(length)) + SCRATCH, strides)
        self._contract(_EACH, self._sum, turned, [arrays[position]])
        factors = [turned, arrays[1 - position]]
        self._contract(_EACH, self._sum, total, factors, Keep.AFTER_FIRST_BLOCK)
        return self._arena.give_back(start, length)

    def _last_uses(self) -> dict[int, list[int]]:
        """For each step, list the arrays that no later one reads."""
        readers = list(range(len(self._plan.steps)))
        for number, step in enumerate(self._plan.steps):
            for operand in step.operands:
                readers[self._home(operand)] = number
        done = defaultdict(list)
        for number, reader in enumerate(readers):
            done[reader].append(number)
        return done

    def _home(self, number: int) -> int:
        """Return the array whose place holds a step's entries. A piece is not copied."""
        while (step := self._plan.steps[number]).op is _PIECE:
            number = step.operands[0]
        return number

    def _store(
        self,
        number: int,
        array: _Array,
        total: _Array | None,
        stores: Iterable[tuple[int, int, int, Output]],
    ) -> None:
        if total:
            per_case = CASE in self._plan.steps[number].scope
            keep = Keep.AFTER_FIRST_SLICE if per_case else Keep.AFTER_FIRST_BLOCK
            self._contract(_EACH, self._sum, total, [array], keep)
        address = (total or array)[0]
        for store in stores:
            section = _LAST if store[-1] is Output.SUM else _EACH
            self._code[section].append((Code.STORE, address, address, address, *store))

    def _array(self, number: int) -> _Array:
        return self._arrays.get(number) or self._make(number)

    def _make(self, number: int) -> _Array:
        """Write the instructions for a step, and return its array."""
        op, operands, scope, source = self._plan.steps[number]
        arrays = []
        for operand in operands:
            arrays.append(self._arrays.get(operand) or self._make(operand))
        if op is _PIECE and isinstance(source, Piece):
            start = source.start * (self._lanes if CASE in scope else 1)
            self._arrays[number] = (arrays[0][0] + 2 * start, self._strides(scope)[0])
            return self._arrays[number]
        section, out = self._sections[number], self._place(number)
        words: Sequence[int]
        if number in self._listed:
            words = self._list(out[0], self._listed[number])
        elif op is _CONTRACT or op is _MAXIMIZE:
            self._contract(section, self._sum if op is _CONTRACT else Code.MAX, out, arrays)
            return out
        elif op is Op.JOIN:
            self._join(number, out[0], arrays)
            return out
        elif isinstance(source, Picks):
            groups = picked_groups(source.index, self._plan.entries[number], op is Op.SCATTER)
            words = self._list(out[0], Listed(operands, groups, 0), CASE in scope)
        elif isinstance(source, Top):
            rows, states = self._plan.shape(self._plan.steps[operands[0]].scope[:2])
            width = self._strides(scope)[1] // rows
            words = (Code.TOP, out[0], arrays[0][0], 0, rows, states, width, *source)
        elif isinstance(source, Slot):
            ports = self._packed.operands
            port = sum(other.per_case for other in ports[: source.operand])
            row, member = source.start, self._members[source]
            words = (Code.LOAD, out[0], 0, 0, port, row, self._plan.entries[number], member)
        elif isinstance(source, Selector):
            sliced = self._plan.sliced
            stride = self._plan.size(sliced[sliced.index(source.variable) + 1 :])
            words = (Code.SELECT, out[0], 0, 0, stride, self._sizes[source.variable])
        elif isinstance(source, Choice):
            words = self._choice(out[0], source, arrays)
        else:
            rest = [*source] if isinstance(source, Digit) else [self._strides(scope)[1]]
            if isinstance(source, Fill):
                rest.append(2 if math.isnan(source.value) else int(source.value < 0))
            words = (Code[op.name], out[0], arrays[0][0], arrays[-1][0], *rest)
        self._code[section].append(words)
        return out

    def _nested(self, around: Sequence[Nest], number: int) -> list[int]:
        """Return the words of a step within some nests, or of the next nest that starts with it."""
        for nest in self._nests:
            if nest.steps[0] == number and nest not in around:
                inner = [*around, nest]
                body = [self._nested(inner, n) for n in nest.steps if n not in self._arrays]
                words = (Code.NEST, 0, 0, 0, len(nest.labels), self._plan.size(nest.labels))
                return [*words, len(body), *itertools.chain.from_iterable(body)]
        op, operands, _, _ = self._plan.steps[number]
        labels = tuple(label for nest in around for label in nest.labels)
        anew = tuple(label for nest in around if number in nest.inside for label in nest.labels)
        code, arrays = self._sum if op is Op.CONTRACT else Code.MAX, [*map(self._array, operands)]
        return self._contraction(code, self._place(number, anew), arrays, len(anew), labels)

    @cached_property
    def _members(self) -> dict[Slot, int]:
        slots = (
            Slot(operand, start)
            for operand, port in enumerate(self._packed.operands)
            if port.per_case
            for start in itertools.accumulate(port.sizes[:-1], initial=0)
            if port.sizes
        )
        return {slot: member for member, slot in enumerate(slots)}

    def _contract(
        self,
        section: int,
        code: Code,
        out: _Array,
        arrays: Sequence[_Array],
        keep: Keep = Keep.NEVER,
    ) -> None:
        self._code[section].append(self._contraction(code, out, arrays, keep))

    def _contraction(
        self, code: Code, out: _Array, arrays: Sequence[_Array], keep: int, first: Scope = ()
    ) -> list[int]:
        (a, left), (b, right) = arrays[0], arrays[1] if len(arrays) > 1 else self._one
        address, own = out
        labels, sizes = {**left, **right, **own}, self._sizes
        if first:
            labels = dict.fromkeys(first, 0) | labels
        words = [code, address, a, b, keep, len(labels)]
        for label in labels:
            words += (sizes[label], own.get(label, 0), left.get(label, 0), right.get(label, 0))
        return words

    def _join(self, number: int, out: int, arrays: Sequence[_Array]) -> None:
        """Write several arrays end to end."""
        _, operands, scope, _ = self._plan.steps[number]
        width, code = self._lanes if CASE in scope else 1, self._code[self._sections[number]]
        for (address, _), part in zip(arrays, operands, strict=True):
            length = self._plan.entries[part] * width
            one_axis = (1, length, 1, 1, 0)
            code.append((Code.SUM, out, address, self._one[0], Keep.NEVER, *one_axis))
            out += 2 * length

    def _list(self, out: int, listed: Listed, per_case: bool = True) -> list[int]:
        first, *second = listed.operands
        b = self._arrays[second[0]] if second else self._one
        width = self._lanes if per_case else 1
        words = [Code.TERMS, out, self._arrays[first][0], b[0], width, CASE not in b[1]]
        words += (self._term_count, len(listed.groups))
        for group in listed.groups:
            words += (group.shape[1] // 2, len(group))
            self._terms.append(group)
            self._term_count += group.size
        return words

    def _choice(self, out: int, choice: Choice, arrays: Sequence[_Array]) -> list[int]:
        (a, left), (b, right) = arrays[0], arrays[1] if choice.factors > 1 else self._one
        states = [address for address, _ in arrays[choice.factors :]]

        def axis(label: int) -> tuple[int, ...]:
            return self._sizes[label], 0, left.get(label, 0), right.get(label, 0)

        drawn = len(states) > len(choice.given)
        words = [
            Code.CHOOSE,
            out,
            a,
            b,
            CASE in left,
            CASE in right,
            drawn,
            states[-1] if drawn else 0,
        ]
        words += (len(choice.removed), *(word for label in choice.removed for word in axis(label)))
        words.append(len(choice.given))
        for address, label in zip(states, choice.given, strict=False):
            words += (address, *axis(label))
        return words

    def _strides(self, scope: Scope) -> tuple[dict[int, int], int]:
        """Return the strides of an array, in which the cases come last, and its length."""
        if scope not in self._layouts:
            cased = self._lanes > 1 and CASE in scope
            strides, length = ({CASE: 1}, self._lanes) if cased else ({}, 1)
            for label in reversed(scope):
                if label != CASE and (size := self._sizes[label]) > 1:
                    strides[label], length = length, length * size
            self._layouts[scope] = strides, length
        return self._layouts[scope]

    def _new(self, arena: Arena, scope: Scope) -> _Array:
        strides, length = self._strides(scope)
        return 2 * arena.take(length) + SCRATCH, strides

    def _place(self, number: int, without: Scope = ()) -> _Array:
        scope = self._plan.steps[number].scope
        if without:
            scope = tuple(label for label in scope if label not in without)
        strides, length = self._strides(scope)
        if number in self._listed:
            length = self._listed[number].entries * self._lanes
        if self._sections[number] == _ONCE and number in self._kept:
            address = 2 * self._shared.take(length) + SHARED
        else:
            arena = self._once if self._sections[number] == _ONCE else self._arena
            self._owned[number] = (arena, start := arena.take(length), length)
            address = 2 * start + SCRATCH
        self._arrays[number] = (address, strides)
        return address, strides

    def _release(self, number: int) -> None:
        if number in self._owned:
            arena, start, length = self._owned.pop(number)
            arena.give_back(start, length)
