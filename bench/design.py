"""What each choice of physical design gains and costs, on TPC-H's tables.

The items share one scratch database, and each loads only the tables that it needs. Queries' answers must be
DuckDB's over the same Parquet files. Requests of one row are timed through the library, and the two
look-ups must give the same rows.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from answers import Answer, difference, expectation
from engines import Rowhash, arrow_rows, quoted, scratch, timed
from report import Comparison, compared
from workload import RELEASE, columns, definition

LOOKUPS = 200_000
CHANGES = 300

MONTHS = "RANGE_N(l_shipdate BETWEEN DATE '1992-01-01' AND DATE '1998-12-31' EACH INTERVAL '1' MONTH)"
REVENUE = "SELECT COUNT(*) AS lines, SUM(l_extendedprice * (1 - l_discount)) AS revenue FROM lineitem"
MONTH = f"{REVENUE} WHERE l_shipdate BETWEEN DATE '1995-09-01' AND DATE '1995-09-30'"
LOCAL_JOIN = f"{REVENUE}, orders WHERE l_orderkey = o_orderkey AND o_orderpriority = '1-URGENT'"

SALES = "FROM lineitem, orders WHERE l_orderkey = o_orderkey"
JOIN_INDEX = f"""CREATE JOIN INDEX daily AS
    SELECT o_orderdate, o_orderpriority, COUNT(*) AS lines, SUM(l_extendedprice) AS revenue {SALES}
    GROUP BY o_orderdate, o_orderpriority PRIMARY INDEX (o_orderdate)"""
ROLL_UP = f"""SELECT o_orderpriority, COUNT(*) AS lines, SUM(l_extendedprice) AS revenue {SALES}
    GROUP BY o_orderpriority ORDER BY o_orderpriority"""
CHANGE = "UPDATE lineitem SET l_extendedprice = l_extendedprice + 1 WHERE l_orderkey = ? AND l_linenumber = 1"

WORTH = "COUNT(*) AS lines, SUM(l_quantity * p_retailprice) AS worth"
# Orders' keys are odd and even alike, so half of the rows get the one value.
KEYS = """SELECT l_orderkey, l_quantity, l_partkey AS even_key,
    CASE WHEN MOD(l_orderkey, 2) = 0 THEN 7 ELSE l_partkey END AS heavy_key,
    CASE WHEN MOD(l_orderkey, 2) = 1 THEN l_partkey END AS null_key FROM lineitem"""


def times(
    name: str, unit: str, first: float, second: float, least: float = 0, most: float = math.inf
) -> Comparison:
    """Of seconds, which are shown in `unit`."""
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    return Comparison(f"{name}, {unit}", first * scale, second * scale, least, most)


@dataclass
class Bench:
    """A scratch database, and DuckDB's view of the same files."""

    engine: Rowhash
    runs: int
    faults: list[str] = field(default_factory=list)
    load_seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        import duckdb

        self.duckdb: Any = duckdb.connect(config={"threads": self.engine.threads})
        for name, file in self.engine.workload.files().items():
            self.duckdb.execute(f"CREATE VIEW {name} AS FROM read_parquet({quoted(file)})")
        amps = str(self.engine.amps)
        self.tool(self.engine.directory, "--amps", amps, "-c", "SELECT 1")

    def tool(self, *arguments: Any) -> None:
        subprocess.run(self.engine.command(*arguments), check=True, stdout=subprocess.DEVNULL)

    def load(self, source: str, name: str = "", design: str = "") -> float:
        """Loads a table unless it is there, and gives the seconds that its load took."""
        name = name or source
        if name not in self.load_seconds:
            self.engine.execute([f"{self.engine.create_like(source, name)} {design}"])
            file = self.engine.workload.file(source)
            self.load_seconds[name] = timed(partial(self.tool, "load", self.engine.directory, name, file))
        return self.load_seconds[name]

    def expected(self, sql: str) -> Answer:
        return arrow_rows(self.duckdb.sql(sql).to_arrow_table())

    def query(self, sql: str, expected: Answer, setting: str = "") -> float:
        run = self.engine.run_one(f"{setting}{sql}", 1 + self.runs)
        differences = (difference(expectation(sql, expected, expected), answer) for answer in run.answers)
        if fault := run.error or next(filter(None, differences), None):
            self.faults.append(f"{fault}, in: {sql}")
            return math.nan
        # The first run warms up, and a setting has a time of its own.
        each = len(run.seconds) // (1 + self.runs)
        return min(run.seconds[2 * each - 1 :: each])

    def order_keys(self, count: int) -> list[int]:
        sample = f"SELECT o_orderkey FROM orders USING SAMPLE reservoir({count} ROWS) REPEATABLE (1)"
        return [key for (key,) in self.duckdb.sql(f"{sample} ORDER BY hash(o_orderkey)").fetchall()]

    def requests(self, requests: dict[str, list[int]], *flags: str) -> list[float]:
        """The seconds of each request. All must reach the same one row with each of their keys."""
        program = RELEASE / "examples" / "timed_requests"
        options = [f"--rounds={self.runs}", f"--threads={self.engine.threads}", *flags]
        lines = [" ".join(map(str, keys)) for keys in zip(*requests.values(), strict=True)]
        command = [str(program), str(self.engine.directory), *options, *requests]
        output = subprocess.check_output(command, input="\n".join(lines), text=True)
        seconds, rows, digests = zip(*(line.split() for line in output.splitlines()), strict=True)
        if set(rows) != {str(len(lines))} or len(set(digests)) > 1:
            self.faults.append(
                f"{' and '.join(rows)} rows, or other ones, for {len(lines)} keys: {[*requests]}"
            )
        return [float(each) for each in seconds]


