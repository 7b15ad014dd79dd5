"""`equita init` drafts a setting only where the log needs it."""

import random
import tomllib
from pathlib import Path

import polars as pl
import pytest
from read.reading import zipped
from stdnum.it.codicefiscale import calc_check_digit

from equita.pipeline.draft import write_draft


@pytest.fixture
def draft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def drafted(files, place="in"):
        for name, content in files.items():
            path = Path("in", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            content = content.write_csv() if isinstance(content, pl.DataFrame) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        doubts = write_draft([Path(place)], Path("equita.toml"), {}).doubts
        return tomllib.loads(Path("equita.toml").read_text("utf-8")) | {"doubts": " ".join(doubts)}

    return drafted


def cases(seed=0, rows=60, **columns):
    pick = random.Random(seed).choices
    cycled = {name: [values[n % len(values)] for n in range(rows)] for name, values in columns.items()}
    return pl.DataFrame({"sesso": pick("FM", k=rows), "delibera": pick("01", k=rows)} | cycled)


def test_ordinary_monthly_files_need_nothing_more(draft):
    files = {f"{n}.csv": cases(n, id=range(100 * n, 100 * n + 60)) for n in range(3)}
    tables = draft(files | {"nota.pdf": "%PDF-"})
    assert (tables["log"], tables["attributes"]) == ({"files": ["in/*.csv"], "id": "id"}, {"sesso": {}})
    assert not tables["doubts"] and "undecided" not in tables["decision"]
    assert list(tables) == ["system", "log", "decision", "attributes", "policy", "report", "doubts"]
    assert "\n# [" not in Path("equita.toml").read_text("utf-8")  # no table is offered in comments


@pytest.mark.parametrize("part", ["anno", "data", None])
def test_ids_that_restart(draft, part):
    values = {"anno": ["{}"], "data": ["{}-03-14", "{}-03-15"]}
    files = {
        f"{year}.csv": cases(year, id=range(60), **({part: [v.format(year) for v in values[part]]} if part else {}))
        for year in (2024, 2025)
    }
    tables = draft(files, "in/*.csv")
    assert tables["log"].get("id") == (part and [part, "id"])
    assert ("restart" in tables["doubts"]) == (not part)


@pytest.mark.parametrize(
    "first, delivery", [(cases()[:50], "snapshot"), (cases().shift(1)[1:], "snapshot"), (cases(1), None)]
)
def test_files_that_repeat_each_other(draft, first, delivery):
    assert (
        draft({"1.csv": first, "2.csv": cases()[1:] if first.height == 59 else cases()})["log"].get("delivery")
        == delivery
    )


def test_a_header_that_changed_inside_a_zip(draft):
    members = {"1.csv": cases(1).rename({"sesso": "genere"}).write_csv(), "2.csv": cases(2).write_csv()}
    assert draft({"log.zip": zipped(members)})["log"] == {"files": ["in/*.zip"], "aliases": {"sesso": ["genere"]}}


def test_outcome_files_in_the_folder_are_left_out(draft):
    files = {f"log-{n}.csv": cases(n, id=range(100 * n, 100 * n + 60)) for n in (1, 2)}
    tables = draft(files | {"esiti.csv": "id,insolvenza\n100,1\n"})
    assert tables["log"]["files"] == ["in/log*.csv"] and "esiti.csv" in tables["doubts"]
    assert "\n# [outcome]\n" in Path("equita.toml").read_text("utf-8") and "outcome" not in tables


def test_partitions_and_a_header_on_two_rows(draft):
    content = "delibera;Cliente;\n;cittadinanza;note\n" + "1;italiana;\n0;estera;\n" * 5
    tables = draft({"sesso=F/a.csv": content, "sesso=M/a.csv": content, "_SUCCESS": ""})
    assert (tables["log"], list(tables["attributes"])) == ({"files": ["in/**/*.csv"]}, ["cittadinanza", "sesso"])
    assert tables["decision"]["column"] == "delibera"


def test_third_states_totals_spellings_and_stand_ins(draft):
    log = cases(
        sesso=["F", "M", "Donna", "0"],
        delibera=[*"01011", "ritirata"],
        eta=[*range(20, 40), 999],
        area=["NA", "RM", "MI"],
    )
    tables = draft({"a.csv": log.write_csv() + "Totale,30,,\n"})
    assert tables["log"]["skip"] == {"sesso": ["Totale"]}
    assert tables["decision"]["undecided"] == ["ritirata"] and "yes" not in tables["decision"]
    assert tables["attributes"] == {
        "sesso": {"merge": {"F": ["Donna"]}, "missing": ["0"]},
        "area": {},
        "eta": {"bands": [25, 45, 65], "missing": ["999"]},
    }


def test_a_table_of_applicants_and_selected(draft):
    tables = draft({"a.csv": "sesso,candidati,ammessi\nF,100,30\nM,100,60\nTotale,200,90\n"})
    assert tables["log"] == {"files": ["in/*.csv"], "count": "candidati", "skip": {"sesso": ["Totale"]}}
    assert tables["decision"] == {"count": "ammessi", "meaning": "", "yes_is": ""}


def test_a_customer_a_codice_fiscale_and_a_birth_date(draft):
    codes = [code + calc_check_digit(code) for code in (f"RSSMRA{year}A41H501" for year in range(50, 80))]
    columns = {"id_cliente": range(20), "id": range(60), "cf": codes, "nascita": ["1950-01-21"], "data": ["2025-01-21"]}
    tables = draft({"a.csv": cases(**columns).drop("sesso")})
    assert (tables["log"]["id"], tables["log"]["person"]) == ("id", "id_cliente")
    derived = {name: (table["from"], table["derive"]) for name, table in tables["attributes"].items()}
    assert derived == {"sesso": ("cf", "sex"), "eta": ("nascita", "age"), "paese_nascita": ("cf", "born_abroad")}
    assert "RSSMRA" not in Path("equita.toml").read_text("utf-8")


def test_a_birth_date_with_the_month_first_and_a_customer_written_null(draft):
    tables = draft(
        {"a.csv": cases(cliente=[*map(str, range(20)), "NULL"], nascita=["03/27/1962"], data=["2025-01-21"])}
    )
    assert tables["attributes"]["eta"]["time_format"] == "%m/%d/%Y"
    assert (tables["log"]["person"], tables["log"]["missing"]) == ("cliente", ["NULL"])


@pytest.mark.parametrize(
    "name, values, is_taken, is_unsure",
    [
        ("esito_finale", "01", False, True),
        ("esito", ["accolta", "respinta"], False, True),
        ("esito", "01", True, True),
        ("insolvenza", "01", True, False),
        ("insoluto", "01", True, False),
    ],
)
def test_a_second_decision_is_never_taken_for_the_outcome_in_silence(draft, name, values, is_taken, is_unsure):
    tables = draft({"a.csv": cases(**{name: values})})
    assert ("outcome" in tables, f"unsure whether {name!r}" in tables["doubts"]) == (is_taken, is_unsure)


def test_an_id_that_repeats_is_kept_and_that_of_a_branch_is_not(draft):
    log = cases(id_pratica=range(60), id_filiale=range(4))
    reasons = pl.concat([log, *[log.filter(delibera="0")] * 2]).with_row_index("motivo")
    tables = draft({"1.csv": reasons})
    assert tables["log"]["id"] == "id_pratica" and "each reason of refusal" in tables["doubts"]
    Path("equita.toml").unlink()
    assert "id" not in draft({"1.csv": log.drop("id_pratica")})["log"]


@pytest.mark.parametrize(
    ("ages", "drafted"),
    [
        ([*range(20, 50), *[999] * 30], {"bands": [25, 45, 65], "missing": ["999"]}),
        (range(1, 10), {}),
        (range(-20_000, -8_000, 200), None),
        (range(1950, 2000), None),
        (range(240, 900, 11), None),
    ],
)
def test_only_an_age_in_years_is_banded(draft, ages, drafted):
    tables = draft({"1.csv": cases(age=ages)})
    assert tables["attributes"].get("age") == drafted
    assert ("cannot be an age in years" in tables["doubts"]) == (drafted is None)


def test_a_price_is_drafted_and_a_sum_asked_for_is_only_offered(draft):
    rate = pl.when(delibera="1").then(pl.format("4.{}%", pl.int_range(pl.len()))).otherwise(pl.lit("NA"))
    tables = draft({"1.csv": cases(importo_richiesto=range(1000, 1060)).with_columns(tasso=rate)})
    blanks = {"higher_is": "", "tolerance": ""}
    assert tables["amounts"] == {"tasso": blanks | {"unit": "%", "only_for": "yes", "missing": ["NA"]}}
    assert '# [amounts."importo_richiesto"]' in Path("equita.toml").read_text("utf-8")


def test_a_log_of_amounts_alone_is_asked_for_no_decision(draft):
    tables = draft({"1.csv": cases(premio=range(400, 460)).drop("delibera")})
    assert "decision" not in tables and "criterion" not in tables["policy"] and list(tables["amounts"]) == ["premio"]


def test_stages_are_drafted_in_their_order_from_columns_or_from_a_status(draft):
    tables = draft({"1.csv": cases(colloquio=[1, 1, 0, None], cv=[1, 1, 1, 0], delibera=[1, 0, 0, 0])})
    assert list(tables["stages"]) == ["cv", "colloquio"]
    Path("equita.toml").unlink()
    statuses = ["scartato colloquio", "scartato CV", "assunto"]
    tables = draft({"1.csv": cases(stato=statuses).drop("delibera")})
    assert tables["stages"] == {"cv": {"from": "stato", "yes": ["assunto", statuses[0]], "no": [statuses[1]]}}
