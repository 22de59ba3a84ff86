from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
from adbc_driver_postgresql import dbapi

from served import Served


class Adbc(Served):
    def setUp(self):
        self.connection = self.enterContext(dbapi.connect(self.url))
        self.cursor = self.enterContext(self.connection.cursor())

    def test_a_query_gives_an_arrow_table(self):
        self.cursor.execute("SEL id, total, placed FROM shop.orders ORDER BY id;")
        table = self.cursor.fetch_arrow_table().to_pydict()
        self.assertEqual((table["id"], table["placed"]), ([10, 11, 12], [date(2024, 2, 29), None, None]))
        self.assertEqual(list(map(Decimal, table["total"])), [Decimal("12.5"), Decimal("0.05"), 7])

    def test_parameters_are_bound(self):
        self.cursor.execute(
            "SELECT name FROM shop.customers WHERE id = $1 OR name = $2 ORDER BY id", (2, "mill")
        )
        self.assertEqual(self.cursor.fetchall(), [("Mill",), ("Café",)])

    def test_an_ingested_table_comes_back(self):
        count = 20_000
        table = pa.table(
            {
                "id": pa.array(range(count), pa.int32()),
                "big": [n * 2**33 for n in range(count)],
                "real": [n / 7 for n in range(count)],
                "text": [f"row é {n}" if n % 3 else None for n in range(count)],
                "bytes": [b"\x00\x01"] * count,
                "day": [date(2024, 2, 29)] * count,
                "moment": [datetime(2024, 1, 2, 3, 4, 5, 6)] * count,
            }
        )
        self.assertEqual(self.cursor.adbc_ingest("ingested", table.slice(0, 5)), 5)
        self.assertEqual(self.cursor.adbc_ingest("ingested", table.slice(5), mode="append"), count - 5)
        self.connection.commit()
        self.cursor.execute("SELECT * FROM ingested ORDER BY id")
        self.assertEqual(self.cursor.fetch_arrow_table(), table)

    def test_the_catalog_can_be_browsed(self):
        schema = self.connection.adbc_get_table_schema("customers", db_schema_filter="shop")
        self.assertEqual(
            (schema.names, schema.types[:2]), (["id", "name", "city"], [pa.int32(), pa.string()])
        )
        catalogs = self.connection.adbc_get_objects(db_schema_filter="shop").read_all().to_pylist()
        tables = [
            it for each in catalogs for shop in each["catalog_db_schemas"] for it in shop["db_schema_tables"]
        ]
        found = sorted((it["table_name"], it["table_type"], len(it["table_columns"])) for it in tables)
        self.assertEqual(found, [("customers", "table", 3), ("orders", "table", 4), ("totals", "view", 2)])
