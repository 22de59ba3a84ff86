"""Times TPC-H on rowhash, DuckDB and Hyper, in turn and on the same cores, and checks their answers.

`tpcds` does so for TPC-DS on rowhash and DuckDB, with the queries in FOLDER, 01.sql to 99.sql.
`weblog` does so for queries of every kind on a wide table. `wide` adds its loads, changes and exports,
every interface, a cold start and a small size. `scaling` varies TPC-H's size, cores and AMPs.
`dml` times changes to lineitem on rowhash and DuckDB instead, and `refresh` times TPC-H on rowhash
before and after 1,000 transactions. Both always load afresh, and ignore --engines and --reuse.
`collisions` counts the row hashes that millions of keys share.
`wire` times pgbench and COPY on rowhash and PostgreSQL, and look-ups beside a TPC-H stream.
`soak` keeps 500 connections busy, checks their answers and follows the server's memory.
`cluster` times TPC-H on one node and on two, with a core each.
`design` times secondary indexes, partitions, skewed joins and a join index, each against doing without.
`files` times loads of CSV on rowhash and DuckDB, FastLoad and BTEQ, and starting up.
`advise` times advice on lineitem against DuckDB's count of each column's distinct values.
`redesign` follows the advisor from poor primary indexes, on TPC-H or with FOLDER on TPC-DS.

Data, databases and DuckDB's answers are kept under target/bench.
"""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import get_args

import advise
import cluster
import collisions
import design
import dml
import files
import redesign
import refresh
import scaling
import soak
import wide
import wire
from answers import RULES
from engines import DuckDB, Engine, Hyper, Rowhash
from records import Start, changed_answers, column, expected_answers, load, measure_and_keep, ready, recall
from report import report
from tpcds import Tpcds
from weblog import Weblog
from workload import Tpch, Workload, build

SUITES = ["tpch", "tpcds", "dml", "refresh", "collisions", "wire", "soak", "cluster", "design", "files"]
SUITES += ["weblog", "wide", "scaling", "advise", "redesign"]
ITEMS = {"design": [*design.ITEMS], "files": [*files.ITEMS], "wide": [*wide.ITEMS], "advise": advise.ITEMS}
NAMES = [Rowhash.name, DuckDB.name, Hyper.name]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("suite", nargs="?", choices=SUITES, default="tpch", help="default: tpch")
    add("folder", nargs="?", type=Path, metavar="FOLDER", help="the queries for tpcds")
    add("--millions", nargs="+", type=int, default=[40, 80, 120, 160], metavar="N", help="for collisions")
    add("--items", nargs="+", metavar="ITEM", help=f"default: all of the suite's, from {ITEMS}")
    add("--scale", type=float, default=1, help="scale factor (default: 1)")
    add("--seed", type=int, default=1, help="picks the web log, or TPC-H's parameters (default: 1)")
    add("--engines", nargs="+", choices=NAMES, default=NAMES, help="the engines to run (default: all)")
    add("--queries", nargs="+", metavar="QUERY", help="their numbers or names (default: all)")
    add("--runs", type=int, default=3, help="timed runs of each query, after one to warm up (default: 3)")
    add("--seconds", type=int, help="of each run of wire (default: 10), or of soak (default: 600)")
    add("--amps", type=int, default=4, help="rowhash's AMPs (default: 4)")
    add("--threads", type=int, choices=range(1, cores + 1), default=cores, metavar="N", help="default: all")
    add("--reuse", action="store_true", help="query the databases that an earlier run loaded")
    add(
        "--memory",
        metavar="SIZE",
        help="a limit such as 1GiB for rowhash and DuckDB, whose peaks are then shown",
    )
    add(
        "--start",
        choices=get_args(Start),
        default="warm",
        help="new: in a new process; cold: also from the disk",
    )
    add("--rules", action="store_true", help="name the answers that each of Teradata's rules changes")
    chosen = parser.parse_args()
    if chosen.runs < 1 or chosen.scale <= 0 or chosen.seed < 0:
        parser.error("--runs and --scale must be above 0, and --seed at least 0")
    if chosen.suite != "redesign" and (chosen.suite == "tpcds") != (chosen.folder is not None):
        parser.error("tpcds needs the folder of its queries, which only redesign also takes")
    known = ITEMS.get(chosen.suite, [])
    if not set(chosen.items or []) <= set(known):
        parser.error(f"the items of {chosen.suite} are: {', '.join(known) or 'none'}")
    chosen.items = chosen.items or known
    return chosen


