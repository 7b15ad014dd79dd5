"""What was loaded, and what was set aside."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_NAME, Column, View

LOADS = View(
    "loads",
    "Each file that was loaded or refused; received = accepted + duplicate + quarantined",
    {
        "file": Column("VARCHAR", "The file, relative to the settings"),
        "sha256": Column("VARCHAR", "Hash of its bytes"),
        "kind": Column("VARCHAR", "decisions or outcomes"),
        "status": Column("VARCHAR", "loaded or refused"),
        "received": Column("BIGINT", "Rows in the file"),
        "accepted": Column("BIGINT", "Rows stored, corrections included"),
        "duplicate": Column("BIGINT", "Rows that the store already held"),
        "quarantined": Column("BIGINT", "Rows set aside"),
    },
)

QUARANTINE_COUNTS = View(
    "quarantine_counts",
    "Rows set aside, by group and reason, since lost rows can hide a gap",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "reason": Column("VARCHAR", "Why they were set aside"),
        "n": Column("BIGINT", "Rows"),
    },
)

VIEWS = (LOADS, QUARANTINE_COUNTS)
