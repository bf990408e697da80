"""The pure JAX functions of a dynamic network."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mncbn.compiler.transforms.pure import Argument
from mncbn.evidence.pytrees import checked_masks
from mncbn.ir.errors import EvidenceError, ModelError
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.request import Pattern, Question
from mncbn.options import Options
from mncbn.planning.steps import Steps
from mncbn.programs.pure import Arrays, BasePure
from mncbn.runtime.backends import registry
from mncbn.runtime.cache import Cache

if TYPE_CHECKING:
    import jax

    from mncbn.runtime.autodiff.pure import Arguments
    from mncbn.runtime.autodiff.scan import Scan


class DynamicPure(BasePure):
    """As `Pure`, for one sequence. Each mask has the shape `(steps, states)`.

    An entry of `params` may have a leading axis of steps too. Position t then serves step t.

    >>> over_time = mncbn.compile(hmm)
    >>> over_time.pure == over_time.with_params({"wear[0]": [[0.5, 0.5]]}).pure
    True
    """

    _REFUSED: ClassVar = {
        ("log_marginals", "joint"): "it does not run over time. Compile net.unroll(steps) for it."
    }

    def __init__(self, net: DynamicNetwork, options: Options, steps: Steps | None = None) -> None:
        super().__init__(net, options)
        self._steps, self._functions = steps or Steps(net, options), Cache[Any]()

    def log_evidence(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> jax.Array:
        """Return the log of the probability of the whole sequence's findings.

        >>> over_time = mncbn.compile(hmm)
        >>> masks = over_time.encode({"alarm": ["no", "yes"]})
        >>> round(float(over_time.pure.log_evidence(over_time.params, masks)), 2)
        -2.11
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        return self._scan(given, logs).log_evidence(given)

    def marginals(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> dict[str, jax.Array]:
        """Return each target's posteriors given the whole sequence, as `(steps, states)`.

        >>> over_time = mncbn.compile(hmm)
        >>> masks = over_time.encode({"alarm": ["no", "yes"]})
        >>> over_time.pure.marginals(over_time.params, masks)["wear"].shape
        (2, 2)
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        sizes = {name: len(self._variables[name]) for name in self._options.targets}
        self._check_roles(self._steps.slices(tuple(sizes)).names, given)
        blank = {
            Argument("masks", name): np.zeros((_length(given), n)) for name, n in sizes.items()
        }
        logs, given = logs | (blank.keys() - given.keys()), {**blank, **given}
        return self._scan(given, logs).marginals(given, sizes)

    def filter(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> dict[str, jax.Array]:
        """Return each target's posteriors given the findings up to each step, as `(steps, states)`.

        >>> over_time = mncbn.compile(hmm)
        >>> masks = over_time.encode({"alarm": ["no", "yes"]})
        >>> print(over_time.pure.filter(over_time.params, masks)["wear"][1].round(1))
        [0.7 0.3]
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        targets = self._options.targets
        scan = self._scan(given, logs, Question(beliefs=tuple((n,) for n in targets)))
        none: dict[str, Any] = {n: np.zeros((0, len(self._variables[n]))) for n in targets}
        return none | dict(zip(targets, scan.filtered(given), strict=bool(_length(given))))

    def mpe(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> tuple[dict[str, jax.Array], jax.Array]:
        """Return the best path, as each variable's positions by step, and log P(path, evidence).

        The derivatives of that log are taken with the path held fixed.

        >>> over_time = mncbn.compile(hmm)
        >>> masks = over_time.encode({"alarm": ["no", "yes", "yes"]})
        >>> print(over_time.pure.mpe(over_time.params, masks)[0]["wear"])
        [0 1 1]
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        best = self._path(given, logs, Question(maximized=tuple(self._variables)))
        on_path = self._narrowed(given, logs, best)
        return best, self._scan(on_path, logs).log_evidence(on_path)

    def sample(
        self,
        key: jax.Array,
        params: Arrays,
        masks: Arrays,
        *,
        log_masks: bool = False,
        log_params: bool = False,
    ) -> dict[str, jax.Array]:
        """Return one path from the posterior, as each variable's positions by step.

        >>> import jax
        >>> over_time = mncbn.compile(hmm)
        >>> masks = over_time.encode({"alarm": ["no", "yes"]})
        >>> print(over_time.pure.sample(jax.random.key(0), over_time.params, masks)["alarm"])
        [0 1]
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        return self._path(given, logs, Question(use="draw"), key)

    def _path(
        self, given: Arguments, logs: frozenset[Argument], question: Question, key: Any = None
    ) -> dict[str, Any]:
        states = self._scan(given, logs, question).path(given, key)
        return {name: states.get(name, np.zeros(0, np.int32)) for name in self._variables}

    def _checked_masks(self, masks: Arrays, logarithms: bool) -> tuple[Arrays, int]:
        masks = checked_masks(masks, self._observed, logarithms=logarithms, over_time=True)
        if len(lengths := {len(mask) for mask in masks.values()}) != 1:
            raise EvidenceError(
                "The masks must all have one number of steps, and there must be at least one "
                f"mask to tell it. These have {sorted(lengths)}."
            )
        return masks, lengths.pop()

    def _check_roles(self, relevant: Collection[str], given: Arguments) -> None:
        net = self._net
        for name in filter(relevant.__contains__, (*net.final, *net.decisions)):
            if name in net.final or Argument("masks", name) not in given:
                raise ModelError(
                    f"The answer depends on {name!r}. In the pure functions over time, a decision "
                    "needs a mask of the options taken, and nothing may be final. Leave it out of "
                    "the targets and the masks, or compile net.unroll(steps).",
                    name,
                )

    def _scan(
        self, given: Arguments, logs: frozenset[Argument], question: Question | None = None
    ) -> Scan:
        from mncbn.runtime.autodiff.scan import Scan
        from mncbn.runtime.autodiff.step import PureStep

        asked, masked = question or Question(), sorted(n for role, n in given if role == "masks")

        def build() -> list[PureStep]:
            here, found = registry.on_host(self._options.backend), []
            kinds = self._steps.kinds(tuple(masked), asked)
            self._check_roles(self._steps.slices(kinds[0].wanted).names, given)
            for step in map(self._steps.at, kinds):
                pattern, reach = Pattern(tuple(masked)), step.plans.reach
                job = step.plans.job(step.asked(asked), pattern, ceiling=reach)
                job.check_limits()
                found.append(PureStep(step.slice, job.compilation, job.compiler, here, logs))
            return found

        strides = not asked.chooses and all(array.ndim < 3 for array in given.values())
        steps = self._functions.get((asked, *masked, logs), build)
        return Scan(steps, logs, _length(given), strides)


def _length(given: Arguments) -> int:
    return next(len(array) for key, array in given.items() if key.role == "masks")
