"""Ask in one message for all the choices that a dict of settings lacks, with a dict to paste and fill in."""

from collections.abc import Mapping
from typing import Any

from equita.schemas.errors import UsageError

_HINTS = {
    "decision": {"column": "the column with yes or no", "yes_is": '"favourable" or "adverse", for the person'},
    "outcome": {
        "column": "the column with what happened next",
        "yes_predicts": '"yes" if a yes predicts that outcome; "no" for a loan and a default',
        "observed_for": 'the decisions whose outcome is known: "all", "yes" or "no"',
        "horizon_days": "the days that an outcome takes to be known",
    },
    "policy": {
        "criterion": 'such as "demographic_parity" or, with outcomes, "equalized_odds"',
        "tolerance": "the widest acceptable gap; 0.05 is five points",
    },
}


def ask_for_choices(stated: Mapping[str, Any]) -> None:
    """Raise `UsageError` if any is absent, or is still `...`. All else is left to validation."""
    tables = {name: stated.get(name, {}) for name in (*_HINTS, "attributes", "log")}
    if not all(isinstance(table, Mapping) for table in tables.values()):
        return
    has_decision = "decision" in stated or "amounts" not in stated
    wanted = {"decision": has_decision, "outcome": "outcome" in stated, "policy": has_decision}
    spared = {
        ("decision", "column"): "threshold" in tables["decision"] or "count" in tables["decision"],
        ("outcome", "horizon_days"): "time" not in tables["log"],
    }
    missing = {
        name: {
            key: hint
            for key, hint in hints.items()
            if tables[name].get(key, ...) is ... and not spared.get((name, key))
        }
        for name, hints in _HINTS.items()
        if wanted[name]
    }
    keys = [f"{name}.{key}" for name, own in missing.items() for key in own]
    has_attributes = bool(tables["attributes"]) and ... not in tables["attributes"]
    if not keys and has_attributes:
        return
    lines = [] if has_attributes else ['    "attributes": {...: {}},  # each column with the groups to compare']
    for name in dict.fromkeys([*stated, *missing]):
        if own := missing.get(name):
            given = (f"        {key!r}: {value!r}," for key, value in tables[name].items() if key not in own)
            asked = (f'        "{key}": ...,  # {hint}' for key, hint in own.items())
            lines += [f'    "{name}": {{', *given, *asked, "    },"]
        elif name in stated and (name != "attributes" or has_attributes):
            lines.append(f"    {name!r}: {stated[name]!r},")
    listed = "; ".join(f"{key} is missing" for key in [*["attributes"] * (not has_attributes), *keys])
    opening = f"{listed}. equita never chooses for you. Paste this, and write your choice in place of each `...`:"
    raise UsageError("\n".join([opening, "", "settings = {", *lines, "}"]))
