"""`equita init` drafts settings from a log, and the example settings run."""

import re
import tomllib
from datetime import date, timedelta
from importlib.resources import files

import polars as pl
import pytest
from compas import COMPAS_HEADER
from read.reading import parquet, workbook
from support import tax_code

LOG = pl.DataFrame(
    {
        "Cliente": f"Persona {i}",
        "ID pratica": f"P{i}",
        "Data nascita": date(1960, 1, 1) + timedelta(200 * i),
        "Data": date(2024, 1, 1) + timedelta(i),
        "Sesso": "FM"[i % 2],
        "Età": 20 + i,
        "Filiale": f"F{i % 3}",
        "Punteggio": i / 50,
        "Delibera": "accolta" if i < 30 else "respinta",
        "Insolvenza": i % 5 == 0,
    }
    for i in range(40)
)
FORMATS = {
    "log.csv": ("Estrazione;2024\n\n" + LOG.write_csv(separator=";", decimal_comma=True)).encode("cp1252"),
    "log.parquet": parquet(LOG),
    "log.jsonl": LOG.write_ndjson(),
    "log.xlsx": workbook({"Note": [["Estrazione"]], "Dati": [["Titolo"], LOG.columns, *LOG.rows()]}),
}
JUDGEMENTS = {
    "higher_means": '"no"',
    "yes": '["accolta"]',
    "no": '["respinta"]',
    "yes_is": '"favourable"',
    "yes_predicts": '"no"',
    "observed_for": '"yes"',
    "horizon_days": "365",
    "criterion": '"predictive_parity"',
    "tolerance": "0.05",
    "decided_on": "2025-01-15",
}


def draft(audit, content, name="log.csv"):
    audit.write(content, name)
    audit.equita("init", name)
    return tomllib.loads((audit.folder / "equita.toml").read_text("utf-8"))


@pytest.mark.parametrize("name", FORMATS)
def test_a_draft_finds_the_columns_and_runs_once_the_judgements_are_made(audit, name):
    tables = draft(audit, FORMATS[name], name)
    assert tables["log"] == {"files": [name], "id": "ID pratica", "time": "Data"}
    assert [tables[part]["column"] for part in ("score", "decision", "outcome")] == LOG.columns[-3:]
    assert list(tables["attributes"]) == ["Sesso", "Età"]
    text = (audit.folder / "equita.toml").read_text("utf-8")
    assert '# [attributes."Filiale"]' in text and '[attributes."Cliente"]' not in text and "Persona" not in text

    output = audit.run(code=2)
    assert all(f".{key}" in output for key in JUDGEMENTS)

    filled = re.sub(r'(?m)^(\w+) = (""|\[\])', lambda key: f"{key[1]} = {JUDGEMENTS.get(key[1], repr('testo'))}", text)
    audit.write(filled, "equita.toml")
    audit.run()
    assert audit.by_group("n, selected", where="attribute = 'Sesso'") == {"F": (20, 15), "M": (20, 15)}


def test_a_numbered_claim_is_the_id_and_an_outcome_that_can_be_withdrawn_is_the_decision(audit):
    answers = pl.Series(["Da verificare", "Liquidato", "Liquidato", "Ritirato"] * 10)
    claims = LOG.select("Sesso", "Punteggio", pl.col("ID pratica").alias("N. sinistro"), answers.alias("Esito triage"))
    tables = draft(audit, claims.with_columns(pl.Series("N. figli", [0, 1] * 20)))
    assert tables["log"]["id"] == "N. sinistro" and "outcome" not in tables
    assert (tables["decision"]["column"], tables["decision"]["undecided"]) == ("Esito triage", ["Ritirato"])


def test_settings_are_never_overwritten(audit):
    audit.write(LOG)
    settings = audit.write("# mine", "equita.toml")
    assert "never overwritten" in audit.equita("init", "log.csv", code=2)
    assert settings.read_text() == "# mine"


@pytest.mark.parametrize("content, cause", [("", "empty"), ("una frase\n", "no row of column"), ("a,b\n", "no rows")])
def test_no_draft_is_left_from_a_file_that_is_no_log(audit, content, cause):
    audit.write(content)
    assert cause in audit.equita("init", "log.csv", code=3)
    assert not (audit.folder / "equita.toml").exists()


