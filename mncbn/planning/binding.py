"""A set of parameters, ready for the jobs that run on it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import numpy as np

from mncbn.compiler.lowering.potentials import scaling_of
from mncbn.ir.model import Model
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.factors import Parameters
from mncbn.ir.values import Floats
from mncbn.planning.job import Job
from mncbn.runtime.executor import Shared


class Binding:
    """A model's parameters, with any potentials scaled."""

    def __init__(self, model: Model) -> None:
        self.scaling = scaling_of(model)
        #: The log of what the scaling took out.
        self.log_scale: float = 0.0
        params = model.params
        if self.scaling:
            params, self.log_scale = self.scaling.apply(params)
        self.params = params
        self._shared: weakref.WeakKeyDictionary[Job, Shared] = weakref.WeakKeyDictionary()

    def entries(self, factors: Sequence[Parameters]) -> Floats:
        """Return the entries of `factors`, end to end."""
        if factors and all(factor.index is None for factor in factors):
            return np.concatenate([self.params[factor.family] for factor in factors], None)
        layout = ParameterLayout.of(self.params, (factor.family for factor in factors))
        return layout.pick(layout.flatten(self.params), layout.index(factors))

    def shared(self, job: Job) -> Shared:
        """Return what all of a job's cases share."""
        if (shared := self._shared.get(job)) is None:
            shared = self._shared[job] = Shared([self.entries(job.signature.factors)])
        return shared
