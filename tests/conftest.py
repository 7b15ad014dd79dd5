"""The shared fixtures: an audit in a scratch folder, a real PostgreSQL and MariaDB, and the check for a real Spark."""

import os
import shutil
from importlib.util import find_spec
from uuid import uuid4

import mariadb_server
import postgres_server
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import Audit  # noqa: E402

os.environ["EQUITA_DEBUG"] = "1"  # an unexpected failure must fail its test, not pass for exit code 1
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def audit(tmp_path):
    return Audit(tmp_path)


def _skip_if(missing):
    if missing:
        (pytest.fail if os.environ.get("EQUITA_REQUIRE_ENGINES") else pytest.skip)(missing)


@pytest.fixture(scope="session")
def postgres_cluster():
    _skip_if(postgres_server.missing())
    with postgres_server.running() as server:
        yield server


@pytest.fixture
def postgres(postgres_cluster):
    """An empty database."""
    return postgres_cluster.new_database(f"test_{uuid4().hex}")


@pytest.fixture(scope="session")
def mariadb_instance():
    _skip_if(mariadb_server.missing())
    with mariadb_server.running() as server:
        yield server


@pytest.fixture
def mariadb(mariadb_instance):
    """An empty database."""
    return mariadb_instance.new_database(f"test_{uuid4().hex}")


@pytest.fixture(scope="session")
def needs_spark():
    _skip_if(not find_spec("pyspark") and "the extra spark is not installed")
    _skip_if(not (os.environ.get("JAVA_HOME") or shutil.which("java")) and "Java is not installed")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"postgres_cluster", "mariadb_instance", "needs_spark"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
