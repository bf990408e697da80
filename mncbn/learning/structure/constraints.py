"""What the user knows of the graph, and which directions that and the data settle.

A set of variables is an integer with a bit for each.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mncbn.ir.errors import ModelError, listing, suggestion
from mncbn.ir.models import base
from mncbn.ir.networks.dynamic import checked_count
from mncbn.ir.networks.resolution import parents_first


def members(group: int) -> Iterator[int]:
    """Yield the variables of a set, in order."""
    while group:
        lowest = group & -group
        yield lowest.bit_length() - 1
        group ^= lowest


def group_of(numbers: Iterable[int]) -> int:
    """Return the set of some variables, each given once."""
    return sum(1 << int(number) for number in numbers)


class Constraints(NamedTuple):
    """For each variable, the parents that it must have and those that it may."""

    required: list[int]
    permitted: list[int]
    most_parents: int
    #: An order in which the required arcs, and the tiers, point forward.
    order: list[int]
    #: The variables of earlier steps.
    past: int


def checked_constraints(
    names: Sequence[str],
    left_out: Mapping[str, str],
    *,
    required: object = (),
    forbidden: object = (),
    tiers: object = (),
    max_parents: int | None = None,
    past: Collection[str] = (),
) -> Constraints:
    """Check the arguments of `discover`, and that they do not contradict each other.

    `past` names the variables of earlier steps, which take no parents.
    """
    number = {name: position for position, name in enumerate(names)}

    def known(group: object, what: str) -> list[str]:
        listed = [group] if isinstance(group, str) else group
        given = sorted(listed) if isinstance(listed, set | frozenset) else listed
        found = [str(name).strip() for name in base.as_sequence(given, what)]
        for name in found:
            if name not in number:
                reason = f"That column is left out ({left_out[name]})." if name in left_out else ""
                advice = reason or suggestion(name, names)
                raise ModelError(f"{name!r}, in {what}, is no variable. {advice}", name)
        return found

    def arcs(given: object, what: str) -> list[tuple[str, str]]:
        listed = sorted(given) if isinstance(given, set | frozenset) else given
        pairs = base.as_sequence(listed, what)
        if any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
            raise ModelError(f"{what} must be a list of pairs (parent, child), not {given!r:.80}.")
        return [(parent, child) for parent, child in (known(pair, what) for pair in pairs)]

    tier_of: dict[str, int] = {}
    for level, tier in enumerate(base.as_sequence(tiers, "tiers")):
        for name in known(tier, "tiers"):
            if tier_of.setdefault(name, level) != level:
                raise ModelError(f"{name!r} is in two tiers; put it in one.", name)
    banned, needed = set(arcs(forbidden, "forbidden")), dict.fromkeys(arcs(required, "required"))
    most = len(names) if max_parents is None else checked_count(max_parents, "max_parents")
    parents: dict[str, list[str]] = {
        name: [] for name in sorted(names, key=lambda n: tier_of.get(n, 0))
    }
    for parent, child in needed:
        parents[child].append(parent)
        if (parent, child) in banned:
            problem = "is forbidden too"
        elif child in past:
            problem = "ends at an earlier step. Name the child with no lag"
        elif tier_of.get(parent, 0) > tier_of.get(child, len(names)):
            problem = f"goes against the tiers, in which {child!r} comes first"
        elif len(parents[child]) > most:
            problem = f"gives it the parents {listing(parents[child])}, and max_parents is {most}"
        else:
            continue
        raise ModelError(f"The required arc {parent} -> {child} {problem}.", child)
    try:
        order = parents_first({name: sorted(own) for name, own in parents.items()})
    except ModelError as error:
        raise ModelError(f"In required: {error}", error.variable) from None

    permitted = [(1 << len(names)) - 1 - (1 << child) for child in range(len(names))]
    for child, level in tier_of.items():
        permitted[number[child]] &= ~group_of(number[n] for n, t in tier_of.items() if t > level)
    for parent, child in banned:
        permitted[number[child]] &= ~(1 << number[parent])
    for name in past:
        permitted[number[name]] = 0
    order = sorted(order, key=lambda name: name not in past)
    groups = [group_of(map(number.__getitem__, parents[name])) for name in names]
    earlier = group_of(map(number.__getitem__, past))
    return Constraints(groups, permitted, most, [number[name] for name in order], earlier)


def compelled(parents: Sequence[int], constraints: Constraints) -> set[tuple[int, int]]:
    """Return the arcs that point the same way in every graph that the data cannot tell from this.

    They follow by Meek's four rules from the open colliders and from what the user knows.
    """
    arcs = [(parent, child) for child, group in enumerate(parents) for parent in members(group)]
    near: list[set[int]] = [set() for _ in parents]
    for parent, child in arcs:
        near[parent].add(child)
        near[child].add(parent)
    sure = {
        (parent, child)
        for parent, child in arcs
        if constraints.required[child] >> parent & 1
        or not constraints.permitted[parent] >> child & 1
        or any(other not in near[parent] | {parent} for other in members(parents[child]))
    }

    def follows(a: int, b: int) -> bool:
        into_b = [c for c in near[a] & near[b] if (c, b) in sure]
        beside = [c for c in into_b if (c, a) not in sure]
        return (
            any((c, a) in sure for c in near[a] - near[b])
            or any((a, c) in sure for c in into_b)
            or any(d not in near[c] for c, d in itertools.combinations(beside, 2))
            or any((d, c) in sure for c in into_b for d in near[a] - near[b] - {b})
        )

    while found := [arc for arc in arcs if arc not in sure and follows(*arc)]:
        sure.update(found)
    return sure
