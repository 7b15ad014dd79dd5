"""The reconciliation of rows, and what page one must say of it."""

from collections import Counter
from dataclasses import dataclass

from equita.reports.rows import Row, Rows, rows
from equita.schemas.dossier import Dossier
from equita.schemas.vocabulary import UNDECLARED

# Rows set aside reach page one at this share of the log, or at twice this share of one group.
_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class Loads:
    reconciliation: Rows  # decisions, then any outcomes that arrive apart
    files: Rows  # the refused ones first, then the newest
    refused: tuple[str, ...]  # and not loaded since
    set_aside: int  # rows still in quarantine
    by_reason: dict[str, int]
    by_group: Rows
    hardest_hit: Row | None  # a group that loses a notably larger share of its rows than the log does
    notable_quarantine: bool


def build(dossier: Dossier) -> Loads:
    tables = dossier.whole_log
    loads, reconciliation = rows(tables["loads"].sort("id")), rows(tables["reconciliation"].sort("kind"))
    latest = {load["file"]: load["status"] for load in loads}
    lost = tables["quarantine_counts"].filter(
        tables["quarantine_counts"]["attribute"].is_in(list(dossier.settings.attributes))
    )
    by_reason: Counter[str] = Counter()
    for attribute in dossier.settings.attributes:  # each parts the same rows, less those of its hidden groups
        by_reason |= dict(lost.filter(attribute=attribute).select("reason", "n").group_by("reason").sum().rows())
    summed = lost.select("attribute", "group_name", "n").group_by("attribute", "group_name").sum()
    by_group = rows(summed.sort("attribute", "n", "group_name", descending=[False, True, False]))
    hardest_hit = _hardest_hit(dossier, by_group, reconciliation[0])
    return Loads(
        reconciliation,
        tuple(sorted(loads, key=lambda load: (load["status"] != "refused", -load["id"]))),
        tuple(file for file, status in latest.items() if status == "refused"),
        sum(kind["still_quarantined"] for kind in reconciliation),
        dict(sorted(by_reason.items(), key=lambda item: (-item[1], item[0]))),
        by_group,
        hardest_hit,
        bool(hardest_hit) or any(_share_lost(kind) >= _NOTABLE_SHARE for kind in reconciliation),
    )


def _share_lost(kind: Row) -> float:
    return float(kind["still_quarantined"] / max(kind["still_quarantined"] + kind["counted"], 1))


def _hardest_hit(dossier: Dossier, by_group: Rows, decisions: Row) -> Row | None:
    """A group's rows in the whole log are reckoned from its share of the period's cases."""

    def share_lost(lost: Row) -> float:
        counts = dossier.decisions.tables["group_counts"].filter(attribute=lost["attribute"])
        cases = counts.filter(group_name=lost["group_name"])["n"].sum()
        return float(lost["n"] / (lost["n"] + decisions["counted"] * cases / max(counts["n"].sum(), 1)))

    # A row that is too broken to read has no group.
    telling = [g for g in by_group if g["group_name"] != UNDECLARED and g["n"] >= dossier.settings.policy.hide_below]
    worst = max(telling, key=share_lost, default=None)
    return worst if worst and share_lost(worst) >= 2 * max(_NOTABLE_SHARE, _share_lost(decisions)) else None
