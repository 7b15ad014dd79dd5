"""`audit` and `run` give the command's figures and messages, and leave the process as they found it."""

import ast
import doctest
import json
import subprocess
import sys
from contextlib import chdir
from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import OUTCOME, Audit, minimal_settings

from equita import pipeline

LOG = pl.DataFrame(
    {
        "id": range(600),
        "data": [date(2024, 1 + i % 12, 13 + i % 5) for i in range(600)],
        "gruppo": ["a", "<b>", "a", None, "<b>"] * 120,
        "delibera": [i % 5 == 0 or i % 7 < 2 for i in range(600)],
        "esito": [(1, 0, 1, None, 0, 1, 1)[i % 7] for i in range(600)],
    }
)
TABLES = {"log": {"id": "id", "time": "data"}, "outcome": OUTCOME}
BARE = {
    "decision": {"column": "delibera", "yes_is": "favourable"},
    "attributes": {"gruppo": {}},
    "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
}
FRAMES = {
    "polars": LOG,
    "lazy": LOG.lazy(),
    "arrow": LOG.to_arrow(),
    "arrow with a repeated column": LOG.to_arrow().append_column("gruppo", LOG["gruppo"].to_arrow()),
    "pandas": LOG.to_pandas(),
    "pandas of objects, indexed by id": LOG.to_pandas().astype(object).set_index("id").assign(altro=[{}, 1] * 300),
    "pandas of categories, two levels": LOG.to_pandas()
    .astype({"gruppo": "category"})
    .set_index(["id", "data"])
    .assign(data=LOG["data"].to_list()),
}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("command"))
    audit.write(LOG)
    audit.configure(**TABLES)
    audit.run("--as-of", "2024-12-31")
    return audit


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.slow
def test_a_frame_gives_every_view_of_a_run_and_leaves_no_trace(command, kind, tmp_path, capfd):
    with chdir(tmp_path):
        result = pipeline.audit(FRAMES[kind], minimal_settings() | TABLES, datetime(2024, 12, 31, 8))
    assert (capfd.readouterr(), list(tmp_path.iterdir()), result.warnings) == (("", ""), [], [])
    for view in set(result) - {"runs", "loads"}:
        assert_frame_equal(result[view], command.frame(f'FROM "{view}"'))


def test_the_report_has_the_commands_figures(command, tmp_path):
    result = pipeline.audit(LOG, command.folder / "equita.toml", "2024-12-31")
    paths = result.write_report(tmp_path / "bozza", period="2024")
    assert [path.name for path in paths] == ["relazione.pdf", "relazione.html", "relazione.json"]
    shown = json.loads(paths[2].read_bytes())["tables"]["group_counts"]
    assert {row["group_name"]: (row["n"], row["selected"]) for row in shown} == command.by_group("n, selected")


def test_only_the_report_needs_the_wording(tmp_path):
    result = pipeline.audit(LOG, BARE | {"outcome": {"column": "esito", "yes_predicts": "yes", "observed_for": "all"}})
    assert isinstance(result, pipeline.Result)
    with pytest.raises(pipeline.UsageError, match=r"(?s)outcome.caveat is missing.*policy.rationale is missing"):
        result.write_report(tmp_path)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(pipeline.UsageError, match=r"policy\.tolerance is missing") as error:
        pipeline.audit(LOG, BARE | {"policy": {"criterion": "calibration"}})
    assert "rationale" not in str(error.value)


@pytest.mark.parametrize(
    ("frame", "as_of", "error", "words"),
    [
        (LOG.rename({"gruppo": "grupo"}).to_pandas(), None, pipeline.InputRefused, "Perhaps 'gruppo' is 'grupo'"),
        (LOG.with_columns(delibera=pl.lit("forse")), None, pipeline.InputRefused, "neither yes nor no"),
        ("log.csv", None, pipeline.UsageError, "this is a str"),
        (LOG, "2025-12-319", pipeline.UsageError, "is not a date"),
    ],
)
def test_an_error_is_an_exception_with_the_commands_message(frame, as_of, error, words):
    with pytest.raises(error, match=words):
        pipeline.audit(frame, BARE, as_of)


def test_warnings_are_on_the_result_and_a_notebook_shows_them_with_verdicts_and_a_chart(capfd):
    mixed = pd.DataFrame({"gruppo": ["a", "<b>"] * 50, "delibera": [1, "no"] * 49 + ["forse", 0], "data": "03/04/2024"})
    result = pipeline.audit(mixed, BARE | {"log": {"time": "data"}})
    assert capfd.readouterr() == ("", "")
    assert "read day first" in result.warnings[0] and result.warnings[1].startswith("1 rows of decisions")
    page = result._repr_html_()
    assert all(text in page for text in ("doubtful_data", "<svg", "100.0%", "&lt;b&gt;", "read day first"))
    assert "'gruppo': 'inconclusive'" in repr(result)
    with pytest.raises(KeyError, match="group_counts"):
        result["counts"]


def test_run_publishes_the_good_files_before_it_raises_for_a_refused_one(audit, capfd):
    audit.write(LOG)
    audit.write("altro\n1\n", "log2.csv")
    audit.configure()
    with pytest.raises(pipeline.InputRefused, match=r"log2\.csv"):
        pipeline.run(audit.folder / "equita.toml", report=False)
    assert audit.by_group("n")["a"] == 240
    assert capfd.readouterr() == ("", "")


def test_an_audit_changes_nothing_in_the_process_and_the_package_imports_lightly():
    script = f"""
import csv, gc, os, sys
from equita import pipeline
assert "polars" not in sys.modules
import duckdb, pandera.polars, polars as pl
state = lambda: (dict(os.environ), gc.get_threshold(), csv.field_size_limit(), pl.Config.state(), os.getcwd())
before = state()
pipeline.audit(pl.DataFrame(dict(gruppo=["a", "b"], delibera=[1, 0])), {BARE})
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_docstrings_examples_run(tmp_path):
    with chdir(tmp_path):
        failed, tried = doctest.testmod(pipeline)
    assert tried and not failed


def test_a_first_call_gets_one_message_with_a_dict_to_paste_and_then_the_conclusion_first():
    cells = [("a", 1, 1), ("a", 1, 0), ("a", 0, 1), ("a", 0, 0), ("b", 0, 1), ("b", 0, 0)] * 200
    frame = pd.DataFrame(cells, columns=["g", "d", "y"])
    with pytest.raises(pipeline.UsageError) as error:
        pipeline.audit(frame, {"outcome": {"column": "y"}})
    pasted = str(error.value).partition("settings = ")[2]
    for choice in ("g", "yes", "all", "d", "favourable", "equalized_odds", 0.05):
        pasted = pasted.replace("...", repr(choice), 1)
    page = pipeline.audit(frame, ast.literal_eval(pasted))._repr_html_()
    marks = [
        "<b>beyond</b>",
        "<li>equalized_odds by g",
        "<td>a</td><td>800</td>",
        "tpr by g",
        "fpr by g",
        "Views with rows",
    ]
    assert sorted(marks, key=page.index) == marks and "amount_gaps" not in page
