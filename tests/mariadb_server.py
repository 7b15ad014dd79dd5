"""Start a throwaway MariaDB on a Unix socket of its own, with no TCP port, for the tests."""

import getpass
import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

_START_SECONDS = 60


@dataclass(frozen=True)
class MariaDB:
    """One database of the server. Its root has no password: only the owner of the folder can reach the socket."""

    socket: Path
    name: str = "mysql"

    @property
    def url(self):
        return f"mysql+pymysql://root@/{self.name}?unix_socket={self.socket}"

    def sql(self, statements):
        import pymysql

        options = {"autocommit": True, "client_flag": pymysql.constants.CLIENT.MULTI_STATEMENTS}
        with closing(pymysql.connect(unix_socket=str(self.socket), user="root", database=self.name, **options)) as own:
            cursor = own.cursor()
            cursor.execute(statements)
            while cursor.nextset():  # a later statement's error comes with its result
                pass

    def new_database(self, name):
        self.sql(f"CREATE DATABASE {name}")
        return replace(self, name=name)


def program(name):
    """Debian keeps the server off an ordinary user's PATH."""
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def missing():
    """What must be installed first, if anything."""
    if not (find_spec("sqlalchemy") and find_spec("pymysql")):
        return "the extra mysql is not installed"
    return None if program("mariadbd") else "MariaDB's server (mariadbd) is not installed"


@contextmanager
def running():
    """Its clock is five and a half hours ahead of UTC, so that a time which has lost its zone shows."""
    with TemporaryDirectory(prefix="equita-maria-") as name:  # a socket's path must be short
        folder = Path(name)
        own = ["--no-defaults", f"--datadir={folder / 'data'}", f"--user={getpass.getuser()}"]
        install = [program("mariadb-install-db"), *own, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        socket, log = folder / "socket", folder / "server.err"
        options = ["--skip-networking", f"--socket={socket}", f"--log-error={log}", "--default-time-zone=+05:30"]
        with subprocess.Popen([program("mariadbd"), *own, *options], stderr=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + _START_SECONDS
                while not (log.exists() and "ready for connections" in log.read_text()):
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.1)
                yield MariaDB(socket)
            finally:
                server.kill()
