"""Helpers that write small logs and read their reports as text."""

import html
import re
import tomllib
from dataclasses import replace
from datetime import date
from importlib.resources import files

import numpy as np
import polars as pl
from support import OUTCOME, SCORE, Audit

from equita.pipeline.core.findings import find_all
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.html import write_html
from equita.schemas.periods import Period
from equita.schemas.views import PUBLISHED

WORDS = tomllib.loads(files("equita.templates").joinpath("words.toml").read_text("utf-8"))
FORBIDDEN_WORDS = (
    r"\b(equ[oaie]|conform[ei]|non discrimin\w*|dimostr\w*|compatibil[ei]|precisione|pari opportunità|nan|none|null|inf"
    r"|valori plausibili|allert[ae]|lev[ae](?!\")|sorteggi\w*|punto di svolta|decisioni esatte|a parità di tasso)\b"
)
ENGLISH = r"\b(within|beyond|inconclusive|true|false|yes|tpr|fpr|ppv|open|closed|all|[a-z]+_[a-z_]+)\b(?!’)"
SPACING = r"\w [.,;:](?!\d)|[a-zà-ù»)][.;,][A-Za-z«]|[.,;] ?[,;]|,\.|\.\.|« | »|\( | \)|[a-zà-ù][«(]|»\w"
FIGURES = r"−0,0\b(?!\d)|(?<![\d.,])1 (casi|persone|gruppi|righe)|\b(è|di|da|del|il) –|\b(il|del|dal|al) (0,|8|11\b)"
# tp, fp, fn, tn
UNEQUAL = {"A": (1400, 600, 600, 1400), "B": (500, 300, 500, 2700)}
EQUAL = {"A": (7000, 3000, 3000, 7000), "B": (7000, 3000, 3000, 7000)}


def text_of(markup):
    """What a reader sees. Inline tags add no space."""
    body = re.sub(r"(?s)<head>.*?</head>|<svg.*?</svg>", "", markup)
    body = re.sub(r"</?(b|i|span|a)\b[^>]*>", "", body)
    body = re.sub(r"</(td|th)>", " | ", " ".join(body.split()))
    body = re.sub(r"</(p|li|tr|h\d|caption)>", "\n", body)
    lines = (" ".join(line.split()) for line in html.unescape(re.sub(r"<[^>]*>", " ", body)).splitlines())
    return "\n".join(line for line in lines if line)


def proofread(markup):
    prose = text_of(re.sub(r'(?s)<(span|td|small) class="code">.*?</\1>', "codice", markup))
    prose = re.sub("«[^«» ][^«»]*»", "«x»", prose)
    for pattern in (f"(?i){FORBIDDEN_WORDS}", ENGLISH, SPACING, FIGURES):
        found = re.search(pattern, prose)
        assert not found, found.string[max(found.start() - 80, 0) : found.end() + 40]


class Page:
    """A report's HTML. Every page that a test builds is also proofread."""

    def __init__(self, data):
        self.data = data
        self.findings = find_all(data)
        self.html = write_html(data, self.findings)
        self.text = text_of(self.html)
        proofread(self.html)
        assert data.settings.decision.yes_is == "adverse" or "allarm" not in self.text
        self._check_page_one()

    def _check_page_one(self):
        markup = self.html[self.html.index('<section id="sintesi"') : self.html.index('<div id="scelta"')]
        ours = re.sub("«[^»]*»", "", html.unescape(re.sub(r"<[^>]*>", " ", markup)))
        assert len(re.findall(r"[^\W\d_]+(?:’\w+)?", ours)) <= 300
        assert all(label in self.first for label in ("Criterio scelto", "Criterio sacrificato"))
        if self.findings.conclusion.findings:
            assert "within" not in markup and "prendere atto del" not in self.first + self.section("delibera")

    def section(self, anchor):
        if empty := re.search(rf'(?s)<li id="{anchor}">(.*?)</li>', self.html):
            return text_of(empty[1])
        return text_of(
            re.search(rf'(?s)<section id="{anchor}"[^>]*>(.*?)(<section|<div id="scelta|<nav|</body)', self.html)[1]
        )

    @property
    def first(self):
        return self.section("sintesi")

    @property
    def overview(self):
        """The annex's first chapter, which gives the chosen criterion's verdict with all that qualifies it."""
        return self.section("quadro")


