"""`discover`: its arguments, the stages of its search, and its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mncbn.ir.errors import ModelError, TooLargeError, listing
from mncbn.ir.networks.dynamic import checked_count, indexed
from mncbn.learning.parameters.progress import shown
from mncbn.learning.structure.learn import Learned, report_on
from mncbn.learning.structure.samples import Sample
from mncbn.learning.structure.settings import LearnSettings

if TYPE_CHECKING:
    import pandas as pd

#: The most variables, with their lags. Every pair is scored.
MAX_VARIABLES = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Discovered(Learned):
    """What `discover` found: as `Learned`, with a `score` and the `arcs`.

    >>> mncbn.discover(program.sample(2000, seed=0)).arcs[["parent", "child", "directed"]]
      parent  child  directed
    0   cold  cough      True
    1    flu  cough      True
    """

    #: The sum of the families' scores, in nats. Higher is better.
    score: float
    #: A row for each arc: its `parent` and `child`, the `gain` in score that it brings, whether it
    #: is `directed` alike in every equivalent graph, and with `bootstrap` the link's `confidence`.
    arcs: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<Discovered: {len(self.arcs):,} arcs among {len(self.network.variables):,} "
            f"variables, {self.network.num_parameters:,} parameters, score {self.score:.8g}>"
        )


def discover(
    cases: Any,
    *,
    score: Literal["bic", "bdeu"] = "bic",
    local: Literal["auto", "table"] = "auto",
    max_parents: int | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    tiers: Iterable[Iterable[str]] = (),
    bins: int | Mapping[str, Any] | None = None,
    smoothing: float = 0.5,
    weights: ArrayLike | str | None = None,
    lags: int = 0,
    by: str | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    max_iterations: int = 1000,
    tolerance: float = 1e-6,
    progress: bool = True,
    backend: str = "auto",
    memory_limit: float | None = None,
    max_flops: float | None = None,
) -> Discovered:
    """Learn a graph, its local models and their parameters from a raw table.

    An arc is a dependence that the other arcs do not explain. It is no proof of cause.

    Args:
        cases: A table, whose cells may be numbers, text or blank. Columns of ids or free text, and
            constant ones, are left out with a warning. A categorical, or a name in `bins`,
            overrules every guess about a column.
        score: "bic", or "bdeu" with a prior worth one case.
        local: "auto" lets causal models and trees take part, and "table" only full tables.
        max_parents: The most parents of a variable.
        required: Arcs `(parent, child)` that the graph must have, and `forbidden` ones.
        tiers: Groups of variables, the earliest first. No arc points to an earlier group.
        bins: Into how many `Intervals` a numeric column of over 8 values is cut; by default 4. Or,
            for some columns, a count, edges, `Intervals` or `Values`.
        smoothing: A count added to every entry, so that no new case is impossible.
        weights: How many times each case counts, or the name of a column that says so.
        lags: If above 0, the rows are steps, and the result is a `DynamicNetwork` whose parents
            reach back so many. Constraints may then name `x[-1]`.
        by: With `lags`, the column that tells the sequences apart, as for `fit`.
        bootstrap: On how many resampled tables the search is repeated, to see how stable arcs are.
        seed: The same seed gives the same result, in any order of the columns.
        max_iterations: As for `fit`, and so are the remaining arguments.

    >>> mncbn.discover(program.sample(2000, seed=0)).network.parents("cough")
    ('cold', 'flu')
    """
    # These import pandas and SciPy.
    from mncbn.evidence.ordering import ordered
    from mncbn.learning.data.training import prepared, warn_of_left_out
    from mncbn.learning.structure.constraints import checked_constraints
    from mncbn.learning.structure.graphs import Discovery
    from mncbn.learning.structure.sequences import SequenceSample

    for what, value, known in (
        ("score", score, ("bic", "bdeu")),
        ("local", local, ("auto", "table")),
    ):
        if not isinstance(value, str) or value not in known:
            raise ModelError(f"{what} must be one of {listing(known)}, not {value!r:.80}.")
    resamples, seed = checked_count(bootstrap, "bootstrap"), checked_count(seed, "seed")
    if not checked_count(lags, "lags") and by is not None:
        raise ModelError("by tells sequences apart, so it needs lags: give lags=1, or more.")
    settings = LearnSettings(
        smoothing, max_iterations, tolerance, progress, backend, memory_limit, max_flops
    )
    settings.check("discover")

    order = ordered(cases, by, {}) if lags else None
    aside = [order.by, order.numbered_by] if order else []
    table = prepared(cases, bins, weights, [*aside, weights] if isinstance(weights, str) else aside)
    sample = SequenceSample(table, settings, order) if order else Sample(table, settings)
    if len(sample.variables) * (lags + 1) > MAX_VARIABLES:
        advice = "Choose fewer columns" + ", or fewer lags" * bool(lags)
        raise TooLargeError(f"There are over {MAX_VARIABLES:,} variables. {advice}.")
    past = {indexed(name, -lag) for name in sample.variables for lag in range(1, lags + 1)}
    constraints = checked_constraints(
        names := sorted([*sample.variables, *past]),
        table.left_out,
        required=required,
        forbidden=forbidden,
        tiers=tiers,
        max_parents=max_parents,
        past=past,
    )
    warn_of_left_out(table.left_out)

    with shown(progress) as show:
        discovery = Discovery(sample, names, constraints, score, local == "auto", seed, show)
        confidence = discovery.confidence(resamples)
        show(1, "choosing local models")
        graph, choices = discovery.models()
    fitted = sample.fit(graph, choices)
    arcs = discovery.arcs(graph)
    if resamples:
        pairs = zip(arcs["parent"], arcs["child"], strict=True)
        arcs["confidence"] = np.array([confidence.get(frozenset(pair), 0.0) for pair in pairs])
    report = report_on(fitted.network, choices)
    total = discovery.score(fitted.network, choices)
    return Discovered(**vars(fitted), report=report, score=total, arcs=arcs)
