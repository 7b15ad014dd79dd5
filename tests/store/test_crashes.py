"""The store under real failures: killed processes, a full disk, and two commands at once."""

import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from store import sample
from store.nightly import workspace_bytes
from support import Audit

from equita.pipeline.store import open_store
from equita.schemas.views import PUBLISHED

pytestmark = pytest.mark.slow

AS_OF = ("--as-of", "2025-05-01")
RUN = ("run", "--no-report", *AS_OF)
ROWS = sample.draw(11)
SETTINGS = sample.settings() | {"windows": {"every": "quarter"}, "policy": {}}
# In the order of a run, so that each process must first recover from the last one's death.
KILL_POINTS = [
    ("store.load.batch_loader", "record"),  # a file's rows are written, not committed
    ("store.privacy.retention", "archive_counts"),
    ("store.db.scrubbing", "_copy"),  # the new store is written, not in place
    ("runner.figures", "count_store"),
    ("runner.figures", "update_register"),
    ("runner.publish", "_fill"),  # the new metrics are half written
]


def figures(audit):
    return {name: audit.sql(f'FROM "{name}" ORDER BY ALL') for name in PUBLISHED if name != "runs"}


def before_the_second_night(folder):
    audit = Audit(folder)
    audit.configure(**SETTINGS, system={"retention_days": 10_000})  # so that retention has seen these rows
    audit.write(sample.frame(ROWS[:200]))
    audit.run(*AS_OF)
    audit.configure(**SETTINGS, system={"retention_days": 120})
    recent = (row for row in ROWS[185:] if row["data"].year == 2025)  # older ones would have retention wait
    audit.write(sample.frame([row | {"area": "Isole"} for row in recent]), "log2.csv")
    return audit


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    audit = before_the_second_night(tmp_path_factory.mktemp("undisturbed"))
    audit.run(*AS_OF)
    return figures(audit)


def test_a_run_killed_at_any_stage_changes_no_figure(tmp_path, undisturbed):
    audit = before_the_second_night(tmp_path)
    published = audit.settings.metrics_path.read_bytes()
    for kill_point in KILL_POINTS:
        command = [sys.executable, Path(__file__).with_name("killed.py"), *kill_point, *RUN]
        process = subprocess.run(command, cwd=audit.folder, capture_output=True, text=True)
        assert process.returncode == -signal.SIGKILL, process.stderr
        assert audit.settings.metrics_path.read_bytes() == published
        assert audit.by_group("n")
        assert not [path for path in audit.workspace.glob("*store*") if path.stat().st_mode & 0o077]
    audit.run(*AS_OF)
    assert figures(audit) == undisturbed
    assert min(ROWS, key=lambda row: row["data"])["id"].encode() not in workspace_bytes(audit)
    assert not list(audit.workspace.glob("*.partial*")) and not list(audit.workspace.glob("*.spill"))


def test_a_full_disk_changes_no_figure(tmp_path, undisturbed):
    audit = before_the_second_night(tmp_path)
    published = audit.settings.metrics_path.read_bytes()
    for room in (4_000, 300_000):  # too little for the load, then for the store's rewrite
        process = audit.spawn(
            *RUN, preexec_fn=lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        )
        _, stderr = process.communicate()
        assert process.returncode == 1 and "Free some disk space" in stderr, stderr
        assert audit.settings.metrics_path.read_bytes() == published
    audit.run(*AS_OF)
    assert figures(audit) == undisturbed


def test_a_second_run_exits_4(audit):
    audit.configure()
    audit.write("gruppo,delibera\nA,1\n")
    with open_store(audit.settings):
        second = audit.spawn(*RUN)
        assert "Another equita command" in second.communicate()[1] and second.returncode == 4


@pytest.mark.parametrize("read_only", [True, False])
def test_a_program_that_has_the_store_open_is_named(audit, read_only):
    audit.configure()
    with open_store(audit.settings) as store:
        path = store.path
    with duckdb.connect(path, read_only=read_only):
        run = audit.spawn("quarantine")
        assert "query metrics.duckdb instead" in run.communicate()[1] and run.returncode == 4


def test_a_run_needs_neither_the_network_nor_the_analyst_to_leave(audit, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    audit.configure()
    audit.write("gruppo,delibera\nA,1\n")
    audit.run()
    with duckdb.connect(audit.settings.metrics_path, read_only=True) as analyst:
        audit.write("gruppo,delibera\nA,0\n", "log2.csv")
        audit.run()
        assert analyst.sql("SELECT n FROM group_counts").fetchall() == [(1,)]
    assert audit.by_group("n") == {"A": 2}
    with open_store(audit.settings) as store:
        assert store.rows("SELECT DISTINCT value FROM duckdb_settings() WHERE name LIKE '%known_ext%'") == [("false",)]


def test_small_files_that_load_together_all_load_again_after_a_kill(audit):
    audit.configure(log={"id": "id"})
    for part in range(9):
        audit.write(f"id,gruppo,delibera\na{part},A,1\nb{part},B,0\n", f"log-{part}.csv")
    command = [sys.executable, Path(__file__).with_name("killed.py"), "store.load.small_files", "record_new", *RUN]
    assert subprocess.run(command, cwd=audit.folder, capture_output=True).returncode == -signal.SIGKILL
    assert "Loading 9 files" in audit.run(*AS_OF)
    assert audit.sql("SELECT id, file, accepted FROM loads") == [(part + 1, f"log-{part}.csv", 2) for part in range(9)]
    assert audit.by_group("n, selected") == {"A": (9, 9), "B": (9, 0)}
