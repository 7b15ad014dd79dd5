"""Rows from a database, here SQLite: snapshots, the cursor, and what must never be lost or shown."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from report.reading import read
from store.nightly import expire
from support import OUTCOME

from equita.pipeline.read.query.statements import bare_query
from equita.pipeline.store import load_files, open_memory_store
from equita.pipeline.store.checks.data_warnings import standing_warnings
from equita.pipeline.store.load.unloading import choose_loads, unload_loads
from equita.pipeline.store.privacy.erasure import erase_people, lift_erasures
from equita.schemas.errors import UsageError

SECRET = "Segretissima7"


class Warehouse:
    """A table `domande`, fetched night by night into a store in memory."""

    def __init__(self, audit, store):
        self.audit, self.store = audit, store
        self.sql("CREATE TABLE domande (id, gruppo, delibera, agg)")

    def sql(self, script):
        with closing(sqlite3.connect(self.audit.folder / "dwh.db")) as database:
            database.executescript(script)

    def add(self, *rows):
        self.sql(f"INSERT INTO domande VALUES {', '.join(map(str, rows))}".replace("None", "NULL"))

    def configure(self, log=(), **tables):
        log = {"files": None, "query": "SELECT * FROM domande", "id": "id", "max_rejected": 0.5} | dict(log)
        self.audit.configure(log=log, database={"url": "sqlite:///dwh.db"}, **tables)
        self.settings = self.audit.settings

    def night(self, *accept):
        self.loads = load_files(self.store, self.settings, accept)
        return [(load.status, load.received) for load in self.loads]

    def unload(self, **which):
        unload_loads(self.store, self.settings, choose_loads(self.store, self.settings, "log.query", **which))

    @property
    def rows(self):
        return self.store.rows("SELECT attribute_0, selected::INT FROM decisions ORDER BY ALL")

    def count(self, *tables):
        return [self.store.value(f"SELECT count(*) FROM {table}") for table in tables]


@pytest.fixture
def dwh(audit, monkeypatch):
    monkeypatch.chdir(audit.folder)
    with open_memory_store() as store:
        yield Warehouse(audit, store)


@pytest.mark.parametrize("key", ["id", None])
def test_each_fetch_is_a_snapshot_and_an_empty_or_failed_one_deletes_nothing(dwh, key):
    dwh.add((1, "a", 1, 0), (2, "b", 0, 0), (3, "c", 1, 0), (4, "d", "boh", 0))
    dwh.configure({"id": key})
    assert dwh.night() == [("loaded", 4)]
    assert dwh.night() == [("skipped", 0)]
    dwh.sql("DELETE FROM domande WHERE id = 1; UPDATE domande SET delibera = 1 WHERE id = 2")
    dwh.night()
    assert dwh.rows == [("b", 1), ("c", 1)]
    assert dwh.count("quarantine", "loads") == [1, 2]
    dwh.unload()
    assert dwh.night() == [("skipped", 0)]
    assert dwh.rows == [("a", 1), ("b", 0), ("c", 1)]
    dwh.night("log.query")
    for script, told in (("DELETE FROM domande", "gave no rows"), ("DROP TABLE domande", "no such table")):
        dwh.sql(script)
        assert dwh.night() == [("refused", 0)]
        assert told in dwh.loads[0].message
        assert dwh.rows == [("b", 1), ("c", 1)]


def test_a_cursor_fetches_what_changed_and_what_came_late_or_has_none(dwh):
    day = "2024-01-0{}".format
    dwh.add((1, "a", 1, day(1)), (2, "b", 1, day(1)), (3, "c", 1, day(2)), (4, "d", 1, None), (5, "e", 1, "2999-01-01"))
    dwh.configure({"cursor": "AGG"})
    dwh.night()
    dwh.add((6, "f", 0, day(2)), (7, "g", 0, None), (8, "h", 0, day(3)))
    dwh.sql(f"UPDATE domande SET delibera = 0, agg = '{day(3)}' WHERE id = 1; DELETE FROM domande WHERE id = 2")
    assert dwh.night() == [("loaded", 7)]
    assert dwh.rows == list(zip("abcdefgh", [0, 1, 1, 1, 1, 0, 0, 0], strict=True))
    assert dwh.night() == [("loaded", 5)]
    assert dwh.night() == [("skipped", 0)]


def test_one_wild_value_holds_back_no_row_and_costs_only_its_own(dwh):
    dwh.add(*((i, "a", 1, 1_700_000_000 + i) for i in range(9)), (9, "a", 1, 1_700_000_000_000), (10, "a", 1, "n/d"))
    dwh.configure({"cursor": "agg"})
    dwh.night()
    dwh.add((11, "b", 1, 1_700_000_100))
    assert dwh.night() == [("loaded", 4)] and dwh.count("decisions") == [12]


@pytest.mark.parametrize(
    "late, received",
    [
        ("INSERT INTO domande VALUES (0, 'b', 1, 75)", 3),
        ("INSERT INTO domande VALUES (0, 'b', 1, 15)", 10),
        ("UPDATE domande SET gruppo = 'b', agg = 85 WHERE id = 2", 2),
        ("DELETE FROM domande WHERE id = 1; INSERT INTO domande VALUES (0, 'b', 1, 80)", 3),
        ("UPDATE domande SET agg = 100 WHERE id = 8; INSERT INTO domande VALUES (0, 'b', 1, 80)", 10),
        ("UPDATE domande SET agg = date('2024-01-01', '+' || agg || ' days'), gruppo = iif(id = 3, 'b', 'a')", 9),
    ],
    ids=["newer", "older", "changed", "beside a purge", "in another's place", "another type"],
)
def test_what_comes_behind_the_cursor_is_fetched_once(dwh, monkeypatch, late, received):
    monkeypatch.setattr("equita.pipeline.read.query.cursors._NEWEST_ROWS", 4)
    dwh.add(*((i, "a", 1, 10 * i) for i in range(1, 10)))
    dwh.configure({"cursor": "agg"})
    dwh.night()
    dwh.sql(late)
    assert dwh.night() == [("loaded", received)]
    assert dwh.rows[-1] == ("b", 1) and dwh.rows.count(("a", 1)) == (9 if "INSERT" in late else 8)
    assert dwh.night() + dwh.night() == [("loaded", 1), ("skipped", 0)]


@pytest.mark.parametrize("counted", [False, True])
def test_a_query_that_never_ends_is_refused_after_the_timeout(audit, counted):
    sqlite3.connect(audit.folder / "dwh.db").close()
    endless = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT 'a' gruppo, 1 delibera FROM t"
    database = {"url": "sqlite:///dwh.db", "timeout_seconds": 1, "count_in_source": counted}
    audit.configure(log={"files": None, "query": endless + " WHERE n < 0"}, database=database)
    assert "raise database.timeout_seconds" in audit.run(code=3)


def test_bad_rows_at_the_cursor_count_once_and_never_refuse_a_quiet_night(dwh):
    dwh.add(*((i, "a", 1, 1) for i in range(10, 20)), (None, "b", 1, 1))
    dwh.add((1, "b", "boh", 2), (None, "b", 1, 2), (2, "c", 1, 2), (2, "c", 0, 2))
    dwh.configure({"cursor": "agg"})
    dwh.night()
    assert dwh.night() == [("loaded", 4)]
    assert dwh.count("decisions", "quarantine") == [10, 5]
    dwh.add((3, "c", "boh", 3), (4, "c", "boh", 3), (5, "c", "boh", 3))
    assert dwh.night() == [("refused", 0)]
    dwh.sql("UPDATE domande SET delibera = 0 WHERE id IN (1, 3, 4, 5)")  # the cursor has not moved past them
    assert dwh.night() == [("loaded", 7)]
    assert dwh.count("decisions", "quarantine", "loads") == [14, 4, 3]


def test_a_quiet_night_whose_last_row_is_filtered_out_gives_no_warning(dwh):
    dwh.add((1, "a", 1, 1), (2, "prova", 1, 2))
    dwh.configure({"cursor": "agg", "skip": {"gruppo": ["prova"]}})
    assert dwh.night() + dwh.night() == [("loaded", 2), ("loaded", 1)]
    assert not standing_warnings(dwh.store)


@pytest.mark.slow
@pytest.mark.parametrize("cursor", ["agg", None])
def test_after_random_nights_the_store_mirrors_the_table(dwh, cursor):
    draw, table, clock = random.Random(1), {}, 0
    dwh.configure({"cursor": cursor, "max_rejected": 1.0, "skip": {"gruppo": ["x"]}})
    for _ in range(10):
        clock += draw.random() < 0.5
        for key in draw.sample(range(12), 4):
            table[key] = (draw.choice("abx"), draw.choice([0, 1, 1, "boh"]), draw.choice([clock, clock, None]))
        if not cursor:
            del table[draw.choice(list(table))]
        dwh.sql("DELETE FROM domande")
        dwh.add(*((key, *row) for key, row in table.items()))
        dwh.night()
        good = sorted(row[:2] for row in table.values() if row[0] != "x" and row[1] != "boh")
        assert dwh.rows == good
        assert dwh.count("quarantine") == [len(table) - len(good)]
        assert dwh.store.value("SELECT sum(accepted - corrections - replaced) FROM loads") == len(good)


def test_unloading_the_latest_fetch_takes_the_cursor_back(dwh):
    dwh.add((1, "a", 1, 1), (2, "b", 1, 2))
    dwh.configure({"cursor": "agg"})
    dwh.night()
    dwh.sql("UPDATE domande SET delibera = 0, agg = 9 WHERE id = 1; INSERT INTO domande VALUES (3, 'x', 1, 9)")
    dwh.night()
    with pytest.raises(UsageError, match="latest fetch"):
        dwh.unload(all_versions=True)
    dwh.unload()
    assert dwh.night() == [("skipped", 0)]
    assert dwh.rows == [("a", 1), ("b", 1)]
    dwh.sql("DELETE FROM domande WHERE id = 3; UPDATE domande SET agg = 3 WHERE id = 1")
    dwh.night()
    assert dwh.rows == [("a", 0), ("b", 1)]


def test_a_changed_query_or_reading_fetches_all_again_and_drops_no_row_unasked(dwh):
    dwh.add((1, "a", 1, 1), (2, "b", 1, 2), (3, "c", 1, 3))
    dwh.configure({"cursor": "agg", "query": "SELECT * FROM domande WHERE id > 1"})
    dwh.night()
    dwh.configure({"cursor": "agg", "query": "SELECT * FROM domande WHERE id < 3"})
    dwh.night()
    assert dwh.rows == [("a", 1), ("b", 1)]
    assert [standing.warning.rows for standing in standing_warnings(dwh.store)] == [1]
    dwh.night("log.query")
    assert not standing_warnings(dwh.store)
    dwh.sql("DELETE FROM domande WHERE id = 1")
    dwh.configure({"cursor": "agg"}, decision={"yes": [0], "no": [1]})
    with pytest.raises(UsageError, match=r"no longer gives 1 .* --accept log\.query"):
        dwh.night()
    assert dwh.rows == [("a", 1), ("b", 1)]
    assert dwh.night("log.query") == [("loaded", 2)]
    assert dwh.rows == [("b", 0), ("c", 0)]


@pytest.mark.slow
def test_files_and_a_query_take_each_others_place(dwh):
    dwh.add((1, "a", 1, 1))
    dwh.audit.write("gruppo,delibera\nb,0\n")
    for query, rows in ((None, [("b", 0)]), ("SELECT * FROM domande", [("a", 1)]), (None, [("b", 0)])):
        dwh.configure({"id": None, "query": query, "files": None if query else ["log.csv"]})
        dwh.night()
        assert dwh.rows == rows


@pytest.mark.slow
def test_an_erased_id_stays_out_until_it_is_lifted(dwh):
    dwh.add((1, "a", 1, 1), (2, "b", 1, 2), (3, "c", 1, 2))
    dwh.configure({"cursor": "agg"})
    dwh.night()
    erase_people(dwh.store, dwh.settings, ["1", "2"])
    dwh.night()
    assert dwh.rows == [("c", 1)]
    lift_erasures(dwh.store, ["1"])
    dwh.night()
    assert dwh.rows == [("a", 1), ("c", 1)]


@pytest.mark.slow
def test_outcomes_and_people_are_fetched_and_a_person_comes_back_after_retention(dwh):
    dwh.sql(
        """CREATE TABLE esiti (id, esito); INSERT INTO esiti VALUES (1, 1), (2, 0), (3, 1);
           CREATE TABLE clienti (ndg, sesso, agg); INSERT INTO clienti VALUES ('a', 'F', 1), ('b', 'M', 2)"""
    )
    dwh.add((1, "a", 1, "2020-01-01"), (2, "b", 1, "2024-01-01"))
    dwh.configure(
        {"person": "gruppo", "time": "agg", "cursor": "agg"},
        system={"retention_days": 365},
        outcome=OUTCOME | {"query": "SELECT * FROM esiti"},
        people={"query": "SELECT * FROM clienti", "cursor": "agg", "key": "ndg", "columns": ["sesso"]},
        attributes={"sesso": {}},
    )
    assert dwh.night() == [("loaded", 2), ("loaded", 3), ("loaded", 2)]
    expire(dwh.store, dwh.settings, dwh.loads[0].last_day)
    assert dwh.count("people") == [1]
    dwh.sql("DELETE FROM esiti WHERE id < 3; INSERT INTO domande VALUES (3, 'a', 0, '2024-01-02')")
    dwh.night()
    assert dwh.store.rows("SELECT id FROM outcomes") == [("3",)]
    assert dwh.store.rows("SELECT id, attribute_0 FROM people ORDER BY id") == [("a", "F"), ("b", "M")]


def test_each_value_has_its_own_type_and_the_query_may_hold_any_sign(dwh, monkeypatch):
    monkeypatch.setattr("equita.pipeline.read.query.driver_rows._BATCH_CELLS", 4)  # a row in each batch
    dwh.add((1.0, None, 1.0, 1.234), ("2", 7, "sì", "1.234"), (3, "7", 0, "2,5"))
    query = "SELECT * FROM domande WHERE 'a :name 5%;--' LIKE '%:name%'; -- l'ultima; riga"
    dwh.configure({"query": query}, score={"column": "agg", "is_probability": False})
    dwh.night()
    rows = dwh.store.rows("SELECT id, attribute_0, selected, score FROM decisions ORDER BY id")
    assert rows == [("1", None, True, 1.234), ("2", "7", True, 1234), ("3", "7", False, 2.5)]
    assert bare_query("SELECT ';' /* ; */ ;; /* a */") == "SELECT ';' /* ; */  /* a */\n"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ({"query": "SELECT id, gruppo FROM domande"}, "no column 'delibera'"),
        ({"cursor": "quando"}, "no column 'quando', which is its cursor"),
        ({"cursor": "agg"}, "text that is no ISO date"),
        ({"query": "DELETE FROM domande RETURNING *"}, "syntax error"),
    ],
)
def test_an_unfit_query_is_refused_with_its_cause(dwh, log, words):
    dwh.add((1, "a", 1, "31/12/2024"))
    dwh.configure(log)
    assert dwh.night() == [("refused", 0)]
    assert words in dwh.loads[0].message


@pytest.mark.slow
def test_a_dry_run_moves_no_cursor_and_a_run_publishes(dwh, audit):
    dwh.add((1, "a", 1, 1), (2, "a", 0, 2))
    dwh.configure({"cursor": "agg"})
    assert "Would load log.query: 2 rows" in audit.run("--dry-run")
    assert "Loaded log.query: 2 rows" in audit.run()
    assert audit.by_group("n, selected") == {"a": (2, 1)}


@pytest.mark.slow
def test_the_report_calls_no_query_a_file(dwh, audit):
    dwh.add(*((i, "ab"[i % 2], i % 3 % 2, 1) for i in range(100)))
    dwh.configure()
    audit.run()
    dwh.sql("DELETE FROM domande")
    page = read(audit, code=3)
    assert "caricamenti in attesa di conferma (1)" in page.first
    assert "1 caricamento è in attesa" in page.overview
    assert "file" not in page.section("righe").lower()


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"database": {"url": f"postgresql://audit:{SECRET}/crediti"}}, "not a URL"),
        ({"database": {"url": f"postgresql://audit:a@{SECRET}@/crediti"}}, "write @ as %40"),
        ({"database": {"url": f"host=dwh password={SECRET}"}}, "not a URL"),
        ({"database": {"url": f"nessuno://audit:{SECRET}@/crediti"}}, "knows no engine"),
        ({"database": {"url": f"mysql+pymysql://audit:{SECRET}@/crediti"}}, "needs the driver pymysql"),
        ({"database": {"url": [SECRET]}}, "database.url"),
        ({"database": {"url_env": f"postgresql://audit:{SECRET}@/crediti"}}, "only name it"),
        ({"database": {"url_env": "EQUITA_NESSUNA"}}, "is not set"),
        ({"log": {"files": [f"postgresql://audit:{SECRET}@/crediti"]}}, "[database]"),
        ({"log": {"files": f"postgresql://audit:{SECRET}@/crediti"}}, "[database]"),
    ],
)
def test_a_wrong_url_is_told_without_its_password(audit, monkeypatch, tables, words):
    monkeypatch.setitem(sys.modules, "pymysql", None)  # with the driver, that URL would reach this machine's server
    audit.configure(**{"log": {"files": None, "query": "SELECT 1"}} | tables)
    said = audit.run(code=2)
    assert words in said
    assert SECRET not in said
    assert not any(SECRET in path.read_text() for path in audit.folder.rglob("run.json"))


def test_no_dump_or_hash_of_the_settings_depends_on_a_password(audit):
    def stated(password):
        query = f"SELECT * FROM dblink('password={password}', 'TABLE domande')"
        audit.configure(log={"files": None, "query": query}, database={"url": f"postgresql://a:{password}@/b"})
        return audit.settings.sha256, audit.settings.model_dump(mode="json")

    assert stated(SECRET) == stated("altra")


def test_init_leads_from_a_url_to_the_database_table(audit):
    said = audit.equita("init", f"postgresql://audit:{SECRET}@/crediti", code=2)
    assert "[database]" in said
    assert SECRET not in said


@pytest.mark.slow
def test_a_log_in_files_imports_no_engine(audit):
    audit.write("gruppo,delibera\na,1\n")
    audit.configure()
    script = "import sys; from equita.pipeline import run; run('equita.toml', report=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=audit.folder, text=True).split()
    assert {"sqlalchemy", "psycopg", "sqlglot", "pyspark"}.isdisjoint(modules)
