"""Italian forms of numbers, dates and articles, and the ticks of an axis."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.reading import WORDS

from equita.reports.charts import Axis
from equita.reports.italian import Grammar, counted, is_plural, number, percent, plain, points, roughly

GRAMMAR = Grammar(WORDS)


def value_of(text):
    return float(text.replace(".", "").replace(",", ".").replace("−", "-"))


@pytest.mark.parametrize(
    "written, expected",
    [
        (number(1096), "1.096"),
        (number(2.5), "3"),
        (number(1234567.25, 1), "1.234.567,3"),
        (number(None), "–"),
        (percent(0.37), "37,0%"),
        (percent(0.1445), "14,5%"),
        (percent(0.0002), "0,02%"),
        (percent(0.9998), "99,98%"),
        (points(-0.0001, signed=True), "0,0"),
        (points(-0.169, signed=True), "−16,9"),
        (points(0.0503, tolerance=0.05), "5,03"),
        (plain(2.50), "2,5"),
        (plain(100), "100"),
        (plain(0), "0"),
        (counted(1, "persona", "persone").split(), ["1", "persona"]),
        (counted(0, "persona", "persone").split(), ["0", "persone"]),
        ([roughly(n) for n in (7, 99, 9592, 1200)], [7, 99, 9600, 1200]),
        (GRAMMAR.day(date(2025, 3, 1)), "1° marzo 2025"),
        (GRAMMAR.calendar(date(2025, 9, 8), WORDS["time_axis"]["week"]), "8 set 2025"),
        (GRAMMAR.calendar(date(2025, 10, 1), WORDS["time_axis"]["quarter"]), "4° trim. 2025"),
    ],
)
def test_forms(written, expected):
    assert written == expected


@pytest.mark.parametrize(
    "figure, preposition, expected",
    [
        ("8%", "", "l’8%"),
        ("80%", "di", "dell’80%"),
        ("0,5%", "", "lo 0,5%"),
        ("1,2%", "da", "dall’1,2%"),
        ("11,0%", "a", "all’11,0%"),
        ("18%", "", "il 18%"),
        ("100%", "di", "del 100%"),
        ("110%", "", "il 110%"),
        ("1° marzo", "di", "del 1° marzo"),
        ("11 marzo", "a", "all’11 marzo"),
    ],
)
def test_the_article_goes_by_sound(figure, preposition, expected):
    assert GRAMMAR.the(figure, preposition) == expected


@given(st.integers(-2000, 2000), st.sampled_from([0.05, 0.025, 0.0125, 0.1]))
def test_a_rounded_gap_stays_on_its_side_of_the_tolerance(offset, tolerance):
    shown = value_of(points(tolerance + offset / 1e6, tolerance=tolerance))
    limit = round(100 * tolerance, 6)
    assert (shown > limit, shown < limit) == (offset > 0, offset < 0)


@given(st.lists(st.integers(-10_000, 10_000), min_size=1, max_size=5))
def test_an_axis_holds_every_value_with_a_few_distinct_ticks(thousandths):
    values = [value / 1000 for value in thousandths]
    axis = Axis.spanning(values, "points")
    assert axis.low - 1e-9 <= min(values) and max(values) <= axis.high + 1e-9
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7


@pytest.mark.parametrize(
    "name, worded",
    [
        ("residenti al Sud", "dei residenti al Sud"),
        ("uomini", "degli uomini"),
        ("stranieri", "degli stranieri"),
        ("persone sotto i 35 anni", "delle persone sotto i 35 anni"),
        ("lavoratrici", "delle lavoratrici"),
        *((name, None) for name in ("meno di 25 anni", "oltre 65", "dai 55 in su", "femminile", "Napoli", "sì")),
    ],
)
def test_a_plural_name_takes_its_article(name, worded):
    assert (Grammar(WORDS).the_plural(name, "di") if is_plural(name) else None) == worded
