"""The whole of `equita.toml`, and the rules across its tables. No default picks a criterion or a tolerance."""

import hashlib
import json
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from equita.schemas.attribute import Attribute
from equita.schemas.decision import Amount, Decision, NoDecision, Recommendation, Stage
from equita.schemas.distance import Individual
from equita.schemas.general_settings import Notify, Policy, Report, System, Windows
from equita.schemas.log_settings import Log, Outcome, People, Score
from equita.schemas.settings_table import (
    FIGURES,
    WORDING,
    Table,
    Text,
)
from equita.schemas.source_settings import Database, Spark
from equita.schemas.spec import DAY, SEGMENT, Spec, challenger_column, factor_column
from equita.schemas.text import fold
from equita.schemas.vocabulary import INTERSECTION_JOINER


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
            *self._factor_rules(),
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
                outcome and log.time and "horizon_days" not in outcome.model_fields_set,
                "outcome.horizon_days is missing. Add the days that an outcome takes to be known, as in 365, or 0 if "
                "it is known at once: a younger case would otherwise count before its outcome could happen",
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
        steps = [fold(name) for name in (*self.stages, decision.column) if name]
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
            (
                len(set(steps)) < len(steps),
                "two of [stages] and [decision] name the same column. Keep one or, if that column holds a status, "
                'give each stage a name of its own and read it with from, as in from = "stato"',
            ),
            *(
                (
                    amount.only_for and not self.has_decision,
                    f"amounts.{name}.only_for needs a yes or a no. Add [decision], or remove it",
                )
                for name, amount in self.amounts.items()
            ),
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

    def _factor_rules(self) -> list[tuple[object, str]]:
        log, outcome, advice, factors = self.log, self.outcome, self.recommendation, self.policy.adjust_for
        derived = [column for name, column in self.attribute_sources.items() if self.attributes[name].derive]
        follows = [self.decision.column, self.decision.count, *self.stage_sources.values()]
        follows += [advice.column] if advice else []
        follows += [outcome.column, outcome.time] if outcome else []
        follows += (name for name, amount in self.amounts.items() if amount.only_for)
        follows += [self.score.column] if self.score and self.decision.threshold is not None else []
        unfit: dict[str, Iterable[str | None]] = {
            "is the decision or follows from it, and so would explain any gap": follows,
            "names a case or a person": [*log.id_columns, log.person, self.people.key if self.people else None],
            "is not stored, since an attribute is derived from it": derived,
            "is the attribute itself": self.attribute_sources.values() if len(self.attributes) == 1 else (),
            "is allowed for already": [log.time],
        }
        return [
            (
                self.policy.criterion == "conditional_parity" and not factors,
                "conditional_parity compares like cases. List the columns that make them alike in policy.adjust_for",
            ),
            *(
                (name not in factors, f"report.factor_labels: {name!r} is not in policy.adjust_for. Spell it as there")
                for name in self.report.factor_labels
            ),
            (len(set(map(fold, factors))) < len(factors), "policy.adjust_for lists a column twice. Keep one"),
            *(
                (fold(name) in map(fold, filter(None, columns)), f"policy.adjust_for: {name!r} {why}. Remove it")
                for name in factors
                for why, columns in unfit.items()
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
            "score": self.score.columns if self.score else [],
            "decision": [self.decision.column, self.decision.count],
            "recommendation": [self.recommendation.column] if self.recommendation else [],
            "stages": self.stage_sources.values(),
            "amounts": self.amounts,
            "outcome": [self.outcome.column, self.outcome.time, self.outcome.reported] if self.outcome else [],
        }
        return [
            (not log.person, "people.key is matched to log.person. Set log.person to that column of the log"),
            (
                not (self.registry_attributes or self.registry_factors),
                f"no attribute reads people.columns. Add one, as in [attributes.{self.people.columns[0]}]",
            ),
            *(
                (
                    column and fold(column) in listed,
                    f"{key} names {column!r}, which is in people.columns. The registry feeds only attributes and "
                    "policy.adjust_for, since "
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
        """Whether a valid row may have no decision: it is withdrawn, between two stages, or has no score to cut."""
        is_unscored = self.decision.threshold is not None and self.score and self.score.missing
        return bool(self.decision.undecided or self.stages or is_unscored)

    @property
    def counts_in_source(self) -> bool:
        """Whether the database or Spark counts the log, so that no row arrives."""
        return bool(self.spark or (self.database and self.database.count_in_source))

    @property
    def attribute_sources(self) -> dict[str, str]:
        """The column that each attribute is read from."""
        return {name: stated.source or name for name, stated in self.attributes.items()}

    @property
    def stage_sources(self) -> dict[str, str]:
        """The column that each stage is read from."""
        return {name: stated.source or name for name, stated in self.stages.items()}

    @property
    def challenger_sources(self) -> dict[str, str]:
        """The column that each challenger's field of the rows is read from."""
        return {challenger_column(at): name for at, name in enumerate(self.score.challengers if self.score else ())}

    @property
    def registry_attributes(self) -> list[str]:
        """The attributes that are read from [people]. Its key counts as one of its columns, unless the log has it."""
        if not self.people:
            return []
        listed = {fold(self.people.key)} - {fold(self.log.person or "")} | set(map(fold, self.people.columns))
        return [name for name, column in self.attribute_sources.items() if fold(column) in listed]

    @property
    def registry_factors(self) -> list[str]:
        listed = set(map(fold, self.people.columns)) if self.people else set()
        return [name for name in self.policy.adjust_for if fold(name) in listed]

    @property
    def factors(self) -> dict[str, str]:
        """As `Spec.factors`. They are sorted, so that no figure depends on the order in which they are listed."""
        log, listed = self.log, sorted(self.policy.adjust_for, key=fold)
        own = {name: factor_column(at) for at, name in enumerate(listed) if fold(name) != fold(log.segment or "")}
        return own | {name: column for name, column in ((log.segment, SEGMENT), (log.time, DAY)) if name and listed}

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
            score=score.spec if score else None,
            outcome=outcome.spec if outcome else None,
            every=self.windows.every,
            dated=bool(log.time),
            segmented=bool(log.segment),
            versioned=bool(log.model_version),
            lottery_among=log.explored_among if log.explored else None,
            features=log.features,
            breakdown=log.breakdown,
            dimensions=log.dimensions,
            factors=self.factors,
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
