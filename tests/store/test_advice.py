"""Following the advice of a refusal or a warning ends in a load with the right figures, and ends the warning."""

import pytest
from read.reading import read, refusal
from store.in_memory import counted
from store.nightly import night
from support import OUTCOME

from equita.pipeline.read import read_batches
from equita.pipeline.read.cell_sources import FileCells

HEADER = "data;gruppo;delibera;n\n"
GOOD = "2025-01-20;F;1;3\n2025-01-20;M;0;2\n"
NO_DATE = {"skip": {"data": [""]}}


@pytest.mark.parametrize(
    ("line", "before", "advice", "log", "decision"),
    [
        ("2025-01-20;F;ritirata;1", {}, "decision.undecided", {}, {"undecided": ["ritirata"]}),
        ("2025-01-20;F;ritirata;1", {"missing": ["ritirata"]}, "decision.undecided", {}, {"undecided": ["ritirata"]}),
        ("2025-01-20;F;;1", {}, 'list "" in decision.undecided', {}, {"undecided": [""]}),
        ("2025-01-20;F;NA;1", {"missing": ["NA"]}, "decision.undecided", {}, {"undecided": [""]}),
        (";F;in corso;1", {}, "decision.undecided", {}, {"undecided": ["in corso"]}),
        ("9999-12-31;F;attesa;1", {}, "decision.undecided", {"missing": ["9999-12-31"]}, {"undecided": ["attesa"]}),
        (";Totale;;5", {}, 'log.skip = { data = [""] }', NO_DATE, {}),
        ("Totale;;;5", {}, "'data' in log.skip", {"skip": {"data": ["Totale"]}}, {}),
        ("2025-01-20;F;1;n.d.", {}, "'n' in log.skip", {"skip": {"n": ["n.d."]}}, {}),
        ("", {"missing": ["0"]}, "take it out of log.missing", {"missing": []}, {}),
    ],
)
def test_a_refusal_s_advice_ends_in_a_load(audit, line, before, advice, log, decision):
    before = {"time": "data", "count": "n"} | before
    audit.configure(log=before)
    assert advice in refusal(audit, HEADER + GOOD + line)
    audit.configure(log=before | log, decision=decision)
    accepted, rejected = read(audit, HEADER + GOOD + line)
    assert accepted.drop_nulls("selected")["attribute_0", "selected", "n"].rows() == [("F", True, 3), ("M", False, 2)]
    assert set(rejected["reason"]) <= {"filtered"}


def test_the_blank_part_of_an_id_is_named(audit):
    audit.configure(log={"id": ["data", "n"]})
    assert 'log.skip = { n = [""] }' in refusal(audit, HEADER + GOOD + "2025-01-20;Totale;1;\n")


def test_garbled_accents_do_not_slip_through_the_filter(audit):
    audit.configure(log={"keep": {"sede": ["Forlì"]}})
    assert "garbled" in refusal(audit, "sede;gruppo;delibera\nForlì;F;1\nForlÃ¬;M;0\n")


@pytest.mark.parametrize("line", ["posta;;;;;;", "web;1;1;;;;"])
def test_every_setting_copes_with_no_row_and_with_blank_columns(audit, line):
    log = {"id": ["a", "b"], "time": "data", "keep": {"c": ["web"]}, "missing": ["0"]}
    attributes = {"gruppo": {"merge": {"F": ["D"]}, "missing": ["9"]}, "eta": {"bands": [40]}}
    audit.configure(log=log, decision={"undecided": [""]}, attributes=attributes)
    accepted, rejected = read(audit, f"c;a;b;data;gruppo;eta;delibera\n{line}\n")
    assert [*accepted["id"], *rejected["reason"]] == ["1+1" if "web" in line else "filtered"]


def test_more_selected_than_applicants_are_refused(audit):
    audit.configure(log={"count": "n"}, decision={"column": None, "count": "delibera"})
    assert "from 0 to the row's 'n'" in refusal(audit, HEADER + GOOD + "2025-01-20;F;4;3\n")


def warned(done):
    return done.tables["data_warnings"].select("kind", "setting", "rows").rows()


def ages(*extra):
    return "gruppo;delibera\n" + "".join(f"{age};1\n" for age in (*range(20, 70, 2), *extra))


