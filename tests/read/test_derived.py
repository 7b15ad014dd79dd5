"""Age, sex and birthplace from invented codici fiscali and dates of birth, against python-stdnum and the calendar."""

import random
from datetime import date, timedelta
from string import ascii_uppercase, digits

import duckdb
import polars as pl
import pytest
from read.reading import read, refusal
from stdnum.it import codicefiscale
from support import tax_code

from equita.pipeline.read import read_batches
from equita.pipeline.read.ages import age_band_sql, age_bands, day_number_sql
from equita.pipeline.read.cell_sources import FrameCells
from equita.pipeline.read.tax_codes import decode_tax_codes
from equita.schemas.attribute import Attribute
from equita.schemas.errors import UsageError

AGE = {"from": "nato", "derive": "age", "bands": [18, 35]}


def test_codes_are_decoded_as_python_stdnum_does():
    draw, codes = random.Random(1), []
    for _ in range(3_000):
        plain = (
            f"ZZZYYY{draw.randrange(100):02}{draw.choice('ABCDEHLMPRSTZ')}{draw.randrange(80):02}{draw.choice('HZ')}501"
        )
        code = tax_code("".join("LMNPQRSTUV"[int(c)] if c.isdigit() and draw.random() < 0.2 else c for c in plain))
        at = draw.randrange(16 * 4)  # a quarter get a typo
        codes.append(code[:at] + draw.choice(ascii_uppercase + digits) + code[at + 1 :] if at < 16 else code)

    def expected(code):
        if not codicefiscale.is_valid(code):
            return None, None, None
        tens = code[9] if code[9].isdigit() else "LMNPQRSTUV".index(code[9])
        return int(f"{codicefiscale.get_birth_date(code):%y%m%d}"), int(tens) >= 4, code[11] == "Z"

    decoded = decode_tax_codes(pl.Series(codes))
    assert decoded.rows() == list(map(expected, codes)) and 1_000 < decoded["birth"].count() < 2_500


def test_polars_and_duckdb_give_the_age_that_the_calendar_does():
    draw, attribute = random.Random(2), Attribute(bands=(1, 18, 34.5, 100))
    days = [date(2024, 2, 27) + timedelta(draw.choice([0, 365]) + draw.randrange(5)) for _ in range(400)]
    births = [
        date(draw.choice([1902, 1904, 1924, 1990, 2000, 2007, 2024]), 2, 27) + timedelta(draw.randrange(5))
        for _ in days
    ]

    def band(birth, day):
        age = day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))
        return attribute.band_names[sum(age >= edge for edge in attribute.bands)] if 0 <= age <= 120 else None

    rows = pl.DataFrame({"birth": [int(f"{birth:%Y%m%d}") for birth in births], "decided": days})
    in_duckdb = duckdb.from_arrow(rows.to_arrow()).project(age_band_sql(attribute, "birth", day_number_sql("decided")))
    expected = list(map(band, births, days))
    assert age_bands(attribute, *rows).to_list() == expected == [band for (band,) in in_duckdb.fetchall()]
    assert len(set(expected)) == 6


def derived(audit, cells, attribute=AGE, day="2025-06-15", **log):
    audit.configure(log={"time": "data", **log}, attributes={"x": attribute})
    frame = pl.DataFrame({"nato": cells}).with_columns(data=pl.lit(day), delibera=pl.lit("1"))
    batches = list(read_batches(FrameCells(frame), audit.settings, "decisions"))
    assert not any(batch.rejected.height for batch in batches)
    warnings = [warning for batch in batches for warning in batch.warnings if warning.kind == "not_derived"]
    return pl.concat(batch.accepted for batch in batches)["attribute_0"].to_list(), warnings


