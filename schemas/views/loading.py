"""The views on loaded files, quarantined rows and their reconciliation."""

from dataclasses import dataclass
from typing import Annotated

from equita.schemas.views.view import GroupRow, View


@dataclass(frozen=True)
class LoadRow:
    """Each file that was loaded or refused; received = accepted + duplicate + quarantined + filtered, all 0 if
    refused or unloaded."""

    id: Annotated[int, "Rises with each load"]
    file: Annotated[str, "The file, relative to the settings; or a query, as log.query"]
    sha256: Annotated[str | None, "Hash of its bytes, or of a query's rows; NULL if they could not be read"]
    kind: Annotated[str, "decisions, outcomes or people"]
    status: Annotated[str, "loaded, refused, unloaded, or superseded: no longer needed when the files were read anew"]
    received: Annotated[int, "Rows in the file"]
    accepted: Annotated[int, "Rows stored, corrections included"]
    duplicate: Annotated[int, "Rows that the store already held"]
    quarantined: Annotated[int, "Rows set aside"]
    corrections: Annotated[int, "Accepted rows that corrected an earlier row with the same id"]
    replaced: Annotated[int, "Rows of the file's earlier versions that it replaced; with log.id, by bad rows"]
    filtered: Annotated[int, "Rows that log.keep or log.skip left out"]
    held_back: Annotated[bool | None, "It was refused only until equita run --accept confirms it"]


@dataclass(frozen=True)
class QuarantineCount(GroupRow):
    """Rows still set aside, by group and reason, since lost rows can hide a gap. A row counts once however often it
    arrives, and not once mended. Rows dated after as-of, of erased people or past retention are not here."""

    reason: Annotated[str, "Why they were set aside"]
    n: Annotated[int, "Rows"]
    cases: Annotated[int, "The cases that they stand for: log.count if readable, else one a row; 0 in a registry"]


@dataclass(frozen=True)
class Reconciliation:
    """From the rows received to the cases counted, over the whole log: received - duplicate - quarantined - filtered =
    accepted; accepted - corrected - replaced - erased - expired - after_as_of - unmatched - undecided = counted."""

    kind: Annotated[str, "decisions, outcomes or people"]
    received: Annotated[int, "Rows in the loaded files"]
    accepted: Annotated[int, "Rows stored, corrections included"]
    duplicate: Annotated[int, "Rows that the store already held"]
    quarantined: Annotated[int, "Rows set aside"]
    corrected: Annotated[int, "Rows that gave way to a correction"]
    replaced: Annotated[int, "Rows that gave way to a new version of their file"]
    erased: Annotated[int, "Rows removed by equita erase"]
    expired: Annotated[int, "Rows removed by system.retention_days"]
    after_as_of: Annotated[int, "Rows dated after as-of, or outcomes of such decisions"]
    unmatched: Annotated[int, "Outcomes with no decision in the store, or dated before it; people with no case"]
    counted: Annotated[int, "Rows that the figures use"]
    frozen_cases: Annotated[int | None, "Cases whose rows expired and whose counts stay; only for decisions"]
    cases: Annotated[int | None, "Cases in the figures: those of the counted rows, and the archived; decisions only"]
    still_quarantined: Annotated[int, "Quarantined rows that quarantine_counts holds: not repeats, not mended"]
    filtered: Annotated[int, "Rows that log.keep or log.skip left out"]
    undecided: Annotated[int, "Rows up to as-of that decision.undecided left out, or outcomes of such rows"]
    future: Annotated[int | None, "Of after_as_of, the rows that are dated after today too; only for decisions"]


LOADS = View("loads", LoadRow)
QUARANTINE_COUNTS = View("quarantine_counts", QuarantineCount)
RECONCILIATION = View("reconciliation", Reconciliation)

VIEWS = (LOADS, QUARANTINE_COUNTS, RECONCILIATION)
