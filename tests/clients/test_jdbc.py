"""Drives pgjdbc in a JVM inside this process."""

import os

import jpype

from served import PASSWORD, Served

JAR = os.environ.get("PGJDBC", "/usr/share/java/postgresql.jar")
java = jpype.JClass


def setUpModule():
    # The driver sends the JVM's zone, and puts its offset into dates and timestamps.
    jpype.startJVM("-Duser.timezone=Asia/Kolkata", classpath=[JAR], convertStrings=True)


def rows(result, *columns):
    found = []
    while result.next():
        found.append(tuple(result.getString(column) for column in columns))
    return found


class Jdbc(Served):
    def setUp(self):
        java("org.postgresql.Driver")
        url = f"jdbc:postgresql://127.0.0.1:{self.port}/dbc"
        self.connection = java("java.sql.DriverManager").getConnection(url, "dbc", PASSWORD)
        self.addCleanup(self.connection.close)
        self.statement = self.connection.createStatement()

    def test_a_statement_gives_the_same_before_and_after_the_driver_prepares_it(self):
        self.statement.execute(
            "CREATE TABLE typed (k INTEGER, d DECIMAL(9,2), y DATE, m TIMESTAMP(3), t VARCHAR(9))"
        )
        insert = self.connection.prepareStatement("INSERT INTO typed VALUES (?, ?, ?, ?, ?)")
        select = self.connection.prepareStatement("SEL * FROM typed WHERE k = ? AND y = ?")
        day, moment = java("java.sql.Date").valueOf("2024-02-29"), "2024-02-29 01:02:03.456"
        for key in range(12):
            insert.setInt(1, key)
            insert.setBigDecimal(2, java("java.math.BigDecimal")("-12.50"))
            insert.setDate(3, day)
            insert.setTimestamp(4, java("java.sql.Timestamp").valueOf(moment))
            insert.setString(5, "é'")
            self.assertEqual(insert.executeUpdate(), 1)
            select.setLong(1, key)
            select.setDate(2, day)
            self.assertEqual(
                rows(select.executeQuery(), 2, 3, 4, 5), [("-12.50", "2024-02-29", moment, "é'")]
            )

    def test_batches_transactions_and_fetching_in_parts(self):
        self.statement.execute("CREATE TABLE batch (k INTEGER NOT NULL) UNIQUE PRIMARY INDEX (k)")
        self.connection.setAutoCommit(False)
        insert = self.connection.prepareStatement("INSERT INTO batch VALUES (?)")
        for key in range(3000):
            insert.setInt(1, key)
            insert.addBatch()
        self.assertEqual(list(insert.executeBatch()), [1] * 3000)
        self.connection.commit()
        self.assertEqual(self.statement.executeUpdate("DELETE FROM batch WHERE k < 10"), 10)
        with self.assertRaises(java("java.sql.SQLException")) as caught:
            self.statement.execute("INSERT INTO batch VALUES (10)")
        self.assertEqual(caught.exception.getSQLState(), "23505")
        self.assertIn("[Error 2801]", caught.exception.getMessage())
        self.connection.rollback()
        self.statement.setFetchSize(7)
        found = rows(self.statement.executeQuery("SELECT k FROM batch ORDER BY k"), 1)
        self.assertEqual(found, [(str(key),) for key in range(3000)])

    def test_metadata(self):
        data = self.connection.getMetaData()
        self.assertIn(("shop",), rows(data.getSchemas(), "TABLE_SCHEM"))
        self.assertEqual(
            rows(data.getTables(None, "shop", "%", ["TABLE", "VIEW"]), "TABLE_NAME", "TABLE_TYPE"),
            [("customers", "TABLE"), ("orders", "TABLE"), ("totals", "VIEW")],
        )
        columns = rows(
            data.getColumns(None, "shop", "orders", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE"
        )
        self.assertEqual(columns[1:3], [("customer", "int4", "10"), ("total", "numeric", "10")])
        self.assertEqual(rows(data.getPrimaryKeys(None, "shop", "customers"), "COLUMN_NAME"), [("id",)])
        keys = rows(data.getImportedKeys(None, "shop", "orders"), "PKTABLE_NAME", "FKCOLUMN_NAME")
        self.assertEqual(keys, [("customers", "customer")])
        result = self.statement.executeQuery("SELECT total FROM shop.orders").getMetaData()
        self.assertEqual(
            (result.getColumnTypeName(1), result.getPrecision(1), result.getScale(1)), ("numeric", 10, 2)
        )

    def test_a_query_timeout_cancels_the_request(self):
        self.statement.setQueryTimeout(1)
        days = "Sys_Calendar.Calendar"
        with self.assertRaises(java("java.sql.SQLException")) as caught:
            self.statement.executeQuery(
                f"SELECT COUNT(*) FROM {days} a, {days} b, {days} c "
                "WHERE a.day_of_year + b.day_of_year + c.day_of_year = 7"
            )
        self.assertEqual(caught.exception.getSQLState(), "57014")
        self.assertTrue(self.connection.isValid(60))
