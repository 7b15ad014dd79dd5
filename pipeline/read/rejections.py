"""Count a file's rejected rows, and refuse it, with the commonest causes, when they exceed `log.max_rejected`."""

from collections import Counter

import polars as pl

from equita.pipeline.read.cells import WEIGHT, RawBatch, shortened
from equita.pipeline.read.rejection_advice import explain_rejection
from equita.schemas.errors import InputRefused
from equita.schemas.quarantine import QuarantineReason as Reason
from equita.schemas.rows import FileKind, id_columns
from equita.schemas.settings import Settings

_CAUSES_SHOWN = 3


class RejectionCounter:
    def __init__(self, settings: Settings, kind: FileKind) -> None:
        self._settings, self._kind = settings, kind
        self._accepted = 0
        self._cases = self._bad_cases = 0  # with log.count, one bad row may stand for most of them
        self._causes: Counter[tuple[str, str | None]] = Counter()
        self._examples: dict[tuple[str, str | None], tuple[int, str | None]] = {}

    def add(self, accepted: pl.DataFrame, rejected: pl.DataFrame, cells: RawBatch) -> None:
        """Count the good and the bad rows of `cells`."""
        weight = pl.col("row").replace_strict(cells.frame["row"], cells.weights) if WEIGHT in cells.frame else None
        size = pl.len() if weight is None else weight.sum()
        self._accepted += accepted.select(size).item()
        if "n" in accepted:
            self._bad_cases += int(rejected["n"].sum())
            self._cases += int(rejected["n"].sum()) + int(accepted["n"].sum())
        causes = rejected.group_by("reason", "column", maintain_order=True).agg(
            size.alias("rows"), pl.first("row", "value")
        )
        for reason, column, rows, row, value in causes.iter_rows():
            self._causes[reason, column] += rows
            self._examples.setdefault((reason, column), (row, value))

    @property
    def rows(self) -> int:
        """The rows added so far, good and bad."""
        return self._accepted + self._causes.total()

    def enforce(self) -> None:
        bad_rows, allowed = self._causes.total(), self._settings.log.max_rejected
        for bad, total, what in (
            (bad_rows, self.rows, "rows are bad"),
            (self._bad_cases, self._cases, "cases are in bad rows"),
        ):
            if bad and bad / total > allowed:
                causes = (f"\n  {self._explain(*cause, n)}." for cause, n in self._causes.most_common(_CAUSES_SHOWN))
                raise InputRefused(
                    f"{bad:,} of its {total:,} {what}, more than log.max_rejected = {allowed:g} allows:"
                    + "".join(causes)
                )

    def _explain(self, reason: str, column: str | None, rows: int) -> str:
        row, value = self._examples[reason, column]
        shown = value and column not in (*id_columns(self._settings, self._kind), self._settings.log.person)
        example = f"row {row}" + (f" ({shortened(value)})" if value and shown else "")
        subject = f"{example} has" if rows == 1 else f"{example} and {rows - 1:,} more have"
        if self._kind == "people" and reason == Reason.BLANK_VALUE:
            return f"{subject} a blank {column!r}, which is people.key. Fill it in, or remove the row"
        return f"{subject} {explain_rejection(self._settings, Reason(reason), column or '', value)}"
