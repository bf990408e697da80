"""Learning each family's kind, shape and parameters for a given graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mncbn.ir.errors import ModelError, TooLargeError, listing
from mncbn.ir.models import base
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.dynamic import DynamicNetwork, lag_of, split_index
from mncbn.ir.networks.kinds import checked_kind
from mncbn.ir.networks.network import Network
from mncbn.ir.scales import Scale
from mncbn.learning.families.choice import table_bic
from mncbn.learning.families.counts import Scored
from mncbn.learning.parameters.fit import Fit
from mncbn.learning.structure.samples import Graph, Sample
from mncbn.learning.structure.settings import LearnSettings

if TYPE_CHECKING:
    import pandas as pd

#: The most parents of a variable.
MAX_PARENTS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Fit):
    """What `learn` found: a `report`, and the `Fit` that was made once the shapes were settled.

    >>> mncbn.learn({"flu": []}, pd.DataFrame({"flu": ["no", "yes"]})).report.loc["flu", "kind"]
    'Table'
    """

    #: A row for each variable: its kind, its size and its BIC, beside those of a full table.
    report: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<Learned: {self.network.num_parameters:,} parameters, against "
            f"{self.report['table_parameters'].sum():,} in tables; log-likelihood "
            f"{self.log_likelihood[-1]:.6g} per case{', not converged' * (not self.converged)}"
            f"{self._left_out}>"
        )


def learn(
    parents: Mapping[str, Iterable[str]] | Network | DynamicNetwork,
    cases: Any,
    *,
    by: str | None = None,
    bins: int | Mapping[str, Any] | None = None,
    smoothing: float = 0.5,
    weights: ArrayLike | str | None = None,
    max_iterations: int = 1000,
    tolerance: float = 1e-6,
    progress: bool = True,
    backend: str = "auto",
    memory_limit: float | None = None,
    max_flops: float | None = None,
) -> Learned:
    """Give each family the table, noisy-OR, noisy-MAX, NAT or CPT-tree of highest BIC, and fit it.

    Every family keeps its parents, in their order, though its model may make no use of some.

    Args:
        parents: Each variable's parents. One that is named only as a parent has none. With a
            parent such as `x[-1]`, the result is a `DynamicNetwork`. Or a network, of which the
            arcs are taken and, unless there are `bins`, the `Intervals` and `Values`.
        cases: A table with a column for each variable, whose cells may be missing. The columns
            become variables as in `discover`.
        by: Over time, the column that tells the sequences apart, as for `fit`.
        bins: As for `discover`. But with no count, a numeric column is cut only if it has over 256
            values, or over 20 that seldom repeat.
        smoothing: A count added to every entry, so that no new case is impossible.
        weights: As for `fit`, and so are the remaining arguments.

    Returns:
        A `Learned`, with the `network` and a `report` on each family.

    >>> cases = pd.DataFrame({"flu": ["no", "no", "no", "yes"]})
    >>> mncbn.learn({"flu": []}, cases).network.table("flu")
    array([0.7, 0.3])
    """
    # These import pandas.
    from mncbn.evidence.columns import gather
    from mncbn.evidence.ordering import ordered
    from mncbn.learning.data.training import named
    from mncbn.learning.structure.sequences import SequenceSample

    settings = LearnSettings(
        smoothing, max_iterations, tolerance, progress, backend, memory_limit, max_flops
    )
    settings.check("learn")
    if isinstance(net := parents, BaseNetwork):
        graph, over_time = _graph_of(net), isinstance(net, DynamicNetwork)
        scales = {n: s for n, s in net.variables.items() if isinstance(s, Scale) and len(s) > 1}
        bins = scales if bins is None else bins
    else:
        graph, columns = _checked_graph(parents), {str(n).strip() for n in gather(cases)[0]}
        # A table may have a column of that very name, lagged by hand.
        over_time = any(lag_of(p) > 0 and p not in columns for ps in graph.values() for p in ps)
    over_time |= by is not None
    names = [*graph, *(name for own in graph.values() for name in own)]
    names = list(dict.fromkeys(split_index(name)[0] if over_time else name for name in names))
    for name, own in graph.items():
        if len(own) > MAX_PARENTS:
            raise TooLargeError(
                f"{name!r} has {len(own):,} parents; the limit is {MAX_PARENTS}. Give it fewer, or "
                "write a compact model for it and use fit."
            )

    table = named(cases, names, bins, weights)
    order = ordered(cases, by, table.evidence.variables) if over_time else None
    sample = SequenceSample(table, settings, order) if order else Sample(table, settings)
    # An earlier step may be listed with no parents, as any root may.
    graph = {name: own for name, own in graph.items() if own or lag_of(name) <= 0}
    graph = sample.whole_graph({**dict.fromkeys(names, ()), **graph})
    sample.network(graph, {})  # Refuses a cycle before the search.
    choices = sample.choices(graph)
    fitted = sample.fit(graph, choices)
    return Learned(**vars(fitted), report=report_on(fitted.network, choices))


def _checked_graph(parents: object) -> Graph:
    graph = {}
    for key, given in base.as_mapping(parents, "parents").items():
        name = base.as_name(key, "A variable")
        listed = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        graph[name] = base.as_names(listed, f"the parents of {name!r}")
    if not graph:
        raise ModelError("The graph is empty. Map each variable to a list of its parents.")
    return graph


def _graph_of(net: BaseNetwork) -> Graph:
    for kind in ("decisions", "utilities", "static", "final"):
        if names := getattr(net, kind):
            raise ModelError(
                f"learn takes a graph of chance variables with a state in each row, and this one "
                f"has {kind}={listing(names)}. Use fit, which keeps each model's kind."
            )
    checked_kind(net, "learn", Network, DynamicNetwork)
    return {key: net.parents(key) for key in net.params}


def report_on(net: BaseNetwork, choices: Mapping[str, Scored]) -> pd.DataFrame:
    """Return a row for each family."""
    import pandas as pd

    rows = {}
    for key in net.params:
        family, choice = net._model.families[key], choices[key]
        rows[key] = {
            "kind": type(net._written[key]).__name__,
            "parameters": family.num_parameters,
            "table_parameters": math.prod(family.shape[:-1]) * (family.shape[-1] - 1),
            "parents_unused": len(family.parents) - len(choice.model.parents),
            "bic": choice.bic,
            "table_bic": table_bic(choice.counts),
        }
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="variable"))
