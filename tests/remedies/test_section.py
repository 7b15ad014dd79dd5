"""The text of the report's chapter on remedies and of its annex on individual fairness."""

import html
import re
import tomllib
from importlib.resources import files

import polars as pl
import pytest
from remedies.logs import applicants, calibrated_groups, mitigated, rates
from support import OUTCOME

from equita.pipeline.core.findings import find_all
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.html import write_html
from equita.schemas.views.remedies import Flaw, Remedy, RemedyObstacle

pytestmark = pytest.mark.slow


def sections(audit):
    """The text of the chapter and of the annex."""
    data = report_data_of(audit.settings, None)
    page = write_html(data, find_all(data))
    found = (re.search(rf'(?s)<(section|li) id="{name}">(.*?)</\1>', page)[2] for name in ("leve", "individui"))
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split()) for part in found]


def test_every_code_has_its_words():
    words = tomllib.loads(files("equita.templates").joinpath("words.toml").read_text("utf-8"))
    for codes, table in ((Remedy, "remedies"), (RemedyObstacle, "remedy_obstacles"), (Flaw, "flaws")):
        assert set(codes) <= set(words[table])


def test_the_full_section_carries_its_figures_and_its_warnings(audit):
    log = applicants(6000).rename({"cap": "<b>cap"})
    distance = {"features": {"reddito": {"weight": 0.25, "scale": 1000}, "<b>cap": {"weight": 0.1}}}
    mitigated(audit, log, log={"id": "pratica", "features": ["reddito", "patrimonio", "<b>cap"]}, individual=distance)
    remedies, individual = sections(audit)
    after = rates(audit, "thresholds", "demographic_parity")
    assert f"0 / −{after['A']['to_no']:.0f} +{after['B']['to_yes']:.0f} / 0" in remedies
    for words in ("non raccomanda nulla", "parere legale", "modello sostitutivo", "curve ROC", "«<b>cap»"):
        assert words in remedies
    assert "la distanza è una scelta" in individual
    assert "«reddito», 0,25 per ogni differenza di 1.000" in individual
    assert not re.search(r"\bP\d|None|nan\b", remedies + individual)


def test_individual_fairness_says_whether_it_follows_a_group_and_what_to_do(audit):
    def told(handicap, weight):
        log = applicants(3000).with_columns(punteggio=0.3 + pl.col("reddito").rank() / 7500)
        log = log.with_columns(pl.col("punteggio") - handicap * (pl.col("gruppo") == "B"))
        distance = {"features": {"reddito": {"weight": weight, "scale": 1}}}
        mitigated(audit, log, log={"features": ["reddito"]}, individual=distance)
        return sections(audit)[1]

    assert "In nessun attributo" in (alike := told(0, 0.001)) and "correggere la distanza" in alike
    assert "l’incoerenza segue il gruppo" in (apart := told(0.25, 1)) and "Da fare: riesaminare per prime" in apart


def test_what_is_missing_takes_one_line(audit):
    hidden = OUTCOME | {"observed_for": "yes"}
    mitigated(audit, applicants(200), outcome=hidden, score=None, decision={"column": "esito"})
    remedies, individual = sections(audit)
    assert "non si può stimare, perché l’esito si conosce solo per una delle due decisioni" in remedies
    assert "non indicano le variabili" in remedies
    assert "Non è stata valutata" in individual
    audit.configure(decision={"column": "esito"})
    audit.run()
    assert "equita mitigate non è stato eseguito" in sections(audit)[0]


def test_estimates_that_fill_in_missing_outcomes_say_so(audit):
    log = calibrated_groups(1500, (("A", 3, 3), ("B", 2, 4)))
    mitigated(audit, log.with_columns(pl.when(pl.int_range(pl.len()) % 10 > 0).then("esito").alias("esito")))
    assert "Gli esiti mancanti sono stimati" in sections(audit)[0]


def test_a_pooled_group_shows_no_figure(audit):
    """Three cases are pooled with the next smallest group, whose remedies must then be withheld too."""
    log = calibrated_groups(1500, (("A", 3, 3), ("B", 3, 3)))
    others = pl.concat([calibrated_groups(901, (("Medio", 2, 4),)), calibrated_groups(3, (("Raro", 2, 4),))])
    mitigated(audit, pl.concat([log, others]))
    assert set(rates(audit, "none")) == {"A", "B", "Medio"}
    remedies, _ = sections(audit)
    assert "riservato" in remedies
    assert not re.search("Medio|Raro", remedies)
