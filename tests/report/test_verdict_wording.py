"""The chosen criterion's verdict in each branch: in full in the annex, and what page one keeps of it."""

import re
from dataclasses import replace
from itertools import cycle

import polars as pl
import pytest
from report.reading import EQUAL, UNEQUAL, Page, read, read_cells
from support import OUTCOME, SCORE

from equita.schemas.vocabulary import Reason, Verdict

pytestmark = pytest.mark.slow

ADVERSE = {"meaning": "segnalato", "yes_is": "adverse"}
PAID = "l’esito «rate pagate per un anno»"


def test_a_favourable_yes_counts_those_wrongly_refused(audit):
    page = read_cells(audit, UNEQUAL)
    assert "per la persona è favorevole" in page.overview and "Il divario supera la tolleranza." in page.overview
    assert f"Nel gruppo «A», su 100 casi con {PAID}, 70 hanno ricevuto un sì; nel gruppo «B», 50." in page.overview
    assert "non giustifica un divario" in page.section("opzioni")
    assert not re.search(r"\b[A-Z]{2,}\b", page.overview)
    assert f"Tra chi poi ha {PAID}, il gruppo «B» riceve la decisione «fido accordato» meno spesso" in page.first
    assert "«A»: 50% contro 70%." in page.first and "200\ndecisioni «fido accordato» in meno per «B»" in page.first
    assert "persone" not in page.first


def test_an_adverse_yes_counts_false_alarms(audit):
    page = read_cells(audit, UNEQUAL, decision=ADVERSE)
    assert "per la persona è sfavorevole" in page.overview
    assert f"«A», su 100 casi senza {PAID}, 30 hanno comunque subito" in page.overview and "600 su 2.000" in page.first
    assert f"Tra chi poi non ha {PAID}, il gruppo «A» riceve la decisione «segnalato» più spesso" in page.first
    assert "400\ndecisioni «segnalato» in più per «A» (2.000 casi)" in page.first


def test_where_yes_bets_on_no_outcome_the_positives_are_those_without_it(audit):
    defaults = OUTCOME | {"meaning": "insolvenza", "yes_predicts": "no"}
    page = read_cells(audit, UNEQUAL, "equal_opportunity", outcome=defaults)
    assert "«A», su 100 casi senza l’esito «insolvenza», 30 hanno ricevuto un sì" in page.overview
    assert "Un sì in un caso con l’esito «insolvenza»" in page.section("criteri")
    assert "Tra chi poi non ha l’esito «insolvenza», il gruppo «B»" in page.first


def test_predictive_value_is_given_by_the_outcome_that_was_recorded(audit):
    defaults = OUTCOME | {"meaning": "insolvenza", "yes_predicts": "no", "observed_for": "yes"}
    page = read_cells(audit, {"A": (100, 900, 0, 500), "B": (300, 700, 0, 500)}, "predictive_parity", outcome=defaults)
    assert "«B», su 100 casi che hanno ricevuto un sì, 30 hanno poi avuto l’esito «insolvenza»" in page.overview
    assert "non sono valutabili, perché l’esito si conosce solo per chi ha ricevuto un sì" in page.section("criteri")
    assert "il gruppo «B» ha l’esito «insolvenza» più spesso del gruppo «A»: 30% contro 10%" in page.first
    assert "200\nesiti «insolvenza» in più" in page.first and "300 su 1.000" in page.first


def test_within_names_the_group_it_does_not_cover_and_no_conflict(audit):
    page = read_cells(audit, EQUAL | {"C": (4, 2, 2, 4)})
    assert "è entro la tolleranza" in page.overview and "Il verdetto non copre 1 gruppo" in page.overview
    assert "Dai dati non risulta che la rinuncia sia necessaria" in page.section("opzioni")
    assert not re.search("(oltre|supera) la tolleranza", page.overview)
    assert "Nessun rilievo" in page.first and "Restano fuori gruppi con pochi casi" in page.first


