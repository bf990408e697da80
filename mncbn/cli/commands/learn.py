"""`mncbn learn` and `mncbn evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import typer

import mncbn
from mncbn.cli import options
from mncbn.cli.commands.fit import Smoothing, Weights
from mncbn.cli.options import name_list, option, passed
from mncbn.cli.output import aligned, check_target, destination, write_json, write_text
from mncbn.compiler.formats.common.files import extension
from mncbn.evidence.spelling import variable_named
from mncbn.ir.errors import MncbnError, suggestion
from mncbn.ir.networks.dynamic import indexed, split_index
from mncbn.ir.text import plain_number
from mncbn.ir.values import Variables
from mncbn.learning.parameters.progress import shown
from mncbn.tables.reading import joined, read_chunks

if TYPE_CHECKING:
    import pandas as pd

Data = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, Parquet or .xlsx.")]
Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[MODEL] DATA", help="The network, and the cases to try it on."),
]
Saved = Annotated[Path, option("-o --output FILE", "The file for the network.")]
Target = Annotated[str, option("-t --target NAME", "The column to predict.")]
Folds = Annotated[int | None, option("--folds N", "Cross-validate in so many folds.", min=2)]
Plot = Annotated[Path | None, option("-o --output FILE", "Also plot: .png, .svg or .pdf.")]
Ignored = Annotated[list[str] | None, option("--ignore COLUMN", "A column to leave out.")]
Categorical = Annotated[
    list[str] | None, option("--categorical COLUMN", "A column whose values are states as written.")
]

#: The options of the search, which both commands have.
_SEARCH = {
    "score": passed(Literal["bic", "bdeu"], "--score", "What the search maximises."),
    "local": passed(Literal["auto", "table"], "--local", "Any local models, or tables."),
    "max_parents": passed(int, "--max-parents N", "The most parents of a variable."),
    "required": passed(list[str], "--required A,B", "An arc from A to B to keep."),
    "forbidden": passed(list[str], "--forbidden A,B", "An arc from A to B to avoid."),
    "tiers": passed(list[str], "--tier A,B", "Variables of one time; repeat, the earliest first."),
    "bins": passed(
        list[str], "--bins [NAME=]N", "Intervals of numeric columns. NAME=0,18,99 gives the edges."
    ),
    "seed": passed(int, "--seed SEED", "The same seed gives the same result.", min=0),
}
_GROUPS = ("required", "forbidden", "tiers")


@options.passing_on(
    mncbn.discover,
    **_SEARCH,
    smoothing=Smoothing,
    weights=Weights,
    lags=passed(int, "--lags K", "Take rows as steps, with parents up to K back.", min=0),
    by=options.By,
    bootstrap=passed(int, "--bootstrap N", "Resamples, to see how stable each arc is."),
    **options.planning("backend"),
)
def learn(
    data: Data,
    output: Saved,
    categorical: Categorical = None,
    ignored: Ignored = None,
    **given: Any,
) -> None:
    """Learn a whole network from a raw table.

    It prints the columns that it took as numbers or left out, and the arcs. One whose direction the
    data cannot tell is shown as --. An arc is no proof of cause.
    """
    check_target(output, [data])
    table = _read(data, ignored, categorical)
    given["weights"] = given["weights"] and _column(given["weights"], table)
    found = mncbn.discover(table, **_with_columns(given, table))
    mncbn.save(found.network, output)
    rows = [["arc", "", "", "gain", *["confidence"] * bool(given["bootstrap"])]]
    ranked = found.arcs.sort_values("gain", ascending=False, kind="stable")
    for parent, child, gain, directed, *share in ranked.itertuples(index=False):
        arrow = "->" if directed else "--"
        rows.append([parent, arrow, child, f"{gain:.1f}", *(f"{p:.0%}" for p in share)])
    columns = _readings(table, found.network.variables)
    write_text(
        "\n".join([*columns, *aligned(rows), "", f"{given['score']}  {found.score:.1f}"]), None
    )


def _readings(table: pd.DataFrame, variables: Variables) -> list[str]:
    """Return a paragraph on the columns whose cells did not simply become states, if any."""
    rows = []
    for name in table.columns:
        states = variables.get(name)
        if states is None:
            rows.append([name, "left out"])
        elif isinstance(states, mncbn.Intervals):
            rows.append([name, "cut at " + ", ".join(map(plain_number, states.edges[1:-1]))])
        elif isinstance(states, mncbn.Values):
            rows.append([name, "the numbers " + ", ".join(states)])
    return [*aligned([["column", "read as"], *rows]), ""] if rows else []


@options.passing_on(mncbn.discover, **_SEARCH)
def evaluate(
    target: Target,
    files: Files = None,
    cases: options.CasesFile = None,
    folds: Folds = None,
    output: Plot = None,
    as_json: options.Json = False,
    categorical: Categorical = None,
    ignored: Ignored = None,
    **given: Any,
) -> None:
    """Score how well one column is predicted from the others.

    With --folds and no MODEL, each fold is predicted by a network that is learned from the others,
    under the options of learn. With both, MODEL keeps its graph, gates and formulas, and its other
    numbers are learned afresh.
    """
    paths = [*(files or ()), *([cases] if cases else ())]
    if not 0 < len(paths) <= 2 or not (paths[1:] or folds):
        raise MncbnError("Give a MODEL and a table of cases, or a table and --folds N.")
    if output and extension(output) not in (".png", ".svg", ".pdf"):
        raise MncbnError(f"{output}: A plot's extension must be .png, .svg or .pdf.")
    net = mncbn.load(paths[0]) if paths[1:] else None
    if extension(paths[-1]) == ".mncbn":
        raise MncbnError(f"{paths[-1]} is a network. Give a table of cases after it.")
    table = _read(paths[-1], ignored, categorical, net.variables if net else ())
    search = _with_columns(given, table)
    usual = (given["score"], given["local"], given["max_parents"]) == ("bic", "auto", None)
    if net and (any(search[key] for key in (*_GROUPS, "bins")) or categorical or not usual):
        raise MncbnError("MODEL has its graph and states, so the options of learn do not apply.")
    target = variable_named(target, net.variables if net else list(table.columns)) or target
    if folds:
        from mncbn.learning.evaluation.folds import cross_validated

        with shown(True) as show:
            result = cross_validated(table, target, folds, net, search, show)
    else:
        result = mncbn.evaluate(net, table, target)  # type: ignore[arg-type]
    if output:
        with destination(output) as file:
            result.plot().savefig(file, format=extension(output)[1:])
    _write(result, as_json)


def _write(result: mncbn.Evaluation, as_json: bool) -> None:
    figures = {key: getattr(result, key) for key in ("accuracy", "log_loss", "auc")}
    if as_json:
        answer = {key: None if np.isnan(value) else value for key, value in figures.items()}
        calibration = result.calibration.to_dict("records")
        write_json(
            answer | {"confusion": result.confusion.to_dict("index"), "calibration": calibration},
            None,
        )
        return
    counts = [[state, *map(str, row)] for state, *row in result.confusion.itertuples(name=None)]
    lines = aligned([[key, f"{value:.4f}"] for key, value in figures.items()])
    matrix = aligned([["actual \\ predicted", *result.confusion.columns], *counts])
    write_text("\n".join([*lines, "", *matrix]), None)


def _read(
    path: Path, ignored: list[str] | None, categorical: list[str] | None, names: Any = ()
) -> pd.DataFrame:
    from mncbn.learning.data.cells import Cells
    from mncbn.learning.data.states import as_categorical

    # The chunks know their rows' numbers in the file, which messages then give.
    table = joined(read_chunks(path, names=names))
    for name in [_column(name, table) for name in categorical or ()]:
        table[name] = as_categorical(Cells(name, table[name], table.index))
    return table.drop(columns=[_column(name, table) for name in ignored or ()])


def _column(name: str, table: pd.DataFrame) -> str:
    if (found := variable_named(name, list(table.columns))) is None:
        raise MncbnError(f"There is no column {name!r}. {suggestion(name, map(str, table))}")
    return found


def _variable(name: str, table: pd.DataFrame) -> str:
    """Find a column, which may be named with a lag."""
    plain, lag = split_index(name)
    if lag is None or variable_named(name, list(table.columns)):
        return _column(name, table)
    return indexed(_column(plain, table), lag)


def _with_columns(given: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """Return the options, with the table's columns in place of the names that were typed."""
    groups = {
        key: [[_variable(name, table) for name in name_list(text)] for text in given[key]]
        for key in _GROUPS
    }
    asked: dict[str, Any] = {}
    for text in given["bins"] or ():
        name, _, numbers = text.rpartition("=")
        try:
            value = [*map(float, numbers.split(","))] if name and "," in numbers else int(numbers)
        except ValueError:
            raise MncbnError(f"--bins takes N, NAME=N or NAME=0,18,99, not {text!r}.") from None
        asked[name and _column(name, table)] = value
    if "" in asked and len(asked) > 1:
        raise MncbnError("Give --bins either one count for all columns, or by name.")
    return given | groups | {"bins": asked.get("", asked or None)}
