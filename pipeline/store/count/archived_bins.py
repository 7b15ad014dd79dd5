"""Archive the score bins of the rows that retention removes, so that the tests of feedback loops keep their history."""

from equita.pipeline.core.count.cells import ArchivedBins, CaseRelations, Scale, attribute_columns
from equita.pipeline.core.count.score_bins import BIN_SUMS, binned_cases, choose_scales, histograms
from equita.pipeline.database import literal
from equita.pipeline.store.db.store import Store
from equita.schemas.settings import Settings


def archive_bins(store: Store, settings: Settings, relations: CaseRelations, expiring: str) -> None:
    """Add the bins of the cases that meet the condition `expiring`. A cell keeps sums, and no id or feature."""
    spec, columns = settings.spec, _logged_columns(settings)
    if not histograms(spec):
        return
    scales, attributes = choose_scales(relations, spec), ", ".join(attribute_columns(spec))
    for histogram in histograms(spec):
        binned_cases(relations.cases.filter(expiring), spec, histogram, scales).project(
            f"""{literal(histogram.name)}, {literal(columns[histogram.column])}, bucket, [{attributes}], bin,
                selected, explored, positive, n, position_sum, live_position_sum"""
        ).insert_into("archived_bins")
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE archiving AS
                SELECT * EXCLUDE (n, position_sum, live_position_sum), {BIN_SUMS} FROM archived_bins GROUP BY ALL;
            DELETE FROM archived_bins; INSERT INTO archived_bins BY NAME FROM archiving; DROP TABLE archiving"""
    )
    kept = store.fact("archived_scales") or {}
    store.set_fact("archived_scales", kept | {columns[column]: scale for column, scale in scales.items()})


def archived_bins(store: Store, settings: Settings) -> ArchivedBins | None:
    """Return the archived bins of the columns now named: those of an earlier shadow say nothing of this one."""
    spec, columns = settings.spec, _logged_columns(settings)
    kept = store.fact("archived_scales") if histograms(spec) else None
    if kept is None:
        return None
    attributes = (f"attributes[{i + 1}] AS {name}" for i, name in enumerate(attribute_columns(spec)))
    named = ", ".join(map(literal, columns.values()))
    return ArchivedBins(
        store.connection.sql(f"SELECT *, {', '.join(attributes)} FROM archived_bins WHERE logged_as IN ({named})"),
        {column: Scale(*kept[name]) for column, name in columns.items() if name in kept},
    )


def _logged_columns(settings: Settings) -> dict[str, str]:
    score = settings.score
    named = {"score": score.column, "shadow": score.shadow} if score else {}
    return {column: name for column, name in named.items() if name}
