"""Kernel selection: for each step, an order of axes and the array operation that computes it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mncbn.compiler.codegen.arrays.forms import KernelForm, MatrixShape, Policy
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.circuit import Circuit, Piece
from mncbn.ir.plan.factors import Constant, Scope, Selector
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.routine import (
    Apply,
    Choose,
    Cut,
    FindTop,
    Fuse,
    Join,
    Kernel,
    Lookup,
    Matmul,
    Project,
    Recall,
    Routine,
    Routines,
    RunCircuit,
    Scatter,
    Take,
    View,
)
from mncbn.ir.plan.steps import CASE, Choice, Digit, Fill, Hoisted, Op, Picks, Plan, Slot, Step, Top


def select_kernels(
    whole: PackedPlan, per_case: PackedPlan, chunk: int, once_form: Policy, case_form: Policy
) -> Routines:
    """Return the routines of `whole`, given its `per_case` part. They suit `chunk` cases."""
    # Each routine numbers its own operands from 0.
    kinds = [port.per_case for port in whole.operands]
    places = [kinds[:number].count(kind) for number, kind in enumerate(kinds)]
    plan = replace(per_case.plan, sizes={**per_case.plan.sizes, CASE: chunk})
    cases = _Selector(plan, case_form, places)
    results = [
        [cases.as_rows(n, port.per_case) for n in steps]
        for steps, port in zip(per_case.result_steps, per_case.results, strict=True)
    ]

    needed = [step for _, source in cases.hoisted for step in source.steps]
    early = PlanBuilder(whole.plan.sizes, whole.plan.steps).finish(needed)
    once, outputs = _Selector(early, once_form, places), iter(early.outputs)
    shared = [
        [
            once.view(
                n, [once.axes_of(early.steps[n].scope) if source.flat else cases.layouts[reader]]
            )
            for n in itertools.islice(outputs, len(source.steps))
        ]
        for reader, source in cases.hoisted
    ]
    sliced = {variable: plan.sizes[variable] for variable in plan.sliced}
    return Routines(once.routine(shared), cases.routine(results), sliced)


class _Selector:
    def __init__(self, plan: Plan, form_of: Policy, places: Sequence[int]) -> None:
        self.plan, self.form_of, self._places = plan, form_of, places
        #: The labels of each step's axes, in their order in memory. Those of one state have none.
        self.layouts: list[Scope] = []
        self.hoisted: list[tuple[int, Hoisted]] = []
        self._unused: set[int] = set()
        self._kernels: list[Kernel] = []
        for step in plan.steps:
            kernel, layout = self._select(step)
            self._kernels.append(kernel)
            self.layouts.append(layout)

    def routine(self, outputs: Sequence[Sequence[View]]) -> Routine:
        return Routine(tuple(self._kernels), self.plan.releases, tuple(map(tuple, outputs)))

    def _select(self, step: Step) -> tuple[Kernel, Scope]:
        """Return a step's kernel, and the labels of its result in their order in memory."""
        op, operands, scope, source = step
        kept = self.axes_of(scope)
        if op in (Op.CONTRACT, Op.MAXIMIZE):
            return self._reduction(operands, kept, op is Op.MAXIMIZE)
        match source:
            case Slot(operand, start):
                stop = start + self.plan.size(label for label in scope if label >= 0)
                return Take(self._places[operand], slice(start, stop)), kept
            case Hoisted():
                self.hoisted.append((len(self.layouts), source))
                self._unused.add(len(self.layouts))
                return Recall(len(self.hoisted) - 1), kept
            case Constant() | Selector():
                return source, kept
            case Circuit():
                return RunCircuit(source, tuple(map(self.as_rows, operands))), kept
            case Piece():
                return Cut(self.as_rows(operands[0]), slice(*source)), kept
            case Picks(index) if op is Op.GATHER:
                return Cut(self.as_rows(operands[0]), index), kept
            case Picks(index):
                rows = self.plan.size(label for label in scope if label != CASE)
                return Scatter(self.as_rows(operands[0]), index, rows), kept
            case Top():
                labels = self.plan.steps[operands[0]].scope
                groups = [self.axes_of(part) for part in (labels[:1], labels[1:2], labels[2:])]
                return FindTop(self.view(operands[0], groups), source), kept
            case Choice():
                return self._choice(operands, source), kept
            case Digit():
                return Apply(source, (self.view(operands[0], [kept]),)), kept
        if op is Op.JOIN:
            return Join(tuple(map(self.as_rows, operands))), kept
        layout = self.layouts[operands[0]]
        groups = _runs(layout, lambda label: label == CASE)
        views = tuple(self.view(operand, groups) for operand in operands)
        return Apply(source if isinstance(source, Fill) else op, views), layout

    def as_rows(self, step: int, columns: bool = True) -> View:
        """Give a step's array a row for each entry, and a column for each case or one for all."""
        labels = self.axes_of(self.plan.steps[step].scope)
        rows = tuple(label for label in labels if label != CASE)
        return self.view(step, [rows, *[(CASE,) if CASE in labels else ()] * columns])

    def _choice(self, operands: Sequence[int], choice: Choice) -> Choose:
        size, lookups = self.plan.size, []
        states = dict(zip(choice.given, operands[choice.factors :], strict=False))
        for factor in operands[: choice.factors]:
            labels = tuple(label for label in self.layouts[factor] if label != CASE)
            strides = {label: size(labels[place + 1 :]) for place, label in enumerate(labels)}
            rows = np.zeros(1, np.int32)
            for label in choice.removed:
                offsets = np.arange(size([label]), dtype=np.int32) * strides.get(label, 0)
                rows = np.add.outer(rows, offsets).ravel()
            view = self.view(factor, [labels, (CASE,) if CASE in self.layouts[factor] else ()])
            given = tuple((states[v], stride) for v, stride in strides.items() if v in states)
            lookups.append(Lookup(view, rows, given))
        drawn = len(operands) > choice.factors + len(choice.given)
        return Choose(tuple(lookups), self.view(operands[-1], [(CASE,)]) if drawn else None)

    def _reduction(
        self, operands: Sequence[int], kept: Scope, maximum: bool
    ) -> tuple[Kernel, Scope]:
        if len(operands) == 1:
            return self._projection(operands[0], kept, maximum)
        # The operand with the cases, or else the larger one, goes second and keeps its order.
        first, second = sorted(
            operands, key=lambda o: (CASE in self.layouts[o], self.plan.size(self.layouts[o]))
        )
        return self._contraction(first, second, set(kept), maximum)

    def _projection(self, operand: int, kept: Scope, maximum: bool) -> tuple[Kernel, Scope]:
        layout = self.layouts[operand]
        groups = _runs(layout, lambda label: (label in kept, label == CASE))
        axes = tuple(axis for axis, group in enumerate(groups) if group[0] not in kept)
        new = tuple(label for label in kept if label not in layout)
        copies = self.plan.size(label for label in new if label != CASE)
        kernel = Project(self.view(operand, groups), axes, maximum, copies, CASE in new)
        return kernel, new + tuple(label for label in layout if label in kept)

    def _contraction(
        self, first: int, second: int, kept: set[int], maximum: bool
    ) -> tuple[Kernel, Scope]:
        a, b = self.layouts[first], self.layouts[second]
        batch = tuple(label for label in b if label in a and label in kept)
        rows = tuple(label for label in a if label not in b)
        inner = tuple(label for label in b if label not in kept)
        columns = tuple(label for label in b if label not in a)
        size, form = self.plan.size, KernelForm.IN_PLACE
        if inner:
            runs = _runs([v for v in b if v != CASE], lambda label: (label in a, label in kept))
            run = size(runs[-1]) if inner in runs[:-1] else 0
            sizes = size(batch), size(rows), size(inner), size(columns)
            form = self.form_of(MatrixShape(*sizes, CASE in batch, CASE in inner, run))
        if form is KernelForm.MATMUL:
            stack = [batch] if batch else []
            views = (
                self.view(first, [*stack, rows, inner]),
                self.view(second, [*stack, inner, columns]),
            )
            return Matmul(*views), batch + rows + columns

        order = sorted(
            rows + b if form is KernelForm.IN_PLACE else batch + rows + inner + columns,
            key=lambda label: label == CASE,
        )
        groups = _runs(order, lambda label: (label in a, label in b, label in kept, label == CASE))
        views = (
            self.view(first, [group if group[0] in a else () for group in groups]),
            self.view(second, [group if group[0] in b else () for group in groups]),
        )
        axes = tuple(axis for axis, group in enumerate(groups) if group[0] not in kept)
        return Fuse(*views, axes, maximum), tuple(label for label in order if label in kept)

    def view(self, step: int, groups: Sequence[Scope]) -> View:
        """Arrange a step's array with one axis for each group of labels."""
        shape = tuple(map(self._extent, groups))
        wanted, layout = tuple(itertools.chain(*groups)), self.layouts[step]
        if step in self._unused:  # A hoisted value is laid out as its first reader wants it.
            self._unused.remove(step)
            layout = self.layouts[step] = wanted
        if wanted == layout:
            return View(step, (), None, shape)
        place = {label: position for position, label in enumerate(wanted)}
        # Labels that stay side by side move as one block.
        blocks = _runs(layout, lambda label: place[label] - layout.index(label))
        axes = sorted(range(len(blocks)), key=lambda block: place[blocks[block][0]])
        return View(step, tuple(map(self._extent, blocks)), tuple(axes), shape)

    def axes_of(self, scope: Scope) -> Scope:
        """Drop the labels of one state, which need no axis."""
        return tuple(label for label in scope if label == CASE or self.plan.sizes[label] != 1)

    def _extent(self, group: Scope) -> int:
        return -1 if CASE in group else self.plan.size(group)


def _runs(labels: Sequence[int], role: Callable[[int], object]) -> list[Scope]:
    return [tuple(run) for _, run in itertools.groupby(labels, role)]
