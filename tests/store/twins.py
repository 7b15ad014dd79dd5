"""Test helper: two stores that get the same files. One may take the shortcuts of loading, and the other takes none."""

from collections import Counter
from contextlib import ExitStack

from support import Audit

from equita.pipeline.progress import collecting_warnings
from equita.pipeline.store import load_files, open_memory_store
from equita.pipeline.store.ledger.loads import NoShortcut
from equita.pipeline.store.load import growing_files, small_files

TABLES = [
    "loads",
    "decisions",
    "outcomes",
    "quarantine",
    "past_quarantine",
    "past_decisions",
    "past_outcomes",
    "forgotten",
    "open_ends",
    "data_warnings",
    "removals",
]
REPEATED = """SELECT repeats.load_id, of_load, "row" FROM repeats JOIN decisions
              ON decisions.load_id = of_load AND "row" BETWEEN first_row AND last_row"""


class Twins(ExitStack):
    def __init__(self, folder, monkeypatch, **settings):
        super().__init__()
        self.audit, self._monkeypatch = Audit(folder), monkeypatch
        self.audit.configure(**settings)
        self.quick, self.plain = (self.enter_context(open_memory_store()) for _ in range(2))

    def each(self, action):
        """Do this to both stores, check that they stay alike, and return how often a shortcut served."""
        served = []

        def watched(function):
            return lambda *given: (result := function(*given), served.append(bool(result)))[0]

        def refuse(*_):
            raise NoShortcut

        results = []
        for store, grow, join in (
            (self.quick, watched(growing_files._Growth.load), watched(small_files._load_together)),
            (self.plain, refuse, lambda *_: []),
        ):
            with self._monkeypatch.context() as patch, collecting_warnings() as warnings:
                patch.setattr(growing_files._Growth, "load", grow)
                patch.setattr(small_files, "_load_together", join)
                results.append((action(store, self.audit.settings), warnings))
        assert results[0] == results[1]
        for query in [*(f"SELECT COLUMNS(*)::VARCHAR FROM {table}" for table in TABLES), REPEATED]:
            assert Counter(self.quick.rows(query)) == Counter(self.plain.rows(query)), query
        self.result = results[0][0]
        return sum(served)

    def night(self):
        return self.each(load_files)
