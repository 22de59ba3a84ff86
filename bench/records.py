"""Loads and times an engine in a process of its own, checks its answers, and keeps the figures."""

import math
import multiprocessing
import os
import pickle
import resource
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from answers import RULES, Expected, difference
from engines import DuckDB, Engine, Rowhash, Run, expect
from report import Column, Load
from workload import Query

T = TypeVar("T")
# After a run to warm up; as the first query of a new process; or that, with no file in the cache.
Start = Literal["warm", "new", "cold"]


@dataclass
class Record:
    """What is known of an engine's loaded database, kept beside it for later runs."""

    version: str
    load: Load
    # Seconds and peak bytes, by what `conditions` gives.
    figures: dict[tuple[object, ...], tuple[float, int]] = field(default_factory=dict)
    # By the rules in force and query text.
    answers: dict[tuple[tuple[str, ...], str], Expected] = field(default_factory=dict)


def in_own_process(action: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(action).result()


def record_path(engine: Engine) -> Path:
    return engine.directory.with_suffix(".pickle")


def recall(engine: Engine) -> Record | None:
    path = record_path(engine)
    return pickle.loads(path.read_bytes()) if path.exists() and engine.directory.exists() else None


def keep(engine: Engine, record: Record) -> Record:
    record_path(engine).write_bytes(pickle.dumps(record))
    return record


def measure_load(engine: Engine) -> Record:
    seconds = engine.load()
    peak_kib = max(
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    file_bytes = sum(file.stat().st_size for file in engine.directory.rglob("*") if file.is_file())
    return Record(engine.version(), Load(seconds, peak_kib * 1024, file_bytes))


def load(engine: Engine) -> Record:
    print(f"Loading {engine.name}", file=sys.stderr)
    record_path(engine).unlink(missing_ok=True)
    shutil.rmtree(engine.directory, ignore_errors=True)
    engine.directory.mkdir()
    return keep(engine, in_own_process(partial(measure_load, engine)))


def ready(engine: Engine, reuse: bool) -> Record:
    return (reuse and recall(engine)) or load(engine)


def expected_answers(duckdb: DuckDB, queries: list[Query], rules: tuple[str, ...]) -> dict[str, Expected]:
    """By rowhash's text of the query."""
    record = ready(duckdb, reuse=True)
    if missing := [sql for _, sql in queries if (rules, sql) not in record.answers]:
        answers = in_own_process(partial(expect, duckdb.file, missing, rules))
        record.answers.update(((rules, sql), answer) for sql, answer in zip(missing, answers, strict=True))
        keep(duckdb, record)
    return {query.sql: record.answers[rules, query.peer_sql] for query in queries}


def changed_answers(duckdb: DuckDB, queries: dict[str, Query]) -> str:
    """Names the queries whose answer would be another without each of Teradata's rules."""
    texts, lines = list(queries.values()), []
    with_all = expected_answers(duckdb, texts, tuple(RULES))
    for rule in RULES:
        without = expected_answers(duckdb, texts, tuple(other for other in RULES if other != rule))
        changed = [
            name for name, (sql, _) in queries.items() if difference(with_all[sql], without[sql].rows())
        ]
        lines.append(f"- {rule}: {', '.join(changed) or 'none'}")
    return "The answers that Teradata's rules change:\n" + "\n".join(lines)


def evict(directory: Path) -> None:
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_runs(engine: Rowhash | DuckDB, sql: str, runs: int, start: Start) -> Run:
    tries = []
    for _ in range(runs):
        if start == "cold":
            evict(engine.directory)
        tries.append(in_own_process(partial(engine.first, sql)))
    return min(tries, key=lambda run: run.seconds)


def measure(
    engine: Engine, queries: dict[str, Query], runs: int, start: Start = "warm"
) -> dict[str, tuple[float, int]]:
    """Each query's best seconds, or NaN if its answer is wrong, and its peak bytes."""
    rules = tuple(RULES) if isinstance(engine, Rowhash) else ()
    expected = expected_answers(DuckDB(engine.workload, engine.threads), list(queries.values()), rules)
    print(f"Querying {engine.name}", file=sys.stderr)
    texts = [engine.text(query) for query in queries.values()]
    if start == "warm":
        # rowhash is a process of its own already.
        job = partial(engine.run, texts, 1 + runs)
        results = [replace(run, seconds=run.seconds[1:]) for run in (job() if rules else in_own_process(job))]
    else:
        assert isinstance(engine, Rowhash | DuckDB)
        results = [first_runs(engine, sql, runs, start) for sql in texts]
    figures = {}
    for (name, query), run in zip(queries.items(), results, strict=True):
        differences = (difference(expected[query.sql], answer) for answer in run.answers or [[]])
        if fault := run.error or next(filter(None, differences), None):
            print(f"{engine.name} FAILED {name}: {fault}", file=sys.stderr)
        figures[name] = (math.nan if fault else min(run.seconds), run.peak_bytes)
    return figures


def conditions(engine: Engine, start: Start, query: Query) -> tuple[object, ...]:
    return engine.threads, engine.memory, start, query.sql


def measure_and_keep(engine: Engine, queries: dict[str, Query], runs: int, start: Start) -> None:
    figures, record = measure(engine, queries, runs, start), ready(engine, reuse=True)
    record.figures.update((conditions(engine, start, queries[name]), it) for name, it in figures.items())
    keep(engine, record)


def column(
    engine: Engine, queries: dict[str, Query], start: Start, earlier: tuple[bool, bool]
) -> Column | None:
    """The engine's figures, if it has run these very queries under the same conditions."""
    record, keys = recall(engine), {name: conditions(engine, start, query) for name, query in queries.items()}
    if not record or not all(key in record.figures for key in keys.values()):
        return None
    seconds = {name: record.figures[key][0] for name, key in keys.items()}
    peak_bytes = max(record.figures[key][1] for key in keys.values())
    return Column(engine.name, record.version, record.load, seconds, peak_bytes, *earlier)
