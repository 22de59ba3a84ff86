"""Starts rowhash and PostgreSQL on loopback, each durable and behind SCRAM, and runs clients against them."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workload import RELEASE

# Enough that PostgreSQL holds every table in memory and takes no checkpoint while it is timed.
POSTGRES_SETTINGS = ["shared_buffers=4GB", "max_wal_size=32GB", "checkpoint_timeout=1h", "wal_buffers=64MB"]


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    password: str
    process: subprocess.Popen[bytes]

    @property
    def url(self) -> str:
        database = "postgres" if self.name == "postgres" else "dbc"
        return f"postgresql://dbc:{self.password}@127.0.0.1:{self.port}/{database}?sslmode=disable"

    def psql(self, *commands: str) -> str:
        flags = [flag for command in commands for flag in ("-c", command)]
        return subprocess.check_output(
            [tool("psql"), "-XAtq", "-vON_ERROR_STOP=1", *flags, self.url], text=True
        )

    def pgbench(self, script: str, *options: str | int | Path) -> str:
        command = [str(tool("pgbench")), "--no-vacuum", "--file=-", *map(str, options), self.url]
        return subprocess.check_output(command, input=script, text=True)


def anonymous_bytes(process: int) -> int:
    return int(found(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())) * 1024


def found(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    if not match:
        raise RuntimeError(f"nothing matches {pattern} in:\n{text}")
    return match[1]


def tool(name: str) -> Path:
    if not shutil.which("pg_config"):
        sys.exit(
            "This benchmark needs PostgreSQL's server and clients. On Debian: apt-get install postgresql"
        )
    return Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip()) / name


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def until_stopped(server: Server, log: Path) -> Iterator[Server]:
    try:
        while subprocess.run([tool("pg_isready"), "-qd", server.url], check=False).returncode != 0:
            if server.process.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)
        yield server
    finally:
        server.process.terminate()
        server.process.wait()


@contextmanager
def rowhash(amps: int, directory: Path | None = None) -> Iterator[Server]:
    """The database must not have been served before."""
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        command = [
            RELEASE / "rowhash",
            "serve",
            directory or Path(folder, "data"),
            f"--listen=127.0.0.1:{port}",
        ]
        environment = {**os.environ, "ROWHASH_PASSWORD": password}
        process = subprocess.Popen([*map(str, command), f"--amps={amps}"], env=environment, stderr=output)
        with until_stopped(Server("rowhash", port, password, process), log) as server:
            yield server


@contextmanager
def postgres() -> Iterator[Server]:
    port, password = free_port(), secrets.token_hex()
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        options = ["-Ddata", "-Udbc", "--pwfile=password", "-Ascram-sha-256", "--locale=C", "-EUTF8"]
        subprocess.run([tool("initdb"), *options], cwd=folder, user=user, stdout=output, check=True)
        settings = [f"--{it}" for it in [*POSTGRES_SETTINGS, f"port={port}", "unix_socket_directories="]]
        command = [str(tool("postgres")), "-Ddata", "-h127.0.0.1", *settings]
        process = subprocess.Popen(command, cwd=folder, user=user, stderr=output)
        with until_stopped(Server("postgres", port, password, process), log) as server:
            yield server
