"""Seeded nights of a growing log, a registry and its corrections under retention, against the model."""

import os
import random
from collections import Counter
from datetime import date, timedelta

import pytest
from store.model import Archive, Delivery, merged

from equita.pipeline.store import apply_retention, count_store, load_files, open_memory_store

pytestmark = pytest.mark.slow

PEOPLE, KEPT_DAYS = [f"P{number}" for number in range(6)], 30


def write_people(audit, deliveries, name, groups):
    groups = groups | {f"N{len(deliveries)}": "A"}  # so that no two files have the same bytes
    deliveries.append(Delivery(name, {person: (group, "1") for person, group in groups.items()}))
    audit.write("ndg,gruppo\n" + "".join(f"{person},{group}\n" for person, group in groups.items()), name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("EQUITA_SEEDS", 2))))
def test_retention_and_the_registry_follow_the_model(audit, seed):
    rng, today, deliveries, cases, archive = random.Random(seed), date(2024, 1, 1), [], {}, Archive()
    people = {"files": ["anagrafica*"], "key": "ndg", "columns": ["gruppo"]}
    log = {"id": "id", "person": "cliente", "time": "data"}
    audit.configure(system={"retention_days": KEPT_DAYS}, log=log, people=people)
    settings, export = audit.settings, dict.fromkeys(PEOPLE, "A")
    with open_memory_store() as store:
        for night in range(10):
            today += timedelta(days=rng.choice([1, 20, 40]))
            for person in rng.sample(PEOPLE, 2):  # some come late, on a day of their own
                day = today - timedelta(days=rng.choice([0, 0, 0, 45]))
                if all(day != case[1] for key, case in cases.items() if key in archive.cases):
                    cases[f"C{len(cases)}"] = (person, day, rng.randrange(2))
            lines = (f"{key},{person},{day},{decision}\n" for key, (person, day, decision) in cases.items())
            audit.write("id,cliente,data,delibera\n" + "".join(lines))
            before = merged(deliveries)[0]
            if not night or rng.random() < 0.6:
                # After a correction of someone who was away, the export's next row passes for the old one.
                if not store.rows("FROM expired_corrections WHERE is_corrected AND salted_row IS NULL"):
                    export |= {rng.choice(PEOPLE): rng.choice("AB")} if rng.random() < 0.5 else {}
                write_people(audit, deliveries, "anagrafica.csv", export)
            if rng.random() < 0.5:
                write_people(audit, deliveries, f"anagrafica-{night}.csv", {rng.choice(PEOPLE): rng.choice("CD")})
            groups = {person: row[0] for person, row in merged(deliveries)[0].items()}
            moved = {person for person in groups if before.get(person, ("",))[0] != groups[person]}
            print(today, list(cases.values())[-2:], [(each.file, each.rows) for each in deliveries[-2:]])

            load_files(store, settings)
            for _ in range(2 if night % 2 else 1):
                apply_retention(store, settings, today)
                archive.night(cases, groups, today - timedelta(days=KEPT_DAYS), moved)
                moved = set()
            counts = count_store(store, settings, today).counts.group_counts.filter(grain="all")
            found = Counter()
            for group, n, selected in counts.select("group_name", "n", "selected").rows():
                found += {(group, 1): selected, (group, 0): n - selected}
            assert found == archive.counts(cases, groups)
            assert {key for (key,) in store.rows("SELECT id FROM decisions")} == cases.keys() - archive.cases.keys()