@pytest.mark.parametrize(
    ("log", "before", "warning", "advice", "after", "right"),
    [
        (
            "gruppo;delibera\nF;1\nM;0\nTOTALE;1\n",
            {},
            ("totals_as_group", "log.skip", 1),
            '{ gruppo = ["TOTALE"] }',
            {"log": {"skip": {"gruppo": ["TOTALE"]}}},
            {"F": (1, 1), "M": (1, 0)},
        ),
        (
            "gruppo;n;k\nF;30;10\nM;20;15\n;50;25\n",
            {"log": {"count": "n"}, "decision": {"column": None, "count": "k"}},
            ("totals_as_group", "log.skip", 50),
            '{ gruppo = [""] }',
            {"log": {"count": "n", "skip": {"gruppo": [""]}}},
            {"F": (30, 10), "M": (20, 15)},
        ),
        (
            "gruppo;delibera\n" + "F;1\n" * 4 + "Donna;0\nM;0\n",
            {},
            ("two_spellings", "attributes.gruppo.merge", 1),
            '{ F = ["Donna"] }',
            {"attributes": {"gruppo": {"merge": {"F": ["Donna"]}}}},
            {"F": (5, 4), "M": (1, 0)},
        ),
        (
            "gruppo;delibera\n" + "Paternò;1\n" * 4 + "Paterno;0\n",
            {},
            ("two_spellings", "attributes.gruppo.merge", 1),
            '{ "Paternò" = ["Paternò"], Paterno = ["Paterno"] }',
            {"attributes": {"gruppo": {"merge": {"Paternò": ["Paternò"], "Paterno": ["Paterno"]}}}},
            {"Paternò": (4, 4), "Paterno": (1, 0)},
        ),
        (
            "gruppo;delibera\n2;1\n2;1\nW;0\n",
            {"attributes": {"gruppo": {"names": {"2": "donne", "W": "Donne"}}}},
            ("two_spellings", "attributes.gruppo.merge", 1),
            '{ 2 = ["W"] }',
            {"attributes": {"gruppo": {"names": {"2": "donne", "W": "Donne"}, "merge": {"2": ["W"]}}}},
            {"2": (3, 2)},
        ),
        (
            ages(0, 0, -1, 999, 8888),
            {"attributes": {"gruppo": {"bands": [40]}}},
            ("doubtful_numbers", "attributes.gruppo.missing", 5),
            '["-1", "0", "999", "8888"]',
            {"attributes": {"gruppo": {"bands": [40], "missing": ["-1", "0", "999", "8888"]}}},
            {"<40": (10, 10), ">=40": (15, 15), "non dichiarato": (5, 5)},
        ),
        (
            "gruppo;delibera\n19600315;1\n19950315;0\n",
            {"attributes": {"gruppo": {"bands": [40]}}},
            ("doubtful_numbers", "attributes.gruppo.bands", 2),
            "write the edges as the column writes",
            {"attributes": {"gruppo": {"bands": [19800101]}}},
            {"<19800101": (1, 1), ">=19800101": (1, 0)},
        ),
        (
            "gruppo;delibera;esito\nF;sì;0\nF;sì;0\n0;no;1\n",
            {"log": {"missing": ["0"]}, "outcome": OUTCOME},
            ("missing_blanks_answer", "log.missing", 2),
            "attributes.NAME.missing",
            {"log": {}, "attributes": {"gruppo": {"missing": ["0"]}}},
            {"F": (2, 2), "non dichiarato": (1, 0)},
        ),
        (
            "data;gruppo;delibera\n03/04/2025;F;1\n",
            {"log": {"time": "data"}},
            ("day_order", "log.time_format", None),
            "%d/%m/%Y",
            {"log": {"time": "data", "time_format": "%d/%m/%Y"}},
            {"F": (1, 1)},
        ),
    ],
)
def test_a_warning_lasts_until_its_advice_is_followed(audit, log, before, warning, advice, after, right):
    audit.configure(**before)
    first = counted(audit, log)
    assert warned(first) == [warning]
    assert advice in first.tables["data_warnings"]["message"][0]
    audit.configure(**before | after)
    mended = counted(audit, log)
    assert warned(mended) == []
    assert mended.by_group() == right


def test_a_file_s_warning_lasts_until_the_file_is_mended(audit, capsys):
    audit.configure(log={"id": "id"})
    audit.write("1,F,1\n2,F,1\nid,gruppo,delibera\n3,M,0\n4,M,0\n")
    for _ in range(2):
        assert warned(night(audit)) == [("data_above_header", None, 2)]
        assert capsys.readouterr().err.count("log.csv: rows above the header") == 1
    audit.write("id,gruppo,delibera\n1,F,1\n2,F,1\n3,M,0\n4,M,0\n")
    assert warned(night(audit)) == []


def test_a_stored_warning_ends_when_the_setting_is_mended(audit):
    audit.write(ages(999))
    for missing, warnings in (([], 1), (["999"], 0)):
        audit.configure(attributes={"gruppo": {"bands": [40], "missing": missing}})
        assert len(warned(night(audit))) == warnings


def test_a_value_to_keep_warns_only_while_no_file_has_it(audit):
    audit.configure(log={"keep": {"canale": ["web", "app"]}})
    audit.write("canale,gruppo,delibera\nweb,F,1\n", "log-1.csv")
    audit.write("canale,gruppo,delibera\nposta,F,1\n", "log-2.csv")
    warnings = night(audit).tables["data_warnings"]
    assert warnings["kind", "file"].rows() == [("keep_matches_nothing", None), ("file_filtered_out", "log-2.csv")]
    assert "'app'" in warnings["message"][0]
    audit.write("canale,gruppo,delibera\napp,F,1\n", "log-2.csv")
    assert warned(night(audit)) == []


def test_groups_that_only_look_alike_are_let_be(audit):
    groups = ["A", "A-", "A+", "<25", ">25", "1.5", "15", "1-5", "D", "F", "invalidità totale"]
    rare_ids = "AB-1234;1\nAB.1234;1\nTotale Mario Rossi;1\n"
    log = "gruppo;delibera\n" + "".join(f"{group};1\n" * 5 for group in groups) + rare_ids
    audit.configure()
    assert warned(counted(audit, log)) == []


@pytest.mark.parametrize(
    ("values", "bands", "rows"),
    [
        ([0, 0, 1, 2, 3] * 5, [1, 3], []),
        ([0, 999, 9999, *range(700, 90_000, 900)], [20_000], []),
        ([*range(18, 96), 99], [35, 55], []),
        ([*range(-20, 20), -1], [5], []),
        ([0, *range(18, 70)], [1, 35], []),
        ([*range(20, 80), *[99, 0, 99, ""] * 9], [35], [27]),
    ],
)
def test_a_number_is_a_stand_in_only_if_it_stands_apart(audit, values, bands, rows):
    audit.configure(attributes={"gruppo": {"bands": bands}})
    path = audit.write("gruppo;delibera\n" + "".join(f"{value};1\n" for value in values))
    assert [
        w.rows for batch in read_batches(FileCells(path), audit.settings, "decisions") for w in batch.warnings
    ] == rows
