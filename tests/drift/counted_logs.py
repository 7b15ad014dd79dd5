"""Helpers for the alert tests: logs of pre-counted rows with chosen rates by window, and queries on the alerts."""

from datetime import date

import numpy as np
import polars as pl

from equita.schemas.periods import shift, window_end

FIRST = date(2018, 1, 1)  # a Monday
TIMED = {"time": "data", "count": "n"}
REGISTER = "SELECT * EXCLUDE (id) FROM alerts ORDER BY kind, attribute, group_name, metric, raised_in"


def start(window, every="month"):
    return shift(FIRST, every, window)


def end(window, every="month"):
    return window_end(start(window, every), every)


def counted(rates, cases=1000, every="month", seed=0):
    """`rates` gives each group's share of yes by window; None leaves the window out. `cases` may vary by window."""
    rng, rows = np.random.default_rng(seed), []
    for group, shares in rates.items():
        for window, (share, n) in enumerate(zip(shares, np.broadcast_to(cases, len(shares)), strict=True)):
            if share is not None:
                yes = int(rng.binomial(n, share))
                rows += [(start(window, every), group, 1, yes), (start(window, every), group, 0, int(n) - yes)]
    return pl.DataFrame(rows, ["data", "gruppo", "delibera", "n"], orient="row").filter(pl.col("n") > 0)


def prepare(audit, log, every="month", tolerance=0.9, **tables):
    """By default the tolerance is so wide that no level alert gets in the way."""
    audit.write(log)
    basics = {
        "log": TIMED,
        "attributes": {"gruppo": {"reference": "A"}},
        "policy": {"tolerance": tolerance, "min_ratio": 0},
    }
    audit.configure(**basics | {"windows": {"every": every}} | tables)


def alerts(audit, columns="kind, group_name", where="true"):
    return audit.sql(f"SELECT {columns} FROM alerts WHERE {where} ORDER BY id")


def obstacles(audit):
    return dict(audit.sql("SELECT check_name, obstacle FROM monitor_checks"))
