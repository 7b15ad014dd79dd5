"""What a cell or a row of outcomes means is read rightly or asked, and the answer ends in the right figures."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from read.reading import read, refusal
from store.in_memory import counted
from store.nightly import AS_OF, night
from support import OUTCOME

RATE = {"unit": "%", "higher_is": "adverse", "tolerance": 0.25}
PRICE = {"unit": "€", "higher_is": "adverse", "tolerance": 50.0}
POINTS = {"column": "x", "is_probability": False}
BY_THRESHOLD = {"score": POINTS, "decision": {"column": None, "threshold": 650}}
DEFAULTS = OUTCOME | {"yes_predicts": "no", "observed_for": "yes", "files": ["esiti*"]}
GRANTED = "gruppo;delibera;x\n" + "".join(f"M;1;4.{i % 10}\nF;1;5.{i % 10}\n" for i in range(200))


def warned(done):
    return done.tables["data_warnings"].select("kind", "setting", "withholds").rows()


def message(done):
    return " ".join(done.tables["data_warnings"]["message"])


def doubted(done):
    return {(doubt.attribute, *doubt.metrics) for doubt in done.doubts}


def column(values, **others):
    return pl.DataFrame({"gruppo": "A", "delibera": 1, "x": values, **others}).write_csv()


def lognormal(spread, median=500, rows=2000):
    return (median * np.exp(spread * np.random.default_rng(3).normal(size=rows))).round(2)


@pytest.mark.parametrize(
    ("cell", "warning", "setting"),
    [
        ("NA", ("unread_amounts", "amounts.x.missing", False), {"missing": ["NA"]}),
        ("rifiutato", ("unread_amounts", "amounts.x.missing", True), {"missing": ["rifiutato"]}),
        ("0", ("doubtful_numbers", "amounts.x.only_for", True), {"only_for": "yes"}),
    ],
)
def test_what_a_refused_loan_has_for_a_rate(audit, cell, warning, setting):
    log = GRANTED + f"M;0;{cell}\n" * 20 + f"F;0;{cell}\n" * 70
    audit.configure(amounts={"x": RATE})
    first = counted(audit, log)
    assert warned(first) == [warning] and first.by_group() == {"M": (220, 200), "F": (270, 200)}
    assert doubted(first) == ({(None, "amount:x")} if warning[2] else set())
    audit.write(log)
    audit.configure(amounts={"x": RATE | setting})
    audit.run()
    assert audit.by_group("n, round(mean, 6), verdict", "amount_gaps")["M"] == (200, 4.45, "beyond")
    assert not audit.sql("FROM data_warnings")


@pytest.mark.parametrize(("cell", "decision"), [("#N/D", 1), ("NA", 1), ("-", 0)])
def test_no_verdict_rests_on_the_few_amounts_that_one_group_has_left(audit, cell, decision):
    same = "".join(f"{group};{decision};4.{i % 10}\n" for i in range(200) for group in "MF")
    audit.write("gruppo;delibera;x\n" + same + "M;1;4.5\n" + f"F;{decision};{cell}\n" * 600)
    verdict = "SELECT verdict FROM metric_verdicts WHERE metric = 'amount:x' AND grain = 'all'"
    audit.configure(amounts={"x": RATE})
    assert "Until then, no verdict on x is firm" in audit.run()
    assert audit.sql(verdict) == [("inconclusive",)]
    audit.configure(amounts={"x": RATE | {"missing": [cell]}})
    audit.run()
    assert audit.sql(verdict) == [("within",)]


def test_one_bad_amount_is_told_and_withholds_nothing_and_a_second_header_is_none(audit):
    audit.configure(amounts={"x": RATE})
    done = counted(audit, GRANTED + "gruppo;delibera;x\nF;1;Mario Rossi\n")
    assert done.tables["data_warnings"]["rows", "withholds"].rows() == [(1, False)] and "Rossi" not in message(done)


def test_codes_for_no_score_leave_their_cases_undecided(audit):
    log = "gruppo;x\n" + "".join(f"M;{600 + i}\nF;{570 + i}\n" for i in range(100)) + "F;8888\nF;9999.000\n" * 30
    audit.configure(**BY_THRESHOLD)
    first = counted(audit, log)
    assert 'score.missing = ["8888", "9999"]' in message(first) and doubted(first) == {(None,)}
    audit.configure(**BY_THRESHOLD | {"score": POINTS | {"missing": ["8888", "9999"]}})
    mended = counted(audit, log)
    assert (warned(mended), mended.by_group()) == ([], {"M": (100, 50), "F": (100, 20)})
    assert mended.tables["left_out"].filter(group_name="F")["reason", "n"].rows() == [("undecided", 60)]
    assert "a blank 'x'" in refusal(audit, log + "F;\n" * 60)


@pytest.mark.parametrize(
    ("values", "tables", "name"),
    [
        ([*range(300, 850), *[999] * 9], {"score": POINTS}, "999 in x"),
        ([*range(300, 850), *[1000] * 9], {"score": POINTS}, "1000 in x"),
        ([*lognormal(0.5), *[123456.0] * 9], {"amounts": {"x": PRICE}}, "123456 in x"),
        ([*lognormal(1), *[-1.0] * 30], {"amounts": {"x": PRICE}}, "-1 in x"),
        ([*lognormal(1), 999_999_999.0], {"amounts": {"x": PRICE}}, "999999999 in x"),
        ([*lognormal(0.5), *lognormal(0.5, 50_000, 90)], {"amounts": {"x": PRICE}}, "two scales in x"),
        ([0.04, 0.045], {"amounts": {"x": RATE}}, "fractions in x"),
        (["€ 20", "$ 30"], {"amounts": {"x": PRICE}}, "$ and € in x"),
        (["€ 20"], {"amounts": {"x": PRICE | {"unit": "CHF"}}}, "€ in x"),
        ([*range(18, 80), *range(1960, 1990)], {"attributes": {"x": {"bands": [40]}}}, "two scales in x"),
        ([*range(240, 900)], {"attributes": {"x": {"bands": [25, 65]}}}, "one band in x"),
        ([*range(-20_000, -19_000)], {"attributes": {"x": {"bands": [25, 65]}}}, "one band in x"),
    ],
)
def test_doubtful_numbers_withhold_until_they_are_confirmed(audit, values, tables, name):
    audit.configure(**tables)
    first = counted(audit, column(values))
    assert f'add "{name}" to log.confirmed' in message(first) and len(first.doubts) == 1
    assert (None,) not in doubted(first)  # never every verdict
    audit.configure(**tables, log={"confirmed": [name]})
    assert warned(counted(audit, column(values))) == []


@pytest.mark.parametrize(
    "values",
    [
        *(lognormal(spread) for spread in (0.1, 1, 3)),
        lognormal(1, 8_000).round(-3),
        [*lognormal(1), *[0.0] * 900],
        [9, 49, 99, 199, 499, 999] * 50,
        [*lognormal(0.3), *lognormal(0.3, 2_500)],
    ],
)
def test_honest_amounts_get_no_warning(audit, values):
    audit.configure(amounts={"x": PRICE})
    assert warned(counted(audit, column(values))) == []


@pytest.mark.parametrize(("ratio", "warnings"), [(30, 0), (100, 1)])
def test_the_sizes_of_two_products_are_no_two_scales(audit, ratio, warnings):
    audit.configure(amounts={"x": PRICE | {"compare": "all"}}, log={"segment": "prodotto"})
    log = column([*lognormal(0.3), *lognormal(0.3, 500 * ratio)], prodotto=["auto"] * 2000 + ["casa"] * 2000)
    assert len(warned(counted(audit, log))) == warnings


@pytest.mark.parametrize(("time", "place"), [("data", "2024-02"), (None, "log-2.csv")])
def test_a_scale_that_changes_from_one_file_to_the_next_under_a_threshold(audit, time, place):
    audit.configure(**BY_THRESHOLD, log={"time": time})
    audit.write(column(range(500, 800), data="2024-01-15"), "log-1.csv")
    assert warned(night(audit)) == []
    audit.write(column(range(200, 450), data="2024-02-15"), "log-2.csv")
    done = night(audit)
    assert f"at {place}, as if their scale had changed" in message(done) and doubted(done) == {(None,)}


def test_declaring_the_unit_that_a_file_has_ends_its_warning_without_the_file(audit):
    file = audit.write(column(["$ 20", "$ 30"]))
    audit.configure(amounts={"x": PRICE})
    assert 'amounts.x.unit = "$"' in message(night(audit))
    file.write_text("gruppo,delibera,x\n")
    audit.configure(amounts={"x": PRICE | {"unit": "dollari"}})
    assert "unit" not in message(night(audit))


def test_a_warning_withholds_by_its_rows_and_only_on_its_attribute(audit):
    audit.configure(attributes={"gruppo": {}, "area": {}})
    for rows, doubts in ((2, set()), (20, {("gruppo",)})):
        done = counted(audit, "gruppo;area;delibera\n" + "F;N;1\nM;S;0\n" * 300 + "Donna;N;1\n" * rows)
        assert len(warned(done)) == 1 and doubted(done) == doubts


def test_the_published_verdicts_are_withheld_one_by_one_and_return_with_the_answers(audit):
    lines = (
        f"{g};{18 + i % 60 if i % 9 else 999};{int(i % 10 < k)}" for g, k in (("M", 8), ("F", 4)) for i in range(900)
    )
    audit.write("gruppo;eta;delibera;x\n" + "".join(f"{line};{'4.5' if line[-1] == '1' else 0}\n" for line in lines))

    def verdicts(age, rate):
        attributes = {"gruppo": {}, "eta": {"bands": [48]} | age}
        audit.configure(attributes=attributes, amounts={"x": RATE | rate}, policy={"tolerance": 0.15})
        audit.run()
        chosen = dict(audit.sql("SELECT attribute, verdict FROM criteria WHERE grain = 'all' AND role = 'chosen'"))
        (price,) = audit.sql("SELECT verdict FROM metric_verdicts WHERE grain = 'all' AND attribute = 'gruppo'")
        return chosen["gruppo"], chosen["eta"], *price

    assert verdicts({}, {}) == ("beyond", "inconclusive", "inconclusive")
    assert verdicts({"missing": [999]}, {"only_for": "yes"}) == ("beyond", "within", "within")


def test_confirming_one_version_of_a_file_confirms_no_later_one(audit):
    audit.configure(log={"id": "id", "confirmed": ["data_above_header in log.csv, 2 rows"]})
    for above, doubts in ((2, set()), (3, {(None,)})):
        audit.write("1,F,1\n" * above + "id,gruppo,delibera\n3,M,0\n4,F,0\n")
        assert doubted(night(audit)) == doubts


def test_error_marks_are_no_groups(audit):
    audit.configure(attributes={"gruppo": {"merge": {"#NUM!": ["#NUM!"]}}, "eta": {"bands": [40]}})
    marks = ["#NULL!", "#N/D", "#DIV/0!", "#NOME?", "Err:502", "#####", "#1", "#NUM!"]
    accepted, _ = read(audit, "gruppo;eta;delibera\n" + "".join(f"{mark};#VALORE!;1\n" for mark in marks))
    assert accepted["attribute_0"].to_list() == [None] * 6 + marks[6:] and not accepted["attribute_1"].count()


def test_stages_read_one_status_even_in_codes_that_are_usual_answers(audit):
    stages = {"cv": {"from": "delibera", "no": [1]}, "prova": {"from": "delibera", "no": [2], "undecided": [5]}}
    log, decision = "gruppo,delibera\n" + "".join(f"A,{status}\n" for status in range(1, 6)), {"yes": [4], "no": [3]}
    audit.configure(stages=stages, decision=decision)
    assert "stages.prova.yes" in refusal(audit, log)
    audit.configure(stages=stages | {"prova": stages["prova"] | {"yes": [3]}}, decision=decision)
    assert read(audit, log)[0]["stage_0", "stage_1", "selected"].rows() == [
        (False, None, False),
        (True, False, False),
        (True, True, False),
        (True, True, True),
        (True, None, None),
    ]


@pytest.mark.parametrize(
    ("text", "time_format"), [("dic-24", "%b-%y"), ("Dicembre 2024", "%B %Y"), ("Dec-24", "%b-%y"), ("DIC2024", "%b%Y")]
)
def test_a_month_by_name_asks_for_its_format(audit, text, time_format):
    log = f"data;gruppo;delibera\n{text};A;1\n"
    audit.configure(log={"time": "data"})
    assert f'log.time_format = "{time_format}"' in refusal(audit, log)
    audit.configure(log={"time": "data", "time_format": time_format})
    assert read(audit, log)[0]["decided_on"].to_list() == [date(2024, 12, 1)]


def test_day_numbers_of_sas_and_lines_quoted_whole_are_refused_by_name(audit):
    audit.configure(log={"time": "data"})
    assert "SAS or Stata, which count from 1960: 23376 is then 2024-01-01" in refusal(
        audit, "data,gruppo,delibera\n23376,A,1\n"
    )
    assert "quoted whole" in refusal(audit, '"data,gruppo,delibera"\r\n"2024-01-01,""A, B"",1"\r\n')


def test_a_list_of_the_defaulters_alone(audit):
    audit.write("id,gruppo,delibera\n" + "".join(f"{i},A,{int(i < 100)}\n" for i in range(120)))
    audit.write("id,esito\n" + "".join(f"{i},1\n" for i in range(30)) + "30,\n31,forse\n", "esiti.csv")
    audit.configure(log={"id": "id"}, outcome=DEFAULTS)
    first = night(audit)
    assert warned(first) == [("doubtful_outcomes", "outcome.absent_means", True)]
    assert "ppv" in first.doubts[0].metrics and "selection_rate" not in first.doubts[0].metrics
    for meant, counts in (("no", (68, 30, 22)), ("unknown", (0, 30, 90))):
        audit.configure(log={"id": "id"}, outcome=DEFAULTS | {"absent_means": meant})
        done = night(audit)
        assert (warned(done), done.by_group("tp", "fp", "unobserved")["A"]) == ([], counts)


def test_a_list_that_matches_no_case_is_not_a_log_without_defaults(audit):
    audit.write("id,gruppo,delibera\n" + "".join(f"00{i},A,1\n" for i in range(50)))
    audit.write("id,esito\n7,1\n", "esiti.csv")
    audit.configure(log={"id": "id"}, outcome=DEFAULTS | {"absent_means": "no"})
    assert "their ids are written as the log's are" in message(done := night(audit)) and done.doubts


def test_monthly_statuses_are_asked_about_and_then_count_as_each_rule_says(audit):
    rng, start, as_of = np.random.default_rng(8), date(2024, 2, 10), date(2024, 7, 15)
    months = [date(2024, month, 1) for month in range(2, 9)]  # the first is before the decision, the last after as-of
    statuses = rng.choice(["0", "1", "", "absent"], (300, len(months)), p=[0.5, 0.1, 0.1, 0.3])
    audit.write("id,data,gruppo,delibera\n" + "".join(f"{i},{start},A,1\n" for i in range(300)))
    for name, at in enumerate(rng.permutation(len(months))):
        rows = (f"{i},{months[at]},{own[at]}\n" for i, own in enumerate(statuses) if own[at] != "absent")
        audit.write("id,il,esito\n" + "".join(rows), f"esiti-{name}.csv")
    known = [[(day, s) for day, s in zip(months[1:-1], own[1:-1], strict=True) if s in "01" and s] for own in statuses]
    defaults = {
        "any": sum(any(s == "1" and (day - start).days <= 90 for day, s in own) for own in known),
        "latest": sum(own[-1][1] == "1" for own in known if own),
    }

    def counted_by(repeated):
        outcome = DEFAULTS | {"time": "il", "horizon_days": 90, "repeated": repeated}
        audit.configure(log={"id": "id", "time": "data"}, outcome=outcome)
        return night(audit, as_of)

    asked = counted_by(None)
    assert ("doubtful_outcomes", "outcome.repeated", True) in warned(asked) and asked.by_group("n") == {"A": 300}
    for repeated, fp in defaults.items():
        done = counted_by(repeated)
        assert (warned(done), done.by_group("fp", "tp")["A"]) == ([], (fp, sum(map(bool, known)) - fp))


def test_statuses_with_no_date_do_not_erase_the_defaults_in_silence(audit):
    audit.write("id,gruppo,delibera\n" + "".join(f"{i},A,1\n" for i in range(400)))
    for month in (1, 2):
        rows = (f"{i},2024-0{month}-28,{int(month == 1 and i < 30)}\n" for i in range(400))
        audit.write("id,il,esito\n" + "".join(rows), f"esiti-{month}.csv")
    audit.configure(log={"id": "id"}, outcome=DEFAULTS)
    assert warned(night(audit)) == [("doubtful_outcomes", "outcome.repeated", True)]
    audit.configure(log={"id": "id"}, outcome=DEFAULTS | {"time": "il", "repeated": "any"})
    assert (warned(done := night(audit)), done.by_group("fp")) == ([], {"A": 30})


def test_nor_do_statuses_in_the_log_itself(audit):
    for month in (1, 2):
        rows = "".join(f"{i},A,1,2024-0{month}-28,{int(month == 1 and i < 30)}\n" for i in range(400))
        for name in ("log", "esiti"):
            audit.write("id,gruppo,delibera,il,esito\n" + rows, f"{name}-{month}.csv")
    audit.configure(log={"id": "id"}, outcome=DEFAULTS | {"files": None})
    assert "copies will do" in message(night(audit))
    audit.configure(log={"id": "id"}, outcome=DEFAULTS | {"time": "il", "repeated": "any"})
    assert (warned(done := night(audit)), done.by_group("n", "fp")) == ([], {"A": (400, 30)})


def test_an_outcome_with_a_wrong_date_is_still_corrected_without_a_question(audit):
    audit.write("id,data,gruppo,delibera\n1,2024-02-20,A,1\n2,2024-02-20,A,1\n3,2024-02-20,A,1\n")
    audit.write("id,il,esito\n1,2023-03-20,1\n2,2024-03-20,1\n3,,0\n", "esiti-1.csv")
    audit.write("id,il,esito\n1,2024-03-20,0\n2,,0\n3,2024-03-20,1\n", "esiti-2.csv")
    audit.configure(log={"id": "id", "time": "data"}, outcome=DEFAULTS | {"time": "il"})
    done = night(audit)
    assert (warned(done), done.by_group("tp", "fp")) == ([], {"A": (2, 1)})


def test_outcomes_that_come_long_after_the_horizon_give_the_one_to_set(audit):
    days = [AS_OF - timedelta(i) for i in range(900)]
    known = [day + timedelta(40 + i % 300) for i, day in enumerate(days)]
    known = [day if i % 7 == 0 and day <= AS_OF else None for i, day in enumerate(known)]
    log = column(0, data=days, il=known, esito=[int(day is not None) for day in known])

    def with_horizon(horizon):
        audit.configure(log={"time": "data"}, outcome=OUTCOME | {"time": "il", "horizon_days": horizon})
        return counted(audit, log)

    (doubt,) = (first := with_horizon(0)).doubts
    assert "outcome.horizon_days = 360" in message(first)
    assert (doubt.since, doubt.only_within) == (AS_OF - timedelta(360), True)
    assert warned(with_horizon(360)) == []
    audit.configure(log={"time": "data"}, outcome=OUTCOME | {"horizon_days": None})
    assert "outcome.horizon_days is missing" in audit.run(code=2)
