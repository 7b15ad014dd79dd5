"""The pandera schema that a row must pass to be counted. Each check is named after its quarantine reason."""

from datetime import date

import polars as pl

from equita.schemas.pandera_import import SchemaErrors, config_context, pa
from equita.schemas.quarantine import QuarantineReason as Reason
from equita.schemas.rows import FileKind, row_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import attribute_column, stage_column

# Outside these lie typos and placeholders for "none" (1899-12-30, 1970-01-01, 9999-12-31), not decisions.
FIRST_DAY, LAST_DAY = date(1971, 1, 1), date(2099, 12, 31)
MAX_COUNT = 10**10
_COUNTS = ("n", "n_selected")
MAX_SCORE = 10**9  # scores are summed as scaled integers, which larger ones would overflow
MAX_AMOUNT = 10**12

UNDECIDED_FLAG = "undecided"  # the column that is true where the case has no decision, and that is no fault

RowRule = tuple[str, Reason, pl.Expr]


def filled_flag(field: str) -> str:
    """Name the flag column that is true where the cell had text. Blank and unreadable cells both parse to NULL."""
    return f"{field}_filled"


def contradiction_flag(field: str) -> str:
    """Name the flag column that is true where this stage, or the decision, has a yes after an earlier stage's no."""
    return f"{field}_contradicts"


def is_count(n: pl.Expr) -> pl.Expr:
    return n.is_between(0, MAX_COUNT) & (n == n.floor())


def row_schema(settings: Settings, kind: FileKind) -> pa.DataFrameSchema:
    """Of the columns that have a rule: pandera takes as long over one that has none."""
    dtypes = {"malformed": pl.Boolean(), "differs": pl.String(), **row_columns(settings, kind)}
    dtypes |= {field: pl.Float64() for field in _COUNTS if field in dtypes}  # until they are known to be whole
    rules = _rules(settings, kind)
    checks = {field: [_check(*rule[1:]) for rule in rules if rule[0] == field] for field in dtypes}
    return pa.DataFrameSchema(
        {field: pa.Column(dtype, checks[field], nullable=True) for field, dtype in dtypes.items() if checks[field]}
    )


def first_failures(schema: pa.DataFrameSchema, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `index` of each failing row, with the `field` and the `reason` of its first failed check."""
    failures = pl.DataFrame(schema={"index": pl.UInt32, "field": pl.String, "reason": pl.String})
    # Stated here because environment variables can otherwise switch pandera off.
    with config_context(validation_enabled=True, validation_depth="SCHEMA_AND_DATA", use_narwhals_backend=False):
        try:
            schema.validate(rows, lazy=True)
        except SchemaErrors as errors:
            cases: pl.DataFrame = errors.failure_cases
            if cases["index"].has_nulls():  # no row is at fault: a type is wrong, or a check itself failed
                raise
            failures = cases.select(pl.col("index").cast(pl.UInt32), field="column", reason="check")
    return failures.unique("index", keep="first").sort("index")


def _check(reason: Reason, holds: pl.Expr) -> pa.Check:
    # Even a rule across columns is attached to one: pandera is many times slower on a check of the whole frame.
    return pa.Check(lambda data: data.lazyframe.select(holds), name=reason.value, error=reason.value)


def _rules(settings: Settings, kind: FileKind) -> list[RowRule]:
    """Return the conditions on each column. One that gives NULL passes."""
    decision = settings.decision
    stages = [stage_column(i) for i in range(len(settings.stages))]
    answers = ["outcome", "explored", "reported", *stages, *(["selected"] if decision.column else [])]
    answers += ["recommended"] if settings.recommendation and settings.recommendation.column else []
    numbers = [*_COUNTS, "score", "shadow", *settings.challenger_sources]
    dates = ["decided_on", "outcome_on"]
    attributes = enumerate(settings.attributes.values())
    banded = [attribute_column(i) for i, stated in attributes if stated.bands and not stated.derive]
    source = "selected" if decision.column else "n_selected" if decision.count else "score"
    needed = ["id", "decided_on", "n", *([source] if settings.has_decision and not stages else [])]
    is_given = {field: pl.col(filled_flag(field)) for field in needed}
    for field in is_given.keys() & {"decided_on", source} if settings.has_undecided else ():
        is_given[field] |= pl.col(UNDECIDED_FLAG)
    rules: list[RowRule] = [
        ("malformed", Reason.MALFORMED_ROW, ~pl.col("malformed")),
        ("differs", Reason.REPEATED_COLUMNS_DIFFER, pl.col("differs").is_null()),
        *((field, Reason.BLANK_VALUE, holds) for field, holds in is_given.items()),
        *((field, Reason.UNKNOWN_ANSWER, _is_read(field)) for field in answers),
        *((field, Reason.UNREADABLE_DATE, _is_read(field)) for field in dates),
        *((field, Reason.UNREADABLE_NUMBER, _is_read(field)) for field in [*numbers, *banded]),
        *(
            (field, Reason.YES_AFTER_NO, ~pl.col(contradiction_flag(field)))
            for field in [*stages, "selected"]
            if stages
        ),
        *((field, Reason.OUT_OF_RANGE, pl.col(field).is_between(FIRST_DAY, LAST_DAY)) for field in dates),
        ("n", Reason.OUT_OF_RANGE, is_count(pl.col("n"))),
        ("n_selected", Reason.OUT_OF_RANGE, is_count(pl.col("n_selected")) & (pl.col("n_selected") <= pl.col("n"))),
    ]
    scores = (0, 1) if settings.score and settings.score.is_probability else (-MAX_SCORE, MAX_SCORE)
    rules += ((field, Reason.OUT_OF_RANGE, pl.col(field).is_between(*scores)) for field in ("score", "shadow"))
    if settings.log.time and kind == "decisions":
        in_order = pl.col("outcome").is_null() | (pl.col("outcome_on") >= pl.col("decided_on"))
        rules.append(("outcome_on", Reason.OUTCOME_BEFORE_DECISION, in_order))
    return rules


def _is_read(field: str) -> pl.Expr:
    return pl.col(field).is_not_null() | ~pl.col(filled_flag(field))
