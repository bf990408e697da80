"""Times `jit(value_and_grad)` of a batch against the same model written by hand in JAX.

Both sides take logits and one-hot masks, in float32. The hand-written ones use matrix products, and
`lax.scan` over time. The run fails if gradients disagree.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import mncbn
from benchmarks import machine, markdown, networks
from benchmarks.measurement import check_agreement
from benchmarks.timing import best_time, elapsed

READINGS, ROUNDS = 8, 8
Loss = Callable[[Any, Any], jax.Array]
#: A network, its masks, and the mean log-likelihood by hand.
Job = tuple[Any, dict[str, Any], Loss]


def _states(count: int) -> list[str]:
    return list(map(str, range(count)))


def _table(rng: np.random.Generator, *shape: int, parents: tuple[str, ...] = ()) -> mncbn.Table:
    return mncbn.Table(rng.dirichlet(np.ones(shape[-1]), shape[:-1]), parents)


def _one_hot(rng: np.random.Generator, *shape: int) -> jax.Array:
    return jax.nn.one_hot(rng.integers(shape[-1], size=shape[:-1]), shape[-1])


def chain(states: int, cases: int, length: int = 10) -> Job:
    """A Markov chain with a table for each link, observed at both ends."""
    rng, names = np.random.default_rng(0), [f"x{n}" for n in range(length)]
    models = {n: _table(rng, states, states, parents=(p,)) for p, n in pairwise(names)}
    net = mncbn.Network(
        {name: _states(states) for name in names}, {"x0": _table(rng, states), **models}
    )

    def by_hand(logits: Any, masks: Any) -> jax.Array:
        rows = jax.tree.map(jax.nn.softmax, logits)
        joint = rows["x0"] * masks["x0"]
        for name in names[1:]:
            joint = joint @ rows[name]
        return jnp.log((joint * masks[names[-1]]).sum(axis=1)).mean()

    return net, {name: _one_hot(rng, cases, states) for name in (names[0], names[-1])}, by_hand


def latent_class(states: int, cases: int, items: int = 20) -> Job:
    """One hidden class with observed items."""
    rng, names = np.random.default_rng(0), [f"y{n}" for n in range(items)]
    models = {name: _table(rng, states, READINGS, parents=("class",)) for name in names}
    variables = {"class": _states(states), **{name: _states(READINGS) for name in names}}
    net = mncbn.Network(variables, {"class": _table(rng, states), **models})

    def by_hand(logits: Any, masks: Any) -> jax.Array:
        logs = jax.tree.map(jax.nn.log_softmax, logits)
        found = jnp.hstack([masks[name] for name in names])
        joint = found @ jnp.hstack([logs[name] for name in names]).T + logs["class"]
        return jax.nn.logsumexp(joint, axis=1).mean()

    return net, {name: _one_hot(rng, cases, READINGS) for name in names}, by_hand


def hidden_markov(states: int, cases: int, steps: int = 50) -> Job:
    """Sequences of a hidden Markov model, with about `cases` steps in all."""
    rng = np.random.default_rng(0)
    moves = _table(rng, states, states, parents=("x[-1]",))
    net = mncbn.DynamicNetwork(
        {"x": _states(states), "y": _states(READINGS)},
        {"x": moves, "y": _table(rng, states, READINGS, parents=("x",))},
        {"x": _table(rng, states)},
    )

    def by_hand(logits: Any, masks: Any) -> jax.Array:
        rows = jax.tree.map(jax.nn.softmax, logits)

        def step(prior: jax.Array, likelihood: jax.Array) -> tuple[jax.Array, jax.Array]:
            total = (joint := prior * likelihood).sum(axis=1, keepdims=True)
            return joint / total @ rows["x"], jnp.log(total)

        fits = masks["y"].swapaxes(0, 1) @ rows["y"].T
        start = jnp.broadcast_to(rows["x[0]"], fits.shape[1:])
        return jax.lax.scan(step, start, fits)[1].sum(axis=0).mean()

    return net, {"y": _one_hot(rng, max(cases // 8, 1), steps, READINGS)}, by_hand


def _mean_log(program: Any, logits: Any, masks: Any) -> jax.Array:
    return jnp.mean(jax.vmap(partial(program.log_evidence, logits, log_params=True))(masks))


def compared(job: Job) -> list[float]:
    """Return the seconds of the first call and of a warm one, by hand and in mncbn."""
    net, masks, by_hand = job
    program = mncbn.compile(net)
    logits = jax.device_put(program.logits)

    calls = [
        _jitted(jax.value_and_grad(f), logits, masks)
        for f in (by_hand, partial(_mean_log, program))
    ]
    firsts = list(map(elapsed, calls))
    check_agreement(calls[1]()[1], calls[0]()[1], 1e-3)
    return [*firsts, *_in_turns(calls)]


def rows(sizes: list[int], cases: int) -> Iterator[dict[str, str]]:
    """Yield the table's rows."""
    for make in (chain, latent_class, hidden_markov):
        for states in sizes:
            their_first, first, theirs, ours = compared(make(states, cases))
            yield {
                "Model": make.__name__.replace("_", " "),
                "States": str(states),
                "By hand": markdown.duration(theirs),
                "mncbn": markdown.duration(ours),
                "Times faster": markdown.figure(theirs / ours),
                "At the first call": markdown.figure(their_first / first),
            }


