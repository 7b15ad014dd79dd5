"""Failures that a user can act on. Each message names the file, the row or setting, and the remedy."""

from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    WRONG_CALL = 2
    INPUT_REFUSED = 3
    STORE_BUSY = 4
    OPEN_ALERTS = 10


class EquitaError(Exception):
    """The work could not be finished."""

    exit_code = ExitCode.FAILED


class UsageError(EquitaError):
    """The call or the settings are wrong."""

    exit_code = ExitCode.WRONG_CALL


class InputRefused(EquitaError):
    """One input file cannot be loaded; nothing of it is kept."""

    exit_code = ExitCode.INPUT_REFUSED


class StoreBusy(EquitaError):
    """Another command holds the store."""

    exit_code = ExitCode.STORE_BUSY


def install_advice(extra: str) -> str:
    return f'In equita\'s checkout, run: pip install ".[{extra}]"'
