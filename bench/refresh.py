"""Times TPC-H on rowhash with and without having replaced 1% of the orders in 1,000 transactions.

As in TPC-H's refresh functions, the orders with the lowest keys go, with their lineitems, and as many
come with new keys. One process does it all and is never asked to tidy up. The queries are timed
straight afterwards, and once more when the files have stopped changing. Each run takes turns with one
on a freshly loaded database, so that a machine whose speed drifts affects both alike.
Then their answers must be
those that DuckDB gives after the same changes.
"""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

from answers import RULES, difference
from engines import DuckDB, Rowhash, expect, loaded
from report import figure, table
from workload import Query, Workload, columns, last_order_key

TRANSACTIONS = 1000
KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
QUIET_SECONDS = 5


class Shell:
    """Sends statements to a rowhash process that stays open."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stderr
        self.input, self.messages = process.stdin, process.stderr

    def time(self, sql: str) -> float:
        self.input.write(f"{sql};\n")
        self.input.flush()
        passed = []
        for line in self.messages:
            if found := re.fullmatch(r"Time: ([\d.]+) ms\n", line):
                return float(found[1]) / 1000
            passed.append(line)
        raise RuntimeError(f"rowhash ended at {sql}: {''.join(passed)}")


@contextmanager
def shell_of(rowhash: Rowhash) -> Iterator[Shell]:
    command, pipe = rowhash.command(rowhash.directory, "--timer", "--format", "csv"), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, text=True) as process:
        yield Shell(process)


def in_turns(shells: list[Shell], queries: list[str], runs: int) -> list[list[float]]:
    """For each shell, each query's best time after one run to warm up."""
    rounds = [[[shell.time(sql) for shell in shells] for _ in range(1 + runs)][1:] for sql in queries]
    return [[min(turn[at] for turn in turns) for turns in rounds] for at in range(len(shells))]


def staging(engine: Rowhash | DuckDB) -> list[str]:
    """Makes the new rows, in tables of their own."""
    last, statements = last_order_key(engine.workload), []
    for name, key in KEYS.items():
        values = ", ".join([f"{key} + {last}", *columns(name)[1:]])
        statements.append(engine.create_like(name, f"new_{name}"))
        statements.append(f"INSERT INTO new_{name} SELECT {values} FROM {name} WHERE {key} <= {last // 100}")
    return statements


def replacing(workload: Workload, transactions: int) -> list[str]:
    last, statements = last_order_key(workload), []
    for number in range(transactions):
        low, high = (last // 100 * step // transactions for step in (number, number + 1))
        statements.append("BEGIN TRANSACTION")
        for name, key in KEYS.items():
            new_keys = f"{key} > {last + low} AND {key} <= {last + high}"
            statements.append(f"DELETE FROM {name} WHERE {key} > {low} AND {key} <= {high}")
            statements.append(f"INSERT INTO {name} SELECT * FROM new_{name} WHERE {new_keys}")
        statements.append("COMMIT")
    return statements


def wait_until_quiet(directory: Path) -> float:
    """Gives the seconds until the last file came or went."""
    files: set[Path] = set()
    start = changed = time.perf_counter()
    while time.perf_counter() - changed < QUIET_SECONDS:
        if (now := set(directory.rglob("*"))) != files:
            files, changed = now, time.perf_counter()
        time.sleep(0.1)
    return changed - start


def main(rowhash: Rowhash, duckdb: DuckDB, queries: dict[str, Query], runs: int) -> int:
    workload, texts = rowhash.workload, [query.sql for query in queries.values()]
    with loaded(rowhash) as ours, loaded(rowhash, "-fresh") as fresh:
        ours.execute(staging(ours))
        with shell_of(fresh) as control, shell_of(ours) as shell:
            refresh_seconds = sum(map(shell.time, replacing(workload, TRANSACTIONS)))
            straight = in_turns([control, shell], texts, runs)
            settling_seconds = wait_until_quiet(ours.directory)
            settled = in_turns([control, shell], texts, runs)
        actual = ours.run(texts, 1)
    with loaded(duckdb) as theirs:
        theirs.execute([*staging(theirs), *replacing(workload, 1)])
        expected = expect(theirs.file, texts, tuple(RULES))

    failed = False
    for name, want, got in zip(queries, expected, actual, strict=True):
        if fault := got.error or difference(want, got.answers[0]):
            print(f"rowhash FAILED {name}: {fault}", file=sys.stderr)
            failed = True

    def row(label: str, seconds: list[float]) -> list[str]:
        cells = [label]
        for before, after in (seconds[:2], seconds[2:]):
            cells += [figure(before * 1000, 2), figure(after * 1000, 2), f"{after / before - 1:+.1%}"]
        return cells

    stages = [*straight, *settled]
    rows = [["", "Fresh, ms", "Straight after, ms", "Change", "Fresh, ms", "Settled, ms", "Change"]]
    rows += [row(name, [stage[at] for stage in stages]) for at, name in enumerate(queries)]
    rows.append(row("Geometric mean", list(map(geometric_mean, stages))))
    print(
        f"TPC-H at scale {workload.scale:g} on rowhash {rowhash.version()}, {rowhash.threads} threads, ",
        end="",
    )
    print(f"warm, best of {runs}.\n\n{table(rows)}\n")
    print(f"{TRANSACTIONS:,} transactions took {refresh_seconds:.1f} s. ", end="")
    print(f"The files stopped changing {settling_seconds:.1f} s after the first round of queries.")
    print("Some queries FAILED." if failed else "Every answer agrees with DuckDB's.")
    return int(failed)
