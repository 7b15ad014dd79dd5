"""Start a throwaway PostgreSQL on a Unix socket of its own, with no TCP port, for the tests and the benchmark."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

USER, PASSWORD = "audit", "Parola-d-ordine-42"


@dataclass(frozen=True)
class Postgres:
    """One database of the server."""

    socket_folder: Path
    name: str = "postgres"

    @property
    def url(self):
        return f"postgresql+psycopg://{USER}:{PASSWORD}@/{self.name}?host={self.socket_folder}"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url.replace("+psycopg", ""), autocommit=True)

    def sql(self, statements):
        """Run the statements, and return the rows of the first, if it gives any."""
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None

    def copy(self, table, csv):
        """Append CSV text, with a header, to a table."""
        with self.connect() as connection, connection.cursor().copy(f"COPY {table} FROM STDIN CSV HEADER") as copy:
            copy.write(csv)

    def new_database(self, name, encoding="UTF8"):
        self.sql(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
        return replace(self, name=name)


def programs():
    """The folder of the server's programs. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def missing():
    """What must be installed first, if anything."""
    if not (find_spec("sqlalchemy") and find_spec("psycopg")):
        return "the extra postgres is not installed"
    return None if programs() else "PostgreSQL's server (initdb) is not installed"


@contextmanager
def running():
    with TemporaryDirectory(prefix="equita-pg-") as name:  # a socket's path must be short
        folder, user = Path(name), "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        (folder / "password").write_text(PASSWORD)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, user)

        def call(program, *arguments):
            command = [programs() / program, "--pgdata", folder / "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses='' -c unix_socket_directories='{folder}' -c fsync=off -c autovacuum=off"
        call("pg_ctl", "start", "--wait", "--log", folder / "log", "--options", options)
        try:
            yield Postgres(folder)
        finally:
            call("pg_ctl", "stop", "--wait", "--mode", "immediate")
