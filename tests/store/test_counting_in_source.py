"""A log that is counted in SQLite, PostgreSQL or Spark gives the figures of a full load, and no row arrives."""

import json
import sys
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from sqlalchemy import create_engine
from store.counted_logs import AS_OF, QUERY, SQLITE, assert_counts_as_it_loads, sample, settings, write_sqlite
from support import SCORE

from equita.pipeline.in_source.counting import count_in_source
from equita.pipeline.in_source.database import DatabaseEngine
from equita.pipeline.in_source.engine import translate
from equita.pipeline.in_source.values import SourceColumn
from equita.pipeline.read.cells import RawColumn
from equita.pipeline.read.dates import DateParser

PLACE = pl.int_range(pl.len())
SMALL = pl.DataFrame({"pratica": range(200), "gruppo": ["A", "B"] * 100, "delibera": [1, 1, 0, 1] * 50})


def spoil(column, every, text):
    return pl.when(PLACE % every == 9).then(pl.lit(text)).otherwise(pl.col(column).cast(pl.String)).alias(column)


def count_small(audit, rows=SMALL, code=0, **tables):
    write_sqlite(audit, domande=rows)
    audit.configure(**tables | {"log": QUERY | tables.get("log", {}), "database": SQLITE})
    return audit.run(code=code)


@pytest.mark.slow
def test_sqlite_gives_the_figures_of_a_full_load_with_every_kind_of_bad_value(audit):
    log = sample().with_columns(
        spoil("quando", 73, "2024-02-30 10:00:00"), spoil("ombra", 71, "n/d 2"), spoil("noto_il", 67, "1900-01-01")
    )
    write_sqlite(audit, domande=log)
    views = assert_counts_as_it_loads(audit, log, settings(), {"log": QUERY, "database": SQLITE})
    assert views["quarantine_counts"]["reason"].n_unique() == 6
    assert set(views["left_out"]["reason"]) == {"filtered", "undecided"}
    assert "doubtful_numbers" in views["data_warnings"]["kind"]
    assert all(len(views[name]) for name in ("metric_counts", "monitored cutoff_bins", "monitored shadow_bins"))

    audit.equita("quarantine")
    exported = pl.read_csv(audit.workspace / "exports" / "quarantine.csv", separator=";")
    assert exported["rows"].sum() == views["reconciliation"]["quarantined"].item()
    assert {"forse", "n/d 9"} < set(exported["value"])
    assert b"7000123" not in (audit.workspace / "store.duckdb").read_bytes()


@pytest.mark.slow
def test_points_weights_ages_stages_and_outcomes_apart(audit):
    rows = sample()
    log = rows.drop("esito", "noto_il").with_columns(
        quando=pl.col("quando").dt.to_string("%d/%m/%Y %H.%M.%S"),
        punteggio=pl.when(PLACE % 400 == 9).then(99999).when(PLACE % 50 == 9).then(-1)
        .otherwise(300 + pl.col("punteggio") * 550),
        ombra=(pl.col("ombra") * 100).round(),
        nascita=pl.when(PLACE % 40 > 0).then(pl.date(2024 - pl.col("eta") % 900, PLACE % 4 + 1, PLACE % 28 + 1)),
        casi=pl.when(PLACE % 60 == 9).then(2.5).otherwise(PLACE % 4),
        colloquio=pl.when(PLACE % 9 > 0).then(1).when(pl.col("delibera") != "1").then(0),
    )  # fmt: skip
    outcomes = rows.select(pl.col("pratica") + 20, spoil("esito", 60, "boh"), "noto_il")
    write_sqlite(audit, domande=log, esiti=outcomes)
    stated = settings(
        log={"count": "casi", "missing": ["-1", "-1.0"], "keep": {"ritardo": list(range(40))}},
        score={"is_probability": False, "higher_means": "no"},
        recommendation={"threshold": 575.0},
        stages={"colloquio": {}},
        attributes={"eta": {"from": "nascita", "derive": "age", "bands": [30, 50]}},
        windows={"every": "week"},
    )
    source = {"log": QUERY, "outcome": {"query": "SELECT * FROM esiti"}, "database": SQLITE}
    views = assert_counts_as_it_loads(audit, log, stated, source, outcomes)
    assert len(views["monitored points_bins"]) and len(views["overrides"]) and len(views["stage_gaps"])
    assert views["reconciliation"].filter(kind="outcomes")["unmatched"].item()


