"""Exact draws from the posterior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mncbn.ir.errors import TooLargeError
from mncbn.ir.networks.dynamic import checked_count
from mncbn.ir.request import Question
from mncbn.ir.text import byte_size
from mncbn.ir.values import Ints
from mncbn.planning.plans import Plans
from mncbn.queries.frames import states_frame
from mncbn.queries.impossible import impossible_case
from mncbn.runtime import host, ledger
from mncbn.runtime.backends import registry
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.executor import Shared
from mncbn.runtime.runners.ancestral import Child

if TYPE_CHECKING:
    import pandas as pd

#: A thread makes this many draws at a time, which is whole blocks of a causal model.
_CHUNK = 2**16
#: A plan is fed this many uniform numbers at a time.
_UNIFORMS = 2**18
_FEW = 8


def sample(plans: Plans, count: int, case: Evidence, seed: int) -> pd.DataFrame:
    """Draw the findings' ancestors by inference, and all other variables from their parents."""
    net, count, seed = plans.model, checked_count(count, "n"), checked_count(seed, "seed")
    # These are the types of pandas' own codes, so that the table needs no copy.
    dtypes = {name: np.min_scalar_type(-len(states) - 2) for name, states in net.variables.items()}
    needed = count * sum(dtype.itemsize for dtype in dtypes.values())
    if needed > (limit := plans.options.limits().memory):
        raise TooLargeError(
            f"{count:,} draws need {byte_size(needed)}, and memory_limit is {byte_size(limit)}. "
            "Draw fewer at a time, with a new seed for each call."
        )
    ancestors = _Ancestors(plans, case) if net.potentials or case.found() else None
    # A first variable of one state takes no share of the seed's stream, though later ones do.
    certain = [name for name in list(net.families)[:1] if len(net.variables[name]) == 1]
    settled = ancestors.names if ancestors else certain
    children = {n: Child(family) for n, family in net.families.items() if n not in settled}
    drawn = {name: np.zeros(count, dtype) for name, dtype in dtypes.items()}

    def draw(start: int) -> None:
        chunk = {name: states[start : start + _CHUNK] for name, states in drawn.items()}
        size, stream = min(_CHUNK, count - start), np.random.PCG64(seed)
        rng = np.random.Generator(stream)

        # In the seed's one stream, all the draws of a variable come before those of the next.
        @contextmanager
        def own_share(uniforms: int) -> Iterator[None]:
            stream.advance(uniforms * start)
            yield
            stream.advance(uniforms * (count - start - size))

        if ancestors:
            with own_share(ancestors.uniforms):
                ancestors.draw(chunk, size, rng)
        for name, child in children.items():
            parents = [chunk[parent] for parent in net.families[name].parents]
            with own_share(child.uniforms):
                chunk[name][:] = child.draw(parents, size, rng)

    starts = range(0, count, _CHUNK)
    with ThreadPoolExecutor(host.cores()) as pool:
        list((pool.map if starts[1:] else map)(draw, starts))
    return states_frame(drawn, net.variables)


def completed(plans: Plans, cases: Evidence, rng: np.random.Generator) -> Ints:
    """Draw the blanks of each case. Return a row of states for each variable of `cases`."""
    states, names = cases.indices.T.copy(), list(cases.variables)
    question = Question(use="draw", apart=True, drawn=tuple(names))
    incomplete = np.flatnonzero((states < 0).any(axis=0))
    # Another backend may take another plan, and the seed would give other draws.
    on_host = plans.with_options(backend="numpy")
    for part in np.split(incomplete, range(_CHUNK, len(incomplete), _CHUNK)):
        for job, among in on_host.routes(question, cases[part], general=True):
            own = cases[part[among]]
            uniforms = rng.random((len(job.packed.operands[-1].sizes), len(own)))
            backend = registry.on_host(plans.options.backend)
            _, drawn = job.run(plans.binding.shared(job), [job.masks(own), uniforms], backend)
            for name, row in zip(job.compilation.chosen, drawn, strict=True):
                blank = own.indices[:, names.index(name)] < 0
                states[names.index(name), part[among][blank]] = row[blank]
    return np.maximum(states, 0)  # A plan makes no choice for a variable of one state.


class _Ancestors:
    """Sweeps up once, and goes back through the sweep for each draw."""

    def __init__(self, plans: Plans, case: Evidence) -> None:
        # Another backend would take a thorough plan, and the seed would give other draws.
        on_host = plans.with_options(backend="numpy", dtype=np.dtype(np.float64))
        ((job, _),) = on_host.routes(Question(use="draw"), case, general=False)
        shared = Shared([plans.binding.entries(job.signature.factors), job.masks(case)])
        self._run = partial(job.run, shared, backend=registry.on_host(plans.options.backend))
        self.uniforms, self._chosen = len(job.packed.operands[-1].sizes), job.compilation.chosen
        self.names = job.compilation.tree.graph.numbers.keys()
        self._ledger = ledger.current() or ledger.Ledger()  # The threads share the memory limit.
        # These few cases also have the sweep made before threads ask for it.
        if self._run([np.zeros((self.uniforms, _FEW))])[0][0, 0] == -np.inf:
            raise impossible_case(plans, case)

    def draw(self, out: Mapping[str, Ints], count: int, rng: np.random.Generator) -> None:
        step = max(_UNIFORMS // max(self.uniforms, 1), 2**8)
        for start in range(0, count, step):
            with self._ledger.joined():
                _, states = self._run([rng.random((self.uniforms, min(step, count - start)))])
            for name, row in zip(self._chosen, states, strict=True):
                out[name][start : start + step] = row
