"""The options put to the board: those that do not use the group come first, and harm is said before all else."""

import numpy as np
import polars as pl
import pytest
from remedies.logs import applicants, calibrated_groups, mitigated, rates
from report.reading import Page

from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.schemas.views.remedies import REMEDY_CHANGES


def test_an_option_that_cuts_the_harmed_groups_yeses_says_so_first(audit):
    """B's yeses are borne out less often, and thresholds mend that by refusing more of B."""
    log = calibrated_groups(8000, (("A", 3, 3), ("B", 3, 3)))
    chance = pl.col("punteggio") - 0.15 * (pl.col("gruppo") == "B")
    log = log.with_columns(esito=(chance > pl.Series(np.random.default_rng(1).random(log.height))) * 1)
    mitigated(audit, log, policy={"criterion": "predictive_parity"})
    before, after = (
        rates(audit, *rule)["B"]["selection_rate"] for rule in (["none"], ["thresholds", "predictive_parity"])
    )
    assert after < before / 1.5
    page = Page(report_data_of(audit.settings, None))
    shares = f"«B» (quota di sì dal {before:.0%} al {after:.0%})"
    assert f"| Danneggia chi è già penalizzato: {shares}" in page.section("opzioni")
    assert "Nessun intervento provato riduce nettamente il divario senza usare il gruppo" in page.section("opzioni")
    assert "Un’opzione simulata danneggia proprio «B»" in page.first
    assert "miglior" not in page.first + page.section("opzioni")


def test_halving_a_rare_yes_is_a_loss_though_it_is_under_a_point(audit):
    log = calibrated_groups(30_000, (("A", 2, 9), ("B", 2, 12))).with_columns(pl.col("punteggio").round(4))
    mitigated(audit, log, outcome=None)
    before, after = rates(audit, "none")["A"], rates(audit, "thresholds")["A"]
    assert 0 < before["selection_rate"] - after["selection_rate"] < 0.01 and after["effect"] == "worse"


def test_results_stored_before_changes_were_measured_still_give_options(audit):
    log = calibrated_groups(2000).with_columns(sesso=pl.int_range(pl.len()) % 2)
    mitigated(audit, log, attributes={"gruppo": {}, "sesso": {}})
    published = read_published(audit.settings) | {"remedy_changes": REMEDY_CHANGES.frame()}
    options = Page(report_data_of(audit.settings, None, published=published)).section("opzioni")
    assert "Il divario scende" in options and "Non è stato verificato se allargano" in options


@pytest.mark.slow
def test_a_gap_between_like_cases_gets_the_options_for_the_raw_gap_named_as_that(audit):
    policy = {"criterion": "conditional_parity", "adjust_for": ["reddito"]}
    mitigated(audit, applicants(6000), policy=policy, log={"features": ["reddito", "patrimonio"]})
    page = Page(report_data_of(audit.settings, None))
    assert page.findings.board.main[0].finding.criterion == "conditional_parity"
    assert "Il divario grezzo scende" in page.section("opzioni") and "riduce il divario grezzo" in page.first
