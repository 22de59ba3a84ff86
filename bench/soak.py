"""Keeps hundreds of connections busy with a mixed load, checks every answer, and follows the server's memory.

The data stays the same size throughout, so memory that keeps growing is a leak.
"""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import psycopg
from psycopg import errors

import servers
from report import figure, table
from servers import Server, anonymous_bytes

CONNECTIONS = 500
ITEMS = 1_000_000
ACCOUNTS = 10_000
OPENING_BALANCE = 1000
# The last quarter of the run may hold this much more than the third.
GROWTH_MAX = 1.1

SCHEMA = [
    "CREATE TABLE items (id INTEGER NOT NULL PRIMARY KEY, weight INTEGER, label VARCHAR(20))",
    "CREATE TABLE accounts (id INTEGER NOT NULL PRIMARY KEY, balance BIGINT)",
    "CREATE TABLE counters (id INTEGER NOT NULL PRIMARY KEY, n INTEGER)",
    "CREATE MULTISET TABLE notes (author INTEGER, n INTEGER) PRIMARY INDEX (author)",
]


def item(key: int) -> tuple[int, int, str]:
    return key, key * 7 % 1000, f"item {key}"


@dataclass
class Worker:
    server: Server
    number: int
    connection: psycopg.AsyncConnection[Any]
    random: random.Random
    # The commits that this worker has been told of.
    count: int = 0
    faults: list[str] = field(default_factory=list)

    async def expect(self, sql: str, parameters: list[int], expected: list[Any]) -> None:
        cursor = await self.connection.execute(sql, parameters or None, binary=self.random.random() < 0.5)
        if (rows := await cursor.fetchall()) != expected:
            self.faults.append(f"{sql} {parameters} gave {rows[:3]}, not {expected[:3]}")

    async def look_up(self) -> None:
        key = self.random.randrange(ITEMS)
        await self.expect("SELECT * FROM items WHERE id = %s", [key], [item(key)])
        await self.expect(f"SELECT * FROM items WHERE id = {key // 2}", [], [item(key // 2)])

    async def increment(self) -> None:
        await self.connection.execute("UPDATE counters SET n = n + 1 WHERE id = %s", [self.number])
        self.count += 1
        await self.expect("SELECT n FROM counters WHERE id = %s", [self.number], [(self.count,)])

    async def transfer(self) -> None:
        amount, sql = self.random.randrange(100), "UPDATE accounts SET balance = balance + %s WHERE id = %s"
        async with self.connection.transaction():
            for change in (amount, -amount):
                await self.connection.execute(sql, [change, self.random.randrange(ACCOUNTS)])

    async def audit(self) -> None:
        modifier = "" if self.random.random() < 0.05 else "LOCKING accounts FOR ACCESS"
        await self.expect(
            f"{modifier} SELECT SUM(balance) FROM accounts", [], [(ACCOUNTS * OPENING_BALANCE,)]
        )

    async def insert_and_delete(self) -> None:
        numbers = range(self.random.randrange(1, 10))
        rows = [(self.number, n) for n in numbers]
        await self.connection.cursor().executemany("INSERT INTO notes VALUES (%s, %s)", rows)
        await self.expect("SELECT * FROM notes WHERE author = %s ORDER BY n", [self.number], rows)
        await self.connection.execute("DELETE FROM notes WHERE author = %s", [self.number])

    async def join(self) -> None:
        end = self.random.randrange(1, 50) * 1000
        sql = "SELECT COUNT(*), SUM(b.id) FROM items a JOIN items b ON b.id = a.weight WHERE a.id < %s"
        await self.expect(sql, [end], [(end, end // 1000 * sum(range(1000)))])

    async def fetch_many(self) -> None:
        first = self.random.randrange(ITEMS - 5000)
        sql = "SELECT * FROM items WHERE id BETWEEN %s AND %s ORDER BY id"
        await self.expect(sql, [first, first + 4999], [item(key) for key in range(first, first + 5000)])

    async def copy(self) -> None:
        create = "CREATE VOLATILE TABLE staged (n INTEGER) ON COMMIT PRESERVE ROWS"
        await self.connection.execute(create)
        async with self.connection.cursor().copy("COPY staged FROM STDIN") as copy:
            await copy.write("".join(f"{n}\n" for n in range(2000)))
        await self.expect("SELECT SUM(n) FROM staged", [], [(sum(range(2000)),)])
        await self.connection.execute("DROP TABLE staged")

    async def browse(self) -> None:
        sql = "SELECT column_name FROM information_schema.columns WHERE table_name = 'counters' ORDER BY 1"
        await self.expect(sql, [], [("id",), ("n",)])

    async def fail(self) -> None:
        try:
            await self.connection.execute("INSERT INTO counters VALUES (%s, 0)", [self.number])
            self.faults.append("a duplicate key was stored")
        except errors.UniqueViolation:
            pass

    async def vanish(self) -> None:
        """Leaves in the middle of a transfer."""
        await self.connection.execute("BEGIN")
        await self.connection.execute("UPDATE accounts SET balance = 0 WHERE id = %s", [self.number])
        await self.connection.close()
        self.connection = await connect(self.server)


WEIGHTS: dict[Callable[[Worker], Awaitable[None]], float] = {
    Worker.look_up: 60,
    Worker.increment: 15,
    Worker.transfer: 15,
    Worker.insert_and_delete: 5,
    Worker.audit: 1,
    Worker.fail: 1,
    Worker.join: 0.5,
    Worker.fetch_many: 0.5,
    Worker.copy: 0.5,
    Worker.browse: 0.2,
    Worker.vanish: 0.2,
}


async def connect(server: Server) -> psycopg.AsyncConnection[Any]:
    return await psycopg.AsyncConnection.connect(server.url, autocommit=True)


async def work(worker: Worker, end: float, done: Counter[str]) -> None:
    while time.monotonic() < end:
        [action] = worker.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        try:
            await action(worker)
            done[action.__name__] += 1
        except (errors.SerializationFailure, errors.DeadlockDetected):
            await worker.connection.rollback()
            done["deadlock"] += 1


async def fill(connection: psycopg.AsyncConnection[Any]) -> None:
    await connection.execute(";".join(SCHEMA))
    contents: dict[str, list[tuple[Any, ...]]] = {
        "items": [item(key) for key in range(ITEMS)],
        "accounts": [(key, OPENING_BALANCE) for key in range(ACCOUNTS)],
        "counters": [(key, 0) for key in range(CONNECTIONS)],
    }
    for name, rows in contents.items():
        async with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                await copy.write_row(row)


async def soak(server: Server, seconds: int, seed: int) -> int:
    workers = [
        Worker(server, n, await connect(server), random.Random(f"{seed} {n}")) for n in range(CONNECTIONS)
    ]
    await fill(workers[0].connection)
    done, memory, end = Counter[str](), list[float](), time.monotonic() + seconds
    running = asyncio.gather(*(work(worker, end, done) for worker in workers))
    while not running.done():
        memory.append(anonymous_bytes(server.process.pid) / 2**20)
        await asyncio.sleep(1)
    await running
    await workers[0].audit()
    await workers[0].expect(
        "SELECT * FROM counters ORDER BY 1", [], [(it.number, it.count) for it in workers]
    )

    def parts(count: int) -> list[list[float]]:
        return [memory[len(memory) * at // count : len(memory) * (at + 1) // count] for at in range(count)]

    faults = [fault for worker in workers for fault in worker.faults]
    print(
        f"{CONNECTIONS} connections for {seconds} s: {done.total():,} actions, {len(faults)} wrong answers."
    )
    print(", ".join(f"{name} {count:,}" for name, count in done.most_common()), *faults[:10], sep="\n")
    titles = ["Tenth of the run", *map(str, range(1, 11))]
    print(f"\n{table([titles, ['Anonymous memory, MiB', *(figure(mean(it), 0) for it in parts(10))]])}\n")
    *_, third, last = map(mean, parts(4))
    print(f"The last quarter holds {last / third:.2f} times the third's. The peak is {max(memory):,.0f} MiB.")
    return int(bool(faults) or last > third * GROWTH_MAX)


def main(amps: int, seconds: int, seed: int) -> int:
    with servers.rowhash(amps) as server:
        return asyncio.run(soak(server, seconds, seed))
