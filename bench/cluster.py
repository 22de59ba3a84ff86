"""Times one node and two, each on one core of its own, and counts the bytes that the two exchange."""

import math
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean

from answers import Expected, difference
from engines import Run
from interfaces import Served
from report import figure, table
from servers import Server, found, free_port, until_stopped
from workload import RELEASE, Query, Workload

PASSWORD = "benchmark"
# Both are dense keys of customer.
LOOK_UP = "\\set key random(1, 100000)\nSELECT c_name, c_acctbal FROM customer WHERE c_custkey = :key;\n"
UPDATE = (
    "\\set key random(1, 100000)\nUPDATE customer SET c_acctbal = c_acctbal + 0 WHERE c_custkey = :key;\n"
)


@contextmanager
def nodes(folder: Path, count: int, amps: int) -> Iterator[Server]:
    """One node is an ordinary server, which is the fastest that it can be."""
    cores, peers = sorted(os.sched_getaffinity(0)), [f"127.0.0.1:{free_port()}" for _ in range(count)]
    environment = {**os.environ, "ROWHASH_PASSWORD": PASSWORD, "ROWHASH_CLUSTER_SECRET": secrets.token_hex()}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    servers = []
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        for node in range(count):
            port, log = free_port(), folder / f"{node}.log"
            command = [
                "taskset",
                "-c",
                str(cores[node]),
                str(RELEASE / "rowhash"),
                "serve",
                f"{folder}/{node}",
            ]
            command += [f"--listen=127.0.0.1:{port}", f"--amps={amps // count}", "--threads=1"]
            command += [f"--cluster={peers[node]}"] * (count > 1) + [f"--join={peers[0]}"] * (node > 0)
            process = subprocess.Popen(command, env=environment, stderr=stack.enter_context(log.open("w")))
            servers.append(
                stack.enter_context(until_stopped(Server("rowhash", port, PASSWORD, process), log))
            )
        yield servers[0]


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def measure(engine: Served, sql: str, runs: int) -> tuple[Run, float]:
    """Also gives the bytes on the loopback interface for each run."""
    before = loopback_bytes()
    return engine.run_one(sql, 1 + runs), (loopback_bytes() - before) / (1 + runs)


def best(run: Run, expected: Expected) -> float:
    fault = run.error or next(filter(None, (difference(expected, answer) for answer in run.answers)), None)
    if fault:
        print(f"FAILED: {fault}", file=sys.stderr)
    return math.nan if fault else min(run.seconds[1:]) * 1000


def main(
    workload: Workload, queries: dict[str, Query], expected: dict[str, Expected], amps: int, runs: int
) -> int:
    if len(os.sched_getaffinity(0)) < 2 or amps % 2:
        sys.exit("This benchmark needs two cores and an even count of AMPs.")

    def row(label: str, one: float, two: float, sent: str = "") -> list[str]:
        return [label, figure(one, 1), figure(two, 1), figure(one / two, 2), sent]

    with ExitStack() as stack:
        servers = [stack.enter_context(nodes(workload.directory / f"{n}-nodes", n, amps)) for n in (1, 2)]
        engines = [Served(workload, 1, amps, server) for server in servers]
        loads = [engine.load() for engine in engines]
        rows, times = [["", "One node", "Two nodes", "One / two", "KiB sent"]], []
        for name, (sql, _) in queries.items():
            (alone, to_client), (spread, to_all) = (measure(engine, sql, runs) for engine in engines)
            times.append((best(alone, expected[sql]), best(spread, expected[sql])))
            rows.append(row(f"{name}, ms", *times[-1], figure((to_all - to_client) / 1024, 0)))
        one, two = zip(*times, strict=True)
        rows.append(row("Geometric mean, ms", geometric_mean(one), geometric_mean(two)))
        rows += [row("Sum, ms", sum(one), sum(two)), row("Load, s", loads[0], loads[1])]
        for label, script in [("Look-up, us", LOOK_UP), ("One-row update, us", UPDATE)]:
            reports = [server.pgbench(script, "--protocol=prepared", "--time=3") for server in servers]
            rates = [float(found(r"tps = ([\d.]+)", report)) for report in reports]
            rows.append(row(label, 1e6 / rates[0], 1e6 / rates[1]))
    print(f"{workload.name} at scale {workload.scale:g}, {amps} AMPs in all, warm, best of {runs}.\n")
    print(table(rows))
    return int(math.isnan(sum(one) + sum(two)))
