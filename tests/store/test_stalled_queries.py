"""A query that stalls in a real server ends with the timeout, Ctrl-C or SIGTERM: here, and in the server."""

import signal
import socket
import time
from tempfile import TemporaryDirectory

import pytest
import sqlalchemy as sa

pytestmark = pytest.mark.slow

STALLS = {
    "postgres": ("pg_sleep(60)::text", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
    "mariadb": ("sleep(60)", "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'"),
}


def wait_for(url, query, expected):
    deadline, engine = time.monotonic() + 30, sa.create_engine(url, poolclass=sa.NullPool)
    while time.monotonic() < deadline:
        with engine.connect() as connection:
            if connection.exec_driver_sql(query).scalar() == expected:
                return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("engine", STALLS)
def test_a_stalled_query_is_stopped(audit, request, engine, stop):
    url, (sleep, sleeping) = request.getfixturevalue(engine).url, STALLS[engine]
    query = f"SELECT {sleep} AS gruppo, 1 AS delibera FROM (SELECT 1 AS n UNION ALL SELECT 2) AS t"
    audit.configure(log={"files": None, "query": query}, database={"url": url, "timeout_seconds": 0 if stop else 3})
    with audit.spawn("run", "--no-report") as run:
        assert wait_for(url, sleeping, 1)
        if stop:
            run.send_signal(stop)
        _, said = run.communicate(timeout=25)
    assert run.returncode == {None: 3, signal.SIGINT: 130, signal.SIGTERM: -signal.SIGTERM}[stop], said
    assert ("timeout_seconds" in said) == (not stop) and "Traceback" not in said
    assert wait_for(url, sleeping, 0)


def test_a_server_that_never_answers_is_given_up(audit):
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()
        database = {"url": f"mysql+pymysql://audit@/crediti?unix_socket={folder}/socket", "timeout_seconds": 1}
        audit.configure(log={"files": None, "query": "SELECT 1"}, database=database)
        assert "timeout_seconds" in audit.run(code=3)
