"""The answers to queries: posteriors by target, for one case or a batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from mncbn.evidence.cases import Cases
from mncbn.ir.display import Displayed
from mncbn.ir.errors import EvidenceError, MncbnError, ModelError, listing, suggestion
from mncbn.ir.scales import Scale, moments
from mncbn.ir.text import abridged, probability
from mncbn.ir.values import Bools, Floats, Variables
from mncbn.options import checked_event
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd

_STATES_SHOWN = 12


class _Marginals(Mapping[str, Floats]):
    """A mapping from each target to its posterior, whose last axis runs over its states."""

    log_evidence: Any

    def __init__(self, marginals: dict[str, Floats], variables: Variables) -> None:
        self._marginals = marginals
        self._variables = variables

    @overload
    def __getitem__(self, name: str) -> Floats: ...
    @overload
    def __getitem__(self, name: tuple[str, Any]) -> Any: ...
    def __getitem__(self, name: str | tuple[str, Any]) -> Any:
        if isinstance(name, tuple) and len(name) == 2:
            values = self[name[0]]
            try:
                return _plain(values[..., checked_event(name, self._variables)[1]])
            except EvidenceError as error:
                raise KeyError(str(error)) from None
        if name in self._marginals:
            return self._marginals[name]
        if name in self._variables:
            raise KeyError(f"{name!r} is not a target. Add it to targets= when compiling.")
        raise KeyError(f"There is no target {name!r}. {suggestion(name, self._marginals)}")

    def __contains__(self, name: object) -> bool:
        return name in self._marginals

    def __iter__(self) -> Iterator[str]:
        return iter(self._marginals)

    def __len__(self) -> int:
        return len(self._marginals)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Marginals):
            return NotImplemented
        return (
            self.keys() == other.keys()
            and np.array_equal(self.log_evidence, other.log_evidence, equal_nan=True)
            and all(np.array_equal(p, other[name], equal_nan=True) for name, p in self.items())
        )

    def mean(self, name: str) -> Any:
        """Return the mean of a target with `Intervals` or `Values`: a number, or one for each case.

        Each interval counts as uniform, so one that is unbounded must have no probability.

        >>> dose = mncbn.Network({"mg": mncbn.Values([0, 10])}, {"mg": mncbn.Table([0.5, 0.5])})
        >>> mncbn.compile(dose).query().mean("mg")
        5.0
        """
        return self._moment(name, "mean")

    def std(self, name: str) -> Any:
        """Return the standard deviation of a target, under the rules of `mean`.

        >>> dose = mncbn.Network({"mg": mncbn.Values([0, 4])}, {"mg": mncbn.Table([0.5, 0.5])})
        >>> mncbn.compile(dose).query().std("mg")
        2.0
        """
        return self._moment(name, "std")

    def _moment(self, name: str, which: str) -> Any:
        values, scale = self[name], self._variables[name]
        if not isinstance(scale, Scale):
            raise ModelError(
                f"{name!r} has no {which}, since its states are only names. Declare it with "
                "Intervals or Values.",
                name,
            )
        found = moments(scale, values)[which == "std"]
        if (undefined := np.isnan(found) & ~np.isnan(values[..., 0])).any():
            held = values[undefined].any(axis=0) & np.isinf(scale._widths)
            raise ModelError(
                f"{name!r} has no {which}, since its unbounded interval {scale[held.argmax()]!r} "
                "has some probability. Give it finite edges.",
                name,
            )
        return _plain(found)

    def _moments(self) -> dict[str, tuple[Floats, Floats]]:
        """Return the mean and std of each numeric target, with NaN where they are undefined."""
        scales = ((name, self._variables[name]) for name in self)
        return {n: moments(scale, self[n]) for n, scale in scales if isinstance(scale, Scale)}

    def to_dict(self) -> dict[str, Any]:
        """Return `{"marginals": {name: {state: p}}, "log_evidence": x}`, in plain Python values.

        For a batch, `p` and `x` are lists with an entry per case.

        >>> program.query({"flu": "yes"}).to_dict()["marginals"]["flu"]
        {'no': 0.0, 'yes': 1.0}
        """
        marginals = {
            name: dict(zip(self._variables[name], values.T.tolist(), strict=True))
            for name, values in self.items()
        }
        return {"marginals": marginals, "log_evidence": np.asarray(self.log_evidence).tolist()}

    def _table(
        self, index: pd.Index[Any] | None = None, carried: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Return a row per case: `carried`, then `NAME=STATE` columns, then `log_evidence`."""
        import pandas as pd

        labels = [f"{name}={state}" for name in self for state in self._variables[name]]
        labels.append("log_evidence")
        # pandas keeps a column's cells together, so this layout spares it a second copy.
        blocks = [np.atleast_2d(values).T for values in self.values()]
        numbers = np.concatenate([*blocks, np.atleast_2d(self.log_evidence)])
        frame = pd.DataFrame(numbers.T, index=index, columns=labels, copy=False)
        return side_by_side(frame) if carried is None else side_by_side(carried, frame)

    def _lines(self, marginals: Mapping[str, Floats]) -> list[str]:
        width = min(max(map(len, marginals), default=0), 30)
        lines = []
        for name, values in marginals.items():
            states = abridged(self._variables[name], _STATES_SHOWN)
            for at, state in enumerate(states[:_STATES_SHOWN]):
                states[at] = f"{state}: {probability(values, at)}"
            lines.append(f"  {name:<{width}}  {'  '.join(states)}")
        return abridged(lines)


