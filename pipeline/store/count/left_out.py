"""Find the stored rows that are valid but no cases: the undecided, the filtered, and those dated in the future."""

from datetime import date
from itertools import repeat
from operator import add

from equita.pipeline.core.count.cells import grouping_columns
from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.measure.left_out import PeopleByGroup, UndecidedByPerson
from equita.pipeline.store.count.case_queries import day_sql, is_weighted, quarantine_table
from equita.pipeline.store.count.group_totals import UncountedRows
from equita.pipeline.store.count.registry_join import with_registry, with_registry_groups
from equita.pipeline.store.db.row_tables import attribute_list
from equita.pipeline.store.db.store import Store
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings
from equita.schemas.views.data_quality import LeftOutReason
from equita.schemas.vocabulary import INTERSECTION_JOINER


def up_to_sql(settings: Settings, as_of: date) -> str:
    """The condition on rows that are not dated after as-of. An undecided or a filtered one may have no date."""
    return f"coalesce(decided_on <= {day_sql(as_of)}, true)" if settings.log.time else "true"


def future_sql(settings: Settings, as_of: date) -> str:
    """The condition on decisions dated after both as-of and today, which no earlier as-of explains."""
    return f"decided_on > {day_sql(max(as_of, settings.today()))}" if settings.log.time else "false"


def row_cases_sql(settings: Settings) -> str:
    return "n" if is_weighted(settings) else "1"


def rows_sql(settings: Settings, condition: str = "true", table: str = "") -> str:
    """An aggregate: how many of the log's rows meet the condition. A cell that was counted in the source has many."""
    each = f"{table}n_rows" if settings.counts_in_source else "1"
    return f"coalesce(sum({each}) FILTER ({condition}), 0)::BIGINT"


def left_out_rows(store: Store, settings: Settings, as_of: date) -> list[UncountedRows]:
    queries = [
        (LeftOutReason.UNDECIDED, "FROM archived_undecided"),
        (LeftOutReason.UNDECIDED, "SELECT attributes, count(*), sum(cases) FROM archived_undated GROUP BY 1"),
        (LeftOutReason.FUTURE, _totals_sql(settings, future_sql(settings, as_of))),
    ]
    if settings.has_undecided:
        undecided = f"selected IS NULL AND {up_to_sql(settings, as_of)}"
        queries.append((LeftOutReason.UNDECIDED, _totals_sql(settings, undecided)))
    if settings.log.keep or settings.log.skip:
        filtered = f"""SELECT attributes, {rows_sql(settings)}, sum(coalesce(n, 1))
                       FROM {with_registry_groups(settings, quarantine_table(settings))}
                       WHERE reason = '{QuarantineReason.FILTERED}' AND {up_to_sql(settings, as_of)} GROUP BY 1"""
        queries.append((LeftOutReason.FILTERED, filtered))
    return [
        UncountedRows(attributes, reason.value, rows, cases)
        for reason, query in queries
        for attributes, rows, cases in store.rows(query)
    ]


def undecided_by_person(store: Store, settings: Settings, as_of: date) -> PeopleByGroup:
    """The sums that widen the intervals of the share undecided, since one person may withdraw again and again."""
    sums: dict[tuple[str, str], UndecidedByPerson] = {}
    cases = row_cases_sql(settings)
    for attribute in settings.groupings if settings.log.person and settings.has_undecided else ():
        parts = ", ".join(f"lower({column})" for column in grouping_columns(settings.spec, attribute))
        by_person = f"""SELECT [{parts}] AS parts, person IS NOT NULL AS named, sum({cases})::DOUBLE AS n,
                            coalesce(sum({cases}) FILTER (selected IS NULL), 0)::DOUBLE AS k
                        FROM {with_registry(settings, "decisions")} WHERE {up_to_sql(settings, as_of)} AND {cases} > 0
                        GROUP BY parts, person"""
        # A case with a blank person is a person of its own, and in no pair.
        pairs = ", ".join(f"sum(if(named, {product}, 0))" for product in ("n * (n - 1)", "k * (n - 1)", "k * (k - 1)"))
        totals = f"SELECT parts, sum(if(named, 1, n)), sum(n), sum(k), {pairs} FROM ({by_person}) GROUP BY parts"
        for spellings, *values in store.rows(totals):
            key = attribute, INTERSECTION_JOINER.join(map(group_key, spellings))
            sums[key] = UndecidedByPerson(*map(add, values, sums.get(key, repeat(0))))
    return sums


def archive_undecided(store: Store, settings: Settings, cutoff: date) -> None:
    """Keep the counts of the undecided rows dated before `cutoff`, or their share would shrink as rows expire."""
    if settings.has_undecided:
        expiring = f"selected IS NULL AND decided_on < {day_sql(cutoff)}"
        store.execute(
            f"""CREATE OR REPLACE TEMP TABLE undecided_totals AS SELECT attributes, sum("rows"), sum(cases)
                    FROM (FROM archived_undecided UNION ALL {_totals_sql(settings, expiring)}) GROUP BY 1;
                DELETE FROM archived_undecided; INSERT INTO archived_undecided FROM undecided_totals"""
        )


def _totals_sql(settings: Settings, condition: str) -> str:
    sums = f"{rows_sql(settings)}, sum({row_cases_sql(settings)})"
    rows = with_registry(settings, f"(FROM decisions WHERE {condition})")
    return f"SELECT {attribute_list(settings)}, {sums} FROM {rows} GROUP BY 1"
