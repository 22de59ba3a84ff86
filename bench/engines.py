"""Loads and queries each engine.

A load is timed from an empty directory until the data is durable and the database closed. A query is
timed from its text to its last row, in the engine's cheapest complete form: CSV written to a file,
Arrow, or Hyper's wire format. No engine is charged for making Python objects.
"""

import csv
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from answers import RULES, Answer, Cell, Expected, expectation, tie_broken
from servers import anonymous_bytes
from workload import RELEASE, Query, Workload, definition, statements, without_indexes


@dataclass(frozen=True)
class Run:
    """One query, run several times."""

    seconds: list[float]
    answers: list[Answer]
    error: str | None = None
    # Anonymous memory, if the engine has a limit.
    peak_bytes: int = 0


@dataclass(frozen=True)
class Engine(ABC):
    name: ClassVar[str]
    workload: Workload
    threads: int
    # Tells a scratch database from the one that is kept.
    suffix: str = field(default="", kw_only=True)
    # Such as 1GiB.
    memory: str | None = field(default=None, kw_only=True)

    @property
    def directory(self) -> Path:
        """Holds the database and nothing else."""
        return self.workload.directory / f"{self.name}{self.suffix}"

    def text(self, query: Query) -> str:
        return query.peer_sql

    @contextmanager
    def watching(self, process: int) -> Iterator[Callable[[], int]]:
        """Gives the process's peak anonymous memory. Looking takes time, so it is done only under a limit."""
        peak, stop = 0, threading.Event()

        def watch() -> None:
            nonlocal peak
            while self.memory and not stop.wait(0.005):
                with suppress(OSError, RuntimeError):
                    peak = max(peak, anonymous_bytes(process))

        threading.Thread(target=watch).start()
        try:
            yield lambda: peak
        finally:
            stop.set()

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def load(self) -> float:
        """Loads every table, and returns the seconds taken."""

    @abstractmethod
    def run(self, queries: list[str], times: int) -> list[Run]: ...


@dataclass(frozen=True)
class Rowhash(Engine):
    name = "rowhash"
    amps: int

    @property
    def directory(self) -> Path:
        return self.workload.directory / f"rowhash-{self.amps}-amps{self.suffix}"

    def version(self) -> str:
        version = subprocess.check_output([RELEASE / "rowhash", "--version"], text=True).split()[-1]
        return f"{version} on {self.amps} AMPs"

    def command(self, *arguments: str | Path) -> list[str | Path]:
        limit = ["--memory", self.memory] if self.memory else []
        return [RELEASE / "rowhash", *arguments, "--threads", str(self.threads), *limit]

    def text(self, query: Query) -> str:
        return query.sql

    def timing(self, requests: list[str]) -> list[str | Path]:
        """The command that prints each answer as CSV, and its time."""
        return self.command(self.directory, "--timer", "--format", "csv", *requests)

    def load(self) -> float:
        commands = [self.command(self.directory, "--amps", str(self.amps), "-c", self.workload.schema())]
        commands += [self.command("load", self.directory, *table) for table in self.workload.files().items()]
        return sum(timed(partial(subprocess.run, command, check=True)) for command in commands)

    def run(self, queries: list[str], times: int) -> list[Run]:
        return [self.run_one(sql, times) for sql in queries]

    def run_one(self, sql: str, times: int) -> Run:
        command = self.timing([argument for text in respelled(sql, times) for argument in ("-c", text)])
        with tempfile.TemporaryFile("w+", newline="") as output:
            process = subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True)
            with self.watching(process.pid) as peak:
                _, said = process.communicate()
            if process.returncode != 0:
                return Run([], [], f"exit status {process.returncode}: {said.strip()}")
            output.seek(0)
            return Run(timer_seconds(said), answers_in(list(csv.reader(output))), peak_bytes=peak())

    def first(self, sql: str) -> Run:
        """From starting the process until it has ended."""
        start = time.perf_counter()
        run = self.run_one(sql, 1)
        return replace(run, seconds=[time.perf_counter() - start])

    def create_like(self, table: str, name: str) -> str:
        return definition(table).replace(f"TABLE {table}", f"TABLE {name}")

    def execute(self, script: list[str]) -> list[float]:
        """Runs statements in one process, and gives the seconds that each took."""
        command = self.command(self.directory, "--timer", *(part for sql in script for part in ("-c", sql)))
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return timer_seconds(done.stderr)


