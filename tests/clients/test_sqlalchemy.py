from datetime import date
from decimal import Decimal

import pandas as pd
import sqlalchemy as sa

from served import Served


class WithPsycopg(Served):
    driver = "psycopg"

    def setUp(self):
        self.engine = sa.create_engine(self.url.replace("postgresql", f"postgresql+{self.driver}"))
        self.addCleanup(self.engine.dispose)

    def test_read_sql_runs_teradata_sql(self):
        sql = """SEL id FROM shop.orders
            QUALIFY RANK() OVER (PARTITION BY customer ORDER BY total) = :n ORDER BY 1"""
        self.assertEqual(list(pd.read_sql(sa.text(sql), self.engine, params={"n": 1}).id), [11, 12])

    def test_a_frame_comes_back_as_it_was_written(self):
        frame = pd.DataFrame(
            {
                "Whole": [1, 2**40, -3],
                "real": [0.1, None, 1e300],
                "text": ["it's", None, "日本語 100%"],
                "moment": pd.to_datetime(["2024-02-29 01:02:03.000004", None, "1970-01-01 00:00:00.0"]),
                "flag": [True, False, True],
            }
        )
        for method, exists in [(None, "fail"), ("multi", "replace")]:
            frame.to_sql("frame", self.engine, method=method, if_exists=exists)
            read = pd.read_sql_table("frame", self.engine, index_col="index").sort_index()
            pd.testing.assert_frame_equal(
                read.rename_axis(None), frame.astype({"flag": int}), check_index_type=False
            )
        frame.set_axis([3, 4, 5]).to_sql("frame", self.engine, if_exists="append")
        self.assertEqual(len(pd.read_sql("frame", self.engine)), 6)
        with self.assertRaisesRegex(ValueError, "already exists"):
            frame.to_sql("frame", self.engine)

    def test_reflection_gives_columns_keys_and_comments(self):
        inspector = sa.inspect(self.engine)
        self.assertIn("shop", inspector.get_schema_names())
        self.assertEqual(sorted(inspector.get_table_names("shop")), ["customers", "orders"])
        self.assertEqual(inspector.get_view_names("shop"), ["totals"])
        self.assertFalse(inspector.has_table("missing", "shop"))
        columns = inspector.get_columns("customers", "shop")
        self.assertEqual(
            [(it["name"], str(it["type"]), it["nullable"], it["comment"]) for it in columns],
            [
                ("id", "INTEGER", False, None),
                ("name", "VARCHAR(30)", False, "As on the invoice"),
                ("city", "CHAR(8)", True, None),
            ],
        )
        self.assertIn("Leeds", columns[2]["default"])
        self.assertEqual(inspector.get_pk_constraint("customers", "shop")["constrained_columns"], ["id"])
        [key] = inspector.get_foreign_keys("orders", "shop")
        self.assertEqual((key["constrained_columns"], key["referred_table"]), (["customer"], "customers"))

    def test_reflected_tables_can_be_queried(self):
        metadata = sa.MetaData()
        metadata.reflect(self.engine, schema="shop")
        orders, customers = metadata.tables["shop.orders"], metadata.tables["shop.customers"]
        query = sa.select(customers.c.name, orders.c.total, orders.c.placed).join_from(orders, customers)
        with self.engine.connect() as connection:
            rows = connection.execute(query.where(orders.c.total > 1).order_by(orders.c.id).limit(1)).all()
        self.assertEqual(rows, [("Mill", Decimal("12.50"), date(2024, 2, 29))])


class WithPsycopg2(WithPsycopg):
    driver = "psycopg2"
