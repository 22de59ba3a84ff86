"""Times rowhash and PostgreSQL through the wire protocol, with the same pgbench and psql commands.

The servers take turns, and share the cores with the client. Each rate is the median of the runs, and each
time the best. Afterwards the tables' totals must be those of the input and of the updates that were counted.
"""

import itertools
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import duckdb

import servers
from engines import quoted, timed
from report import figure, table
from servers import Server, found
from workload import RELEASE, Workload

CLIENTS = 8
ACCOUNTS = 2_000_000
EVENTS = 10_000_000
MODES = ["simple", "extended", "prepared"]

KEY = f"\\set aid random(1, {ACCOUNTS})\n"
LOOK_UP = KEY + "SELECT abalance FROM accounts WHERE aid = :aid;"
UPDATE = KEY + "UPDATE accounts SET abalance = abalance + 1 WHERE aid = :aid;"

ACCOUNT_COLUMNS = "aid INTEGER NOT NULL PRIMARY KEY, bid INTEGER, abalance INTEGER, filler CHAR(84)"
ACCOUNT_ROWS = f"SELECT i, i // 100000, 0, 'account ' || i FROM range(1, {ACCOUNTS + 1}) t(i)"
EVENT_COLUMNS = "customer INTEGER, amount DECIMAL(12,2), happened DATE, note VARCHAR(40)"
EVENT_ROWS = f"""SELECT i AS id, hash(i) % 1000000 AS customer,
    CAST(hash(i, 1) % 10000000 / 100 AS DECIMAL(12,2)) AS amount,
    DATE '2015-01-01' + CAST(hash(i, 2) % 3650 AS INTEGER) AS happened,
    ['order', 'refund', 'payment', 'late fee'][CAST(1 + hash(i, 3) % 4 AS INTEGER)]
        || ' ' || hash(i, 4) % 100000 AS note
    FROM range({EVENTS}) t(i)"""
BATCHES = f"""BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT * FROM events;
{"FETCH 10000 FROM c;" * (EVENTS // 10000)} COMMIT;""".replace(";", ";\n")
TOTALS = "SELECT COUNT(*), SUM(id), SUM(customer), SUM(amount), MAX(happened), SUM(LENGTH(note)) FROM "


def require(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"FAILED: {what} is {actual}, not {expected}")


def clients(server: Server, script: str, seconds: int, *options: str | Path) -> tuple[float, int]:
    """Transactions a second, and in all."""
    output = server.pgbench(script, "-c", CLIENTS, "-j", 2, "-T", seconds, *options)
    return float(found(r"tps = ([\d.]+)", output)), int(found(r"actually processed: (\d+)", output))


def tidy(server: Server, name: str) -> None:
    """Keeps PostgreSQL's deferred work out of what is timed next."""
    if server.name == "postgres":
        server.psql(f"VACUUM ANALYZE {name}", "CHECKPOINT")


def small_requests(both: list[Server], seconds: int, runs: int) -> list[list[str]]:
    rows, updates = [], [0, 0]
    for (name, script), mode in itertools.product([("Look-ups", LOOK_UP), ("Updates", UPDATE)], MODES):
        rates: list[list[float]] = [[], []]
        for _, (side, server) in itertools.product(range(runs), enumerate(both)):
            rate, count = clients(server, script, seconds, "-M", mode)
            rates[side].append(rate)
            updates[side] += count if script == UPDATE else 0
        ours, theirs = map(median, rates)
        rows.append(
            [f"{name} a second, {mode}", figure(ours, 0), figure(theirs, 0), figure(ours / theirs, 2)]
        )
        print(rows[-1], file=sys.stderr)
    for server, count in zip(both, updates, strict=True):
        require(f"{server.name}'s total", int(server.psql("SELECT SUM(abalance) FROM accounts")), count)
    return rows


