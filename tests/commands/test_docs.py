"""The manual names everything public, its links resolve, and its SQL runs."""

import re
import tomllib
from pathlib import Path

import pytest
from support import Audit
from typer.main import get_command

from equita.pipeline.cli import app
from equita.schemas.alerts import Obstacle
from equita.schemas.data_warnings import WarningKind
from equita.schemas.errors import ExitCode
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings
from equita.schemas.views import PUBLISHED
from equita.schemas.views.remedies import RemedyObstacle
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Verdict

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def page(name):
    return (DOCS / "reference" / f"{name}.md").read_text("utf-8")


def sql_blocks(path):
    return re.findall(r"```sql\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


def commands(command, name="equita"):
    yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


def test_every_command_flag_and_exit_code_is_documented():
    found = list(commands(get_command(app)))
    flags = [flag for _, command in found for option in command.params for flag in option.opts if flag.startswith("--")]
    wanted = [*(f"`{name}" for name, _ in found), *flags, *(f"| {code.value} |" for code in ExitCode)]
    assert len(found) > 10
    assert [words for words in wanted if words not in page("commands")] == []


def test_the_help_cuts_no_command_short(audit):
    listed = audit.equita("--help").out.partition("Commands:")[2]
    assert "  run  " in listed and "..." not in listed


def test_every_setting_is_documented():
    keys = [key for table in Settings.model_json_schema()["$defs"].values() for key in table["properties"]]
    assert [key for key in keys if not re.search(rf"[`.]{key}(`| = )", page("settings"))] == []


def test_the_defaults_shown_are_the_real_ones():
    tables = Settings.model_json_schema()["$defs"].values()
    real = [(key, field.get("default")) for table in tables for key, field in table["properties"].items()]
    shown = [tomllib.loads(line).popitem() for line in re.findall(r"(?m)^\| `(?:\w+\.)?(\w+ = .*?)`", page("settings"))]
    assert len(shown) > 10
    assert [
        (key, value) for key, value in shown if (key, None if value in ("NAME", "COLUMN") else value) not in real
    ] == []


def test_the_sql_of_the_reference_runs(audit):
    audit.configure()
    audit.write_tables({"F": (10, 10, 10, 10), "M": (10, 10, 10, 10)})
    audit.run()
    blocks = [block for path in (DOCS / "reference").glob("*.md") for block in sql_blocks(path)]
    assert blocks
    for query in filter(str.strip, ";".join(blocks).split(";")):
        audit.equita("sql", "--", query)


def test_every_view_metric_criterion_and_reason_is_documented():
    in_sql = [*PUBLISHED, *(reason for reason in Reason if reason != Reason.HIDDEN_GROUPS)]
    assert [name for name in in_sql if f"`{name}`" not in page("sql")] == []
    assert [name for name in (*METRICS, *CRITERIA, *Verdict) if f"`{name}`" not in page("methods")] == []


@pytest.mark.parametrize(
    "codes, pages",
    [
        (WarningKind, ["warnings"]),
        (QuarantineReason, ["input", "store", "cases"]),
        (Obstacle, ["drift"]),
        (RemedyObstacle, ["remedies", "sql"]),
    ],
)
def test_every_code_is_documented(codes, pages):
    assert [code for code in codes if not any(f"`{code}`" in page(name) for name in pages)] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([^)#]*)", (DOCS / "README.md").read_text("utf-8"))
    assert set(DOCS.rglob("*.md")) - {DOCS / target for target in listed} == {DOCS / "README.md"}


def test_the_pages_that_the_source_names_exist():
    folders = ("pipeline", "reports", "schemas", "templates", "benchmarks", "data")
    sources = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in {".py", ".j2", ".toml"}]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    outside = Audit(tmp_path_factory.mktemp("demo"))
    said = outside.equita("demo", "prova")
    return Audit(outside.folder / "prova"), said


@pytest.mark.slow
def test_the_demo_finds_its_loop_follows_it_up_and_says_where_the_reports_are(demo):
    audit, said = demo
    pdf, html, _ = map(Path, said.out.splitlines()[-3:])
    assert pdf.read_bytes().startswith(b"%PDF")
    assert "dati simulati" in html.read_text("utf-8").lower()
    assert ("area", "Sud") in audit.sql("SELECT attribute, group_name FROM alerts WHERE kind = 'feedback_loop'")
    assert ("Sud", "resolved") in audit.sql("SELECT group_name, result FROM follow_up")
    assert "Togliere il CAP" in html.read_text("utf-8") and "2025-Q1" in said.out
    assert audit.sql("SELECT count(*), count(reason) FROM mitigation") == [(3, 0)]


def test_the_demo_overwrites_nothing_of_the_users(audit):
    audit.configure()
    before = (audit.folder / "equita.toml").read_bytes()
    assert "Name a new folder" in audit.equita("demo", ".", code=2)
    assert (audit.folder / "equita.toml").read_bytes() == before


@pytest.mark.slow
def test_each_documented_question_has_an_answer_in_the_demo(demo):
    queries = [query for block in sql_blocks(DOCS / "guide" / "sql.md") for query in block.split(";") if query.strip()]
    assert len(queries) == 10
    for query in queries:
        assert len(demo[0].equita("sql", "--format", "csv", "--", query).out.splitlines()) > 1, query