def test_parity_by_refusing_everyone_is_said_to_be_so(audit):
    page = read_cells(audit, {"A": (0, 0, 500, 500), "B": (0, 0, 500, 500)}, "demographic_parity")
    assert "nessuno ha ricevuto un sì" in page.overview and "una delle due risposte non compare mai" in page.overview
    assert "Risultato non conclusivo" in page.first and "Tutti hanno avuto la stessa decisione" in page.first


def test_inconclusive_never_reads_as_a_pass(audit):
    page = read_cells(audit, {"A": (35, 15, 15, 35), "B": (35, 15, 15, 35)}, "demographic_parity")
    assert "non conclusivo" in page.overview and "servirebbero ancora circa" in page.overview
    assert "non considerare superata la verifica" in page.first and "entro la tolleranza" not in page.overview


def test_rare_yeses_are_given_per_thousand_and_as_a_ratio(audit):
    cells = {"A": (0, 300, 0, 9700), "B": (0, 100, 0, 9900)}
    page = read_cells(audit, cells, "demographic_parity", decision=ADVERSE, policy={"min_ratio": 0})
    assert "«A», su 1.000 casi, 30 hanno subito la decisione «segnalato»" in page.overview
    assert "è entro la tolleranza" in page.overview and "il tasso più alto è 3,0 volte l’altro" in page.overview


def test_head_counts_do_not_contradict_a_narrow_verdict(audit):
    cells = {"A": (554_000, 0, 0, 446_000), "B": (500_000, 0, 0, 500_000)}
    page = read_cells(audit, cells, "demographic_parity")  # per 100 it would be 55 against 50
    assert "supera la tolleranza" in page.overview and "«A», su 1.000 casi, 554 hanno" in page.overview
    assert "50,0% contro 55,4%" in page.first


def test_a_wide_gap_on_another_criterion_is_not_hidden_by_a_pass(audit):
    cells = {"A": (14_000, 6000, 2000, 2000), "B": (14_000, 6000, 10_000, 70_000)}
    page = read_cells(audit, cells, "predictive_parity")
    assert "è entro la tolleranza" in page.overview and "risulta oltre la tolleranza" in page.first
    assert page.findings.conclusion.wording == "beyond" and "Se accettare o correggere il divario" in page.first


def test_unequal_recording_of_one_true_rate_gives_its_tipping_point(audit):
    cells = {"A": (3150, 1850, 1350, 3650), "B": (1750, 3250, 750, 4250)}  # a true rate of 0.5, recorded at 0.9 and 0.5
    page = read_cells(audit, cells, "demographic_parity")
    assert "Il verdetto non dipende dall’esito." in page.overview
    assert "«A» e «B» l’esito avrebbe in realtà la stessa frequenza" in page.section("esito")
    assert "sempre nel primo e solo nel 56% dei casi nel secondo" in page.section("esito")


def test_a_gap_that_unequal_recording_would_erase_is_given_even_if_the_verdict_stays(audit):
    """The deciding pair leaves the reference out. A's FPR, (0.5 - 0.35/d) / (1 - 0.5/d), is B's 0.1 at d = 0.75."""
    cells, reference = UNEQUAL | {"C": (60, 20, 40, 80)}, {"gruppo": {"reference": "C"}}
    page = read_cells(audit, cells, decision=ADVERSE, attributes=reference)
    assert (
        "sparirebbe se l’esito fosse registrato sempre nel gruppo «B» e solo nel 75% dei casi nel gruppo «A»"
        in page.section("esito")
    )
    assert "la conclusione non cambierebbe" in page.section("esito")


def test_a_second_attribute_beyond_the_tolerance_gets_its_head_counts(audit):
    yeses = {("A", "F"): 500, ("A", "M"): 700, ("B", "F"): 200, ("B", "M"): 400}
    audit.write(
        "gruppo,sesso,delibera,casi\n"
        + "".join(f"{g},{s},1,{n}\n{g},{s},0,{1000 - n}\n" for (g, s), n in yeses.items())
    )
    audit.configure(log={"count": "casi"}, attributes={"sesso": {}, "gruppo": {}})
    page = read(audit)
    assert "Confronto per gruppo. Nel gruppo «A», su 100 casi, 60 hanno" in page.overview
    assert "del gruppo «M»: 35% contro 55%" in page.overview and "in meno per «F»." in page.first
    assert [(found.attribute, found.cases) for found in page.findings.conclusion.findings] == [
        ("gruppo", pytest.approx(600)),
        ("sesso", pytest.approx(400)),
    ]


