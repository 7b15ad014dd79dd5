"""Weights the cases with a known outcome to represent all cases, and splits them into fitting and held-out halves."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.count.cells import attribute_columns
from equita.pipeline.core.measure.intervals import Flags, Floats
from equita.pipeline.core.sums import person_of_rows
from equita.schemas.spec import Spec

Positions = NDArray[np.intp]

_RANK_DECIMALS = 9
_SPLIT_BANDS = 20


@dataclass(frozen=True)
class WeightedCases:
    """Arrays with one entry per sampled case, in random order."""

    row: Positions  # its row in the sample
    person: Positions  # as in `person_of_rows`
    logged_yes: Floats  # 1 where the system said yes
    positive: Floats  # 1 where what yes predicts came true
    score: Floats  # as in group_counts; NaN without one
    rank: Floats  # the log's own score, negated if a higher one means no
    case_weight: Floats  # its weight in counts of decisions
    weight: Floats  # its weight in counts of outcomes; 0 if its outcome is hidden, or would bias the estimate
    yes_weight: Floats  # its weight in counts of the outcomes of a logged yes; 0 for any other case
    censored: Floats  # 1 if it could be refused, so that only the lottery reveals such cases' outcomes
    held_out: Floats  # 1 in the half that no remedy is fitted on

    def take(self, which: Flags | Positions) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)})

    def halves(self) -> tuple[Self, Self]:
        """Returns the fitting half and the held-out half."""
        return self.take(self.held_out == 0), self.take(self.held_out == 1)

    @property
    def share_of_yes(self) -> float:
        return float(np.average(self.logged_yes, weights=self.case_weight))


@dataclass(frozen=True)
class GroupIndex:
    """One attribute's groups, and which of them each row of the sample is in."""

    attribute: str
    names: list[str]
    of_row: Positions

    @classmethod
    def from_names(cls, attribute: str, per_row: pl.Series) -> Self:
        names = per_row.unique().sort().to_list()
        return cls(attribute, names, per_row.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.intp))

    def of(self, cases: WeightedCases) -> Positions:
        return self.of_row[cases.row]


def weight_cases(sample: pl.DataFrame, spec: Spec) -> WeightedCases:
    """Weights and splits a sample of mature cases, whose `sample_weight` is the inverse of the sampling rate."""
    among_all = spec.lottery_among == "all"
    cases = sample.with_row_index("row").with_columns(
        person=person_of_rows(sample),
        logged_yes=pl.col("selected") & ~pl.col("explored"),
        rank=_rank(spec),
        # A lottery among all cases hides what the system would have said, and the other cases are a fair sample.
        case_weight=pl.when(pl.col("explored") & among_all).then(0.0).otherwise("sample_weight"),
        known=pl.col("positive").is_not_null(),
        month=pl.col("decided_on").dt.truncate("1mo"),
    )
    if not spec.outcome:  # such outcomes as there are would pass for those of everyone
        cases = cases.filter(pl.col("case_weight") > 0)
        cases = cases.with_columns(positive=False, weight=0.0, yes_weight=0.0, censored=False)
    elif spec.outcome.observed_for == "all":
        # Outcomes go missing at different rates for a yes and a no, so the decision is part of the stratum.
        weight = _stratum_weight(pl.col("known"), *attribute_columns(spec), "logged_yes")
        cases = cases.filter(pl.col("case_weight") > 0)
        cases = cases.with_columns(weight=weight, yes_weight=weight * pl.col("logged_yes"), censored=False)
    else:
        cases = _weight_by_lottery(cases, among_all)
    cases = _stratified_split(cases, spec).with_columns(pl.col("positive").fill_null(False))
    arrays = {field.name: cases[field.name].cast(pl.Float64).to_numpy() for field in fields(WeightedCases)}
    positions = {name: cases[name].to_numpy().astype(np.intp) for name in ("row", "person")}
    return WeightedCases(**arrays | positions)  # type: ignore[arg-type]


def _stratified_split(cases: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Marks every second person of each group, number of cases, outcome and score band as held out.

    A person's first case stands for them, and the others follow it, or a remedy would be tested on those it has seen.
    After a plain split the sampling errors of both halves add up, and look like a gap that no threshold can close.
    """
    band = pl.col("rank").rank("min").cast(pl.Int64) * _SPLIT_BANDS // (pl.len() + 1)
    people = cases.with_columns(band=band, cases=pl.len().over("person")).filter(pl.col("person").is_first_distinct())
    ordered = people.sort(*attribute_columns(spec), "cases", "explored", "positive", "band", "logged_yes", "row")
    return cases.join(ordered.select("person", held_out=pl.int_range(pl.len()) % 2), "person").sort("row")


def _weight_by_lottery(cases: pl.DataFrame, among_all: bool) -> pl.DataFrame:
    """Weights each month's lottery cases to represent its cases that could be refused. Drops months that have none."""
    censored = ~pl.col("logged_yes")
    if among_all:
        # A lottery case has no decision of the system to fall back on, so only scored cases can be compared.
        if cases["rank"].is_not_null().any():
            cases = cases.filter(pl.col("rank").is_not_null())
        best_refused = pl.col("rank").filter(~pl.col("selected")).max().over("month")
        censored = (pl.col("rank") <= best_refused).fill_null(True)
    cases = cases.with_columns(censored=censored)
    cases = cases.with_columns(usable=pl.col("known") & pl.when("censored").then("explored").otherwise("logged_yes"))
    stratum = ("month", "censored")
    cases = cases.filter(pl.col("usable").any().over(stratum).or_(pl.col("case_weight") == 0).all().over("month"))
    return cases.with_columns(
        weight=_stratum_weight(pl.col("usable"), *stratum),
        yes_weight=_stratum_weight(pl.col("logged_yes") & pl.col("known"), "month", "logged_yes"),
    )


def _stratum_weight(usable: pl.Expr, *stratum: str) -> pl.Expr:
    """Weights each usable case by its stratum's cases per usable case. The other cases get 0."""
    return pl.when(usable).then(pl.col("case_weight").sum().over(stratum) / usable.sum().over(stratum)).otherwise(0.0)


def _rank(spec: Spec) -> pl.Expr:
    """Orients the score so that higher means yes. Rounds down, so that an exported threshold selects the same cases."""
    rank = pl.col("score")
    if spec.score and spec.score.higher_means == "no":
        rank = rank - 1 if spec.score.is_probability else -rank
    nearest = rank.round(_RANK_DECIMALS)
    rounded_up = nearest - rank > 1e-13 * (1 + rank.abs())
    return pl.when(rounded_up).then(nearest - 10.0**-_RANK_DECIMALS).otherwise(nearest).round(_RANK_DECIMALS)
