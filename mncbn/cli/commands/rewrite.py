"""`convert` and `compress`, which write a network again in another form."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mncbn
from mncbn.cli import options
from mncbn.cli.options import option
from mncbn.cli.output import check_target, refuse_overwriting, write_text
from mncbn.compiler.formats.common.files import extension
from mncbn.compiler.formats.common.skipped import described
from mncbn.compiler.formats.registry import load_with_skipped
from mncbn.ir.errors import warn
from mncbn.learning.compression.driver import Compression, compress_each
from mncbn.learning.parameters.progress import shown

if TYPE_CHECKING:
    import pandas as pd

Output = Annotated[
    Path | None,
    option(
        "-o --output FILE",
        "Write the compressed network here; .mncbn keeps every model compact. "
        "Without it, only the report is made.",
    ),
]
Tolerance = Annotated[
    float, option("--tolerance X", "The largest change allowed in a probability.")
]
Report = Annotated[
    Path | None, option("--report FILE", "Write a row for every variable: CSV, TSV or Parquet.")
]


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The network's file.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.")],
) -> None:
    """Write a network in the format of OUT's extension.

    Local models that the format lacks become full tables; .mncbn keeps them all. A warning names
    what is left out, such as an editor's colours.
    """
    # Writing drops what a network has no place for, such as an editor's settings.
    check_target(target, [source])
    net, skipped = load_with_skipped(source)
    mncbn.save(net, target)
    if skipped:
        warn(f"{target} leaves out these parts of {source}: {described(skipped)}.")


def compress(
    model: options.Model, output: Output = None, tolerance: Tolerance = 1e-6, report: Report = None
) -> None:
    """Replace tables by the compact models that they hide.

    Finds noisy-ORs, noisy-MAXes, NATs and CPT-trees, and prints each family that shrank, and the
    totals.
    """
    # This imports pandas and pyarrow, which the other commands may do without.
    from mncbn.cli.tables import write_table

    refuse_overwriting(report, [model])
    if output:
        check_target(output, [model])
        if extension(output) != ".mncbn":
            warn(
                f"The format of {output} turns some or all compact models back into tables. "
                "Only .mncbn keeps every one."
            )

    def run() -> Iterator[pd.DataFrame]:
        net = mncbn.load(model)
        with shown(True) as show:
            result = compress_each(net, tolerance, show)
        if output:
            mncbn.save(result.network, output)
        write_text(_summary(result), None)
        yield result.report.reset_index()

    # The table's file is opened before its rows are asked for, so a bad name costs no search.
    if report:
        write_table(run(), report)
    else:
        next(run())


def _summary(result: Compression) -> str:
    report = result.report
    shrunk = report[report["parameters_after"] < report["parameters_before"]]
    if shrunk.empty:
        return f"{result}.\nNo table has a smaller model within the tolerance; try a larger one."
    table = shrunk.reset_index().to_string(index=False, float_format="{:.2g}".format)
    return f"{table}\n\n{result}."
