"""Cross-validation, in which all that is learned from the cases is learned inside each fold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mncbn.ir.errors import EvidenceError, ModelError, suggestion
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Bools
from mncbn.learning.data.bins import Bins
from mncbn.learning.data.findings import checked_cases, nearest_findings
from mncbn.learning.data.training import Prepared, prepared, warn_of_left_out
from mncbn.learning.evaluation.metrics import Evaluation, extra, predicted, scored
from mncbn.learning.evaluation.refitting import refitted
from mncbn.learning.parameters.progress import Show
from mncbn.learning.structure.discover import discover
from mncbn.runtime.evidence import UNOBSERVED, Evidence


def cross_validated(
    table: pd.DataFrame,
    target: str,
    folds: int,
    net: Network | None,
    search: Mapping[str, Any],
    show: Show,
) -> Evaluation:
    """Predict each fold by `net` fitted to the others or, with none, by what `discover` finds."""
    selection = extra("sklearn.model_selection", "sklearn")
    if net is None:
        raw = prepared(table, search["bins"])
        if reason := raw.left_out.get(target):
            raise EvidenceError(f"The target {target!r} cannot be predicted: {reason}.")
        warn_of_left_out(raw.left_out)
        whole = raw.evidence
    else:
        whole = checked_cases(table, checked_kind(net, "--folds", Network).variables).evidence
    if target not in whole.variables:
        raise EvidenceError(
            f"There is no variable {target!r}. {suggestion(target, whole.variables)}"
        )
    states, actual = whole.variables[target], whole.of([target]).indices[:, 0]
    if folds > (known := np.count_nonzero(actual != UNOBSERVED)):
        raise ModelError(
            f"{known:,} cases have a value of {target!r}: too few for {folds:,} folds."
        )

    posteriors = np.empty((len(actual), len(states)))
    splitter = selection.KFold(folds, shuffle=True, random_state=search["seed"] % 2**32)
    for number, (_, test) in enumerate(splitter.split(actual)):
        show(number / folds, f"fold {number + 1} of {folds}")
        train = np.ones(len(actual), bool)
        train[test] = False
        if net is None:
            if len(np.unique(actual[train & (actual != UNOBSERVED)])) < 2:
                raise EvidenceError(f"Outside fold {number + 1}, {target!r} is constant.")
            own, cases = _discovered(raw, train, target, search)
        else:
            own = refitted(net, whole, train, 0.5, search["seed"])
            cases = whole[test].of(name for name in own.variables if name != target)
        posteriors[test] = predicted(own, cases, target)
    return scored(actual, posteriors, states)


def _discovered(
    raw: Prepared, train: Bools, target: str, search: Mapping[str, Any]
) -> tuple[Network, Evidence]:
    """Return the network of the training cases, and the findings of the others.

    What each column holds was judged on the whole table, or a rare state would pass for a slip in
    some folds. The bins are learned here, but for the target's, which make the classes.
    """
    columns: dict[str, Any] = {}
    asked, bins = Bins.checked(search["bins"], [*raw.evidence.variables, *raw.left_out]), {}
    for name, codes in raw.evidence.columns().items():
        if name in raw.measurements and name != target:
            scale = asked.scale(name, raw.measurements[name][train], raw.weights[train])
            if len(scale) > 1:
                columns[name], bins[name] = raw.measurements[name], scale
        elif len(set(np.unique(codes[train])) - {UNOBSERVED}) > 1:
            states = pd.Index(list(raw.evidence.variables[name]))
            columns[name] = pd.Categorical.from_codes(codes, states)
    table = pd.DataFrame(columns)
    seen = table[train].apply(
        lambda c: c if c.name in bins or c.name == target else c.cat.remove_unused_categories()
    )
    # A column that is constant in these cases is in no arc or tier.
    kept = {
        key: list(filter(set(table).issuperset, search[key])) for key in ("required", "forbidden")
    }
    kept["tiers"] = [set(tier) & set(table) for tier in search["tiers"]]
    net = discover(seen, **{**search, **kept, "bins": bins}, progress=False).network
    others = {name: states for name, states in net.variables.items() if name != target}
    return net, nearest_findings(table[~train], others)
