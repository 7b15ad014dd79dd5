"""Final reports: what is frozen with each, and how it is checked later."""

from equita.pipeline.record.frozen import FinalRecord, freeze, read_records, shown_counts_sha256, write_record

__all__ = ["FinalRecord", "freeze", "read_records", "shown_counts_sha256", "write_record"]
