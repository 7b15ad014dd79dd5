"""The guide's commands, run in its order, print what it shows, and its reports say what it quotes."""

import html
import re
import runpy
import shlex
import shutil
import tomllib
from contextlib import chdir
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from compas import COMPAS_HEADER
from support import Audit, as_toml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
GUIDE = ROOT / "docs" / "guide"
PAGES = ["first-report", "criterion", "nightly", "decisions", "sql"]
GROUPS = {"African-American": 3600, "Caucasian": 2400, "Hispanic": 600, "Asian": 12, "Native American": 12}


def steps(page):
    """Yield (kind, text): each command with its output, block of settings or of Python, and quotation."""
    text = (GUIDE / f"{page}.md").read_text("utf-8")
    for kind, block, quoted in re.findall(r"(?ms)^```(\w+)\n(.*?)^```|((?:^> [^\n]*\n)+)", text):
        if quoted:
            yield "quotation", re.sub(r"(?m)^> ", "", quoted)
        elif kind == "console":
            yield from (("command", step) for step in re.split(r"(?m)^\$ (?!echo)", block)[1:])
        elif kind == "toml" or (kind == "python" and "import " in block):
            yield kind, block


def invented_compas():
    """A file of ProPublica's shape, with unequal scores and base rates."""
    rng, race = np.random.default_rng(0), np.repeat(list(GROUPS), list(GROUPS.values()))
    score = np.clip(rng.normal(np.where(race == "African-American", 5.5, 3.5), 2.7).round(), 1, 10).astype(int)
    known = {
        "id": np.arange(len(race)),
        "race": race,
        "sex": rng.choice(["Male", "Female"], len(race)),
        "age_cat": rng.choice(["Less than 25", "25 - 45", "Greater than 45"], len(race)),
        "decile_score": score,
        "compas_screening_date": [f"2013-{month:02}-15" for month in rng.integers(1, 13, len(race))],
        "two_year_recid": (rng.random(len(race)) < 0.1 + score / 18).astype(int),
    }
    cells = [pl.col(name) if name in known else pl.lit("") for name in COMPAS_HEADER.split(",")]
    return "\n".join([COMPAS_HEADER, *pl.DataFrame(known).select(pl.concat_str(cells, separator=",")).to_series()])


def without_figures(text):
    return re.sub(r"\d[\d,.]*", "#", text)


def shows(printed, line):
    """Whether the line is in the text, however it is wrapped. `…` stands for anything."""
    pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
    return not pattern or re.search(rf"(?<!\S){pattern}(?!\S)", " ".join(printed.split()))


def execute(audit, command, code):
    match shlex.split(command):
        case ["equita", *arguments]:
            said = audit.equita(*arguments, code=code)
            return said.err + said.out
        case ["python", script, day]:
            audit.write(runpy.run_path(GUIDE / script)["export"](date.fromisoformat(day)), "domande.csv")
            return ""
        case ["head", lines, name]:
            return "\n".join((audit.folder / name).read_text("utf-8-sig").splitlines()[: -int(lines)])
    pytest.fail(f"Unknown command: {command}")


def edit_settings(audit, block):
    """Write the block's keys over those in the file, so that a blank which the guide forgets stays blank."""
    settings = tomllib.loads((audit.folder / "equita.toml").read_text("utf-8"))
    for name, table in tomllib.loads(block).items():
        settings[name] = settings.get(name, {}) | table
    audit.write("\n".join(f"{name} = {as_toml(table)}" for name, table in settings.items()), "equita.toml")


def latest_report(audit):
    markup = max(audit.workspace.glob("reports/*/relazione.html")).read_text("utf-8")
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def test_each_step_prints_what_the_guide_shows(tmp_path):
    lender, compas = Audit(tmp_path / "lender"), Audit(tmp_path / "compas")
    compas.write(invented_compas(), "compas-scores-two-years.csv")
    shutil.copy(ROOT / "data" / "examples" / "compas.toml", compas.folder)
    assert sorted(PAGES) == sorted(path.stem for path in GUIDE.glob("*.md"))

    names, wrong = {}, []
    for kind, text in (step for page in PAGES for step in steps(page)):
        if kind == "toml":
            edit_settings(lender, text)
        elif kind == "python":
            with chdir(lender.folder):
                exec(text, names)
        elif kind == "quotation":
            wrong += [] if shows(latest_report(lender), text) else [f"The report lacks: {text}"]
        else:
            step, _, code = text.partition("$ echo $?\n")
            command, *shown = step.splitlines()
            invented = "compas.toml" in command
            printed = execute(compas if invented else lender, command, int(code or 0))
            if invented:
                printed, shown = without_figures(printed), map(without_figures, shown)
            wrong += [f"$ {command}\n{printed}lacks: {line}" for line in shown if not shows(printed, line)][:1]
    assert not wrong, "\n\n".join(wrong)

    log = pl.read_csv(lender.folder / "domande.csv", separator=";")
    south = log.filter(pl.col("data").is_between(pl.lit("2025-01-01"), pl.lit("2025-03-31")), area="Sud")
    assert names["result"]["findings"]["value"][0] == pytest.approx((south["delibera"] == "accolta").mean())
    assert (lender.folder / "bozza" / "relazione.pdf").exists()
    assert names["gaps"]["window_start"].n_unique() == 24
