"""[people]: the registry loads as any file does, gives cases their groups, and obeys erasure and retention."""

import gzip
from contextlib import nullcontext
from datetime import date

import polars as pl
import pytest
from read.reading import parquet
from store import nightly, old_stores
from store.nightly import AS_OF, night, stored, workspace_bytes
from support import OUTCOME, tax_code

from equita.pipeline import audit as audit_frame
from equita.pipeline.core.conclude import conclude
from equita.pipeline.core.measure import measure
from equita.pipeline.core.suppress import suppress
from equita.pipeline.core.suppress.signed_period import signed_periods
from equita.pipeline.progress import collecting_warnings
from equita.pipeline.runner.figures import Stopwatch, compute
from equita.pipeline.store import load_files, open_memory_store, open_store
from equita.pipeline.store.load.unloading import choose_loads, unload_loads
from equita.pipeline.store.privacy.erasure import erase_people, lift_erasures, other_spellings
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.settings_table import POLICY

LOG = {"id": "id", "person": "cliente", "time": "data", "max_rejected": 0.9}
PEOPLE = {"files": ["anagrafica*"], "key": "ndg", "columns": ["gruppo", "nato"]}
AGE = {"from": "nato", "derive": "age", "bands": [35]}
NOBODY = "non dichiarato"


@pytest.fixture
def store(monkeypatch):
    """One store for all the nights of a test, in memory, which is much quicker than a file."""
    with open_memory_store() as store:
        monkeypatch.setattr(nightly, "open_store", lambda _: nullcontext(store))
        yield store


def configure(audit, log=(), **tables):
    audit.configure(log=LOG | dict(log), **{"people": PEOPLE, "attributes": {"gruppo": {}, "eta": AGE}} | tables)


def write_log(audit, *rows, name="log.csv"):
    audit.write("\n".join(["id,cliente,data,delibera", *rows]), name)


def write_people(audit, *rows, name="anagrafica.csv"):
    audit.write("\n".join(["ndg;gruppo;nato", *rows]), name)


def matches(done):
    return {
        row[0]: row[1:] for row in done.counts.registry_matches.filter(grain="all")["decision", "n", "matched"].rows()
    }


def test_the_latest_row_holds_conflicts_are_quarantined_and_a_file_can_be_unloaded(audit, store):
    configure(audit, attributes={"gruppo": {"reference": "M"}, "eta": AGE | {"reference": "<35"}})
    write_log(audit, "1,1,2025-06-14,1", "2,1,2025-06-15,0", "3,2,2025-06-15,1", "4,3,2025-06-15,0", "5,,2025-06-15,0")
    assert night(audit).by_group() == {NOBODY: (5, 2)}
    write_people(
        audit, "1;F;15/06/1990", "1;f;1990-06-15", "2;M;01/01/2026", "3;F;01/01/1960", "3;M;01/01/1960", "9;M;"
    )
    done = night(audit)
    assert done.by_group() == {"F": (2, 1), "M": (1, 1), NOBODY: (2, 0)}
    assert done.by_group("n", attribute="eta") == {"<35": 1, ">=35": 1, NOBODY: 3}
    assert done.tables["data_warnings"].filter(kind="not_derived")["attribute", "rows"].rows() == [("eta", 1)]
    assert done.quarantined == {("F", "conflicting_id"): 1, ("M", "conflicting_id"): 1}
    assert [done.reconciled("people")[step] for step in ("received", "duplicate", "unmatched", "counted")] == [
        6,
        1,
        1,
        2,
    ]
    assert matches(done) == {"yes": (2, 2), "no": (3, 1)}

    later = pl.DataFrame({"ndg": [1, 3], "gruppo": ["M", "F"], "nato": [date(1990, 6, 15), date(1960, 1, 1)]})
    audit.write(parquet(later), "anagrafica-2.parquet")
    mended = night(audit)
    assert mended.by_group() == {"M": (3, 2), "F": (1, 0), NOBODY: (1, 0)} and not mended.quarantined
    unload_loads(store, audit.settings, choose_loads(store, audit.settings, "anagrafica-2.parquet"))
    undone = night(audit)
    assert (undone.by_group(), undone.quarantined) == (done.by_group(), done.quarantined)


