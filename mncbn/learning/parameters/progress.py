"""Progress bars, which show only if standard error is a terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

#: Takes the share that is done, if that is known, and a description.
Show = Callable[[float | None, str], None]


@contextlib.contextmanager
def shown(wanted: bool, *, steady: bool = False) -> Iterator[Show]:
    """Yield a function that shows how far some work is and, if it is `steady`, the time left."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda share, text: None
        return
    from rich import console, progress

    with progress.Progress(
        progress.BarColumn(),
        *[progress.TaskProgressColumn()] * steady,
        "{task.description}",
        progress.TimeRemainingColumn() if steady else progress.TimeElapsedColumn(),
        console=console.Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("planning", total=None if steady else 1)
        yield lambda share, text: bar.update(
            task, total=None if share is None else 1, completed=share, description=text
        )