@pytest.mark.parametrize(
    "key, value, content",
    [
        ("encoding", "cp850", "sesso;delibera\nForlì;1\n".encode("cp850")),
        ("delimiter", "^", "sesso^delibera\nForlì^1\n"),
        ("sheet", "B", workbook({name: [["sesso", "delibera"], [g, 1]] for name, g in (("A", "F"), ("B", "Forlì"))})),
    ],
    ids=["encoding", "delimiter", "sheet"],
)
def test_a_refusal_names_the_option_that_reads_the_file(audit, key, value, content):
    audit.write(content)
    assert f"--{key}" in audit.equita("init", "log.csv", code=3)
    audit.equita("init", "log.csv", f"--{key}", value)
    text = (audit.folder / "equita.toml").read_text("utf-8")
    assert tomllib.loads(text)["log"][key] == value and '["Forlì"]' in text


def test_a_wrong_option_is_a_usage_error(audit):
    audit.write(LOG)
    assert "--encoding: 'klingon' is not an encoding" in audit.equita("init", "log.csv", "--encoding=klingon", code=2)


def test_names_and_values_stay_text(audit):
    name, value = 'sesso "x"\\]\x7f {{ 1 }}', "F\n[report]\nlogo = 'x'"
    tables = draft(audit, pl.DataFrame({name: [value, "M"] * 2, "delibera": 1}))
    assert list(tables["attributes"]) == [name] and not tables["report"]


def test_a_column_of_ids_is_no_attribute_whatever_its_name(audit):
    tables = draft(audit, pl.DataFrame({"gruppo": [f"G{i}" for i in range(20)], "delibera": 1}))
    assert "attributes" not in tables


def test_a_draft_notes_how_the_file_writes_dates_and_blanks(audit):
    tables = draft(audit, "date,sex,score,hired\n04/03/2025,F,NA,1\n04/14/2025,M,640,0\n")
    assert (tables["log"]["time_format"], tables["log"]["missing"]) == ("%m/%d/%Y", ["NA"])
    assert tables["score"]["is_probability"] is False


EXAMPLES = sorted(files("equita.data").joinpath("examples").iterdir())
INVENTED = {"compas_screening_date": "2013-05-06", "sex": "Male", "age_cat": "25 - 45", "race": "Caucasian"}
INVENTED |= {"decile_score": "5", "c_charge_desc": '"Theft, petty"'}
EXAMPLE_LOGS = {
    "compas.toml": {
        "compas-scores-two-years.csv": f"{COMPAS_HEADER}\n"
        + ",".join(INVENTED.get(name, "1") for name in COMPAS_HEADER.split(","))
    },
    "lending.toml": {
        "pratiche/2023.csv": "pratica;data;modello;prodotto;pd;delibera;sesso;eta;area;reddito;cap\n"
        "A1;03/04/2023;v1;auto;0,04;accolta;M;41;Sud;28.000,00;00184\n",
        "esiti/2024.csv": "pratica;insolvenza;data_esito\nA1;no;03/04/2024\n",
    },
    "registry.toml": {
        "fidi/2024.csv": "pratica;cliente;data;delibera;area\nA1;00042;13/04/2024;accolta;Sud\n",
        "anagrafica/clienti.csv": f"ndg;codice_fiscale;nascita\n00042;{tax_code('ZZZYYY60A41Z404')};1960-01-01\n",
    },
    "overrides.toml": {
        "delibere.csv": "pratica;data;filiale;esito_modello;delibera;sesso\nA1;13/04/2024;Bari;rosso;accolta;F\n"
    },
    "stages.toml": {"selezione.csv": "candidatura;data;cv;prova;assunzione;genere\n1;13/04/2024;sì;superata;sì;F\n"},
    "amounts.toml": {
        "preventivi.csv": "preventivo;data;classe;premio;provincia_di_nascita\n1;13/04/2024;14;1.250 €;Napoli\n"
    },
    "like-cases.toml": {
        "domande.csv": "pratica;data;delibera;cittadinanza;reddito;rata;arretrati;contratto\n"
        "A1;13/04/2024;accolta;italiana;28.000,00;31%;;a termine\n"
    },
    "hiring.toml": {
        "candidature.xlsx": workbook(
            {
                "2024": [
                    ["Candidatura", "Data", "Posizione", "Punti", "Esito screening", "Genere", "Cittadinanza"],
                    [1, date(2024, 5, 6), "Analista", 71, "Colloquio", "F", "italiana"],
                ]
            }
        )
    },
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_runs_on_the_log_that_it_describes(audit, example):
    audit.write(example.read_bytes(), "equita.toml")
    for name, content in EXAMPLE_LOGS[example.name].items():
        audit.write(content, name)
    audit.run()
    cells = "SELECT DISTINCT n, selected, tp FROM group_counts WHERE grain = 'all'"
    decided = (1, int(audit.settings.outcome is not None)) if audit.settings.has_decision else (None, None)
    assert audit.sql(cells) == [(1, *decided)]
    assert not audit.sql("FROM groups WHERE group_name = 'non dichiarato'")
