"""The keys and sums that a cell gains, as SQL, in a log with a recommendation, stages or amounts.

An amount is summed in whole millionths, so that no sum depends on the order of the rows. Its square would not fit in
64 bits, so it is summed as the three products of its high and low nine digits.
"""

from duckdb import DuckDBPyRelation

from equita.schemas.spec import Spec, amount_column, stage_column

AMOUNT_SCALE = 10**6
DIGITS = 10**9


def part_keys(spec: Spec) -> dict[str, str]:
    """Each key, with its SQL on one case."""
    keys = {name: name for name in ("recommended", "referred") if spec.has_recommendation}
    passed = " + ".join(f"({stage_column(i)} IS TRUE)::INT" for i in range(len(spec.stages)))
    return keys | ({"stages_passed": passed} if passed else {})


def amount_sums(spec: Spec) -> dict[str, str]:
    """Each sum of each amount, with what one case adds to it. That is NULL for a case without the amount."""
    sums: dict[str, str] = {}
    for amount in map(amount_column, range(len(spec.amounts))):
        terms = amount_terms(amount, f"({amount} * {AMOUNT_SCALE})::BIGINT")
        summed = {name: f"CASE WHEN {amount} IS NOT NULL THEN {name} END" for name in terms}
        sums |= summed if spec.counted_in_source else terms
    return sums


def amount_terms(amount: str, scaled: str) -> dict[str, str]:
    """The same of one amount, whose whole millionths are `scaled`."""
    high, low = f"(abs({scaled}) // {DIGITS})", f"(abs({scaled}) % {DIGITS})"
    return {
        f"{amount}_cases": f"CASE WHEN {amount} IS NOT NULL THEN 1 END",
        f"{amount}_total": scaled,
        f"{amount}_magnitudes": f"abs({scaled})",
        f"{amount}_high_high": f"{high} * {high}",
        f"{amount}_high_low": f"{high} * {low}",
        f"{amount}_low_low": f"{low} * {low}",
    }


def case_sums(spec: Spec) -> dict[str, str]:
    """Every such sum, with what one decided case adds to it."""
    return ({"under_way": "0"} if spec.stages else {}) | amount_sums(spec)


def part_columns(spec: Spec, weight: str) -> list[str]:
    """These columns of a case that is a cell of its own. `weight` is the SQL that multiplies a sum by its n."""
    weighted = "::HUGEINT" if spec.counted_in_source else f"::BIGINT{weight}"
    sums = (f"({sql}){weighted} AS {name}" for name, sql in case_sums(spec).items())
    return [*(f"{sql} AS {name}" for name, sql in part_keys(spec).items()), *sums]


def with_stages_only(under_way: DuckDBPyRelation, spec: Spec) -> DuckDBPyRelation:
    """The cases under way, with nothing that any figure but a stage's would count."""
    blanks = {"selected": "false", "score": "NULL::DOUBLE"}
    blanks |= {"recommended": "NULL::BOOLEAN", "referred": "false"} if spec.has_recommendation else {}
    blanks |= {amount_column(position): "NULL::DOUBLE" for position in range(len(spec.amounts))}
    return under_way.project(f"* REPLACE ({', '.join(f'{sql} AS {name}' for name, sql in blanks.items())})")
