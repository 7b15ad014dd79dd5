"""Write a draft equita.toml for `equita init`. Facts about the log are filled in; value judgements are left blank."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from pydantic import ValidationError

from equita.pipeline.draft.column_guesses import ColumnGuesses, guess
from equita.pipeline.draft.log_files import matching, patterns_for, without
from equita.pipeline.draft.samples import LogSample, sample_log
from equita.schemas.errors import UsageError
from equita.schemas.log_settings import Log
from equita.schemas.text import as_toml
from equita.schemas.vocabulary import CHOOSABLE_CRITERIA


@dataclass(frozen=True)
class Draft:
    blanks: list[str]  # the keys left to fill in
    doubts: list[str]


def write_draft(places: Sequence[Path], target: Path, stated: dict[str, str]) -> Draft:
    """Write the draft to `target`, from files, folders or patterns. `stated` holds settings of `[log]`."""
    if os.path.lexists(target):
        raise UsageError(f"{target} exists already, and is never overwritten. Rename it, or work in another folder.")
    patterns = patterns_for(places)
    try:
        reading = Log.model_validate({"files": ["log"], **stated})
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"--{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}.") from None
    sample = sample_log(matching(patterns), reading)
    patterns, guesses = without(patterns, sample.other_files), guess(sample)
    draft = _render(patterns, stated, sample, guesses)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(draft)
    except OSError as error:
        raise UsageError(f"{target} cannot be written: {error.strerror}. Work in another folder.") from None
    return Draft(_blanks(draft), list(_doubts(patterns, sample, guesses)))


def _doubts(patterns: list[str], sample: LogSample, guesses: ColumnGuesses) -> Iterator[str]:
    if guesses.unsure:
        choice = "It is drafted as the outcome: remove that if not." if guesses.outcome else "It is left out."
        yield f"unsure whether {guesses.unsure.name!r} is what happened later, or a second decision. {choice}"
    if guesses.yes_is_rare:
        yield "yeses are rare, so their ratio decides. Its limit is one half: for a stricter one, set policy.min_ratio."
    if guesses.id is None:
        yield "the ids restart in each file, and no column tells the files apart, so log.id is left out."
    if guesses.id and guesses.id_repeats:
        yield (
            f"rows share their {guesses.id[0]!r}. It is kept as log.id, so that a case with several rows, as with one "
            "for each reason of refusal, counts once. If it names a person with several cases, move it to log.person."
        )
    for column in guesses.odd_ages:
        yield (
            f"{column.name!r} cannot be an age in years, so it is left out. Add it under [attributes], with bands in "
            "its own unit."
        )
    if others := ", ".join(map(str, sample.other_files)):
        matched = set(matching(patterns)).intersection(sample.other_files)
        remedy = "Narrow log.files to leave them out." if matched else "log.files leaves them out."
        yield f"these files are unreadable or have other columns, perhaps outcomes: {others}. {remedy}"
    for name in sample.not_in_all:
        if name not in _unnamed(guesses):
            yield f"some files lack the column {name!r}, and would be refused. If it was renamed, set log.aliases."


def _unnamed(guesses: ColumnGuesses) -> set[str]:
    """Return the columns that no drafted setting names."""
    return {column.name for column in (*guesses.unused, *guesses.other_groups)} - guesses.skip.keys()


def _render(patterns: list[str], stated: dict[str, str], sample: LogSample, guesses: ColumnGuesses) -> str:
    # All that the template prints goes through `as_toml`, so no text can escape its quotes.
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True, finalize=as_toml)
    template = environment.from_string(files(__name__).joinpath("equita.toml.j2").read_text("utf-8"))
    return template.render(
        vars(guesses),
        files=patterns,
        stated=stated,
        aliases={name: others for name, others in sample.aliases.items() if name not in _unnamed(guesses)},
        files_repeat=sample.files_repeat,
        may_have_outcome=guesses.unsure or sample.other_files or any(len(c.values) == 2 for c in guesses.other_groups),
        criteria=list(CHOOSABLE_CRITERIA),
    )


def _blanks(draft: str) -> list[str]:
    tables = tomllib.loads(draft)
    keys = list(_blank_keys(tables))
    return keys if "attributes" in tables else [*keys, "attributes (at least one)"]


def _blank_keys(table: dict[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _blank_keys(value, f"{prefix}{key}.")
        elif value in ("", []):
            yield prefix + key