def large_requests(both: list[Server], file: Path, runs: int) -> list[list[str]]:
    duckdb.sql(f"COPY ({EVENT_ROWS}) TO {quoted(file)} (HEADER false)")
    totals = "|".join(map(str, duckdb.execute(f"{TOTALS} ({EVENT_ROWS})").fetchall()[0]))

    def copy_in(key: str, server: Server) -> float:
        kind = "MULTISET" if server.name == "rowhash" else ""
        create = f"CREATE {kind} TABLE events (id INTEGER NOT NULL {key}, {EVENT_COLUMNS})"
        server.psql("DROP TABLE IF EXISTS events", create)
        seconds = timed(partial(server.psql, f"\\copy events FROM {quoted(file)} CSV"))
        require(f"{server.name}'s totals", server.psql(TOTALS + "events").strip(), totals)
        tidy(server, "events")
        return seconds

    cases: dict[str, Callable[[Server], float]] = {
        "COPY in, primary key": partial(copy_in, "PRIMARY KEY"),
        "COPY in, no key": partial(copy_in, ""),
        "COPY out": lambda server: timed(partial(server.psql, "\\copy events TO '/dev/null' CSV")),
        "Fetch in batches": lambda server: timed(partial(server.pgbench, BATCHES, "-t", 1)),
        "Fetch at once": lambda server: timed(partial(server.pgbench, "SELECT * FROM events;", "-t", 1)),
    }
    rows = []
    for name, case in cases.items():
        ours, theirs = map(min, zip(*([case(server) for server in both] for _ in range(runs)), strict=True))
        rows.append([f"{name}, s", figure(ours, 2), figure(theirs, 2), figure(theirs / ours, 2)])
        print(rows[-1], file=sys.stderr)
    return rows


def beside_a_stream(server: Server, workload: Workload, seconds: int, folder: Path) -> list[list[str]]:
    server.psql(workload.schema())
    for name, file in workload.files().items():
        subprocess.run([RELEASE / "rowhash", "load", server.url, name, file], check=True)
    queries = [query.sql for query in workload.queries().values()]
    rows = [["", "Look-ups a second", "Median, ms", "99th percentile, ms", "TPC-H queries a second"]]
    for number, (name, options) in enumerate([("Flat out", []), ("1,000 a second", ["-R1000"])]):
        stop, streams = threading.Event(), list[float]()

        def stream(stop: threading.Event = stop, streams: list[float] = streams) -> None:
            while not stop.is_set():
                streams.append(timed(partial(server.psql, *queries)))

        thread = threading.Thread(target=stream)
        thread.start()
        rate, _ = clients(server, LOOK_UP, seconds, *options, "-l", "--log-prefix", folder / f"log{number}")
        require("whether the stream ran to the end", thread.is_alive(), True)
        stop.set()
        thread.join()
        lines = (line for log in folder.glob(f"log{number}*") for line in log.read_text().splitlines())
        cuts = quantiles((int(line.split()[2]) / 1000 for line in lines), n=100)
        pace = len(queries) * len(streams) / sum(streams)
        rows.append([name, figure(rate, 0), figure(cuts[49], 2), figure(cuts[98], 2), figure(pace, 1)])
    return rows


def main(workload: Workload, amps: int, seconds: int, runs: int) -> int:
    duckdb.execute("SET enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as folder, servers.rowhash(amps) as ours:
        file = Path(folder, "rows.csv")
        with servers.postgres() as theirs:
            duckdb.sql(f"COPY ({ACCOUNT_ROWS}) TO {quoted(file)} (HEADER false)")
            for server in (ours, theirs):
                server.psql(
                    f"CREATE TABLE accounts ({ACCOUNT_COLUMNS})", f"\\copy accounts FROM {quoted(file)} CSV"
                )
                tidy(server, "accounts")
            rows = [["", "rowhash", "PostgreSQL", "Times as fast"]]
            rows += small_requests([ours, theirs], seconds, runs)
            rows += large_requests([ours, theirs], file, runs)
            version = theirs.psql("SHOW server_version").split()[0]
        print(f"{CLIENTS} clients on {ACCOUNTS:,} rows for {seconds} s; one on {EVENTS:,} rows; {runs} runs.")
        print(f"PostgreSQL {version}.\n\n{table(rows)}\n", flush=True)
        rows = beside_a_stream(ours, workload, seconds * runs, Path(folder))
        print(f"Beside a TPC-H stream at scale {workload.scale:g}:\n\n{table(rows)}")
    return 0
