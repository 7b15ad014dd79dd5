"""The SQL that gives a decision `d` its outcome: which of its rows counts, and what it means to have none."""

from equita.pipeline.store.checks.repeated_outcomes import IS_REPEATED, may_repeat, repeated_rows_sql
from equita.schemas.log_settings import Outcome
from equita.schemas.settings import Settings

NO_OUTCOME = {"positive": "NULL::BOOLEAN"} | dict.fromkeys(("pending", "immature", "late", "reported"), "false")
_LAST_DELIVERED = "arg_max(own, (load_id, coalesce(outcome_on, '-infinity')))"


def outcome_join(settings: Settings, as_of: str) -> str:
    """The join to the one row of the outcome files that counts, if it is not blank and not dated after as-of."""
    outcome = settings.outcome
    if not (outcome and outcome.has_source):
        return ""
    is_filled = "(outcome IS NOT NULL OR reported)" if outcome.reported else "outcome IS NOT NULL"
    arrived, rows = f"coalesce(outcome_on <= {as_of}, true)" if outcome.time else "true", "FROM outcomes"
    if may_repeat(settings):
        several = f"FROM {repeated_rows_sql(settings)} WHERE {arrived} AND {is_filled if outcome.repeated else 'true'}"
        chosen = _chosen_sql(outcome, f"({several}) AS own")
        rows += f" WHERE NOT {IS_REPEATED} UNION ALL SELECT unnest(chosen) FROM ({chosen})"
    return f"LEFT JOIN (FROM ({rows}) WHERE {is_filled} AND {arrived}) AS o ON o.id = d.id"


def _chosen_sql(outcome: Outcome, rows: str) -> str:
    """The row that counts of each id's several `rows`, as the struct `chosen`."""
    if outcome.repeated == "any":  # the first yes, or else a no
        return f"SELECT arg_min(own, (outcome IS FALSE, outcome_on)) AS chosen FROM {rows} GROUP BY id"
    if outcome.repeated == "latest":  # an undated row is as late as its delivery
        other, replaces = "arg_max(own, outcome_on)", "last.outcome_on < other.outcome_on"
    else:  # a later delivery is a correction. But until the settings say so, no later date undoes a yes
        other = f"{_LAST_DELIVERED} FILTER (outcome)"
        replaces = "NOT last.outcome AND other.outcome_on < last.outcome_on"
    both = f"SELECT {_LAST_DELIVERED} AS last, {other} AS other FROM {rows} GROUP BY id"
    return f"SELECT CASE WHEN {replaces} THEN other ELSE last END AS chosen FROM ({both})"


def outcome_columns(settings: Settings, as_of: str, quarantine: str) -> dict[str, str]:
    outcome = settings.outcome
    if not outcome:
        return NO_OUTCOME
    both_dated = outcome.time and settings.log.time
    from_file = "o.id IS NOT NULL" + (" AND coalesce(o.outcome_on >= d.decided_on, true)" if both_dated else "")

    def recorded(column: str) -> str:
        return (
            f"coalesce(CASE WHEN {from_file} THEN o.{column} END, d.{column})" if outcome.has_source else f"d.{column}"
        )

    written, day, horizon = recorded("outcome"), recorded("outcome_on"), outcome.horizon_days
    visible = {"all": "true", "yes": "d.selected", "no": "NOT d.selected"}[outcome.observed_for]
    mature = f"d.decided_on <= {as_of} - {horizon}" if horizon else "true"
    arrived = f"coalesce({day} <= {as_of}, true)" if outcome.time else "true"
    late = f"coalesce({day} > d.decided_on + {horizon}, false)" if both_dated and horizon else "false"
    answer = f"CASE WHEN {arrived} THEN {written} END"
    reported = f"coalesce({recorded('reported')}, false) AND coalesce({written}, true) AND {mature} AND {arrived}"
    if outcome.repeated == "any":  # a yes after the horizon is a no within it
        answer = f"CASE WHEN {answer} THEN NOT {late} ELSE {answer} END"
        reported, late = f"{reported} AND NOT {late}", "false"
    if outcome.absent_means in ("yes", "no"):
        # A row that is blank or bad is there, and says that the outcome is not known.
        unknown = f"""SELECT id FROM outcomes WHERE outcome IS NULL
                      UNION ALL SELECT id FROM {quarantine} WHERE kind = 'outcomes' AND id IS NOT NULL"""
        is_absent = f"d.id NOT IN ({unknown})" if outcome.has_source else "true"
        answer = f"coalesce({answer}, CASE WHEN {is_absent} THEN {outcome.absent_means == 'yes'} END)"
        late = f"({late} AND {arrived})"
    return {
        "positive": f"CASE WHEN {visible} AND {mature} THEN {answer} = {outcome.yes_predicts == 'yes'} END",
        "pending": f"({visible} AND NOT ({mature}))",
        "immature": f"(NOT ({mature}))",
        "late": late,
        "reported": f"({reported})" if outcome.reported else "false",
    }
