"""The command line: its list of commands, and how errors and warnings reach the user."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Annotated

import typer

from mncbn.cli.commands.cases import decide, mpe, query, sample
from mncbn.cli.commands.fit import fit
from mncbn.cli.commands.learn import evaluate, learn
from mncbn.cli.commands.reports import draw, explain, why
from mncbn.cli.commands.rewrite import compress, convert
from mncbn.cli.commands.serve import serve
from mncbn.cli.commands.solve import solve
from mncbn.cli.options import option
from mncbn.ir.errors import MncbnError
from mncbn.runtime.backends.native.kernels import instruction_sets

# Without markup, names such as `[low]` print as they are.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_ASKING = query, serve, why, decide, mpe, sample
_LEARNING = learn, evaluate, fit, compress
for command in (*_ASKING, *_LEARNING, explain, convert, draw, solve):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mncbn {metadata.version('mncbn')}")
        if usable := instruction_sets():
            print(f"native kernels: built, running on {usable[-1]}")
        else:
            print("native kernels: not built; an install on Linux or macOS with C++17 builds them")
        raise typer.Exit


_VERSION = "Show the version, and whether the native kernels were built."
Version = Annotated[bool, option("--version", _VERSION, callback=_print_version, is_eager=True)]


@app.callback()
def _program(version: Version = False) -> None:
    """Exact inference in Bayesian networks that mix tables, NATs and CPT-trees."""


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP end the process only once its drafts are removed."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    # Only the main thread may set handlers, and a signal that `nohup` ignores stays ignored.
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) is signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Typer itself ends quietly on Ctrl-C and on a broken pipe."""
    shown: set[str] = set()

    def show_once(message: Warning | str, *args: object, **kwargs: object) -> None:
        if str(message) not in shown:  # Each chunk of a table raises the same doubts.
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with _unwinding_on_signals(), warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_once
        try:
            app(arguments, prog_name="mncbn")
        except (MncbnError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1)
