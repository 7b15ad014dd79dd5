"""The SQL that turns stored rows into cases: it joins each decision to its outcome, as known on the as-of date."""

from collections.abc import Callable
from datetime import date
from functools import partial

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import CaseRelations
from equita.pipeline.core.count.cells import Scale, SourceCells, attribute_columns
from equita.pipeline.core.count.decision_parts import amount_sums
from equita.pipeline.core.count.source_cells import cell_sums, other_parts
from equita.pipeline.database import literal
from equita.pipeline.store.checks.repeated_outcomes import find_repeated_outcomes
from equita.pipeline.store.count.archived_bins import archived_bins
from equita.pipeline.store.count.case_outcomes import NO_OUTCOME, outcome_columns, outcome_join
from equita.pipeline.store.count.registry_join import with_registry
from equita.pipeline.store.db.store import Store
from equita.schemas.rows import attribute_fields, factor_columns
from equita.schemas.settings import Settings, json_sha256
from equita.schemas.settings_table import ARCHIVE
from equita.schemas.spec import MODEL_VERSION, SEGMENT, amount_column, breakdown_column, feature_column, stage_column
from equita.schemas.text import fold

_YESES_AND_NOES = """(SELECT * REPLACE (true AS selected, n_selected AS n) FROM decisions
                      UNION ALL SELECT * REPLACE (false AS selected, n - n_selected AS n) FROM decisions)"""


def day_sql(day: date) -> str:
    return f"DATE '{day.isoformat()}'"


def case_relations(store: Store, settings: Settings, as_of: date) -> CaseRelations:
    """The store's cases and archived counts, as the core's `count` takes them."""
    find_repeated_outcomes(store, settings)
    archived, attributes = _archived_cells_sql(settings), ", ".join(attribute_columns(settings.spec))
    sql = store.connection.sql
    # The registry's own rows show the groups of people who have no case yet.
    holders = [with_registry(settings, "decisions"), f"({archived})", *["people"] * bool(settings.registry_attributes)]
    every_row = " UNION ALL BY NAME ".join(f"SELECT COLUMNS('^(attribute|birth)_') FROM {rows}" for rows in holders)

    def of_part(part: str, query: str) -> DuckDBPyRelation:
        is_apart = settings.counts_in_source and part in other_parts(settings.spec)
        return sql(f"WITH decisions AS (FROM counted_parts WHERE part = '{part}') {query}" if is_apart else query)

    def under_way(part: str) -> DuckDBPyRelation:
        rows = of_part(part, cases_sql(settings, as_of, with_outcomes=False, with_undecided=True))
        return rows.filter(f"selected IS NULL AND {stage_column(0)}")

    return CaseRelations(
        cases=sql(cases_sql(settings, as_of)),
        decisions=sql(cases_sql(settings, as_of, with_outcomes=False, with_groups=False)),
        weighted=is_weighted(settings),
        archived=sql(archived),
        archived_people=sql("FROM archived_person_sums"),
        archived_score_unit=store.fact("archived_score_unit") or 0,
        all_groups=sql(f"SELECT {attributes} FROM ({every_row})"),
        archived_bins=archived_bins(store, settings),
        archived_levels={
            column: sql(_archived_levels_sql(settings, name, column))
            for name, column in own_dimensions(settings).items()
        },
        under_way=under_way if settings.stages else None,
        source_cells=_source_cells(store, settings, partial(of_part, query=cases_sql(settings, as_of)))
        if settings.counts_in_source
        else None,
    )


def is_weighted(settings: Settings) -> bool:
    """Whether stored rows have `n`, the number of cases that each stands for."""
    return bool(settings.log.count or settings.counts_in_source)


def quarantine_table(settings: Settings) -> str:
    return "counted_quarantine" if settings.counts_in_source else "quarantine"


def counted_for(settings: Settings, as_of: date) -> str | None:
    """A hash of what the cells of a log that is counted in its source are split by, besides how it is read."""
    split_by = [str(as_of), settings.windows.every, settings.marked(ARCHIVE, stated_only=True)]
    return json_sha256(split_by) if settings.counts_in_source else None


def own_dimensions(settings: Settings) -> dict[str, str]:
    """The dimensions that the other archived counts do not keep."""
    return {name: column for name, column in settings.log.dimensions.items() if column not in (SEGMENT, MODEL_VERSION)}


def _source_cells(store: Store, settings: Settings, cases_of: Callable[[str], DuckDBPyRelation]) -> SourceCells:
    parts, fitted = {part: cases_of(part) for part in other_parts(settings.spec)}, store.fact("counted_scores")
    return SourceCells(parts, fitted["bands"], {column: Scale(*scale) for column, scale in fitted["scales"].items()})


