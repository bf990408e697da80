"""Packs a plan as a pure function of a caller's own arrays.

Normalising the parameters, scaling the masks and dividing by P(evidence) are steps of the plan. So
they are differentiated with it, and rescued from underflow with it. Arrays of one width form one
operand, so these steps are few however many variables there are.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.model import Model
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.circuit import Piece
from mncbn.ir.plan.factors import Constant, Mask, Parameters, Scope
from mncbn.ir.plan.packed import Kind, PackedPlan, Port
from mncbn.ir.plan.steps import Op, Picks, Plan, Slot, Source, Step, Top

Role: TypeAlias = Literal["params", "masks", "spreads", "carry"]
#: What a function gives: the log of the plan's total, or its beliefs as posteriors or their logs.
Answer: TypeAlias = Literal["log total", "posteriors", "log posteriors"]
#: A packed plan, and the arrays that its operands hold, in order.
Packed: TypeAlias = tuple[PackedPlan, list["Argument"]]

#: What an operand's rows are. All the entries of a potential are one row.
_Rows: TypeAlias = Literal["distributions", "masks", "potentials"]

_ZERO_AND_ONE = Constant.of("0 and 1", np.arange(2.0))


class Argument(NamedTuple):
    """One of the caller's arrays."""

    role: Role
    name: str


def pack_pure(
    plan: Plan,
    model: Model,
    logs: Collection[Argument],
    answer: Answer,
    apart: Collection[Argument] = (),
) -> Packed:
    """Return a plan for one case.

    The arguments in `logs` come as logarithms. Each potential comes with its `Scaling.spread`.
    Those in `apart` share no operand with the others, and so can be batched without them.
    """
    writer, moved = PureWriter(plan, model, logs, apart=apart), list[int]()
    for step in plan.steps:
        moved.append(writer.copy(step, moved))
    total, *beliefs = (moved[number] for number in plan.outputs)
    arrays = tuple(plan.shape(writer.scope(belief)) for belief in beliefs) or ((),)
    if answer == "log total":
        result = writer.log_total(total, any(step.op is Op.MAXIMIZE for step in plan.steps))
        return writer.packed(total, result, arrays)
    joints, as_logs = writer.join(beliefs), answer == "log posteriors"
    result = writer.posteriors(joints, total, as_logs=as_logs)
    # A logarithm shows even the smallest joint, so each of them must be free of underflow.
    return writer.packed(joints if as_logs else total, result, arrays)


def pack_masks(sizes: Sequence[int]) -> PackedPlan:
    """Return a plan that makes masks of the positions of states, in variables of these `sizes`.

    A position of -1 gives ones, and one out of range gives NaN.
    """
    builder, owners = PlanBuilder({}), Picks(np.repeat(np.arange(len(sizes)), sizes))
    variables, states = (builder.label(len(sizes)),), (builder.label(sum(sizes)),)
    positions = builder.input(variables, Slot(0, 0))
    found = builder.append(Step(Op.GATHER, (positions,), states, owners))
    own = Constant.of("minus each state", -np.concatenate(list(map(np.arange, sizes)), dtype=float))
    ones = builder.input(states, Constant.of("ones", np.ones(sum(sizes))))
    # This is zero for the state that was found, and for all states if none was.
    gaps = [builder.apply(Op.ADD, found, other) for other in (builder.input(states, own), ones)]
    ruled_out = builder.gate(ones, builder.contract(gaps[0], gaps[1], states), 0.0)
    masks = builder.apply(Op.ADD, ones, builder.apply(Op.NEGATE, ruled_out))
    left = builder.append(Step(Op.SCATTER, (masks,), variables, owners))
    masks = builder.gate(masks, builder.append(Step(Op.GATHER, (left,), states, owners)), math.nan)
    return PackedPlan(
        builder.whole([builder.ones(), masks]),
        (Port((len(sizes),), arrays=((len(sizes),),)),),
        (Port((1,), kind=Kind.LOG_TOTAL), Port((sum(sizes),), arrays=tuple((n,) for n in sizes))),
    )


