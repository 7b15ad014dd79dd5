"""Sum up the warnings about the data by kind."""

from equita.schemas.findings.beside_average import WarningsOfKind
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.data_quality import DATA_WARNINGS, DataWarningRow


def find_data_warnings(data: SafeFigures) -> tuple[WarningsOfKind, ...]:
    """Those that withhold verdicts first."""
    alike: dict[tuple[str, str | None], list[DataWarningRow]] = {}
    for warning in DATA_WARNINGS.rows(data.whole_log):
        alike.setdefault((warning.kind, warning.attribute), []).append(warning)
    found = []
    for (kind, attribute), warnings in alike.items():
        known = [warning.rows for warning in warnings if warning.rows is not None]
        files = tuple(dict.fromkeys(warning.file for warning in warnings if warning.file))
        rows = sum(known) if len(known) == len(warnings) else None
        found.append(WarningsOfKind(kind, attribute, rows, files, any(warning.withholds for warning in warnings)))
    return tuple(sorted(found, key=lambda warnings: not warnings.withholds))
