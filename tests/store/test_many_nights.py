"""Successive runs that mix growth, corrections, erasure and retention, checked against plain Python."""

import random
from datetime import date, timedelta

import pytest
from store import sample
from store.nightly import night, workspace_bytes

from equita.pipeline.store import open_store
from equita.pipeline.store.privacy.erasure import erase_people

pytestmark = pytest.mark.slow

RETENTION = 90
OUTCOME_COLUMNS = ("esito", "il", "segnalato")


def write(audit, rows, name, outcomes=False):
    if rows:
        frame = sample.frame(rows)
        audit.write(frame.select("id", *OUTCOME_COLUMNS) if outcomes else frame.drop(OUTCOME_COLUMNS), name)


@pytest.mark.parametrize("seed", range(2))
def test_growth_corrections_outcomes_erasure_retention_and_new_readings(audit, seed):
    rng, exported = random.Random(seed), sample.draw(seed, size=150)
    truth, erased, features = {row["id"]: row for row in exported}, [], []
    for number in range(7):
        today = date(2024, 12, 1) + timedelta(days=32 * number)
        if rng.random() < 0.5:
            features = rng.sample(["area", "n", "modello"], 2)
        settings = sample.settings(files=["esiti*"])
        settings["log"]["features"] = features
        audit.configure(**settings, system={"retention_days": RETENTION})
        # The growing file never learns of a correction, and outcomes run ahead of their decisions.
        write(audit, [row for row in exported if row["data"] <= today], "log.csv")
        soon = today + timedelta(days=20)
        write(audit, [row for row in exported if row["il"] and row["il"] <= soon], "esiti.csv", outcomes=True)
        live = [row for row in truth.values() if today - timedelta(days=RETENTION // 2) < row["data"] <= today]
        changes = [
            row | {"delibera": not row["delibera"], "sorteggio": False} for row in rng.sample(live, len(live) // 2)
        ]
        write(audit, changes, f"log_rettifiche{number}.csv")
        truth |= {row["id"]: row for row in changes}
        done = night(audit, today)
        sample.assert_counts_are(
            done.counts.group_counts, sample.expected(truth.values(), audit.settings.spec.grains, today)
        )
        assert not any(person.encode() in workspace_bytes(audit) for person in erased)
        if live and rng.random() < 0.5:
            erased.append(truth.pop(rng.choice(live)["id"])["id"])
            with open_store(audit.settings) as store:
                erase_people(store, audit.settings, erased[-1:])
