"""A recommendation, stages and amounts are corrected, read again, unloaded and erased like any other column."""

HEADER = "id,gruppo,modello,cv,delibera,premio\n"
TABLES = {"log": {"id": "id"}, "recommendation": {"column": "modello"}, "stages": {"cv": {}}}
PRICE = {"premio": {"higher_is": "adverse", "tolerance": 50}}


def figures(audit):
    """The cases, those that passed the stage, those raised, and the sum of the amounts."""
    parts = (
        "sum(n) FROM group_counts",
        "sum(passed) FILTER (stage = 'cv') FROM stage_gaps",
        "sum(raised) FROM overrides",
        "sum(n * mean) FROM amount_gaps",
    )
    return audit.sql("SELECT " + ", ".join(f"(SELECT {part})" for part in parts))[0]


def test_a_later_file_moves_a_case_on_and_corrects_an_amount(audit):
    audit.write(HEADER + "a1,A,0,1,,\na2,A,1,1,1,100\na3,A,1,0,,\n")
    audit.configure(**TABLES)
    audit.run()
    assert figures(audit) == (2, 2, 0, None)
    assert audit.sql("SELECT reason, cases FROM left_out") == [("undecided", 1)]

    audit.write(HEADER + "a1,A,0,1,1,40\na2,A,1,1,1,150\na3,A,1,0,0,\n", "log2.csv")
    audit.configure(**TABLES, amounts=PRICE)
    audit.run()
    assert figures(audit) == (3, 2, 1, 190)
    assert audit.sql("SELECT duplicate, corrections FROM loads WHERE file = 'log2.csv'") == [(1, 2)]

    audit.equita("unload", "log2.csv")
    assert figures(audit) == (2, 2, 0, 100)
    audit.equita("erase", "a2")
    assert figures(audit) == (1, 1, 0, None)
