"""A web log: one wide table of hits, and three that join to it. Scale 1 has five million hits.

The queries are in weblog/. Each has a name in a comment, and a second text if DuckDB spells it differently.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from engines import quoted
from workload import Query, Workload, statements, without_indexes

FOLDER = Path(__file__).with_suffix("")
TOPICS = ["groups", "joins", "orders", "values"]
COUNTERS = [f"counter_{number}" for number in range(51)]
ROWS = {"hits": 5_000_000, "visitors": 500_000, "pages": 500_000, "purchases": 1_000_000}


@dataclass(frozen=True)
class Weblog(Workload):
    name = "Web log"
    seed: int

    @property
    def key(self) -> str:
        return f"weblog-seed-{self.seed}"

    def rows(self, table: str) -> int:
        return round(ROWS[table] * self.scale)

    def schema(self) -> str:
        counters = ", ".join(f"{name} SMALLINT NOT NULL" for name in COUNTERS)
        return (FOLDER / "schema.sql").read_text().format(counters=counters)

    def write_files(self, folder: Path) -> None:
        import duckdb

        folder.mkdir(parents=True)
        counters = ", ".join(f"pick(i, {100 + at}, {2 << at % 7})" for at in range(len(COUNTERS)))
        counts = {table: self.rows(table) for table in ROWS}
        with duckdb.connect() as connection:
            connection.execute(
                (FOLDER / "data.sql").read_text().format(seed=self.seed, counters=counters, **counts)
            )
            connection.execute("CREATE SCHEMA typed")
            connection.execute(without_indexes(self.schema()).replace("TABLE ", "TABLE typed."))
            for table in ROWS:
                names, kinds = zip(
                    *(row[:2] for row in connection.execute(f"DESCRIBE typed.{table}").fetchall()),
                    strict=True,
                )
                casts = ", ".join(
                    f"{name}::{kind} AS {name}" for name, kind in zip(names, kinds, strict=True)
                )
                rows = f"SELECT {casts} FROM {table} AS t({', '.join(names)})"
                connection.execute(f"COPY ({rows}) TO {quoted(folder / f'{table}.parquet')}")

    def queries(self) -> dict[str, Query]:
        return {name: query for topic in TOPICS for name, query in self.queries_on(topic).items()}

    def queries_on(self, topic: str) -> dict[str, Query]:
        hits, sums = self.rows("hits"), ", ".join(f"sum({name})" for name in COUNTERS)
        script = (
            (FOLDER / f"{topic}.sql")
            .read_text()
            .format(counter_sums=sums, fifth=hits // 5, fiftieth=hits // 50)
        )
        _, *parts = re.split(r"^-- (\w+)$", script, flags=re.MULTILINE)
        return {
            name: Query(it[0], it[-1])
            for name, it in zip(parts[::2], map(statements, parts[1::2]), strict=True)
        }
