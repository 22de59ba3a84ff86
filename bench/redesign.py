"""Whether `rowhash advise` leads from poor primary indexes to a design as fast as the standard one.

The advisor gets only the loaded tables and the queries. No table has a unique index, or any other, to hint at
its key. Its primary indexes are timed alone, since secondary and join indexes could hide a wrong one. Each
query runs on all the designs in turn, and its answers must be DuckDB's.
"""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Any

from answers import RULES, Expected, difference
from engines import DuckDB, Rowhash, loaded, quoted, scratch
from records import expected_answers
from report import Comparison, compared, figure, table
from workload import Query, Tpch, Workload, statements

POOR_TPCH = {"lineitem": "l_shipmode", "orders": "o_orderstatus", "customer": "c_nationkey"}
STANDARD, POOR, PLACED, INDEXED = "Standard", "Poor", "Advised primary indexes", "All the advice"


@dataclass(frozen=True)
class Misplaced(Workload):
    """Another workload's tables, of which some have a poor primary index."""

    standard: Workload
    columns: dict[str, str]

    @property
    def key(self) -> str:
        return self.standard.key

    def schema(self) -> str:
        def misplace(create: str) -> str:
            [name] = re.findall(r"TABLE (\w+)", create)
            if name not in self.columns:
                return create
            create = create.replace("CREATE TABLE", "CREATE MULTISET TABLE")
            return re.sub(r"(UNIQUE )?PRIMARY INDEX \(.*\)", f"PRIMARY INDEX ({self.columns[name]})", create)

        return ";\n".join(map(misplace, statements(self.standard.schema())))

    def queries(self) -> dict[str, Query]:
        return self.standard.queries()


def poorest_columns(workload: Workload) -> dict[str, str]:
    """For every table, the column with the fewest values, of those that have several."""
    import duckdb

    def poorest(file: str) -> str:
        counts = duckdb.execute(f"SELECT COUNT(DISTINCT COLUMNS(*)) FROM read_parquet({file})")
        pairs = zip(counts.fetchall()[0], (it[0] for it in counts.description or []), strict=True)
        return str(min((count < 2, count, name) for count, name in pairs)[-1])

    return {name: poorest(quoted(file)) for name, file in workload.files().items()}


def advise(engine: Rowhash, queries: dict[str, Query]) -> tuple[list[dict[str, Any]], float]:
    """The proposals, and the seconds that they took to find."""
    command = engine.command("advise", engine.directory, "--workload", "-", "--format", "json")
    script, start = "\n;\n".join(query.sql for query in queries.values()), time.perf_counter()
    advice = json.loads(subprocess.check_output(command, input=script, text=True))
    if advice["skipped"]:
        raise RuntimeError(f"The advisor skipped {advice['skipped']}")
    return advice["proposals"], time.perf_counter() - start


def best_seconds(engine: Rowhash, sql: str, expected: Expected, runs: int) -> float:
    run = engine.run_one(sql, 1 + runs)
    differences = (difference(expected, answer) for answer in run.answers or [[]])
    if fault := run.error or next(filter(None, differences), None):
        print(f"FAILED on {engine.directory.name}: {fault}, in: {sql}", file=sys.stderr)
        return math.nan
    return min(run.seconds[1:])


def main(rowhash: Rowhash, duckdb: DuckDB, queries: dict[str, Query], runs: int) -> int:
    workload = rowhash.workload
    expected = expected_answers(duckdb, list(queries.values()), tuple(RULES))
    columns = POOR_TPCH if isinstance(workload, Tpch) else poorest_columns(workload)
    misplaced = replace(rowhash, workload=Misplaced(workload.scale, workload, columns))
    with ExitStack() as stack:
        designs = {STANDARD: stack.enter_context(loaded(rowhash, "-standard"))}
        designs[POOR] = last = stack.enter_context(loaded(misplaced, "-poor"))
        proposals, advice_seconds = advise(last, queries)
        applying = 0.0
        for name, suffix in [(PLACED, "-placed"), (INDEXED, "-indexed")]:
            designs[name] = stack.enter_context(scratch(rowhash, suffix))
            shutil.copytree(last.directory, designs[name].directory, dirs_exist_ok=True)
            last = designs[name]
            script = [it["sql"] for it in proposals if (it["kind"] == "primary_index") == (name == PLACED)]
            applying += sum(last.execute(script)) if script else 0
        os.sync()
        rows = {
            name: [1000 * best_seconds(engine, sql, expected[sql], runs) for engine in designs.values()]
            for name, (sql, _) in queries.items()
        }

    each = list(zip(*rows.values(), strict=True))
    summaries = {"Geometric mean": list(map(geometric_mean, each)), "Sum": list(map(math.fsum, each))}
    comparisons = [
        Comparison(f"{summary}, ms: standard, {name.lower()}", figures[0], figures[at], most=1.1)
        for at, name in enumerate(designs)
        if name in (PLACED, INDEXED)
        for summary, figures in summaries.items()
    ]
    lines = [[f"{name}, ms", *(figure(it, 1) for it in row)] for name, row in (rows | summaries).items()]
    print(f"Advice on {workload.name} at scale {workload.scale:g}, {rowhash.threads} threads, ", end="")
    print(f"warm, best of {runs}. It took {advice_seconds:.1f} s to find and {applying:.1f} s to apply.\n")
    print("\n".join(it["sql"] for it in proposals), table([["", *designs], *lines]), sep="\n\n")
    print(f"\n{compared(comparisons)}\n\nrowhash {rowhash.version()}.")
    failed = any(map(math.isnan, summaries["Sum"]))
    print("Some queries FAILED." if failed else "Every answer agrees with DuckDB's.")
    return int(failed or not all(it.is_met() for it in comparisons))
