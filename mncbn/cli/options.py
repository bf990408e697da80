"""The arguments and options that commands share."""

from __future__ import annotations

import csv
import inspect
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mncbn
from mncbn.cli.evidence import parse_actions, parse_findings
from mncbn.ir.errors import MncbnError
from mncbn.ir.text import NUMBER
from mncbn.options import CHOICES

#: More bytes or operations than any machine has, and yet within the range of a float.
_NO_LIMIT = 2**63


def option(usage: str, help: str, **settings: Any) -> Any:
    """Declare an option by its flags and the name of any value, as in `-o --output FILE`."""
    *flags, last = usage.split()
    if last.startswith("-"):
        return typer.Option(*flags, last, help=help, **settings)
    return typer.Option(*flags, metavar=last, help=help, **settings)


def passed(kind: object, usage: str, help: str, **settings: Any) -> Any:
    """Declare an option for `passing_on`."""
    return Annotated[kind, option(usage, help, **settings)]


def name_list(text: str) -> list[str]:
    """Read `A,B`, in which a name that has a comma stands in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def byte_count(text: str) -> int:
    """Read a size such as `2GiB`, `500MB` or `1e9`. A bare `G` is `GiB`."""
    match = re.fullmatch(rf"({NUMBER}) *(?:([KMGT])(iB|B)?|B)?", text.strip(), re.IGNORECASE)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 2GiB.")
    number, prefix, unit = match.groups("")
    base = 1000 if unit.upper() == "B" else 1024
    return min(int(Decimal(number) * base ** ["", *"KMGT"].index(prefix.upper())), _NO_LIMIT)


def operation_count(text: str) -> int:
    """Read a count such as `1e12`."""
    if not re.fullmatch(NUMBER, text.strip()):
        raise typer.BadParameter(f"{text!r} is not a number such as 5000000 or 1e12.")
    return min(int(Decimal(text)), _NO_LIMIT)


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The network's file.")]
Findings = Annotated[
    list[str] | None,
    option(
        "-e --evidence NAME=STATE",
        "A finding, as a state or a number; repeat for more. NAME=A,B is one of "
        "several states, and NAME=A:0.8,B:0.2 gives likelihoods.",
    ),
]
Actions = Annotated[
    list[str] | None,
    option(
        "--do NAME=STATE",
        "Cut a variable from its parents and set it; repeat for more. NAME=A:0.8,B:0.2 sets it "
        "to a distribution.",
    ),
]
Targets = Annotated[
    list[str] | None,
    option(
        "-t --target NAME", "A variable whose posterior is wanted; repeat for more. Default: all."
    ),
]
Observed = Annotated[
    list[str] | None,
    option("--observed NAME", "A variable that may carry evidence; repeat for more. Default: all."),
]
CasesFile = Annotated[
    Path | None, option("--cases FILE", "A table of cases: CSV, TSV, Parquet or .xlsx.")
]
By = Annotated[
    str | None,
    option("--by COLUMN", "Over time: the column that tells sequences apart. Default: sequence."),
]
Json = Annotated[bool, option("--json", "Give the answer to one case as JSON.")]

#: The options of `mncbn.compile`. Every command that plans has the limits.
_PLANNING = {
    name: passed(Literal[CHOICES[name]], f"--{name}", help)
    for name, help in {
        "nat": "How NATs and other causal models are lowered.",
        "tree": "How CPT-trees are lowered.",
        "dtype": "The precision of the arithmetic.",
        "backend": "What runs the plan.",
    }.items()
}
_MEMORY = "The memory that running a plan may take, such as 2GiB."
_OPERATIONS = "The operations that one case may take, such as 1e12."
_LIMITS = {
    "memory_limit": passed(int | None, "--memory-limit SIZE", _MEMORY, parser=byte_count),
    "max_flops": passed(int | None, "--max-flops COUNT", _OPERATIONS, parser=operation_count),
}
Command = Callable[..., None]


def passing_on(function: Callable[..., object], **options: Any) -> Callable[[Command], Command]:
    """Give a command `options` of `function`, with its defaults. They arrive as `**keywords`."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command, eval_str=True).parameters.values()
        theirs = inspect.signature(function).parameters
        added = [theirs[name].replace(annotation=declared) for name, declared in options.items()]
        command.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return command

    return extend


def planning(*names: str) -> dict[str, Any]:
    """Return these options of `compile`, and both limits."""
    return {name: _PLANNING[name] for name in names} | _LIMITS


def with_planning(*names: str) -> Callable[[Command], Command]:
    """Give a command those options, to pass on to `compile`."""
    return passing_on(mncbn.compile, **planning(*names))


def loaded(
    model: Path, findings: list[str] | None, actions: list[str] | None = None, **over_time: object
) -> tuple[Any, dict[str, object]]:
    """Return a file's network after the interventions of `--do`, and the case of `-e`.

    `over_time` has the command's options that only a network over time takes.
    """
    net = mncbn.load(model)
    given = [flag for flag, value in over_time.items() if value is not None and value is not False]
    if given and not isinstance(net, mncbn.DynamicNetwork):
        raise MncbnError(f"--{given[0]} is for a network over time, and {model} is none.")
    if actions:
        net = net.do(parse_actions(actions, net.variables))
    return net, parse_findings(findings or (), net.variables)
