"""`equita overview`: the order of the systems, what it states of each, and figures that are stale or missing."""

import json
import re
from datetime import date

import pytest
from pypdf import PdfReader
from report.reading import proofread, text_of
from support import OUTCOME, Audit

pytestmark = pytest.mark.slow


def system(audit, name, yeses, *arguments):
    """A system that says yes to so many of 1,000 women, and to 500 of 1,000 men."""
    own = Audit(audit.folder / name.split()[0])
    own.write(f"gruppo,delibera,n\nF,1,{yeses}\nF,0,{1000 - yeses}\nM,1,500\nM,0,500\n")
    own.configure(system={"name": name}, log={"count": "n"})
    own.run(*arguments)
    return own


def test_systems_come_most_serious_first_and_none_passes_for_sound_without_figures(audit):
    system(audit, "Sano", 500)
    system(audit, "Lieve", 380)
    grave = system(audit, "Grave <b>&", 200)
    grave.equita("incidents", "assign", 1, "--owner", "Ufficio <i>rischi", "--due", "2099-01-31")
    system(audit, "Vecchio", 500, "--as-of", "2020-01-01")
    system(audit, "Mutato", 500).configure(system={"name": "Mutato"}, log={"count": "n"}, policy={"tolerance": 0.01})
    Audit(audit.folder / "Nuovo").configure(system={"name": "Nuovo"})
    names = ["Sano", "Vecchio", "Mutato", "Nuovo", "Lieve", "Grave", "Grave"]
    said = audit.equita("overview", *(f"{name}/equita.toml" for name in names), "--out", "insieme")

    page = (audit.folder / "insieme/panoramica.html").read_text()
    blocks = {
        name: (tone, rest) for tone, name, rest in re.findall(r'audited (\w+)">\n<h2>(\w+)(.*?)</sec', page, re.S)
    }
    assert list(blocks) == ["Grave", "Lieve", "Vecchio", "Mutato", "Nuovo", "Sano"]
    assert [name for name, (tone, _) in blocks.items() if tone == "within"] == ["Sano"]
    (finding,) = json.loads((grave.workspace / "run.json").read_text())["findings"]
    assert f"<b>{finding['cases']:.0f} " in blocks["Grave"][1] and finding["cases"] == pytest.approx(500 - 200)
    for words in ("&lt;b&gt;&amp;", "Ufficio &lt;i&gt;rischi", "31 gennaio 2099", "Criterio sacrificato"):
        assert words in blocks["Grave"][1].replace("\xa0", " ")
    age = (grave.settings.today() - date(2020, 1, 1)).days
    assert f"risalgono a {age:,}\xa0giorni fa".replace(",", ".") in blocks["Vecchio"][1]
    assert "Cifre non aggiornate" in blocks["Vecchio"][1] and "Vecchio is listed as stale" in said
    for name in ("Mutato", "Nuovo"):
        assert "Cifre mancanti" in blocks[name][1] and f"{name} is listed with no figures" in said
    assert len(PdfReader(audit.folder / "insieme/panoramica.pdf").pages) == 1


def test_no_open_incident_is_lost_and_a_due_date_is_held_against_today(audit):
    rows = [f"2020-{month:02}-10,{group},1,{yes}\n2020-{month:02}-10,{group},0,{1000 - yes}\n"
            for month in range(1, 7) for group, yes in (("F", 500 if month < 4 else 100), ("M", 500))]  # fmt: skip
    audit.write("giorno,gruppo,delibera,n\n" + "".join(rows))
    audit.configure(log={"count": "n", "time": "giorno"})
    audit.run("--as-of", "2020-06-30")
    (first,), *_ = numbers = audit.sql("SELECT id FROM incidents WHERE status = 'open'")
    audit.equita("incidents", "assign", first, "--owner", "Rischi", "--due", "2020-09-30")
    for period, words in (("2020-Q1", "Nessun rilievo"), ("2019-Q1", "Cifre mancanti")):
        audit.equita("overview", "equita.toml", "--out", "insieme", "--period", period)
        page = (audit.folder / "insieme/panoramica.html").read_text().replace("\xa0", " ")
        assert words in page and "Rischi, termine scaduto il 30 settembre 2020" in page
        assert all(f"n.&nbsp;{number}," in page for (number,) in numbers)


def test_a_verdict_on_an_earlier_period_and_an_unfinished_period_say_so(audit):
    cells = [f"{group},{yes},{outcome},5000" for group in "FM" for yes in (0, 1) for outcome in (0, 1)]
    rows = [f"2020-{month}-10,{cell}\n" for month in ("02", "05") for cell in cells]
    audit.write("giorno,gruppo,delibera,esito,n\n" + "".join(rows))
    policy, outcome = {"criterion": "equalized_odds"}, OUTCOME | {"horizon_days": 60}
    audit.configure(log={"count": "n", "time": "giorno"}, outcome=outcome, policy=policy)
    audit.run("--as-of", "2020-05-31")
    audit.equita("overview", "equita.toml", "--out", "insieme", "--period", "2020-Q2")
    text = text_of((audit.folder / "insieme/panoramica.html").read_text())
    assert "2° trimestre 2020 (non ancora concluso)" in text
    assert "sulle decisioni del 1° trimestre 2020 è entro la tolleranza" in text


def test_two_problems_on_one_group_read_apart_and_every_sentence_is_whole(audit):
    cells = [(group, level, answer) for group in "FM" for level in "ab" for answer in (0, 1)]
    rows = [
        f"{group},{level},{answer},{500 + 100 * (group == 'F') + step},{30 if (group, answer) == ('F', 1) else 60}\n"
        for group, level, answer in cells
        for step in range(5)
    ]
    audit.write("gruppo,classe,delibera,premio,n\n" + "".join(rows))
    premium = {"higher_is": "adverse", "tolerance": 20, "unit": "€", "compare": "within_segments"}
    audit.configure(log={"count": "n", "segment": "classe"}, amounts={"premio": premium})
    audit.run()
    audit.equita("overview", "equita.toml", "--out", "insieme")
    proofread(page := (audit.folder / "insieme/panoramica.html").read_text())
    assert "«F», nella quota di sì;" in text_of(page) and "«F», nell’importo «premio»;" in text_of(page)


def test_a_wrong_path_is_refused(audit):
    assert "does not exist" in audit.equita("overview", "altro.toml", "--out", "insieme", code=2)
    assert not (audit.folder / "insieme").exists()


def test_each_system_links_to_its_report(audit):
    audit.write_tables({"a": (30, 20, 20, 30), "b": (30, 20, 20, 30)})
    audit.configure(system={"workspace": "mutui #1"})
    audit.run()
    audit.write("", "mutui #1/reports/all/relazione.html")
    audit.equita("overview", "equita.toml", "--out", "insieme")
    assert 'href="../mutui%20%231/reports/all/relazione.html"' in (audit.folder / "insieme/panoramica.html").read_text()
