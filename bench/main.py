"""Times TPC-H on rowhash, DuckDB and Hyper, in turn and on the same cores, and checks their answers.

`tpcds` does so for TPC-DS on rowhash and DuckDB, with the queries in FOLDER, 01.sql to 99.sql.
`dml` times changes to lineitem on rowhash and DuckDB instead, and `refresh` times TPC-H on rowhash
before and after 1,000 transactions. Both always load afresh, and ignore --engines and --reuse.
`collisions` counts the row hashes that millions of keys share.
`wire` times pgbench and COPY on rowhash and PostgreSQL, and look-ups beside a TPC-H stream.
`soak` keeps 500 connections busy, checks their answers and follows the server's memory.
`cluster` times TPC-H on one node and on two, with a core each.
`design` times secondary indexes, partitions, skewed joins and a join index, each against doing without.
`files` times loads of CSV on rowhash and DuckDB, FastLoad and BTEQ, and starting up.

Data, databases and DuckDB's answers are kept under target/bench.
"""

import argparse
import math
import multiprocessing
import os
import pickle
import resource
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import cluster
import collisions
import design
import dml
import files
import refresh
import soak
import wire
from answers import RULES, Expected, difference
from engines import DuckDB, Engine, Hyper, Rowhash, expect
from report import Column, Load, report
from tpcds import Tpcds
from workload import Tpch, build

T = TypeVar("T")
SUITES = ["tpch", "tpcds", "dml", "refresh", "collisions", "wire", "soak", "cluster", "design", "files"]
ITEMS = {"design": [*design.ITEMS], "files": [*files.ITEMS]}
NAMES = [Rowhash.name, DuckDB.name, Hyper.name]


@dataclass
class Record:
    """What is known of an engine's loaded database, kept beside it for later runs."""

    version: str
    load: Load
    # By thread count and query text.
    seconds: dict[tuple[int, str], float] = field(default_factory=dict)
    # By the rules in force and query text.
    answers: dict[tuple[tuple[str, ...], str], Expected] = field(default_factory=dict)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("suite", nargs="?", choices=SUITES, default="tpch", help="default: tpch")
    add("folder", nargs="?", type=Path, metavar="FOLDER", help="the queries for tpcds")
    add("--millions", nargs="+", type=int, default=[40, 80, 120, 160], metavar="N", help="for collisions")
    add("--items", nargs="+", metavar="ITEM", help=f"default: all of the suite's, from {ITEMS}")
    add("--scale", type=float, default=1, help="scale factor (default: 1)")
    add("--seed", type=int, default=1, help="picks the parameters; 0 gives the validation ones (default: 1)")
    add("--engines", nargs="+", choices=NAMES, default=NAMES, help="the engines to run (default: all)")
    add("--queries", nargs="+", type=int, metavar="N", help="default: all")
    add("--runs", type=int, default=3, help="timed runs of each query, after one to warm up (default: 3)")
    add("--seconds", type=int, help="of each run of wire (default: 10), or of soak (default: 600)")
    add("--amps", type=int, default=4, help="rowhash's AMPs (default: 4)")
    add("--threads", type=int, choices=range(1, cores + 1), default=cores, metavar="N", help="default: all")
    add("--reuse", action="store_true", help="query the databases that an earlier run loaded")
    chosen = parser.parse_args()
    if chosen.runs < 1 or chosen.scale <= 0 or chosen.seed < 0:
        parser.error("--runs and --scale must be above 0, and --seed at least 0")
    if (chosen.suite == "tpcds") != (chosen.folder is not None):
        parser.error("tpcds, and only tpcds, takes the folder of its queries")
    known = ITEMS.get(chosen.suite, [])
    if not set(chosen.items or []) <= set(known):
        parser.error(f"the items of {chosen.suite} are: {', '.join(known) or 'none'}")
    chosen.items = chosen.items or known
    return chosen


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


def expected_answers(duckdb: DuckDB, queries: list[str], rules: tuple[str, ...]) -> dict[str, Expected]:
    record = recall(duckdb) or load(duckdb)
    if missing := [sql for sql in queries if (rules, sql) not in record.answers]:
        answers = in_own_process(partial(expect, duckdb.file, missing, rules))
        record.answers.update(((rules, sql), answer) for sql, answer in zip(missing, answers, strict=True))
        keep(duckdb, record)
    return {sql: record.answers[rules, sql] for sql in queries}


