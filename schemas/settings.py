"""What `equita.toml` may hold. The product never picks the criterion, the tolerance or a direction."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, ValidationError, field_validator, model_validator

from equita.schemas.attribute import Attribute
from equita.schemas.decision import Amount, Answers, Decision, NoDecision, Recommendation, Stage
from equita.schemas.distance import Individual
from equita.schemas.settings_table import (
    ARCHIVE,
    FIGURES,
    PARSING,
    POLICY,
    READING,
    WORDING,
    Cell,
    Code,
    Codes,
    PathText,
    Share,
    Table,
    Text,
    TimeFormat,
    Tolerance,
)
from equita.schemas.source_settings import Database, Patterns, RowSource, Spark
from equita.schemas.spec import OutcomeSpec, ScoreSpec, Spec, WindowLength, YesNo
from equita.schemas.text import fold
from equita.schemas.vocabulary import CHOOSABLE_CRITERIA, INTERSECTION_JOINER

_RULES = FIGURES | POLICY  # how cases are judged
_ROWS = _RULES | PARSING  # which rows a file gives
_CASES = _ROWS | ARCHIVE  # and what each of them counts as
Cells = Annotated[tuple[Cell, ...], Field(min_length=1)]

Sector = Literal["credit", "insurance", "employment", "law_enforcement", "other"]


class System(Table):
    name: Annotated[Text, WORDING]
    workspace: Annotated[PathText, WORDING] = "out"
    timezone: Annotated[Text, _CASES] = "Europe/Rome"
    simulated: Annotated[bool, WORDING] = False
    retention_days: Annotated[int | None, FIGURES] = Field(default=None, ge=1, le=36_500)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError(f'{name!r} is not a time zone. Write one such as "Europe/Rome" or "UTC"')
        return name


class FileFormat(Table):
    """What a file's bytes may leave in doubt."""

    encoding: Annotated[Text | None, FIGURES | READING] = None
    delimiter: Annotated[str | None, FIGURES | READING] = Field(default=None, min_length=1, max_length=1)
    sheet: Annotated[Text | None, _RULES | READING] = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'{name!r} is not an encoding. Write one such as "utf-8" or "cp1252"') from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _can_delimit(cls, delimiter: str) -> str:
        if delimiter in '"\r\n\0':
            raise ValueError(f'{delimiter!r} cannot part cells. Write a sign such as ";" or "\\t"')
        return delimiter


