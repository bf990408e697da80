"""The forms that contractions take in XLA when it runs one case a call."""

import numpy as np
from numpy.testing import assert_allclose

import mncbn
from mncbn.compiler.codegen.arrays import forms
from mncbn.compiler.codegen.arrays.stacking_policy import NOTHING
from tests import reference


def test_each_form_gives_the_posteriors(settings, monkeypatch):
    chosen, choose = set(), forms.on_xla_alone
    monkeypatch.setattr(forms, "on_xla_alone", lambda p: chosen.add(choose(p)) or choose(p))
    settings(most_cases=1, stacking=NOTHING)
    rng, sizes = np.random.default_rng(0), {"a": 3, "b": 17, "c": 18, "d": 16}
    parents = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    net = mncbn.Network(
        {name: list(map(str, range(size))) for name, size in sizes.items()},
        {
            name: mncbn.Table(rng.dirichlet(np.ones(sizes[name]), [sizes[p] for p in own]), own)
            for name, own in parents.items()
        },
    )
    cases = [{"d": "3"}, {"b": "1", "d": "0"}]
    found = mncbn.compile(net, backend="jax").warmup().query_batch(cases)
    assert chosen == set(forms.KernelForm)
    for number, case in enumerate(cases):
        for name, expected in reference.posteriors(net, case)[0].items():
            assert_allclose(found[name][number], expected, atol=1e-12)
