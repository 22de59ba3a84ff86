"""Loading TPC-H's lineitem from CSV, the utilities that do so from scripts, and starting up.

`new`, `existing` and `fastload` load 1 GB, `large` loads 10 GB, and `bteq` imports a million rows. `start`
times whole processes of rowhash against DuckDB's opening, answering and closing inside one that is already
running, on the databases of --scale. Every load's totals must be those that DuckDB finds in the file.
"""

import csv
import itertools
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from engines import DuckDB, Rowhash, quoted, scratch, timed
from report import Comparison, compared
from workload import DATA, RELEASE, columns, definition, last_order_key, without_indexes

# The scale at which lineitem is a gigabyte of CSV.
GIGABYTE_SCALE = 1.3
BTEQ_ROWS = 1_000_000
STARTS = 20
# The most that a write keeps in memory, however much the machine has.
WRITE_MIB = 3 << 10

CREATE = definition("lineitem")
TOTALS = """SELECT COUNT(*), SUM(CAST(l_partkey AS BIGINT)), SUM(CAST(l_extendedprice AS DECIMAL(18,2))),
    MAX(l_shipdate), COUNT(DISTINCT l_shipmode), SUM(CAST(LENGTH(l_comment) AS BIGINT)) FROM {}"""
FIELDS = columns("lineitem")
INSERT = f"INSERT INTO lineitem VALUES ({', '.join(f':{name}' for name in FIELDS)});"
FASTLOAD = f"""LOGON local/dbc,dbc;
SET RECORD VARTEXT "," QUOTE OPTIONAL;
RECORD 2;
DEFINE {", ".join(f"{name} (VARCHAR(44))" for name in FIELDS)} FILE={{}};
BEGIN LOADING lineitem ERRORFILES lineitem_e1, lineitem_e2;
{INSERT}
END LOADING;
LOGOFF;
"""
BTEQ = f""".LOGON local/dbc,dbc
.IMPORT VARTEXT '|' FILE={{}}, SKIP=1
.QUIET ON
.REPEAT * {{}}
USING ({", ".join(f"{name} VARCHAR(44)" for name in FIELDS)}) {INSERT}
.QUIT
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_mib: float


def generated(gigabytes: int) -> Path:
    finished, partial = DATA / f"lineitem-{gigabytes}-gb.csv", DATA / "csv.partial"
    if not finished.exists():
        shutil.rmtree(partial, ignore_errors=True)
        generator, scale = Path(sys.executable).with_name("tpcgen-cli"), f"{GIGABYTE_SCALE * gigabytes:g}"
        subprocess.run([generator, "tpch", "csv", "-s", scale, "-T", "lineitem", "-o", partial], check=True)
        (partial / "lineitem.csv").rename(finished)
        partial.rmdir()
        os.sync()
    return finished


@dataclass
class Bench:
    rowhash: Rowhash
    duckdb: DuckDB
    runs: int
    faults: list[str] = field(default_factory=list)
    totals: dict[Path, list[str]] = field(default_factory=dict)

    def expected(self, file: Path) -> list[str]:
        import duckdb

        if file not in self.totals:
            with duckdb.connect(config={"threads": self.duckdb.threads}) as connection:
                (row,) = connection.execute(TOTALS.format(f"read_csv({quoted(file)})")).fetchall()
            self.totals[file] = [str(value) for value in row]
        return self.totals[file]

    def load_once(self, file: Path, create: str, script: str, *arguments: str | Path) -> Cost:
        """Runs a command whose first argument is to be followed by a new database."""
        expected = self.expected(file)
        with scratch(self.rowhash, "-files") as engine, tempfile.TemporaryFile("w+") as said:
            setup = engine.command(engine.directory, "--amps", str(engine.amps), "-c", create or "SELECT 1")
            subprocess.run(setup, check=True, stdout=subprocess.DEVNULL)
            command = engine.command(arguments[0], engine.directory, *arguments[1:])
            start = time.perf_counter()
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=said, stderr=said) as process:
                assert process.stdin
                process.stdin.write(script.encode())
                process.stdin.close()
                _, status, usage = os.wait4(process.pid, 0)
            cost = Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)
            said.seek(0)
            totals = engine.run_one(TOTALS.format("lineitem"), 1)
            if status != 0 or totals.answers != [[expected]]:
                self.faults.append(f"{arguments[0]} gave {totals}, not {expected}, and said:\n{said.read()}")
                return Cost(math.nan, math.nan)
        return cost

    def load(self, file: Path, create: str, script: str, *arguments: str | Path) -> Cost:
        return min(self.load_once(file, create, script, *arguments) for _ in range(self.runs))

    @cached_property
    def into_existing(self) -> Cost:
        return self.load(generated(1), CREATE, "", "load", "lineitem", generated(1))

    def duckdb_seconds(self, create: str, load: str) -> float:
        def once() -> float:
            with scratch(self.duckdb, "-files") as engine:
                engine.execute([create or "SELECT 1"])
                return timed(partial(engine.execute, [load, "CHECKPOINT"]))

        return min(once() for _ in range(self.runs))


def new(bench: Bench) -> list[Comparison]:
    file = generated(1)
    ours = bench.load(file, "", "", "load", "lineitem", file).seconds
    theirs = bench.duckdb_seconds("", f"CREATE TABLE lineitem AS FROM read_csv({quoted(file)})")
    return [Comparison("1 GB into a new table: rowhash, DuckDB, s", ours, theirs, least=1.5)]


def existing(bench: Bench) -> list[Comparison]:
    ours = bench.into_existing.seconds
    theirs = bench.duckdb_seconds(without_indexes(CREATE), f"COPY lineitem FROM {quoted(generated(1))}")
    return [Comparison("1 GB into a table that exists: rowhash, DuckDB, s", ours, theirs, least=1.5)]


def fastload(bench: Bench) -> list[Comparison]:
    cost = bench.load(generated(1), CREATE, FASTLOAD.format(generated(1)), "fastload")
    return [Comparison("1 GB: load, fastload, s", bench.into_existing.seconds, cost.seconds, most=1.2)]


@contextmanager
def first_rows(count: int) -> Iterator[Path]:
    """With bars between the fields, since BTEQ's VARTEXT has no quotes."""
    with generated(1).open(newline="") as whole, tempfile.NamedTemporaryFile("w", dir=DATA) as part:
        part.writelines("|".join(row) + "\n" for row in itertools.islice(csv.reader(whole), 1 + count))
        part.flush()
        yield Path(part.name)


