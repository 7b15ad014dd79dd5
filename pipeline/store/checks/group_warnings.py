"""Warn of groups that are none: a table's totals, or one group split between two spellings."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from equita.schemas.attribute import Attribute
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import MIN_ROWS_NAMED, DataWarning, WarningKind
from equita.schemas.settings import Settings
from equita.schemas.text import as_toml, fold
from equita.schemas.vocabulary import UNDECLARED

_MIN_CASES_SUMMED = 20  # smaller groups add up by chance
_TOTAL = r"(?:sub|grand |gran )?-?(?:total[eis]?|tot\.?)"
_TOTAL_ALONE = re.compile(
    rf"(?:{_TOTAL}(?: generale| complessivo)?|complessivo|in complesso|tutt[ie]|entrambi|all|overall"
    r"|maschi e femmine|uomini e donne|m ?\+ ?f|f ?\+ ?m):?"
)
_TOTAL_OF = re.compile(rf"{_TOTAL} (?P<after>.+)|(?P<before>.+) {_TOTAL}")
_SYNONYMS = {
    word: words.split()[0]
    for words in (
        "f femmina femmine femminile fem femm donna donne female females woman women",
        "m maschio maschi maschile masc masch uomo uomini male males man men",
        "si yes true vero",
        "no false falso",
        "italia italy ita italiana italiano italian",
        "estero estera straniero straniera",
    )
    for word in words.split()
}
_INITIALS = {"d": "f", "u": "m"}  # donna and uomo; either alone may be any code


class _Size(NamedTuple):
    cases: int
    selected: int


def group_warnings(counts: Counts, settings: Settings) -> Iterator[DataWarning]:
    for name, attribute in settings.attributes.items():
        whole_log = counts.group_counts.filter(grain="all", attribute=name)
        sizes = _sizes(whole_log.select("group_name", "n", "selected").iter_rows())
        if not (attribute.bands or attribute.derive):
            yield from _totals(settings.attribute_sources[name], sizes, settings, name)
            yield from _two_spellings(name, attribute, sizes, _min_cases(settings))
        yield from _shared_wordings(name, attribute, sizes)
    if segment := settings.log.segment:
        whole_log = counts.segment_counts.filter(grain="all", attribute=next(iter(settings.attributes)))
        yield from _totals(segment, _sizes(whole_log.select("segment", "n", "selected").iter_rows()), settings)


def totals_among_levels(breakdown_counts: pl.DataFrame, settings: Settings) -> Iterator[DataWarning]:
    """In a table of counts, the totals that are marked in a column of `log.breakdown`."""
    whole_log = breakdown_counts.filter(grain="all", attribute=next(iter(settings.attributes)))
    for column in settings.log.breakdown if settings.log.count else ():
        if column not in (settings.log.segment, *settings.attribute_sources.values()):
            levels = whole_log.filter(dimension=column).select("level", "n", "selected")
            yield from _totals(column, _sizes(levels.iter_rows()), settings)


def _min_cases(settings: Settings) -> int:
    return max(MIN_ROWS_NAMED, settings.policy.hide_below)


def _sizes(rows: Iterable[tuple[str, int, int]]) -> dict[str, _Size]:
    """Each name's sums, the largest first."""
    sizes: dict[str, _Size] = {}
    for name, cases, selected in rows:
        before = sizes.get(name, _Size(0, 0))
        sizes[name] = _Size(before.cases + cases, before.selected + selected)
    return dict(sorted(sizes.items(), key=lambda item: (-item[1].cases, item[0])))


def _totals(
    column: str, sizes: Mapping[str, _Size], settings: Settings, of_attribute: str | None = None
) -> Iterator[DataWarning]:
    if of_attribute in settings.registry_attributes:  # a row of totals matches no case
        return
    attribute = settings.attributes.get(of_attribute or "")
    common = {fold(name) for name, size in sizes.items() if size.cases >= _min_cases(settings)}
    totals = [name for name in sizes if _reads_as_total(name, common)]
    if not totals and settings.log.count:
        totals = _sum_of_the_others(sizes)
    if totals := [name for name in totals if not (attribute and attribute.declares(name))]:
        cases = sum(sizes[name].cases for name in totals)
        cells = ["" if name == UNDECLARED else name for name in totals]
        message = (
            f"{', '.join(map(repr, totals))} in column {column!r} looks like a row of totals, whose cases would count "
            f"twice. Leave it out with log.skip = {as_toml({column: cells})}."
        )
        if attribute:
            message += f" If it is a group, set attributes.{of_attribute}.merge = {as_toml({t: [t] for t in totals})}."
        yield DataWarning(WarningKind.TOTALS_AS_GROUP, message, cases, "log.skip", of_attribute)