def lookup(bench: Bench) -> list[Comparison]:
    bench.load("orders")
    last, names = 2**31 - 1, ", ".join(columns("orders"))
    numbered = definition("orders").replace("(", "(o_reference INTEGER NOT NULL,", 1)
    fills = {}
    for name, index in [("unindexed", ""), ("indexed", "UNIQUE INDEX (o_reference)")]:
        create = f"{numbered.replace('TABLE orders', f'TABLE {name}')} {index}"
        fill = f"INSERT INTO {name} SELECT {last} - o_orderkey, {names} FROM orders"
        fills[name] = bench.engine.execute([create, fill])[-1]
    bench.engine.execute(["DROP TABLE unindexed"])
    keys, select = bench.order_keys(LOOKUPS), "SELECT o_custkey, o_totalprice, o_orderdate FROM indexed WHERE"
    primary, secondary = bench.requests(
        {f"{select} o_orderkey = ?": keys, f"{select} o_reference = ?": [last - key for key in keys]}
    )
    return [
        times("Look-up: by primary index, by unique secondary index", "µs", primary, secondary, most=3),
        times("Filling orders: without that index, with it", "s", fills["unindexed"], fills["indexed"]),
    ]


def partitions(bench: Bench) -> list[Comparison]:
    bench.load("orders")
    loads = bench.load("lineitem"), bench.load("lineitem", "by_month", f"PARTITION BY {MONTHS}")

    def compare(name: str, sql: str, most: float = math.inf) -> Comparison:
        expected = bench.expected(sql)
        plain, partitioned = (
            bench.query(sql.replace("lineitem", it), expected) for it in ("lineitem", "by_month")
        )
        return times(f"{name}: plain, partitioned", "ms", plain, partitioned, most=most)

    return [
        compare("A month of lineitem", MONTH, most=1 / 20),
        compare("All of lineitem", REVENUE),
        compare("Its join to orders", LOCAL_JOIN),
        times("Its load: plain, partitioned", "s", *loads),
    ]


