"""Advice on TPC-H's lineitem, against DuckDB's exact count of the distinct values in each of its columns.

Both read the same CSV file, the same Parquet file, and then a table of their own. rowhash is timed as a whole
process, and DuckDB inside one that is already running. The advisor's distinct values must be DuckDB's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engines import DuckDB, Rowhash, quoted, timed
from records import ready
from report import Comparison, compared
from workload import Workload, columns

FIELDS = columns("lineitem")
ITEMS = ["csv", "parquet", "table", "memory"]
SMALL_MIB = 256
# Of a count that the advisor calls an estimate.
TOLERANCE = 0.02


@dataclass(frozen=True)
class Advice:
    seconds: float
    peak_mib: float
    candidates: list[dict[str, Any]]


def csv_file(workload: Workload) -> Path:
    finished = workload.directory / "lineitem.csv"
    if not finished.exists():
        with tempfile.TemporaryDirectory(dir=workload.directory) as folder:
            generator = [str(Path(sys.executable).with_name("tpcgen-cli")), "tpch", "csv", "-T", "lineitem"]
            subprocess.run([*generator, "-s", str(workload.scale), "-o", folder], check=True)
            Path(folder, finished.name).rename(finished)
        os.sync()
    return finished


def advise(rowhash: Rowhash, *arguments: str | Path) -> Advice:
    command, start = rowhash.command("advise", *arguments, "--format", "json"), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, rowhash.watching(process.pid) as peak:
        output, _ = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(f"rowhash failed to advise on {arguments}")
    return Advice(time.perf_counter() - start, peak() / 2**20, json.loads(output))


def counting(source: str, expressions: list[str]) -> str:
    return f"SELECT {', '.join(f'COUNT(DISTINCT {it})' for it in expressions)} FROM {source}"


def duckdb_seconds(connection: Any, source: str, runs: int, may_split: bool) -> float:
    """In one query, or in one for each column if that is faster."""
    scripts = [[counting(source, FIELDS)]] + [[counting(source, [name]) for name in FIELDS]] * may_split

    def run(script: list[str]) -> float:
        return timed(lambda: [connection.execute(sql).fetchall() for sql in script])

    return min(run(script) for script in scripts for _ in range(runs))


def faults_of(advice: Advice, expected: dict[str, int], must_be_exact: bool) -> list[str]:
    found = {it["columns"][0]: it for it in advice.candidates if len(it["columns"]) == 1}

    def is_right(name: str) -> bool:
        may_differ = "distinct" in found[name]["estimated"] and not must_be_exact
        return bool(abs(found[name]["distinct"] - expected[name]) <= TOLERANCE * may_differ * expected[name])

    wrong = (name for name in FIELDS if not is_right(name))
    return [f"{name} has {expected[name]} values, not {found[name]['distinct']}" for name in wrong]


def main(rowhash: Rowhash, duckdb: DuckDB, items: list[str], runs: int, reuse: bool) -> int:
    workload, comparisons, faults = rowhash.workload, [], []
    parquet, amps = workload.file("lineitem"), ("--amps", str(rowhash.amps))
    for engine in [duckdb] + [rowhash] * ("table" in items):
        ready(engine, reuse)
    with duckdb.connect() as connection:
        # Teradata's text is blind to case and to trailing blanks.
        blind = [f"UPPER(RTRIM({name}))" if name == "l_comment" else name for name in FIELDS]
        expected = dict(zip(FIELDS, connection.execute(counting("lineitem", blind)).fetchone(), strict=True))

        def compare(name: str, source: str, *arguments: str | Path, may_split: bool = True) -> None:
            best = min((advise(rowhash, *arguments) for _ in range(runs)), key=lambda it: it.seconds)
            faults.extend(faults_of(best, expected, must_be_exact=workload.scale <= 1 and not rowhash.memory))
            theirs = duckdb_seconds(connection, source, runs, may_split)
            comparisons.append(Comparison(f"{name}: rowhash, DuckDB, s", best.seconds, theirs, least=1))

        def bounded() -> None:
            advice = advise(replace(rowhash, memory=f"{SMALL_MIB}M"), parquet, "--amps", "4096")
            faults.extend(faults_of(advice, expected, must_be_exact=False))
            label = "4,096 AMPs: --memory, the peak of anonymous memory, MiB"
            comparisons.append(Comparison(label, SMALL_MIB, advice.peak_mib, most=1.25))

        def from_csv() -> None:
            file = csv_file(workload)
            compare("CSV", f"read_csv({quoted(file)})", file, *amps, may_split=False)

        work: dict[str, Callable[[], None]] = {
            "csv": from_csv,
            "parquet": lambda: compare("Parquet", f"read_parquet({quoted(parquet)})", parquet, *amps),
            "table": lambda: compare("Stored", "lineitem", rowhash.directory, "--table", "lineitem"),
            "memory": bounded,
        }
        for name in items:
            print(f"Running {name}", file=sys.stderr)
            work[name]()
    print(f"Advice on lineitem at scale {workload.scale:g}, {rowhash.threads} threads, warm, best of {runs}.")
    print(f"\n{compared(comparisons)}\n\nrowhash {rowhash.version()}, duckdb {duckdb.version()}.")
    print("\n".join(f"FAILED: {fault}" for fault in faults) or "Every count agrees with DuckDB's.")
    return int(bool(faults) or not all(it.is_met() for it in comparisons))
