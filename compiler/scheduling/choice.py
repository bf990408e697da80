"""Chooses each family's lowering by the cost of the plan that results."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.lowering.graph import entries_under, lowerings_of
from mncbn.ir.errors import TooLargeError
from mncbn.ir.family import CausalFamily, Family
from mncbn.ir.request import Method
from mncbn.ir.text import quantity

Choices = dict[str, str]
#: Makes the plan for some lowerings. The flag asks for a trial, which searches little for an order.
Planner = Callable[[Choices, bool], Compilation]

#: The thesis's four methods, and the leaf-variable form in place of transformation.
_UNIFORM = list(itertools.product(("decausalize", "normalize"), ("transform", "leaf", "normalize")))
#: Multiply-adds that are done once count only beyond this many, about a tenth of a second's worth.
_FREE_ONCE = 10**8
#: A mix is planned if its tables cost at most this many times a known plan,
_WITHIN_REACH = 4
#: and polished if it costs at most this many times the cheapest.
_WORTH_POLISHING = 2
#: Planning one step takes as long as so many multiply-adds: of one case, and of each in a batch.
_FLOPS_PER_TRIAL, _FLOPS_PER_THOROUGH_TRIAL = 2_000_000, 30
#: Trials of a family's lowering end once there are this many, or they have planned this many steps.
_MOST_TRIALS = 24
_STEPS_OF_TRIALS = 30_000


def cheapest(
    families: Sequence[Family],
    method: Method,
    plan: Planner,
    polish: Callable[[Compilation], Compilation],
    enough: int,
) -> Compilation:
    """Return the cheapest plan among mixes of lowerings that `method` allows.

    For a thorough plan the uniform mixes are always candidates, so "auto" costs no more than any.
    But a plan of at most `enough` multiply-adds ends the search.
    """
    options = {family.child: _options(family, method) for family in families}
    free = [family for family in families if len(options[family.child]) > 1]
    smallest = {name: allowed[0] for name, allowed in options.items()}
    smallest |= {f.child: min(options[f.child], key=lambda o: entries_under(f, o)) for f in free}
    mixes = {"each family's smallest factors": smallest}
    for nat, tree in _UNIFORM if free else ():
        mix = smallest | {f.child: _options(f, Method(nat, tree))[0] for f in free}
        if mix not in mixes.values():
            mixes[f"nat={nat!r}, tree={tree!r}"] = mix

    found: dict[str, Compilation] = {}
    refusals = []
    for name, mix in mixes.items():
        if any(not known.pattern.thorough and _plans_repaid(known) < 1 for known in found.values()):
            break
        if any(known.flops <= enough for known in found.values()):
            break
        # A full table is read by some step, so it alone may be dearer than a plan at hand.
        tables = sum(f.table_size for f in free if mix[f.child] == "normalize")
        if all(tables <= _WITHIN_REACH * known.flops for known in found.values()):
            try:
                found[name] = plan(mix, False)
            except TooLargeError as refusal:
                refusals.append(refusal)
    if not found:
        raise refusals[0]
    if not free:
        return polish(*found.values())
    first = min(found, key=lambda name: _score(found[name]))
    if found[first].flops > enough and (
        changes := _improvements(found[first], free, options, plan)
    ):
        listed = "; ".join(f"{option} for {name}" for name, option in changes.items())
        found[f"{first}, but for {listed}"] = plan({**found[first].choices, **changes}, False)
    best = min(found.values(), key=_score)
    if best.pattern.thorough:
        reach = best.flops * _WORTH_POLISHING
        found |= {name: polish(known) for name, known in found.items() if known.flops <= reach}
    ranking = sorted(found, key=lambda name: _score(found[name]))
    if not best.pattern.thorough:
        found[ranking[0]] = polish(best)
    notes = [
        f"{'Chosen' if name == ranking[0] else 'Tried'}: {name}, at "
        f"{quantity(found[name].footprint.case_flops)} multiply-adds a case and "
        f"{quantity(found[name].footprint.once_flops)} once."
        for name in ranking
    ]
    return replace(found[ranking[0]], notes=tuple(notes))


def _options(family: Family, method: Method) -> tuple[str, ...]:
    """List what `method` leaves open. A family that cannot take it gets its usual lowering."""
    if len(suitable := lowerings_of(family)) == 1:
        return suitable
    asked = method.nat if isinstance(family, CausalFamily) else method.tree
    if asked == "auto":
        return tuple(option for option in suitable if option != "factorize")
    return (asked if asked in suitable else suitable[0],)


def _score(compilation: Compilation) -> tuple[int, int]:
    needs = compilation.footprint
    return needs.case_flops + max(needs.once_flops - _FREE_ONCE, 0), needs.once_flops


def _plans_repaid(known: Compilation) -> int:
    price = _FLOPS_PER_THOROUGH_TRIAL if known.pattern.thorough else _FLOPS_PER_TRIAL
    return known.flops // (price * len(known.plan.steps))


def _improvements(
    start: Compilation, free: Sequence[Family], options: Mapping[str, Sequence[str]], plan: Planner
) -> Choices:
    """Change one family at a time, starting in the largest cliques, and keep what is cheaper."""

    def score(changes: Choices) -> tuple[float, int]:
        try:
            return _score(plan({**start.choices, **changes}, True))
        except TooLargeError:
            return math.inf, 0

    budget = min(_plans_repaid(start), _MOST_TRIALS, _STEPS_OF_TRIALS // len(start.plan.steps))
    changes: Choices = {}
    if trials := list(itertools.islice(_trials(start, free, options), budget)):
        least = score(changes)
        for name, option in trials:
            if (found := score(changes | {name: option})) < least:
                least, changes[name] = found, option
    return changes


def _trials(
    start: Compilation, free: Sequence[Family], options: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str]]:
    graph, loads = start.tree.graph, Counter[str]()
    for clique in start.tree.cliques:
        owners = {graph.variables[v].family or graph.variables[v].name for v in clique.variables}
        loads.update(dict.fromkeys(owners, graph.size(clique.variables)))
    for family in sorted(free, key=lambda family: -loads[family.child]):
        for option in options[family.child]:
            if (
                option != start.choices[family.child]
                and entries_under(family, option) < start.flops
            ):
                yield family.child, option
