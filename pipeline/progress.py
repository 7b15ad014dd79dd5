"""Tell the user what is happening: bars on a terminal, plain lines in a log. Always on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"Warning: {message}")


@contextmanager
def task(title: str) -> Iterator[Callable[[float], None]]:
    """Show long work. Call what this yields with the share done so far, from 0 to 1."""
    with (_bar if sys.stderr.isatty() else _lines)(title) as advance:
        yield advance


@contextmanager
def _bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(title, total=None)
        yield lambda share: bars.update(bar, total=1, completed=share)


@contextmanager
def _lines(title: str) -> Iterator[Callable[[float], None]]:
    say(title)
    last_line = time.monotonic()

    def advance(share: float) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{title}: {share:.0%}")

    yield advance