def bteq(bench: Bench) -> list[Comparison]:
    comparisons = []
    with first_rows(BTEQ_ROWS) as file:
        for pack in ("", "PACK 1000"):
            rate = BTEQ_ROWS / bench.load(file, CREATE, BTEQ.format(file, pack), "bteq").seconds / 1000
            name = f"BTEQ with {pack or 'no PACK'}: the target, rowhash, thousand rows/s"
            comparisons.append(Comparison(name, 100, rate, least=1))
    return comparisons


def large(bench: Bench) -> list[Comparison]:
    """It runs once, and its file is not kept."""
    small, file = bench.into_existing.seconds / generated(1).stat().st_size, generated(10)
    try:
        cost, size = bench.load_once(file, CREATE, "", "load", "lineitem", file), file.stat().st_size
    finally:
        file.unlink()
    return [
        Comparison("Each GB: of 1 GB, of 10 GB, s", small * 1e9, cost.seconds / size * 1e9, most=1.25),
        Comparison("10 GB: a write's budget, the peak RSS, MiB", WRITE_MIB, cost.peak_mib, most=1.25),
    ]


def start(bench: Bench) -> list[Comparison]:
    import duckdb

    def ours(*arguments: str | Path) -> list[str]:
        output = subprocess.check_output([RELEASE / "rowhash", "--format", "csv", *arguments], text=True)
        return output.splitlines()[1].split(",")

    def theirs(sql: str) -> list[str]:
        with duckdb.connect(bench.duckdb.file) as connection:
            return [str(value) for value in connection.execute(sql).fetchall()[0]]

    def compare(name: str, sql: str, *database: Path) -> Comparison:
        answers = [partial(theirs, sql), partial(ours, *database, "-c", sql)]
        if answers[0]() != answers[1]():
            bench.faults.append(f"the answers differ: {sql}")
        first, second = (1000 * min(timed(answer) for _ in range(STARTS * bench.runs)) for answer in answers)
        return Comparison(f"{name}: DuckDB, rowhash, ms", first, second, most=1)

    # A multiple of 32, plus 1, is the key of an order.
    key = last_order_key(bench.rowhash.workload) // 64 * 32 + 1
    look_up = f"SELECT o_custkey, o_totalprice, o_orderdate FROM orders WHERE o_orderkey = {key}"
    return [
        compare("SELECT 1", "SELECT 1"),
        compare(f"A key at scale {bench.rowhash.workload.scale:g}", look_up, bench.rowhash.directory),
    ]


ITEMS: dict[str, Callable[[Bench], list[Comparison]]] = {
    "new": new,
    "existing": existing,
    "fastload": fastload,
    "bteq": bteq,
    "large": large,
    "start": start,
}


def main(rowhash: Rowhash, duckdb: DuckDB, items: list[str], runs: int) -> int:
    bench, comparisons = Bench(rowhash, duckdb, runs), []
    rowhash.workload.directory.mkdir(parents=True, exist_ok=True)
    for name in (name for name in ITEMS if name in items):
        print(f"Running {name}", file=sys.stderr)
        comparisons += ITEMS[name](bench)
    print(f"Files, {rowhash.threads} threads, warm, best of {runs}.\n\n{compared(comparisons)}\n")
    print(f"rowhash {rowhash.version()}, duckdb {duckdb.version()}.")
    print("\n".join(f"FAILED: {fault}" for fault in bench.faults) or "Every answer agrees.")
    return int(bool(bench.faults) or not all(it.is_met() for it in comparisons))
