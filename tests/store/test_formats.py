"""The store's file: old formats, migrations, damage and permissions."""

import gzip

import duckdb
import pytest
from store import old_histories, old_stores, sample
from store.nightly import night, stored
from support import Audit

from equita.pipeline.store import open_store
from equita.pipeline.store.db import formats
from equita.pipeline.store.load.unloading import choose_loads, unload_loads

COLUMNS = """SELECT table_name, column_name, data_type FROM duckdb_columns()
             WHERE NOT internal AND table_name NOT SIMILAR TO '(past_)?(decisions|outcomes)' ORDER BY ALL"""


@pytest.fixture
def path(audit):
    """Where a new, empty store is."""
    audit.configure()
    with open_store(audit.settings) as store:
        return store.path


@pytest.mark.parametrize("version", range(1, len(formats.MIGRATIONS) + 1))
def test_a_store_of_every_format_opens_whole(audit, path, version):
    new_columns = stored(audit, COLUMNS)
    path.write_bytes(old_stores.store_of(version))
    audit.configure(**old_stores.SETTINGS)
    audit.write(sample.frame([old_stores.ERASED]), "log3.csv")
    with open_store(audit.settings) as store:
        assert store.rows(COLUMNS) == new_columns, "A change to a released format needs a migration"
    audit.run("--as-of", old_stores.AS_OF)
    expected = sample.expected(old_stores.KEPT, audit.settings.spec.grains, old_stores.AS_OF)
    sample.assert_counts_are(audit.frame("FROM group_counts"), expected)
    assert audit.sql("SELECT corrected, erased, still_quarantined, expired > 0 FROM reconciliation") == [
        (1, 1, 1, True)
    ]
    assert stored(audit, "SELECT id FROM past_decisions") == [(old_stores.CORRECTED["id"],)]


@pytest.mark.parametrize(
    "name, unloaded",
    [("ids", [("log.csv", 1), ("log2.csv", 2), ("log.csv", 4)]), ("days", [("log.csv", 5), ("log2.csv", 4)])],
)
@pytest.mark.slow
def test_a_past_of_format_2_unloads_as_one_of_today_does(tmp_path, name, unloaded):
    old, new = Audit(tmp_path / "old"), Audit(tmp_path / "new")
    old.configure(**old_histories.HISTORIES[name][0])
    old.write(gzip.decompress(old_stores.kept_store(f"2-{name}").read_bytes()), "out/store.duckdb")
    old_histories.live(new, name, night)

    def states(audit):
        with open_store(audit.settings) as store:
            for file, load_id in unloaded:
                unload_loads(store, audit.settings, choose_loads(store, audit.settings, file, load_id))
                tables = ("decisions", "outcomes", "quarantine")
                yield [store.rows(f'SELECT * EXCLUDE ("row") FROM {table} ORDER BY ALL') for table in tables]
                yield store.rows("SELECT accepted, duplicate, corrections, replaced FROM loads ORDER BY id")

    assert list(states(old)) == list(states(new))


def test_each_migration_is_applied_and_recorded_whole_or_not_at_all(audit, path, monkeypatch):
    def failing(store):
        store.execute("CREATE TABLE second (a INT); DROP TABLE erasures; SELECT error('no luck')")

    latest = len(formats.MIGRATIONS)
    steps = [*formats.MIGRATIONS, lambda store: store.execute("CREATE TABLE first (a INT)"), failing]
    monkeypatch.setattr(formats, "MIGRATIONS", steps)
    with pytest.raises(duckdb.Error, match="no luck"), open_store(audit.settings):
        pass
    assert stored(audit, "SELECT max(version) FROM formats") == [(latest + 1,)]
    assert {name for (name,) in stored(audit, "SHOW TABLES")} & {"first", "second", "erasures"} == {"first", "erasures"}
    steps[-1] = lambda store: store.execute("CREATE TABLE second (a INT)")
    with open_store(audit.settings) as store:
        assert store.value("SELECT max(version) FROM formats") == latest + 2


def test_a_newer_store_is_refused_untouched(audit, path):
    with duckdb.connect(path) as store:
        store.execute("INSERT INTO formats VALUES (99)")
    before = path.read_bytes()
    assert "format 99, from a newer equita" in audit.run(code=1)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: b"gruppo,delibera\n" * 1000,
        lambda whole: whole[:20_000],
        lambda whole: whole[:12_288] + bytes(len(whole) - 12_288),
    ],
    ids=["empty", "text", "cut", "zeroed"],
)
def test_a_damaged_store_is_named_and_left_alone(audit, path, damage):
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    stderr = audit.run(code=1)
    assert "store.duckdb is damaged" in stderr and "backup" in stderr
    assert path.read_bytes() == damaged


def test_a_backup_opens_beside_the_log_that_a_crash_left(audit, path):
    audit.write("gruppo,delibera\nA,1\n")
    audit.run()
    backup, log = path.read_bytes(), path.with_name("store.duckdb.wal")
    for _ in range(2):
        with open_store(audit.settings) as store:
            with store.transaction():
                store.execute("DELETE FROM decisions; INSERT INTO removals VALUES ('decisions', 'erased', 1)")
            left = log.read_bytes()
    path.write_bytes(backup)
    log.write_bytes(left)
    audit.run("--dry-run")
    assert log.exists() and "seems restored" in audit.run()
    assert audit.by_group("n") == {"A": 1}


def test_only_the_owner_can_read_the_store_and_all_beside_it(audit, path):
    path.chmod(0o644)
    with open_store(audit.settings) as store:
        with store.transaction():
            store.set_fact("written", True)
        modes = {file.name: file.stat().st_mode & 0o777 for file in audit.workspace.iterdir()}
    assert modes == {"store.duckdb": 0o600, "store.duckdb.wal": 0o600, "store.lock": 0o600, "store.spill": 0o700}
