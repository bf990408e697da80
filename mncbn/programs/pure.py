"""The pure JAX functions of a program. JAX is imported when the first of them is called."""

from __future__ import annotations

import abc
import dataclasses
import weakref
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from mncbn.compiler.lowering.folding import Layer, is_noisy_max
from mncbn.compiler.transforms.pure import Answer, Argument
from mncbn.evidence.pytrees import checked_masks, checked_params
from mncbn.ir.errors import TooLargeError
from mncbn.ir.model import Model
from mncbn.ir.networks.kinds import AnyNetwork
from mncbn.ir.networks.refusals import Refusing
from mncbn.ir.request import Question
from mncbn.options import Options, checked_axes
from mncbn.planning.plans import Plans
from mncbn.queries.marginals import Targets
from mncbn.runtime import host
from mncbn.runtime.cache import Cache

if TYPE_CHECKING:
    import jax

    from mncbn.programs.pure_folded import FoldedFunction
    from mncbn.runtime.autodiff.pure import Arguments, PureFunction

Arrays = Mapping[str, Any]

_SHARED: weakref.WeakValueDictionary[Hashable, BasePure] = weakref.WeakValueDictionary()
#: The fields of a family that say nothing of its own structure.
_DATA = ("rows", "variables")


class BasePure(Refusing, abc.ABC):
    """What the pure functions of every kind of network share."""

    def __init__(self, net: Any, options: Options) -> None:
        self._net, self._options, self._variables = net, options, net.variables
        self._observed = {name: net.variables[name] for name in options.observed}
        # JAX keeps a trace only while its function lives, and a bound method would die at once.
        for name in vars(type(self)):
            if not name.startswith("_"):
                setattr(self, name, getattr(self, name))

    @classmethod
    def _of(cls, net: Any, options: Options, *plans: Any) -> Self:
        """Return the one object for a network's structure, so that JAX's caches know it again."""
        key = (cls, _structure_of(net._model), net.static, net.final, options)
        return cast(Self, _SHARED.setdefault(key, cls(net, options, *plans)))

    def _checked(
        self, params: Arrays, masks: Arrays, log_masks: bool, log_params: bool
    ) -> tuple[Arguments, frozenset[Argument]]:
        """Return all the arrays, and which of them are logarithms."""
        from mncbn.runtime.autodiff.pure import in_range

        host.require_jax("A pure function")
        masks, steps = self._checked_masks(masks, log_masks)
        params = checked_params(params, self._net._model, "params", whole=True, steps=steps)
        given = {Argument("params", name): rows for name, rows in params.items()}
        given |= {Argument("masks", name): mask for name, mask in masks.items()}
        return in_range(given, [k for k in given if (log_masks, log_params)[k.role == "params"]])

    @abc.abstractmethod
    def _checked_masks(self, masks: Arrays, logarithms: bool) -> tuple[Arrays, int | None]:
        """Also return their number of steps, if they have steps."""

    def _narrowed(
        self, given: Arguments, logs: frozenset[Argument], states: Mapping[str, Any]
    ) -> Arguments:
        """Return the arguments with masks that allow only some `states`."""
        import jax.numpy as jnp

        found = dict(given)
        for name, state in states.items():
            key, here = Argument("masks", name), np.arange(len(self._variables[name]))
            nothing = -np.inf if key in logs else 0.0
            found[key] = jnp.where(here == state[..., None], given.get(key, 1.0), nothing)
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickled, (self._net, self._options.plain())

    @classmethod
    def _unpickled(cls, net: Any, options: dict[str, Any]) -> Self:
        return cls._of(net, Options.from_plain(options))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} functions of {len(self._variables):,} variables>"


