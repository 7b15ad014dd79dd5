"""Which column of a file fills each column of a row."""

from equita.schemas.rows import FileKind, attribute_column, feature_column, row_columns
from equita.schemas.settings import Settings

OUTCOME_ROLES = ("outcome", "outcome_on", "reported")


def column_of_role(settings: Settings, kind: FileKind) -> dict[str, str]:
    """For each of `row_columns` that is read from the file, its column as the settings name it."""
    log, outcome = settings.log, settings.outcome
    columns = {
        "id": log.id,
        "decided_on": log.time,
        "n": log.count,
        "score": settings.score.column if settings.score else None,
        "selected": settings.decision.column,
        "explored": log.explored,
        "model_version": log.model_version,
        "segment": log.segment,
        **{attribute_column(position): name for position, name in enumerate(settings.attributes)},
        **{feature_column(position): name for position, name in enumerate(log.features)},
    }
    if outcome:
        columns |= {"outcome": outcome.column, "outcome_on": outcome.time, "reported": outcome.reported}
    return {role: column for role in row_columns(settings, kind) if (column := columns.get(role))}
