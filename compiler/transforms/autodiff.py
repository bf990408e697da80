"""Derivatives of plans, which are plans again."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.circuit import Piece
from mncbn.ir.plan.steps import CASE, MOVES, Op, Step

_TRANSPOSES = {Op.JOIN: Op.PIECE, Op.GATHER: Op.SCATTER, Op.SCATTER: Op.GATHER}


def dependents(builder: PlanBuilder, sources: Collection[int]) -> set[int]:
    """Return `sources` and every value that is computed from them."""
    reached = set(sources)
    for number, step in enumerate(builder.steps):
        if not reached.isdisjoint(step.operands):
            reached.add(number)
    return reached


def push_forward(builder: PlanBuilder, seeds: Mapping[int, int], end: int) -> dict[int, int]:
    """Given the tangents of some inputs, add those of the steps before `end` that they reach."""
    tangents = dict(seeds)
    for number, step in enumerate(builder.steps[:end]):
        op, operands, scope, _ = step
        if op is Op.TOP or tangents.keys().isdisjoint(operands[:1] if op is Op.GATE else operands):
            continue
        if op in MOVES:
            parts = [
                tangents[o] if o in tangents else builder.zeros(builder.scope(o)) for o in operands
            ]
            tangents[number] = builder.append(step._replace(operands=tuple(parts)))
            continue
        if op is Op.GATE:
            tangents[number] = builder.gate(tangents[operands[0]], operands[1], 0.0)
            continue
        terms = []
        for position, operand in enumerate(operands):
            if operand not in tangents:
                continue
            term = tangents[operand]
            if op is Op.CONTRACT and len(operands) == 2:
                term = builder.contract(term, operands[1 - position], scope)
            elif op is Op.NEGATE:
                term = builder.apply(Op.NEGATE, term)
            elif op is Op.EXP:
                term = builder.contract(term, number, scope)
            elif op is Op.LOG:
                term = builder.contract(term, builder.apply(Op.INVERT, operand), scope)
            elif op is Op.INVERT:
                # One factor at a time: the square of 1 / P(evidence) may overflow.
                term = builder.contract(builder.contract(term, number, scope), number, scope)
                term = builder.apply(Op.NEGATE, term)
            terms.append(builder.project(term, scope))
        tangents[number] = terms[0] if len(terms) == 1 else builder.apply(Op.ADD, *terms)
    return tangents


def pull_back(
    builder: PlanBuilder,
    seeds: Collection[tuple[int, int]],
    active: Collection[int],
    visit: Callable[[int, int], None] = lambda value, adjoint: None,
    alike: Mapping[tuple[int, int], int] | None = None,
) -> dict[int, int]:
    """Given pairs of a value and its adjoint, add the adjoints of the `active` values before them.

    On the way, each step must be linear in each active operand. An upward sweep is, and its
    adjoints are the downward messages. `visit` sees each value with its finished adjoint.
    `alike` is what `repeated_reads` gives.
    """
    adjoints: dict[int, int] = {}
    #: The adjoints of each value's pieces, by where they start.
    pieces: dict[int, dict[int, int]] = {}
    #: For each value that many like steps read, their adjoints and their other operands.
    pairs: dict[int, dict[int, list[tuple[int, int]]]] = {}

    def credit(value: int, term: int) -> None:
        known = adjoints.get(value)
        adjoints[value] = term if known is None else builder.apply(Op.ADD, known, term)

    for value, adjoint in seeds:
        credit(value, builder.project(adjoint, builder.scope(value)))
    for number in range(max(adjoints, default=-1), -1, -1):
        if number in pieces:
            credit(number, _pieced_together(builder, pieces[number], number))
        for group in pairs[number].values() if number in pairs else ():
            credit(number, builder.contract(*_stacked(builder, group), builder.scope(number)))
        if number not in adjoints:
            continue
        visit(number, adjoints[number])
        (op, operands, _, source), start = builder.steps[number], 0
        for position, operand in enumerate(operands):
            term, scope = adjoints[number], builder.steps[operand].scope
            if op is Op.JOIN:
                source = Piece(start, start := start + builder.size(operand))
            if operand not in active:
                continue
            if alike and (first := alike.get((number, position))) is not None:
                group = pairs.setdefault(operand, {}).setdefault(first, [])
                group.append((term, operands[1 - position]))
            elif op is Op.CONTRACT and len(operands) == 2:
                credit(operand, builder.contract(term, operands[1 - position], scope))
            elif op is Op.PIECE and isinstance(source, Piece):
                pieces.setdefault(operand, {})[source.start] = term
            elif op in _TRANSPOSES:
                credit(operand, builder.append(Step(_TRANSPOSES[op], (term,), scope, source)))
            elif op is Op.GATE:
                credit(operand, builder.gate(term, operands[1], 0.0))
            else:
                term = builder.apply(Op.NEGATE, term) if op is Op.NEGATE else term
                credit(operand, builder.project(term, scope))
    return adjoints


def repeated_reads(builder: PlanBuilder, active: Collection[int]) -> dict[tuple[int, int], int]:
    """Find the products that read one large table in one way, as the steps in time do.

    Its adjoint is then one matrix product, and not a sum of outer products. For each such step and
    the table's position in it, return the first of those steps.
    """
    groups = defaultdict(list)
    for number, (op, operands, scope, _) in enumerate(builder.steps):
        for position in (0, 1) if op is Op.CONTRACT and len(operands) == 2 else ():
            if operands[position] in active:
                other = builder.scope(operands[1 - position])
                groups[operands[position], other, scope].append((number, position))
    found = {}
    for (table, other, scope), group in groups.items():
        if len(group) > 2:
            sizes = (math.prod(map(builder.sizes.__getitem__, own)) for own in (other, scope))
            if builder.size(table) >= sum(sizes):
                found.update(dict.fromkeys(group, group[0][0]))
    return found


def _stacked(builder: PlanBuilder, pairs: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Stack the first of each pair, and the second, along one new axis."""
    label = builder.label(len(pairs))
    first, second = (
        builder.append(Step(Op.JOIN, values, (label, *builder.scope(values[0]))))
        for values in zip(*pairs, strict=True)
    )
    return first, second


def _pieced_together(builder: PlanBuilder, pieces: Mapping[int, int], like: int) -> int:
    """Join pieces that do not overlap, with zeros between them, in the shape of a value."""
    scope, parts, end = builder.scope(like), [], 0
    for start in [*sorted(pieces), builder.size(like)]:
        assert start >= end
        if start > end:
            parts.append(builder.zeros((builder.label(start - end), *[CASE] * (CASE in scope))))
        if start in pieces:
            parts.append(pieces[start])
            end = start + builder.size(pieces[start])
    return builder.append(Step(Op.JOIN, tuple(parts), scope))
