"""Final reports: never overwritten, verified against their records, and restated when data or policy change."""

import json
import shutil
from datetime import date, timedelta

import pytest
from record import old_records
from support import OUTCOME

from equita.pipeline.runner.final_record import RECORD_FORMAT, content_sha256, read_records
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of, write_report_to
from equita.schemas.periods import Period

pytestmark = pytest.mark.slow

DATED = {"log": {"id": "id", "time": "data"}, "outcome": OUTCOME}


def write_quarter(audit, month, name, flipped=0):
    rows = [
        f"{month}-{i},2025-{month:02}-10,{'ab'[i % 2]},{int(i % 3 > 0) ^ (i < flipped)},{int(i % 5 > 1)}\n"
        for i in range(240)
    ]
    audit.write("id,data,gruppo,delibera,esito\n" + "".join(rows), name)


@pytest.fixture
def signed(audit):
    write_quarter(audit, 2, "log1.csv")
    audit.configure(**DATED)
    audit.run("--as-of", "2025-04-15")
    audit.equita("report", "--final")
    return audit.workspace / "reports" / "2025-Q1"


def test_a_final_report_survives_later_drafts_and_later_finals(audit, signed):
    first = {path: path.read_bytes() for path in signed.glob("relazione.*")}
    write_quarter(audit, 2, "log2.csv", flipped=1)
    assert "relazione-bozza.pdf" in audit.equita("run", "--as-of", "2025-04-20")
    assert "relazione-2.pdf" in audit.equita("report", "--final")
    assert len(first) == 3
    assert {path: path.read_bytes() for path in first} == first
    for path in first:
        assert "final report 1" in audit.equita("verify", path)
    assert "final report 2" in audit.equita("verify", signed / "relazione-2.pdf")


def test_verify_refuses_drafts_changed_files_and_changed_records(audit, signed):
    audit.equita("report")
    assert "not a final report" in audit.equita("verify", signed / "relazione-bozza.pdf", code=1)
    audit.write((signed / "relazione.pdf").read_bytes() + b"\n", "copy.pdf")
    assert "not a final report" in audit.equita("verify", "copy.pdf", code=1)
    assert "cannot be read" in audit.equita("verify", "absent.pdf", code=1)

    (path,) = (audit.workspace / "records").iterdir()
    original = path.read_text()
    path.chmod(0o600)
    forgeries = {
        "counts do not have the hash": lambda r: r["shown_counts"][0]["group_counts"]["tp"].__setitem__(0, 1),
        "settings do not have the hash": lambda r: r["settings"]["policy"].update(tolerance=0.5),
        "gaps cannot be rebuilt": lambda r: r["shown_figures"][0]["gaps"]["gap"].__setitem__(0, 0.5),
        "criteria cannot be rebuilt": lambda r: r["shown_figures"][0]["criteria"]["verdict"].__setitem__(0, "within"),
        "newer version": lambda r: r.update(format=99),
        "is damaged": lambda r: r.pop("files"),
    }
    for message, forge in forgeries.items():
        record = json.loads(original)
        del record["record_sha256"]
        forge(record)
        path.write_text(json.dumps(record | {"record_sha256": content_sha256(record)}))
        assert message in audit.equita("verify", signed / "relazione.pdf", code=1)
    path.write_text(original.replace('"as_of": "2025-04-15"', '"as_of": "2025-04-16"'))
    assert "is damaged" in audit.equita("verify", signed / "relazione.pdf", code=1)


@pytest.mark.parametrize("version", range(1, RECORD_FORMAT + 1))
def test_a_record_of_every_format_is_verified_and_restated_from(audit, version):
    shutil.unpack_archive(old_records.kept_record(version), audit.folder)
    audit.write_tables(old_records.TABLES | {"b": (75, 25, 30, 270)})
    audit.configure(outcome=OUTCOME)
    assert "final report 1" in audit.equita("verify", old_records.REPORT)
    audit.run()
    record = report_data_of(audit.settings, None).record
    assert [(r.group_name, r.figure, r.was, r.now) for r in record.restatements] == [
        ("b", "tp", 70, 75),
        ("b", "fp", 30, 25),
    ]
    assert record.policy_changes == ()


def test_figures_as_of_a_future_day_cannot_be_made_final(audit):
    write_quarter(audit, 2, "log1.csv")
    audit.configure(**DATED)
    audit.run("--as-of", date.today() + timedelta(30))
    assert "in the future" in audit.equita("report", "--final", code=2)
    assert not (audit.workspace / "records").exists()