def test_an_age_from_dates_and_codes_as_people_write_them(audit):
    ages = {
        "15/06/1990": ">=35",
        "16/06/1990": "18-35",
        "15/06/45": ">=35",  # not 2045
        "15/06/25": "<18",
        "16/06/25": ">=35",  # tomorrow, so 1925
        "1970-01-01": ">=35",
        "3 maggio 1931": ">=35",
        "19900616": "18-35",
        "1990-06-15T22:00:00Z": "18-35",  # the 16th in Rome
        tax_code("ZZZYYY07H55H501").lower(): "18-35",
        tax_code("ZZZYYY07H16H501"): "<18",
        None: None,
    }
    bad = ["16/06/2025", "01/01/1900", "0001-01-01", "31/02/1990", "45000", "1990", "1000000000", "00743110157"]
    groups, (warning,) = derived(audit, [*ages, *bad])
    assert groups == [*ages.values(), *[None] * len(bad)] and warning.rows == len(bad)
    assert "VAT numbers (1)" in warning.message and not any(cell in warning.message for cell in bad)


@pytest.mark.parametrize("day, band", [("2022-02-28", "<18"), ("2022-03-01", "18-35")])
def test_someone_born_on_29_february_comes_of_age_on_1_march(audit, day, band):
    assert derived(audit, ["29/02/2004", "29/02/04", tax_code("ZZZYYY04B29H501")], day=day) == ([band] * 3, [])


def test_a_birth_has_its_own_format_or_the_logs(audit):
    month_first = ["06/07/1990", "06/16/1990"]
    assert derived(audit, month_first, time_format="%m/%d/%Y")[0] == [">=35", "18-35"]
    assert derived(audit, ["060790", "061690"], AGE | {"time_format": "%m%d%y"})[0] == [">=35", "18-35"]
    for log, cell, remedy in (({}, "06/16/1990", "%m/%d/%Y"), ({"time_format": "%m/%d/%Y"}, "16/06/1990", "%d/%m/%Y")):
        audit.configure(log={"time": "data", **log}, attributes={"x": AGE})
        message = refusal(audit, f"nato,data,delibera\n{cell},2025-06-15,1\n")
        assert f'attributes.x.time_format = "{remedy}"' in message and "1990" not in message
        assert derived(audit, [cell], AGE | {"time_format": remedy}, **log)[0] == ["18-35"]


def test_bad_codes_companies_and_names_are_undeclared_and_counted(audit):
    woman = tax_code("ZZZYYYULAQMHRLM")
    cells = [woman, f"{woman[:6]} {woman[6:]}", "-", *["IT00743110157", "Maria", woman[:15] + "0"] * 3]
    sex = {"from": "nato", "derive": "sex", "missing": ["-"], "merge": {"donne": ["F"]}}
    groups, (warning,) = derived(audit, cells, sex)
    assert groups == ["donne", "donne", *[None] * 10] and "VAT numbers (3) and bad codes (6)" in warning.message
    assert derived(audit, ["Maria", None], sex)[0] == [None, None]


def test_no_code_reaches_the_quarantine_or_a_message(audit):
    code, attributes = tax_code("ZZZYYY80A41H501"), {"sesso": {"from": "cf", "derive": "sex"}, "area": {}}
    log = f"cf,data,area,delibera,cf\nx,{code},{code},1,x\n{code},2025-06-15,Sud,1,y\n"
    audit.configure(log={"time": "data"}, attributes=attributes)
    assert "ZZZ" not in refusal(audit, log)
    audit.configure(log={"time": "data", "max_rejected": 1}, attributes=attributes)
    rejected = read(audit, log)[1]
    assert rejected["reason"].to_list() == ["unreadable_date", "repeated_columns_differ"]
    assert "ZZZ" not in rejected.write_csv()


@pytest.mark.parametrize(
    "log, attribute, remedy",
    [
        ({}, AGE, "Set log.time"),
        ({"time": "data"}, AGE | {"bands": None}, "Add bands"),
        ({}, AGE | {"derive": "sex"}, "Remove bands"),
        ({}, {"source": "nato"}, "is not a setting"),
    ],
)
def test_settings_that_cannot_be_derived_are_explained(audit, log, attribute, remedy):
    audit.configure(log=log, attributes={"x": attribute})
    with pytest.raises(UsageError, match=remedy):
        _ = audit.settings
