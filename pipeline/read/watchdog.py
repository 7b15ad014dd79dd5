"""Stop a query, here and in its server, when it takes too long or the process is told to end.

A driver waits for its server inside one call, often on another thread, where neither a signal nor a clock reaches it.
"""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

_CANCEL_SECONDS = 3
_SQLITE_STEPS = 1_000_000  # between two looks for a signal
_watching: set["Watchdog"] = set()


class Watchdog:
    """Watches one connection, inside a `with` block. With 0 seconds it has no clock."""

    def __init__(self, seconds: int) -> None:
        self.timed_out = self.interrupted = False
        self._timer = threading.Timer(seconds or threading.TIMEOUT_MAX, self.stop)
        self._timer.daemon = True
        self._stopped: Future[Any] = Future()
        self._lock = threading.RLock()  # so that the connection is not closed while it is being stopped
        self._steps: list[Callable[[], object]] = []

    def __enter__(self) -> "Watchdog":
        _watching.add(self)
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        _watching.discard(self)

    @contextmanager
    def connect(self, engine: "Engine") -> Iterator["Connection"]:
        opening = _in_background(engine.connect)
        wait([opening, self._stopped], return_when=FIRST_COMPLETED)
        with opening.result(timeout=0) as connection:
            self._steps = _ways_to_stop(connection)
            try:
                yield connection
            finally:
                with self._lock:
                    self._steps = []
                if self._stopped.done():
                    connection.invalidate()

    def stop(self, by_signal: bool = False) -> None:
        with self._lock:
            self.timed_out, self.interrupted = not by_signal, by_signal
            if not self._stopped.done():
                self._stopped.set_result(None)
                for step in self._steps:  # a server that has hung answers no request to cancel either
                    wait([_in_background(step)], _CANCEL_SECONDS)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM stop the open queries, and then do what they would have done."""
    before: dict[int, Any] = {}

    def stop(number: int, _: object) -> None:
        signal.signal(number, before[number])
        for watchdog in list(_watching):
            watchdog.stop(by_signal=True)
        signal.raise_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
        if signal.getsignal(number) not in (None, signal.SIG_IGN):
            before[number] = signal.signal(number, stop)
    try:
        yield
    finally:
        for caught, handler in before.items():
            signal.signal(caught, handler)


def _in_background(work: Callable[[], Any]) -> Future[Any]:
    """On a thread that, unlike an executor's, does not keep the process from ending."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _ways_to_stop(connection: "Connection") -> list[Callable[[], object]]:
    """First ask the server to cancel the query, then end the wait for its answer."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.set_progress_handler(lambda: 0, _SQLITE_STEPS)
        return [driver.interrupt]
    steps: list[Callable[[], object]] = []
    if connection.dialect.name in ("mysql", "mariadb"):
        session = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar_one()
        steps.append(partial(_kill, connection.engine, session))
    elif cancel := getattr(driver, "cancel_safe", None) or getattr(driver, "cancel", None):
        steps.append(cancel)
    with suppress(AttributeError):
        line = getattr(driver, "_sock", driver)  # PyMySQL has no fileno of its own
        steps.append(partial(_hang_up, line.fileno))
    return steps


def _kill(engine: "Engine", session: int) -> None:
    with engine.connect() as second:
        second.exec_driver_sql(f"KILL QUERY {session}")


def _hang_up(descriptor: Callable[[], int]) -> None:
    with socket.socket(fileno=os.dup(descriptor())) as line:
        line.shutdown(socket.SHUT_RDWR)
