"""TPC-DS: the tables that tpcdsgen makes, and queries from a folder."""

from dataclasses import dataclass
from pathlib import Path

from workload import Query, Workload

# Each table's primary index is its own key. That of a dimension is its first column.
FACT_KEYS = {
    "catalog_returns": "cr_item_sk, cr_order_number",
    "catalog_sales": "cs_item_sk, cs_order_number",
    "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
    "store_returns": "sr_item_sk, sr_ticket_number",
    "store_sales": "ss_item_sk, ss_ticket_number",
    "web_returns": "wr_item_sk, wr_order_number",
    "web_sales": "ws_item_sk, ws_order_number",
}
# No text column of the specification is longer.
TYPES = {"int32": "INTEGER", "int64": "BIGINT", "date32[day]": "DATE", "string_view": "VARCHAR(200)"}


@dataclass(frozen=True)
class Tpcds(Workload):
    name = "TPC-DS"
    # Holds 01.sql to 99.sql.
    folder: Path

    def schema(self) -> str:
        tables = sorted(file.stem for file in self.file("*").parent.iterdir() if file.stem != "dbgen_version")
        return "".join(map(self.definition, tables))

    def definition(self, table: str) -> str:
        from pyarrow import parquet

        fields = parquet.read_schema(self.file(table))
        types = (TYPES.get(str(kind)) or f"DECIMAL({kind.precision},{kind.scale})" for kind in fields.types)
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(fields.names, types, strict=True))
        key = FACT_KEYS.get(table, fields.names[0])
        return f"CREATE MULTISET TABLE {table} ({columns}) UNIQUE PRIMARY INDEX ({key});\n"

    def queries(self) -> dict[str, Query]:
        files = sorted(self.folder.glob("[0-9][0-9].sql"))
        texts = {int(file.stem): file.read_text().strip().removesuffix(";").strip() for file in files}
        return {f"Q{number}": Query(sql, sql) for number, sql in texts.items()}