class DuckDB(Engine):
    name = "duckdb"

    def version(self) -> str:
        import duckdb

        return duckdb.__version__

    @property
    def file(self) -> str:
        return str(self.directory / "data.duckdb")

    def connect(self) -> Any:
        import duckdb

        limit = {"memory_limit": self.memory} if self.memory else {}
        return duckdb.connect(self.file, config={"threads": self.threads, **limit})

    def load(self) -> float:
        self.version()  # Imports the library, which is no part of the load.
        start = time.perf_counter()
        with self.connect() as connection:
            for statement in statements(without_indexes(self.workload.schema())):
                connection.execute(statement)
            for table, file in self.workload.files().items():
                connection.execute(f"INSERT INTO {table} SELECT * FROM read_parquet({quoted(file)})")
            connection.execute("CHECKPOINT")
        return time.perf_counter() - start

    def run(self, queries: list[str], times: int) -> list[Run]:
        # DuckDB advises sql() over execute() for Arrow, but on these small results it is the slower.
        warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
        with self.connect() as connection:

            def fetch(sql: str) -> Any:
                return connection.execute(sql).to_arrow_table()

            runs = []
            for sql in queries:
                with self.watching(os.getpid()) as peak:
                    seconds = [timed(partial(fetch, sql)) for _ in range(times)]
                runs.append(Run(seconds, [arrow_rows(fetch(sql))], peak_bytes=peak()))
            return runs

    def first(self, sql: str) -> Run:
        """From opening the database until the last row, in a process that has loaded the libraries."""
        import duckdb

        duckdb.connect().sql("SELECT 1").to_arrow_table()
        start = time.perf_counter()
        with self.connect() as connection:
            table = connection.sql(sql).to_arrow_table()
            return Run([time.perf_counter() - start], [arrow_rows(table)])

    def create_like(self, table: str, name: str) -> str:
        return without_indexes(definition(table)).replace(f"TABLE {table}", f"TABLE {name}")

    def execute(self, script: list[str]) -> list[float]:
        """Runs statements on one connection, and gives the seconds that each took."""
        with self.connect() as connection:
            return [timed(partial(lambda sql: connection.execute(sql).fetchall(), sql)) for sql in script]


class Hyper(Engine):
    name = "hyper"

    def version(self) -> str:
        import tableauhyperapi

        return str(tableauhyperapi.__version__)

    @contextmanager
    def server(self) -> Iterator[Callable[[], Any]]:
        """Starts Hyper, and gives a function that connects to the database."""
        from tableauhyperapi import Connection, CreateMode, HyperProcess, Telemetry

        settings = {"log_config": "", "hard_concurrent_query_thread_limit": str(self.threads)}
        with HyperProcess(Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings) as process:
            database = self.directory / "tpch.hyper"
            yield partial(Connection, process.endpoint, database, CreateMode.CREATE_IF_NOT_EXISTS)

    def load(self) -> float:
        with self.server() as connect:
            start = time.perf_counter()
            with connect() as connection:
                for statement in statements(without_indexes(self.workload.schema())):
                    connection.execute_command(statement)
                for table, file in self.workload.files().items():
                    connection.execute_command(f"INSERT INTO {table} SELECT * FROM external({quoted(file)})")
            return time.perf_counter() - start

    def run(self, queries: list[str], times: int) -> list[Run]:
        with self.server() as connect, connect() as connection:
            runs = []
            for sql in queries:
                seconds = [timed(partial(connection.execute_command, sql)) for _ in range(times)]
                with connection.execute_query(sql) as result:
                    rows = [[cell(value) for value in row] for row in result]
                runs.append(Run(seconds, [rows]))
            return runs


def expect(file: str, queries: list[str], rules: tuple[str, ...]) -> list[Expected]:
    """What DuckDB answers under these of Teradata's rules."""
    import duckdb

    with duckdb.connect(file) as connection:
        for rule in rules:
            for (statement,) in connection.execute(RULES[rule]).fetchall():
                connection.execute(statement)

        def answer(sql: str, direction: str) -> Answer:
            ordered = tie_broken(sql, len(connection.sql(sql).columns), direction)
            return arrow_rows(connection.sql(ordered).to_arrow_table())

        return [expectation(sql, answer(sql, "ASC"), answer(sql, "DESC")) for sql in queries]


def arrow_rows(table: Any) -> Answer:
    columns = (column.to_pylist() for column in table.columns)
    return [[cell(value) for value in row] for row in zip(*columns, strict=True)]


E = TypeVar("E", bound=Engine)


@contextmanager
def scratch(engine: E, suffix: str) -> Iterator[E]:
    """The engine with an empty directory of its own, which is deleted afterwards."""
    engine = replace(engine, suffix=suffix)
    shutil.rmtree(engine.directory, ignore_errors=True)
    engine.directory.mkdir()
    try:
        yield engine
    finally:
        shutil.rmtree(engine.directory)


@contextmanager
def loaded(engine: E, suffix: str = "-loaded") -> Iterator[E]:
    with scratch(engine, suffix) as fresh:
        fresh.load()
        yield fresh


@contextmanager
def copy_of(engine: E) -> Iterator[E]:
    with scratch(engine, "-copy") as copy:
        shutil.copytree(engine.directory, copy.directory, dirs_exist_ok=True)
        # Otherwise the first timed sync would pay for the copy.
        os.sync()
        yield copy


def respelled(sql: str, times: int) -> list[str]:
    """Each run has its own text, so that it is planned afresh, as the peers' runs are."""
    return [re.sub(r"\s", "\n" * (run + 1), sql, count=1) for run in range(times)]


def answers_in(lines: list[list[str]]) -> list[Answer]:
    """Each starts with the same line of titles."""
    answers: list[Answer] = []
    for line in lines:
        if line == lines[0]:
            answers.append([])
        else:
            answers[-1].append([field or None for field in line or [""]])
    return answers


def timer_seconds(messages: str) -> list[float]:
    return [float(value) / 1000 for value in re.findall(r"^Time: ([\d.]+) ms$", messages, re.MULTILINE)]


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def quoted(file: Path) -> str:
    return "'" + str(file).replace("'", "''") + "'"


def cell(value: object) -> Cell:
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds")
    return value if value is None or isinstance(value, float | Decimal) else str(value)
