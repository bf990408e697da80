"""Absent noisy-MAX findings fold into their causes, and positive ones stand in slots."""

import pickle
import tracemalloc
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mncbn
from benchmarks import qmr
from mncbn.planning.slot_plans import SlotJob
from tests import generators, reference
from tests.backends import BACKENDS

TEMPLATES = {"without_slots": 1e20, "own_slots": 1e10}
OWN_LINKS = {"without_slots": 1e20, "own_slots": 1e-10}
FINDINGS = [f"f{number}" for number in range(5)]


def diagnosis(seed, zeros=0.0, tied=True):
    """Five causes, of which some have a parent, a child or three states, and five findings."""
    rng = np.random.default_rng(seed)
    sizes = dict.fromkeys(["age", "a", "b", "c", "d", "e", "test", *FINDINGS], 2)
    sizes |= {"e": 2 + tied, "f0": 3, "f1": 4}
    variables = {name: [f"s{n}" for n in range(size)] for name, size in sizes.items()}
    parents = {"a": ["age"], "test": ["b"]} if tied else {}
    models = {}
    for name, size in sizes.items():
        own = parents.get(name, [])
        models[name] = mncbn.Table(generators.rows(rng, [sizes[p] for p in own], size), own)
    for name in FINDINGS:
        causes = rng.choice(list("abcde"), rng.integers(1, 5), replace=False).tolist()
        models[name] = mncbn.NoisyMax(
            {c: generators.rows(rng, [sizes[c] - 1], sizes[name], zeros) for c in causes},
            leak=generators.rows(rng, [], sizes[name]) if rng.random() < 0.7 else None,
            inactive={causes[0]: "s1"},
            order=rng.permutation(variables[name]).tolist(),
        )
    return mncbn.Network(variables, models)


def cases_of(seed, net, count=12, uneven=True):
    """Hard findings, blanks, sets and likelihoods, mostly on the findings."""
    rng, cases = np.random.default_rng(seed), []
    for _ in range(count):
        case = {}
        for name, states in net.variables.items():
            order = list(getattr(net.models[name], "order", states))
            kinds = [order[0], order[rng.integers(len(order))], set(order[1:]), None]
            weights = rng.random(len(states) if uneven else 2)
            kinds.append([weights[min(order.index(s), len(weights) - 1)] for s in states])
            if (found := kinds[rng.integers(5)]) and rng.random() < (name in FINDINGS or 0.2):
                case[name] = found
        cases.append(case)
    return cases


def table_of(net, cases):
    return pd.DataFrame(
        {n: pd.Series([c.get(n) for c in cases], dtype=object) for n in net.variables}
    )


def masks_of(net, cases):
    return {
        name: np.array([reference.mask(states, case.get(name, set(states))) for case in cases])
        for name, states in net.variables.items()
    }


def enumerated(net, params, masks):
    """Return P(each case), as a sum over the states of all but the findings."""
    names = [name for name in net.variables if name not in FINDINGS]
    grid = np.indices([len(net.variables[name]) for name in names]).reshape(len(names), -1)
    states, weight = dict(zip(names, grid, strict=True)), 1.0
    for name, model in net.models.items():
        if name not in FINDINGS:
            row = states[model.parents[0]] if model.parents else 0
            weight = weight * params[name][row, states[name]] * masks[name][:, states[name]]
            continue
        order = [net.variables[name].index(state) for state in model.order]
        sums, first = params[name][:, order].cumsum(1), 0
        at_most = 1 if model.leak is None else sums[-1]
        for cause in model.parents:
            idle = net.variables[cause].index(model.inactive.get(cause, "s0"))
            row = first + np.maximum(states[cause] - (states[cause] >= idle), 0)
            at_most = at_most * np.where((states[cause] == idle)[:, None], 1, sums[row])
            first += len(net.variables[cause]) - 1
        weight = weight * (masks[name][:, order] @ np.diff(at_most, prepend=0).T)
    return weight.sum(1)


