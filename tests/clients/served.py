"""A server of its own for each class of tests."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BINARY = os.environ.get("ROWHASH", Path(__file__).parents[2] / "target" / "debug" / "rowhash")
PASSWORD = "only-for-tests"

SHOP = """
CREATE DATABASE shop AS PERM = 1e9;
CREATE TABLE shop.customers (id INTEGER NOT NULL, name VARCHAR(30) NOT NULL, city CHAR(8) DEFAULT 'Leeds')
    UNIQUE PRIMARY INDEX (id);
CREATE MULTISET TABLE shop.orders (id BIGINT, customer INTEGER REFERENCES shop.customers (id),
    total DECIMAL(10,2), placed DATE) PRIMARY INDEX (customer);
CREATE VIEW shop.totals AS SELECT customer, SUM(total) AS total FROM shop.orders GROUP BY 1;
COMMENT ON COLUMN shop.customers.name IS 'As on the invoice';
INSERT INTO shop.customers VALUES (1, 'Mill', 'York'), (2, 'Café', NULL);
INSERT INTO shop.orders VALUES (10, 1, 12.50, DATE '2024-02-29'), (11, 1, 0.05, NULL), (12, 2, 7, NULL);
CREATE USER clerk AS PERM = 0, PASSWORD = "a clerk's secret";
GRANT SELECT ON shop.totals TO clerk;
"""


class Served(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        data = cls.folder / "data"
        subprocess.run([BINARY, data], input=SHOP, text=True, capture_output=True, check=True)
        server = cls.enterClassContext(
            subprocess.Popen(
                [BINARY, "serve", data, "--listen", "127.0.0.1:0"],
                env={**os.environ, "ROWHASH_PASSWORD": PASSWORD, "ROWHASH_LOG": "error"},
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        cls.addClassCleanup(cls.stop, server)
        cls.port = next(int(found[1]) for line in server.stderr if (found := re.search(r"0\.1:(\d+)", line)))
        cls.url = f"postgresql://dbc:{PASSWORD}@127.0.0.1:{cls.port}/dbc"

    @staticmethod
    def stop(server):
        server.terminate()
        _, errors = server.communicate(timeout=60)
        assert server.returncode == 0 and "panicked" not in errors, errors