def test_restatements_give_no_figure_of_a_group_that_a_small_one_is_pooled_with(audit):
    write_quarter(audit, 2, "log1.csv")
    audit.write("id,data,gruppo,delibera,esito\nr1,2025-02-10,raro,1,1\n", "log0.csv")
    audit.configure(**DATED)
    audit.run("--as-of", "2025-04-15")
    audit.equita("report", "--final")
    write_quarter(audit, 2, "log2.csv", flipped=30)  # of a, pooled with raro, and of b, ten to no and five to yes
    write_quarter(audit, 5, "log3.csv")
    audit.run("--as-of", "2025-07-15")
    restated = {
        (r.group_name, r.figure, r.was, r.now) for r in report_data_of(audit.settings, None).record.restatements
    }
    assert {found for found in restated if found[1] == "selected"} == {
        ("gruppi riuniti", "selected", None, None),
        ("b", "selected", 80, 75),
    }


def test_the_next_report_lists_restated_figures_and_a_changed_policy_once(audit, signed):
    write_quarter(audit, 2, "log2.csv", flipped=1)  # one true negative of a becomes a false positive
    write_quarter(audit, 5, "log3.csv")
    audit.configure(**DATED, policy={"tolerance": 0.3})
    audit.run("--as-of", "2025-07-15")
    record = report_data_of(audit.settings, None).record
    assert {(r.period.name, r.group_name, r.figure, r.was, r.now) for r in record.restatements} == {
        ("2025-Q1", None, "demographic_parity", "inconclusive", "within"),
        ("2025-Q1", "gruppi riuniti", "few_cases", None, None),
    }
    assert [(change.key, change.was, change.now) for change in record.policy_changes] == [
        ("policy.tolerance", 0.05, 0.3)
    ]

    audit.equita("report", "--final")
    record = report_data_of(audit.settings, None).record
    assert (record.last_final, record.restatements, record.policy_changes) == (Period.parse("2025-Q2"), (), ())


def test_notes_survive_and_the_same_inputs_give_the_same_bytes(audit):
    write_quarter(audit, 2, "log1.csv")
    audit.configure(**DATED)
    folder = audit.workspace / "reports" / "2025-Q1"
    audit.write("Verificata la soglia <b>più</b> alta.", "out/reports/2025-Q1/note.txt")
    versions = []
    for _ in range(2):
        audit.equita("run", "--as-of", "2025-04-15")
        versions.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert versions[0] == versions[1]
    assert "Verificata la soglia &lt;b&gt;più".encode() in versions[1]["relazione.html"]


def test_error_rates_come_from_the_latest_mature_quarter(audit):
    for month in (2, 5, 8):
        write_quarter(audit, month, f"log{month}.csv")
    audit.configure(log=DATED["log"], outcome=OUTCOME | {"horizon_days": 180})
    audit.run("--as-of", "2025-09-29")
    data = report_data_of(audit.settings, None)
    assert (data.decisions.period.name, data.outcomes.period.name) == ("2025-Q2", "2025-Q1")
    states = dict(data.trend_windows.select(data.trend_windows["window_start"].dt.month(), "state").rows())
    assert [states[month] for month in (2, 3, 5)] == ["mature", "empty", "immature"] and max(states) == 6


def test_every_change_of_a_rule_since_a_released_record_is_listed(audit):
    shutil.unpack_archive(old_records.kept_record(1), audit.folder)
    audit.write("gruppo,eta,delibera,esito,quando,casi\na,30,1,1,2025-01-01,50\nb,50,0,0,2025-01-01,50\n")
    audit.configure(
        log={"missing": ["n.d."], "count": "casi"},
        outcome=OUTCOME | {"time": "quando", "caveat": "Solo parole."},
        attributes={"gruppo": {}, "eta": {"bands": [40]}},
    )
    audit.equita("run")
    draft = json.loads((audit.workspace / "reports/all/relazione-bozza.json").read_bytes())
    assert {change["key"]: (change["was"], change["now"]) for change in draft["policy_changes"]} == {
        "log.missing": ([], ["n.d."]),
        "log.count": (None, "casi"),
        "outcome.time": (None, "quando"),
        "attributes": (["gruppo"], ["eta", "gruppo"]),
        "attributes.eta.bands": (None, [40]),
    }

    audit.configure()
    (record,) = read_records(audit.settings)
    assert {change.key: (change.was, change.now) for change in record.policy_changes(audit.settings)} == {
        "outcome.column": ("esito", None),
        "outcome.yes_predicts": ("yes", None),
        "outcome.observed_for": ("all", None),
        "outcome.horizon_days": (0, None),
    }


def test_a_report_written_to_any_folder_needs_no_workspace_and_has_the_same_bytes(audit):
    write_quarter(audit, 2, "log1.csv")
    audit.configure(**DATED)
    audit.equita("run", "--as-of", "2025-04-15")
    expected = {path.name: path.read_bytes() for path in audit.workspace.rglob("relazione.*")}
    published = read_published(audit.settings)
    shutil.rmtree(audit.workspace)
    written = write_report_to(audit.folder / "altrove", audit.settings, published, None)
    assert {path.name: path.read_bytes() for path in written} == expected
    assert not audit.workspace.exists()
