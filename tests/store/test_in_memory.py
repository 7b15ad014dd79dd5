"""A store in memory gives the views that a run publishes, and touches nothing outside itself."""

import os
import tempfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from store import sample
from store.nightly import AS_OF

from equita.pipeline.core.count import count
from equita.pipeline.runner.figures import Stopwatch, compute
from equita.pipeline.runner.publish import read_published
from equita.pipeline.store import count_store, load_frame, open_memory_store
from equita.pipeline.store.count.case_queries import case_relations
from equita.schemas.errors import InputRefused, UsageError


def test_a_frame_gives_the_views_of_the_same_rows_in_a_file(audit, monkeypatch):
    audit.configure(**sample.settings() | {"windows": {"every": "quarter"}})
    rows = sample.draw(3)
    frame = sample.frame([*rows, *rows[:5], rows[9] | {"area": "Isole"}, rows[10] | {"id": "nuovo", "n": -1}])
    audit.write(frame)
    audit.run("--as-of", str(AS_OF))
    settings, published = audit.settings, read_published(audit.settings)
    monkeypatch.setattr(os, "umask", None)
    monkeypatch.setattr(tempfile, "_mkstemp_inner", None)
    with open_memory_store() as store:
        load = load_frame(store, settings, frame)
        tables = compute(store, settings, AS_OF, Stopwatch()).tables
        assert store.rows("FROM runs") == []
    assert (load.accepted, load.duplicate, load.quarantined) == (len(rows) - 1, 5, 3)
    assert tables.keys() == published.keys()
    for name in published.keys() - {"runs", "loads"}:
        assert_frame_equal(tables[name], published[name])
    assert tables["runs"].select("id", "as_of").rows() == [(1, AS_OF)]


def test_an_unfit_frame_is_refused(audit):
    audit.configure()
    with open_memory_store() as store, pytest.raises(InputRefused, match="delibera"):
        load_frame(store, audit.settings, pl.DataFrame({"gruppo": ["A"], "delibera": ["forse"]}))
    audit.configure(**sample.settings(files=["esiti*"]))
    with open_memory_store() as store, pytest.raises(UsageError, match="its own outcomes"):
        load_frame(store, audit.settings, sample.frame(sample.draw(3)))


def test_an_empty_frame_has_no_counts(audit):
    audit.configure()
    with open_memory_store() as store:
        load_frame(store, audit.settings, pl.DataFrame(schema={"gruppo": pl.String, "delibera": pl.Int64}))
        assert count_store(store, audit.settings, AS_OF).counts.group_counts.is_empty()


def test_count_writes_and_prints_nothing_and_returns_its_stand_ins(audit, capsys):
    audit.configure(log={"time": "data"}, attributes={"gruppo": {"reference": "B"}})
    frame = pl.DataFrame({"gruppo": ["A", "B"], "delibera": [1, 0], "data": ["2025-01-01", "2026-06-01"]})
    catalog = "SELECT table_name FROM information_schema.tables ORDER BY ALL"
    with open_memory_store() as store:
        load_frame(store, audit.settings, frame)
        capsys.readouterr()
        before = store.rows(catalog)
        result = count(case_relations(store, audit.settings, AS_OF), audit.settings.spec, {})
        assert store.rows(catalog) == before and store.rows("FROM reference_groups") == []
    assert result.counts.references == {"gruppo": "A"} and result.kept_references == {("gruppo", True): ("b",)}
    assert result.stand_ins == ("gruppo",) and capsys.readouterr() == ("", "")
