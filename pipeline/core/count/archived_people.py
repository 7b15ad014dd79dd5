"""Extend `person_sums` to the archived cases, whose rows no longer say whose they were.

Before any row is removed, the view is kept as it stands. A row of the view that has not changed since is exact. One
that has gained cases takes them to be of the same people as before, which errs on the wide side.
"""

import polars as pl

from equita.schemas.person_sums import OF_WHOLE_GROUP, ROW_KEY, excess, fewest_people, pair_sums
from equita.schemas.spec import MODEL_VERSION, Spec
from equita.schemas.text import fold
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import WINDOW

_c = pl.col


def with_archived(totals: pl.DataFrame, live: pl.DataFrame, kept: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """The view for all cases, from their totals, the view for those with rows, and the view that was kept."""
    figures = [name for name in PERSON_SUMS.columns if name not in ROW_KEY]
    is_version = _c("dimension").is_in([name for name, column in spec.dimensions.items() if column == MODEL_VERSION])
    rows = totals.with_columns(_folded(totals, "group_name"), _folded(totals, "segment", is_version))
    key = [name + "_key" * (name in ("group_name", "segment")) for name in (*ROW_KEY, "dimension")]
    for suffix, sums in (("_live", live), ("_kept", kept)):
        named = sums.with_columns(_folded(sums, "group_name"), _folded(sums, "segment", is_version))
        rows = rows.join(named.select(*key, _c(figures).name.suffix(suffix)), key, "left", nulls_equal=True)
    rows = rows.join(_most_in_window(kept), WINDOW, "left", nulls_equal=True)
    recent = live.filter(OF_WHOLE_GROUP, grain="all", metric="selection_rate")
    recent = recent.select("attribute", "group_name", cases_recent="cases", pairs_recent="pairs")
    rows = rows.join(recent, ["attribute", "group_name"], "left")
    all_live = _c("cases").eq_missing(_c("cases_live"))
    unchanged = _c("cases").eq_missing(_c("cases_kept")) & _c("total").eq_missing(_c("total_kept"))
    rows = _with_stand_ins(rows).sort(*ROW_KEY, "dimension")
    return rows.with_columns(
        pl.when(all_live).then(f"{name}_live").when(unchanged).then(f"{name}_kept").otherwise(estimate).alias(name)
        for name, estimate in _estimates().items()
    )


def _estimates() -> dict[str, pl.Expr]:
    """The sums of a row that changed: its new pairs of cases are as often of one person as the kept or the live."""
    cases, kept, live = (_c(name).cast(pl.Float64) for name in ("cases", "cases_kept", "cases_live"))

    def all_pairs(n: pl.Expr) -> pl.Expr:
        return n * (n - 1)

    def grown(of_kept: pl.Expr, of_live: pl.Expr) -> pl.Expr:
        shares = _per_pair(of_kept, kept, _c("pairs_kept")), _per_pair(of_live, live, _c("pairs_live"))
        added = (all_pairs(cases) - all_pairs(kept)).clip(lower_bound=0)
        return pl.min_horizontal(of_kept + pl.max_horizontal(shares) * added, all_pairs(cases))

    pairs = grown(_c("pairs_kept"), _c("pairs_live")).ceil()
    still_there = _c("people_kept") - (kept - cases).clip(lower_bound=0)
    moved = pl.max_horizontal(_c("moved_cases_kept") * cases / kept, "moved_cases_live")
    return pair_sums(pairs, grown(_c("excess_kept"), excess("_live"))) | {
        "people": pl.max_horizontal(still_there, "people_live", fewest_people(cases, pairs)),
        "moved_cases": moved.ceil(),
    }


def _per_pair(value: pl.Expr, cases: pl.Expr, pairs: pl.Expr) -> pl.Expr:
    """A sum over pairs, for each pair of further cases that the same people make.

    Someone with n cases has n(n − 1) pairs, and gains them at the pace of n². That allowance is at most double, so
    that people who seldom come back add next to nothing.
    """
    return value / cases / cases * (1 + cases / pl.max_horizontal(pairs, cases))


def _with_stand_ins(rows: pl.DataFrame) -> pl.DataFrame:
    """Give a row that was not kept, as when an intersection is new, the worst that its window's kept rows allow.

    With none, as when log.person is new, its people come back as often as the group's do in the rows that are left,
    and their cases count as one. With no such row either, all its cases are one person's.
    """
    cases, missing = _c("cases").cast(pl.Float64), _c("cases_kept").is_null()
    recent = _c("cases_recent"), _c("pairs_recent")
    like_recent = _per_pair(_c("pairs_recent"), *recent) * cases * pl.max_horizontal(cases, "cases_recent")
    pairs = pl.coalesce(_c("most_pairs") + _c("pairs_live").fill_null(0), like_recent)
    pairs = pl.min_horizontal(pairs, cases * (cases - 1))
    stand_ins: dict[str, pl.Expr | str] = {
        "cases_kept": "cases",
        "people_kept": (_c("cases") - _c("cases_live").fill_null(0) - _c("most_repeats")).fill_null(1),
        "pairs_kept": pairs,
        "excess_kept": pairs,
        "moved_cases_kept": pl.min_horizontal(cases, 2 * _c("most_repeats"), pairs),
    }
    return rows.with_columns(excess_kept=excess("_kept")).with_columns(
        pl.when(missing).then(value).otherwise(name).alias(name) for name, value in stand_ins.items()
    )


def _most_in_window(kept: pl.DataFrame) -> pl.DataFrame:
    """For each window, the most pairs and repeated cases that the groups of one attribute held."""
    groups = kept.filter(OF_WHOLE_GROUP, metric="selection_rate").group_by(*WINDOW, "attribute")
    sums = groups.agg(most_pairs=pl.sum("pairs"), most_repeats=(_c("cases") - _c("people") + _c("moved_cases")).sum())
    return sums.drop("attribute").group_by(WINDOW).max()


def _folded(rows: pl.DataFrame, column: str, as_spelled: pl.Expr | bool = False) -> pl.Expr:
    """A name whatever its spelling, since the commonest one can change."""
    keys = {name: fold(name) for name in rows[column].drop_nulls().unique()}
    return pl.when(as_spelled).then(column).otherwise(_c(column).replace(keys)).alias(f"{column}_key")