def test_a_pass_carries_the_doubts_of_every_attribute(audit):
    yeses = {("A", "F"): 5100, ("A", "M"): 5100, ("B", "F"): 4900, ("B", "M"): 4900}
    rows = "".join(f"{g},{s},1,{n}\n{g},{s},0,{10_000 - n}\n" for (g, s), n in yeses.items())
    audit.write("gruppo,sesso,delibera,casi\n" + rows + "A,X,1,5\nA,X,0,5\n")
    audit.configure(log={"count": "casi"}, attributes={"sesso": {}, "gruppo": {}})
    page = read(audit)
    assert "è entro la tolleranza" in page.overview and "Confronto per gruppo" in page.overview
    assert "Restano fuori gruppi con pochi casi (sesso)" in page.first


def test_no_drift_in_the_yeses_does_not_vouch_for_errors_that_were_not_followed(full):
    checks = full.data.whole_log["monitor_checks"]
    followed = pl.col("check_name") != "outcome_drift"
    checks = checks.with_columns(tested=followed, obstacle=pl.when(~followed).then(pl.lit("too_few_cases")))
    page = Page(replace(full.data, whole_log=full.data.whole_log | {"monitor_checks": checks}))
    assert "solo la quota di sì, non gli errori" in page.section("tempo") and "non gli errori" not in full.section(
        "tempo"
    )


def test_missing_outcomes_that_could_overturn_the_verdict_are_stated(audit):
    rows = "".join(f"{g},1,1,7000\n{g},1,0,3000\n{g},1,,4000\n{g},0,0,9000\n" for g in "AB")
    audit.write("gruppo,delibera,esito,casi\n" + rows)
    audit.configure(log={"count": "casi"}, outcome=OUTCOME, policy={"criterion": "predictive_parity"})
    page = read(audit)
    assert "Gli esiti mancanti potrebbero cambiare il verdetto." in page.overview
    assert "da 50,0% a 78,6%" in page.section("esito")  # 7000 and 11000 of 14000
    assert "Gli esiti mancanti potrebbero cambiare il verdetto" in page.first


@pytest.mark.parametrize("criterion", ["equal_opportunity", "calibration"])
def test_with_no_outcome_sections_shrink_and_the_yeses_are_still_given(audit, criterion):
    audit.write("gruppo,delibera\n" + "A,1\nA,0\nB,1\nB,0\n" * 40)
    audit.configure(policy={"criterion": criterion})
    page = read(audit)
    assert "non valutabile" in page.overview and "Questo non vuol dire che un divario non ci sia" in page.overview
    assert "su 100 casi, 50" in page.overview and "Non si può dire se i divari crescono" in page.first
    assert len(page.section("esito").splitlines()) == 1


def test_one_group(audit):
    assert "non ci sono due gruppi da confrontare" in read_cells(audit, {"A": UNEQUAL["A"]}).overview


def test_two_groups_pooled_into_one_are_not_said_to_be_one(audit):
    page = read_cells(audit, {"A": UNEQUAL["A"], "B": (1, 1, 1, 0)})
    assert "sono troppo pochi" in page.overview and "non ci sono due gruppi" not in page.overview


def test_a_small_group_that_stands_apart_is_put_to_the_board(audit):
    page = read_cells(audit, EQUAL | {"C": (0, 0, 15, 14)}, "demographic_parity")
    assert "nel gruppo «C», nessuno" in page.overview and "far riesaminare i casi del gruppo piccolo" in page.first


def test_the_tipping_point_of_an_open_verdict_says_which_way_it_falls(audit):
    page = read_cells(audit, {"A": (70, 30, 30, 70), "B": (60, 30, 40, 70)})
    assert "non conclusivo" in page.overview and "La conclusione cambierebbe in peggio se" in page.section("esito")


