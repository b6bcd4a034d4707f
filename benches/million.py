"""Every command on a file of 100,000 episodes, and on one ten times as large."""

from __future__ import annotations

import json
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dataset import MODEL
from measure import Bench, Cost, Server, get, median, report, timed

ROLLOUTS = 76
MEAN_PER_TASK = (
    "SELECT avg(mean) FROM "
    "(SELECT avg(reward) AS mean FROM episodes WHERE run = 'big' GROUP BY task_key)"
)


def fill(bench: Bench, server: Server, db: Path, rollouts: int) -> dict[str, Cost]:
    """Leaves `db` with the run `big`, and returns what each command cost on it."""
    lines, imported, merged = (db.with_name(name) for name in ("traces.jsonl", "i.db", "m.db"))
    run = [bench.rollbook, "--db", db]
    costs = {"eval": bench.eval(server, db, "--name", "big", "-r", rollouts, "-c", 64)}
    costs["export"] = timed([*run, "export", "big", "-o", db.with_name("episodes.arrow")])
    costs["export of transcripts"] = timed(
        [*run, "export", "big", "--format=verifiers", "-o", lines]
    )
    costs["import"] = timed([bench.rollbook, "--db", imported, "import", lines])
    costs["merge"] = timed([bench.rollbook, "--db", merged, "merge", db])
    for path in (lines, imported, merged):
        path.unlink()
    costs["replay"] = timed([*run, "replay", "big"])
    return costs


def million(bench: Bench) -> None:
    small, large = bench.tasks * ROLLOUTS, bench.tasks * ROLLOUTS * 10
    print(f"From {small} to {large} episodes in one file")
    db = bench.fresh("million.db")
    with bench.server() as server:
        before = fill(bench, server, bench.fresh("tenth.db"), ROLLOUTS)
        for command, cost in fill(bench, server, db, 10 * ROLLOUTS).items():
            growth, was = cost.wall / before[command].wall / 10, before[command].megabytes
            note = f"{growth:.2f}x the time an episode (1.3x); {was:.0f} MB before"
            report(command, cost, note, growth < 1.3)
        reading(bench, server, db)
        pages(bench, db)
        first_call(bench, server, db)
    shutil.rmtree(db.parent)


def reading(bench: Bench, server: Server, db: Path) -> None:
    def cost(*command: object) -> Cost:
        return median(min(bench.repeats, 3), lambda: timed(command))

    def within(what: str, own: Cost, other: Cost, name: str, limit: float) -> None:
        ratio = own.wall / other.wall
        report(what, own, f"{ratio:.2f}x {name} ({limit}x)", ratio <= limit)

    alone, run = bench.fresh("alone.db"), [bench.rollbook, "--db", db]
    for file in (db, alone):
        bench.eval(server, file, "--name", "small")
    sqlite = cost("sqlite3", "-readonly", db, MEAN_PER_TASK)
    report("sqlite3, mean per task", sqlite)
    within("show", cost(*run, "show", "big"), sqlite, "sqlite3", 3)
    with_option = cost(*run, "show", "big", "--pass-threshold", 0.5)
    within("show, with another pass threshold", with_option, sqlite, "sqlite3", 1.5)
    with without_summaries(db):
        within("show, with no stored summary", cost(*run, "show", "big"), sqlite, "sqlite3", 1.5)
    within("compare", cost(*run, "compare", "big", "small"), sqlite, "sqlite3", 3)
    show_small = ["show", "small", "--pass-threshold", 0.5]
    itself = cost(bench.rollbook, "--db", alone, *show_small)
    within("show of a small run there", cost(*run, *show_small), itself, "the run alone", 1.5)

    printing = cost("sqlite3", "-readonly", db, "SELECT * FROM episodes WHERE run = 'big'")
    report("sqlite3, printing the episodes", printing)
    for extension, limit in (("arrow", 1), ("parquet", 1.5)):
        export = cost(*run, "export", "big", "-o", db.with_name(f"episodes.{extension}"))
        within(f"export to {extension}", export, printing, "sqlite3", limit)

    def exported(view: str, name: str = "big", file: Path = db) -> Cost:
        target = ["-o", db.with_name("view.arrow"), "--db", file]
        return cost(bench.rollbook, "export", name, "--view", view, *target)

    parts = [exported("episodes"), exported("traces")]
    both = Cost(sum(part.wall for part in parts), sum(part.cpu for part in parts), 0)
    within("export of results", exported("results"), both, "episodes and traces", 2)
    itself = exported("results", "small", alone)
    within("results of a small run there", exported("results", "small"), itself, "alone", 1.5)


@contextmanager
def without_summaries(db: Path) -> Iterator[None]:
    """As a killed run leaves the file."""
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        stored = connection.execute("SELECT summary, id FROM scoring").fetchall()
        connection.execute("UPDATE scoring SET summary = NULL")
        yield
        connection.executemany("UPDATE scoring SET summary = ? WHERE id = ?", stored)


def pages(bench: Bench, db: Path) -> None:
    query = "SELECT episode_id FROM episodes WHERE run = 'big' LIMIT 1"
    found = subprocess.check_output([bench.rollbook, "--db", db, "sql", "--json", query])
    episode = json.loads(found)[0]["episode_id"]
    serve = [str(bench.rollbook), "--db", str(db), "serve", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as viewer:
        try:
            assert viewer.stdout
            base = viewer.stdout.readline().decode().split()[-1].rstrip("/")
            for path in ("/", "/runs/big", f"/episodes/{episode}", "/compare?a=big&b=small"):
                times = []
                for _ in range(3):
                    start = time.perf_counter()
                    get(base + path)
                    times.append(1000 * (time.perf_counter() - start))
                figure = f"{times[0]:.0f} ms at first, then {times[2]:.0f}"
                report(f"viewer {path[:24]}", figure, "300 ms", max(times) < 300)
        finally:
            viewer.kill()


def first_call(bench: Bench, server: Server, db: Path) -> None:
    resume = [bench.rollbook, "--db", db, "resume", "big", "-r", 10 * ROLLOUTS + 1, "-m", MODEL]
    server.stats("?reset")
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, resume)), stdout=quiet, stderr=quiet) as process:
        while not server.stats()["requests"]:
            if process.poll() is not None:
                raise SystemExit("resume ended without a call")
            time.sleep(0.01)
        waited = time.perf_counter() - start
    report("resume's first call", f"{waited:.2f} s", "2 s", waited < 2)
