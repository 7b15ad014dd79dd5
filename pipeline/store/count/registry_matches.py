"""Count the cases whose person is in the registry, archive those counts, and warn when few are."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from equita.pipeline.core.count.cells import bucket_sql
from equita.pipeline.core.count.matches import registry_matches
from equita.pipeline.read.ages import CENTURY, MAX_AGE, YEAR, age_band_sql, day_number_sql
from equita.pipeline.read.derived import IMPOSSIBLE_BIRTHS
from equita.pipeline.store.checks.misspelt_keys import find_mismatch
from equita.pipeline.store.count.case_queries import cases_sql, day_sql
from equita.pipeline.store.db.store import Store
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings
from equita.schemas.spec import birth_column
from equita.schemas.views.counts import REGISTRY_MATCHES
from equita.schemas.vocabulary import UNDECLARED

_SUMS = "sum(n)::BIGINT AS n, sum(matched)::BIGINT AS matched"


def count_matches(store: Store, settings: Settings, as_of: date) -> pl.DataFrame:
    """The view `registry_matches`."""
    if not settings.people:
        return REGISTRY_MATCHES.frame()
    return registry_matches(store.frame(_with_archived_sql(settings, as_of, "true")), settings.spec)


def archive_matches(store: Store, settings: Settings, cutoff: date, as_of: date) -> None:
    if settings.people:
        sums = _with_archived_sql(settings, as_of, f"decided_on < {day_sql(cutoff)}")
        store.execute(
            f"""CREATE OR REPLACE TEMP TABLE archiving AS {sums};
                DELETE FROM archived_matches; INSERT INTO archived_matches FROM archiving; DROP TABLE archiving"""
        )


def _with_archived_sql(settings: Settings, as_of: date, where: str) -> str:
    live = f"""SELECT {bucket_sql(settings.spec)} AS bucket, selected, n, n * matched::INT AS matched
               FROM ({cases_sql(settings, as_of, with_outcomes=False)}) WHERE {where}"""
    return f"SELECT bucket, selected, {_SUMS} FROM ({live} UNION ALL FROM archived_matches) GROUP BY ALL"


def few_matched_warnings(
    store: Store, settings: Settings, counts: Counts, as_of: date
) -> tuple[list[DataWarning], str | None]:
    """The lasting warning, which names nobody, and an example with real keys, which must only be printed."""
    matches = counts.registry_matches
    if not (settings.people and matches["too_few"].any()):
        return [], None
    whole_log = matches.filter(grain="all")
    cases = cases_sql(settings, as_of, with_outcomes=False, with_groups=False)
    mismatch = find_mismatch(store, f"({cases})")
    if not (whole_log["too_few"].any() or mismatch.cause):  # the registry may just lag behind the latest cases
        return [], None
    shares = " and ".join(
        f"{100 * matched // n}% of the cases with a {decision}"
        for decision, n, matched in whole_log.reverse().select("decision", "n", "matched").rows()
    )
    effect = f"The others have a blank in {', '.join(settings.registry_factors)}. "
    if settings.registry_attributes:
        effect = (
            f"The others are {UNDECLARED!r}, and in the windows where few match (see the view "
            f"{REGISTRY_MATCHES.name}) no verdict on {', '.join(settings.registry_attributes)} is within. "
        )
    message = f"the registry has the person of {shares}. {effect}{mismatch.remedy(settings)}"
    unmatched = int((whole_log["n"] - whole_log["matched"]).sum())
    return [DataWarning(WarningKind.FEW_MATCHED, message, unmatched, "people.key")], mismatch.example


def impossible_births(store: Store, settings: Settings) -> Iterator[DataWarning]:
    """Warn of the rows whose person, by the registry, was not yet born or cannot have been alive."""
    day = day_number_sql("decided_on")
    for position, (name, stated) in enumerate(settings.attributes.items()):
        if name not in settings.registry_attributes or stated.derive != "age":
            continue
        birth = birth_column(position)
        # Few births can be impossible for any day of the log, so the join is small.
        doubtful = f"""SELECT id, {birth} FROM people, (SELECT min({day}) AS low, max({day}) AS high FROM decisions)
                       WHERE {birth} >= {CENTURY} AND {birth} NOT BETWEEN high - {MAX_AGE * YEAR} AND low"""
        if rows := store.value(
            f"""SELECT count(*) FROM decisions JOIN ({doubtful}) AS born ON born.id = person
                WHERE decided_on IS NOT NULL AND {age_band_sql(stated, birth, day)} IS NULL"""
        ):
            message = (
                f"{rows:,} rows of the log are {UNDECLARED!r} in attributes.{name}, since the registry's column "
                f"{settings.attribute_sources[name]!r} gives them {IMPOSSIBLE_BIRTHS}. Mend those dates, or list "
                f"stand-ins for blank in attributes.{name}.missing."
            )
            yield DataWarning(WarningKind.NOT_DERIVED, message, rows, f"attributes.{name}.from", name)
