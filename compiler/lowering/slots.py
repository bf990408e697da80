"""A slot stands for whichever positive noisy-MAX finding a case puts in it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mncbn.compiler.lowering.segment import Segment
from mncbn.ir.family import CausalFamily
from mncbn.ir.plan.factors import Constant, Factor, Product

#: A slot's states: weaker than those that were found, among them, or stronger.
SLOT_STATES = ("below", "within", "beyond")

_MAX = Constant.of("dual", np.eye(2)[np.maximum.outer([0, 1], [0, 1])])
_NOT_BEYOND = Constant.of("not beyond", np.eye(2, 3))


class SlotFamily(CausalFamily):
    """A leaky noisy-MAX over `SLOT_STATES`, whose finding always rules out the last of them.

    Every state of each cause has a row.
    """


def slot(family: SlotFamily, segment: Segment) -> None:
    """Chain the causes in order. No draw may go beyond, so two states are enough for each node."""
    leak = node = segment.auxiliary("leak", 2)
    for number, (parent, rows) in enumerate(zip(segment.parents, family.draws, strict=True)):
        before, node = node, segment.auxiliary(f"dual{number}", 2)
        draw = segment.auxiliary(f"draw{number}", 2)
        drawn = Factor((parent, draw), segment.source(segment.index[list(rows), :2]))
        link = Product("link", (drawn, Factor((before, draw, node), _MAX)))
        segment.factors.append(Factor((parent, before, node), link))
    segment.parameters((leak,), segment.index[-1, :2])
    segment.factors.append(Factor((node, segment.child), _NOT_BEYOND))


def in_pairs(chains: Sequence[Sequence[Factor]]) -> Iterator[Factor]:
    """Yield the factors of slots, with one link for two slots that begin with the same causes.

    The sweep then makes half as many large arrays, in as many multiply-adds.
    """
    odd = len(chains) % 2
    yield from itertools.chain(*chains[:odd])
    for first, second in zip(chains[odd::2], chains[odd + 1 :: 2], strict=True):
        links = list(zip(first[:-2], second, strict=False))
        if any(a.scope[0] != b.scope[0] for a, b in links):
            links = []
        for a, b in links:
            yield Factor((*a.scope, *b.scope[1:]), Product("link", (a, b)))
        yield from (*second[len(links) :], *first[len(links) :])
