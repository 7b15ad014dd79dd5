"""Fill the templates with the findings, giving one HTML file that needs no other."""

import re
import tomllib
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup

from equita.reports import italian
from equita.reports.finding_plots import FindingPlots
from equita.reports.legal import read_legal_references
from equita.reports.logo import data_url, logo_url
from equita.reports.names import Names
from equita.reports.page_length import fits_one_page
from equita.reports.plots import Plots
from equita.schemas.errors import UsageError
from equita.schemas.findings import Findings
from equita.schemas.findings.common import MAX_ROWS
from equita.schemas.periods import Period
from equita.schemas.report_data import ReportData
from equita.schemas.settings import Settings
from equita.schemas.text_file import read_text
from equita.schemas.views import PUBLISHED
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import DEFAULT_MIN_RATIO, UNDECLARED

DOCUMENT = "report.html.j2"
_BUILT_IN = Path(str(files("equita.templates")))
_UNSAFE = ("metric_counts", "person_sums", "incident_gaps")  # kept for the core alone: they could undo the hiding
_OF_NUMBERS = ("number", "per_hundred", "plain", "percent", "counted", "roughly", "head_counts")
_OF_TEXT = ("first_upper", "shortened", "paragraphs")
_WITH_WORDS = ("the", "the_plural", "day", "calendar")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]")


def write_html(data: ReportData, findings: Findings, name: str = DOCUMENT, **variables: Any) -> str:
    return template_filler(data, findings)(name, **variables)


def template_filler(data: ReportData, findings: Findings) -> Callable[..., str]:
    """A function that renders a template by name. Its calls share one `Plots`, so a group keeps its colour."""
    settings, legal = data.settings, read_legal_references(data.settings)
    custom = _custom_folder(settings)
    logo = logo_url(settings.resolve(settings.report.logo)) if settings.report.logo else None
    with _blaming(custom):
        words = _words(custom)
        names = Names(data, words["names"])
        charts = Plots(findings, data.spec, words)
        own = {"version": data.version, "counts_sha256": data.counts_sha256, "record": data.record, "notes": data.notes}
        decisions, outcomes = ({"period": own.period} | _readers(own.tables) for own in (data.decisions, data.outcomes))
        shared = {
            **vars(findings),
            **own,
            "edition": _edition(data),
            "of_decisions": decisions,
            "of_outcomes": outcomes,
            "of_metric": lambda name: outcomes if names.measure(name).needs_outcomes else decisions,
            "of_log": _readers(data.whole_log),
            "charts": charts,
            "finding_charts": FindingPlots(findings.trend, data.spec.every, words),
            "settings": settings,
            "legal": legal,
            "words": words,
            "names": names,
            "logo": logo,
        }

    def fill(name: str, **variables: Any) -> str:
        with _blaming(custom):
            return _environment(custom).get_template(name).render(shared | variables)

    return fill


def _edition(data: ReportData) -> dict[str, Any]:
    period = data.decisions.period
    return {name: getattr(data, name) for name in ("as_of", "pools", "vanished")} | {
        "period": period,
        "outcome_period": data.outcomes.period,
        "unfinished": period.end is not None and period.end > data.as_of,
        "days": None if period.start else data.days,  # the first and last decision, when the period is the whole log
    }


def _readers(tables: Tables) -> dict[str, Any]:
    """Each view's rows that have some values, as in `of_outcomes.gaps(attribute="sesso")`."""
    return {name: partial(view.rows, tables) for name, view in PUBLISHED.items() if name not in _UNSAFE}


def write_plain_html(name: str, **variables: Any) -> str:
    """Fill a template that is about no one system, and so has none of a user's own words or templates."""
    return _environment(None).get_template(name).render(variables, words=_words(None))


def report_names(data: ReportData) -> Names:
    """The names as the report prints them, for use outside the templates."""
    custom = _custom_folder(data.settings)
    with _blaming(custom):
        return Names(data, _words(custom)["names"])


