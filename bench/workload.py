"""The data, schema and queries that every engine gets."""

import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "target" / "release"
DATA = ROOT / "target" / "bench"
SCHEMA = ROOT / "crates" / "rowhash" / "src" / "tpch" / "schema.sql"


class Query(NamedTuple):
    sql: str
    # The same question as the peers spell it.
    peer_sql: str


@dataclass(frozen=True)
class Workload(ABC):
    name: ClassVar[str]
    scale: float

    @property
    def key(self) -> str:
        """The benchmark's name on command lines."""
        return self.name.replace("-", "").lower()

    @property
    def directory(self) -> Path:
        return DATA / f"{self.key}-{self.scale:g}"

    def file(self, table: str) -> Path:
        return self.directory / "parquet" / f"{table}.parquet"

    def files(self) -> dict[str, Path]:
        return {table: self.file(table) for table in re.findall(r"TABLE (\w+)", self.schema())}

    def generate(self) -> None:
        """Writes the Parquet files, unless an earlier run finished doing so."""
        finished, partial = self.directory / "parquet", self.directory / "parquet.partial"
        if not finished.exists():
            shutil.rmtree(partial, ignore_errors=True)
            self.write_files(partial)
            partial.rename(finished)

    def write_files(self, folder: Path) -> None:
        generator = Path(sys.executable).with_name("tpcgen-cli")
        subprocess.run([generator, self.key, "parquet", "-s", str(self.scale), "-o", folder], check=True)

    @abstractmethod
    def schema(self) -> str: ...

    @abstractmethod
    def queries(self) -> dict[str, Query]: ...


@dataclass(frozen=True)
class Tpch(Workload):
    name = "TPC-H"
    seed: int

    def schema(self) -> str:
        return SCHEMA.read_text()

    def queries(self) -> dict[str, Query]:
        printer = RELEASE / "examples" / "tpch_queries"
        script = subprocess.check_output([printer, str(self.scale), str(self.seed)], text=True)
        return {f"Q{number}": Query(sql, sql) for number, sql in enumerate(statements(script), start=1)}


def last_order_key(workload: Workload) -> int:
    return round(6_000_000 * workload.scale)


def build(*examples: str) -> None:
    targets = ["--package", "rowhash", "--bin", "rowhash", *(f"--example={name}" for name in examples)]
    subprocess.run(["cargo", "build", "--release", "--locked", *targets], cwd=ROOT, check=True)


def definition(table: str) -> str:
    return next(create for create in statements(SCHEMA.read_text()) if f"TABLE {table} (" in create)


def columns(table: str) -> list[str]:
    return re.findall(r"^ +(\w+) ", definition(table), re.MULTILINE)


def without_indexes(script: str) -> str:
    return re.sub(r" MULTISET|( UNIQUE)? PRIMARY INDEX \([\w, ]+\)", "", script)


def statements(script: str) -> list[str]:
    return [statement.strip() for statement in script.split(";") if statement.strip()]
