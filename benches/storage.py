"""How much room a run takes on the disk."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from dataset import MODEL
from measure import Bench, Server, report, timed

MEGABYTE = 1_000_000


def size(bench: Bench) -> None:
    print("Room on the disk")
    with bench.server() as server:
        short_episodes(bench, server)
        long_prompts(bench, server)
        system_prompt(bench, server)
        held_reader(bench, server)


def within(what: str, file: Path, limit: float) -> None:
    megabytes = file.stat().st_size / MEGABYTE
    report(what, f"{megabytes:.1f} MB", f"{limit} MB", megabytes < limit)


def short_episodes(bench: Bench, server: Server) -> None:
    db = bench.fresh("size.db")
    bench.eval(server, db, "-r", 8)
    each = db.stat().st_size / (8 * bench.tasks)
    report("bytes an episode at -r 8, indexes included", f"{each:.0f}", "1,600", each < 1600)


def long_prompts(bench: Bench, server: Server) -> None:
    questions = bench.data.questions[:1000]
    length = 5 * MEGABYTE // len(questions)
    rows, db = bench.fresh("long.jsonl"), bench.fresh("long.db")
    with rows.open("w") as file:
        for number, question in enumerate(questions):
            passage = (f"Line of passage {number}.\n" * length)[: length - len(question)]
            print(json.dumps({"question": passage + question, "answer": 1}), file=file)
    for _ in range(3):
        timed([bench.rollbook, "eval", rows, "--db", db, "--base-url", server.url, "-m", MODEL])
    within("5 MB of long prompts, in three runs", db, 11)


def system_prompt(bench: Bench, server: Server) -> None:
    prompt, db = bench.fresh("system.txt"), bench.fresh("system.db")
    prompt.write_text("Check each of your steps before you go on to it.\n" * 410)
    bench.eval(server, db, "-n", 1000, "--env.taskset.system-prompt", prompt)
    within("a 20 kB system prompt, in 1,000 tasks", db, 3)


def held_reader(bench: Bench, server: Server) -> None:
    db = bench.fresh("held.db")
    bench.eval(server, db, "-n", 1)
    with closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM runs").fetchall()
        bench.eval(server, db, "-n", 1250, "-r", 16)
        within("WAL behind a reader, after 20,000 episodes", Path(f"{db}-wal"), 338)