class Pure(BasePure):
    """JAX functions of one case, for `jit`, `vmap`, `grad` and `scan`. Get it as `program.pure`.

    It is equal for programs of the same structure and options, so copies do not trace again. An
    impossible case gets NaN posteriors, logs of minus infinity, states of -1 and no derivatives.

    Args:
        params: Rows for every variable, as in `program.params`. Each is divided by its sum.
        masks: Likelihoods for some variables, as from `program.encode`.
        log_params, log_masks: Whether those are logarithms, with minus infinity for a zero. If they
            are not, negative numbers give NaN.

    >>> program.pure == program.with_params({"flu": [[0.5, 0.5]]}).pure
    True
    """

    _REFUSED: ClassVar = {("filter",): "its network has no steps in time. Use marginals."}

    def __init__(self, net: AnyNetwork, options: Options, plans: Plans | None = None) -> None:
        super().__init__(net, options)
        self._plans = plans or Plans(net._model, options)
        self._targets = Targets(options.targets, net.variables)
        self._folded: Cache[PureFunction | FoldedFunction] = Cache()

    def log_evidence(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> jax.Array:
        """Return log P(evidence).

        >>> masks = program.encode({"flu": "yes"})
        >>> round(float(program.pure.log_evidence(program.logits, masks, log_params=True)), 2)
        -2.3
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        return self._sums(Question(), given, logs, "log total").log_total(given)

    def marginals(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> dict[str, jax.Array]:
        """Return a dict of each target's posterior.

        >>> masks = {"cough": np.array([0, 1.0])}
        >>> print(program.pure.marginals(program.params, masks)["flu"].round(1))
        [0.5 0.5]
        """
        return self._of_targets("posteriors", *self._checked(params, masks, log_masks, log_params))

    def log_marginals(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> dict[str, jax.Array]:
        """Return the logs of the posteriors, which are finite wherever a state is possible.

        >>> masks = {"flu": np.array([0, -1000.0])}
        >>> logs = program.pure.log_marginals(program.params, masks, log_masks=True)
        >>> print(logs["flu"][1].round())
        -1002.0
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        return self._of_targets("log posteriors", given, logs)

    def joint(
        self,
        params: Arrays,
        masks: Arrays,
        names: Iterable[str],
        *,
        log_masks: bool = False,
        log_params: bool = False,
    ) -> jax.Array:
        """Return the joint posterior of any variables, with an axis for each of `names`.

        Under `jit`, make `names` static, as a tuple.

        >>> program.pure.joint(program.params, {}, ["flu", "cold"]).shape
        (2, 2)
        """
        question = Question(beliefs=(checked_axes(names, self._variables),))
        given, logs = self._checked(params, masks, log_masks, log_params)
        return self._sums(question, given, logs, "posteriors").beliefs(given)[0]

    def mpe(
        self, params: Arrays, masks: Arrays, *, log_masks: bool = False, log_params: bool = False
    ) -> tuple[dict[str, jax.Array], jax.Array]:
        """Return the position of each variable's most probable state, and log P(those, evidence).

        The derivatives of that log are taken with the states held fixed.

        >>> states, log = program.pure.mpe(program.params, program.encode({"cough": "yes"}))
        >>> int(states["cold"]), round(float(log), 2)
        (1, -2.4)
        """
        import jax

        given, logs = self._checked(params, masks, log_masks, log_params)
        best = self._function(Question(maximized=tuple(self._variables)), given, logs)

        def derivative(point: Any, direction: Any) -> Any:
            states, log = maximum(*point)
            _, slope = jax.jvp(lambda at: self._log_joint(at, logs, states), point, direction)
            fixed = {name: np.zeros((), jax.dtypes.float0) for name in states}
            return (states, log), (fixed, slope)

        maximum = jax.custom_jvp(lambda at: best.states(at))
        maximum.defjvp(derivative)
        states, log = maximum({k: jax.numpy.asarray(a, float) for k, a in given.items()})
        return {name: states[name] for name in self._variables}, log

    def sample(
        self,
        key: jax.Array,
        params: Arrays,
        masks: Arrays,
        *,
        log_masks: bool = False,
        log_params: bool = False,
    ) -> dict[str, jax.Array]:
        """Return one draw from the posterior: a state's position for each variable.

        For more draws, `vmap` over keys.

        >>> import jax
        >>> masks = program.encode({"flu": "yes"})
        >>> int(program.pure.sample(jax.random.key(0), program.params, masks)["flu"])
        1
        """
        given, logs = self._checked(params, masks, log_masks, log_params)
        question = Question(drawn=tuple(self._variables))
        return self._function(question, given, logs).states(given, key)[0]

    def _checked_masks(self, masks: Arrays, logarithms: bool) -> tuple[Arrays, None]:
        return checked_masks(masks, self._observed, logarithms=logarithms), None

    def _function(
        self, question: Question, given: Arguments, logs: frozenset[Argument]
    ) -> PureFunction:
        return self._plans.pure(question, _masked(given), logs, "log total")

    def _sums(
        self, question: Question, given: Arguments, logs: frozenset[Argument], answer: Answer
    ) -> PureFunction | FoldedFunction:
        """Return the function for a question of sums alone, which slots can serve."""
        plans, masked = self._plans, _masked(given)
        kept = () if question is self._targets.question else tuple(question.names)

        def plain() -> PureFunction:
            return plans.pure(question, masked, logs, answer)

        def build() -> PureFunction | FoldedFunction:
            from mncbn.programs.pure_folded import FoldedFunction

            layer = Layer(plans.model, masked, question.names, kept)
            return (
                FoldedFunction(plans, layer, question, logs, answer) if layer.findings else plain()
            )

        if self._options.max_positives is not None:
            return self._folded.get((question, kept, masked, logs, answer), build)
        try:
            return plain()
        except TooLargeError as refusal:
            if not any(is_noisy_max(f) for n, f in plans.model.families.items() if n in masked):
                raise
            raise TooLargeError(
                f"{refusal} If few noisy-OR findings are positive in a case, give compile "
                "max_positives."
            ) from None

    def _of_targets(
        self, answer: Answer, given: Arguments, logs: frozenset[Argument]
    ) -> dict[str, jax.Array]:
        if not (targets := self._targets).rows:
            return {}
        beliefs = self._sums(targets.question, given, logs, answer).beliefs(given)
        found = dict(zip(targets.ordered, beliefs, strict=True))
        return {name: found[name] for name in targets.rows}

    def _log_joint(
        self, given: Arguments, logs: frozenset[Argument], states: Mapping[str, jax.Array]
    ) -> jax.Array:
        """Return log P(states, evidence)."""
        in_states = self._narrowed(given, logs, states)
        return self._function(Question(), in_states, logs).log_total(in_states)


def _masked(given: Arguments) -> tuple[str, ...]:
    return tuple(sorted(name for role, name in given if role == "masks"))


def _structure_of(model: Model) -> Hashable:
    """Describe all of a model but its numbers."""
    families = [
        [type(family).__name__, family.rows.shape]
        + [getattr(family, f.name) for f in dataclasses.fields(family) if f.name not in _DATA]
        for family in model.families.values()
    ]
    scopes = [(name, potential.scope) for name, potential in model.potentials.items()]
    return repr((list(model.variables.items()), families, scopes))
