"""Progress and warnings, on standard error: bars on a terminal, plain lines in a log, nothing under the Python API."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SECONDS_BETWEEN_LINES = 15
_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Print nothing inside, and add each warning to the list that this yields."""
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


def say(message: str) -> None:
    if _collected.get() is None:
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    if (warnings := _collected.get()) is not None:
        warnings.append(message)
    say(f"Warning: {message}")


@contextmanager
def task(title: str) -> Iterator[Callable[[float], None]]:
    """Show long work. Call what this yields with the share done so far, up to 1, or with 0 if unknown."""
    with (_bar if _collected.get() is None and sys.stderr.isatty() else _lines)(title) as advance:
        yield advance


@contextmanager
def _bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(title, total=None)
        yield lambda share: bars.update(bar, total=1 if share else None, completed=share)


@contextmanager
def _lines(title: str) -> Iterator[Callable[[float], None]]:
    say(title)
    last_line = time.monotonic()

    def advance(share: float) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{title}: {share:.0%}" if share else f"{title}: still running")

    yield advance
