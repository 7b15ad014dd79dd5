"""The rules of docs/reference/store.md for a log with ids, its registry and retention, in plain Python."""

from collections import Counter
from dataclasses import dataclass

BAD = "forse"


@dataclass
class Delivery:
    file: str
    rows: dict  # id -> (group, decision)

    @property
    def text(self):
        return "id,gruppo,delibera\n" + "".join(
            f"{key},{group},{answer}\n" for key, (group, answer) in self.rows.items()
        )


def merged(deliveries):
    """The current rows by id, the ids in quarantine, and each delivery's (duplicates, corrections, replaced)."""
    current, giver, last_given, quarantine, counts, previous = {}, {}, {}, {}, [], {}
    for delivery in deliveries:
        file, count = delivery.file, Counter()
        for key, (group, answer) in delivery.rows.items():
            row = (group.upper(), answer)
            quarantine.pop(key, None)
            if answer == BAD:
                quarantine[key] = delivery
                if key in current and giver[key] == file:
                    del current[key]
                    count["replaced"] += 1
                continue
            if key in current and row in (current[key], last_given.get((file, key))):
                count["duplicate"] += 1
            else:
                count["corrections"] += key in current
                current[key], giver[key] = row, file
            last_given[file, key] = row
        last = previous.get(file)
        if last and 1 <= sum(answer != BAD for _, answer in last.rows.values()) <= count.total():  # a whole export
            quarantine = {key: origin for key, origin in quarantine.items() if origin is not last}
        previous[file] = delivery
        counts.append((count["duplicate"], count["corrections"], count["replaced"]))
    return current, set(quarantine), counts


class Archive:
    """Retention that waits a night for old rows to settle, and archives each case in its person's group of the day."""

    def __init__(self):
        self.cases, self._seen = {}, {}

    def night(self, cases, groups, cutoff, moved):
        """`cases` has each one's (person, day, decision), and `moved` the people whose rows came tonight."""
        live = {key: case for key, case in cases.items() if key not in self.cases}
        expiring = {key: case for key, case in live.items() if case[1] < cutoff}
        if all(self._seen.get(key) == case and case[0] not in moved for key, case in expiring.items()):
            self.cases |= {key: (groups[person], decision) for key, (person, _, decision) in expiring.items()}
        self._seen = live

    def counts(self, cases, groups):
        """The cases by group and decision."""
        return Counter(self.cases.get(key, (groups[case[0]], case[2])) for key, case in cases.items())
