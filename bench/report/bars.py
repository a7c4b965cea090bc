"""Progress bars on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from bench.system.progress import Progress

SECONDS_BETWEEN_LINES = 5


def plain_progress(console: Console) -> Progress:
    """A line for each new activity, and one every few seconds while it lasts."""
    last_activity, last_time = "", 0.0

    def show(activity: str, done: int, total: int) -> None:
        nonlocal last_activity, last_time
        if activity != last_activity or time.monotonic() - last_time > SECONDS_BETWEEN_LINES:
            console.print(f"{activity}: {done:,} of {total:,}" if total else activity, markup=False, soft_wrap=True)
            last_activity, last_time = activity, time.monotonic()

    return show


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Progress on standard error, which leaves standard output to the results."""
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal:
        yield plain_progress(console)
        return
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    with rich.progress.Progress(*columns, console=console, transient=True) as bars:
        task = bars.add_task("", total=None)
        yield lambda activity, done, total: bars.update(task, description=activity, completed=done, total=total or None)