def _jitted(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    compiled, given = jax.jit(function), jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*given))


def _in_turns(calls: Sequence[Callable[[], Any]]) -> list[float]:
    """Return each call's best time. They take turns, so that a slow spell hits them all."""
    rounds = [[best_time(call, 0.1) for call in calls] for _ in range(ROUNDS)]
    return list(map(min, zip(*rounds, strict=True)))


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Return the seconds of a function's first call under `jit`, and of a warm one."""
    return elapsed(call := _jitted(function, *arguments)), _in_turns([call])[0]


def many_findings(cases: int, count: int) -> Iterator[tuple[str, float]]:
    """Time `count` findings a case, whose probability float32 cannot hold, over the time of ten."""
    net = latent_class(8, 1, items=count)[0]
    items = [name for name in net.variables if name != "class"]
    many = np.random.default_rng(0).integers(READINGS, size=(16 * cases, len(items)), dtype=np.int8)
    few = np.where(np.arange(len(items)) < 10, many, -1).astype(np.int8)
    seconds: list[float] = []
    batches = []
    for dtype, indices in (("float32", many), ("float32", few), ("float64", many)):
        program = mncbn.compile(net, targets=["class"], observed=items, dtype=dtype).warmup()
        batches.append(partial(program.query_batch, indices=indices))
        with jax.enable_x64(dtype == "float64"):
            masks, loss = program.encode(indices=indices[:cases]), partial(_mean_log, program)
            timing = _timed(jax.value_and_grad(loss), program.logits, masks)
        seconds.append(timing[1])
    jobs = {"`query_batch`": _in_turns(batches), "`value_and_grad`": seconds}
    for job, (of_many, of_few, in_float64) in jobs.items():
        yield f"{job}: {count} findings a case, over ten, in float32", of_many / of_few
        yield f"{job}: {count} findings a case in float32, over float64", of_many / in_float64


def other_batches(net: mncbn.Network, cases: int) -> dict[str, float]:
    """With the leaves observed, time batches of positions and of parameters."""
    parents = {parent for model in net.models.values() for parent in model.parents}
    program = mncbn.compile(net, observed=[name for name in net.variables if name not in parents])
    drawn, score = program.sample(cases, seed=0), program.log_evidence
    indices = np.transpose([drawn[own].cat.codes for own in program.observed])
    masks, case = program.encode(indices=indices), program.encode(indices=indices[0])
    params, name = jax.device_put(program.params), max(net.params, key=lambda n: net.params[n].size)
    stacks = {key: np.tile(rows, (cases, 1, 1)) for key, rows in net.params.items()}

    def mapped(one: Callable[[Any], Any], batch: Any) -> tuple[float, float]:
        return _timed(jax.vmap(one), batch)

    mapped(partial(score, params), masks)  # This makes the plan.
    by_masks = mapped(partial(score, params), masks)
    encoding = mapped(lambda own: score(params, program.encode(indices=own)), indices)
    by_entry = mapped(lambda rows: score({**params, name: rows}, case), stacks[name])
    by_all = mapped(lambda own: score(own, case), stacks)
    reading = mapped(lambda own: sum(rows.sum() for rows in own.values()), stacks)
    return {
        "First call with `encode(indices=)`, over without": encoding[0] / by_masks[0],
        "`vmap` over the largest table, over masks": by_entry[1] / by_masks[1],
        "`vmap` over all `params`, over summing them": by_all[1] / reading[1],
    }


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="+", default=[4, 16, 64, 256])
    parser.add_argument("--findings", type=int, nargs="+", default=[200, 500], help="in a case")
    parser.add_argument("--cases", type=int, default=1024)
    parser.add_argument("--networks", nargs="*", default=["hepar2", "win95pts", "andes", "pigs"])
    parser.add_argument("--data", type=Path, default=networks.DEFAULT_DATA)
    arguments = parser.parse_args()
    print(machine.describe(["mncbn", "jax"]), end="\n\n")
    print(markdown.table(list(rows(arguments.states, arguments.cases))), end="\n\n")
    ratios = [ratio for n in arguments.findings for ratio in many_findings(arguments.cases, n)]
    jobs = [{"Job": job, "Time": markdown.figure(ratio)} for job, ratio in ratios]
    print(markdown.table(jobs), end="\n\n")
    found = []
    for name in arguments.networks:
        net = mncbn.load(networks.locate(name, arguments.data))
        figures = other_batches(net, arguments.cases).items()
        found.append({"Network": name} | {job: markdown.figure(ratio) for job, ratio in figures})
    if found:
        print(markdown.table(found))


if __name__ == "__main__":
    main()
