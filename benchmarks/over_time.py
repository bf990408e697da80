"""Times networks over time against hmmlearn, a hand-written `lax.scan` and pyAgrum.

Every program is warm, but for the row on compiling. hmmlearn runs both of its implementations, and
the faster counts. pyAgrum gets the unrolled network. The run fails if answers disagree.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mncbn
from benchmarks import machine, markdown
from benchmarks.measurement import check_agreement
from benchmarks.timing import best_time, elapsed

STATES, READINGS, CHAINS = 4, 6, 12
#: A job, the peer, and the seconds of the peer and of mncbn.
Row = tuple[str, str, float, float]


def hidden_markov(states: int) -> tuple[mncbn.DynamicNetwork, list[Any]]:
    """Return a random model, and its start, its moves and its emissions."""
    rng = np.random.default_rng(0)
    start, moves = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    emissions = rng.dirichlet(np.ones(READINGS), states)
    net = mncbn.DynamicNetwork(
        {"x": mncbn.Values(range(states)), "y": mncbn.Values(range(READINGS))},
        {"x": mncbn.Table(moves, ["x[-1]"]), "y": mncbn.Table(emissions, ["x"])},
        {"x": mncbn.Table(start)},
    )
    return net, [start, moves, emissions]


def timed(work: Callable[[], object]) -> float:
    """Return the best time after a first call."""
    work()
    return best_time(work, 2)


def readings(count: int, steps: int) -> pd.DataFrame:
    """Return sequences of random readings."""
    y = np.random.default_rng(1).integers(READINGS, size=count * steps)
    return pd.DataFrame({"unit": np.arange(count).repeat(steps), "y": y})


def against_hmmlearn(count: int, steps: int, states: int = STATES) -> Iterator[Row]:
    """Time smoothing, and an EM iteration as the difference between a long fit and a short one."""
    from hmmlearn.hmm import CategoricalHMM

    table, kinds = readings(count, steps), ("scaling", "log")
    given = table[["y"]].to_numpy(), [steps] * count
    net, tables = hidden_markov(states)

    def peer(kind: str, iterations: int = 1) -> Any:
        model = CategoricalHMM(
            states, n_iter=iterations, tol=-np.inf, init_params="", implementation=kind
        )
        model.startprob_, model.transmat_, model.emissionprob_ = tables
        return model

    def iteration(fit: Callable[[int], object]) -> float:
        return (timed(partial(fit, 5)) - timed(partial(fit, 1))) / 4

    smooth = partial(mncbn.compile(net, targets=["x"]).smooth, table, by="unit")
    check_agreement(smooth(), {"x": peer("scaling").predict_proba(*given)}, 1e-9)
    theirs = min(timed(partial(peer(kind).predict_proba, *given)) for kind in kinds)
    yield f"Smooth {count:,} of {steps:,} steps", "hmmlearn", theirs, timed(smooth)
    theirs = min(iteration(lambda n, k=k: peer(k, n).fit(*given)) for k in kinds)  # type: ignore[misc]
    ours = iteration(lambda n: mncbn.fit(net, table, by="unit", max_iterations=n, tolerance=0))
    yield "An EM iteration on those", "hmmlearn", theirs, ours


def against_scan(count: int, steps: int) -> Iterator[Row]:
    """Time the value and the gradient of the log-likelihood by logits, in float32."""
    import jax
    import jax.numpy as jnp

    program = mncbn.compile(hidden_markov(STATES)[0])
    masks = jax.nn.one_hot(readings(count, steps)["y"].to_numpy().reshape(count, steps), READINGS)

    def ours(logits: Any, mask: jax.Array) -> jax.Array:
        return program.pure.log_evidence(logits, {"y": mask}, log_params=True)

    def by_hand(logits: Any, mask: jax.Array) -> jax.Array:
        rows = jax.tree.map(jax.nn.softmax, logits)

        def step(prior: jax.Array, likelihood: jax.Array) -> tuple[jax.Array, jax.Array]:
            joint = prior * likelihood
            return joint / joint.sum() @ rows["x"], jnp.log(joint.sum())

        return jax.lax.scan(step, rows["x[0]"][0], mask @ rows["y"].T)[1].sum()

    def measure(one: Any) -> tuple[float, float, Any]:
        function = jax.jit(jax.value_and_grad(lambda p, m: jax.vmap(one, (None, 0))(p, m).mean()))
        call = partial(lambda p: jax.block_until_ready(function(p, masks)), program.logits)
        return elapsed(call), timed(call), call()[1]

    theirs, own = measure(by_hand), measure(ours)
    check_agreement(own[2], theirs[2], 1e-3)
    yield f"`jit(value_and_grad)`, {count:,} of {steps:,} steps", "`lax.scan`", theirs[1], own[1]
    yield "Its first call", "`lax.scan`", theirs[0], own[0]


def against_pyagrum(steps: int) -> Iterator[Row]:
    """Smooth binary chains, each of which feeds the next, under noisy-OR sensors."""
    import pyagrum

    chains, models = [f"x{n}" for n in range(CHAINS)], {}
    for n, name in enumerate(chains):
        models[name] = mncbn.NoisyOr({f"{name}[-1]": 0.8, f"{chains[n - 1]}[-1]": 0.1}, leak=0.05)
    sensors = {f"y{n}": chains[n : n + 3] for n in range(0, CHAINS, 3)}
    models |= {y: mncbn.NoisyOr(dict.fromkeys(xs, 0.6), leak=0.02) for y, xs in sensors.items()}
    initial = dict.fromkeys(chains, mncbn.Table([0.9, 0.1]))
    net = mncbn.DynamicNetwork(dict.fromkeys(models, ("no", "yes")), models, initial)
    table = mncbn.compile(net).sample(steps, seed=0)[list(sensors)]
    flat = mncbn.to_pyagrum(net.unroll(steps))

    def theirs() -> dict[str, Any]:
        engine = pyagrum.LazyPropagation(flat)
        engine.setEvidence({f"{y}[{t}]": table[y][t] for y in sensors for t in range(steps)})
        engine.makeInference()
        return {x: [engine.posterior(f"{x}[{t}]").tolist() for t in range(steps)] for x in chains}

    smooth = partial(mncbn.compile(net, targets=chains).smooth, table)
    expected: dict[str, Any] = {}
    seconds = elapsed(lambda: expected.update(theirs()))
    check_agreement(smooth(), {name: np.array(rows) for name, rows in expected.items()}, 1e-6)
    yield f"Smooth {CHAINS} coupled chains, {steps} steps", "pyAgrum", seconds, timed(smooth)


def growth(steps: int) -> Iterator[Row]:
    """Compare a sequence with one of ten times the length."""
    smooth = mncbn.compile(hidden_markov(STATES)[0], targets=["x"]).smooth
    short, long = (timed(partial(smooth, readings(1, n)[["y"]])) for n in (steps, 10 * steps))
    yield f"Smooth {steps:,} steps", "Ten times as many", long, short


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of every length and count")
    parser.add_argument("--unrolled", type=int, default=20, help="the steps that pyAgrum gets")
    parser.add_argument("--states", type=int, default=STATES, help="in the rows against hmmlearn")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit had not converged")
    thousand, long = (max(int(n * arguments.scale), 2) for n in (1000, 100_000))
    rows = [
        *against_hmmlearn(thousand, 100, arguments.states),
        *against_hmmlearn(1, long, arguments.states),
        *against_scan(32, thousand),
        *against_pyagrum(arguments.unrolled),
        *growth(long),
    ]
    print(machine.describe(["mncbn", "jax", "hmmlearn", "pyagrum"]), end="\n\n")
    labels = ("Job", "Against", "Its time", "mncbn", "Times faster")
    cells = (
        (job, peer, *map(markdown.duration, (theirs, ours)), markdown.figure(theirs / ours))
        for job, peer, theirs, ours in rows
    )
    print(markdown.table([dict(zip(labels, row, strict=True)) for row in cells]))


if __name__ == "__main__":
    main()