@pytest.mark.parametrize("zone", ["Europe/Rome", "Asia/Kathmandu"])
def test_a_timestamp_keeps_its_day_and_loses_its_minutes(zone):
    forms = [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.25Z",
        "%Y-%m-%d %H:%M+05:30",
        "%d/%m/%Y %I:%M %p",
        "%d/%m/%Y %H.%M",
    ]
    moments = [datetime(2024, 3, 30, tzinfo=UTC) + timedelta(minutes=7 * step) for step in range(420)]
    written = [moment.strftime(form) for moment in moments for form in forms]
    written += [*(int(moment.timestamp()) for moment in moments), 45380.75, "2024-03-30 25:10", "2024-03-30 10:61"]
    with create_engine("sqlite://").connect() as connection:
        connection.exec_driver_sql("CREATE TABLE log (quando)")
        connection.exec_driver_sql("INSERT INTO log VALUES (?)", [(value,) for value in written])
        statement = f"SELECT {SourceColumn('quando', 'any').day_spelling(zone)} AS day FROM log"
        spelled = DatabaseEngine(connection).fetch(translate(statement, "sqlite", {}))["day"]

    def days(text):
        return DateParser("quando", zone, None).parse(RawColumn(text, text.is_null(), text.is_null())).to_list()

    assert days(spelled) == days(pl.Series(map(str, written)))
    assert spelled.n_unique() < len(written) / 2


@pytest.mark.slow
def test_a_table_of_applicants_and_a_short_scale(audit):
    table = pl.DataFrame({"gruppo": list("AABBB"), "domande": [10, 5, 8, 0, 3], "ammessi": [4, 5, 2, 0, 4]})
    count_small(
        audit, table, log={"count": "domande", "max_rejected": 0.5}, decision={"column": None, "count": "ammessi"}
    )
    assert audit.by_group("n, selected") == {"A": (15, 9), "B": (8, 2)}
    assert audit.sql("SELECT group_name, reason, n, cases FROM quarantine_counts") == [("B", "out_of_range", 1, 3)]

    count_small(audit, SMALL.with_columns(punteggio=PLACE % 4 * 2.5), score=SCORE | {"is_probability": False})
    bands = audit.sql("SELECT group_name, score_low, score_high, n FROM score_counts ORDER BY 2")
    assert bands == [("A", 0, 0, 50), ("B", 2.5, 2.5, 50), ("A", 5, 5, 50), ("B", 7.5, 7.5, 50)]


def test_what_arrives_does_not_grow_with_the_rows(audit):
    def arrived(rows):
        log = pl.select(pratica=pl.int_range(rows)).with_columns(
            gruppo=PLACE % 2,
            punteggio=PLACE * 0.618034 % 1,
            quando=pl.datetime(2024, 1, 1, time_zone="UTC") + pl.duration(seconds=PLACE * 7919 % 2_000_000),
        )
        write_sqlite(audit, domande=log)
        counts = count_in_source(audit.settings, AS_OF)
        assert counts.cells["decisions"].accepted.filter("selected")["n_rows"].sum() == (log["punteggio"] >= 0.55).sum()
        return counts.arrived

    log, decision = QUERY | {"id": "pratica", "time": "quando"}, {"column": None, "threshold": 0.55}
    audit.configure(log=log, decision=decision, score=SCORE, database=SQLITE)
    assert arrived(500) == arrived(3000) == 2 * 11  # two groups in ten bands, one of which the threshold cuts


