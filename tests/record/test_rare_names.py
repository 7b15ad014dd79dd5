"""A name that few people bear could be a person's id: no report prints it, and no draft keeps it after erasure."""

import json
from dataclasses import replace
from datetime import date

import polars as pl
import pytest
from report.reading import Page
from support import Audit

from equita.pipeline.core.conclude import conclude
from equita.pipeline.core.measure import measure
from equita.pipeline.core.suppress import suppress
from equita.pipeline.core.suppress.signed_period import signed_periods
from equita.pipeline.progress import collecting_warnings
from equita.pipeline.runner.drafts import remove_drafts_naming
from equita.pipeline.runner.final_record import make_record, tables_from_json
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.json_file import write_json
from equita.schemas.counts import Counts
from equita.schemas.periods import Period
from equita.schemas.views.monitoring import ALERTS

IDS = ["ZZZYYY80A41H501K", "zeta@example.org", "90817263", "Zeno Zeni", "Zanzi"]
HEADER = "data,gruppo,area,prodotto,modello,canale,delibera\n"


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """Each of IDS in each column and in two quarters, and two small groups with ordinary names."""
    audit = Audit(tmp_path_factory.mktemp("swapped"))
    lines = ["2024-11-10,Sinti,Nord,auto,v1,web,1\n"] * 9 + ["2025-05-10,Sinti,Nord,auto,v1,web,1\n"]
    lines += ["2025-05-10,X,Nord,auto,v1,web,1\n"]
    for day in ("2025-02-10", "2025-05-10"):
        for group, area, yes in [("F", "Nord", 20), ("F", "Sud", 30), ("M", "Nord", 90), ("M", "Sud", 80)]:
            lines += [f"{day},{group},{area},auto,v1,web,{int(case < yes)}\n" for case in range(120)]
        for stray in IDS:
            cells = ["F", "Nord", "auto", "v1", "web"]
            lines += [",".join([day, *cells[:i], stray, *cells[i + 1 :], "1\n"]) for i in range(len(cells))]
    lines += [f"2025-05-10,{stray},Zuzzu,auto,v1,web,forse\n" for stray in IDS[1:]]
    audit.write(HEADER + "".join(lines))
    audit.configure(
        log={"time": "data", "segment": "prodotto", "model_version": "modello", "breakdown": ["canale"]},
        attributes={"gruppo": {"names": {"x": "non binario"}}, "area": {}},
        policy={"intersections": [["gruppo", "area"]]},
    )
    audit.run("--as-of", "2025-07-15")
    return audit


def printed(data):
    page = Page(data)
    return page.html.partition("<body>")[2] + write_json(data, page.findings)


@pytest.mark.parametrize("period", ["2025-Q2", "all"])
def test_no_stray_value_is_printed(swapped, period):
    everything = printed(report_data_of(swapped.settings, Period.parse(period)))
    assert [stray for stray in (*IDS, "Zuzzu") if stray in everything] == []


def test_a_small_group_is_named_if_the_settings_do_or_if_the_whole_log_has_enough_of_it(swapped):
    page = Page(report_data_of(swapped.settings, None))
    assert "«Sinti», «non binario» e 5 valori rari." in page.section("gruppi")
    assert "«5 gruppi riuniti»" in page.text  # of area, none of which has a name


def test_a_reference_an_alert_or_an_old_record_does_not_bring_a_name_back(swapped):
    published, spec = read_published(swapped.settings), swapped.settings.spec
    is_stray = (pl.col("group_name") == IDS[0]) | (pl.col("group_name") == f"{IDS[0]}+Nord")
    groups = published["groups"].with_columns(
        is_reference=pl.when(pl.col("attribute") == "area").then("is_reference").otherwise(is_stray)
    )
    alert = published["alerts"].row(0, named=True) | {"attribute": "gruppo", "group_name": IDS[3], "detail": IDS[3]}
    signed = {name: published[name].filter(grain="all") for name in ("group_counts", "criteria")}
    signed["group_counts"] = signed["group_counts"].with_columns(pl.col("group_name").replace("Sinti", "Zerbi"), n=3)
    changed = published | {"groups": groups, "alerts": ALERTS.frame([alert])}
    safe = suppress(
        conclude(changed, spec, Period.parse("2024-Q4"), date(2025, 7, 15)), signed_periods(signed, changed, spec)
    )
    everything = json.dumps({name: table.rows() for name, table in safe.tables.items()}, default=str)
    assert safe.restatements and not [stray for stray in (*IDS, "Zerbi") if stray in everything]
    named = suppress(conclude(published, replace(spec, hide_below=0), None, date(2025, 7, 15)))
    assert IDS[0] in named.tables["group_counts"]["group_name"]


def test_a_final_record_keeps_no_stray_value_and_restates_nothing(swapped):
    published, data = read_published(swapped.settings), report_data_of(swapped.settings, None)
    record = make_record(data, published, {}, [])
    assert [stray for stray in IDS if stray in record.model_dump_json()] == []
    rebuilt = measure(Counts.from_tables(tables_from_json(record.full_counts[0])), data.spec)["criteria"]
    verdicts = ["attribute", "criterion", "verdict"]
    assert sorted(rebuilt[verdicts].rows()) == sorted(data.decisions.tables["criteria"][verdicts].rows())
    assert (
        suppress(
            conclude(published, data.spec, None, data.as_of),
            signed_periods(tables_from_json(record.signed), published, data.spec),
        ).restatements
        == ()
    )


def test_erasing_deletes_the_drafts_that_name_the_id_and_no_others(audit):
    audit.configure()
    contents = {"2025-Q1": {"pools": [{"members": ["F", "p7"]}]}, "2025-Q2": {"tables": {"n": ["P7"]}}}
    contents["2024"] = {"tables": {"groups": [{"group_name": "P7+Sud"}]}}
    for period, content in contents.items():
        for suffix in ("pdf", "html", "json"):
            audit.write(json.dumps(content), f"out/reports/{period}/relazione.{suffix}")
    audit.write("l’ultima è «P7»", "out/reports/2024/relazione-bozza.html")
    audit.write("Da tenere.", "out/reports/2025-Q1/note.txt")
    (audit.workspace / "reports/2024/relazione.pdf").chmod(0o444)
    with collecting_warnings() as warnings:
        remove_drafts_naming(audit.settings, ["P7"])
    left = sorted(f"{path.parent.name}/{path.stem}" for path in audit.workspace.glob("reports/*/*"))
    assert left == ["2024/relazione"] * 3 + ["2025-Q1/note"] + ["2025-Q2/relazione"] * 3
    assert len(warnings) == 1 and "final report" in warnings[0]
