"""Folds one case's absent findings and gathers its links, in JAX operations.

Each likelihood is kept in two parts: a finite logarithm, which cannot underflow, and a plain factor
that is 1 unless the likelihood is zero, and that carries the derivative there.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mncbn.compiler.lowering.folding import Layer
from mncbn.ir.plan.steps import LEAST_LOG, SLACK
from mncbn.planning.seating import Findings, Links, Seating, in_span

#: Stands for minus infinity in sums of exponentials, whose derivatives then stay finite.
_NOTHING = -1e30


class Flat(NamedTuple):
    """Arrays end to end, and which of their entries are logarithms."""

    values: jax.Array
    as_logs: Any

    def padded(self) -> Flat:
        """Add the zero and the one that an index may point to."""
        ends = np.arange(2, dtype=self.values.dtype)
        return Flat(jnp.append(self.values, ends), np.append(self.as_logs, [False, False]))

    def parts(self) -> tuple[jax.Array, jax.Array]:
        """Return the logarithms, and the plain factors."""
        values, as_logs = self.values, np.asarray(self.as_logs)
        above = values > np.where(as_logs, LEAST_LOG, 0)
        logs = jnp.where(above & as_logs, values, jnp.log(jnp.where(above & ~as_logs, values, 1)))
        return logs, jnp.where(above, 1, jnp.where(as_logs, 0, values))

    def valid(self, slack: Any = 0) -> jax.Array:
        """Say whether all are numbers, and no plain one is negative by more than `slack`."""
        least = np.where(self.as_logs, -np.inf, -slack)
        return ((self.values >= least) & (self.values < np.inf)).all()


class Reduced(NamedTuple):
    """What is needed to read the answers of the model with slots."""

    log_scale: jax.Array
    #: The free causes, by seat.
    order: jax.Array
    #: The states that each finding allows, weakest first.
    allowed: jax.Array
    positives: jax.Array
    uneven: jax.Array
    #: A factor for every result: 1, or NaN if the case cannot be answered.
    soundness: jax.Array


def reduce(
    layer: Layer, links: Links, slots: int, params: Flat, masks: Flat
) -> tuple[list[jax.Array], Reduced]:
    """Return the numbers of the model with slots.

    They are the logs of the seats' likelihoods, priors included, and of the slots' masks; the plain
    factors of the seats; and the slots' rows, which are logs if any of `params` is.
    """
    masks, as_logs = masks.padded(), bool(params.as_logs.any())
    mask_logs, mask_factors = masks.parts()
    spans, priors, valid = (_log_spans if as_logs else _spans)(layer, params.padded())
    findings = jnp.where(mask_factors > 0, mask_logs, -jnp.inf)[layer.finding_places]
    found = Findings.of(jax.lax.stop_gradient(findings), jnp)
    seating = Seating.of(layer, found.positive, slots, jnp)

    logs, factors = _fold(layer, Flat(spans[:, 0, 1:], as_logs), found)
    prior_logs, prior_factors = Flat(priors.ravel(), as_logs).parts()
    before = (layer.first_free, 0)
    logs += mask_logs[layer.column_places] + jnp.pad(prior_logs, before)
    factors *= mask_factors[layer.column_places] * jnp.pad(prior_factors, before, constant_values=1)
    # The plan is to see that a case is impossible, so a zero of the leaks joins the first cause's.
    scale = found.log_scale(jnp)
    factors = factors.at[1 : layer.starts[1]].multiply(factors[0] * (scale > -jnp.inf))
    scale += logs[0] + jax.nn.logsumexp(logs[layer.first_free :].reshape(-1, layer.states), 1).sum()

    columns, draws = seating.columns(layer, jnp)[1:], seating.draws(layer, links, found, jnp)
    arrays = [logs[columns], seating.log_masks(found, jnp), factors[columns], spans.ravel()[draws]]
    slack = np.full(len(mask_logs), SLACK)
    slack[layer.finding_places] = 0
    positives = found.positive.sum()
    sound = (positives <= slots) & ~found.uneven & valid & masks.valid(slack)
    soundness = jnp.where(sound, 1, jnp.nan).astype(logs.dtype)
    allowed = findings > -jnp.inf
    return arrays, Reduced(scale, seating.order, allowed, positives, found.uneven, soundness)


def _spans(layer: Layer, params: Flat) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the spans of the findings' rows and the priors, normalised, and if they are valid."""
    given = params.values[layer.ranked], params.values[layer.priors]
    rows, priors = (array / jnp.maximum(array.sum(1, keepdims=True), 0) for array in given)
    valid = Flat(jnp.append(rows, priors), False).valid(SLACK)
    return (rows[:, None, None] * in_span(rows.shape[1])).sum(-1), priors, valid


def _log_spans(layer: Layer, params: Flat) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The same in logarithms."""
    logs, factors = params.parts()
    logs = jnp.where(factors > 0, logs, _NOTHING)
    rows, priors = logs[layer.ranked], logs[layer.priors]
    valid = params.valid() & (jnp.append(rows.max(1), priors.max(1)) > LEAST_LOG).all()
    terms = jnp.where(in_span(rows.shape[1]), jax.nn.log_softmax(rows)[:, None, None], _NOTHING)
    return jax.nn.logsumexp(terms, -1), jax.nn.log_softmax(priors), valid


def _fold(layer: Layer, at_most: Flat, found: Findings) -> tuple[jax.Array, jax.Array]:
    """Return both parts of each column's likelihood under the findings that fold.

    A product with several zeros is written in sums of their powers, which gives its first and
    second derivatives with no array over both cases and links.
    """
    logs, factors = at_most.parts()
    zeros = jnp.where(factors < 1, factors, 0)
    table = jnp.stack([logs, factors < 1, zeros, zeros**2], -1)[layer.rows]
    marks = found.folded(logs.shape[1], jnp).reshape(len(table), -1).astype(logs.dtype)
    logs, count, total, squares = jnp.einsum("fs,fcsp->pc", marks, table, precision="highest")
    products = jnp.where(count == 1, total, (count == 2) * (total**2 - squares) / 2)
    return logs, jnp.where(count == 0, 1, products)