class Log(FileFormat, RowSource):
    id: Annotated[Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None, _ROWS] = None
    person: Annotated[Text | None, _ROWS] = None
    time: Annotated[Text | None, _CASES] = None
    model_version: Annotated[Text | None, FIGURES | ARCHIVE | PARSING] = None
    count: Annotated[Text | None, _CASES] = None
    explored: Annotated[Text | None, _CASES] = None
    explored_among: Annotated[Literal["all", "refused"], _RULES] = "all"
    segment: Annotated[Text | None, _CASES] = None
    features: Annotated[tuple[Text, ...], FIGURES | PARSING] = ()
    breakdown: Annotated[tuple[Text, ...], FIGURES | PARSING] = ()
    keep: Annotated[dict[Text, Cells], _RULES | ARCHIVE | READING] = Field(default_factory=dict)
    skip: Annotated[dict[Text, Cells], _RULES | ARCHIVE | READING] = Field(default_factory=dict)
    # A file that has loaded under the settings' own names reads the same with any alias.
    aliases: Annotated[dict[Text, Codes], FIGURES] = Field(default_factory=dict)
    delivery: Annotated[Literal["incremental", "snapshot"], _RULES | READING] = "incremental"
    max_rejected: Annotated[Share, FIGURES] = 0.05
    decimal: Annotated[Literal[".", ","] | None, _RULES | ARCHIVE | READING] = None
    time_format: Annotated[TimeFormat | None, _RULES | ARCHIVE | READING] = None
    missing: Annotated[tuple[Code, ...], _CASES] = ()

    @property
    def id_columns(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id or ()

    @property
    def id_name(self) -> str:
        """The id's column or columns, as messages and the store name them; empty without an id."""
        return INTERSECTION_JOINER.join(self.id_columns)

    @field_validator("id", mode="wrap")
    @classmethod
    def _one_or_more_columns(cls, stated: object, validate: Callable[[object], str | tuple[str, ...] | None]) -> object:
        """A list of one column becomes its name, so that it changes no hash."""
        try:
            columns = validate(stated)
        except ValidationError:  # it would word each alternative apart
            raise ValueError('must name a column, as in "pratica", or several, as in ["anno", "numero"]') from None
        if isinstance(columns, tuple) and len(set(map(fold, columns))) < len(columns):
            raise ValueError("lists a column twice. Keep one")
        return columns[0] if isinstance(columns, tuple) and len(columns) == 1 else columns

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        if not self.has_source:
            raise ValueError("log.files is missing. List the log's files or, to read a database, set log.query")
        if self.cursor and self.delivery == "snapshot":
            raise ValueError("cursor fetches only what changed, which is no snapshot. Remove cursor or delivery")
        skipped = {(fold(column), fold(value)) for column, values in self.skip.items() for value in values}
        for column, values in self.keep.items():
            if both := [value for value in values if (fold(column), fold(value)) in skipped]:
                raise ValueError(f"{both[0]!r} of {column!r} is listed under both keep and skip. Keep it in one")
        personal = {fold(name) for name in (self.id_name, self.person) if name}
        if named := [column for column in self.breakdown if fold(column) in personal]:
            raise ValueError(f"breakdown would publish each value of {named[0]!r}, which names a person. Remove it")
        return self


class Score(Table):
    column: Annotated[Text, _CASES]
    is_probability: Annotated[bool, _CASES]
    higher_means: Annotated[YesNo, _CASES] = "yes"
    shadow: Annotated[Text | None, FIGURES | PARSING] = None
    trained_on_own_log: Annotated[bool, FIGURES] = False


class Outcome(Answers, RowSource):
    column: Annotated[Text, _CASES]
    files: Annotated[Patterns, FIGURES | PARSING] = ()
    time: Annotated[Text | None, _CASES] = None
    meaning: Annotated[Text, WORDING]
    yes_predicts: Annotated[YesNo, _RULES | ARCHIVE]
    stands_for: Annotated[Text, WORDING]
    caveat: Annotated[Text, WORDING]
    observed_for: Annotated[Literal["all", "yes", "no"], _RULES | ARCHIVE]
    horizon_days: Annotated[int, _RULES | ARCHIVE] = Field(default=0, ge=0, le=36_500)
    reported: Annotated[Text | None, FIGURES | ARCHIVE | PARSING] = None

    @property
    def spec(self) -> OutcomeSpec:
        return OutcomeSpec(
            self.yes_predicts, self.observed_for, self.horizon_days, bool(self.time), bool(self.reported)
        )


class People(FileFormat, RowSource):
    """The registry. What it leaves unset of its format is as in [log]."""

    key: Annotated[Text, _ROWS]
    columns: Annotated[tuple[Text, ...], _ROWS] = Field(min_length=1)


class Policy(Table):
    criterion: Annotated[str | None, _RULES]  # None, like the tolerance, only in a log of amounts alone
    tolerance: Annotated[Tolerance | None, _RULES]
    min_ratio: Annotated[float | None, _RULES] = Field(default=None, strict=True)
    rationale: Annotated[Text, WORDING | POLICY]
    decided_by: Annotated[Text, WORDING | POLICY]
    decided_on: Annotated[date, WORDING | POLICY]
    intersections: Annotated[tuple[tuple[Text, ...], ...], _RULES] = ()
    min_cases: Annotated[int, _RULES] = Field(default=30, ge=1)
    hide_below: Annotated[int, WORDING] = Field(default=5, ge=0)

    @field_validator("criterion")
    @classmethod
    def _choosable(cls, name: str | None) -> str | None:
        if name is not None and name not in CHOOSABLE_CRITERIA:
            raise ValueError(f"{name!r} is not a criterion. Choose one of {', '.join(CHOOSABLE_CRITERIA)}")
        return name

    @field_validator("min_ratio")
    @classmethod
    def _a_ratio(cls, ratio: float | None) -> float | None:
        if ratio is not None and not 0 < ratio < 1:
            raise ValueError("is the lower rate over the higher, and must lie between 0 and 1. Four fifths are 0.8")
        return ratio


class Windows(Table):
    every: Annotated[WindowLength, FIGURES] = "month"


class Report(Table):
    organisation: Text | None = None
    logo: PathText | None = None
    templates: PathText | None = None
    legal_references: PathText | None = None
    sector: Sector | None = None
    segment_label: Text | None = None
    # For the sentences to the board: two plural nouns, and two verbs in the third person singular.
    cases: Text | None = None
    yeses: Text | None = None
    gets_yes: Text | None = None
    has_outcome: Text | None = None


class Notify(Table):
    urls_env: Annotated[Text, WORDING]

    @model_validator(mode="before")
    @classmethod
    def _holds_no_url(cls, stated: object) -> object:
        """Refuse anything but a variable's name, without quoting it: a URL holds a password."""
        name = stated.get("urls_env") if isinstance(stated, dict) and len(stated) == 1 else None
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)):
            raise ValueError('put the URLs in an environment variable, and only name it: urls_env = "EQUITA_NOTIFY"')
        return stated


