import subprocess

from served import Served


class Psql(Served):
    def psql(self, *commands, fails=False, url=None):
        flags = [flag for command in commands for flag in ("-c", command)]
        command = ["psql", "-X", "-A", "-vON_ERROR_STOP=1", "-vVERBOSITY=verbose", *flags, url or self.url]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=120)
        self.assertEqual(done.returncode != 0, fails, done.stderr)
        return done.stderr if fails else done.stdout.splitlines()

    def test_users_queries_follow_teradatas_rules(self):
        lines = self.psql(
            "SEL TOP 1 id, 7/2 AS half, HASHROW(id) AS h FROM shop.customers WHERE name = 'MILL  '"
        )
        self.assertEqual(lines, ["id|half|h", "1|3|\\x79b69e37", "(1 row)"])

    def test_dt_lists_a_databases_tables(self):
        rows = [line.split("|")[:3] for line in self.psql("\\dt shop.*")[2:-1]]
        self.assertEqual(rows, [["shop", "customers", "table"], ["shop", "orders", "table"]])
        self.assertEqual(len(self.psql("DATABASE shop", "\\dt")[3:-1]), 2)

    def test_d_describes_columns_keys_and_references(self):
        lines = self.psql("\\d shop.customers")
        self.assertEqual(lines[2:4], ["id|integer||not null|", "name|character varying(30)||not null|"])
        self.assertRegex(lines[4], r"^city\|character\(8\)\|\|\|'Leeds")
        self.assertRegex("\n".join(lines), r"PRIMARY KEY.*\(id\)")
        self.assertIn("total|numeric(10,2)|||", self.psql("\\d shop.orders"))
        self.assertIn("As on the invoice", "\n".join(self.psql("\\d+ shop.customers")))

    def test_a_user_sees_only_what_is_granted(self):
        url = f"postgresql://clerk:a%20clerk's%20secret@127.0.0.1:{self.port}/shop"
        self.assertEqual([line.split("|")[1] for line in self.psql("\\d", url=url)[2:-1]], ["totals"])
        self.assertIn("42501: [Error 3523]", self.psql("\\copy shop.orders TO STDOUT", url=url, fails=True))

    def test_copy_takes_rows_out_and_in_again(self):
        for options in ["", "CSV HEADER", "(FORMAT binary)"]:
            file = self.folder / "orders"
            lines = self.psql(
                f"\\copy shop.orders TO '{file}' {options}",
                "CREATE TABLE copied AS shop.orders WITH NO DATA",
                f"\\copy copied FROM '{file}' {options}",
                "SELECT * FROM copied ORDER BY id",
                "DROP TABLE copied",
            )
            self.assertEqual(lines[:3], ["COPY 3", "CREATE TABLE", "COPY 3"])
            self.assertEqual(lines[4:7], ["10|1|12.50|2024-02-29", "11|1|0.05|", "12|2|7.00|"])

    def test_copy_never_touches_the_servers_files(self):
        file = self.folder / "leak"
        self.assertIn("[Error ", self.psql(f"COPY shop.orders TO '{file}'", fails=True))
        self.assertFalse(file.exists())

    def test_an_error_has_both_numbers(self):
        message = self.psql("INSERT INTO shop.customers VALUES (1, 'Twin', NULL)", fails=True)
        self.assertIn("23505: [Error 2801]", message)

    def test_a_wrong_password_is_refused(self):
        url = f"postgresql://dbc:wrong@127.0.0.1:{self.port}/dbc"
        self.assertIn("[Error 8017]", self.psql("SELECT 1", url=url, fails=True))
