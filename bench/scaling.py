"""Times TPC-H with a tenth of the data, with one core, and with 64 AMPs, in turns with the usual setting."""

import math
import os
import sys
from dataclasses import replace
from statistics import geometric_mean

from engines import Rowhash
from records import measure, ready
from report import Comparison, compared
from workload import Tpch


def in_turns(engines: list[Rowhash], runs: int) -> list[list[float]]:
    """For each engine, each query's milliseconds."""
    cores, queries = sorted(os.sched_getaffinity(0)), [engine.workload.queries() for engine in engines]
    times: list[list[float]] = [[] for _ in engines]
    for name in queries[0]:
        for engine, own, so_far in zip(engines, queries, times, strict=True):
            os.sched_setaffinity(0, cores[: engine.threads])
            seconds, _ = measure(engine, {name: own[name]}, runs)[name]
            so_far.append(seconds * 1000)
    os.sched_setaffinity(0, cores)
    return times


def main(workload: Tpch, threads: int, runs: int, reuse: bool) -> int:
    if threads < 2:
        sys.exit("This benchmark needs two cores.")
    usual, tenth = Rowhash(workload, 2, 4), Rowhash(replace(workload, scale=workload.scale / 10), 2, 4)
    engines = [usual, tenth, replace(usual, threads=1), replace(usual, amps=64)]
    tenth.workload.generate()
    workload.generate()
    load, small_load, many_load = (ready(engine, reuse).load.seconds for engine in (usual, tenth, engines[3]))
    times = in_turns(engines, runs)
    comparisons = []
    for name, total in (("Geometric mean", geometric_mean), ("Sum", sum)):
        mean, small, one_core, many = map(total, times)
        comparisons += [
            Comparison(f"{name}: a tenth of the data, all of it, ms", small, mean, most=12),
            Comparison(f"{name}: two cores, one, ms", mean, one_core, least=1.8),
            Comparison(f"{name}: 4 AMPs, 64, ms", mean, many, most=1.15),
        ]
    comparisons += [
        Comparison("Load: a tenth of the data, all of it, s", small_load, load, most=12),
        Comparison("Load: 4 AMPs, 64, s", load, many_load, most=1.15),
    ]
    print(f"TPC-H at scale {workload.scale:g}, seed {workload.seed}, warm, best of {runs}.\n")
    print(compared(comparisons))
    return int(math.isnan(sum(map(sum, times))) or not all(it.is_met() for it in comparisons))
