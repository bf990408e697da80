"""A network's parameters as one vector, in which tied families share their entries."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from mncbn.ir.errors import ModelError, listing
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.values import Bools, Floats
from mncbn.options import checked_names

#: For each tied variable, the families that share its parameters, itself among them.
Ties = Mapping[str, tuple[str, ...]]


def checked_ties(tied: object, net: BaseNetwork, frozen: Collection[str]) -> Ties:
    """Check groups of families that are to share their parameters."""
    ties: dict[str, tuple[str, ...]] = {}
    groups = list(tied) if isinstance(tied, Iterable) else [tied]
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in groups):
        raise ModelError(f"tied must be a list of groups, as in [['a', 'b']], not {tied!r:.80}.")
    keys = dict.fromkeys([*net._model.written_as, *net.decisions])
    for group in groups:
        names = checked_names(group, keys, "tied")
        for name in names:
            net._family(name)  # Refuses a decision.
            if len(ties.get(name, ())) > 1:
                raise ModelError(f"{name!r} is in two tied groups; join them into one.", name)
            if name in frozen:
                raise ModelError(f"{name!r} is both tied and frozen; choose one.", name)
            _check_alike(net, names[0], name)
            ties[name] = names
    return ties


def _check_alike(net: BaseNetwork, first: str, other: str) -> None:
    a, b = net._model.families[first], net._model.families[other]
    if type(a) is not type(b) or a.shape != b.shape or a.rows.shape != b.rows.shape:
        kinds = " and ".join(
            f"a {net._model.written_as[f.child].__name__} of {len(f.rows):,} rows over "
            f"states {f.shape}"
            for f in (a, b)
        )
        reason = f"they are {kinds}. Tied families must be of one kind and shape"
    elif ((a.rows == 0) != (b.rows == 0)).any():
        reason = "their zeros, which fitting keeps, differ. Give them the same zeros"
    else:
        return
    raise ModelError(f"{listing([first, other])} cannot be tied: {reason}.", other)


class Rows:
    """Rows of every width, end to end. The methods that take a vector work row by row."""

    def __init__(self, net: BaseNetwork, ties: Ties, learned: Collection[str]) -> None:
        """The families `learned` may change, and with them those that are tied to them."""
        self._net, self.learned, params = net, frozenset(learned), net._model.params
        ties = {name: ties.get(name, (name,)) for name in net._model.written_as}
        self._moving = {other for name in learned for other in ties[name]}
        groups = list(dict.fromkeys(ties.values()))
        self.layout = ParameterLayout(params, groups)
        #: The network's own parameters. Those of tied families are averaged.
        self.start = self.layout.flatten(params)
        #: The entries that may change: not frozen, and no structural zero.
        self.free: Bools = np.zeros(self.layout.size, dtype=bool)
        for span in map(self.layout.spans.__getitem__, self._moving):
            self.free[span] = self.start[span] > 0
        counts, widths = np.transpose([params[group[0]].shape for group in groups])
        self._widths = np.repeat(widths, counts)
        self._firsts = np.cumsum(self._widths) - self._widths

    def sums(self, vector: Floats) -> Floats:
        """Return, for each entry, the sum of its row."""
        return np.repeat(np.add.reduceat(vector, self._firsts), self._widths)

    def normalised(self, counts: Floats, otherwise: Floats) -> Floats:
        """Scale rows to sum to 1. Those with no counts are taken from `otherwise`."""
        sums = self.sums(counts)
        values: Floats = np.divide(counts, sums, out=otherwise.copy(), where=sums > 0)
        return values

    def softmax(self, logits: Floats) -> Floats:
        """Return the parameters for `logits`. Only the free entries are read."""
        logits = np.where(self.free, logits, np.finfo(float).min)
        tops = np.repeat(np.maximum.reduceat(logits, self._firsts), self._widths)
        return self.normalised(np.exp(logits - tops) * self.free, self.start)

    def network(self, values: Floats) -> BaseNetwork:
        """Return the network with these parameters."""
        params = self.layout.unflatten(values)
        return self._net.with_params({n: rows for n, rows in params.items() if n in self._moving})