def _reads_as_total(name: str, common: Collection[str]) -> bool:
    """Whether it is a word for totals, alone or as in a spreadsheet's subtotals: `Totale Nord`, `Nord Totale`."""
    key = " ".join(fold(name).split())
    parts = _TOTAL_OF.fullmatch(key)
    if parts and ((parts["after"] or parts["before"]) in common or (parts["after"] and key in common)):
        return True
    return bool(_TOTAL_ALONE.fullmatch(key))


def _sum_of_the_others(sizes: Mapping[str, _Size]) -> list[str]:
    """The largest group, if it has exactly the cases and the yeses of all the others, whatever its name."""
    if len(sizes) < 3:
        return []
    (name, largest), *others = sizes.items()
    rest = _Size(sum(size.cases for _, size in others), sum(size.selected for _, size in others))
    return [name] if largest == rest and largest.cases >= _MIN_CASES_SUMMED else []


def _two_spellings(
    column: str, attribute: Attribute, sizes: Mapping[str, _Size], min_cases: int
) -> Iterator[DataWarning]:
    keys = {name: _bare_spelling(name) for name in sizes if name != UNDECLARED}
    synonyms = _SYNONYMS | (_INITIALS if set(_INITIALS) <= set(keys.values()) else {})
    for first, *others in _sharing(keys, lambda name: synonyms.get(keys[name], keys[name])):
        names = [first, *others]
        if sum(sizes[name].cases for name in names) >= min_cases and not all(map(attribute.declares, names)):
            target = next(filter(attribute.declares, names), first)
            others = [name for name in names if name != target]
            message = (
                f"{', '.join(map(repr, names))} in column {column!r} count as {len(names)} groups, but look like one. "
                f"Join them by adding {as_toml({target: others})} to attributes.{column}.merge or, if they differ, "
                f"add {as_toml({name: [name] for name in names})}."
            )
            cases = sum(sizes[name].cases for name in others)
            yield DataWarning(WarningKind.TWO_SPELLINGS, message, cases, f"attributes.{column}.merge", column)


def _bare_spelling(name: str) -> str:
    """The name without accents or mere punctuation. Signs that tell groups apart stay: `A-`, `<25`, `1.5`."""
    text = "".join(char for char in unicodedata.normalize("NFD", fold(name)) if not unicodedata.combining(char))
    if number := re.fullmatch(r"0*(\d+?)(?:[.,]0{1,2})?", text):
        return number[1]
    text = re.sub(r"(?<=\d)\s*[-–—_]\s*(?=\d)|(?<=\d)\s+(?=\d)", "-", text)
    text = re.sub(r"(?<=[^\W\d])\s*[-–—/]\s*(?=[^\W\d])", "", text)
    return re.sub(r"""[\s'`´"()_*]|[.,;:](?!\d)""", "", text) or name


def _shared_wordings(column: str, attribute: Attribute, sizes: Mapping[str, _Size]) -> Iterator[DataWarning]:
    wordings = {fold(name): fold(wording) for name, wording in attribute.names.items()}
    for first, *others in _sharing(sizes, lambda name: wordings.get(fold(name), fold(name))):
        setting = f"attributes.{column}.{'bands' if attribute.bands else 'merge'}"
        remedy = f"remove an edge from {setting}" if attribute.bands else f"add {as_toml({first: others})} to {setting}"
        message = (
            f"attributes.{column}.names words {', '.join(map(repr, [first, *others]))} alike, but they are still "
            f"counted apart. To join them, {remedy}. Otherwise word them differently."
        )
        yield DataWarning(WarningKind.TWO_SPELLINGS, message, sum(sizes[n].cases for n in others), setting, column)


def _sharing(names: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """The sets of two or more names that have the same key."""
    by_key: dict[str, list[str]] = {}
    for name in names:
        by_key.setdefault(key(name), []).append(name)
    return [alike for alike in by_key.values() if len(alike) > 1]
