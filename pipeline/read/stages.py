"""Work out from a row's stages and decision, as written, how far the case got."""

import polars as pl

from equita.schemas.row_checks import UNDECIDED_FLAG, contradiction_flag, filled_flag
from equita.schemas.spec import stage_column


def undecided_flag(field: str) -> str:
    """Name the flag column that is true where a stage's cell is a word for no answer yet."""
    return f"{field}_undecided"


def with_stages_settled(rows: pl.DataFrame, stages: int, by_threshold: bool) -> pl.DataFrame:
    """Return the rows with each stage true if passed, false if the case stopped there, and otherwise NULL.

    `selected` becomes false after a stage's no, and NULL while the case is under way. A blank stage was skipped if a
    later stage has an answer or the decision is a yes. Failing that, it is where a refused case stopped.
    """
    fields = [*map(stage_column, range(stages)), "selected"]
    yes, no = ([pl.col(field).eq_missing(answer) for field in fields] for answer in (True, False))
    waits = [pl.col(undecided_flag(field)) for field in fields[:-1]]
    rows = rows.with_columns(
        (yes[i] & pl.any_horizontal(False, *no[:i]) & (i < stages or not by_threshold)).alias(contradiction_flag(field))
        for i, field in enumerate(fields)
    )
    passed = [
        pl.when(no[i]).then(False)
        .when(pl.any_horizontal(yes[i:])).then(True)
        .when(waits[i]).then(None)
        .when(pl.any_horizontal(False, *no[i + 1 : stages], *waits[i + 1 :])).then(True)
        .when(no[stages]).then(False)
        for i in range(stages)
    ]  # fmt: skip
    reached = [pl.all_horizontal(True, *passed[:i]) for i in range(stages + 1)]
    settled = [pl.when(reached[i]).then(passed[i]) for i in range(stages)]
    is_stopped = pl.any_horizontal(stage.eq_missing(False) for stage in settled)
    selected = pl.when(is_stopped).then(False).when(reached[stages]).then("selected")

    def unless_unreadable(field: str, value: pl.Expr) -> list[pl.Expr]:
        """A word that is neither yes nor no stays NULL and filled, which is how validation finds it."""
        if filled_flag(field) not in rows:
            return [value.alias(field)]
        is_unreadable = pl.col(filled_flag(field)) & pl.col(field).is_null()
        return [pl.when(~is_unreadable).then(value).alias(field), is_unreadable.alias(filled_flag(field))]

    values = zip(fields, (*settled, selected), strict=True)
    columns = (column for field, value in values for column in unless_unreadable(field, value))
    return rows.with_columns(*columns, selected.is_null().alias(UNDECIDED_FLAG))