def workload_of(chosen: argparse.Namespace) -> Workload:
    if chosen.folder:
        return Tpcds(chosen.scale, chosen.folder)
    return (Weblog if chosen.suite in ("weblog", "wide") else Tpch)(chosen.scale, chosen.seed)


def main() -> int:
    chosen = options()
    build("tpch_queries", "timed_queries", "timed_requests")
    if chosen.suite == "collisions":
        return collisions.main(chosen.millions, chosen.amps, chosen.threads)
    if chosen.suite == "soak":
        return soak.main(chosen.amps, chosen.seconds or 600, chosen.seed)
    if chosen.suite == "scaling":
        return scaling.main(Tpch(chosen.scale, chosen.seed), chosen.threads, chosen.runs, chosen.reuse)
    workload = workload_of(chosen)
    known = workload.queries()
    asked = [f"Q{name}" if name.isdigit() else name for name in chosen.queries or known]
    if not known or not set(asked) <= set(known):
        sys.exit(f"{workload.name} has {len(known)} queries here, and not all that are asked for.")
    queries = {name: known[name] for name in asked}
    if chosen.suite != "files" or "start" in chosen.items:
        workload.generate()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: chosen.threads])
    if chosen.suite == "wire":
        return wire.main(workload, chosen.amps, chosen.seconds or 10, chosen.runs)
    rowhash = Rowhash(workload, chosen.threads, chosen.amps, memory=chosen.memory)
    duckdb = DuckDB(workload, chosen.threads, memory=chosen.memory)
    if chosen.suite == "wide":
        return wide.main(rowhash, duckdb, chosen.items, chosen.runs, chosen.reuse)
    if chosen.suite == "advise":
        return advise.main(rowhash, duckdb, chosen.items, chosen.runs, chosen.reuse)
    if chosen.suite == "redesign":
        return redesign.main(rowhash, duckdb, queries, chosen.runs)
    if chosen.suite == "cluster":
        expected = expected_answers(duckdb, list(queries.values()), tuple(RULES))
        return cluster.main(workload, queries, expected, chosen.amps, chosen.runs)
    if chosen.suite == "design":
        return design.main(rowhash, chosen.items, chosen.runs)
    if chosen.suite == "files":
        for engine in [rowhash, duckdb] if "start" in chosen.items else []:
            ready(engine, chosen.reuse)
        return files.main(rowhash, duckdb, chosen.items, chosen.runs)
    if chosen.suite == "dml":
        return dml.main(rowhash, duckdb, chosen.runs)
    if chosen.suite == "refresh":
        return refresh.main(rowhash, duckdb, queries, chosen.runs)

    engines: list[Engine] = [rowhash, duckdb]
    if chosen.suite == "tpch" and chosen.start == "warm" and not chosen.memory:
        engines.append(Hyper(workload, chosen.threads))
    running = [engine for engine in engines if engine.name in chosen.engines]
    loading = [engine for engine in running if not (chosen.reuse and recall(engine))]
    for engine in loading:
        load(engine)
    for engine in running:
        measure_and_keep(engine, queries, chosen.runs, chosen.start)

    shown = (column(it, queries, chosen.start, (it not in loading, it not in running)) for it in engines)
    columns = list(filter(None, shown))
    source = f"queries from {chosen.folder}" if chosen.folder else f"seed {chosen.seed}"
    print(f"{workload.name} at scale {chosen.scale:g}, {source}, {chosen.threads} threads, ", end="")
    print(f"{chosen.start}, best of {chosen.runs}.\n\n{report(columns)}\n")
    if chosen.rules:
        print(changed_answers(duckdb, queries), end="\n\n")

    measured = [it for it in columns if not it.queries_are_earlier]
    failed = any(math.isnan(seconds) for it in measured for seconds in it.seconds.values())
    print("Some queries FAILED." if failed else "Every answer agrees with DuckDB's.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