class PureWriter(PlanBuilder):
    """Writes the steps that stand before and after a plan's own."""

    def __init__(
        self,
        plan: Plan,
        model: Model,
        logs: Collection[Argument],
        mask_rows: tuple[int, ...] = (),
        apart: Collection[Argument] = (),
    ) -> None:
        """Take the parameters and the masks that a plan reads. Masks may have a leading axis."""
        super().__init__(plan.sizes)
        self._ports: list[Port] = []
        self._arguments: list[Argument] = []
        #: The array that holds an argument once it is ready, or a factor that is picked from one.
        self._homes: dict[Argument | Parameters, tuple[int, int]] = {}
        self._pieces: dict[tuple[Source, Scope, int], int] = {}
        #: What masks and potentials were divided by, and whether that is a logarithm.
        self._mask_tops: list[tuple[int, bool]] = []
        #: The same for distributions, whose scale is not put back.
        self._row_tops: list[int] = []

        inputs = dict.fromkeys((plan.steps[n].source, plan.steps[n].scope) for n in plan.inputs)
        groups: dict[tuple[_Rows, int, bool, bool], dict[Argument, tuple[int, ...]]] = {}
        for source, _ in inputs:
            if isinstance(source, Parameters):
                argument = Argument("params", source.family)
                shape = model.params[source.family].shape
            elif type(source) is Mask:
                argument = Argument("masks", source.variable)
                shape = (*mask_rows, len(model.variables[source.variable]))
            else:
                continue
            kind: _Rows = "masks" if isinstance(source, Mask) else "distributions"
            width = shape[-1] if shape else 1
            if kind != "masks" and argument.name in model.potentials:
                kind, width = "potentials", math.prod(shape)
            if math.prod(shape):  # A cause of one state has no rows.
                key = (kind, width, argument in logs, argument in apart)
                groups.setdefault(key, {})[argument] = shape
        for (kind, width, as_logs, _), shapes in groups.items():
            self._take(kind, width, as_logs, shapes)
        factors = [source for source, _ in inputs if isinstance(source, Parameters)]
        for side in (False, True):
            own = [f for f in factors if (Argument("params", f.family) in apart) == side]
            self._pick(own, model)

    def _take(
        self, kind: _Rows, width: int, as_logs: bool, shapes: Mapping[Argument, tuple[int, ...]]
    ) -> None:
        """Add an operand. Its rows of `width` entries are scaled to at most 1, or normalised."""
        sizes, normalised = list(map(math.prod, shapes.values())), kind == "distributions"
        rows = (self.label(sum(sizes) // width),)
        scope = (*rows, self.label(width))
        value = self._operand(scope, shapes, idle=int(normalised and not as_logs))
        top = self.append(Step(Op.TOP, (value,), rows, Top(as_logs, strict=normalised)))
        self._row_tops.append(top) if normalised else self._mask_tops.append((top, as_logs))
        if as_logs:
            value = self.apply(Op.ADD, value, self.project(self.apply(Op.NEGATE, top), scope))
            value = self.apply(Op.EXP, value)
        else:
            value = self.contract(value, self.apply(Op.INVERT, top), scope)
        if normalised:
            value = self.contract(value, self.apply(Op.INVERT, self.project(value, rows)), scope)
        elif kind == "potentials":
            spreads = self._operand(rows, {Argument("spreads", n): (1,) for _, n in shapes}, idle=1)
            value = self.contract(value, self.apply(Op.INVERT, spreads), scope)
        for argument, start in zip(shapes, np.cumsum([0, *sizes]).tolist(), strict=False):
            self._homes[argument] = (value, start)

    def _pick(self, factors: Sequence[Parameters], model: Model) -> None:
        """Gather, in one step, the factors that are not simply all of a family's rows."""
        whole = [factor.family for factor in factors if factor.index is None]
        if not (picked := [factor for factor in factors if factor.index is not None]):
            return
        layout = ParameterLayout.of(model.params, (factor.family for factor in picked))
        assert set(whole).isdisjoint(layout.spans)
        parts = [
            self._piece(Argument("params", name), (self.label(span.stop - span.start),))
            for name, span in layout.spans.items()
            if span.stop > span.start
        ]
        entries = self.join([*parts, self.input((self.label(2),), _ZERO_AND_ONE)])
        index, start = layout.index(picked), 0
        gathered = self.append(Step(Op.GATHER, (entries,), (self.label(len(index)),), Picks(index)))
        for factor in picked:
            self._homes[factor] = (gathered, start)
            start += np.asarray(factor.index).size

    def copy(self, step: Step, moved: Sequence[int], mask_row: int = 0) -> int:
        """Add one of the plan's own steps. `moved` has the copies of the earlier ones."""
        op, operands, scope, source = step
        key: Argument | Parameters
        if isinstance(source, Mask):
            key, row = Argument("masks", source.variable), mask_row
        elif isinstance(source, Parameters):
            key, row = Argument("params", source.family) if source.index is None else source, 0
        else:
            return self.append(Step(op, tuple([moved[o] for o in operands]), scope, source))
        if (source, scope, row) not in self._pieces:
            self._pieces[source, scope, row] = self._piece(key, scope, row)
        return self._pieces[source, scope, row]

    def log_total(self, total: int, maximised: bool) -> int:
        """Return the log of the total, with the masks' scales put back."""
        result = self.with_scales(self.gate(self.apply(Op.LOG, total), total, -math.inf))
        for top in self._row_tops if maximised else ():  # A maximum could lose a bad row's NaN.
            nothing = self.apply(Op.ADD, top, self.apply(Op.NEGATE, top))
            result = self.apply(Op.ADD, result, self.project(nothing, ()))
        return result

    def posteriors(self, joints: int, total: int, *, as_logs: bool) -> int:
        """Return the posteriors, which are NaN if the total is zero."""
        scope = self.scope(joints)
        result = self.contract(joints, self.apply(Op.INVERT, total), scope)
        if as_logs:
            result = self.gate(self.apply(Op.LOG, result), result, -math.inf)
        return self.gate(result, self.project(total, scope), math.nan)

    def packed(self, guard: int, result: int, arrays: tuple[tuple[int, ...], ...]) -> Packed:
        """Finish the plan. `result` holds `arrays`, and is free of underflow if `guard` is."""
        results = (
            Port((self.size(guard),), kind=Kind.LOG_TOTAL),
            Port((self.size(result),), arrays=arrays),
        )
        plan = self.finish([guard, result], keep_inputs=True)
        return PackedPlan(plan, (*self._ports,), results), self._arguments

    def with_scales(self, log: int) -> int:
        """Add the log of all that the masks were divided by."""
        for top, as_logs in self._mask_tops:
            scale = top if as_logs else self.apply(Op.LOG, top)
            log = self.apply(Op.ADD, log, self.project(scale, ()))
        return log

    def _operand(self, scope: Scope, shapes: Mapping[Argument, tuple[int, ...]], idle: int) -> int:
        value = self.input(scope, Slot(len(self._ports), 0))
        self._ports.append(Port((self.size(value),), arrays=tuple(shapes.values()), idle=idle))
        self._arguments += shapes
        return value

    def _piece(self, key: Argument | Parameters, scope: Scope, row: int = 0) -> int:
        array, start = self._homes[key]
        size = math.prod(map(self.sizes.__getitem__, scope))
        start += row * size
        return self.append(Step(Op.PIECE, (array,), scope, Piece(start, start + size)))