def skew(bench: Bench) -> list[Comparison]:
    bench.load("lineitem")
    bench.load("part")
    create = "CREATE MULTISET TABLE {0} AS ({1}) WITH DATA PRIMARY INDEX ({2})"
    lumps = [
        create.format(f"by_{key}", f"SELECT {key}, l_quantity FROM sale", key)
        for key in ("even_key", "heavy_key")
    ]
    bench.engine.execute([create.format("sale", KEYS, "l_orderkey"), *lumps])
    bench.duckdb.execute(f"CREATE VIEW sale AS {KEYS}")
    select = f"SELECT {WORTH} FROM {{}} JOIN part ON {{}} = p_partkey"
    expected = {key: bench.expected(select.format("sale", key)) for key in ("even_key", "heavy_key")}
    expected["null_key"] = bench.expected(select.format("sale LEFT", "null_key"))

    def compare(name: str, source: str, skewed_key: str, setting: str = "") -> Comparison:
        even, skewed = (
            bench.query(select.format(source.format(key), key), expected[key], setting)
            for key in ("even_key", skewed_key)
        )
        return times(name, "ms", even, skewed, most=1.5)

    forced = "SET SESSION JOIN GEOGRAPHY REDISTRIBUTE; "
    return [
        compare("A join: even, half on one key", "sale", "heavy_key"),
        compare("The same, made to redistribute", "sale", "heavy_key", forced),
        compare("The same, on the primary index", "by_{}", "heavy_key"),
        compare("A left join, made to redistribute: even, half NULL", "sale LEFT", "null_key", forced),
    ]


@dataclass(frozen=True)
class Indexed:
    """Seconds without the join index, and with it."""

    query: tuple[float, float]
    commit: tuple[float, float]
    change: tuple[float, float]
    creation: float


def under_join_index(bench: Bench) -> Indexed:
    bench.load("lineitem")
    bench.load("orders")
    expected, keys = bench.expected(ROLL_UP), bench.order_keys(CHANGES)
    # The second request undoes the first, so the answer must stay as it was.
    changes = {CHANGE: keys, CHANGE.replace("+ 1", "- 1"): keys}

    def measure() -> tuple[float, float, float]:
        query = bench.query(ROLL_UP, expected)
        return query, max(bench.requests(changes)), max(bench.requests(changes, "--one-transaction"))

    before, [creation], after = measure(), bench.engine.execute([JOIN_INDEX]), measure()
    bench.query(ROLL_UP, expected)
    query, commit, change = zip(before, after, strict=True)
    return Indexed(query, commit, change, creation)


def join_index(bench: Bench) -> list[Comparison]:
    scale = bench.engine.workload.scale
    tenth = replace(bench.engine.workload, scale=scale / 10)
    tenth.generate()
    with scratch(replace(bench.engine, workload=tenth), "-design") as engine:
        small = under_join_index(Bench(engine, bench.runs, bench.faults))
    large, scales = under_join_index(bench), f"scale {scale / 10:g}, scale {scale:g}"
    return [
        times("A total: from its tables, from a join index", "ms", *large.query, most=1 / 50),
        times(f"A committed change under it: {scales}", "µs", small.commit[1], large.commit[1], 1 / 1.5, 1.5),
        times(f"The change alone: {scales}", "µs", small.change[1], large.change[1], 1 / 1.5, 1.5),
        times("A committed change: without the index, with it", "µs", *large.commit),
        times("The change alone: without the index, with it", "µs", *large.change),
        times("Loading lineitem, creating the index", "s", bench.load("lineitem"), large.creation),
    ]


# The last changes lineitem.
ITEMS: dict[str, Callable[[Bench], list[Comparison]]] = {
    "lookup": lookup,
    "partitions": partitions,
    "skew": skew,
    "join-index": join_index,
}


def main(rowhash: Rowhash, items: list[str], runs: int) -> int:
    comparisons = []
    with scratch(rowhash, "-design") as engine:
        bench = Bench(engine, runs)
        for name in (name for name in ITEMS if name in items):
            print(f"Running {name}", file=sys.stderr)
            comparisons += ITEMS[name](bench)
    print(
        f"Physical design on TPC-H at scale {rowhash.workload.scale:g}, {rowhash.threads} threads, ", end=""
    )
    print(f"warm, best of {runs}.\n\n{compared(comparisons)}\n\nrowhash {rowhash.version()}.")
    print("\n".join(f"FAILED: {fault}" for fault in bench.faults) or "Every answer agrees.")
    # The targets are for scale 10. Below it, what any request costs hides the gains.
    misses = rowhash.workload.scale >= 10 and not all(it.is_met() for it in comparisons)
    return int(bool(bench.faults) or misses)
