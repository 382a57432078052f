import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class Postgres:
    """A real server on loopback, with its data in a folder of its own."""

    def __init__(self, programs, folder):
        self._programs, self._data = programs, f"{folder}/data"
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"postgresql+psycopg://whale:hush-hush@127.0.0.1:{port}/postgres"
        self._options = f"-p {port} -h 127.0.0.1 -k {folder} -N 200"
        self._run("initdb", "-U", "whale", "-A", "trust", "--no-sync")
        self.control("start")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def control(self, action):
        self._run(
            "pg_ctl", "-w", "-m", "fast", "-o", self._options, "-l", f"{self._data}/log", action
        )


@pytest.fixture
def postgres():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if found[0] is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(found[0]).parent, folder)
        yield server
        server.control("stop")
