"""The reader of the UAI competitions' model files, BAYES and MARKOV."""

from __future__ import annotations

import graphlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.uai.words import Words, numbered
from mncbn.ir.errors import ModelError, ParseError, listing, warn
from mncbn.ir.models.table import Table
from mncbn.ir.networks.markov import MarkovNetwork, factor_name
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import sum_to_one
from mncbn.ir.values import Floats, Variables


class _Factor(NamedTuple):
    scope: tuple[str, ...]
    values: Floats
    #: The line of the scope.
    line: int


def read(source: Source) -> Network | MarkovNetwork:
    """Read a model. A BAYES file that is no Bayesian network gives the product of its tables."""
    text = source.text
    words = Words(source.uncommented("#"))
    (header,) = words.take(1, "the header, BAYES or MARKOV")
    if header.upper() not in ("BAYES", "MARKOV"):
        raise words.error(f"A UAI model starts with BAYES or MARKOV, not with {header[:30]!r}.")
    variables, factors = _contents(words)
    if words.only_lines_of_integers_left():
        warn(
            f"{source.path}, line {words.line(back=-1)}: The {words.left:,} whole number(s) after "
            "the last table are ignored. If they are evidence, give it in a file of its own."
        )
    else:
        words.finish("the last table")
    if header.upper() == "MARKOV":
        if "# nbr Nodes" in text:
            factors = _ordered_by_braces(source, text, factors)
        return _markov(source, variables, factors)
    if all(factor.scope for factor in factors):
        if (turned := _in_pgmpy_order(source, words, factors)) is not None:
            factors = turned
        elif "#" in text:
            factors = _ordered_by_comments(source, text, factors)
    if flaw := _flaw(variables, factors):
        net = _markov(source, variables, factors)
        warn(
            f"{source.path}: The header says BAYES, but {flaw}. The file is read as a "
            "MarkovNetwork: the product of its tables as they stand."
        )
        return net
    return Network(variables, {f.scope[-1]: Table(f.values, f.scope[:-1]) for f in factors})


def _contents(words: Words) -> tuple[Variables, list[_Factor]]:
    sizes = words.cardinalities()
    scopes = [
        (words.indices(len(sizes), f"the scope of factor {number}"), words.line())
        for number in range(words.integer("the number of factors"))
    ]
    factors = []
    for number, (scope, line) in enumerate(scopes):
        table = words.table([sizes[at] for at in scope], f"the table of factor {number}")
        factors.append(_Factor(tuple(map(str, scope)), table, line))
    return numbered(sizes), factors


def _ordered_by_comments(source: Source, text: str, factors: list[_Factor]) -> list[_Factor]:
    """Undo aGrUM's order, the first parent fastest, of which its comments are the only sign."""
    affected = [f.scope[-1] for f in factors if sum(n > 1 for n in f.values.shape[:-1]) > 1]
    if not affected:
        return factors
    remarked = {
        number
        for number, line in enumerate(text.split("\n"), 1)
        if "#" in line and line.partition("#")[0].strip()
    }
    if remarked != {factor.line for factor in factors}:
        warn(
            f"{source.path}: The file has # comments, but not where aGrUM puts them, so the tables "
            f"of {listing(affected)} are read in the standard order. If aGrUM wrote it, save the "
            "network as BIF instead; if not, delete the comments."
        )
        return factors
    warn(
        f"{source.path}: A # comment follows each scope, as in aGrUM's files, so the tables of "
        f"{listing(affected)} are read in its order: the first parent fastest. If the file is in "
        "the standard order, delete the comments."
    )
    return [_laid_out(f, (*reversed(f.scope[:-1]), *f.scope[-1:])) for f in factors]


