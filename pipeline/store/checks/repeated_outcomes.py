"""Find the cases that have several dated rows of outcomes. Most logs have none, and then pay for no choice."""

from equita.pipeline.store.db.store import Store
from equita.schemas.settings import Settings

IS_REPEATED = "hash(id) IN (FROM repeated_outcomes)"  # two ids can share a hash, which costs only time


def may_repeat(settings: Settings) -> bool:
    return bool(settings.outcome and settings.outcome.has_source and settings.outcome.time)


def find_repeated_outcomes(store: Store, settings: Settings) -> None:
    """Fill the temporary table of `IS_REPEATED`, unless it was filled from the same rows."""
    if not may_repeat(settings):
        return
    rows = store.value('SELECT coalesce(bit_xor(hash(load_id, "row")), 0) FROM outcomes')
    store.execute("CREATE TEMP TABLE IF NOT EXISTS searched_outcomes (rows_hash UBIGINT)")
    if store.value("FROM searched_outcomes") != rows:
        store.execute(
            f"""CREATE OR REPLACE TEMP TABLE repeated_outcomes AS
                    SELECT hash(id) AS id_hash FROM outcomes GROUP BY 1 HAVING count(*) > 1;
                CREATE OR REPLACE TEMP TABLE searched_outcomes AS SELECT {rows}::UBIGINT"""
        )


def repeated_rows_sql(settings: Settings) -> str:
    """SQL for the rows of those cases, but for any dated before its decision, which is no outcome of it."""
    rows = f"(FROM outcomes WHERE {IS_REPEATED})"
    if not settings.log.time:
        return rows
    in_order = "own.id = decided.id AND coalesce(own.outcome_on >= decided.decided_on, true)"
    return f"(SELECT own.* FROM {rows} AS own JOIN decisions AS decided ON {in_order})"
