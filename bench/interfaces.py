"""The ways to reach rowhash besides its command line. Each is timed until the client has the last row."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from engines import Rowhash, Run, answers_in, respelled, timed
from servers import Server
from workload import RELEASE


class Embedded(Rowhash):
    """A Rust program that takes the answer as Arrow."""

    def timing(self, requests: list[str]) -> list[str | Path]:
        return [
            RELEASE / "examples" / "timed_queries",
            self.directory,
            f"--threads={self.threads}",
            *requests,
        ]


@dataclass(frozen=True)
class Served(Rowhash):
    """The command line, as a client of a server."""

    server: Server

    @property
    def target(self) -> str:
        return f"rowhash://dbc:{self.server.password}@127.0.0.1:{self.server.port}"

    def command(self, *arguments: str | Path) -> list[str | Path]:
        return [RELEASE / "rowhash", *(self.target if it == self.directory else it for it in arguments)]

    def load(self) -> float:
        self.server.psql("ALTER SYSTEM RECONFIGURE", self.workload.schema())
        commands = [self.command("load", self.target, *file) for file in self.workload.files().items()]
        return sum(timed(partial(subprocess.run, command, check=True)) for command in commands)


class Scripted(Rowhash):
    """BTEQ, writing a report to a file. A request is timed until a remark typed after it is logged."""

    def run_one(self, sql: str, times: int) -> Run:
        command, pipe = self.command("bteq", self.directory), subprocess.PIPE
        with (
            tempfile.NamedTemporaryFile("r") as report,
            subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
            ) as process,
        ):
            log: list[str] = []

            def say(text: str) -> float:
                assert process.stdin and process.stdout
                start = time.perf_counter()
                process.stdin.write(f"{text}\n.REMARK 'ready'\n")
                process.stdin.flush()
                while (line := process.stdout.readline()) and line.strip() != "ready":
                    log.append(line)
                return time.perf_counter() - start

            say(".LOGON local/dbc,dbc\n.SET WIDTH 2000\n.SET SEPARATOR '|'\n.SET TITLEDASHES OFF")
            seconds = [
                say(f".EXPORT REPORT FILE = {report.name}\n{text};\n.EXPORT RESET")
                for text in respelled(sql, times)
            ]
            process.communicate(".QUIT\n")
            if process.returncode != 0:
                return Run([], [], "".join(log))
            return Run(
                seconds,
                answers_in([[cell.strip() for cell in line.split("|")] for line in report if line.strip()]),
            )
