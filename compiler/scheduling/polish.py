"""Decides how much annealing a plan repays."""

from __future__ import annotations

from dataclasses import replace

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.scheduling.downward import with_beliefs
from mncbn.compiler.scheduling.refine import refine
from mncbn.ir.plan.factors import FactorGraph, Product

#: A rotation takes about as long as this many multiply-adds.
_FLOPS_PER_MOVE = 20_000
#: Annealing gains nothing from fewer rotations for each step, and little from more.
_FEWEST_MOVES_PER_STEP, _MOST_MOVES_PER_STEP = 150, 1000
#: A batch repays even the smaller gain from so few.
_FEWEST_FOR_A_BATCH = 50
#: A few seconds' worth of rotations. More are tried only if a single case would repay them.
_USUAL_MOVES = 300_000
#: Refining gains a small factor, which would not bring a plan of more multiply-adds within reach.
_PAST_HELP = 10**14
_SMALL_TABLE = 256


def polish(rough: Compilation, enough: int, most_moves: int) -> Compilation:
    """Refine a plan of sums, if it takes more than `enough` multiply-adds."""
    if rough.question.maximized or not enough < rough.flops <= _PAST_HELP:
        return rough
    steps = len(rough.upward.steps) - len(rough.upward.inputs)
    repaid = rough.flops * rough.pattern.cases // _FLOPS_PER_MOVE
    usual = max(rough.flops // _FLOPS_PER_MOVE, _USUAL_MOVES)
    moves = min(repaid, usual, _MOST_MOVES_PER_STEP * steps, most_moves)
    fewest = _FEWEST_FOR_A_BATCH if rough.pattern.thorough else _FEWEST_MOVES_PER_STEP
    # Rotations would take a full table apart again, and the lowering would not be what was asked.
    if moves < fewest * steps or _has_full_table(rough.tree.graph):
        return rough
    sweep = refine(rough.upward, moves, one_case=not rough.pattern.thorough)
    return replace(rough, upward=sweep, plan=with_beliefs(sweep, rough.scopes))


def _has_full_table(graph: FactorGraph) -> bool:
    """Say whether a compact family is normalized to a table of a size that matters."""
    return any(
        isinstance(source, Product) and source.name == "table" and graph.size(scope) > _SMALL_TABLE
        for scope, source in graph.factors
    )
