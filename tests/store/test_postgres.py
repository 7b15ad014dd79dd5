"""Rows from a real PostgreSQL: its types, its cursors, failures halfway, and its password."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest
from postgres_server import PASSWORD
from support import OUTCOME, SCORE

from equita.pipeline.read import limits, read_batches
from equita.pipeline.read.cell_sources import FileCells
from equita.pipeline.read.connection import read_only_connection
from equita.pipeline.read.query import query_cells
from equita.pipeline.store import load_files, open_memory_store
from equita.schemas.errors import InputRefused


def configure(audit, postgres, query, log=(), **tables):
    log = {"files": None, "query": query, "id": "id"} | dict(log)
    audit.configure(log=log, database={"url": postgres.url}, **tables)
    return audit.settings


@pytest.mark.parametrize("by_copy", [True, False])
def test_typed_values_give_what_the_same_rows_give_from_a_file(audit, postgres, monkeypatch, by_copy):
    moments = [datetime(2024, 3, 31, 22, 30, tzinfo=UTC), datetime(2024, 12, 31, 22, 59, 59, 999, UTC)] * 2
    frame = pl.DataFrame(
        {
            "id": [str(UUID(int=i)) for i in range(4)],
            "Data %": moments,
            "delibera": [True, False, True, True],
            "punteggio": [0.1 + 0.2, 1e-7, 1.0, float("nan")],
            "esito": [None, None, 1, 0],
            "il": [None, None, date(2025, 1, 2), None],
            "gruppo": ['x^ "è",\nNA', "", None, "NA"],
            "fascia": [Decimal("1.234"), Decimal("10.000"), Decimal("0.500"), None],
        }
    )
    postgres.sql(
        f"""CREATE TABLE domande (id uuid, "Data %" timestamptz, delibera bool, punteggio float8, esito int2, il date,
                gruppo text, fascia numeric(9, 3));
            ALTER DATABASE {postgres.name} SET TimeZone = 'Asia/Kolkata';
            ALTER DATABASE {postgres.name} SET DateStyle = '{"SQL, MDY" if by_copy else "ISO"}'"""
    )
    postgres.copy("domande", frame.write_csv())
    settings = configure(
        audit,
        postgres,
        "SELECT * FROM domande WHERE id::text NOT LIKE '%:name%' ORDER BY id; -- tutte",
        {"time": "data %", "max_rejected": 1.0, "decimal": ","},
        score=SCORE,
        outcome=OUTCOME | {"time": "il"},
        attributes={"gruppo": {}, "fascia": {}},
    )
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1)
    if not by_copy:
        stream = query_cells.streamed_cells
        monkeypatch.setattr(query_cells, "copied_cells", lambda connection, rows, _, add: stream(connection, rows, add))
    frame.write_parquet(audit.folder / "log.parquet")

    def rows(source):
        batches = list(read_batches(source, settings, "decisions"))
        return [pl.concat(getattr(batch, part) for batch in batches).rows() for part in ("accepted", "rejected")]

    expected = rows(FileCells(audit.folder / "log.parquet"))
    assert list(map(len, expected)) == [4, 0]
    assert rows(query_cells.QueryCells(settings, "decisions", None)) == expected


@pytest.mark.parametrize(
    "cursor",
    [
        "n * 10000000000",
        "n / 7.0",
        "date '2024-01-01' + n",
        "timestamp '2024-01-01' + n * interval '1 microsecond'",
        "timestamptz '2024-10-27 00:00Z' + n * interval '40 minutes'",
    ],
)
def test_a_cursor_of_any_type_misses_no_late_row(audit, postgres, cursor):
    postgres.sql("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    settings = configure(audit, postgres, f"SELECT id, 'a%' gruppo, 1 delibera, {cursor} agg FROM t", {"cursor": "agg"})
    with open_memory_store() as store:
        load_files(store, settings)
        postgres.sql("INSERT INTO t VALUES (3, 2), (4, 3), (5, NULL)")
        (load,) = load_files(store, settings)
        assert (load.received, load.duplicate) == (4, 1)
        assert store.rows("SELECT attribute_0, count(*) FROM decisions GROUP BY 1") == [("a%", 5)]


def test_a_cursor_survives_infinity_and_changes_of_type(audit, postgres):
    postgres.sql(
        """CREATE TABLE t (id int, agg timestamp);
           INSERT INTO t VALUES (1, '2024-01-01 10:00'), (2, 'infinity'), (3, '-infinity')"""
    )
    settings = configure(audit, postgres, "SELECT *, 'a' gruppo, 1 delibera FROM t", {"cursor": "agg"})
    changes = ("SELECT 1", "'2024-01-01 11:00'"), ("ALTER TABLE t ALTER agg TYPE date", "'2024-01-01'")
    with open_memory_store() as store:
        load_files(store, settings)
        for key, (change, value) in enumerate([*changes, ("ALTER TABLE t ALTER agg TYPE bigint USING id", 1)], 4):
            postgres.sql(f"{change}; INSERT INTO t VALUES ({key}, {value})")
            load_files(store, settings)
            assert store.value("SELECT count(*) FROM decisions") == key


def test_another_schema_in_the_options_replaces_the_rows_unlike_another_timeout(audit, postgres):
    postgres.sql(
        """CREATE SCHEMA prova; CREATE TABLE prova.t AS SELECT generate_series(101, 110) id;
           CREATE SCHEMA vero; CREATE TABLE vero.t AS SELECT generate_series(1, 30) id"""
    )
    log = {"files": None, "query": "SELECT id, 'a' gruppo, 1 delibera FROM t", "id": "id", "cursor": "id"}
    with open_memory_store() as store:
        for options, received, stored in (("prova", 10, 10), ("vero", 30, 30), ("vero&connect_timeout=9", 1, 30)):
            audit.configure(log=log, database={"url": f"{postgres.url}&options=-csearch_path%3D{options}"})
            assert load_files(store, audit.settings)[0].received == received
            assert store.value("SELECT count(*) FROM decisions") == stored


@pytest.mark.parametrize(
    ("group", "words"),
    [
        ("(1 / (id - 2500))::text", "division by zero"),
        ("CASE WHEN id = 2500 THEN pg_terminate_backend(pg_backend_pid()) END", "the database answered"),
        ("id", "500"),  # refused while the server still sends
    ],
)
def test_a_fetch_that_fails_halfway_keeps_none_of_its_rows(audit, postgres, monkeypatch, group, words):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 8000)
    query = "SELECT id, {} gruppo, 1 delibera FROM generate_series(1, {}) id"
    with open_memory_store() as store:
        load_files(store, configure(audit, postgres, query.format("'a'", 3)))
        (load,) = load_files(store, configure(audit, postgres, query.format(group, 200_000)))
        assert load.status == "refused"
        assert words in load.message
        assert store.value("SELECT count(*) FROM decisions") == 3


def test_nothing_can_be_written(audit, postgres):
    postgres.sql("CREATE SEQUENCE s")
    settings = configure(audit, postgres, "SELECT nextval('s') id, 'a' gruppo, 1 delibera")
    with open_memory_store() as store:
        assert "read-only transaction" in load_files(store, settings)[0].message
    with pytest.raises(InputRefused, match="read-only"), read_only_connection(settings) as connection:
        connection.exec_driver_sql("CREATE TABLE t (a int)")


def test_no_password_is_shown_or_stored(audit, postgres):
    configure(audit, postgres, "SELECT 1 id, 'a' gruppo, 1 delibera")
    said = [audit.run()]
    wrong = f"postgresql://audit@/{postgres.name}?host={postgres.socket_folder}&password=No{PASSWORD}"
    audit.configure(log={"files": None, "query": "SELECT 1", "id": "id"}, database={"url": wrong})
    said.append(audit.run(code=3))
    assert "password authentication failed" in said[1]
    assert audit.by_group("n") == {"a": 1}
    assert not any(PASSWORD in each for each in said)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in audit.workspace.rglob("*") if path.is_file())
