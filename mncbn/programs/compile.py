"""`compile`: from a network of any kind to its program."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack, overload

from mncbn.ir.errors import ModelError
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import AnyNetwork, Compilable
from mncbn.options import Choices, checked_options
from mncbn.programs.decisions import DecisionProgram
from mncbn.programs.dynamic import DynamicProgram
from mncbn.programs.static import Program


@overload
def compile(net: AnyNetwork, **options: Unpack[Choices]) -> Program: ...
@overload
def compile(net: DynamicNetwork, **options: Unpack[Choices]) -> DynamicProgram: ...
@overload
def compile(net: InfluenceDiagram, **options: Unpack[Choices]) -> DecisionProgram: ...
def compile(
    net: Compilable,
    *,
    targets: Iterable[str] | None = None,
    observed: Iterable[str] | None = None,
    dtype: str = "float64",
    backend: str = "auto",
    nat: str = "auto",
    tree: str = "auto",
    memory_limit: float | None = None,
    max_flops: float | None = None,
    max_positives: int | None = None,
) -> Program | DynamicProgram | DecisionProgram:
    """Return a `Program` for `net`. This is cheap: each kind of query is planned when first asked.

    A `DynamicNetwork` gives a `DynamicProgram`, and an `InfluenceDiagram` a `DecisionProgram`.

    Args:
        targets: The variables whose posteriors are wanted; by default all.
        observed: The variables that may carry evidence; by default all.
        dtype: "float64" or "float32", for the queries. No global JAX setting is changed.
        backend: "native", "jax", "numpy", or "auto" for whichever finishes the work soonest.
        nat: The lowering of causal models: "decausalize", "factorize", "normalize" or "auto".
        tree: The lowering of context-specific models: "transform", "leaf", "normalize" or "auto".
        memory_limit: The bytes that running a plan may take; by default half of the memory.
        max_flops: The multiply-adds that one case may take; by default 1e12.
        max_positives: For the pure functions, the most noisy-OR and noisy-MAX findings that are
            neither absent nor blank in one case. The others then cost next to nothing.

    >>> mncbn.compile(net, targets=["flu"], observed=["cough"], dtype="float32")
    <Program for 1 targets and 1 observed variables, in float32>
    """
    if not isinstance(net, Compilable):
        raise ModelError(f"compile needs a Network, not {net!r:.80}. Read a file with mncbn.load.")
    options = checked_options(
        net.variables,
        targets=targets,
        observed=observed,
        dtype=dtype,
        backend=backend,
        nat=nat,
        tree=tree,
        memory_limit=memory_limit,
        max_flops=max_flops,
        max_positives=max_positives,
    )
    if max_positives is not None and isinstance(net, DynamicNetwork | InfluenceDiagram):
        raise ModelError(
            f"max_positives serves the pure functions of a Network, not a {type(net).__name__}. "
            "Leave it out."
        )
    if isinstance(net, DynamicNetwork):
        return DynamicProgram(net, options)
    if isinstance(net, InfluenceDiagram):
        return DecisionProgram(net, options)
    return Program(net, options)