def unread_templates(settings: Settings) -> tuple[Path, ...]:
    """The user's templates that replace none of ours, and that none of their others names."""
    custom = _custom_folder(settings)
    if custom is None:
        return ()
    theirs = {path.relative_to(custom).as_posix(): path for path in sorted(custom.rglob("*.j2")) if path.is_file()}
    sources = b"".join(path.read_bytes() for path in theirs.values())
    return tuple(
        path for name, path in theirs.items() if not (_BUILT_IN / name).exists() and name.encode() not in sources
    )


def _custom_folder(settings: Settings) -> Path | None:
    custom = settings.resolve(settings.report.templates) if settings.report.templates else None
    if custom and not custom.is_dir():
        raise UsageError(f"report.templates: {custom} is not a folder. Create it, or remove the setting.")
    return custom


@contextmanager
def _blaming(custom: Path | None) -> Iterator[None]:
    """Turn a failure into a message that names the user's template, if there are any."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"report.templates: {error}") from None
    except Exception as error:
        if custom is None:
            raise
        raise UsageError(
            f"report.templates: {_failing_line(error, custom)}: {error}. "
            "Mend the file, or remove it to use equita's own."
        ) from error


def _failing_line(error: Exception, custom: Path) -> str:
    """The last line of the user's templates that ran; Jinja puts them in the traceback."""
    if isinstance(error, tomllib.TOMLDecodeError):
        return str(custom / "words.toml")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(custom)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else str(custom)


def _words(custom: Path | None) -> dict[str, Any]:
    """Our vocabulary, with the user's entries over it, so that a later version's new words are never missing."""
    words = tomllib.loads(read_text(_BUILT_IN / "words.toml"))
    if custom and (custom / "words.toml").exists():
        return _merged(words, tomllib.loads(read_text(custom / "words.toml")))
    return words


def _merged(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    return ours | {
        key: _merged(ours.get(key, {}), own) if isinstance(own, dict) else own for key, own in theirs.items()
    }


@jinja2.pass_context
def _points(context: Context, gap: float | None, signed: bool = False, tolerance: float | None = None) -> str:
    settings = context["settings"]
    of_attributes = (stated.tolerance for stated in settings.attributes.values())
    return italian.points(gap, signed, tolerance or settings.policy.tolerance, *of_attributes)


def _with_words(method: Callable[..., str]) -> Callable[..., str]:
    """A method of `Grammar` as a filter."""
    return jinja2.pass_context(lambda context, *arguments: method(italian.Grammar(context["words"]), *arguments))


def _isolated(value: object) -> object:
    """A right-to-left text between Unicode isolates, or it would pull the next number inside its quotes."""
    if type(value) is str and not value.isascii() and _RIGHT_TO_LEFT.search(value):
        return f"\N{FIRST STRONG ISOLATE}{value}\N{POP DIRECTIONAL ISOLATE}"
    return value


@cache
def _environment(custom: Path | None) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader([custom, _BUILT_IN] if custom else _BUILT_IN, encoding="utf-8-sig")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        optimized=False,  # each template runs once, so folding its constants only costs time
        finalize=_isolated,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {name: getattr(italian, name) for name in (*_OF_NUMBERS, *_OF_TEXT)}
    environment.filters |= {name: _with_words(getattr(italian.Grammar, name)) for name in _WITH_WORDS}
    environment.filters |= {"points": _points, "iso_date": date.fromisoformat}
    environment.tests["one_page"] = fits_one_page
    environment.globals |= {
        "MAX_ROWS": MAX_ROWS,
        "DEFAULT_MIN_RATIO": DEFAULT_MIN_RATIO,
        "UNDECLARED": UNDECLARED,
        "Period": Period,
        "font": lambda name: data_url("font/woff", (_BUILT_IN / "fonts" / name).read_bytes()),
        "stylesheet": lambda name: Markup(loader.get_source(environment, name)[0]),
    }
    return environment
