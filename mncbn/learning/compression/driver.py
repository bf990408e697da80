"""`compress`: each table's candidates, the check that admits one, and the report."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mncbn.ir.errors import ModelError
from mncbn.ir.family import Family
from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats
from mncbn.learning.families.band import ROUNDING, Band, keeps_possible
from mncbn.learning.families.nats import causal_within
from mncbn.learning.families.parents import with_parents
from mncbn.learning.families.tree_bands import tree_within
from mncbn.learning.parameters.progress import Show

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Compression:
    """What `compress` returns: the `network`, and a `report` with a row for each local model.

    >>> mncbn.compress(net).report["parameters_after"].to_dict()
    {'flu': 1, 'cold': 1, 'cough': 3}
    """

    #: Of the kind that was given. `Any` stands for the others.
    network: Network | Any
    report: pd.DataFrame

    def __str__(self) -> str:
        before, after = self.report["parameters_before"], self.report["parameters_after"]
        return (
            f"{(after < before).sum():,} of {len(before):,} families shrank: "
            f"{before.sum():,} parameters became {after.sum():,}, "
            f"with a largest error of {max(self.report['max_error'], default=0):.2g}"
        )

    def __repr__(self) -> str:
        return f"<Compression: {self}>"


def compress(net: BaseNetwork, *, tolerance: float = 1e-6) -> Compression:
    """Return a `Compression` of `net`: each table becomes the smallest local model found for it.

    No entry changes by more than `tolerance`. The candidates are noisy-OR, noisy-MAX, NAT and
    CPT-tree. A table that none of them beats stays, as do models that are compact already. No
    possible entry becomes zero, and every family keeps its parents, in their order. Over time, the
    initial models are compressed too, and reported as `name[step]`. Utilities stay as they are.

    >>> tables = {name: mncbn.Table(net.table(name), net.parents(name)) for name in net.variables}
    >>> mncbn.compress(mncbn.Network(net.variables, tables)).report.loc["cough", "kind"]
    'NoisyOr'
    """
    return compress_each(net, tolerance, lambda share, text: None)


def compress_each(net: BaseNetwork, tolerance: float, show: Show) -> Compression:
    """Compress, and `show` how far it is."""
    checked_kind(net, "compress", Network, DynamicNetwork, InfluenceDiagram)
    if isinstance(tolerance, bool) or not (
        isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1
    ):
        raise ModelError(
            "tolerance is the largest change allowed in a probability: give a number from 0 up to "
            f"but not including 1, not {tolerance!r:.80}."
        )
    models = dict(net._written)
    tables = [name for name, model in models.items() if isinstance(model, Table)]
    for done, name in enumerate(tables):
        show(done / len(tables), "compressing")
        models[name] = _smallest(net._model.families[name], float(tolerance)) or models[name]
    network = net._with_models(models)
    return Compression(network, _report(net, network))


def _smallest(family: Family, tolerance: float) -> LocalModel | None:
    """Return the model of fewest rows, if any has fewer than the table. Ties go to the plainer."""
    if not family.parents or family.shape[-1] == 1:
        return None
    table, child, variables = family.table(), family.child, family.variables
    best, fewest = None, len(family.rows)

    def consider(found: LocalModel) -> None:
        nonlocal best, fewest
        model = with_parents(found, child, family.parents, variables)
        if len((resolved := model._resolve(child, variables)).rows) < fewest:
            expanded = resolved.table()
            if max_error(table, expanded) <= tolerance and keeps_possible(table, expanded):
                best, fewest = model, len(resolved.rows)

    whole = Band.around(table, tolerance)
    # A parent with no effect shows no inactive state or interaction, so the search goes without it.
    # A second search also drops parents of small effect, which uses up some of the tolerance.
    views = dict(_without_idle_parents(whole, family.parents, exactly) for exactly in (True, False))
    for causes, view in views.items():
        may_win = causes and sum(size - 1 for size in table.shape[:-1]) < fewest
        if may_win and (causal := causal_within(view, tolerance)):
            consider(causal.model(child, causes, variables))
    if tree := tree_within(whole, tolerance, family.parents, variables, fewest - 1):
        consider(tree)
    return best


def _without_idle_parents(
    band: Band, parents: tuple[str, ...], exactly: bool
) -> tuple[tuple[str, ...], Band]:
    """Drop parents while the band allows it, or only those that have no effect at all."""
    effects = {name: np.ptp(band.table, axis=axis).max() for axis, name in enumerate(parents)}
    for name in sorted(parents, key=effects.__getitem__):
        merged = band.merged(parents.index(name))
        if (exactly and effects[name]) or not merged.is_feasible():
            break
        band, parents = merged, tuple(parent for parent in parents if parent != name)
    return parents, band


def max_error(table: Floats, approximation: Floats) -> float:
    """Return the largest difference in any entry."""
    return float(abs(table - approximation).max())


def euclidean(table: Floats, approximation: Floats) -> float:
    """Return ED: the root of the mean squared difference of the entries."""
    return float(np.sqrt(np.mean((table - approximation) ** 2)))


def kullback_leibler(table: Floats, approximation: Floats) -> float:
    """Return KL: the mean divergence of the rows, in nats. A zero counts as `ROUNDING`."""
    possible = table > 0
    true, other = table[possible], approximation[possible]
    total = true @ (np.log(true) - np.log(np.where(other > 0, other, ROUNDING)))
    return max(float(total), 0.0) / table[..., 0].size


def _report(before: BaseNetwork, after: BaseNetwork) -> pd.DataFrame:
    import pandas as pd

    rows = []
    for name, model in after._written.items():
        old, new = before._model.families[name], after._model.families[name]
        distances = 0.0, 0.0, 0.0
        if model is not before._written[name]:
            tables = old.table(), new.table()
            distances = max_error(*tables), euclidean(*tables), kullback_leibler(*tables)
        rows.append([type(model).__name__, old.num_parameters, new.num_parameters, *distances])
    columns = ["kind", "parameters_before", "parameters_after", "max_error", "ed", "kl"]
    return pd.DataFrame(rows, pd.Index(list(after._written), name="variable"), columns)