def test_a_filter_on_names_finds_each_spelling_and_lets_no_other_name_out(audit):
    listed = ["WEIß", "Weiss", "SOCIETÀ (prova)", "societa\u0300 (prova)", "D’Angelo"]
    write_sqlite(audit, domande=SMALL.head(8).with_columns(nome=pl.Series([*listed, "Nicolò", "Müller", "Rossi"])))
    audit.configure(log=QUERY | {"skip": {"nome": ["Weiß", "Società (prova)", "d'Angelo"]}}, database=SQLITE)
    counts = count_in_source(audit.settings, AS_OF)
    accepted = counts.cells["decisions"].accepted
    assert accepted["n_rows"].sum() == 3
    assert not accepted["signature"].str.contains("Nicolò|Müller").any()
    assert (counts.arrived, counts.single) == (7, 6)


@pytest.mark.slow
def test_a_log_of_amounts_alone(audit):
    log, stated = sample(400), settings(policy={"criterion": None, "tolerance": None})
    write_sqlite(audit, domande=log)
    stated = {name: table for name, table in stated.items() if name not in ("score", "outcome")} | {"decision": None}
    assert len(assert_counts_as_it_loads(audit, log, stated, {"log": QUERY, "database": SQLITE})["amount_gaps"])


def test_spark_connect_without_its_libraries_names_the_extra(audit, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    audit.configure(log=QUERY, spark={"remote": "sc://"})
    assert 'extra connect. In equita\'s checkout, run: pip install ".[spark]"' in audit.run(code=2)


@pytest.mark.slow
def test_a_failed_count_keeps_the_last_figures_and_is_told(audit):
    count_small(audit)
    for log, told in (
        (SMALL.clear(), "it gives no row"),
        (SMALL.drop("gruppo"), "it has no column 'gruppo'"),
        (SMALL.with_columns(spoil("delibera", 10, "forse")), "20 of its 200 rows are bad"),
        (SMALL.with_columns(pl.col("pratica") // 2), "100 rows repeat the pratica"),
    ):
        said = count_small(audit, log, code=3, **{"log": {"id": "pratica"}} if "repeat" in told else {})
        assert told in said and "The last figures stand" in said
        assert told in json.loads((audit.workspace / "run.json").read_text())["error"]
        assert audit.by_group("n") == {"A": 100, "B": 100}
    assert "100 rows repeat" in audit.equita("status")


def test_a_few_repeated_ids_are_a_standing_warning_unless_their_rows_are_left_out(audit):
    log = pl.concat([SMALL, SMALL.head(3), SMALL.with_columns(gruppo=pl.lit("Totale"))])
    write_sqlite(audit, domande=log)
    audit.configure(log=QUERY | {"id": "pratica", "skip": {"gruppo": ["totale"]}}, database=SQLITE)
    audit.run()
    assert audit.sql('SELECT kind, "rows" FROM data_warnings') == [("repeated_rows", 3)]


def test_text_that_only_the_reader_could_read_is_refused_and_not_lost(audit):
    percentages = SMALL.with_columns(punteggio=pl.format("{}%", PLACE % 100))
    assert "written like '9%'" in count_small(audit, percentages, code=3, score=SCORE)
    births = SMALL.with_columns(quando=date(2024, 1, 1), nascita=pl.lit("03/04/1980"))
    age = {"eta": {"from": "nascita", "derive": "age", "bands": [40]}}
    write_sqlite(audit, domande=births)
    audit.configure(log=QUERY | {"time": "quando"}, attributes=age, database=SQLITE)
    said = audit.run(code=3)
    assert "Convert it to a DATE" in said and "03/04/1980" not in said


@pytest.mark.slow
def test_what_needs_rows_says_so_and_the_way_out_works(audit):
    write_sqlite(audit, domande=SMALL)
    audit.configure(log=QUERY | {"person": "pratica"}, database=SQLITE)
    assert "log.person needs each person's rows" in audit.run(code=2)
    count_small(audit)
    for command in (["erase", "7"], ["erase", "--lift", "7"], ["unload", "log.query"], ["mitigate"]):
        assert "remove database.count_in_source" in audit.equita(*command, code=2)

    audit.configure(log=QUERY | {"id": "pratica"}, database=SQLITE | {"count_in_source": False})
    audit.run()
    assert audit.sql("SELECT received, counted FROM reconciliation") == [(200, 200)]
    assert "--accept log.query" in count_small(audit, code=2)
    audit.run("--accept", "log.query")
    assert audit.sql("SELECT received, counted FROM reconciliation") == [(200, 200)]


@pytest.mark.slow
def test_a_final_report_verifies_after_the_next_count(audit):
    log = sample(600)
    write_sqlite(audit, domande=log)
    audit.configure(**settings(log=QUERY, database=SQLITE))
    audit.run("--as-of", AS_OF)
    audit.equita("report", "--period", "2024-01", "--final")
    audit.run("--as-of", AS_OF + timedelta(1))
    html = next(audit.workspace.glob("reports/**/relazione.html"))
    audit.equita("verify", html)
    assert "arrivano solo i conteggi" in " ".join(html.read_text().split())


def test_postgresql_with_typed_columns(audit, postgres):
    log = (
        sample().drop_nulls("pratica").with_columns(pl.col("ombra").cast(pl.Float32), spoil("noto_il", 67, "infinity"))
    )
    log = log.with_columns(pl.when(PLACE % 61 == 9).then(float("inf")).otherwise("punteggio").alias("punteggio"))
    types = "int8 timestamptz text numeric(5,1) text varchar(20) char(5) float8 real text boolean int numeric date"
    names = ('"' + name.replace('"', '""') + '"' for name in log.columns)
    postgres.sql(f"CREATE TABLE domande ({', '.join(map(' '.join, zip(names, types.split(), strict=True)))})")
    postgres.copy("domande", log.write_csv())
    postgres.sql("UPDATE domande SET punteggio = 'NaN' WHERE punteggio IS NULL")
    postgres.sql("CREATE VIEW esiti AS SELECT pratica::text, esito, noto_il::text FROM domande")
    source = {
        "log": {"files": None, "query": "SELECT * FROM domande WHERE gruppo NOT LIKE '%:x'"},
        "outcome": {"query": "SELECT * FROM esiti"},
        "database": {"url": postgres.url, "count_in_source": True},
    }
    stated = settings(score={"higher_means": "no"})
    assert_counts_as_it_loads(audit, log, stated, source, log.select("pratica", "esito", "noto_il"))


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_postgresql_whatever_its_collation_encoding_and_zone(audit, postgres, encoding):
    database = postgres.new_database(f"{postgres.name}_2", encoding)
    log = pl.select(gruppo=pl.Series(["Paterno", "Paternò", "Paternò\u00a0", "prova"] * 60)).with_columns(
        quando=pl.datetime(2024, 3, 31, 21 + PLACE % 3, 30, time_zone="UTC"),
        punteggio=pl.when(PLACE % 7 == 0).then(1e-200).otherwise(PLACE / 240),
    )
    database.sql(
        """CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
           CREATE TABLE domande (gruppo text COLLATE loose, quando timestamptz, punteggio float8)"""
    )
    database.copy("domande", log.write_csv())
    stated = {
        "system": {"timezone": "CET"},
        "log": {"time": "quando", "skip": {"gruppo": ["prova", "Łódź"]}},
        "score": SCORE,
        "decision": {"column": None, "threshold": 0.5},
    }
    source = {"log": QUERY, "database": {"url": database.url, "count_in_source": True}}
    counts = assert_counts_as_it_loads(audit, log, stated, source)["group_counts"]
    assert counts.filter(grain="all")["group_name", "n"].rows() == [("Paterno", 60), ("Paternò", 120)]


@pytest.mark.parametrize(("written", "options"), [("UTF8", ""), ("LATIN1", "&client_encoding=latin1")])
def test_a_postgresql_with_no_encoding_is_fetched_and_not_counted(audit, postgres, written, options):
    database = postgres.new_database(f"{postgres.name}_2", "SQL_ASCII")
    name = "".join(f"\\x{byte:x}" for byte in "Forlì".encode(written))
    database.sql(f"CREATE TABLE domande AS SELECT E'{name}' AS gruppo, 1 AS delibera")
    audit.configure(log=QUERY, database={"url": database.url + options, "count_in_source": True})
    assert "Remove database.count_in_source" in audit.run(code=2)
    audit.configure(log=QUERY, database={"url": database.url + options})
    audit.run()
    assert audit.by_group("n") == {"Forlì": 1}


@pytest.mark.slow
def test_the_source_s_rows_are_checked_as_a_full_load_s_are(audit):
    log = sample(900).with_columns(
        punteggio=pl.when(PLACE % 20 == 0).then(8888).otherwise((300 + pl.col("punteggio") * 550).round()),
        tasso=pl.when(pl.col("delibera") == "1").then("tasso").otherwise(0),
        premio=pl.when(PLACE % 9 == 0).then(pl.lit("NA")).when(PLACE % 9 == 1).then(pl.lit("9999.00"))
        .otherwise((300 + PLACE % 50).cast(pl.String)),
        noto_il=pl.col("noto_il") + pl.duration(days=PLACE % 90),
    )  # fmt: skip
    price = {"higher_is": "adverse", "tolerance": 10.0, "compare": "all"}
    stated = settings(score={"is_probability": False}, amounts={"premio": price}, outcome={"horizon_days": 0})
    write_sqlite(audit, domande=log)
    source = {"log": QUERY, "database": SQLITE}
    warnings = assert_counts_as_it_loads(audit, log, stated, source)["data_warnings"]
    keys = ["amounts.premio.missing", "amounts.tasso.only_for", "attributes.eta.missing", "score.missing"]
    assert sorted(warnings["setting"]) == sorted([*keys, keys[0], "outcome.horizon_days"])

    stated["score"]["missing"], stated["attributes"]["eta"]["missing"] = [8888, 1125], [999]
    stated["amounts"]["premio"]["missing"], stated["amounts"]["tasso"]["only_for"] = ["NA", 9999], "yes"
    stated["outcome"] |= {"horizon_days": 30, "repeated": "any", "absent_means": "no"}
    assert assert_counts_as_it_loads(audit, log, stated, source)["data_warnings"].is_empty()


def test_spark_counts_in_silence_and_tells_no_secret(audit, needs_spark, capfd):
    log = sample().with_columns(pl.col("ombra").cast(pl.Float32), pl.col("noto_il").dt.to_string("%d/%m/%Y"))
    log = log.with_columns(spoil("gruppo", 13, "À"))
    log.write_parquet(audit.folder / "log.parquet")
    options = {"spark.sql.shuffle.partitions": 1, "spark.hadoop.fs.s3a.secret.key": "Segreta7"}
    options["spark.driver.extraJavaOptions"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # it starts sooner
    spark = {"master": "local[1]", "options": options}
    loosely = "* EXCEPT (gruppo), gruppo COLLATE UNICODE_CI_AI AS gruppo"  # to Spark, A and À are then one group
    query = f"SELECT {loosely} FROM parquet.`{audit.folder}/log.parquet`"
    source = {"log": {"files": None, "query": query}, "spark": spark}
    assert_counts_as_it_loads(audit, log, settings(), source)

    audit.configure(log={"files": None, "query": "SELECT * FROM Segreta7"}, spark=spark)
    said = audit.run(code=3)
    assert "TABLE_OR_VIEW_NOT_FOUND" in said and "Segreta7" not in said
    assert not any(b"Segreta7" in file.read_bytes() for file in audit.workspace.rglob("*") if file.is_file())
    assert capfd.readouterr() == ("", "")
    assert not (audit.folder / "spark-warehouse").exists()
