"""Seeded sequences of growing files, corrections, bad rows, rereads, erasures and unloads, against a model."""

import os
import random

import pytest
from store.model import BAD, Delivery, merged

from equita.pipeline.store import load_files, open_memory_store
from equita.pipeline.store.ledger.loads import read_loads
from equita.pipeline.store.load.unloading import choose_loads, unload_loads
from equita.pipeline.store.privacy.erasure import erase_people
from equita.schemas.errors import UsageError

IDS = [f"P{number}" for number in range(7)]


class Nights:
    """A store and the model, driven together. Every method is one thing that a user does."""

    def __init__(self, audit, store, rng):
        self.audit, self.store, self.rng = audit, store, rng
        self.deliveries, self.erased, self.features, self.written = {}, set(), [], {}
        self.counts_known = True
        self.configure()

    def configure(self):
        self.audit.configure(log={"id": "id", "max_rejected": 1, "features": self.features})
        self.settings = self.audit.settings

    def deliver(self):
        rng, file = self.rng, f"log{self.rng.randrange(3)}.csv"
        rows = dict(self.written.get(file, {})) if rng.random() < 0.8 else {}
        for key in rng.sample(IDS, rng.randint(1, 4)):
            rows[key] = (rng.choice(["Sud", "Sud", "Sud", "SUD", "Nord"]), rng.choice(["0", "0", "1", "1", BAD]))
        rows = {key: row for key, row in rows.items() if row[1] != BAD or not self.has_two_givers(key)}
        rows = {key: row for key, row in rows.items() if not self.is_forgotten(file, key)}
        rows[f"N{rng.random()}"] = ("Nord", "1")  # so that no two files have the same bytes
        delivery = Delivery(file, dict(rng.sample(list(rows.items()), len(rows))) if rng.random() < 0.3 else rows)
        self.written[file] = delivery.rows
        self.audit.write(delivery.text, file)
        (load,) = (load for load in load_files(self.store, self.settings) if load.status != "skipped")
        self.deliveries[load.id] = delivery
        print(load.id, file, {key: row for key, row in delivery.rows.items() if key in IDS})

    def has_two_givers(self, key):
        """Once a version is gone and the files are read anew, either of two files that agree on a row may own it."""
        row = merged(self.deliveries.values())[0].get(key)
        givers = {
            d.file
            for d in self.deliveries.values()
            if key in d.rows and (d.rows[key][0].upper(), d.rows[key][1]) == row
        }
        return len(givers) > 1 and bool(read_loads(self.store, "status = 'superseded'"))

    def is_forgotten(self, file, key):
        """Of a version that was gone when the files were read anew, the store may not know that it gave this row."""
        gave = [number for number, d in self.deliveries.items() if d.file == file and key in d.rows]
        gave = [number for number in gave if self.deliveries[number].rows[key][1] != BAD]
        return bool(gave) and bool(read_loads(self.store, f"status = 'superseded' AND id = {gave[-1]}"))

    def reread(self):
        self.features = [] if self.features else ["delibera"]
        self.configure()
        try:
            load_files(self.store, self.settings)
            self.counts_known = False
        except UsageError as error:
            assert "gone or have changed" in str(error)
            self.features = [] if self.features else ["delibera"]
            self.configure()

    def erase(self):
        self.erased.add(key := self.rng.choice(IDS))
        erase_people(self.store, self.settings, [key])
        self.counts_known = False

    def unload(self):
        if not self.deliveries:
            return
        load_id, delivery = self.rng.choice(list(self.deliveries.items()))
        whole = self.rng.random() < 0.4
        chosen = choose_loads(self.store, self.settings, delivery.file, None if whole else load_id, whole)
        try:
            unload_loads(self.store, self.settings, chosen)
        except UsageError as error:
            assert "was gone when the files were last read anew" in str(error)
            return
        print([load.id for load in chosen])
        for load in chosen:
            self.deliveries.pop(load.id, None)

    def check(self):
        current, quarantined, counts = merged(self.deliveries.values())
        rows = self.store.rows("SELECT id, upper(attribute_0), selected::INT::VARCHAR FROM decisions ORDER BY id")
        assert rows == sorted((key, *row) for key, row in current.items() if key not in self.erased)
        loads = read_loads(self.store, "status = 'loaded'")
        removed = self.store.value('SELECT coalesce(sum("rows"), 0) FROM removals')
        assert sum(load.accepted - load.corrections - load.replaced for load in loads) - removed == len(rows)
        if self.counts_known:
            assert [(load.duplicate, load.corrections, load.replaced) for load in loads] == counts
            assert self.store.rows("SELECT id FROM quarantine ORDER BY id") == [(key,) for key in sorted(quarantined)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EQUITA_SEEDS", 3))))
def test_the_store_follows_the_model(audit, seed):
    rng = random.Random(seed)
    with open_memory_store() as store:
        nights = Nights(audit, store, rng)
        steps = [nights.deliver] * 6 + [nights.unload] * 2 + [[], [nights.reread] * 2, [nights.erase]][seed % 3]
        for step in [nights.deliver] * 3 + rng.choices(steps, k=13):
            print(step.__name__)
            step()
            nights.check()