def test_without_case_ids_the_registry_is_still_merged_by_key_and_read_anew(audit, store):
    people = PEOPLE | {"delimiter": ";"}
    configure(audit, {"id": None, "delimiter": ","}, people=people)
    write_log(audit, "1,A,2025-06-14,1", "1,A,2025-06-14,1", "1,B,2025-06-14,0")
    write_people(audit, "A;F;15/06/1990", "B;M;15/06/1950", "senza casi;M;")
    night(audit)
    write_people(audit, "A;Donna;15/06/1990", "B;M;15/06/1950")
    assert night(audit).by_group() == {"Donna": (2, 2), "M": (1, 0)}
    attributes = {"gruppo": {"merge": {"F": ["Donna"]}}, "eta": AGE}
    configure(audit, {"id": None, "delimiter": ","}, people=people, attributes=attributes)
    assert night(audit).by_group() == {"F": (2, 2), "M": (1, 0)}
    assert erase_people(store, audit.settings, ["A", "C"], of_people=True) == ["C"]
    write_log(audit, "1,A,2025-07-14,1", "1,B,2025-07-14,1", name="log-2.csv")
    assert night(audit).by_group() == {"M": (2, 1)}


def test_rows_that_are_no_cases_get_their_groups_from_the_registry(audit, store):
    outcome, decision = OUTCOME | {"files": ["esiti.csv"]}, {"undecided": ["ritirata"]}
    configure(audit, {"skip": {"id": ["prova"]}}, outcome=outcome, decision=decision)
    rows = (
        "1,A,2025-06-14,1",
        "2,A,2025-06-14,boh",
        "3,B,2025-06-14,ritirata",
        "prova,B,2025-06-14,1",
        "5,B,2060-01-01,1",
    )
    write_log(audit, *rows, "6,B,2025-06-14,1", "6,B,2025-06-14,0")
    audit.write("id,esito\n1,forse\n5,1\n", "esiti.csv")
    write_people(audit, "A;F;15/06/1990", "B;M;15/06/1950")
    done = night(audit)
    assert done.quarantined == {("F", "unknown_answer"): 2, ("M", "conflicting_id"): 2}
    left_out = done.tables["left_out"].filter(pl.col("n") > 0, attribute="eta")["reason", "group_name"].rows()
    assert left_out == [("filtered", ">=35"), ("future", ">=35"), ("undecided", ">=35")]


def test_keys_that_start_again_are_held_back_and_changed_groups_are_not(audit, store):
    configure(audit)
    write_log(audit, "1,0,2025-06-14,1")
    for group, year, status in (("F", 1950, "loaded"), ("M", 1950, "loaded"), ("F", 1960, "refused")):
        write_people(audit, *(f"{key};{group};{year + key}-01-01" for key in range(30)))
        assert night(audit).statuses["anagrafica.csv"] == status
    assert night(audit, accept=["anagrafica.csv"]).by_group() == {"F": (1, 1)}


@pytest.mark.parametrize("spelling, cause", [("{:05}x", "leading zeros"), ("{}X", "case"), ("{} x", "spaces")])
def test_few_matches_are_explained_and_the_example_is_not_kept(audit, store, spelling, cause):
    configure(audit)
    write_log(audit, "1,771x,2025-06-14,1")
    write_people(audit, f"{spelling.format(771)};F;")
    with collecting_warnings() as said:
        (message,) = night(audit).tables["data_warnings"]["message"]
    assert cause in message and "771" not in message
    assert any("'771x'" in warning and repr(spelling.format(771)) in warning for warning in said)


