"""What was loaded, and what was set aside."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_NAME, Column, View

_KIND = {"kind": Column("VARCHAR", "decisions or outcomes")}
_DELIVERY = {
    "received": Column("BIGINT", "Rows in the file"),
    "accepted": Column("BIGINT", "Rows stored, corrections included"),
    "duplicate": Column("BIGINT", "Rows that the store already held"),
    "quarantined": Column("BIGINT", "Rows set aside"),
}

LOADS = View(
    "loads",
    "Each file that was loaded or refused; received = accepted + duplicate + quarantined, all 0 if refused",
    {
        "id": Column("BIGINT", "Rises with each load"),
        "file": Column("VARCHAR", "The file, relative to the settings"),
        "sha256": Column("VARCHAR", "Hash of its bytes; NULL if they could not be read"),
        **_KIND,
        "status": Column("VARCHAR", "loaded, refused, or superseded: no longer needed when the files were read anew"),
        **_DELIVERY,
        "corrections": Column("BIGINT", "Accepted rows that corrected an earlier row with the same id"),
        "replaced": Column("BIGINT", "Rows of the file's earlier versions that it replaced; with log.id, by bad rows"),
    },
)

QUARANTINE_COUNTS = View(
    "quarantine_counts",
    "Rows still set aside, by group and reason, since lost rows can hide a gap. A row counts once however often it "
    "arrives, and not once mended. Rows dated after as-of, of erased people or past retention are not here",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "reason": Column("VARCHAR", "Why they were set aside"),
        "n": Column("BIGINT", "Rows"),
        "cases": Column("BIGINT", "The cases that they stand for: log.count where it can be read, else one a row"),
    },
)

RECONCILIATION = View(
    "reconciliation",
    "From the rows received to the cases counted, over the whole log: received - duplicate - quarantined = accepted; "
    "accepted - corrected - replaced - erased - expired - after_as_of - unmatched = counted",
    {
        **_KIND,
        **_DELIVERY,
        "received": Column("BIGINT", "Rows in the loaded files"),
        "corrected": Column("BIGINT", "Rows that gave way to a correction"),
        "replaced": Column("BIGINT", "Rows that gave way to a new version of their file"),
        "erased": Column("BIGINT", "Rows removed by equita erase"),
        "expired": Column("BIGINT", "Rows removed by system.retention_days"),
        "after_as_of": Column("BIGINT", "Rows dated after as-of, or outcomes of such decisions"),
        "unmatched": Column("BIGINT", "Outcomes with no decision in the store, or dated before their decision"),
        "counted": Column("BIGINT", "Rows that the figures use"),
        "frozen_cases": Column("BIGINT", "Cases whose rows expired and whose counts stay; NULL for outcomes"),
        "cases": Column("BIGINT", "Cases in the figures: those of the counted rows, and the frozen; NULL for outcomes"),
        "still_quarantined": Column("BIGINT", "Quarantined rows that quarantine_counts holds: not repeats, not mended"),
    },
)

VIEWS = (LOADS, QUARANTINE_COUNTS, RECONCILIATION)
