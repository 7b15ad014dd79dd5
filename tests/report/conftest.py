"""Fixtures: one full report, built once for all the tests of this folder."""

import pytest

pytest.register_assert_rewrite("report.reading")

from report.reading import lender, read  # noqa: E402


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """The report with every section."""
    return read(lender(tmp_path_factory.mktemp("lender")))


@pytest.fixture(scope="session")
def rendered(full):
    from equita.reports.rendering import render

    return render(full.data, full.findings)