def slopes_of(function, arrays):
    """Differentiate by complex steps, which are exact at zeros too."""
    slopes = {name: np.zeros(array.shape) for name, array in arrays.items()}
    for name, array in arrays.items():
        for index in np.ndindex(array.shape):
            moved = array.astype(complex)
            moved[index] += 1e-30j
            slopes[name][index] = function({**arrays, name: moved}).imag / 1e-30
    return slopes


def possible(net, cases):
    return [case for case in cases if reference.joint(net, case).sum() > 1e-12]


@pytest.fixture
def slotted(monkeypatch):
    """Record the slots of each job that is made."""
    made, make = [], SlotJob.__init__

    def recording(job, *arguments):
        make(job, *arguments)
        made.append(job.slots)

    monkeypatch.setattr(SlotJob, "__init__", recording)
    return made


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def quick_xla():
    """These programs run once, so XLA need not optimise them."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def check_batch(net, cases, tolerance=1e-10, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(have probability zero|used as evidence)")
        found = mncbn.compile(net, **options).query_batch(table_of(net, cases))
    for number, case in enumerate(cases):
        expected, total = reference.posteriors(net, case)
        assert found.impossible[number] == (total < 1e-14)
        assert np.exp(found.log_evidence[number]) == pytest.approx(total, tolerance, 1e-14)
        for name in found:
            wanted = np.nan if found.impossible[number] else expected[name]
            np.testing.assert_allclose(found[name][number], wanted, atol=tolerance)


@pytest.mark.parametrize("way", [TEMPLATES, OWN_LINKS])
@pytest.mark.parametrize("seed", range(1, 4))
def test_a_batch_matches_enumeration(seed, way, settings, slotted):
    settings(**way)
    net = diagnosis(seed, zeros=0.3 * (seed % 2), tied=seed < 2)
    check_batch(net, [*cases_of(seed, net, 8), {}])
    assert slotted


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_in_float32(backend, settings, slotted):
    settings(**TEMPLATES)
    net = diagnosis(4)
    cases = [{"f2": first, "f3": second} for first, second in [("s0", "s1"), ("s1", "s0")]]
    check_batch(net, cases, 1e-5, backend=backend, dtype="float32", targets=["age", "c", "e"])
    assert slotted


def test_invalid_cases_are_flagged(settings):
    settings(**TEMPLATES)
    net = diagnosis(0)
    found = mncbn.compile(net).query_batch({"f2": ["s0", "oops", "s1"]}, errors="flag")
    assert found.invalid.tolist() == [False, True, False]
    np.testing.assert_allclose(found["c"][2], reference.posteriors(net, {"f2": "s1"})[0]["c"])


@pytest.mark.parametrize("way", [TEMPLATES, OWN_LINKS])
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_a_step_of_em_matches_enumeration(seed, way, settings, slotted):
    settings(**way)
    net = diagnosis(seed, zeros=0.3 * (seed % 2), tied=seed < 2)
    everywhere = {name: [1.0] * (len(states) - 1) + [0.5] for name, states in net.variables.items()}
    cases = possible(net, [*cases_of(seed, net, 8), everywhere])
    weights, masks = np.arange(1.0, len(cases) + 1), masks_of(net, cases)
    slopes = slopes_of(lambda params: weights @ np.log(enumerated(net, params, masks)), net.params)
    fitted = mncbn.fit(
        net,
        table_of(net, cases),
        weights=weights,
        smoothing=0,
        max_iterations=1,
        frozen=["f4", "d"],
    )
    assert slotted
    for name, rows in net.params.items():
        counts = rows if name in ("f4", "d") else rows * slopes[name]
        expected = counts / counts.sum(1, keepdims=True)
        np.testing.assert_allclose(fitted.network.params[name], expected, atol=1e-9)


def certain_and_rare():
    """Only `a` explains `x`, and 40 absent findings leave `a` a likelihood of 1e-800."""
    models = {name: mncbn.Table([0.5, 0.5]) for name in "ab"}
    models |= {f"f{n}": mncbn.NoisyMax({"a": [[1e-20, 1]]}) for n in range(40)}
    models |= {"x": mncbn.NoisyOr({"a": 0.5}), "y": mncbn.NoisyOr({"b": 0.5})}
    net = mncbn.Network({name: ["no", "yes"] for name in models}, models)
    absent = {f"f{n}": "no" for n in range(40)}
    cases = [absent | {"x": "yes", "y": "yes"}, absent | {"x": "no", "y": "yes"}]
    return net, cases, [np.log(1 / 16) + 40 * np.log(1e-20), np.log(1 / 8)]


@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_a_likelihood_below_the_range_of_floats(settings, hasty, slotted):
    settings(**TEMPLATES)
    net, cases, logs = certain_and_rare()
    program = mncbn.compile(net, targets=["a"], max_positives=2)
    found = program.query_batch(pd.DataFrame(cases))
    np.testing.assert_allclose(found.log_evidence, logs)
    np.testing.assert_allclose(found["a"], [[0, 1], [1, 0]])
    fitted = mncbn.fit(net, pd.DataFrame(cases), smoothing=0, max_iterations=1)
    np.testing.assert_allclose(fitted.network.params["a"], [[0.5, 0.5]])
    assert slotted
    log = program.pure.log_evidence(program.params, program.encode(cases[0]))
    assert float(log) == pytest.approx(logs[0], 1e-5)


def many_cases(count, most, size=5):
    net = qmr.generate(6 * size, 10 * size, 70 * size, 0, 0).net
    findings, rng = [name for name in net.variables if name[0] == "f"], np.random.default_rng(0)
    positive = rng.permuted(np.arange(10 * size) < rng.integers(0, most + 1, (count, 1)), axis=1)
    return net, pd.DataFrame(np.where(positive, "present", "absent"), columns=findings)


@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_slots_are_chosen_by_cost_and_keep_the_memory_limit(hasty, slotted):
    net, table = many_cases(20, 6)
    diseases = [name for name in net.variables if name[0] == "d"]
    sweeps = [qmr.Sweep(qmr.Diagnosis(net, diseases, dict(row))) for _, row in table.iterrows()]
    logs = np.log([sweep.evidence() for sweep in sweeps])
    for limit in (None, 60_000):
        found = mncbn.compile(net, targets=diseases, memory_limit=limit).query_batch(table)
        np.testing.assert_allclose(found.log_evidence, logs, rtol=1e-12)
        expected = list(map(sweeps[0].posteriors().get, diseases))
        np.testing.assert_allclose([found[name][0, 1] for name in diseases], expected, rtol=1e-10)
        assert 0 < len(slotted) < 10 or limit
    history = mncbn.fit(net, table, smoothing=0, max_iterations=2).log_likelihood
    assert history[0] == pytest.approx(logs.mean())
    assert history[0] < history[1] < history[2]
    with pytest.raises(mncbn.TooLargeError, match="max_flops"):
        mncbn.fit(diagnosis(0), {name: ["s0", "s1"] for name in FINDINGS}, max_flops=10)


def test_causes_that_no_slot_has_count_against_the_memory_limit(settings, hasty, slotted):
    settings(**TEMPLATES)
    causes = {f"c{n}": mncbn.Table([0.99, 0.01]) for n in range(200)}
    models = causes | {"x": mncbn.NoisyOr(dict.fromkeys(causes, 0.1))}
    models["y"] = mncbn.NoisyOr({"c0": 0.5})
    net, limit = mncbn.Network(dict.fromkeys(models, ("no", "yes")), models), 2**21
    program = mncbn.compile(net, targets=["c0"], observed=["x", "y"], memory_limit=limit)
    indices = np.tile([0, 1], (500, 1))
    program.query_batch(indices=indices)
    tracemalloc.start()
    try:
        found = program.query_batch(indices=indices)
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found.log_evidence, np.log(0.01 * 0.9 * 0.5 * 0.999**199))
    assert slotted


@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_what_every_case_observes_is_sliced_out(settings, slotted):
    net = diagnosis(0)
    known = [{"age": f"s{n % 2}", "test": "s1", "b": f"s{n // 3}", "c": "s1"} for n in range(6)]
    cases = possible(
        net, [case | own for case, own in zip(cases_of(0, net, 6), known, strict=True)]
    )
    expected = mncbn.fit(net, table_of(net, cases), max_iterations=1).network.params
    settings(**TEMPLATES)
    check_batch(net, cases)
    found = mncbn.fit(net, table_of(net, cases), max_iterations=1).network.params
    assert slotted
    for name, rows in expected.items():
        np.testing.assert_allclose(found[name], rows, atol=1e-12)


@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_a_case_that_fits_no_slot_is_fitted_by_its_own_plan(settings, hasty, slotted, planned):
    settings(**TEMPLATES)
    net, table = many_cases(3, 2, size=2)
    grade = mncbn.NoisyMax({"d0": [[0.2, 0.3, 0.5]], "d1": [[0.5, 0.4, 0.1]]}, leak=[0.8, 0.1, 0.1])
    net = mncbn.Network({**net.variables, "g": ["a", "b", "c"]}, {**net.models, "g": grade})
    even, uneven = (
        mncbn.fit(net, table.assign(g=[[1, second, 9], "b", "a"]), max_iterations=1, max_flops=2e4)
        for second in (1, 1 + 1e-12)
    )
    assert slotted
    assert any(pattern.allowed for pattern in planned)
    np.testing.assert_allclose(uneven.log_likelihood, even.log_likelihood)
    for name, rows in even.network.params.items():
        np.testing.assert_allclose(uneven.network.params[name], rows, atol=1e-10)


def test_warmup_takes_a_model_that_only_slots_can_hold():
    causes = {f"c{n}": mncbn.Table([0.9, 0.1]) for n in range(30)}
    findings = {f"f{n}": mncbn.NoisyOr(dict.fromkeys(causes, 0.5)) for n in range(30)}
    net = mncbn.Network(dict.fromkeys([*causes, *findings], ("no", "yes")), causes | findings)
    program = mncbn.compile(net, targets=["c0"], observed=list(findings), memory_limit=2**26)
    found = program.warmup().query_batch(indices=np.zeros((2, 30), int))
    assert found["c0"][:, 1] == pytest.approx(0.1 / (0.9 * 2**30 + 0.1), rel=1e-9, abs=0)


def test_a_cheap_plan_gets_no_slots(slotted):
    net = diagnosis(0)
    check_batch(net, possible(net, cases_of(0, net, 3)))
    assert not slotted


@pytest.mark.parametrize(("tied", "logs"), [(True, False), (False, True)])
def test_pure_gradients_match_enumeration_at_zeros_too(tied, logs, x64, hasty):
    net = diagnosis(1, zeros=0.4, tied=tied)
    masks = masks_of(net, possible(net, cases_of(1, net, 24, uneven=False)))
    program = mncbn.compile(net, max_positives=5)

    def expected(arrays):
        rows = {name: arrays[name] / arrays[name].sum(1, keepdims=True) for name in net.params}
        return np.log(enumerated(net, rows, masks | {"c": arrays["mask"]})).sum()

    def found(arrays):
        params = {name: arrays[name] for name in net.params}
        one = partial(program.pure.log_evidence, params, log_params=logs)
        return jax.vmap(one)(masks | {"c": arrays["mask"]}).sum()

    plain = {**net.params, "mask": masks["c"]}
    log, slopes = jax.jit(jax.value_and_grad(found))({**plain, **(program.logits if logs else {})})
    assert log == pytest.approx(expected(plain), 1e-12)
    for name, slope in slopes_of(expected, plain).items():
        chained = slope * plain[name] if logs and name != "mask" else slope
        np.testing.assert_allclose(slopes[name], chained, 1e-7, 1e-9)


def test_pure_second_derivatives_at_two_certain_links_and_none_past_max_positives(x64):
    links = {name: mncbn.NoisyOr({"a": 1.0}) for name in "xy"}
    net = mncbn.Network(
        dict.fromkeys("axy", ("no", "yes")), {"a": mncbn.Table([0.2, 0.8]), **links}
    )
    program = mncbn.compile(net, max_positives=0)

    def log(masks, misses):
        rows = {name: jnp.array([[q, 1 - q]]) for name, q in zip("xy", misses, strict=True)}
        return program.pure.log_evidence({**program.params, **rows}, masks)

    @jax.jit
    def derivatives(masks):
        first = jax.value_and_grad(partial(log, masks))
        (value, slopes), (_, row) = jax.jvp(first, (np.zeros(2),), (np.array([1.0, 0]),))
        return value, *slopes, *row

    absent, positive = (derivatives(program.encode({"x": "no", "y": y})) for y in ("no", "yes"))
    np.testing.assert_allclose(absent, [np.log(0.2), 0, 0, 0, 4])
    assert np.isnan(positive).all()


def test_pure_posteriors_match_enumeration_unless_positives_are_too_many(x64, hasty):
    net = diagnosis(1, zeros=0.3)
    cases = cases_of(1, net, 12, uneven=False)
    program, masks = mncbn.compile(net, max_positives=3), masks_of(net, cases)
    one = partial(program.pure.marginals, program.params, log_masks=True)
    weakest = {n: net.variables[n].index(net.models[n].order[0]) for n in FINDINGS}
    unlike = [(masks[n] != masks[n][:, [weakest[n]]]) & (masks[n] > 0) for n in FINDINGS]
    too_many = sum(marks.any(1) for marks in unlike) > 3
    assert 0 < too_many.sum() < len(cases)
    with np.errstate(divide="ignore"):
        found = jax.vmap(one)(jax.tree.map(np.log, masks))
    for number, case in enumerate(cases):
        expected, total = reference.posteriors(net, case)
        for name, posteriors in jax.device_get(found).items():
            several = name in FINDINGS and np.count_nonzero(masks[name][number]) > 1
            wanted = np.nan if total < 1e-14 or several or too_many[number] else expected[name]
            np.testing.assert_allclose(posteriors[number], wanted, atol=1e-10)


def test_a_pure_joint_keeps_its_variables(x64):
    net, case = diagnosis(2, tied=False), {"f2": "s0", "f3": "s1", "f4": "s0"}
    program = pickle.loads(pickle.dumps(mncbn.compile(net, max_positives=3, backend="jax")))
    found = program.pure.joint(program.params, program.encode(case), ["a", "c"])
    np.testing.assert_allclose(found, program.joint(["a", "c"], case))


def test_what_slots_cannot_do_is_refused_by_name(hasty):
    net = diagnosis(0)
    plain, wide = (mncbn.compile(net, max_positives=most, max_flops=10) for most in (None, 4))
    masks = plain.encode(dict.fromkeys(FINDINGS))
    with pytest.raises(mncbn.TooLargeError, match="give compile max_positives"):
        plain.pure.log_evidence(plain.params, masks)
    with pytest.raises(mncbn.TooLargeError, match="max_positives=4 is too many"):
        wide.pure.log_evidence(wide.params, masks)
    program = mncbn.compile(net, max_positives=1)
    log, blank = partial(program.pure.log_evidence, program.params), {"f2": np.ones(2)}
    with pytest.raises(mncbn.ModelError, match="no derivatives by the masks"):
        jax.grad(log)(blank | {"f0": jnp.ones(3)})
    with pytest.raises(mncbn.EvidenceError, match="2 positive findings, and max_positives is 1"):
        log(program.encode({name: net.models[name].order[-1] for name in ("f0", "f2")}))
    with pytest.raises(mncbn.EvidenceError, match="one run of states"):
        log(blank | {"f0": np.array([1.0, 2, 3])})
    for wrong in (-1, 1.5, True):
        with pytest.raises(mncbn.ModelError, match="max_positives must be a whole number"):
            mncbn.compile(net, max_positives=wrong)
    with pytest.raises(mncbn.ModelError, match="not a DynamicNetwork"):
        mncbn.compile(generators.dynamic_network(0), max_positives=1)
