"""What the Python API returns: the published views, the warnings, and a way to write the report."""

from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import polars as pl

from equita.pipeline.progress import collecting_warnings
from equita.schemas.errors import UsageError
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views import PUBLISHED
from equita.schemas.views.decision_parts import METRIC_VERDICTS
from equita.schemas.views.measures import CRITERIA, CriterionVerdict
from equita.schemas.views.view import Tables


class Result:
    """The figures of `audit` or `run`. Like `metrics.duckdb`, it hides no small group; its report does."""

    def __init__(
        self, tables: Tables, settings: Settings, warnings: list[str], missing_wording: str | None = None
    ) -> None:
        self._tables, self._settings, self._missing_wording = tables, settings, missing_wording
        self.warnings = warnings

    def __iter__(self) -> Iterator[str]:
        """The names of the views."""
        return iter(PUBLISHED)

    def __getitem__(self, view: str) -> pl.DataFrame:
        """A view by its name in SQL, such as "criteria"."""
        if view not in PUBLISHED:
            raise KeyError(f"{view!r} is not a view. Choose one of {', '.join(PUBLISHED)}.")
        return PUBLISHED[view].conform(self._tables[view])

    def write_report(self, folder: str | PathLike[str], period: str | None = None) -> list[Path]:
        """Write a draft of the report into `folder`, and return the paths of its PDF (given Pango), HTML and JSON.

        `period` is as for `equita report`. Raises `UsageError` if the settings lack what the report prints.
        """
        from equita.pipeline.runner.reporting import write_report_to

        if self._missing_wording:
            raise UsageError(self._missing_wording)
        with collecting_warnings() as warnings:
            asked = None if period is None else Period.parse(period)
            paths = write_report_to(Path(folder), self._settings, self._tables, asked)
        self.warnings += warnings
        return paths

    def _verdicts(self) -> tuple[CriterionVerdict, ...]:
        return CRITERIA.rows(self._tables, grain="all", role="chosen")

    def __repr__(self) -> str:
        verdicts: dict[str, dict[str, str]] = defaultdict(dict)
        for row in self._verdicts():
            verdicts[row.criterion][row.attribute] = row.verdict
        for watched in METRIC_VERDICTS.rows(self._tables, grain="all", role="chosen"):
            verdicts[watched.metric][watched.attribute] = watched.verdict
        judged = (f"{name} over the whole log {by_attribute}, " for name, by_attribute in verdicts.items())
        return f"<Result: {''.join(judged)}{len(self.warnings)} warnings>"

    def _repr_html_(self) -> str:
        from equita.reports.notebook import write_notebook_html

        return write_notebook_html(self._tables, self._settings.spec, self.warnings)