def _in_pgmpy_order(source: Source, words: Words, factors: list[_Factor]) -> list[_Factor] | None:
    """Undo pgmpy's order, the scope reversed, where it alone gives rows that sum to 1."""
    turned = [_laid_out(factor, factor.scope[::-1]) for factor in factors]
    pairs = zip(factors, turned, strict=True)
    affected = [f.scope[-1] for f, other in pairs if not np.array_equal(f.values, other.values)]
    if not affected or not all(_is_conditional(factor.values) for factor in turned):
        return None
    standard = all(_is_conditional(factor.values) for factor in factors)
    # Rows that would pass as rounded in the standard order may be exact in the other.
    if not standard or (_error(turned) < 1e-12 and _error(factors) > 1e-6):
        warn(
            f"{source.path}: The rows of {listing(affected)} sum to 1 only in pgmpy's order, and "
            "are read in it: the child slowest. pgmpy numbers the variables by their counts of "
            "states, and then by name."
        )
        return turned
    # pgmpy gives each table two lines: its size, and its numbers.
    layout = [count for factor in factors for count in (1, factor.values.size)]
    if [count for count in words.per_line if count][-len(layout) :] == layout:
        warn(
            f"{source.path}: This file cannot be told from one that pgmpy wrote, with the child "
            f"slowest: the rows of {listing(affected)} sum to 1 in both orders. They are read in "
            "the standard one. If pgmpy wrote it, save the network as BIF instead; if not, put "
            "each row on a line of its own."
        )
    return None


def _error(factors: Sequence[_Factor]) -> float:
    return max(float(abs(factor.values.sum(axis=-1) - 1).max()) for factor in factors)


def _ordered_by_braces(source: Source, text: str, factors: list[_Factor]) -> list[_Factor]:
    """Undo aGrUM's order in a Markov network: a comment lists each table's axes, fastest first."""
    orders = [re.findall(r"\d+", axes) for axes in re.findall(r"# \{([\d, ]*)\}", text)]
    for number, factor in enumerate(factors):
        if number >= len(orders) or sorted(orders[number]) != sorted(factor.scope):
            raise ParseError(
                "aGrUM wrote this file, as '# nbr Nodes' shows, and its tables do not follow their "
                "scopes. This factor's table lacks the comment, such as '# {2, 0}', that gives its "
                "order. Save the model again.",
                line=factor.line,
            )
    warn(
        f"{source.path}: aGrUM wrote this file, so each table is read in the order of the comment "
        "before it, the first variable fastest, and not in the order of its scope."
    )
    return [_laid_out(f, order[::-1]) for f, order in zip(factors, orders, strict=False)]


def _laid_out(factor: _Factor, written: Sequence[str]) -> _Factor:
    """Correct a factor whose numbers run over the axes `written`, the last fastest."""
    values = factor.values.reshape([factor.values.shape[factor.scope.index(v)] for v in written])
    return factor._replace(values=values.transpose([written.index(v) for v in factor.scope]))


def _flaw(variables: Variables, factors: Sequence[_Factor]) -> str | None:
    """Say why the factors are no Bayesian network, if they are none."""
    if not all(factor.scope for factor in factors):
        return "a table has no variables"
    tables = Counter(factor.scope[-1] for factor in factors)
    if wrong := [name for name in variables if tables[name] != 1]:
        if sorted(factor.scope[0] for factor in factors) == sorted(variables):
            # As a product, the tables would be scrambled: their writer put the child fastest.
            raise ParseError(
                f"The scopes seem to put the child first, so {listing(wrong)} get no table or "
                "several. Under BAYES the child comes last. Reorder the scopes or, if the last "
                "variable of each does run fastest, change the header to MARKOV.",
                line=next(factor.line for factor in factors if len(factor.scope) > 1),
            )
        return f"{listing(wrong)} have no table or several"
    try:
        graphlib.TopologicalSorter({f.scope[-1]: f.scope[:-1] for f in factors}).prepare()
    except graphlib.CycleError as error:
        return f"the arcs form a cycle through {listing(error.args[1][1:])}"
    improper = [f.scope[-1] for f in factors if not _is_conditional(f.values)]
    return f"rows of {listing(improper)} do not sum to 1" if improper else None


def _is_conditional(values: Floats) -> bool:
    return bool(sum_to_one(values.reshape(-1, values.shape[-1])).all())


def _markov(source: Source, variables: Variables, factors: Sequence[_Factor]) -> MarkovNetwork:
    try:
        return MarkovNetwork(variables, [(factor.scope, factor.values) for factor in factors])
    except ModelError as error:
        line = next(f.line for n, f in enumerate(factors) if factor_name(n) == error.variable)
        raise ModelError(f"{source.path}, line {line}: {error}", error.variable) from None
