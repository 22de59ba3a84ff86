"""Every kind of work on the web log, through every interface, beside DuckDB, at --scale and a fiftieth.

DuckDB always runs inside this program, whichever interface rowhash is reached through.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cluster
import servers
from engines import DuckDB, Engine, Rowhash, copy_of, quoted, scratch, timed
from interfaces import Embedded, Scripted, Served
from records import Start, measure, ready
from report import figure, table
from weblog import Weblog
from workload import Query, statements, without_indexes

MEAN_LEAST, ITEM_LEAST = 2, 0.8
# The item's name, and the seconds of rowhash and of DuckDB. A wrong answer has no time: NaN.
Timing = tuple[str, float, float]

COLD = ["totals", "many_groups", "like_inside", "join_dimension", "look_up"]
TOTALS = """SELECT COUNT(*), SUM(hit_id), SUM(price), COUNT(referer), SUM(LENGTH(url)), MAX(event_date),
    SUM(duration_ms), SUM(counter_50) FROM hits"""
CHANGES = {
    "INSERT SELECT": "INSERT INTO hits SELECT hit_id + 1000000000, {others} FROM hits WHERE price < 100",
    "UPDATE 1%": "UPDATE hits SET duration_ms = duration_ms + 1 WHERE price < 10",
    "UPDATE 50%": "UPDATE hits SET duration_ms = duration_ms + 1, referer = NULL WHERE price < 500",
    "MERGE": """MERGE INTO hits USING (SELECT hit_id, MAX(total) AS total FROM purchases GROUP BY 1) AS p
        ON hits.hit_id = p.hit_id WHEN MATCHED THEN UPDATE SET price = p.total""",
    "DELETE 1%": "DELETE FROM hits WHERE price < 10",
    "DELETE 50%": "DELETE FROM hits WHERE price < 500",
}
SOME = "SELECT hit_id, user_id, event_time, url, heading, referer, status, load_seconds, price FROM hits"
EXPORTS = {
    "CSV": ("csv", f"{SOME} WHERE price < 400"),
    "JSON Lines": ("jsonl", f"{SOME} WHERE price < 400"),
    "Parquet": ("parquet", f"{SOME} WHERE price < 400"),
    "sorted by numbers": ("parquet", "SELECT hit_id, price FROM hits ORDER BY bytes_sent, hit_id"),
    "sorted by text": ("parquet", "SELECT hit_id, url, price FROM hits ORDER BY url, hit_id"),
    "sorted wide rows": ("parquet", "SELECT * FROM hits WHERE price < 100 ORDER BY event_time, hit_id"),
}


@dataclass(frozen=True)
class Bench:
    log: Weblog
    rowhash: Rowhash
    duckdb: DuckDB
    runs: int

    def query(
        self, label: str, engine: Engine, queries: dict[str, Query], start: Start = "warm"
    ) -> Iterator[Timing]:
        ours, theirs = (measure(it, queries, self.runs, start) for it in (engine, self.duckdb))
        return ((f"{label}{name}", ours[name][0], theirs[name][0]) for name in queries)

    def best(self, name: str, tries: Callable[[], tuple[float, float, bool]]) -> Timing:
        """Each try gives the two times, and whether the results agree."""
        ours, theirs, agreed = zip(*(tries() for _ in range(self.runs)), strict=True)
        return checked(name, min(ours), min(theirs), all(agreed))


def checked(name: str, ours: float, theirs: float, agreed: bool) -> Timing:
    if not agreed:
        print(f"rowhash FAILED {name}: the results differ", file=sys.stderr)
    return name, ours if agreed else math.nan, theirs


def run(engine: Rowhash, *arguments: str | Path) -> float:
    return timed(partial(subprocess.check_output, engine.command(*arguments), stderr=subprocess.STDOUT))


def same_hits(rowhash: Rowhash, duckdb: DuckDB) -> bool:
    return rowhash.first(TOTALS).answers == [[[str(cell) for cell in duckdb.first(TOTALS).answers[0][0]]]]


def queries(bench: Bench) -> Iterator[Timing]:
    return bench.query("", bench.rowhash, bench.log.queries())


def cold(bench: Bench) -> Iterator[Timing]:
    return bench.query("Cold: ", bench.rowhash, {name: bench.log.queries()[name] for name in COLD}, "cold")


def interfaces(bench: Bench) -> Iterator[Timing]:
    asked, settings = (
        bench.log.queries_on("interfaces"),
        (bench.log, bench.rowhash.threads, bench.rowhash.amps),
    )
    yield from bench.query("Command line: ", bench.rowhash, asked)
    yield from bench.query("Rust API: ", Embedded(*settings), asked)
    yield from bench.query("BTEQ: ", Scripted(*settings), asked)
    with copy_of(bench.rowhash) as copy, servers.rowhash(copy.amps, copy.directory) as server:
        yield from bench.query("Server: ", Served(*settings, server), asked)
    with cluster.nodes(bench.log.directory / "2-nodes", 2, bench.rowhash.amps) as server:
        Served(*settings, server).load()
        yield from bench.query("Two nodes: ", Served(*settings, server), asked)


def loads(bench: Bench) -> Iterator[Timing]:
    """A fifth of the hits, into a table that exists. Both times include opening and closing the database."""
    create = statements(bench.log.schema())[0]

    def once(file: Path) -> tuple[float, float, bool]:
        with scratch(bench.rowhash, "-wide") as ours, scratch(bench.duckdb, "-wide") as theirs:
            run(ours, ours.directory, "--amps", str(ours.amps), "-c", create)
            theirs.execute([without_indexes(create)])
            seconds = run(ours, "load", ours.directory, "hits", file)
            rival = timed(partial(theirs.execute, [f"COPY hits FROM {quoted(file)}", "CHECKPOINT"]))
            return seconds, rival, same_hits(ours, theirs)

    for name in ("CSV", "JSON Lines", "Parquet"):
        with tempfile.TemporaryDirectory(dir=bench.log.directory) as folder:
            file = Path(folder, f"hits.{EXPORTS[name][0]}")
            bench.duckdb.execute([f"COPY (FROM hits WHERE price < 200) TO {quoted(file)}"])
            yield bench.best(f"Load {name}", partial(once, file))


def changes(bench: Bench) -> Iterator[Timing]:
    """One after another on a copy of the database, each after a scan, and timed until it is durable."""
    with bench.duckdb.connect() as connection:
        others = ", ".join(connection.sql("FROM hits").columns[1:])

    def once() -> Iterator[tuple[float, float, bool]]:
        with copy_of(bench.rowhash) as ours, copy_of(bench.duckdb) as theirs:
            for sql in CHANGES.values():
                seconds, rival = (
                    it.execute([TOTALS, sql.format(others=others)])[-1] for it in (ours, theirs)
                )
                yield seconds, rival, same_hits(ours, theirs)

    rounds = [list(once()) for _ in range(bench.runs)]
    for name, tries in zip(CHANGES, zip(*rounds, strict=True), strict=True):
        yield bench.best(name, iter(tries).__next__)


def exports(bench: Bench) -> Iterator[Timing]:
    """Both times include opening the database. DuckDB reads both files back."""
    import duckdb

    def digest(file: Path, sql: str) -> object:
        place = "row_number() OVER ()" if "ORDER BY" in sql else "1"
        rows = f"SELECT hit_id * {place} AS place, price::DECIMAL(12,2) AS price FROM {quoted(file)}"
        return duckdb.execute(f"SELECT COUNT(*), SUM(place), SUM(price) FROM ({rows})").fetchall()

    def once(suffix: str, sql: str) -> tuple[float, float, bool]:
        with tempfile.TemporaryDirectory(dir=bench.log.directory) as folder:
            ours, theirs = Path(folder, f"ours.{suffix}"), Path(folder, f"theirs.{suffix}")
            seconds = run(bench.rowhash, "export", bench.rowhash.directory, sql, ours)
            rival = timed(partial(bench.duckdb.execute, [f"COPY ({sql}) TO {quoted(theirs)}"]))
            return seconds, rival, digest(ours, sql) == digest(theirs, sql)

    return (bench.best(f"Export {name}", partial(once, *it)) for name, it in EXPORTS.items())


ITEMS: dict[str, Callable[[Bench], Iterator[Timing]]] = {
    item.__name__: item for item in (queries, interfaces, exports, loads, changes, cold)
}


def main(rowhash: Rowhash, duckdb: DuckDB, items: list[str], runs: int, reuse: bool) -> int:
    large, sizes = rowhash.workload, []
    assert isinstance(large, Weblog)
    for log in (large, replace(large, scale=large.scale / 50)):
        log.generate()
        bench = Bench(log, replace(rowhash, workload=log), replace(duckdb, workload=log), runs)
        ready(bench.rowhash, reuse)
        ready(bench.duckdb, reuse)
        sizes.append([timing for item in items for timing in ITEMS[item](bench)])
    for timings in sizes:
        _, ours, theirs = zip(*timings, strict=True)
        timings.append(("Geometric mean", geometric_mean(ours), geometric_mean(theirs)))

    rows = [["", "Large: rowhash, ms", "duckdb, ms", "Ratio", "Small: rowhash, ms", "duckdb, ms", "Ratio"]]
    for both in zip(*sizes, strict=True):
        figures = (value for _, ours, theirs in both for value in (ours * 1000, theirs * 1000, theirs / ours))
        rows.append([both[0][0], *(figure(value, 2) for value in figures)])
    ratios = [(name, theirs / ours) for timings in sizes for name, ours, theirs in timings]
    missed = [name for name, ratio in ratios if not ratio >= (MEAN_LEAST if "mean" in name else ITEM_LEAST)]
    print(
        f"{large.name} at scale {large.scale:g}, seed {large.seed}, {rowhash.threads} threads, "
        f"best of {runs}.\n"
    )
    print(f"{table(rows)}\n\nrowhash {rowhash.version()}, duckdb {duckdb.version()}.")
    print(f"MISSED: {', '.join(missed)}" if missed else "Every answer agrees, and every target is met.")
    return int(bool(missed))
