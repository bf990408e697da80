"""The hierarchical Markov network: acyclic hypergraphs, nested inside each other's hyperedges."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from mncbn.independence import hypergraphs, separation
from mncbn.independence.atoms import atoms, nest
from mncbn.independence.separation import Dependencies, Names, checked_group, marginal_graph
from mncbn.independence.statements import Independence, JointFormula
from mncbn.ir.errors import ModelError, TooLargeError, listing
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.kinds import AnyNetwork, checked_kind
from mncbn.ir.networks.markov import MarkovNetwork
from mncbn.ir.networks.network import Network
from mncbn.ir.values import FrozenDict
from mncbn.options import checked_names

#: Splitting a level takes time quadratic in its variables.
MAX_VARIABLES = 2000
_LINES_OF_REPR = 40


def hierarchy(net: Network | InfluenceDiagram) -> Hierarchy:
    """Return the hierarchical Markov network of `net`, which states what its graph assumes.

    The nested levels are worked out when they are first needed. In a diagram, a decision's parents
    are all that it knows, so what is stated holds for any policy.

    >>> mncbn.hierarchy(net)
    Hierarchical Markov network of 3 variables
      {flu, cold, cough}
        {flu}
        {cold}
    """
    checked_kind(net, "hierarchy", Network, InfluenceDiagram)
    if len(net.variables) > MAX_VARIABLES:
        raise TooLargeError(
            f"The network has {len(net.variables):,} variables; the limit for a hierarchy is "
            f"{MAX_VARIABLES:,}. mncbn.independent answers single questions at any size."
        )
    levels = _Levels(net)
    return Hierarchy(levels, atoms(marginal_graph(levels.structure, frozenset(net.variables))))


class Hierarchy:
    """A Markov network for the marginal over `variables`, and the networks nested in it.

    Make one with `mncbn.hierarchy`. Two are equal if their hyperedges are, at every level.

    >>> mncbn.hierarchy(net) == mncbn.hierarchy(net.with_params({"flu": [[0.5, 0.5]]}))
    True
    """

    def __init__(self, levels: _Levels, hyperedges: frozenset[Names]) -> None:
        self._levels, self._hyperedges = levels, hyperedges

    @property
    def hyperedges(self) -> frozenset[Names]:
        """The sets of variables that no independence at this level splits.

        >>> mncbn.hierarchy(net).hyperedges == {frozenset(["flu", "cold", "cough"])}
        True
        """
        return self._hyperedges

    @cached_property
    def nested(self) -> Mapping[Names, Hierarchy]:
        """The hierarchy inside each hyperedge that has one.

        >>> [sorted(inner.variables) for inner in mncbn.hierarchy(net).nested.values()]
        [['cold', 'flu']]
        """
        inside = {hyperedge: self._levels.inside(hyperedge) for hyperedge in self._listed}
        return FrozenDict({key: level for key, level in inside.items() if level is not None})

    @cached_property
    def variables(self) -> Names:
        """The variables of this level: its context.

        >>> sorted(mncbn.hierarchy(net).variables)
        ['cold', 'cough', 'flu']
        """
        return frozenset().union(*self.hyperedges)

    def independences(self) -> list[Independence]:
        """Return the cover: an independence for each edge of each level's jointree.

        >>> mncbn.hierarchy(net).independences()
        [Independence(xs=('flu',), ys=('cold',), given=())]
        """
        return [statement for level in self._walk() for statement in level._stated()]

    def context(self, names: Iterable[str]) -> Hierarchy:
        """Return the level with the fewest variables that has all of `names`.

        >>> sorted(mncbn.hierarchy(net).context(["flu"]).variables)
        ['cold', 'flu']
        """
        query = self._query(names, "context")
        return min(self._walk(query), key=lambda level: len(level.variables))

    def formula(self, names: Iterable[str]) -> JointFormula:
        """Return the joint of `names` in terms of the marginals of their smallest context.

        >>> print(mncbn.hierarchy(net).formula(["flu", "cold"]))
        p(flu, cold) = p(flu) p(cold)
        """
        query, ordered = self._query(names, "formula"), self._levels.ordered
        hyperedges = hypergraphs.reduced(self.context(query)._listed, query)
        separators = (parent & child for parent, child in hypergraphs.jointree(hyperedges))
        return JointFormula(
            names=ordered(query),
            summed=ordered(frozenset().union(*hyperedges) - query),
            numerator=tuple(map(ordered, hyperedges)),
            denominator=tuple(ordered(separator) for separator in separators if separator),
        )

    def undirected_graphs(self, order: Iterable[str] | None = None) -> dict[str, frozenset[Names]]:
        """Return the whole network's multiple undirected graphs, for an `order` with parents first.

        Each variable's has two hyperedges, its family and its predecessors, or only the first if
        that holds the second.

        >>> sorted(map(list, mncbn.hierarchy(net).undirected_graphs()["cold"]))
        [['cold'], ['flu']]
        """
        parents = self._levels.structure.parents
        names = checked_names(order, parents, "order")
        if missing := [name for name in parents if name not in names]:
            raise ModelError(f"order lacks {listing(missing)}; list every variable.", missing[0])
        graphs, before = {}, frozenset[str]()
        for name in names:
            if late := [parent for parent in parents[name] if parent not in before]:
                raise ModelError(
                    f"order puts {name!r} before its parent {late[0]!r}; list parents first.", name
                )
            family = frozenset((name, *parents[name]))
            graphs[name] = frozenset([family] if before <= family else [family, before])
            before |= {name}
        return graphs

    def equivalent(self, net: AnyNetwork | InfluenceDiagram) -> bool:
        """Say whether `net` is Markov equivalent to the whole network: has its d-separations.

        >>> mncbn.hierarchy(net).equivalent(net.do({"cough": "no"}))
        False
        """
        checked_kind(net, "equivalent", Network, MarkovNetwork, InfluenceDiagram)
        return separation.equivalent(self._levels.structure, Dependencies.of(net))

    @cached_property
    def _listed(self) -> list[Names]:
        """The hyperedges in an order that neither the arcs' directions nor hashing affects."""
        return sorted(self.hyperedges, key=self._levels.positions)

    def _stated(self) -> Iterator[Independence]:
        for *sides, given in hypergraphs.separations(self._listed):
            sides.sort(key=lambda side: (len(side), self._levels.positions(side)))
            yield Independence(*map(self._levels.ordered, (*sides, given)))

    def _walk(self, holding: Names = frozenset()) -> Iterator[Hierarchy]:
        """Yield once each level that has the variables `holding`, the outer ones first."""
        found, seen = [self], {id(self)}
        for level in found:
            yield level
            for hyperedge in level._listed:
                inner = self._levels.inside(hyperedge) if holding <= hyperedge else None
                if inner is not None and holding <= inner.variables and id(inner) not in seen:
                    seen.add(id(inner))
                    found.append(inner)

    def _query(self, names: Iterable[str], call: str) -> Names:
        query = checked_group(names, self._levels.net, call)
        if not query:
            raise ModelError(f"{call} needs the name of at least one variable.")
        if outside := self._levels.ordered(query - self.variables):
            raise ModelError(
                f"This level of the hierarchy lacks {listing(outside)}. Ask the outermost one.",
                outside[0],
            )
        return query

    def _lines(self) -> Iterator[str]:
        yield f"Hierarchical Markov network of {len(self.variables):,} variables"
        stack, shown = [(hyperedge, 1) for hyperedge in reversed(self._listed)], set()
        while stack:
            hyperedge, depth = stack.pop()
            line = f"{'  ' * depth}{{{', '.join(self._levels.ordered(hyperedge))}}}"
            inner = self._levels.inside(hyperedge)
            if inner is not None and id(inner) in shown:
                line += f": as above, on {', '.join(self._levels.ordered(inner.variables))}"
            elif inner is not None:
                shown.add(id(inner))
                stack += [(piece, depth + 1) for piece in reversed(inner._listed)]
            yield line

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def __repr__(self) -> str:
        lines = list(itertools.islice(self._lines(), _LINES_OF_REPR + 1))
        if len(lines) > _LINES_OF_REPR:
            lines[-1] = "  ... print it to see the rest"
        return "\n".join(lines)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hierarchy):
            return NotImplemented
        return self.hyperedges == other.hyperedges and self._nesting() == other._nesting()

    def _nesting(self) -> dict[Names, frozenset[Names]]:
        return {h: inner.hyperedges for level in self._walk() for h, inner in level.nested.items()}

    def __hash__(self) -> int:
        return hash(self.hyperedges)

    def __reduce__(self) -> tuple[object, ...]:
        # The levels found so far may nest deeper than pickle can recurse.
        return self._unpickled, (self._levels.net, self.hyperedges)

    @classmethod
    def _unpickled(cls, net: Network, hyperedges: frozenset[Names]) -> Hierarchy:
        return cls(_Levels(net), hyperedges)


class _Levels:
    """The levels of one network. Many hyperedges may hold the same one, which is made once."""

    def __init__(self, net: Network | InfluenceDiagram) -> None:
        self.net = net
        self._position = {name: number for number, name in enumerate(net.variables)}
        self._nests: dict[Names, frozenset[Names]] = {}
        self._made: dict[frozenset[Names], Hierarchy] = {}

    @cached_property
    def structure(self) -> Dependencies:
        """The network's graph."""
        return Dependencies.of(self.net)

    def inside(self, hyperedge: Names) -> Hierarchy | None:
        """Return the level that is nested in a hyperedge, if any."""
        if hyperedge not in self._nests:
            self._nests[hyperedge] = nest(self.structure, hyperedge)
        pieces = self._nests[hyperedge]
        return self._made.setdefault(pieces, Hierarchy(self, pieces)) if pieces else None

    def positions(self, names: Names) -> list[int]:
        """Return where `names` are declared, in rising order."""
        return sorted(map(self._position.__getitem__, names))

    def ordered(self, names: Names) -> tuple[str, ...]:
        """Return `names` in their declared order."""
        return tuple(sorted(names, key=self._position.__getitem__))
