"""Learning a network's parameters from cases with missing cells and hidden variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mncbn.ir.errors import EvidenceError, ModelError, warn
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.markov import MarkovNetwork
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Bools, Floats
from mncbn.learning.parameters import methods, processes
from mncbn.learning.parameters.decisions import with_policies
from mncbn.learning.parameters.independent import IndependentData
from mncbn.learning.parameters.objective import Iterate, LogPosterior, TrainingData
from mncbn.learning.parameters.over_time import SequenceData
from mncbn.learning.parameters.progress import Show, shown
from mncbn.learning.parameters.rows import checked_ties
from mncbn.learning.parameters.settings import FitSettings
from mncbn.options import Options, checked_names, checked_options

#: The largest table that is built to see whether a child depends on a hidden parent.
_LARGEST_INSPECTED = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` found: the `network`, its `log_likelihood`, `converged`, and `impossible` cases.

    >>> mncbn.fit(net, pd.DataFrame({"flu": ["no", "no", "no", "yes"]})).converged
    True
    """

    #: The network, with local models of the same kinds. `Any` stands for the other kinds.
    network: Network | Any
    #: The mean per case, at the start and after each iteration. The last is that of `network`.
    #: It leaves out the `impossible` cases, with which it would be minus infinity.
    log_likelihood: Floats
    converged: bool
    #: For each case, whether the network's zeros rule it out, so that it was left out.
    impossible: Bools

    @property
    def _left_out(self) -> str:
        """What must be said beside a log-likelihood that is not that of all the cases."""
        count, cases = np.count_nonzero(self.impossible), len(self.impossible)
        return f"; {count:,} of {cases:,} cases are impossible, and left out" if count else ""

    def __repr__(self) -> str:
        history, ending = self.log_likelihood, "converged" if self.converged else "not converged"
        return (
            f"<Fit: log-likelihood {history[0]:.6g} to {history[-1]:.6g} per case, {ending} at "
            f"iteration {len(history) - 1:,}{self._left_out}>"
        )


class _Run(NamedTuple):
    end: Iterate
    history: list[float]
    converged: bool


