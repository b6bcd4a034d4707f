"""Times programs against the model server, `server.mjs`."""

from __future__ import annotations

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset import MODEL, Dataset


@dataclass
class Cost:
    """CPU seconds include every child that was waited for; memory is the largest process's."""

    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.2f} CPU s, {self.wall:.2f} s, {self.megabytes:.0f} MB"


def timed(command: Sequence[object], env: dict[str, str] | None = None) -> Cost:
    """Runs a command, which must succeed, and discards what it prints."""
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would start its peak memory from Python's own.
        argv = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        start = time.perf_counter()
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=log, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{argv[5:]} failed:\n{log.read().decode()[-2000:]}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def median(repeats: int, once: Callable[[], Cost]) -> Cost:
    costs = [once() for _ in range(repeats)]
    columns = zip(*((cost.wall, cost.cpu, cost.megabytes) for cost in costs))
    return Cost(*map(statistics.median, columns))


def report(what: str, figure: object, target: str = "", met: bool | None = None) -> None:
    verdict = {None: "", True: "met: ", False: "MISSED: "}[met]
    print(f"  {what:<44} {figure!s:<40} {verdict}{target}".rstrip(), flush=True)


def get(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return bytes(response.read())


@dataclass
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def stats(self, query: str = "") -> Any:
        return json.loads(get(f"http://127.0.0.1:{self.port}/stats{query}"))


@dataclass
class Bench:
    rollbook: Path
    baselines: Path
    data: Dataset
    scratch: Path
    repeats: int
    # The folder with the peers' runner, or None to leave the peers out.
    peers: Path | None
    peer_repeats: int

    @property
    def tasks(self) -> int:
        return len(self.data.questions)

    def fresh(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def taskset(self) -> Path:
        path = self.scratch / "taskset.toml"
        path.write_text(
            f"name = 'gsm8k'\ndata.path = '{self.data.tasks_file}'\n"
            "task.prompt = '{{ question }}'\n"
            "task.answer = \"{{ answer | split('####') | last | trim }}\"\n"
            "task.rewards.correct.type = 'numeric'\n"
        )
        return path

    def eval(self, server: Server, db: Path, *flags: object, model: str = MODEL) -> Cost:
        target = ["--db", db, "--base-url", server.url, "-m", model]
        return timed([self.rollbook, "eval", self.taskset(), *target, *flags])

    @contextmanager
    def server(self, latency_ms: int = 0) -> Iterator[Server]:
        def allow_open_files() -> None:
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

        script = Path(__file__).with_name("server.mjs")
        argv = ["node", str(script), str(self.data.replies_file), str(latency_ms)]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, preexec_fn=allow_open_files) as node:
            try:
                assert node.stdout
                yield Server(int(node.stdout.readline()))
            finally:
                node.kill()
