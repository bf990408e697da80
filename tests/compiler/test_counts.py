"""What is counted of a plan, against the definitions."""

import pytest

from mncbn.compiler.transforms.batching import batched
from mncbn.compiler.transforms.packing import MASKS, Signature, pack_beliefs
from mncbn.ir.plan.steps import CASE
from mncbn.ir.request import Method
from tests.generators import mixed_network
from tests.networks import compile_marginals


def marginals(net):
    return compile_marginals(net, list(net.variables), list(net.variables), Method())


@pytest.mark.parametrize("seed", range(4))
def test_packed_plans_have_their_own_sizes_and_work(seed):
    whole = marginals(mixed_network(seed, size=8)).plan
    packed = pack_beliefs(whole, Signature(whole))
    for plan in (whole, packed.plan, batched(packed, {MASKS}, 3).plan):
        assert plan.inputs == tuple(n for n, step in enumerate(plan.steps) if not step.operands)
        for step, entries, work in zip(plan.steps, plan.entries, plan.work, strict=True):
            labels = set(step.scope).union(*(plan.steps[n].scope for n in step.operands))
            assert entries == plan.size(step.scope)
            assert work == (plan.size(labels) if step.operands else 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_case_peaks_at_the_arrays_that_are_still_needed(seed):
    whole = marginals(mixed_network(seed, size=8)).plan
    packed = pack_beliefs(whole, Signature(whole))
    steps, entries = packed.plan.steps, packed.plan.entries
    own = {n for n, step in enumerate(steps) if CASE in step.scope}

    def held(now):
        later = {operand for step in steps[now:] for operand in step.operands}
        made = {n for n in {*later, *packed.plan.outputs} if n <= now}
        alive = own & {now, *made, *packed.plan.inputs}
        return sum(entries[n] for n in [*alive, *steps[now].operands])

    assert packed.footprint.case_entries == max(held(n) for n in own if steps[n].operands)
