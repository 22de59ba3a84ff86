import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg
import psycopg2
from psycopg import errors
from psycopg.pq import TransactionStatus

from served import Served

VALUES = {
    "SMALLINT": -7,
    "BIGINT": 2**62,
    "DECIMAL(38,4)": Decimal("-1234567890123456789012345678901234.5678"),
    "NUMBER": Decimal("0.000125"),
    "FLOAT": 0.1,
    "VARCHAR(40) CHARACTER SET UNICODE": "it's \\ 100% 日本語",
    "CHAR(3)": "ab ",
    "VARBYTE(4)": b"\x00\xff'",
    "DATE": date(1899, 12, 31),
    "TIME(6)": time(23, 59, 59, 999999),
    "TIMESTAMP(6)": datetime(2024, 2, 29, 1, 2, 3, 4),
    "TIMESTAMP(0) WITH TIME ZONE": datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC),
    "INTERVAL DAY(4) TO SECOND": timedelta(days=3, seconds=5.5),
}


class Psycopg(Served):
    def setUp(self):
        self.connection = self.enterContext(psycopg.connect(self.url, autocommit=True))
        self.connection.execute("CREATE TABLE t (k INTEGER NOT NULL, v VARCHAR(9)) UNIQUE PRIMARY INDEX (k)")
        self.addCleanup(self.connection.execute, "DROP TABLE t")

    def keys(self):
        return [key for (key,) in self.connection.execute("SELECT k FROM t ORDER BY k")]

    def test_every_type_goes_in_and_out_as_text_and_binary(self):
        columns = ", ".join(f"c{at} {name}" for at, name in enumerate(VALUES))
        self.connection.execute(f"CREATE MULTISET TABLE typed ({columns})")
        row = tuple(VALUES.values())
        for marker in ["%t", "%b"]:
            for values in [row, (None,) * len(row)]:
                self.connection.execute(
                    f"INSERT INTO typed VALUES ({', '.join([marker] * len(row))})", values
                )
        for binary in [False, True]:
            rows = self.connection.execute("SELECT * FROM typed ORDER BY 1", binary=binary).fetchall()
            self.assertEqual(rows, [(None,) * len(row)] * 2 + [row] * 2)

    def test_an_untyped_parameter_takes_its_type_from_its_place(self):
        sql = "SELECT id FROM shop.orders WHERE placed = %s AND total > %s AND customer = %s"
        for prepare in [False, True]:
            rows = self.connection.execute(sql, ["2024-02-29", "12.499", "1"], prepare=prepare).fetchall()
            self.assertEqual(rows, [(10,)])

    def test_status_follows_the_transaction(self):
        info = self.connection.info
        self.connection.execute("BT")
        self.assertEqual(self.connection.execute("INSERT INTO t VALUES (1, 'a')").statusmessage, "INSERT 0 1")
        self.assertEqual(info.transaction_status, TransactionStatus.INTRANS)
        with self.assertRaisesRegex(errors.UniqueViolation, r"^\[Error 2801\]"):
            self.connection.execute("INSERT INTO t VALUES (1, 'b')")
        self.assertEqual(info.transaction_status, TransactionStatus.INERROR)
        self.connection.rollback()
        self.assertEqual((info.transaction_status, self.keys()), (TransactionStatus.IDLE, []))

    def test_a_pipeline_is_one_transaction(self):
        cursor, sql = self.connection.cursor(), "INSERT INTO t VALUES (%s, %s)"
        with self.assertRaises(errors.UniqueViolation):
            cursor.executemany(sql, [(1, "a"), (2, "b"), (1, "c"), (3, "d")])
        self.assertEqual(self.keys(), [])
        cursor.executemany(sql, [(key, "x") for key in range(2000)])
        self.assertEqual((cursor.rowcount, self.keys()), (2000, list(range(2000))))

    def test_copy_and_a_named_cursor(self):
        with self.connection.cursor().copy("COPY t FROM STDIN") as copy:
            for key in range(5000):
                copy.write_row((key, "a\tb\n" if key else None))
        with self.connection.transaction(), self.connection.cursor("rows") as cursor:
            cursor.execute("SELECT * FROM t WHERE k < %s ORDER BY k", [4000])
            self.assertEqual(cursor.fetchmany(2), [(0, None), (1, "a\tb\n")])
            self.assertEqual(sum(1 for _ in cursor), 3998)

    def test_cancel_ends_a_wait_for_a_lock(self):
        with psycopg.connect(self.url) as holder:
            holder.execute("LOCKING t FOR EXCLUSIVE")

            def cancel_when_blocked():
                while not holder.execute("SELECT 1 FROM DBC.SessionInfoV WHERE State = 'Blocked'").fetchall():
                    pass
                self.connection.cancel_safe()

            threading.Thread(target=cancel_when_blocked).start()
            with self.assertRaises(errors.QueryCanceled):
                self.keys()
        self.assertEqual(self.keys(), [])

    def test_psycopg2_puts_its_values_into_the_text(self):
        row = (Decimal("1.25"), "a\\b'", date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), time(1, 2))
        connection = psycopg2.connect(self.url)
        self.addCleanup(connection.close)
        with connection, connection.cursor() as cursor:
            cursor.execute("SELECT %s, %s, %s, %s, %s, %s", (*row, b"\x00\xff"))
            *values, binary = cursor.fetchone()
        self.assertEqual((*values, bytes(binary)), (*row, b"\x00\xff"))
