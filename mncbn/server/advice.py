"""What the page says of a target: why it stands where it does, and what to observe next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.traversal import descendants
from mncbn.options import Choices, checked_event
from mncbn.programs.compile import compile
from mncbn.programs.decisions import DecisionProgram
from mncbn.programs.static import Program
from mncbn.queries.decisions.relevance import graph_of

#: The most rows in a ranking or a policy.
_ROWS = 40
#: Fewer bits than this may be a rounding error.
_LEAST_BITS = 1e-13

Findings = Mapping[str, Any] | None
Answer = dict[str, Any]


def of_variable(
    program: Program, target: str, state: Any, evidence: Findings, *, unrolled: bool
) -> Answer:
    """Explain a state, by default the likeliest, and rank the other variables by their bits.

    Over time each has only its best step, or the target's own steps would crowd out the rest.
    """
    gains = _bits(program, target, evidence)
    if unrolled:
        best = {split_index(name)[0]: name for name in reversed(gains)}
        gains = {name: gain for name, gain in gains.items() if name in best.values()}
    return _reasons(program, target, state, evidence) | {"next": _ranked(gains)}


def under_policy(
    program: DecisionProgram, target: str, state: Any, evidence: Findings, choices: Choices
) -> Answer:
    """Do so with the policy held as it is.

    What an open decision would cause cannot be observed yet. It is listed under `later`, with the
    option after which it tells most, whether or not the policy takes that.
    """
    net, strategy = program.network, program.decide(evidence)
    evidence = {n: found for n, found in (evidence or {}).items() if n not in net.decisions}
    caused = {name: descendants(graph_of(net, {}), name) for name in strategy.policy}
    later: dict[str, tuple[str, float, str, str]] = {}
    for decision, below in caused.items():
        options = net.variables[decision] if (below - {target}) & net.models.keys() else ()
        for option, certain in zip(options, np.eye(len(options)).tolist(), strict=True):
            forced = compile(strategy.network.do({decision: certain}), **choices)
            for name, gain in _bits(forced, target, evidence).items():
                if name in below and (name not in later or gain > later[name][1] + _LEAST_BITS):
                    later[name] = (name, gain, decision, option)
    following, barred = compile(strategy.network, **choices), set(net.decisions)
    barred.update(*caused.values())
    gains = {n: gain for n, gain in _bits(following, target, evidence).items() if n not in barred}
    return _reasons(following, target, state, evidence) | {
        "next": _ranked(gains),
        "later": sorted(later.values(), key=lambda row: -row[1])[:_ROWS],
        "caused_by": [name for name, below in caused.items() if target in below],
    }


def of_decision(
    program: DecisionProgram, name: str, evidence: Findings, choices: Choices
) -> Answer:
    """Give the policy, the observations that its choice awaits, and the values of information."""
    net, strategy = program.network, program.decide(evidence)
    rules = strategy._as_json()["policy"].get(name, [])
    known = {*net.decisions, *net._known[name], *program._case(evidence).found()}
    known |= descendants(graph_of(net, net._known), name)
    gains = {
        other: program._information(other, name, evidence)
        for other in net.variables
        if rules and other not in known
    }
    posterior = compile(strategy.network, **choices).query(evidence)
    uncertain = {other for other in net.variables if np.count_nonzero(posterior[other]) > 1}
    return {
        "target": name,
        "policy": rules[:_ROWS],
        "rules": len(rules),
        "awaits": [n for n in strategy.network.parents(name) if {n, name} <= uncertain],
        "next": _ranked({other: gain for other, (gain, _) in gains.items() if gain}),
        "optimal": strategy.optimal and all(proven for _, proven in gains.values()),
    }


def _reasons(program: Program, target: str, state: Any, evidence: Findings) -> Answer:
    states = program.network.variables[target]
    if state is None:
        state = states[program.query(evidence)[target].argmax()]
    state = states[checked_event((target, state), program.network.variables)[1]]
    return program.why((target, state), evidence)._as_json(target, state)


def _bits(program: Program, target: str, evidence: Findings) -> dict[str, float]:
    gains = program.information_gain(target, evidence)
    return {str(name): gain for name, gain in gains.items() if gain > _LEAST_BITS}


def _ranked(gains: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(gains.items(), key=lambda pair: -pair[1])[:_ROWS]
