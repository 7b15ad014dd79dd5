"""Find why people of the log are not in the registry: whether it spells their keys another way, and how."""

import re
from collections import Counter
from dataclasses import dataclass

from equita.pipeline.read.cells import shortened
from equita.pipeline.store.db.store import Store
from equita.schemas.settings import Settings

_PEOPLE_TRIED = 1_000


def bare_key_sql(key: str) -> str:
    """SQL for a key without what exports change: case, punctuation, spaces, leading zeros, and decimals of zero."""
    whole = f"regexp_replace(lower({key}), '[.,]0{{1,2}}$', '')"
    return rf"nullif(ltrim(regexp_replace({whole}, '[^\pL\pN]', '', 'g'), '0'), '')"


@dataclass(frozen=True)
class KeyMismatch:
    person: str | None  # one who is not in the registry; None if only blanks are not
    key: str | None  # theirs, if there is a `cause`, or else any; None if the registry is empty
    cause: str | None = None  # how most of those people are spelt otherwise

    @property
    def example(self) -> str | None:
        """It names a person, so it must never be stored."""
        if not (self.person and self.key):
            return None
        has = "has" if self.cause else "has keys such as"
        return f"for example, the log has {shortened(self.person)} and the registry {has} {shortened(self.key)}."

    def remedy(self, settings: Settings) -> str:
        assert settings.people
        person, key = settings.log.person, settings.people.key
        if not self.key:
            return "The registry is empty: check people.files or query."
        if self.cause:
            return f"Its {key!r} and the log's {person!r} differ in {self.cause}. Export both alike, as text."
        if not self.person:
            return f"Their {person!r} is blank: fill it in."
        return f"Export the missing people, the refused too, or check that its {key!r} is the log's {person!r}."


def find_mismatch(store: Store, rows: str) -> KeyMismatch:
    """Look at some of the people of `rows`, a table or a query in brackets, who are not in the registry."""
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE unmatched_people AS
            SELECT DISTINCT person FROM {rows} AS own ANTI JOIN people ON people.id = own.person
            WHERE person IS NOT NULL ORDER BY hash(person) LIMIT {_PEOPLE_TRIED}"""
    )
    alike = store.rows(
        f"""SELECT person, min(id) FROM unmatched_people
            JOIN people ON {bare_key_sql("id")} = {bare_key_sql("person")} GROUP BY 1 ORDER BY 1"""
    )
    ((tried, first),) = store.rows("SELECT count(*), min(person) FROM unmatched_people")
    if not alike or 2 * len(alike) < tried:
        return KeyMismatch(first, store.value("SELECT min(id) FROM people"))
    ((cause, _),) = Counter(_difference(*pair) for pair in alike).most_common(1)
    person, key = next(pair for pair in alike if _difference(*pair) == cause)
    return KeyMismatch(person, key, cause)


def _difference(*keys: str) -> str:
    def alike_without(pattern: str) -> bool:
        return len({re.sub(pattern, "", key.lower()) for key in keys}) == 1

    causes = {
        "": "upper and lower case",
        "^0+": "leading zeros",
        r"[.,]0+$": "a decimal point",
        r"^0+|[.,]0+$": "leading zeros and a decimal point",
    }
    return next((cause for pattern, cause in causes.items() if alike_without(pattern)), "spaces or punctuation")
