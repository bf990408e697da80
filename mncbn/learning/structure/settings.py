"""The arguments that `learn` and `discover` hand on to `fit`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mncbn.evidence.cases import Cases
from mncbn.ir.errors import ModelError
from mncbn.ir.models.table import Table
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.network import Network
from mncbn.learning.parameters import processes
from mncbn.learning.parameters.fit import Fit, fit
from mncbn.learning.weighted import Weighted
from mncbn.planning.plans import Plans
from mncbn.programs.compile import compile


@dataclass(frozen=True)
class LearnSettings:
    """`fit` documents each field."""

    smoothing: float = 0.5
    max_iterations: int = 1000
    tolerance: float = 1e-6
    progress: bool = False
    backend: str = "auto"
    memory_limit: float | None = None
    max_flops: float | None = None

    def check(self, call: str) -> None:
        """Refuse now what `fit` would refuse only after the search."""
        if processes.count() > 1:
            raise ModelError(
                f"{call} runs in one process, and here jax.distributed has joined several. Learn "
                "from a sample beforehand, and then fit that network to all of the cases."
            )
        trial = Network({"any": ["state"]}, {"any": Table([1])})
        self.fit(trial, {"any": ["state"]}, progress=False)

    def fit(self, net: Network | DynamicNetwork, cases: Any, **more: Any) -> Fit:
        """Fit the parameters to a table, or to `Weighted` cases."""
        if isinstance(cases, Weighted):
            evidence, more["weights"] = cases.evidence.of(net.variables), cases.weights
            cases = Cases(evidence, tuple(net.variables), None, cases.weights < 0)
        return fit(net, cases, **(vars(self) | more))

    def plans(self, net: Network) -> Plans:
        """Return the plans of a network, within the limits."""
        limits: Any = {key: vars(self)[key] for key in ("backend", "memory_limit", "max_flops")}
        plans: Plans = compile(net, **limits)._plans
        return plans