def test_a_band_says_what_its_probability_is_of(audit):
    audit.write("gruppo,punteggio,delibera,esito,casi\nA,.15,1,1,150\nA,.15,1,0,850\nB,.15,1,1,400\nB,.15,1,0,600\n")
    score, outcome = SCORE | {"higher_means": "no"}, OUTCOME | {"yes_predicts": "no"}
    audit.configure(log={"count": "casi"}, score=score, outcome=outcome, policy={"criterion": "calibration"})
    assert "probabilità stimata di non avere l’esito tra l’80% e il 90%, 85 sono rimasti senza" in read(audit).overview


def test_a_log_of_three_people_shows_no_figure(audit):
    page = read_cells(audit, {"A": (1, 0, 0, 1), "B": (1, 0, 0, 0)})
    assert "non valutabile" in page.overview and "Cifre non mostrate" in page.section("gruppi")
    assert not re.search(r"\d su \d", page.text)


@pytest.mark.parametrize("score, band", [(0.45, "una probabilità stimata tra il 50% e il 60%"), (7, "punteggio 7")])
def test_calibration_names_its_band(audit, score, band):
    rows = f"A,{score},1,1,5500\nA,{score},1,0,4500\nB,{score},1,1,3000\nB,{score},1,0,7000\n"
    audit.write("gruppo,punteggio,delibera,esito,casi\n" + rows)
    scale = SCORE | {"is_probability": score < 1, "higher_means": "no"}
    audit.configure(log={"count": "casi"}, score=scale, outcome=OUTCOME, policy={"criterion": "calibration"})
    page = read(audit)
    assert f"«A», su 100 casi con {band}, 55 hanno poi avuto {PAID}" in page.overview
    assert "Raghavan (2017) riguarda il criterio scelto" in page.section("criteri")
    assert "Chouldechova (2017) riguarda" not in page.section("criteri")
    assert "A parità di punteggio, il gruppo «A» ha l’esito" in page.first


def test_refused_files_and_a_quarantine_that_falls_on_one_group(audit):
    audit.write("gruppo,delibera\n" + "A,1\nA,0\n" * 2000 + "B,1\nB,0\n" * 50 + "B,forse\n" * 20)
    audit.write("altro\n1\n", "log2.csv")
    audit.configure()
    page = read(audit, code=3)
    assert "1 file è stato rifiutato" in page.overview and "20 righe sono state scartate" in page.overview
    assert "il gruppo più colpito è «B»" in page.overview
    assert "risposta diversa da sì e no (20)" in page.section("righe")
    assert "file rifiutati (1), righe scartate (20, soprattutto in «B»)" in page.first


def test_one_bad_row_that_stands_for_many_people_is_on_page_one(audit):
    rows = "A,1,10\nA,0,10\nB,1,10\nB,0,10\n" * 50
    audit.write("gruppo,delibera,casi\n" + rows + "B,forse,90\n")
    audit.configure(log={"count": "casi"})
    assert "1 riga è stata scartata (90 casi)" in read(audit).overview


def test_rare_adverse_yeses_are_not_hidden_by_an_impact_ratio_near_one(audit):
    cells, seen = {"A": (0, 100, 0, 9900), "B": (0, 400, 0, 8600)}, OUTCOME | {"observed_for": "yes"}
    page = read_cells(audit, cells, decision=ADVERSE, outcome=seen)
    assert "non valutabile" in page.overview and "la quota più bassa è il 23% dell’altra" in page.first
    assert "«B» 0,97. Contando invece le decisioni sfavorevoli, la quota del gruppo «B» è 4,44 volte" in page.text


def test_immature_outcomes_in_an_unfinished_period(audit):
    audit.write("gruppo,data,delibera,esito\n" + "A,2025-11-03,1,1\nB,2025-11-04,0,0\n" * 60)
    audit.configure(
        log={"time": "data"}, outcome=OUTCOME | {"horizon_days": 365}, policy={"criterion": "equalized_odds"}
    )
    page = read(audit, "2025-Q4", "2025-11-20")
    assert "(non ancora concluso)" in page.first and "gli esiti non sono ancora maturi" in page.overview
    assert "Una deriva dei divari non è verificabile" in page.section("tempo")