def changed_answers(duckdb: DuckDB, queries: dict[int, str]) -> str:
    """Names the queries whose answer would be another without each of Teradata's rules."""
    texts, lines = list(queries.values()), []
    with_all = expected_answers(duckdb, texts, tuple(RULES))
    for rule in RULES:
        without = expected_answers(duckdb, texts, tuple(other for other in RULES if other != rule))
        changed = [f"Q{n}" for n, sql in queries.items() if difference(with_all[sql], without[sql].rows())]
        lines.append(f"- {rule}: {', '.join(changed) or 'none'}")
    return "The answers that Teradata's rules change:\n" + "\n".join(lines)


def measure_queries(engine: Engine, queries: dict[int, str], runs: int, duckdb: DuckDB) -> None:
    rules = tuple(RULES) if isinstance(engine, Rowhash) else ()
    expected = expected_answers(duckdb, list(queries.values()), rules)
    print(f"Querying {engine.name}", file=sys.stderr)
    record = recall(engine)
    assert record
    results = in_own_process(partial(engine.run, list(queries.values()), 1 + runs))
    for (number, sql), run in zip(queries.items(), results, strict=True):
        differences = (difference(expected[sql], answer) for answer in run.answers)
        fault = run.error or next(filter(None, differences), None)
        if fault:
            print(f"{engine.name} FAILED Q{number}: {fault}", file=sys.stderr)
        record.seconds[engine.threads, sql] = math.nan if fault else min(run.seconds[1:])
    keep(engine, record)


def main() -> int:
    chosen = options()
    build("tpch_queries", *["timed_requests"] * (chosen.suite == "design"))
    if chosen.suite == "collisions":
        return collisions.main(chosen.millions, chosen.amps, chosen.threads)
    if chosen.suite == "soak":
        return soak.main(chosen.amps, chosen.seconds or 600, chosen.seed)
    workload = Tpcds(chosen.scale, chosen.folder) if chosen.folder else Tpch(chosen.scale, chosen.seed)
    known = workload.queries()
    if not known or not set(chosen.queries or []) <= set(known):
        sys.exit(f"{workload.name} has {len(known)} queries here, and not all that are asked for.")
    queries = {number: known[number] for number in chosen.queries or known}
    if chosen.suite != "files" or "start" in chosen.items:
        workload.generate()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: chosen.threads])
    if chosen.suite == "wire":
        return wire.main(workload, chosen.amps, chosen.seconds or 10, chosen.runs)
    rowhash, duckdb = Rowhash(workload, chosen.threads, chosen.amps), DuckDB(workload, chosen.threads)
    if chosen.suite == "cluster":
        expected = expected_answers(duckdb, list(queries.values()), tuple(RULES))
        return cluster.main(workload, queries, expected, chosen.amps, chosen.runs)
    if chosen.suite == "design":
        return design.main(rowhash, chosen.items, chosen.runs)
    if chosen.suite == "files":
        for engine in [rowhash, duckdb] if "start" in chosen.items else []:
            _ = (chosen.reuse and recall(engine)) or load(engine)
        return files.main(rowhash, duckdb, chosen.items, chosen.runs)
    if chosen.suite == "dml":
        return dml.main(rowhash, duckdb, chosen.runs)
    if chosen.suite == "refresh":
        return refresh.main(rowhash, duckdb, queries, chosen.runs)

    engines = [rowhash, duckdb] if chosen.folder else [rowhash, duckdb, Hyper(workload, chosen.threads)]
    running = [engine for engine in engines if engine.name in chosen.engines]
    loading = [engine for engine in running if not (chosen.reuse and recall(engine))]
    for engine in loading:
        load(engine)
    for engine in running:
        measure_queries(engine, queries, chosen.runs, duckdb)

    # An engine that did not run is shown too, if it has run these very queries on as many threads.
    columns = []
    for engine in engines:
        record = recall(engine)
        if record and all((chosen.threads, sql) in record.seconds for sql in queries.values()):
            seconds = {number: record.seconds[chosen.threads, sql] for number, sql in queries.items()}
            earlier = (engine not in loading, engine not in running)
            columns.append(Column(engine.name, record.version, record.load, seconds, *earlier))
    source = f"queries from {chosen.folder}" if chosen.folder else f"seed {chosen.seed}"
    print(f"{workload.name} at scale {chosen.scale:g}, {source}, {chosen.threads} threads, ", end="")
    print(f"warm, best of {chosen.runs}.\n\n{report(columns)}\n\n{changed_answers(duckdb, queries)}\n")

    measured = [column for column in columns if not column.queries_are_earlier]
    failed = any(math.isnan(seconds) for column in measured for seconds in column.seconds.values())
    print("Some queries FAILED." if failed else "Every answer agrees with DuckDB's under these rules.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
