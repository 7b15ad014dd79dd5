"""The ranked findings, and the pages that tell them to the board. `Page` also counts page one's words."""

import io
import json
import re
from dataclasses import replace
from datetime import date

import pytest
from pypdf import PdfReader
from report.reading import MOVED, UNEQUAL, Page, alert_views, read, read_cells, republished, with_alerts
from support import OUTCOME, Audit

from equita.pipeline.runner.reporting import report_data_of
from equita.reports.english.findings import finding_in_words
from equita.reports.json_file import write_json
from equita.reports.pdf import write_pdf
from equita.schemas.report_data import PolicyChange, ReportHistory
from equita.schemas.views import PUBLISHED

LOW_RATES = {"A": (150, 150, 100, 9600), "B": (50, 50, 33, 9867)}
PHRASES = {"cases": "domande", "yeses": "domande accolte", "gets_yes": "ottiene il fido", "has_outcome": "paga le rate"}


@pytest.fixture(scope="module")
def growing(tmp_path_factory):
    """Those accepted pay alike everywhere, while in Est ever fewer are accepted: 1,500 of 2,000, less 50 a month."""
    audit, rows = Audit(tmp_path_factory.mktemp("growing")), ["data,gruppo,delibera,esito,casi"]
    for month in range(24):
        for group, yes in (("Ovest", 1500), ("Est", 1500 - 50 * max(month - 11, 0))):
            case = f"{2024 + month // 12}-{month % 12 + 1:02}-15,{group}"
            rows += [f"{case},1,1,{yes * 4 // 5}", f"{case},1,0,{yes // 5}", f"{case},0,,{2000 - yes}"]
    audit.write("\n".join(rows))
    audit.configure(
        log={"time": "data", "count": "casi"},
        outcome=OUTCOME | {"observed_for": "yes"},
        attributes={"gruppo": {"reference": "Ovest"}},
        policy={"criterion": "predictive_parity"},
        report=PHRASES,
    )
    said = audit.run("--as-of", "2025-12-31")
    return said, json.loads((audit.workspace / "run.json").read_text()), Page(report_data_of(audit.settings, None))


def test_a_growing_gap_leads_though_the_chosen_criterion_holds(growing):
    *_, page = growing
    assert page.findings.summary.lead.verdict == "within" and len(page.findings.conclusion.findings) == 1
    assert (
        "Il gruppo «Est» ottiene il fido meno spesso del gruppo «Ovest»: 48% contro 75%. Il divario è cresciuto"
        in page.first
    )
    assert "1.650\ndomande accolte in meno per «Est» (6.000 domande)" in page.first  # 500 + 550 + 600
    assert "entro la tolleranza per gruppo" in page.first and "Non vede chi riceve un no" in page.first
    assert "rilevabile da qui</text>" in page.html and 'href="#rilievo-1"' in page.html
    assert "non un conteggio di decisioni sbagliate" in page.section("rilievo-1")
    assert re.findall(r"(?m)^(.*?) \|", page.section("opzioni"))[1:] == [
        "Non intervenire",
        "Far accertare le cause",
        "Correggere il divario",
    ]


def test_the_terminal_and_run_json_tell_the_reports_findings_when_none_is_written(growing):
    said, summary, page = growing
    assert "by gruppo, over the whole log: within" in said and "by gruppo, in 2025-Q4: within" in said
    assert (
        "1. drift by gruppo, in 2025-Q4: selection_rate is 47.5% for Est against 75.0% for Ovest, about 1,650" in said
    )
    assert summary["findings"] == json.loads(write_json(page.data, page.findings))["findings"]
    assert summary["period_verdicts"] == {"gruppo": {"verdict": "within", "period": "2025-Q4"}}


def test_without_its_alert_the_gap_is_still_a_finding_of_the_last_rank(growing):
    (finding,) = republished(growing[2].data, **alert_views([])).findings.conclusion.findings
    assert (finding.rank, finding.criterion, finding.group, finding.direction) == (
        3,
        "demographic_parity",
        "Est",
        "lower",
    )


@pytest.mark.parametrize("before, movement", [(-0.1, "widening"), (-0.4, "narrowing"), (0.2, "reversed")])
def test_a_drift_is_said_to_grow_only_if_it_has(growing, before, movement):
    alert = MOVED | {"kind": "drift", "attribute": "gruppo", "group_name": "Est", "reference": "Ovest"}
    page = with_alerts(growing[2].data, [alert | {"gap_before": before}])
    assert page.findings.conclusion.findings[0].movement == movement and ("è cresciuto" in page.first) == (
        movement == "widening"
    )


