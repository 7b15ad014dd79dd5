"""Sum up the warnings about the data by kind, and decide which could overturn page one."""

from equita.schemas.data_warnings import WarningKind
from equita.schemas.findings.reservations import DataDoubt
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.data_quality import DATA_WARNINGS, DataWarningRow

_NOTABLE_SHARE = 0.01  # of the period's cases
_NOTABLE_UNDECLARED = 0.1  # of the log's: cases that could not be derived are still compared, as a group of their own


def find_data_warnings(data: SafeFigures) -> tuple[DataDoubt, ...]:
    """Those that could overturn page one first."""
    alike: dict[tuple[str, str | None], list[DataWarningRow]] = {}
    for warning in DATA_WARNINGS.rows(data.whole_log):
        alike.setdefault((warning.kind, warning.attribute), []).append(warning)
    doubts = []
    for (kind, attribute), warnings in alike.items():
        known = [warning.rows for warning in warnings if warning.rows is not None]
        rows = sum(known) if len(known) == len(warnings) else None
        files = tuple(dict.fromkeys(warning.file for warning in warnings if warning.file))
        # Page one has its own line for a period in which few cases match.
        notable = kind != WarningKind.FEW_MATCHED and (rows is None or rows >= _notable_rows(data, kind, attribute))
        doubts.append(DataDoubt(kind, attribute, rows, files, notable))
    return tuple(sorted(doubts, key=lambda doubt: not doubt.could_overturn))


def _notable_rows(data: SafeFigures, kind: str, attribute: str | None) -> float:
    """A share of the period's cases or, on an attribute, enough to move its smallest judged group by the tolerance."""
    spec = data.spec
    if kind == WarningKind.NOT_DERIVED:
        return _NOTABLE_UNDECLARED * sum(n for (of, _), n in data.group_cases.items() if of == attribute)
    groups = GROUP_COUNTS.rows(data.decisions.tables, attribute=attribute or next(iter(spec.attributes)))
    moving = (spec.tolerance_of(attribute) * group.n for group in groups if attribute and group.n >= spec.min_cases)
    return max(min([_NOTABLE_SHARE * sum(group.n for group in groups), *moving]), 1)
