"""Reduce the store's rows to additive counts. Rows stop here."""

from equita.pipeline.count.counting import count
from equita.pipeline.count.people import cases

__all__ = ["cases", "count"]