@pytest.mark.parametrize("unknown_refusals, verdict, reason", [(5, "within", None), (6, "inconclusive", "few_matched")])
def test_a_verdict_is_not_within_if_the_refused_do_not_match(audit, store, unknown_refusals, verdict, reason):
    attributes, policy = (
        {"gruppo": {}, "area": {}},
        {"tolerance": 0.2, "min_ratio": 0, "intersections": [["gruppo", "area"]]},
    )
    configure(audit, people=PEOPLE, attributes=attributes, policy=policy)
    rows = [f"{i},{i},2025-06-14,{int(i >= 50)},{'NS'[i // 2 % 2]}" for i in range(1_000)]
    audit.write("\n".join(["id,cliente,data,delibera,area", *rows]))
    unknown = {*range(unknown_refusals), *range(50, 100)}
    write_people(audit, *(f"{i};{'FM'[i % 2]};" for i in range(1_000) if i not in unknown))
    done = night(audit)
    assert matches(done) == {"yes": (950, 900), "no": (50, 50 - unknown_refusals)}
    figures = measure(done.counts.map_windows(lambda frame: frame.filter(grain="all")), audit.settings.spec)
    criteria = {
        row[0]: row[1:] for row in figures["criteria"].filter(role="chosen")["attribute", "verdict", "reason"].rows()
    }
    assert (criteria["gruppo"], criteria["area"]) == ((verdict, reason), ("within", None))
    assert not reason or criteria["gruppo+area"] == (verdict, reason)
    gap = figures["gaps"].filter(attribute="gruppo", metric="selection_rate", verdict=verdict)
    assert gap["reason"].to_list() == [reason] * 2


@pytest.mark.slow
def test_an_erased_person_leaves_no_byte_and_stays_out_with_their_outcomes(audit):
    tables = {"outcome": OUTCOME | {"files": ["esiti*"]}}
    configure(audit, {"skip": {"id": ["CASO-PROVA"]}}, **tables)
    theirs = ["CASO-1,ROSSI,2025-06-14,1", "CASO-2,ROSSI,2025-06-14,boh", "CASO-PROVA,ROSSI,2025-06-14,1"]
    write_log(audit, *theirs, "CASO-3,ROSSI,2025-06-14,boh", "ROSSI2,B,2025-06-14,1", "7,ROSSI,2025-06-14,1")
    write_log(audit, "CASO-1,ROSSI,2025-06-14,0", "CASO-3,ROSSI,2025-06-14,1", "7,B,2025-06-14,1", name="log-2.csv")
    audit.write("id,esito\nCASO-1,1\nCASO-2,1\nCASO-3,forse\nCASO-4,1\n7,1\n", "esiti.csv")
    write_people(audit, "ROSSI;F;15/06/1990", "B;M;")
    write_people(audit, "ROSSI;M;15/06/1990", name="anagrafica-2.csv")
    night(audit)
    assert "Erased 1 of 1" in audit.equita("erase", "--person", "--from", audit.write("ROSSI\n", "ids.txt"))

    write_log(audit, *theirs, "CASO-4,ROSSI,2025-07-01,1", name="log-3.csv")
    audit.write("id,esito\nCASO-1,0\nCASO-2,0\n", "esiti-2.csv")
    write_people(audit, "ROSSI;F;15/06/1991", name="anagrafica-3.csv")
    assert night(audit).by_group("n", "tp") == {"M": (2, 1)}
    kept = workspace_bytes(audit).replace(b"ROSSI2", b"")
    assert b"ROSSI" not in kept and b"CASO-" not in kept and b"19900615" not in kept

    configure(audit, {"person": "id"}, **tables)
    with pytest.raises(UsageError, match=r'Set log\.person = "cliente" again'):
        night(audit)
    configure(audit, {"skip": {"id": ["CASO-PROVA"]}, "missing": ["NA"]}, **tables)
    assert night(audit).by_group("n", "tp") == {"M": (2, 1)}  # also when the files are read anew
    with open_store(audit.settings) as store:
        assert lift_erasures(store, ["ROSSI", "B"], of_people=True) == ["B"]
    assert night(audit).by_group("n", "tp") == {"M": (2, 1), "F": (3, 1)}