@pytest.mark.parametrize("verdict", ["inconclusive", "not_assessable"])
def test_every_reason_has_its_words(full, verdict):
    reasons = cycle(Reason)
    criteria = full.data.outcomes.tables["criteria"]
    worded = criteria.with_columns(
        verdict=pl.lit(verdict), reason=pl.Series([next(reasons).value for _ in criteria.rows()])
    )
    outcomes = replace(full.data.outcomes, tables=full.data.outcomes.tables | {"criteria": worded})
    verdicts = tuple(replace(own, verdict=Verdict(verdict), reason=next(reasons)) for own in full.data.gaps.verdicts)
    data = replace(full.data, outcomes=outcomes, gaps=replace(full.data.gaps, verdicts=verdicts, others=()))
    assert "non considerare superata la verifica" in Page(data).section("delibera")


def test_a_group_that_vanishes_is_named_beside_a_pass(audit):
    rows = [
        f"2025-{month:02}-15,{group},{answer},{5 if group == 'D' else 9000}\n"
        for month, groups in ((8, "ABCD"), (11, "AB"))
        for group in groups
        for answer in (0, 1)
    ]
    audit.write("data,gruppo,delibera,casi\n" + "".join(rows))
    audit.configure(log={"time": "data", "count": "casi"})
    page = read(audit)
    assert "entro la tolleranza" in page.overview and "far accertare perché dal registro mancano gruppi" in page.first
    assert "non risulta alcuna decisione su «C», che compariva" in page.overview
    assert "gruppi scomparsi (1: «C»)" in page.first and page.findings.conclusion.wording == "reserved"


def test_the_large_group_that_stops_a_pass_is_named(audit):
    page = read_cells(audit, EQUAL | {"C": (0, 0, 500, 500)}, "predictive_parity")
    assert "per «C» il tasso non si può calcolare" in page.overview and "periodo più lungo" not in page.first


def test_a_group_lost_whole_in_one_row_of_counts_is_named(audit):
    audit.write("gruppo,delibera,casi\n" + "A,1,500\nA,0,500\nB,1,500\nB,0,500\n" * 20 + "C,respinta,700\n")
    audit.configure(log={"count": "casi"})
    assert (
        "1 riga è stata scartata (700 casi), a fronte di 80 conteggiate; il gruppo più colpito è «C»"
        in read(audit).overview
    )


@pytest.mark.parametrize("lost, named", [(5, False), (5000, True)])
def test_the_hardest_hit_group_is_judged_on_its_cases_in_the_whole_log(audit, lost, named):
    """C has 50,000 cases, all before the report's quarter."""
    rows = "2025-02-10,C,1,25000\n2025-02-10,C,0,25000\n" + "2025-11-10,A,1,2000\n2025-11-10,B,0,2000\n" * 300
    audit.write("data,gruppo,delibera,casi\n" + rows + f"2025-02-10,C,forse,{lost}\n")
    audit.configure(log={"time": "data", "count": "casi"})
    page = read(audit)
    assert ("il gruppo più colpito è «C»" in page.overview, "Dati esclusi" in page.overview) == (named, named)


@pytest.mark.parametrize("scored, opening", [("AB", "Non si può concludere"), ("A", "Manca un verdetto")])
def test_a_large_group_with_no_scores_is_named_when_it_blocks_calibration(audit, scored, opening):
    """D has no score either, but too few cases to block the verdict."""
    rows = "".join(f"{group},0.55,1,1,11000\n{group},0.55,1,0,9000\n" for group in scored)
    audit.write("gruppo,punteggio,delibera,esito,casi\n" + rows + "C,,1,1,500\nC,,1,0,500\nD,,1,1,25\nD,,1,0,25\n")
    audit.configure(log={"count": "casi"}, score=SCORE, outcome=OUTCOME, policy={"criterion": "calibration"})
    page = read(audit)
    assert (
        f"{opening} perché per «C» il tasso non si può calcolare" in page.overview
        and "sia il punteggio sia" in page.overview
    )
    assert "un gruppo numeroso resta fuori dal confronto" in page.first
