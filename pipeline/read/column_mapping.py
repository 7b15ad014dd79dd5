"""Map each field of a typed row (`id`, `score`, `attribute_0`...) to the source column that the settings name."""

from collections.abc import Collection

from equita.schemas.decision import Decision, Stage
from equita.schemas.log_settings import FileFormat, Log
from equita.schemas.rows import FileKind, attribute_fields, factor_fields, id_columns, id_name, row_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import amount_column, breakdown_column, feature_column, stage_column
from equita.schemas.text import fold

OUTCOME_FIELDS = ("outcome", "outcome_on", "reported")


def source_columns(settings: Settings, kind: FileKind) -> dict[str, str]:
    """Return the source column, as the settings name it, of each of `row_columns` that is read from the source.

    An id of several columns has their names joined.
    """
    log, outcome = settings.log, settings.outcome
    columns = {
        "id": id_name(settings, kind),
        "person": log.person,
        "decided_on": log.time,
        "n": log.count,
        "n_selected": settings.decision.count,
        "score": settings.score.column if settings.score else None,
        "shadow": settings.score.shadow if settings.score else None,
        **settings.challenger_sources,
        "selected": settings.decision.column,
        "recommended": settings.recommendation.column if settings.recommendation else None,
        **{stage_column(position): name for position, name in enumerate(settings.stage_sources.values())},
        **{amount_column(position): name for position, name in enumerate(settings.amounts)},
        "explored": log.explored,
        "model_version": log.model_version,
        "segment": log.segment,
        **{field: settings.attribute_sources[name] for field, name in attribute_fields(settings, kind).items()},
        **factor_fields(settings, kind),
        **{breakdown_column(position): name for position, name in enumerate(log.breakdown)},
        **{feature_column(position): name for position, name in enumerate(log.features)},
    }
    if outcome:
        columns |= {"outcome": outcome.column, "outcome_on": outcome.time, "reported": outcome.reported}
    return {field: column for field in row_columns(settings, kind) if (column := columns.get(field))}


def answer_words(settings: Settings) -> dict[str, dict[str, bool]]:
    """Return the spellings of yes and no of each field that is read from a column with words of its own."""
    decision, advice, outcome = settings.decision, settings.recommendation, settings.outcome
    words = {stage_column(position): stage.answers for position, stage in enumerate(settings.stages.values())}
    words |= {"selected": decision.answers} if decision.column else {}
    words |= {"recommended": advice.answers_beside(decision)} if advice and advice.column else {}
    for field, others in _other_steps_words(settings).items():  # a status is never a usual yes or no by chance
        words[field] = {word: meant for word, meant in words[field].items() if word not in others}
    return words | ({"outcome": outcome.answers} if outcome else {})


def _other_steps_words(settings: Settings) -> dict[str, set[str]]:
    """For each stage or decision that shares a column of statuses: those that only the other steps list, folded."""
    stages, columns = settings.stages.values(), source_columns(settings, "decisions")
    steps: dict[str, Stage | Decision] = {stage_column(position): stage for position, stage in enumerate(stages)}
    steps |= {"selected": settings.decision} if settings.decision.column else {}
    listed = {field: set(map(fold, (*(s.yes or ()), *(s.no or ()), *s.undecided))) for field, s in steps.items()}
    sharing = {f: [other for other in steps if other != f and fold(columns[other]) == fold(columns[f])] for f in steps}
    return {f: set().union(*map(listed.__getitem__, others)) - listed[f] for f, others in sharing.items() if others}


def own_blanks(settings: Settings, kind: FileKind) -> dict[str, Collection[str]]:
    """Return the words that are blank in one field alone."""
    statuses = _other_steps_words(settings)
    if shared := [field for field in statuses if field != "selected"]:  # but not a refusal at no stated stage
        placed = {fold(word) for stage in settings.stages.values() for word in stage.no or ()}
        statuses[shared[-1]] -= set(map(fold, settings.decision.no or ())) - placed
    return {
        **statuses,
        **dict.fromkeys(
            ("score", "shadow", *settings.challenger_sources), settings.score.missing if settings.score else ()
        ),
        **{amount_column(position): amount.missing for position, amount in enumerate(settings.amounts.values())},
        **{field: settings.attributes[name].missing for field, name in attribute_fields(settings, kind).items()},
    }


def thresholds(settings: Settings) -> dict[str, float]:
    """Return the threshold of each yes or no that is worked out from the score."""
    advice = settings.recommendation
    stated = {"selected": settings.decision.threshold, "recommended": advice.threshold if advice else None}
    return {field: threshold for field, threshold in stated.items() if threshold is not None}


def columns_read(settings: Settings, kind: FileKind) -> tuple[list[str], list[str]]:
    """Return the names of the columns that a source must have, and of those that it may lack."""
    log, columns = settings.log, source_columns(settings, kind)
    columns.pop("id", None)
    outcomes_apart = kind == "decisions" and settings.outcome and settings.outcome.has_source
    optional = [columns.pop(field) for field in OUTCOME_FIELDS if outcomes_apart and field in columns]
    # A challenger is younger than the log, whose earlier files lack it.
    optional += [columns.pop(field) for field in settings.challenger_sources if field in columns]
    filters = [*log.keep, *log.skip] if kind == "decisions" else []
    return [*id_columns(settings, kind), *columns.values(), *filters], optional


def log_settings(settings: Settings, kind: FileKind) -> Log:
    """[log] as it applies to files of this kind: the registry may have a format of its own."""
    if kind != "people" or not settings.people:
        return settings.log
    own = settings.people.model_dump(include=set(FileFormat.model_fields), exclude_none=True)
    return settings.log.model_copy(update=own)


def derived_from(settings: Settings) -> set[str]:
    """The columns that attributes are derived from. No cell of theirs is stored or quoted."""
    return {column for name, column in settings.attribute_sources.items() if settings.attributes[name].derive}
