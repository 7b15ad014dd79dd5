"""Rows from a real MariaDB: its types, its cursor, and the refusal to count there."""

from datetime import date

from support import OUTCOME, SCORE

QUERY = {"files": None, "query": "SELECT * FROM domande WHERE gruppo NOT LIKE '%:x'; -- tutte", "id": "id"}


def test_bits_instants_and_look_alike_groups_arrive_as_they_are(audit, mariadb):
    mariadb.sql(
        """CREATE TABLE domande (id INT UNSIGNED, quando TIMESTAMP(3), delibera BIT(1), donna BIT(1), esito BOOL,
               punteggio FLOAT, importo DECIMAL(9, 3), gruppo VARCHAR(9) CHARACTER SET latin1);
           SET time_zone = '+00:00';
           INSERT INTO domande VALUES (1, '2024-03-31 22:30:00.5', 1, 0, 1, 0.7, 1.234, 'Paternò'),
               (2, '2024-03-31 21:59:59.9', 0, 0, NULL, 0.2, 2, 'Paterno'),
               (3, '2024-03-01', 0, 1, 0, 0.7, NULL, 'Paterno')"""
    )
    audit.configure(
        log=QUERY | {"time": "quando"},
        database={"url": mariadb.url},
        score=SCORE,
        outcome=OUTCOME,
        amounts={"importo": {"higher_is": "favourable", "tolerance": 1.0}},
        attributes={"gruppo": {}, "donna": {}},
    )
    audit.run()
    assert audit.by_group("n, selected, tp, tn, round(score_sum, 9)") == {
        "Paternò": (1, 1, 1, 0, 0.7),
        "Paterno": (2, 0, 0, 1, 0.9),
        "0": (2, 1, 1, 0, 0.9),
        "1": (1, 0, 0, 1, 0.7),
    }
    assert audit.by_group("mean", "amount_gaps", "attribute = 'gruppo'") == {"Paternò": 1.234, "Paterno": 2}
    months = "SELECT window_start, n FROM group_counts WHERE grain = 'month' AND attribute = 'gruppo' ORDER BY 1"
    assert audit.sql(months) == [(date(2024, 3, 1), 2), (date(2024, 4, 1), 1)]  # in Rome, at half past midnight


def test_a_cursor_fetches_what_changed(audit, mariadb):
    mariadb.sql(
        """CREATE TABLE domande (id INT, gruppo TEXT, delibera BIT(1), agg TIMESTAMP);
           INSERT INTO domande VALUES (1, 'A', 1, '2024-01-01'), (2, 'A', 1, '2024-01-02'), (3, 'B', 0, '2024-01-03')"""
    )
    audit.configure(log=QUERY | {"cursor": "agg"}, database={"url": mariadb.url})
    audit.run()
    mariadb.sql("UPDATE domande SET delibera = 0, agg = '2024-01-04' WHERE id = 1")
    assert "2 rows" in audit.run()
    assert audit.by_group("n, selected") == {"A": (2, 1), "B": (1, 0)}


def test_counting_there_is_refused_and_the_way_out_works(audit, mariadb):
    mariadb.sql("CREATE TABLE domande (id INT, gruppo TEXT, delibera INT); INSERT INTO domande VALUES (1, 'A', 1)")
    audit.configure(log=QUERY, database={"url": mariadb.url, "count_in_source": True})
    assert "Remove database.count_in_source" in audit.run(code=2)
    audit.configure(log=QUERY, database={"url": mariadb.url})
    audit.run()
    assert audit.by_group("n") == {"A": 1}