def cases_sql(
    settings: Settings, as_of: date, with_outcomes: bool = True, with_groups: bool = True, with_undecided: bool = False
) -> str:
    """One row for each stored decision up to as-of, with a column even for what the settings do not name.

    An undecided row gives none, unless `with_undecided`: its `selected` is then NULL. With `decision.count` a row gives
    two: its yeses, and its noes. Without `with_outcomes` or `with_groups` a join is spared, and the outcomes or the
    attributes from the registry are NULL. The recommendation, stages and amounts have columns only where named.
    With outcomes, `find_repeated_outcomes` must have run.
    """
    log, decision = settings.log, settings.decision
    rows, own = _YESES_AND_NOES if decision.count else "decisions", attribute_fields(settings, "decisions")
    key = "d.id" if log.id else "(d.load_id::UBIGINT << 40) + d.row::UBIGINT"
    columns = {
        "id": "d.id" if log.id else "NULL::VARCHAR",
        "case_key": f"hash({key}, d.selected)" if decision.count else f"hash({key})",
        "decided_on": "d.decided_on" if log.time else "NULL::DATE",
        "n": "d.n" if is_weighted(settings) else "1::BIGINT",
        "score": _score(settings, "score"),
        "shadow": _score(settings, "shadow") if settings.score and settings.score.shadow else "NULL::DOUBLE",
        "person": "d.person" if log.person else "NULL::VARCHAR",
        "selected": "d.selected",
        "explored": "coalesce(d.explored AND d.selected, false)" if log.explored else "false",
        "segment": "d.segment" if log.segment else "NULL::VARCHAR",
        "model_version": "d.model_version" if log.model_version else "NULL::VARCHAR",
        **{c: f"d.{c}" if with_groups or c in own else "NULL::VARCHAR" for c in attribute_columns(settings.spec)},
        **({"matched": "d.matched"} if with_groups and settings.people else {}),
        **{feature_column(i): f"d.{feature_column(i)}" for i in range(len(log.features))},
        **{field: f"d.{field}" for field in settings.challenger_sources},
        **{breakdown_column(i): f"d.{breakdown_column(i)}" for i in range(len(log.breakdown))},
        **{name: f"d.{name}" for name in factor_columns(settings, "decisions")},
        **{name: f"d.{name}" for name in factor_columns(settings, "people") if with_groups},
        **_recommendation_columns(settings),
        **{stage_column(i): f"d.{stage_column(i)}" for i in range(len(settings.stages))},
        **_amount_columns(settings),
        **{name: f"d.{name}" for name in cell_sums(settings.spec) if settings.counts_in_source},
        **(outcome_columns(settings, day_sql(as_of), quarantine_table(settings)) if with_outcomes else NO_OUTCOME),
    }
    joined = with_registry(settings, rows) if with_groups else rows
    join = outcome_join(settings, day_sql(as_of)) if with_outcomes else ""
    conditions = [f"d.decided_on <= {day_sql(as_of)}" if log.time else "true", "d.n > 0" if log.count else "true"]
    conditions += ["d.selected IS NOT NULL"] if settings.has_undecided and not with_undecided else []
    return f"""SELECT {", ".join(f"{sql} AS {name}" for name, sql in columns.items())}
               FROM {joined} AS d {join} WHERE {" AND ".join(conditions)}"""


def cases_by_spelling(store: Store, settings: Settings, as_of: date, column: str) -> list[tuple[str | None, int]]:
    """Each value of `column` with its number of cases, live and archived."""
    is_joined = column.startswith("attribute") and column not in attribute_fields(settings, "decisions")
    queries = (cases_sql(settings, as_of, with_outcomes=False, with_groups=is_joined), _archived_cells_sql(settings))
    return store.rows(" UNION ALL ".join(f"SELECT {column}, sum(n) FROM ({rows}) GROUP BY 1" for rows in queries))


def _archived_cells_sql(settings: Settings) -> str:
    """The archived counts under the core's column names."""
    return f"SELECT * EXCLUDE (attributes), {_unpacked_sql(settings)} FROM archived_cells"


def _archived_levels_sql(settings: Settings, name: str, column: str) -> str:
    return f"""SELECT *, level AS {column}, {_unpacked_sql(settings)}
               FROM archived_breakdown WHERE dimension = {literal(fold(name))}"""


def _unpacked_sql(settings: Settings) -> str:
    """The columns that an archived cell keeps in lists."""
    lists = {"attributes": attribute_columns(settings.spec), "amount_sums": list(amount_sums(settings.spec))}
    return ", ".join(f"{of}[{i + 1}] AS {name}" for of, names in lists.items() for i, name in enumerate(names))


def _score(settings: Settings, column: str) -> str:
    score = settings.score
    if not score:
        return "NULL::DOUBLE"
    return f"round(1 - d.{column}, 15)" if score.is_probability and score.higher_means == "no" else f"d.{column}"


def _amount_columns(settings: Settings) -> dict[str, str]:
    applies = {None: "true", "yes": "d.selected", "no": "NOT d.selected"}
    return {
        amount_column(i): f"CASE WHEN {applies[amount.only_for]} THEN d.{amount_column(i)} END"
        for i, amount in enumerate(settings.amounts.values())
    }


def _recommendation_columns(settings: Settings) -> dict[str, str]:
    """A yes by lottery is no person's decision, so such a case counts as having had no recommendation."""
    if not settings.recommendation:
        return {}
    by_person = "NOT coalesce(d.explored AND d.selected, false)" if settings.log.explored else "true"
    return {
        "recommended": f"CASE WHEN {by_person} THEN d.recommended END",
        "referred": f"({by_person} AND d.referred)" if settings.recommendation.referred else "false",
    }
