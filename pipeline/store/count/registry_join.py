"""The SQL that gives rows of the log the attributes of their person, from the table `people`.

The join is made at every count, so the registry's latest row holds for all of a person's cases. Loading keeps one row
for each key, so it never multiplies them.
"""

from equita.pipeline.read.ages import age_band_sql, day_number_sql
from equita.schemas.rows import factor_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import attribute_column, birth_column


def with_registry(settings: Settings, rows: str) -> str:
    """`rows`, a table or a query in brackets, with the registry's attributes and factors, and `matched`."""
    if not settings.people:
        return rows
    groups = [
        age_band_sql(stated, f"people.{birth_column(i)}", "day_number") + f" AS {attribute_column(i)}"
        if stated.derive == "age"
        else f"people.{attribute_column(i)}"
        for i, (name, stated) in enumerate(settings.attributes.items())
        if name in settings.registry_attributes
    ]
    groups += (f"people.{name}" for name in factor_columns(settings, "people"))
    day = day_number_sql("decided_on") if settings.log.time else "NULL"
    return f"""(SELECT own.*, people.id IS NOT NULL AS matched, {", ".join(groups)}
                FROM (SELECT *, {day} AS day_number FROM {rows}) AS own LEFT JOIN people ON people.id = own.person)"""


def with_registry_groups(settings: Settings, entries: str) -> str:
    """`entries` of the quarantine, with the registry's groups filled into their list `attributes`."""
    if not settings.people:
        return entries
    groups = (
        f"coalesce({attribute_column(i)}, attributes[{i + 1}])"
        if name in settings.registry_attributes
        else f"attributes[{i + 1}]"
        for i, name in enumerate(settings.attributes)
    )
    return f"""(SELECT * REPLACE (CASE WHEN attributes IS NOT NULL THEN [{", ".join(groups)}] END AS attributes)
                FROM {with_registry(settings, entries)})"""