def test_a_case_and_a_person_with_one_id_are_erased_apart(audit, store):
    configure(audit)
    write_log(audit, "1,2,2025-06-14,1", "2,1,2025-06-14,0", "3,3,2025-06-14,0")
    write_people(audit, "1;F;", "2;M;", "3;X;")
    night(audit)
    erase_people(store, audit.settings, ["1"])
    erase_people(store, audit.settings, ["3"], of_people=True)
    write_log(audit, "4,1,2025-06-14,1", "3,2,2025-06-14,1", name="log-2.csv")
    write_people(audit, "1;Donna;", "2;M;", "3;X;")
    assert night(audit).by_group() == {"Donna": (2, 1), "M": (1, 1)}


def test_other_spellings_of_an_erased_person_are_found_without_a_registry(audit, store):
    audit.configure(log={"person": "cliente"})
    audit.write("cliente,gruppo,delibera\nAB1,F,1\nab1,F,1\nAB2,M,0\n")
    load_files(store, audit.settings)
    erase_people(store, audit.settings, ["AB1"], of_people=True)
    assert other_spellings(store, ["AB1"]) == ["ab1"]


def test_retention_removes_people_with_their_last_case_and_finds_them_when_they_return(audit, store):
    configure(audit, system={"retention_days": 100})
    write_log(audit, "1,07,2025-01-10,1", "2,08,2025-01-10,0", "3,08,2025-12-01,1", "4,07,2025-01-10,boh")
    write_people(audit, "7;F;15/06/1990", "8;M;15/06/1950")
    assert night(audit).reconciled()["expired"] == 0  # it waits, since zeros were lost

    def held():
        return [key for (key,) in store.rows("SELECT id FROM people WHERE length(id) > 1 ORDER BY id")]

    registry = ["07;F;15/06/1990", "08;M;15/06/1950", "09;M;"]
    write_people(audit, *registry)
    done = night(audit)
    assert done.by_group() == {"F": (1, 1), "M": (2, 1)} and matches(done) == {"yes": (2, 2), "no": (1, 1)}
    assert done.quarantined == {("F", "unknown_answer"): 1}
    assert held() == ["08", "09"] and not store.value("SELECT count(person) FROM quarantine")
    write_people(audit, *registry, "10;F;")
    night(audit)
    assert held() == ["08", "09", "10"]

    write_log(audit, "5,07,2025-12-20,0", name="log-2.csv")
    assert night(audit).by_group(attribute="eta") == {"<35": (1, 1), ">=35": (3, 1)}
    store.execute("UPDATE loads SET loaded_on = '2025-01-01'")
    night(audit)
    assert held() == ["07", "08"]


@pytest.mark.parametrize(
    "meanwhile, group",
    [("", "M"), ("repeated", "M"), ("repeated tonight", "M"), ("read anew", "M"), ("changed", "X"), ("gone", NOBODY)],
)
@pytest.mark.slow
def test_a_correction_outlasts_its_persons_absence(audit, store, capsys, meanwhile, group):
    configure(audit, system={"retention_days": 100})
    write_log(audit, "1,A,2025-01-10,1", "2,B,2025-12-01,1")
    write_people(audit, "A;F;", "B;Z;")
    write_people(audit, "A;M;", name="anagrafica-rettifiche.csv")
    load_files(store, audit.settings)
    write_people(audit, "A;F;", "B;Z;", "C;Z;")
    assert night(audit).by_group("n") == {"M": 1, "Z": 1} and not store.rows("FROM past_people")
    if meanwhile == "gone":
        (audit.folder / "anagrafica-rettifiche.csv").unlink()
    elif meanwhile == "read anew":
        configure(audit, {"features": ["delibera"]}, system={"retention_days": 100})
    elif meanwhile:
        write_people(audit, "A;X;" if meanwhile == "changed" else "A;F;", "B;Z;", "D;Z;")
    if meanwhile != "repeated tonight":
        night(audit)
    write_log(audit, "3,A,2025-12-20,0", name="log-2.csv")
    for newcomer in "EF":
        assert night(audit).by_group("n", "selected")[group][0] == (2 if group == "M" else 1)
        write_people(audit, "A;X;" if meanwhile == "changed" else "A;F;", "B;Z;", f"{newcomer};Z;")
    assert ("Deliver that correction again" in capsys.readouterr().err) == (meanwhile == "gone")