def read(audit, period=None, as_of="2025-12-31", code=0):
    audit.run("--as-of", as_of, code=code)
    return Page(report_data_of(audit.settings, period and Period.parse(period)))


def read_cells(audit, cells, criterion="equalized_odds", **tables):
    """The report on a log with these (tp, fp, fn, tn) per group, taking the outcome's yes as the positive."""
    answers = [(1, 1), (1, 0), (0, 1), (0, 0)]
    rows = [(group, *answer, n) for group, ns in cells.items() for answer, n in zip(answers, ns, strict=True) if n]
    audit.write(pl.DataFrame(rows, ["gruppo", "delibera", "esito", "casi"], orient="row"))
    policy = {"criterion": criterion} | tables.pop("policy", {})
    audit.configure(**{"log": {"count": "casi"}, "outcome": OUTCOME, "policy": policy} | tables)
    return read(audit)


def alert_views(alerts, **views):
    dated = {"grain": "month", "raised_in": date(2025, 8, 1), "last_seen_in": date(2025, 9, 1), "status": "open"}
    views["alerts"] = [dated | {"id": number, "incident": number} | alert for number, alert in enumerate(alerts, 1)]
    views.setdefault("incidents", [{"id": alert["id"], "main_alert": alert["id"]} for alert in views["alerts"]])
    main = {alert["id"]: {"kind": alert["kind"], "attribute": alert.get("attribute")} for alert in views["alerts"]}
    views["incidents"] = [main[row["main_alert"]] | row for row in views["incidents"]]
    return {name: PUBLISHED[name].frame(rows) for name, rows in views.items()}


def with_alerts(data, alerts, **views):
    """The same conclusion, beside these alerts."""
    return Page(replace(data, whole_log=data.whole_log | alert_views(alerts, **views)))


def republished(data, **tables):
    """The report, had the run published these tables."""
    return Page(report_data_of(data.settings, None, published=read_published(data.settings) | tables))


SERIES = {"attribute": "sesso", "group_name": "F", "reference": "M", "metric": "selection_rate"}
MOVED = SERIES | {"shape": "gradual", "started_in": date(2025, 1, 1), "gap_before": -0.01, "gap_after": -0.12}


def lender(folder):
    """Two years of scored, dated decisions with a little of everything, and no randomness but a seeded one."""
    rng, n = np.random.default_rng(7), 24_000
    area, sex = rng.choice(["Nord", "Sud"], n, p=[0.6, 0.4]), rng.choice(["F", "M"], n)
    area[rng.choice(n, 12, replace=False)] = "Est"
    score = np.where(area == "Nord", rng.beta(3, 3, n), rng.beta(2, 4, n)).round(3)
    day = np.datetime64("2024-01-01") + np.sort(rng.integers(0, 731, n))
    audit = Audit(folder)
    log = {
        "data": day,
        "area": area,
        "sesso": sex,
        "eta": rng.integers(18, 70, n),
        "prodotto": rng.choice(["auto", "casa"], n),
        "modello": np.where(day < np.datetime64("2025-01-01"), "v1", "v2"),
        "punteggio": score,
        "delibera": (score >= 0.5).astype(int),
        "esito": (rng.random(n) < score).astype(int),
    }
    audit.write(pl.DataFrame(log).filter(pl.col("data").dt.truncate("1mo") != date(2024, 8, 1)))
    audit.configure(
        system={"simulated": True},
        log={"time": "data", "model_version": "modello", "segment": "prodotto"},
        score=SCORE,
        outcome=OUTCOME | {"horizon_days": 60},
        attributes={
            "area": {"population": {"Nord": 0.5, "Sud": 0.49, "Est": 0.01}, "detection": {"Sud": [0.5, 1.0]}},
            "sesso": {"names": {"f": "donne", "M": "uomini"}, "reference": "M"},
            "eta": {"label": "età", "bands": [25, 45]},
        },
        policy={"criterion": "equalized_odds", "intersections": [["sesso", "eta"]]},
        report={"organisation": "Banca di prova"},
    )
    return audit
