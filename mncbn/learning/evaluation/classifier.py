"""A Bayesian network as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from mncbn.evidence.columns import Column, no_known_column, variable_columns
from mncbn.evidence.spelling import state_position, variable_named
from mncbn.ir.errors import EvidenceError, ModelError, listing, warn
from mncbn.ir.networks.dynamic import checked_count
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats
from mncbn.learning.data.findings import checked_cases, nearest_findings
from mncbn.learning.data.states import found_states
from mncbn.learning.data.totals import above, without_totals
from mncbn.learning.data.training import prepared, warn_of_left_out
from mncbn.learning.evaluation.metrics import predicted
from mncbn.learning.evaluation.refitting import refitted
from mncbn.learning.structure.candidates import Found, Parents
from mncbn.learning.structure.constraints import checked_constraints, group_of
from mncbn.learning.structure.graphs import find_graph
from mncbn.learning.structure.scores import Scores
from mncbn.learning.structure.search import Search
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import UNOBSERVED, Evidence

_ANY_CELLS: dict[str, Any] = {"dtype": None, "ensure_all_finite": False}


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a class from columns of numbers, text and blanks. It needs scikit-learn.

    A new number takes the nearest state, with a warning if it lies beyond them all. Any other value
    that was not seen in training counts as unobserved, with a warning.

    Args:
        structure: "naive", "tan" for a tree among the features as well, "search" for any graph, or
            a `Network` to be fitted afresh: of its numbers, only gates and formulas stay. Its class
            is the variable that `y` is named after, or else the only one that has no column.
        bins: As for `discover`. They are learned in `fit`, and so inside each fold.
        smoothing: A count added to every entry.
        max_parents: As for `discover`, under "search".
        seed: Of the search, of the filling of blanks, and of the start for a `Network`.

    Attributes:
        network_: The fitted `Network`.
        target_: The name of the class in it.

    >>> cases = program.sample(500, seed=0)
    >>> model = mncbn.Classifier().fit(cases[["flu", "cold"]], cases["cough"])
    >>> model.predict(pd.DataFrame({"flu": ["yes", None], "cold": ["yes", "no"]})).tolist()
    ['yes', 'no']
    """

    __module__ = "mncbn"  # The name that pickles give it.

    def __init__(
        self,
        structure: str | Network = "tan",
        *,
        bins: int | Mapping[str, Any] | None = None,
        smoothing: float = 0.5,
        max_parents: int | None = None,
        seed: int = 0,
    ) -> None:
        self.structure, self.bins, self.smoothing = structure, bins, smoothing
        self.max_parents, self.seed = max_parents, seed

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the bins, the graph and the parameters."""
        table, name = self._table(X, reset=True), getattr(y, "name", None)
        table, y = self._cases(table, y, name)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if isinstance(self.structure, Network):
            evidence = self._for_network(self.structure, table, name, labels)
            every, seed = np.ones(len(evidence), bool), checked_count(self.seed, "seed")
            self.network_ = refitted(self.structure, evidence, every, self.smoothing, seed)
        elif self.structure in ("naive", "tan", "search"):
            self.target_ = str(name or "class").strip()
            while self.target_ in table:
                self.target_ += "_"
            raw = prepared(table, self.bins, may_be_empty=True)
            features = raw.evidence
            warn_of_left_out(raw.left_out)
            variables = {self.target_: tuple(map(str, self.classes_)), **features.variables}
            evidence = Evidence(variables, np.column_stack([labels, features.indices]))
            cases = Weighted(evidence, raw.weights)
            settings = LearnSettings(self.smoothing)
            found, scores = find_graph(cases, "bic", self._search, self._rng(), settings)
            self.network_ = settings.fit(found.network(scores), cases).network
            self._states = np.arange(len(self.classes_))
            self._labels: dict[str, Hashable] = {name: name for name in features.variables}
        else:
            raise ModelError(
                f"structure must be 'naive', 'tan', 'search' or a Network, not "
                f"{self.structure!r:.80}."
            )
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each case's probabilities of `classes_`."""
        check_is_fitted(self)
        table, variables = self._table(X, reset=False), self.network_.variables
        table = table[list(self._labels.values())].set_axis(list(self._labels), axis=1)
        cases = nearest_findings(table, {name: variables[name] for name in self._labels})
        chances = predicted(self.network_, cases, self.target_)[:, self._states]
        totals = chances.sum(axis=1, keepdims=True)
        if (impossible := ~(totals > 0)).any():
            warn(
                f"The network rules out {impossible.sum():,} cases, which get equal probabilities. "
                "Fit it with smoothing."
            )
        equal = np.full(chances.shape, 1 / chances.shape[1])
        return np.asarray(np.divide(chances, totals, out=equal, where=~impossible))

    def predict(self, X: Any) -> Any:
        """Return each case's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Name the columns as in training."""
        framed = isinstance(X, pd.DataFrame) and X.size > 0
        cells = validate_data(self, X, reset=reset, skip_check_array=framed, **_ANY_CELLS)
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        return pd.DataFrame(cells).set_axis([name.strip() for name in names], axis=1)

    def _cases(self, table: pd.DataFrame, y: Any, name: Any) -> tuple[pd.DataFrame, Any]:
        """Leave out any rows of totals, and read the classes as a column of states is read."""
        if y is None or len(np.asarray(y, object)) != len(table):
            check_X_y(np.zeros((len(table), 1)), y, estimator=self)  # Refuses in its usual words.
        guessed = not isinstance(self.structure, Network)
        given = y if isinstance(y, pd.Series) else pd.Series(np.asarray(y, object).ravel())
        columns: dict[Hashable, Column] = {None: given, **dict(table.items())}
        settled = self.bins if isinstance(self.bins, Mapping) else ()
        cells = without_totals(columns, table.index, settled, refuse_doubt=guessed)[None]
        if (count := len(cells.index)) < len(table):
            table, y = above(table, count), above(y, count)
        cells, blank = replace(cells, name=str(name or "y")), pd.isna(np.asarray(y, object))
        if guessed and not cells.is_categorical and infer_dtype(cells.column) == "string":
            positions = found_states(cells, any_number=True).positions
            if not (blank := positions == UNOBSERVED).any():
                spellings = pd.Series(np.asarray(cells.column)).groupby(positions)
                y = spellings.transform(lambda own: own.mode()[0]).to_numpy(object)
        if blank.any():
            raise EvidenceError(f"y is blank or NaN in {blank.sum():,} cases. Leave those out.")
        return table, check_X_y(np.zeros((count, 1)), y, estimator=self)[1]

    def _for_network(self, net: Network, table: pd.DataFrame, name: Any, labels: Any) -> Evidence:
        self._labels = variable_columns(table, net.variables)
        if not self._labels:
            raise no_known_column(list(table), net.variables)
        if (name := variable_named(name, net.variables)) in self._labels:
            raise EvidenceError(f"The class {name!r} is among the features too. Drop that column.")
        absent = [other for other in net.variables if other not in self._labels]
        if name not in absent and len(absent) != 1:
            raise EvidenceError(
                f"The class could be any of {listing(absent) or 'no variable'}. Give the features "
                "as a DataFrame without it, and y as a Series that has its name."
            )
        self.target_ = name if name in absent else absent[0]
        states = net.variables[self.target_]
        self._states = np.array([state_position(self.target_, states, c) for c in self.classes_])
        classes = pd.Categorical.from_codes(self._states[labels], pd.Index(list(states)))
        cases = table.assign(**{self.target_: classes})
        return checked_cases(cases, net.variables).evidence

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(checked_count(self.seed, "seed"))

    def _search(self, scores: Scores, last: Found | None, final: bool) -> Found:
        """The class is variable 0."""
        count = len(scores.sizes)
        if self.structure == "search":
            names = list(map(str, range(count)))
            free = checked_constraints(names, {}, max_parents=self.max_parents)
            start = last.order if last else free.order
            return Search(scores, free, False, self._rng()).run(start, 0.1, lambda share: None)
        parents: list[list[int]] = [[]] + [[0] for _ in range(1, count)]
        if self.structure == "tan" and count > 2:
            graph = nx.empty_graph(range(1, count))
            for child in range(1, count):
                others = np.arange(1, child)
                rows = scores.sizes[0] * (scores.sizes[child] - 1) * (scores.sizes[others] - 1)
                # BIC's gain, with its price put back, is the mutual information given the class.
                gains = (
                    scores.with_each(child, 1, others) - scores.of(child, 1) + scores.price * rows
                )
                edges = zip(others.tolist(), gains, strict=True)
                graph.add_weighted_edges_from(
                    (child, n, gain) for n, gain in edges if gain > -np.inf
                )
            for parent, child in nx.dfs_edges(nx.maximum_spanning_tree(graph)):
                parents[child].append(parent)
        return Found([Parents(0, group_of(own)) for own in parents], [])