def test_a_loop_outranks_the_chosen_criterion_and_takes_in_its_other_measures(full):
    loop = MOVED | {"kind": "feedback_loop", "attribute": "area", "group_name": "Sud", "reference": "Nord"}
    (finding,) = republished(full.data, **alert_views([loop])).findings.conclusion.findings
    assert (finding.kind, finding.rank, finding.incidents) == ("loop", 1, (1,))
    assert "equalized_odds" in {other.criterion for other in finding.related}


@pytest.mark.parametrize("men, pair, alone", [(5000, "non dichiarato", True), (3500, "M", False)])
def test_a_gap_that_only_the_undeclared_make_says_so(audit, men, pair, alone):
    yeses = {"F": 5100, "M": men, "": 1000}
    audit.write("gruppo,delibera,casi\n" + "".join(f"{g},1,{n}\n{g},0,{10_000 - n}\n" for g, n in yeses.items()))
    audit.configure(log={"count": "casi"})
    page = read(audit)
    assert page.findings.conclusion.findings[0].group == pair
    assert ("tra i gruppi dichiarati il divario è di 1,0 punti (entro la tolleranza)" in page.first) == alone


def test_a_finding_that_the_ratio_alone_makes_says_so_everywhere(audit):
    page = read_cells(audit, LOW_RATES, "demographic_parity", policy={"min_ratio": 0.8})
    assert "Il rapporto tra le quote è sotto il minimo" in page.first and "punti" not in page.first
    assert all("è il 33% dell’altra" in page.section(name) for name in ("sintesi", "rilievo-1"))
    assert "decide il rapporto: 33%" in page.overview
    assert "decided by the ratio of the rates, 0.333" in finding_in_words(
        page.findings.conclusion.findings[0].as_json()
    )


def test_a_third_as_often_is_a_finding(audit):
    page = read_cells(audit, LOW_RATES, "demographic_parity")
    assert "1,0% contro 3,0%" in page.first and "è il 33% dell’altra; il minimo è il 50%" in page.first


def test_two_thirds_as_often_is_a_caution_that_names_the_groups(audit):
    page = read_cells(audit, {"A": (600, 600, 400, 38400), "B": (400, 400, 268, 38932)}, "demographic_parity")
    assert page.findings.conclusion.standing == "within"
    assert re.search("più alta dell’altra. Il gruppo «B» .* del gruppo «A»: 2,0% contro 3,0%", page.first)


