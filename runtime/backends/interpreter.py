"""The one loop that runs every routine, in whatever arithmetic it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mncbn.ir.cancellation import checkpoint
from mncbn.ir.plan import routine as kernels
from mncbn.ir.plan.factors import Constant, Selector
from mncbn.ir.plan.steps import Digit, Fill, Op
from mncbn.ir.values import FrozenDict
from mncbn.runtime.arithmetic.base import Arithmetic


def run(
    routine: kernels.Routine,
    arithmetic: Arithmetic,
    operands: Sequence[Any],
    shared: Sequence[Any] = (),
    cases: int = 1,
    selected: Mapping[int, Any] = FrozenDict(),
) -> list[Any]:
    """Return the outputs, or None for one without members. `shared` is what ran once."""
    arrays: list[Any] = []
    for kernel, released in zip(routine.kernels, routine.releases, strict=True):
        checkpoint()
        match kernel:
            case kernels.Fuse(a, b, axes, maximum):
                array = arithmetic.fuse(a.of(arrays), b.of(arrays), axes, maximum)
            case kernels.Matmul(a, b):
                array = arithmetic.matmul(a.of(arrays), b.of(arrays))
            case kernels.Recall(number):
                array = shared[number]
            case kernels.Take(operand, rows):
                array = operands[operand][rows]
            case kernels.Project(a, axes, maximum, copies, for_each_case):
                copies *= cases if for_each_case else 1
                array = arithmetic.repeat(arithmetic.project(a.of(arrays), axes, maximum), copies)
            case kernels.Cut(a, picked):
                array = a.of(arrays)[picked]
            case kernels.Join(views):
                array = arithmetic.join([view.of(arrays) for view in views])
            case kernels.Scatter(a, index, length):
                array = arithmetic.scatter(a.of(arrays), index, length)
            case kernels.Apply(Fill(fill), (a, key)):
                array = arithmetic.gate(a.of(arrays), key.of(arrays), fill)
            case kernels.FindTop(a, how):
                array = arithmetic.top(a.of(arrays), how)
            case kernels.RunCircuit(circuit, views):
                array = arithmetic.circuit(circuit, [view.of(arrays) for view in views], cases)
            case kernels.Apply(Op() as op, views):
                array = arithmetic.apply(op, *[view.of(arrays) for view in views])
            case kernels.Choose(factors, uniform):
                terms = [
                    (a.of(arrays), rows, sum(arrays[n].reshape(-1) * s for n, s in strides))
                    for a, rows, strides in factors
                ]
                array = arithmetic.choose(terms, uniform and uniform.of(arrays), cases)
            case kernels.Apply(Digit(stride, size), (a,)):
                array = a.of(arrays) // stride % size
            case Selector(variable):
                array = selected[variable]
            case Constant():
                array = arithmetic.numbers(kernel.values)
        arrays.append(array)
        for step in released:
            arrays[step] = None
    joined = ([view.of(arrays) for view in views] for views in routine.outputs)
    return [arithmetic.join(parts) if parts[1:] else next(iter(parts), None) for parts in joined]
