"""Check the stored scores and amounts, all files together: a scale often changes from one file to the next."""

from collections.abc import Iterator
from datetime import date
from functools import partial

import polars as pl
import polars.selectors as cs

from equita.pipeline.read.number_check import number_warnings
from equita.pipeline.read.number_columns import PROFILE, NumberColumn, number_columns, profile_sql
from equita.pipeline.store.db.store import Store
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings


def stored_number_warnings(store: Store, settings: Settings, as_of: date) -> Iterator[DataWarning]:
    log = settings.log
    period = "date_trunc('month', decided_on)::DATE" if log.time else "model_version" if log.model_version else "NULL"
    is_case = "selected IS NOT NULL" + (f" AND decided_on <= DATE '{as_of}'" if log.time else "")

    def profile(column: NumberColumn, key: str) -> pl.DataFrame:
        numbers = f"SELECT {key} AS period, selected, {column.field} AS x FROM decisions WHERE {is_case}"
        return store.frame(profile_sql(numbers)).with_columns(cs.date().dt.to_string("%Y-%m")).cast(PROFILE)

    for column in number_columns(settings):
        if not column.edges:
            by_segment = partial(profile, column, "segment") if log.segment else None
            if period == "NULL" and column.is_cut:  # a new model may show only as a new file
                files = {str(load): file for load, file in store.rows("SELECT id, held_by FROM loads")}
                whole = profile(column, "load_id").with_columns(pl.col("period").replace(files))
            else:
                whole = profile(column, period)
            if column.is_challenger and whole.is_empty():
                if store.value(f"SELECT 1 FROM decisions WHERE {is_case} LIMIT 1"):
                    message = f"no case has a score in column {column.name!r}. Check its name in score.challengers."
                    yield DataWarning(WarningKind.NO_CHALLENGER, message, None, "score.challengers", withholds=False)
            # A challenger between 0 and 1 is a probability, whose range rules out codes and other units.
            elif not (column.is_challenger and ((whole["low"] >= 0) & (whole["high"] <= 1)).all()):
                yield from number_warnings(column, whole, by_segment)