def test_a_registry_is_added_to_a_store_of_format_1(audit):
    audit.workspace.mkdir()
    (audit.workspace / "store.duckdb").write_bytes(gzip.decompress(old_stores.kept_store(1).read_bytes()))
    tables = old_stores.SETTINGS
    audit.configure(**tables)
    before = night(audit, old_stores.AS_OF).by_group("n")
    live = {key for (key,) in stored(audit, "SELECT id FROM decisions")}
    audit.configure(**tables | {"log": tables["log"] | {"person": "id"}, "people": PEOPLE})
    audit.write(old_stores.sample.frame(old_stores.KEPT))
    audit.write(old_stores.sample.frame([old_stores.CORRECTED | {"area": "Isole"}]), "log2.csv")
    write_people(audit, *(f"{row['id']};{row['gruppo'] or ''};" for row in old_stores.DELIVERED))
    done = night(audit, old_stores.AS_OF)
    assert done.by_group("n") == before and done.reconciled("people")["counted"] == len(live)
    assert old_stores.ERASED["id"].encode() not in workspace_bytes(audit)


def test_a_report_lists_what_the_registry_restated_since_the_last_final_one(audit, store):
    attributes = {"sesso": {"from": "cf", "derive": "sex"}}
    configure(audit, {"time": None}, people=PEOPLE | {"columns": ["cf"]}, attributes=attributes)
    write_log(audit, *(f"{i},{i // 2},,{i % 2}" for i in range(120)))
    settings, published = audit.settings, []
    for men in (30, 20):
        codes = (f"{key},{tax_code('ZZZYYY80A01H501' if key < men else 'ZZZYYY80A41H501')}" for key in range(60))
        audit.write("\n".join(["ndg,cf", *codes]), "anagrafica.csv")
        load_files(store, settings)
        published.append(compute(store, settings, AS_OF, Stopwatch()).tables)
    signed = signed_periods(*published, settings.spec)
    restated = suppress(conclude(published[1], settings.spec, None, AS_OF), signed).tables["restatements"]
    assert restated.filter(figure="n")["group_name", "was", "now"].rows() == [("F", "60", "80"), ("M", "60", "40")]
    recorded = Settings.model_validate(settings.model_dump(mode="json", exclude_none=True))
    assert recorded.sha256 == settings.sha256 and recorded.marked(POLICY)["attributes.sesso.from"] == "cf"


@pytest.mark.parametrize(
    "log, attributes, remedy",
    [
        ({"person": None}, {"gruppo": {}}, "Set log.person"),
        ({"segment": "Nato"}, {"gruppo": {}}, "feeds only attributes"),
        ({}, {"area": {}}, "no attribute reads people.columns"),
        ({}, {"gruppo": {}}, "Join the registry to it"),
    ],
)
def test_what_a_registry_cannot_do_is_explained(audit, log, attributes, remedy):
    configure(audit, log, attributes=attributes)
    with pytest.raises(UsageError, match=remedy):
        audit_frame(pl.DataFrame({"id": [1]}), audit.folder / "equita.toml")