class Settings(Table):
    system: System
    log: Log
    score: Score | None = None
    decision: Decision = Field(exclude_if=lambda decision: isinstance(decision, NoDecision))
    recommendation: Recommendation | None = None
    stages: dict[Text, Stage] = Field(default_factory=dict)
    amounts: dict[Text, Amount] = Field(default_factory=dict)
    outcome: Outcome | None = None
    people: People | None = None
    database: Database | None = None
    spark: Spark | None = None
    attributes: dict[Text, Attribute] = Field(min_length=1)
    policy: Policy
    windows: Windows = Windows()
    report: Annotated[Report, WORDING] = Report()
    notify: Annotated[Notify | None, WORDING] = None
    individual: Annotated[Individual | None, FIGURES] = None
    # Where the settings were read from. Left out of dumps, so that hashes survive moving the folder.
    file: Path = Field(default=Path("equita.toml"), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _amounts_may_stand_alone(cls, stated: object) -> object:
        """With amounts, and neither a decision nor a criterion for one, those and the tolerance are not missing."""
        if not (isinstance(stated, dict) and stated.get("amounts") and stated.get("decision") is None):
            return stated
        if not isinstance(policy := stated.get("policy"), dict):
            return stated | {"decision": NoDecision()}
        return stated | {"decision": NoDecision(), "policy": {"criterion": None, "tolerance": None} | policy}

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        for broken, message in (
            *self._rules_across_tables(),
            *self._decision_rules(),
            *self._source_rules(),
            *self._registry_rules(),
        ):
            if broken:
                raise ValueError(message)
        return self

    def _rules_across_tables(self) -> list[tuple[object, str]]:
        log, outcome = self.log, self.outcome
        columns = {fold(name) for name in self.attributes}
        distance = self.individual.features if self.individual else {}
        return [
            (
                outcome and outcome.horizon_days and not log.time,
                "outcome.horizon_days counts from the decision's date. Set log.time, or remove it",
            ),
            (
                self.system.retention_days and not log.time,
                "system.retention_days counts from the decision's date. Set log.time, or remove it",
            ),
            (
                outcome and self.system.retention_days and self.system.retention_days <= outcome.horizon_days,
                "system.retention_days would delete cases before they mature. Raise it above outcome.horizon_days",
            ),
            *(
                (
                    stated.derive == "age" and not log.time,
                    f"attributes.{name} is an age on the decision's day. Set log.time",
                )
                for name, stated in self.attributes.items()
            ),
            (
                self.policy.min_ratio and self.policy.criterion == "calibration",
                "policy.min_ratio limits the ratio of two rates, and calibration compares scores. Remove it",
            ),
            (len(columns) < len(self.attributes), "two [attributes] name the same column. Keep one"),
            *(
                (
                    len(parts) < 2 or len(set(map(fold, parts)) & columns) < len(parts),
                    f"policy.intersections: {list(parts)} must list two or more of {list(self.attributes)}, once each",
                )
                for parts in self.policy.intersections
            ),
            *(
                (fold(name) not in map(fold, log.features), f"individual.features.{name}: add it to log.features too")
                for name in distance
            ),
        ]

    def _decision_rules(self) -> list[tuple[object, str]]:
        log, score, policy, decision, advice = self.log, self.score, self.policy, self.decision, self.recommendation
        thresholds = {"decision": decision.threshold, "recommendation": advice.threshold if advice else None}
        of_a_decision = {
            "policy.criterion": policy.criterion,
            "policy.min_ratio": policy.min_ratio,
            "[recommendation]": advice,
            "[stages]": self.stages,
            "[score]": score,
            "[outcome]": self.outcome,
            "log.explored": log.explored,
            **{f"attributes.{name}.tolerance": stated.tolerance for name, stated in self.attributes.items()},
        }
        steps = [fold(column) for column in (*self.stages, decision.column) if column]
        return [
            *(
                (stated and not self.has_decision, f"{key} needs a yes or a no. Add [decision], or remove it")
                for key, stated in of_a_decision.items()
            ),
            *(
                (self.has_decision and getattr(policy, key) is None, f"policy.{key} is missing. Add it")
                for key in ("criterion", "tolerance")
            ),
            *(
                (threshold is not None and not score, f"{table}.threshold needs a [score] table. Add one")
                for table, threshold in thresholds.items()
            ),
            *(
                (
                    threshold is not None and score and score.is_probability and not 0 <= threshold <= 1,
                    f"{table}.threshold must lie between 0 and 1, since score.is_probability is true",
                )
                for table, threshold in thresholds.items()
            ),
            (
                decision.count and (not log.count or fold(log.count) == fold(decision.count)),
                "decision.count is the column of those selected. Set log.count to that of all the applicants",
            ),
            (
                decision.count and (advice or self.stages or self.amounts),
                "with decision.count a row holds both yeses and noes, and so has no one recommendation, stage or "
                "amount. Export a row for each combination, with its cases in log.count, and set decision.column",
            ),
            (
                advice and (not decision.column or fold(advice.column or "") == fold(decision.column)),
                "[recommendation] is compared with what a person then decided. Set decision.column to that column",
            ),
            (
                advice and advice.is_ambiguous_beside(decision),
                "[decision] gives a usual yes or no the other meaning. List recommendation.yes and recommendation.no",
            ),
            (len(set(steps)) < len(steps), "two of [stages] and [decision] name the same column. Keep one"),
            (len(set(map(fold, self.amounts))) < len(self.amounts), "two [amounts] name the same column. Keep one"),
            *(
                (
                    amount.compare == "within_segments" and not log.segment,
                    f'amounts.{name}.compare is "within_segments". Set log.segment, or compare "all"',
                )
                for name, amount in self.amounts.items()
            ),
            *(
                (
                    log.segment and not amount.compare,
                    f'amounts.{name}.compare is missing. Add "within_segments" or "all": equita never picks it for you',
                )
                for name, amount in self.amounts.items()
            ),
        ]

    def _source_rules(self) -> list[tuple[object, str]]:
        log, outcome, people = self.log, self.outcome, self.people
        queried = any(table and table.query for table in (log, outcome, people))
        return [
            (
                outcome and outcome.has_source and not log.id,
                "outcome.files and query are joined on log.id. Set log.id",
            ),
            (people and not people.has_source, "people.files is missing. List the files, or set people.query"),
            (self.database and self.spark, "queries run in [database] or in [spark]. Keep one"),
            (queried and not (self.database or self.spark), "a query needs [database], with its url, or [spark]"),
            (self.counts_in_source and not log.query, "[spark] and database.count_in_source need log.query. Set it"),
            (
                log.cursor and not log.id,
                "log.cursor fetches a row again when it changes, and only its id tells which it is. Set log.id",
            ),
        ]

    def _registry_rules(self) -> list[tuple[object, str]]:
        if not self.people:
            return []
        log, listed = self.log, set(map(fold, self.people.columns)) - {fold(self.log.person or "")}
        of_the_log = {
            "log.segment": [log.segment],
            "log.model_version": [log.model_version],
            "log.breakdown": log.breakdown,
            "log.features": log.features,
            "log.keep": log.keep,
            "log.skip": log.skip,
            "log.time": [log.time],
            "log.count": [log.count],
            "log.explored": [log.explored],
            "score": [self.score.column, self.score.shadow] if self.score else [],
            "decision": [self.decision.column, self.decision.count],
            "recommendation": [self.recommendation.column] if self.recommendation else [],
            "stages": self.stages,
            "amounts": self.amounts,
            "outcome": [self.outcome.column, self.outcome.time, self.outcome.reported] if self.outcome else [],
        }
        return [
            (not log.person, "people.key is matched to log.person. Set log.person to that column of the log"),
            (
                not self.registry_attributes,
                f"no attribute reads people.columns. Add one, as in [attributes.{self.people.columns[0]}]",
            ),
            *(
                (
                    column and fold(column) in listed,
                    f"{key} names {column!r}, which is in people.columns. The registry feeds only attributes, since "
                    "its latest row holds for all of a person's cases. Export the column with the log, under a name "
                    "that people.columns does not list",
                )
                for key, columns in of_the_log.items()
                for column in columns
            ),
        ]

    @property
    def has_decision(self) -> bool:
        """False for a log of amounts alone."""
        return not isinstance(self.decision, NoDecision)

    @property
    def has_undecided(self) -> bool:
        """Whether a valid row may have no decision: it is withdrawn, or between two stages."""
        return bool(self.decision.undecided or self.stages)

    @property
    def counts_in_source(self) -> bool:
        """Whether the database or Spark counts the log, so that no row arrives."""
        return bool(self.spark or (self.database and self.database.count_in_source))

    @property
    def attribute_sources(self) -> dict[str, str]:
        """The column that each attribute is read from."""
        return {name: stated.source or name for name, stated in self.attributes.items()}

    @property
    def registry_attributes(self) -> list[str]:
        """The attributes that are read from [people]. Its key counts as one of its columns, unless the log has it."""
        if not self.people:
            return []
        listed = {fold(self.people.key)} - {fold(self.log.person or "")} | set(map(fold, self.people.columns))
        return [name for name, column in self.attribute_sources.items() if fold(column) in listed]

    @property
    def groupings(self) -> dict[str, tuple[str, ...]]:
        """Each published `attribute`, plain ones first, with the attributes that it is made of."""
        spelled = {fold(name): name for name in self.attributes}
        crossed = [tuple(spelled[fold(part)] for part in parts) for parts in self.policy.intersections]
        return {INTERSECTION_JOINER.join(parts): parts for parts in [*((name,) for name in self.attributes), *crossed]}

    @property
    def spec(self) -> Spec:
        log, score, outcome, policy = self.log, self.score, self.outcome, self.policy
        return Spec(
            **policy.model_dump(include={"min_ratio", "min_cases", "hide_below"}),
            criterion=policy.criterion or "demographic_parity",
            tolerance=policy.tolerance or 0.05,
            yes_is=self.decision.yes_is,
            attributes={name: stated.spec for name, stated in self.attributes.items()},
            groupings=self.groupings,
            score=ScoreSpec(score.is_probability, score.higher_means, bool(score.shadow), score.trained_on_own_log)
            if score
            else None,
            outcome=outcome.spec if outcome else None,
            every=self.windows.every,
            dated=bool(log.time),
            segmented=bool(log.segment),
            versioned=bool(log.model_version),
            lottery_among=log.explored_among if log.explored else None,
            features=log.features,
            breakdown=log.breakdown,
            names_people=bool(log.person),
            counted_in_source=self.counts_in_source,
            registry_attributes=tuple(self.registry_attributes),
            has_decision=self.has_decision,
            has_recommendation=bool(self.recommendation),
            stages=tuple(self.stages),
            decision_name=self.decision.column or (score.column if score else ""),
            amounts={name: stated.spec for name, stated in self.amounts.items()},
        )

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.system.timezone)).date()

    def resolve(self, path: str) -> Path:
        """Paths in the settings are relative to the settings file."""
        return self.file.parent / Path(path).expanduser()

    @property
    def workspace(self) -> Path:
        return self.resolve(self.system.workspace)

    @property
    def metrics_path(self) -> Path:
        return self.workspace / "metrics.duckdb"

    @property
    def sha256(self) -> str:
        """A hash of what is stated. Defaults are left out, so that a setting added later changes no stored hash."""
        return json_sha256(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def figures_sha256(self) -> str:
        """The same hash, of the settings that can change a published figure."""
        return json_sha256(self.model_dump(mode="json", exclude_defaults=True, exclude=self.unmarked(FIGURES)))


def json_sha256(stated: object) -> str:
    return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()
