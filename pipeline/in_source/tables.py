"""Find the settings' columns in the user's queries, join the outcomes to the log, and count repeated ids."""

from dataclasses import dataclass

from equita.pipeline.in_source.engine import NUMBER_TYPES, Engine, translate
from equita.pipeline.in_source.values import SourceColumn
from equita.pipeline.read.column_mapping import columns_read
from equita.pipeline.read.header import WantedColumns, column_key
from equita.schemas.errors import InputRefused
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings


@dataclass(frozen=True)
class SourceTable:
    """The query of the log or of its outcomes."""

    kind: FileKind
    columns: dict[str, SourceColumn]  # by `column_key`
    ids: list[SourceColumn]
    rows: str  # SQL for them, with the column `in_decisions` or `in_outcomes`

    @property
    def surplus_sql(self) -> str:
        """An aggregate: how many rows have the id of an earlier one."""
        if len(self.ids) == 1 and self.ids[0].type in NUMBER_TYPES:
            key = self.ids[0].sql
        else:  # each part's length keeps 1, 23 apart from 12, 3
            parts = (f"CAST(length({part.trimmed}) AS TEXT) || ':' || nullif({part.trimmed}, '')" for part in self.ids)
            key = " || ".join(parts)
        return f"count({key}) - count(DISTINCT {key})"


def query_name(kind: FileKind) -> str:
    return f"equita_{kind}"


def describe(engine: Engine, settings: Settings, kind: FileKind, query: str) -> SourceTable:
    """Ask the engine for the query's columns, and refuse it if it lacks one."""
    name = query_name(kind)
    found = engine.column_types(translate(f"SELECT * FROM {name} WHERE 1 = 0", engine.dialect, {name: query}))
    header, wanted = (
        [name for name, _ in found],
        WantedColumns.named(*columns_read(settings, kind), settings.log.aliases),
    )
    if absent := wanted.absent_from(header):
        raise InputRefused(
            f"it has no column {', '.join(map(repr, absent))}. Its columns are {', '.join(map(repr, header))}. "
            "Mend the name in the settings or in the query."
        )
    columns, selected = {}, [f"1 AS in_{kind}"]
    for key, (position, *others) in wanted.positions(header).items():
        if others:
            raise InputRefused(f"it has more than one column {header[position]!r}. Select each column once.")
        columns[key] = SourceColumn(f"{kind}_{position}", found[position][1])
        selected.append(f"{engine.exact_sql(*found[position])} AS {columns[key].sql}")
    ids = [columns[column_key(part)] for part in settings.log.id_columns]
    return SourceTable(kind, columns, ids, f"SELECT {', '.join(selected)} FROM {name}")


def joined_sql(log: SourceTable, outcomes: SourceTable, dialect: str) -> str:
    """Return SQL for each decision with its outcome, and for the outcomes that have none."""
    keys = [
        (own.sql, other.sql) if own.type == other.type == "number" else (own.trimmed, other.trimmed)
        for own, other in zip(log.ids, outcomes.ids, strict=True)
    ]
    left, right = (
        f"SELECT *, {', '.join(f'{pair[side]} AS {table.kind}_key_{i}' for i, pair in enumerate(keys))} "
        f"FROM ({table.rows}) AS named"
        for side, table in enumerate((log, outcomes))
    )
    same = " AND ".join(f"decisions_key_{i} = outcomes_key_{i}" for i in range(len(keys)))
    if dialect != "sqlite":
        return f"SELECT * FROM ({left}) AS d FULL JOIN ({right}) AS o ON {same}"
    # SQLite indexes only a stored table, and only for a left join: otherwise it compares every pair of rows.
    return f"""WITH equita_d AS MATERIALIZED ({left}), equita_o AS MATERIALIZED ({right})
               SELECT equita_d.*, equita_o.* FROM equita_d LEFT JOIN equita_o ON {same} UNION ALL
               SELECT equita_d.*, equita_o.* FROM equita_o LEFT JOIN equita_d ON {same} WHERE in_decisions IS NULL"""
