"""All that a report is rendered from: the safe figures, the settings, the notes and the earlier final reports."""

from dataclasses import dataclass
from datetime import date

from equita.schemas.hiding import Restatement
from equita.schemas.metrics import amount_metric
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.settings import Settings


@dataclass(frozen=True)
class PolicyChange:
    """A setting marked POLICY that differs from the last final report's."""

    key: str  # such as policy.tolerance or outcome.horizon_days
    was: object
    now: object

    @property
    def metric(self) -> str | None:
        """The one that the setting is of, if it is an amount's."""
        table, _, name = self.key.rpartition(".")[0].partition(".")
        return amount_metric(name).name if table == "amounts" else None


@dataclass(frozen=True)
class ReportHistory:
    """Whether this report is final, and what has changed since the last one that was."""

    final: bool
    last_final: Period | None = None
    last_final_as_of: date | None = None
    restatements: tuple[Restatement, ...] = ()
    policy_changes: tuple[PolicyChange, ...] = ()
    has_lost_a_few: bool = False  # the report's own period was signed, with a few people more
    altered: tuple[Period, ...] = ()  # the signed periods that have changed by a few people at any time since


@dataclass(frozen=True)
class ReportData(SafeFigures):
    settings: Settings
    version: str
    counts_sha256: str  # of the counts as shown, since a hash of hidden ones could be guessed from
    record: ReportHistory
    notes: str  # the analyst's own words, as plain text; blank lines part paragraphs
