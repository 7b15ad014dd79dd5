"""An audit in a scratch folder, driven through the real command and read through a real DuckDB."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date

import duckdb
import polars as pl
from stdnum.it import codicefiscale

from equita.pipeline.cli import main
from equita.pipeline.settings_file import load_settings

COMMAND = [sys.executable, "-m", "equita.pipeline"]
SCORE = {"column": "punteggio", "is_probability": True}
OUTCOME = {
    "column": "esito",
    "meaning": "rate pagate per un anno",
    "yes_predicts": "yes",
    "stands_for": "affidabilità",
    "caveat": "Le rate dipendono dal tasso applicato.",
    "observed_for": "all",
    "horizon_days": 0,
}


def minimal_settings():
    return {
        "system": {"name": "Fidi"},
        "log": {"files": ["log*"]},
        "decision": {"column": "delibera", "meaning": "fido accordato", "yes_is": "favourable"},
        "attributes": {"gruppo": {}},
        "policy": {
            "criterion": "demographic_parity",
            "tolerance": 0.05,
            "rationale": "L'accesso al credito viene prima.",
            "decided_by": "Consiglio di amministrazione",
            "decided_on": date(2021, 3, 1),
        },
    }


def tax_code(first_fifteen):
    """An invented codice fiscale, completed with its check letter."""
    return first_fifteen + codicefiscale.calc_check_digit(first_fifteen)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(k)} = {as_toml(v)}" for k, v in value.items() if v is not None) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


@dataclass
class Said:
    out: str
    err: str

    def __contains__(self, words):
        return words in self.out or words in self.err


class Audit:
    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "out"

    def configure(self, **tables):
        """Write equita.toml: the minimal settings with `tables` merged in. `attributes` replaces; None drops a key."""
        settings = minimal_settings()
        for name, table in tables.items():
            settings[name] = table if name == "attributes" or table is None else settings.get(name, {}) | table
        settings = {name: table for name, table in settings.items() if table is not None}
        self.write("\n".join(f"{name} = {as_toml(table)}" for name, table in settings.items()), "equita.toml")

    @property
    def settings(self):
        return load_settings(self.folder / "equita.toml")

    def write(self, content, name="log.csv"):
        """Write text, bytes or a polars frame (as CSV)."""
        content = content.write_csv() if isinstance(content, pl.DataFrame) else content
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_tables(self, groups, name="log.csv"):
        """Write a log from each group's (tp, fp, fn, tn)."""
        answers = [(1, 1), (1, 0), (0, 1), (0, 0)]
        rows = [
            (group, *answer)
            for group, cells in groups.items()
            for answer, cases in zip(answers, cells, strict=True)
            for _ in range(cases)
        ]
        self.write(pl.DataFrame(rows, ["gruppo", "delibera", "esito"], orient="row"), name)

    def equita(self, *arguments, code=0):
        """Run the command in this process, which spares each test the imports."""
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.folder), redirect_stdout(out), redirect_stderr(err):
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as stop:
                assert (stop.code or 0) == code, out.getvalue() + err.getvalue()
        return Said(out.getvalue(), err.getvalue())

    def run(self, *arguments, code=0):
        return self.equita("run", "--no-report", *arguments, code=code)

    def spawn(self, *arguments, **options):
        """Start the command as a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.folder, **pipes | options)

    def frame(self, query):
        with duckdb.connect(self.workspace / "metrics.duckdb", read_only=True) as metrics:
            return metrics.sql(query).pl()

    def sql(self, query):
        return self.frame(query).rows()

    def by_group(self, columns, view="group_counts", where="true"):
        """{group: values} over the whole log; a single column gives a single value."""
        rows = self.sql(f"SELECT group_name, {columns} FROM {view} WHERE grain = 'all' AND {where}")
        return {group: values[0] if len(values) == 1 else tuple(values) for group, *values in rows}
