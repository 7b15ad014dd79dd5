"""The rule of `follow_up`, on the benchmark's seeded histories: few enough to be quick, so the bounds are loose."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from equita.pipeline.core.follow_up.rule import since_remedy


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import follow_up

    return follow_up


def after_a_year(benchmark, world, seed):
    course, day = list(benchmark.courses(world, seed))[11], benchmark.MONTHS[benchmark.BEFORE]
    return course, since_remedy(course, day, course, day)


@pytest.mark.parametrize(
    "name, result, least, most",
    [
        ("Closed", "resolved", 27, 30),
        ("At the tolerance", "resolved", 0, 3),
        ("Unchanged, after a quarter that was 3 points worse", "narrowed", 0, 1),
    ],
)
def test_error_rates(benchmark_module, name, result, least, most):
    results = [after_a_year(benchmark_module, benchmark_module.WORLDS[name], seed)[1].result for seed in range(30)]
    assert least <= results.count(result) <= most


def test_the_interval_is_at_least_that_of_the_months_own_spread(benchmark_module):
    course, progress = after_a_year(benchmark_module, benchmark_module.World(0, cases=100_000), seed=0)
    gaps = course.monthly.gap.value[-12:]
    low, high = progress.after.interval()
    assert (low + high) / 2 == pytest.approx(gaps.mean(), abs=1e-3)
    assert 0.99 <= (high - low) / 2 / (stats.t.ppf(0.975, 25) * gaps.std(ddof=1) / np.sqrt(12)) < 2.5
