"""A line on the terminal that shows what a slow command is doing."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from adapters.core.text import printable


@contextlib.contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows a spinner on standard error while the block runs, and then erases it.

    With `total` it shows a bar too, and any thread may call what it yields with a count of items
    done. It writes nothing unless standard error is a terminal. Print results after the block.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    # Not at the top: the daemon imports this module, and has no use for rich.
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    display = bars.Progress(
        bars.SpinnerColumn("line"),
        bars.TextColumn("{task.description}", markup=False),
        *([bars.BarColumn(), bars.MofNCompleteColumn()] if total else []),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,  # It may be a pipe.
        disable=not console.is_interactive,
    )
    task = display.add_task(printable(doing), total=total)
    with display:
        # A signal that ends the process would leave the cursor hidden.
        console.show_cursor()
        yield lambda count: display.advance(task, count)