@pytest.mark.parametrize("fewer, policy, told", [(720, {}, True), (850, {}, False), (720, {"min_ratio": 0.6}, False)])
def test_shares_of_yes_under_four_fifths_are_a_caution_unless_a_minimum_is_set(audit, fewer, policy, told):
    cells = {"A": (500, 500, 0, 9000), "B": (fewer // 2, fewer // 2, 0, 10_000 - fewer)}
    page = read_cells(audit, cells, "demographic_parity", policy=policy)
    assert page.findings.summary.lead.verdict == "within" and ("più alta dell’altra" in page.first) == told


@pytest.mark.parametrize("group, worded", [("sì", "«gruppo: sì»"), ("2", "«gruppo: 2»"), ("Sud", "«Sud»")])
def test_a_group_named_by_a_code_is_given_with_its_attribute(audit, group, worded):
    page = read_cells(audit, {"no": (600, 600, 400, 400), group: (200, 200, 300, 300)}, "demographic_parity")
    assert f"Il gruppo {worded} riceve" in page.first


def test_an_open_level_alert_is_told_in_a_period_with_no_finding(audit):
    page = read_cells(audit, dict.fromkeys("AB", (4000, 1000, 1000, 4000)))
    level = {"kind": "level", "attribute": "gruppo", "group_name": "B", "reference": "A", "metric": "fpr"}
    level |= {"criterion": "equalized_odds", "gap_after": 0.2, "tolerance": 0.05}
    page = with_alerts(page.data, [level])
    assert "Un divario ha superato la tolleranza, e la sua segnalazione resta aperta" in page.first
    assert not page.findings.conclusion.findings and "la verifica resta aperta" in page.first


def test_adverse_yeses_that_fail_more_often_are_counted_as_false_alarms(audit):
    cells = {"A": (1200, 800, 500, 2500), "B": (800, 1200, 500, 2500)}
    page = read_cells(audit, cells, "predictive_parity", decision={"yes_is": "adverse"})
    assert "400\nfalsi allarmi in più per «B» (2.000 casi)" in page.first and "che pesa su «B»" in page.first
    assert "su 100 casi" in page.overview


@pytest.mark.slow
def test_the_longest_page_one_fits_at_normal_size_and_the_board_gets_five_pages(audit):
    """Four findings, long names and texts, and every caution on the data that can be had at once."""
    long = "Cittadini non comunitari con permesso di soggiorno di lungo periodo rilasciato in Italia "
    columns, rows = "abcd", ["data,a,b,c,d,delibera,esito,casi"]
    for cell in range(6**2 * 4):
        groups = cell % 6, cell // 6 % 6, cell // 36 % 2, cell // 72
        case, hits = (
            "2025-11-15," + ",".join(f"{long}{group}" for group in groups),
            950 - 60 * sum(groups),
        )
        rows += [f"{case},1,1,{hits}", f"{case},0,1,{1000 - hits}", f"{case},1,0,200", f"{case},0,0,800"]
    audit.write("\n".join([*rows, *[f"2025-11-15,{long}0,,,,forse,1,900"] * 12]))
    audit.write("altro\n1\n", "log2.csv")
    audit.configure(
        system={"name": long * 3},
        log={"time": "data", "count": "casi"},
        decision={"meaning": long},
        outcome=OUTCOME | {"meaning": long, "stands_for": long, "caveat": long * 9},
        attributes={name: {"label": long + name} for name in columns},
        policy={"criterion": "equalized_odds", "decided_by": long, "rationale": long * 9},
        report={"organisation": long * 2},
    )
    data = read(audit, code=3).data
    warnings = PUBLISHED["data_warnings"].frame([{"kind": "day_order"}])
    record = ReportHistory(
        False, data.decisions.period, date(2025, 10, 1), (), (PolicyChange("policy.min_cases", 20, 30),)
    )
    data = replace(data, record=record, whole_log=data.whole_log | {"data_warnings": warnings})
    page = with_alerts(data, [{"kind": "no_data"}, {"kind": "data_quality", "metric": "volume"}])
    board = page.html[: page.html.index("</section>", page.html.index('<section id="delibera"'))]
    pdf = PdfReader(io.BytesIO(write_pdf(board, {}, data.as_of)))
    sizes = {}
    text = pdf.pages[0].extract_text(
        visitor_text=lambda words, cm, tm, _, size: sizes.update({words.strip(): size * abs(cm[0] * tm[0])})
    )
    assert len(page.findings.conclusion.findings) > 3 and len(pdf.pages) == 5
    assert re.search(r"(?s)(Se correggere.*){3}", text) and sizes["Criterio scelto"] == pytest.approx(10, abs=0.01)


def test_two_long_names_stay_apart(audit):
    name = "Cittadini di paesi terzi con un permesso di {} durata, rilasciato dalla questura"
    page = read_cells(
        audit, {name.format("lunga"): (700, 0, 0, 300), name.format("breve"): (300, 0, 0, 700)}, "demographic_parity"
    )
    assert re.search("Il gruppo «Cittadini di…breve.*» .* del gruppo «Cittadini di…lunga", page.first)


def test_groups_that_the_settings_name_are_part_of_the_sentence(audit):
    names = {"gruppo": {"names": {"A": "uomini", "B": "donne"}}}
    page = read_cells(audit, UNEQUAL, "demographic_parity", attributes=names, report={"gets_yes": "ottiene il fido"})
    assert "Ottiene il fido il 20% delle donne, contro il 50% degli uomini." in page.first
    assert "in meno per le donne (4.000 casi), rispetto alla quota degli uomini." in page.first
    assert "gruppo «" not in page.first + page.section("rilievo-1")


def test_a_gap_of_a_group_that_has_gone_is_told_as_past(audit):
    rows = [
        f"2025-{month:02}-15,{group},1,{yeses}\n2025-{month:02}-15,{group},0,{1000 - yeses}\n"
        for month in range(1, 13)
        for group, yeses in (("A", 600), ("B", 600), ("C", 300))
        if group != "C" or month < 6
    ]
    audit.write("data,gruppo,delibera,casi\n" + "".join(rows))
    audit.configure(log={"time": "data", "count": "casi"})
    page = read(audit)
    assert "Riguarda mesi passati: nel periodo non ci sono casi del gruppo «C»." in page.first
    assert "Se far riesaminare i casi colpiti" in page.first
