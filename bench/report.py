"""Prints the measurements as a Markdown table."""

import math
from dataclasses import dataclass
from statistics import geometric_mean


@dataclass(frozen=True)
class Load:
    seconds: float
    peak_bytes: int
    file_bytes: int


@dataclass(frozen=True)
class Column:
    """One engine's figures. A query that failed or gave a wrong answer has no time: NaN."""

    name: str
    version: str
    load: Load
    seconds: dict[str, float]
    # The most anonymous memory that a query had. It is watched only under a limit.
    peak_bytes: int
    load_is_earlier: bool
    queries_are_earlier: bool


@dataclass(frozen=True)
class Comparison:
    name: str
    first: float
    second: float
    # The limits of second / first, if it has a target.
    least: float = 0
    most: float = math.inf

    def is_met(self) -> bool:
        return self.least <= self.second / self.first <= self.most

    def row(self) -> list[str]:
        limits = [f"at least {self.least:.3g}"] * (self.least > 0)
        limits += [f"at most {self.most:.3g}"] * (self.most < math.inf)
        figures = [figure(self.first, 2), figure(self.second, 2), f"{self.second / self.first:.3g}"]
        return [self.name, *figures, ", ".join(limits) + " MISSED" * (not self.is_met())]


def compared(comparisons: list[Comparison]) -> str:
    return table([["", "First", "Second", "Second / first", "Target"], *(it.row() for it in comparisons)])


def report(columns: list[Column]) -> str:
    def row(label: str, values: list[float], earlier: list[bool]) -> list[str]:
        figures = [figure(value, 1) + "*" * old for value, old in zip(values, earlier, strict=True)]
        return [label, *figures, *(figure(value / values[0], 2) for value in values[1:])]

    old_queries = [column.queries_are_earlier for column in columns]
    old_loads = [column.load_is_earlier for column in columns]
    names = [column.name for column in columns]
    means = [geometric_mean(column.seconds.values()) * 1000 for column in columns]
    rows = [["", *names, *(f"{name} / {names[0]}" for name in names[1:])]]
    for name in columns[0].seconds:
        rows.append(row(f"{name}, ms", [column.seconds[name] * 1000 for column in columns], old_queries))
    rows.append(row("Geometric mean, ms", means, old_queries))
    if all(column.peak_bytes for column in columns):
        rows.append(
            row("Peak anonymous memory, MiB", [column.peak_bytes / 2**20 for column in columns], old_queries)
        )
    rows += [
        row("Load, s", [column.load.seconds for column in columns], old_loads),
        row("Load's peak RSS, MiB", [column.load.peak_bytes / 2**20 for column in columns], old_loads),
        row("Files, MiB", [column.load.file_bytes / 2**20 for column in columns], old_loads),
    ]

    lines = [table(rows), "", ", ".join(f"{column.name} {column.version}" for column in columns) + "."]
    if any(old_queries + old_loads):
        lines.append("A * marks a figure from an earlier run.")
    return "\n".join(lines)


def table(rows: list[list[str]]) -> str:
    """The first row holds the titles, and the first column the labels."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) + " |"
        for label, *cells in [rows[0], rule, *rows[1:]]
    )


def figure(value: float, decimals: int) -> str:
    return "failed" if math.isnan(value) else f"{value:,.{decimals}f}"
