"""The smallest change of parameters that brings some posteriors within bounds."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mncbn.ir.errors import ModelError
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats
from mncbn.learning.tuning.goals import Goal
from mncbn.learning.tuning.odds import LogOdds
from mncbn.learning.tuning.optimizer import TOLERANCE, Candidate, LeastNorm
from mncbn.options import checked_names
from mncbn.queries.sensitivity import of_others, parameter_table

if TYPE_CHECKING:
    import pandas as pd

#: A row that moves by less than this share of the largest move holds only the optimiser's noise.
_NOISE = 1e-6
#: The goals that a message spells out.
_MOST_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """What `tune` returns: the `network`, a `report` of what moved, and how the `goals` fare.

    >>> list(mncbn.tune(net, mncbn.Goal(("flu", "yes"), at_least=0.2)).report.index)
    ['P(flu=no)', 'P(flu=yes)']
    """

    #: The network with the new parameters, in the same local models. `Any` is another kind.
    network: Network | Any
    #: Each parameter that moved, by name, the largest change of odds first.
    report: pd.DataFrame
    #: Each goal's probability, `before` and `after`.
    goals: pd.DataFrame

    def __repr__(self) -> str:
        moved = self.report[["before", "after"]]
        head = f"{self.goals.rename_axis(None)}\n\nParameters moved: {len(moved):,}"
        return f"{head}\n{moved.head(10).rename_axis(None)}" if len(moved) else head


def tune(net: BaseNetwork, goals: Goal | Iterable[Goal], *, frozen: Iterable[str] = ()) -> Tuned:
    """Return a `Tuned`: the parameters nearest to those of `net` that meet all `goals`.

    Nearness is the sum of squared changes in the logits, so odds change by the least factors. Zeros
    stay zero, and the families of the `frozen` variables stay as they are.

    A goal's evidence gives the decisions that it depends on. Over time, a goal names variables as
    `unroll` does, such as `wear[3]`, and the steps go on sharing their parameters.

    Raises:
        ModelError: If no such parameters are found. It names the goals at fault.

    >>> mncbn.tune(net, mncbn.Goal(("flu", "yes"), at_least=0.2)).network.table("flu").round(3)
    array([0.8, 0.2])
    """
    import pandas as pd
    from scipy.special import expit

    checked_kind(net, "tune", Network, DynamicNetwork, InfluenceDiagram)
    goals = _checked_goals(goals)
    keys = dict.fromkeys([*net._model.written_as, *net.decisions])
    frozen = checked_names(() if frozen is None else frozen, keys, "frozen")
    odds = LogOdds(net, goals)
    before = odds(odds.entries)
    entries = odds.entries
    if open_goals := _unsettled(goals, before):
        open_odds = odds if len(open_goals) == len(goals) else LogOdds(net, open_goals)
        entries = _least_change(net, open_goals, open_odds, frozen)

    old, new = net._model.params, odds.layout.unflatten(entries)
    changed = {name: rows for name, rows in new.items() if (rows != old[name]).any()}
    tuned = net.with_params(changed) if changed else net
    outcome = pd.DataFrame(
        {"before": expit(before), "after": expit(odds(entries))},
        pd.Index(map(str, goals), name="goal"),
    )
    return Tuned(tuned, _report(net, tuned, changed), outcome)


def _checked_goals(given: Any) -> list[Goal]:
    goals = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not goals or not all(isinstance(goal, Goal) for goal in goals):
        raise ModelError(
            f"tune needs one or more goals, each a Goal((name, state), evidence, at_least=...), "
            f"not {given!r:.80}."
        )
    return goals


def _unsettled(goals: Sequence[Goal], log_odds: Floats) -> list[Goal]:
    """Drop the goals that hold whatever is tuned, and refuse those that never can."""
    unsettled = []
    for goal, value in zip(goals, log_odds, strict=True):
        least, most = goal._bounds
        if np.isfinite(value) and (least == 1 or most == 0):
            raise ModelError(
                f"The goal {goal} cannot be met: certainty takes parameters of exactly zero, and "
                "tuning makes none. Ask for a bound strictly between 0 and 1."
            )
        if np.isfinite(value):
            unsettled.append(goal)
        elif not least <= (value > 0) <= most:
            raise ModelError(
                f"The goal {goal} cannot be met: the evidence and the model's zeros fix that "
                f"probability at {int(value > 0)}, and tuning keeps zeros. Check the evidence, or "
                "give a small positive value to a zero that is not meant as a law."
            )
    return unsettled


def _least_change(
    net: BaseNetwork, goals: Sequence[Goal], odds: LogOdds, frozen: Collection[str]
) -> Floats:
    from scipy.special import logit

    logits = _Logits(net, odds, odds.families.difference(frozen))
    lower, upper = logit([goal._bounds for goal in goals]).T
    problem = LeastNorm(
        logits.size, lambda x: odds(logits.entries(x)), logits.gradient, lower, upper
    )
    point = problem.solve()
    if point.misses.max() > TOLERANCE:
        raise _unmet(goals, point, any_frozen=not odds.families.isdisjoint(frozen))
    tidy = problem.at(logits.without_noise(point.x))
    return logits.entries(tidy.x if (tidy.misses <= point.misses + 1e-12).all() else point.x)


class _Logits:
    """The unknowns: a change of logit for each positive entry that shares its row with another."""

    def __init__(self, net: BaseNetwork, odds: LogOdds, names: Collection[str]) -> None:
        self._odds = odds
        free = np.zeros(len(odds.entries), bool)
        first_of_row = np.zeros(len(odds.entries), np.intp)
        for name in names:
            span, positive = odds.layout.spans[name], net._model.params[name] > 0
            free[span] = (positive & (positive.sum(axis=1, keepdims=True) > 1)).ravel()
            width = positive.shape[1]
            first_of_row[span] = np.arange(span.start, span.stop, width).repeat(width)
        self._free = np.flatnonzero(free)
        self._rows = np.unique(first_of_row[free], return_inverse=True)[1]
        self.size = len(self._free)

    def entries(self, x: Floats) -> Floats:
        """Return all the parameters. A row whose logits did not move keeps its exact numbers."""
        entries = self._odds.entries.copy()
        old = entries[self._free]
        new = old * np.exp(x)
        new = np.maximum(new / self._row_sums(new), np.finfo(float).tiny)
        entries[self._free] = np.where(self._row_sums(abs(x)) > 0, new, old)
        return entries

    def gradient(self, x: Floats, weights: Floats) -> Floats:
        """Differentiate a weighted sum of the log-odds, through the softmax."""
        entries = self.entries(x)
        slopes = self._odds.gradient(entries, weights)[self._free]
        return slopes - entries[self._free] * self._row_sums(slopes)

    def without_noise(self, x: Floats) -> Floats:
        """Put back the rows that have no bearing on the goals."""
        return np.where(self._row_sums(abs(x)) > _NOISE * abs(x).max(initial=0), x, 0)

    def _row_sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._rows, values)[self._rows], np.float64)


def _unmet(goals: Sequence[Goal], closest: Candidate, *, any_frozen: bool) -> ModelError:
    from scipy.special import expit

    missed = [
        f"{goal} (the closest try gave {expit(value):.6g})"
        for goal, value, miss in zip(goals, closest.values, closest.misses, strict=True)
        if miss > TOLERANCE
    ]
    if len(missed) > _MOST_SHOWN:
        missed[_MOST_SHOWN:] = [f"and {len(missed) - _MOST_SHOWN:,} more"]
    return ModelError(
        f"The goals cannot be met: the search found no parameters that give {'; '.join(missed)}. "
        "Goals may contradict one another, the graph's independencies or the local models. "
        f"Loosen or drop a goal{', or freeze fewer families' * any_frozen}."
    )


def _report(old: BaseNetwork, new: BaseNetwork, names: Collection[str]) -> pd.DataFrame:
    before, after = ([net._model.params[name] for name in names] for net in (old, new))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [
            (a / of_others(a)) / (b / of_others(b)) for a, b in zip(after, before, strict=True)
        ]
    families = [old._model.families[name] for name in names]
    frame = parameter_table(families, before=before, after=after, odds_ratio=ratios)
    frame = frame[frame["before"] != frame["after"]]
    # Rounded, so that the two entries of a binary row tie and stay in their order.
    return frame.sort_values("odds_ratio", key=lambda c: -abs(np.log(c)).round(9), kind="stable")