def side_by_side(first: pd.DataFrame, *others: pd.DataFrame | pd.Series[Any]) -> pd.DataFrame:
    """Join the parts of a table of results, whose columns must all have different labels."""
    import pandas as pd

    table = pd.concat([first, *others], axis=1) if others else first
    if len(clashes := table.columns[table.columns.duplicated()].unique()):
        raise MncbnError(
            f"The results would have two columns called {listing(clashes)}. Rename or drop that "
            "column of the cases; if it is not theirs, rename a variable or a state."
        )
    return table


def _plain(values: Floats) -> Any:
    return values if values.ndim else float(values)


class Posterior(_Marginals, Displayed):
    """The answer to one case: a mapping from each target to an array over its states.

    `posterior[name, state]` is one probability. `log_evidence` is the natural logarithm of the
    probability of the evidence.

    >>> posterior = program.query({"flu": "yes"})
    >>> posterior["cough"].round(2), round(posterior.log_evidence, 2)
    (array([0.18, 0.82]), -2.3)
    """

    log_evidence: float

    def __init__(
        self,
        marginals: dict[str, Floats],
        variables: Variables,
        log_evidence: float,
        evidence: Evidence,
    ) -> None:
        super().__init__(marginals, variables)
        self.log_evidence = float(log_evidence)
        self._evidence = evidence

    def to_frame(self) -> pd.DataFrame:
        """Return one row, as a batch would: a column `NAME=STATE` per state, and `log_evidence`.

        >>> program.query().to_frame().columns[:2].tolist()
        ['flu=no', 'flu=yes']
        """
        return self._table()

    def _as_json(self) -> dict[str, Any]:
        """Return the answer in plain values, with the moments that are defined."""
        answer = self.to_dict()
        for name, (mean, std) in self._moments().items():
            if not np.isnan(mean):
                answer.setdefault("mean", {})[name] = float(mean)
                answer.setdefault("std", {})[name] = float(std)
        return answer

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self._marginals, self._variables, self.log_evidence, vars(self._evidence))
        return self._unpickled, parts

    @classmethod
    def _unpickled(cls, marginals: Any, variables: Any, log: float, evidence: Any) -> Posterior:
        return cls(marginals, variables, log, Evidence(**evidence))

    def __repr__(self) -> str:
        return "\n".join([f"Posterior, log_evidence = {self.log_evidence:.6g}", *self._lines(self)])


class BatchPosterior(_Marginals):
    """The answers to a batch: a mapping from each target to an array `(cases, states)`.

    Attributes:
        log_evidence: Each case's natural log probability: `-inf` if impossible, NaN if invalid.
        impossible: Marks the cases whose evidence has probability zero. Their posteriors are NaN.
        invalid: Marks those with a bad cell, under `errors="flag"`. Their posteriors are NaN too.

    >>> program.query_batch({"cough": ["yes", "maybe"]}, errors="flag").invalid
    array([False,  True])
    """

    log_evidence: Floats
    impossible: Bools
    invalid: Bools

    def __init__(
        self,
        marginals: dict[str, Floats],
        variables: Variables,
        log_evidence: Floats,
        impossible: Bools,
        cases: Cases,
    ) -> None:
        super().__init__(marginals, variables)
        self.log_evidence = log_evidence
        self.impossible = impossible
        self.invalid = cases.invalid
        self._index = cases.index
        self._carried = cases.carried

    def to_frame(self) -> pd.DataFrame:
        """Return a row per case, with the input's index.

        The columns are those of the input that are no variable's, such as ids, then `NAME=STATE`
        for each state of each target, then `log_evidence`.

        >>> program.query_batch({"id": [7], "cough": ["yes"]}).to_frame().columns[:2].tolist()
        ['id', 'flu=no']
        """
        return self._table(self._index, self._carried)

    def __repr__(self) -> str:
        count = len(self.log_evidence)
        title = f"Posteriors of {count:,} case{'' if count == 1 else 's'}"
        for kind, flags in (("impossible", self.impossible), ("invalid", self.invalid)):
            if flags.any():
                title += f", {flags.sum():,} {kind}"
        if not count:
            return title
        first = self._lines({name: values[0] for name, values in self.items()})
        return "\n".join([f"{title}. The first, log_evidence = {self.log_evidence[0]:.6g}", *first])
