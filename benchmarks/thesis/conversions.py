"""The conversions of the thesis's chapter 3, which show that NATs and trees are orthogonal."""

from collections import deque

import numpy as np

from mncbn.ir.values import Floats, Ints
from mncbn.learning.families.causal import CausalFit, CausalForm
from mncbn.learning.families.fitting import divergence, fit
from mncbn.learning.families.nats import climb
from mncbn.learning.families.patterns import Reading

#: Values that lie exactly the bound apart, but for rounding, share a cluster, as in Fig 3.6.
_SLACK = 1e-9


def cluster(values: Floats, bound: float) -> list[Ints]:
    """Algorithm 3.1: group the values, in rising order, while within `bound` of a group's first.

    `values` is one column of a table, with an axis for each parent. A cluster is an array of the
    parents' states, with the axes (member, parent).
    """
    ranking = np.argsort(values, axis=None, kind="stable")
    ranked, states = values.ravel()[ranking], np.transpose(np.unravel_index(ranking, values.shape))
    clusters, start = [], 0
    while start < len(ranked):
        end = int(np.searchsorted(ranked, ranked[start] + bound + _SLACK, side="right"))
        clusters.append(states[start:end])
        start = end
    return clusters


def split_clusters(clusters: list[Ints]) -> list[Ints]:
    """Algorithm 3.2: part the clusters until the members of each agree on some parent's state.

    Among states that are equally frequent, that of the first parent wins, and then the first.
    """
    waiting, done = deque(clusters), []
    while waiting:
        members = waiting.popleft()
        counts = [np.bincount(column) for column in members.T]
        parent = int(np.argmax([count.max() for count in counts]))
        agrees = members[:, parent] == counts[parent].argmax()
        done.append(members[agrees])
        if not agrees.all():
            waiting.append(members[~agrees])
    return done


def centroids(values: Floats, clusters: list[Ints]) -> Floats:
    """Replace each value by the mean of its cluster."""
    means = np.empty_like(values)
    for members in clusters:
        means[tuple(members.T)] = values[tuple(members.T)].mean()
    return means


def declared_form(table: Floats) -> CausalForm:
    """Return the form without a leak whose inactive states come first, and whose order is kept."""
    reading = Reading.of(table, (0,) * (table.ndim - 1))
    for state in range(table.shape[-1] - 1):
        reading = reading.extended(state, tolerance=1.0) or reading
    return reading.form()._replace(leaky=False)


def nearest_nat(table: Floats) -> CausalFit:
    """Fit a NAT by KL as in Table 3.3: no leak, first states inactive, the effect as declared."""
    form = declared_form(table)
    weights = np.ones(table.shape[:-1])
    # Without a leak, no choice of structure or numbers changes this row.
    weights[form.inactive] = 0
    objective = divergence(table, weights)
    return climb(fit(CausalFit.read(table, form), objective), objective)