def fit(
    net: Network | DynamicNetwork | InfluenceDiagram,
    cases: Any,
    *,
    by: str | None = None,
    method: Literal["em", "gradient"] = "em",
    smoothing: float = 0,
    prior_weight: float = 0,
    weights: ArrayLike | str | None = None,
    frozen: Iterable[str] = (),
    tied: Iterable[Iterable[str]] = (),
    restarts: int = 0,
    seed: int = 0,
    max_iterations: int = 1000,
    tolerance: float = 1e-6,
    predict: Iterable[str] = (),
    batch_size: int | None = None,
    learning_rate: float | None = None,
    progress: bool = True,
    backend: str = "auto",
    memory_limit: float | None = None,
    max_flops: float | None = None,
) -> Fit:
    """Learn parameters from `cases`, and return a `Fit`, whose `network` has them.

    Args:
        net: The local models, and the parameters to start from. Zeros stay zero.
        cases: A table as for `query_batch`. Cells may be missing, and so may whole columns.
            A decision must be given wherever a finding depends on it. Utilities are ignored.
        by: For a `DynamicNetwork`, the column that tells the sequences apart; by default
            `sequence`. A column `step` numbers their steps.
        method: "em", or "gradient" for Adam on the logits.
        smoothing: A count added to every entry that is not zero.
        prior_weight: Each row's present parameters count as this many cases.
        weights: How many times each case counts, or the name of a column that says so.
        frozen: Variables whose parameters stay as they are, and decisions set from outside.
        tied: Groups of variables, each of which shares one set of parameters.
        restarts: Further runs from random parameters. The best run is returned.
        seed: Of the restarts and the minibatches.
        max_iterations: Of each run. Reaching it gives a warning.
        tolerance: A run has converged when an iteration gains less, in nats per case.
        predict: Maximise the probability of these variables' findings given the others.
        batch_size: The cases in a minibatch; by default 1024.
        learning_rate: Adam's first and largest; by default 0.1.
        progress: Whether to show a bar, if standard error is a terminal.
        backend: As for `compile`, and so are `memory_limit` and `max_flops`.

    `predict`, `batch_size` and `learning_rate` need the gradient method.

    Under `jax.distributed`, every process must call `fit`, with its own cases and otherwise the
    same arguments. Each gets the fit to all of the cases.

    >>> mncbn.fit(net, pd.DataFrame({"flu": ["no", "no", "no", "yes"]})).network.table("flu")
    array([0.75, 0.25])
    """
    check_fittable(net, by)
    predict = checked_names(() if predict is None else predict, net.variables, "predict")
    if chosen := [name for name in predict if name in net.decisions]:
        raise ModelError(f"{chosen[0]!r} is a decision, so it has no probability to predict.")
    keys = dict.fromkeys([*net._model.written_as, *net.decisions])
    frozen = checked_names(() if frozen is None else frozen, keys, "frozen")
    ties = checked_ties(() if tied is None else tied, net, frozen)
    settings = FitSettings(
        method=method,
        smoothing=smoothing,
        prior_weight=prior_weight,
        restarts=restarts,
        seed=seed,
        max_iterations=max_iterations,
        tolerance=tolerance,
        predict=predict,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    options = checked_options(
        net.variables,
        targets=None,
        observed=None,
        dtype="float64",
        backend=backend,
        nat="auto",
        # "transform" draws from every leaf of a tree, so EM would count the unselected ones too.
        tree="leaf" if method == "em" else "auto",
        memory_limit=memory_limit,
        max_flops=max_flops,
    )
    processes.check_alike(net._model, settings, frozen, ties)
    whole, data = _training_data(net, cases, by, weights, options, frozen)
    objective = LogPosterior(whole, data, ties, frozen, settings)
    with shown(progress) as show:
        runs = (_run(objective, settings, number, show) for number in range(restarts + 1))
        best = max(runs, key=lambda run: run.end.score)
        if best.converged and not restarts and _symmetric(objective, best.end.values):
            # No step tells apart states that start alike, and a random start does.
            other = _run(objective, settings, 1, show)
            best = other if other.end.score > best.end.score + tolerance else best
    if not best.converged:
        warn(
            f"The fit had not converged by iteration {max_iterations:,}. Raise max_iterations or "
            "tolerance, or fit the result again to go on from there."
        )
    fitted = objective.rows.network(best.end.values)
    if whole is not net:
        fitted = net.with_params({key: fitted.params[key] for key in net.params})
    return Fit(fitted, np.array(best.history), best.converged, objective.impossible)


def check_fittable(net: object, by: str | None) -> None:
    """Refuse a kind of network that `fit` does not take, and `by` where there are no sequences."""
    if isinstance(net, MarkovNetwork):
        raise ModelError(
            "fit learns probabilities from counts, and a MarkovNetwork's factors are none: one "
            "normalising constant binds them all. With the pure functions, maximise each case's "
            "log_evidence less that of no evidence."
        )
    checked_kind(net, "fit", Network, DynamicNetwork, InfluenceDiagram)
    if by is not None and not isinstance(net, DynamicNetwork):
        raise ModelError("by (--by) tells sequences apart, so it is for a network over time.")


def _training_data(
    net: BaseNetwork,
    cases: object,
    by: str | None,
    weights: object,
    options: Options,
    frozen: Collection[str],
) -> tuple[BaseNetwork, TrainingData]:
    """Read the cases, for the network in which each confounded decision has a policy to learn."""
    while True:
        with processes.failing_together():
            data: TrainingData = (
                SequenceData(net, cases, by, weights, options)
                if isinstance(net, DynamicNetwork)
                else IndependentData(net, cases, weights, options)
            )
        if not net.decisions:
            return net, data
        own = [name in data.confounded and name not in frozen for name in net.decisions]
        anywhere = processes.total(own) > 0
        if not anywhere.any():
            return net, data
        net = with_policies(net, compress(net.decisions, anywhere))


def _run(objective: LogPosterior, settings: FitSettings, number: int, show: Show) -> _Run:
    """Optimise from the network's own parameters in run 0, and from random ones in the others."""
    rng = np.random.default_rng([settings.seed, number])
    start = objective.random_start(rng) if number else objective.rows.start
    method = methods.em if settings.method == "em" else methods.gradient
    starts, history = max(settings.restarts, number) + 1, []
    which = f"start {number + 1} of {starts}, " * (starts > 1)
    for iteration, (point, converged) in enumerate(method(objective, start, settings, rng)):
        if not np.isfinite(point.log_likelihood):
            raise EvidenceError(
                "A case's probability was rounded to zero. Bring the weights of the cases, and the "
                "likelihoods in each cell, within a factor of 1e300 of each other."
            )
        history.append(point.log_likelihood)
        done = (number + iteration / max(settings.max_iterations, 1)) / starts
        show(done, f"{which}iteration {iteration}, log-likelihood {point.log_likelihood:.6f}")
        if converged or iteration == settings.max_iterations:
            break
    return _Run(point, history, converged)


def _symmetric(objective: LogPosterior, values: Floats) -> bool:
    """Say whether, under `values`, the children of some hidden variable treat its states alike."""
    if not objective.hidden:
        return False
    model = objective.rows.network(values)._model

    def ignores(child: str, parent: str) -> bool:
        family = model.families[child]
        if family.table_size > _LARGEST_INSPECTED or len(family.shape) > 32:
            return False
        return bool(np.ptp(family.table(), axis=family.parents.index(parent)).max() < 1e-6)

    children: dict[str, list[str]] = {
        n: [] for n in objective.hidden if len(model.variables[n]) > 1
    }
    for child, family in model.families.items():
        for parent in children.keys() & family.parents:
            children[parent].append(child)
    return any(
        not objective.rows.learned.isdisjoint(own) and all(ignores(child, name) for child in own)
        for name, own in children.items()
    )
