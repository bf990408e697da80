"""What the programs of all kinds of network share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from mncbn.evidence.pytrees import checked_indices, checked_params
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.networks.refusals import Refusing
from mncbn.ir.plan.cost import Cost
from mncbn.ir.values import Floats
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.report import PlanReport, cost_of, explain
from mncbn.queries.marginals import Targets
from mncbn.runtime import host
from mncbn.runtime.backends.registry import on_host

if TYPE_CHECKING:
    import jax

    from mncbn.programs.dynamic_pure import DynamicPure
    from mncbn.programs.pure import Pure

Net = TypeVar("Net", bound=Compilable)
#: What a bad cell does to a table: it is refused, or its case is marked in `.invalid`.
Errors: TypeAlias = Literal["raise", "flag"]

#: The logit of a zero. The pure functions take it as minus infinity, which an optimiser's weight
#: decay would turn into NaN.
_LOGIT_OF_ZERO = -1e30


class Compiled(Refusing, ABC, Generic[Net]):
    """A network and the options that it was compiled with. A kind supplies the abstract methods."""

    def __init__(self, net: Net, options: Options) -> None:
        self._net, self._options = net, options
        self._observed = {name: net.variables[name] for name in options.observed}
        self._targets = Targets(options.targets, net.variables)

    @abstractmethod
    def _with_network(self, net: Net) -> Self:
        """Return the program of a network that differs only in its parameters."""

    @abstractmethod
    def _job_for(self, evidence: Any) -> Job:
        """Return the job that serves some evidence or, given None, any."""

    @abstractmethod
    def _warm_up(self) -> None:
        """Make the plans and the code that queries are likely to need."""

    @property
    def network(self) -> Net:
        """The network that was compiled."""
        return self._net

    @property
    def targets(self) -> tuple[str, ...]:
        """The variables whose posteriors are returned."""
        return self._options.targets

    @property
    def observed(self) -> tuple[str, ...]:
        """The variables that may carry evidence, in the order of the columns of `indices`."""
        return self._options.observed

    @property
    def params(self) -> dict[str, Floats]:
        """A copy of each variable's parameters: rows of distributions over its states."""
        return self._net.params

    @property
    def logits(self) -> dict[str, Floats]:
        """The logs of `params`, for an optimiser to change. A zero is -1e30, and stays a zero."""
        return {
            name: np.log(rows, out=np.full_like(rows, _LOGIT_OF_ZERO), where=rows > 0)
            for name, rows in self.params.items()
        }

    @property
    def cost(self) -> Cost:
        """What one case takes, under the plan that `explain()` describes."""
        return cost_of(self._general())

    def explain(self, evidence: Any = None) -> PlanReport:
        """Return a report of every stage of the plan that answers `evidence`, or any evidence.

        Over time, a case is one step: this is the plan that filters the step that repeats, and
        `evidence` may be a table. In a diagram, a case is one option of the last open decision,
        in one situation.

        >>> print(program.explain({"cough": "yes"}))
        Network...Cost per case: ...
        """
        return explain(self._net, self._job_for(evidence))

    def warmup(self) -> Self:
        """Plan and compile now what `explain()` describes, and return the program.

        >>> ready = mncbn.compile(net).warmup()
        """
        self._warm_up()
        return self

    def with_params(self, params: Mapping[str, ArrayLike]) -> Self:
        """Return a program with the same plans, and the rows in `params` for the models named.

        >>> program.with_params({"flu": [[0.5, 0.5]]}).query()["flu"]
        array([0.5, 0.5])
        """
        return self._with_network(cast(Net, self._net.with_params(params)))

    def from_logits(self, logits: Mapping[str, Any]) -> dict[str, jax.Array]:
        """Return `params` for `logits`, as a pure JAX function. Structural zeros stay zero.

        A probability below the range of floats becomes zero. `log_params=True` has no such limit.

        >>> np.allclose(program.from_logits(program.logits)["flu"], [[0.9, 0.1]])
        True
        """
        from mncbn.runtime.autodiff.pure import from_logits

        host.require_jax("from_logits")
        model = self._net._model
        return from_logits(checked_params(logits, model, "logits", whole=False), model)

    def _general(self) -> Job:
        return self._job_for(None)

    def _traced_masks(self, indices: Any) -> dict[str, Any]:
        from mncbn.runtime.autodiff.pure import masks_of

        observed = self._observed
        return masks_of(
            checked_indices(indices, observed), observed, on_host(self._options.backend)
        )

    def _subject(self) -> str:
        return f"The program of this {type(self._net).__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickled, (self._net, self._options.plain())

    @classmethod
    def _unpickled(cls, net: Net, options: dict[str, Any]) -> Self:
        return cls(net, Options.from_plain(options))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} for {len(self.targets):,} targets and "
            f"{len(self.observed):,} observed variables, in {self._options.dtype}>"
        )


class Differentiable:
    """A program that has `pure` functions, the two commonest of which are its own too."""

    pure: Pure | DynamicPure

    @property
    def log_evidence(self) -> Callable[..., jax.Array]:
        """The same function as `pure.log_evidence`.

        >>> round(float(program.log_evidence(program.params, program.encode({"flu": "yes"}))), 2)
        -2.3
        """
        return self.pure.log_evidence

    @property
    def marginals(self) -> Callable[..., dict[str, jax.Array]]:
        """The same function as `pure.marginals`.

        >>> print(program.marginals(program.params, {"cough": np.array([0, 1.0])})["flu"].round(1))
        [0.5 0.5]
        """
        return self.pure.marginals
