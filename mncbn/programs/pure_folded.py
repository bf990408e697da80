"""The pure functions of a program that is told `max_positives`.

JAX operations fold the absent noisy-MAX findings and fill the slots. What they give is the
parameters and masks of a smaller model, whose own pure function does the rest.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mncbn.compiler.lowering.folding import Layer
from mncbn.compiler.transforms.pure import Answer, Argument
from mncbn.ir.errors import EvidenceError, ModelError, TooLargeError
from mncbn.ir.family import TableFamily
from mncbn.ir.model import Model
from mncbn.ir.request import Question
from mncbn.planning.plans import Plans
from mncbn.planning.seating import Links
from mncbn.planning.slot_plans import for_slots
from mncbn.planning.traced_folding import Flat, Reduced, reduce
from mncbn.runtime.autodiff.pure import Arguments, as_floats
from mncbn.runtime.autodiff.regroup import joined, regrouped
from mncbn.runtime.backends.registry import on_host


class FoldedFunction:
    """Answers as a `PureFunction` does."""

    def __init__(
        self,
        plans: Plans,
        layer: Layer,
        question: Question,
        logs: frozenset[Argument],
        answer: Answer,
    ) -> None:
        """The arguments in `logs` come as logarithms."""
        options, tied = plans.options, len(layer.tied)
        self._layer, self._logs, self._answer = layer, logs, answer
        self._asked, self._variables = question.beliefs, plans.model.variables
        self._slots = min(options.max_positives or 0, len(layer.findings))
        self._host = on_host(options.backend)
        # The findings are in order of their free causes, so the last of them have the most.
        most = layer.degrees[len(layer.findings) - self._slots :]
        wiring = layer.wiring(np.cumsum(most).tolist())
        self._links = Links.of(layer, wiring)
        free = list(map(layer.seat, range(tied, len(layer.causes))))
        slots = [layer.name("positive", number) for number in range(self._slots)]
        copies = {layer.name("copy", seat): name for seat, name in enumerate(layer.tied)}
        model = _with_copies(layer.model(wiring, len(layer.causes)), copies)

        def params(names: Any) -> dict[Argument, tuple[int, ...]]:
            return {Argument("params", name): model.params[name].shape for name in names}

        def masks(names: Any) -> dict[Argument, tuple[int, ...]]:
            return {Argument("masks", name): (len(model.variables[name]),) for name in names}

        #: The smaller model's arguments: the caller's own, fixed ones, and those that are made.
        self._kept = [*params(layer.rest), *masks(layer.other_masks)]
        self._fixed = {key: model.params[key.name] for key in params(copies)}
        as_logs = masks(layer.tied) | params(free) | masks(slots)
        self._made = as_logs | masks([*copies, *free]) | params(slots)
        if any(Argument("params", name) in logs for name in layer.layout.spans):
            as_logs |= params(slots)
        masked = tuple(name for role, name in [*self._kept, *self._made] if role == "masks")

        self._staying = [group for group in self._asked if group[0] in model.variables]
        # A folded finding's posterior needs some other, which says whether the case is possible.
        seated = (free or layer.tied[:1]) if len(self._staying) < len(self._asked) else []
        question = Question(beliefs=(*((name,) for name in seated), *self._staying))
        smaller = Plans(
            model, replace(options, observed=masked, settings=for_slots(options.settings))
        )
        try:
            all_logs = logs.intersection(self._kept).union(as_logs)
            self._function = smaller.pure(question, masked, all_logs, answer)
        except TooLargeError as refusal:
            raise TooLargeError(
                f"max_positives={self._slots} is too many: each one doubles the work. {refusal}"
            ) from None
        # Outside a caller's `jit`, each of their many operations would be compiled apart.
        self._before, self._after = jax.jit(self._reduced), jax.jit(self._unseated)

    def log_total(self, given: Arguments) -> jax.Array:
        """Return log P(evidence)."""
        arguments, reduced = self._arguments(given)
        log = self._function.log_total(arguments)
        return jnp.where(log == -jnp.inf, log, log + reduced.log_scale) * reduced.soundness

    def beliefs(self, given: Arguments) -> list[jax.Array]:
        """Return an array for each of the question's groups of variables."""
        arguments, reduced = self._arguments(given)
        found: list[jax.Array] = self._after(self._function.beliefs(arguments), reduced)
        return found

    def _arguments(self, given: Arguments) -> tuple[Arguments, Reduced]:
        layer, dtype = self._layer, np.dtype(jnp.result_type(float))
        params = [as_floats(given[Argument("params", n)], dtype) for n in layer.layout.spans]
        masks = {name: as_floats(given[Argument("masks", name)], dtype) for name in layer.masked}
        made, reduced = self._before(params, masks)
        if not isinstance(reduced.positives, jax.core.Tracer):
            _refuse_unfit(int(reduced.positives), bool(reduced.uneven), self._slots)
        kept = {key: given[key] for key in self._kept}
        return kept | self._fixed | dict(zip(self._made, made, strict=True)), reduced

    def _reduced(self, params: list[Any], masks: dict[str, Any]) -> tuple[list[Any], Reduced]:
        def flat(role: Any, names: Any, arrays: list[Any]) -> Flat:
            as_logs = [Argument(role, name) in self._logs for name in names]
            return Flat(joined(arrays, self._host), np.repeat(as_logs, [a.size for a in arrays]))

        layer = self._layer
        masks = masks | _not_differentiated({f.child: masks[f.child] for f in layer.findings})
        in_order = [masks[name] for name in layer.masked]
        given = flat("params", layer.layout.spans, params), flat("masks", layer.masked, in_order)
        arrays, reduced = reduce(layer, self._links, self._slots, *given)
        return regrouped(arrays, list(self._made.values()), self._host), reduced

    def _unseated(self, beliefs: list[jax.Array], reduced: Reduced) -> list[jax.Array]:
        """Return the beliefs that were asked for, given those of the smaller model."""
        layer, count = self._layer, len(beliefs) - len(self._staying)
        parts, groups = beliefs[count:], list(self._staying)
        if count and layer.free:
            seated = joined(beliefs[:count], self._host).reshape(count, -1)
            parts.append(seated[jnp.argsort(reduced.order)])
            groups += [(name,) for name in layer.free]
        if count:
            # Only a finding that is in one state has a posterior without a slot of its own.
            known = (reduced.allowed.sum(1, keepdims=True) == 1) & ~jnp.isnan(beliefs[0]).any()
            states = jnp.where(known, reduced.allowed.astype(beliefs[0].dtype), jnp.nan)
            states = jnp.log(states) if self._answer == "log posteriors" else states
            own = [n * states.shape[1] + np.argsort(f.order) for n, f in enumerate(layer.findings)]
            parts.append(states.ravel()[np.concatenate(own)])
            groups += [(family.child,) for family in layer.findings]
        shapes = [tuple(len(self._variables[name]) for name in group) for group in groups]
        whole = joined(parts, self._host) * reduced.soundness
        found = dict(zip(groups, regrouped([whole], shapes, self._host), strict=True))
        return [found[group] for group in self._asked]


def _with_copies(model: Model, copies: dict[str, str]) -> Model:
    """A cause that is not free takes the second part of its likelihood on a copy of itself."""
    variables, families = dict(model.variables), dict(model.families)
    for copy, cause in copies.items():
        variables[copy] = variables[cause]
        families[copy] = TableFamily(copy, (cause,), variables, np.eye(len(variables[cause])))
    return Model(variables, families)


def _refuse_unfit(positives: int, uneven: bool, most: int) -> None:
    if positives > most:
        raise EvidenceError(
            f"The case has {positives:,} positive findings, and max_positives is {most:,}. "
            "Raise it, or use query."
        )
    if uneven:
        raise EvidenceError(
            "Under max_positives, a noisy-MAX finding must allow one run of states equally, and "
            "give all weaker states one likelihood. Use query for other findings."
        )


@jax.custom_jvp
def _not_differentiated(masks: dict[str, Any]) -> dict[str, Any]:
    return masks


@_not_differentiated.defjvp
def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise ModelError(
        "Under max_positives there are no derivatives by the masks of noisy-OR and noisy-MAX "
        "findings, since each would need a slot. Apply jax.lax.stop_gradient to those masks."
    )
