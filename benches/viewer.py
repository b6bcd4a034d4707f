"""Times every page of the viewer on large runs, and on a long trace.

Usage: python3 benches/viewer.py target/release/rollbook [EPISODES] [FOLDER]

EPISODES is a million by default. They are made by `eval` with a simulated model, in two shapes:
1,319 tasks with many rollouts, and many tasks with 4. Each file also has a run of the same tasks
with one rollout, to compare with. With FOLDER, the files are kept there and used again.

Each page gets a new server, so `first` is measured with an empty cache. Exits with 1 if a page
is over its budget.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from dataset import GSM8K_TASKS

BUDGET_MS = 300
BUDGET_KB = 300
MESSAGES = 5000
REPEATS = 3
GROUP = "field=level&value=3"
LISTS = [
    "",
    "page=999999",
    "outcome=flaky",
    "min_reward=0&max_reward=0",
    "sort=lowest",
    GROUP,
    f"by=level&{GROUP}&outcome=failed",
    "sort=tokens",
    "stop=agent_completed",
    "score=correct&sort=lowest",
    "q=%2B+96",
    "scoring=2",
    "scoring=1",
]


def long_episode() -> dict[str, Any]:
    """One trace in which an agent calls a tool again and again."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Tidy the logs."}]
    while len(messages) < MESSAGES:
        name = f"call-{len(messages)}"
        call = {"id": name, "name": "bash", "arguments": json.dumps({"command": f"cat {name}"})}
        messages.append({"role": "assistant", "content": "Next, **this**.", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "content": "a line of output\n" * 30, "tool_call_id": name}
        )
    nodes = [
        {"parent": at - 1 if at else None, "sampled": "tool_calls" in message, "message": message}
        for at, message in enumerate(messages[:MESSAGES])
    ]
    task = {"type": "Task", "data": {"idx": 0, "prompt": "Tidy the logs."}}
    trace = {"id": "trace", "task": task, "ok": True, "is_completed": True, "nodes": nodes}
    return {"id": "long", "ok": True, "task": task, "traces": [trace]}


def fill(rollbook: list[str], folder: Path, tasks: int, rollouts: int) -> None:
    """Makes runs `a`, with two scorings, and `b`, and imports the long trace."""
    data, trace = folder / "sums.jsonl", folder / "traces.jsonl"
    rows = (
        {"question": f"What is {n} + {n % 97}?", "answer": n + n % 97, "level": n % 5}
        for n in range(tasks)
    )
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    trace.write_text(json.dumps(long_episode()) + "\n")
    evaluate = ["eval", str(data), "-c", "4096", "--name"]
    for command in (
        [*evaluate, "a", "-m", "sim/demo", "-r", str(rollouts)],
        ["replay", "a"],
        [*evaluate, "b", "-m", "sim/weak"],
        ["import", str(trace), "--name", "long"],
    ):
        subprocess.run([*rollbook, *command], check=True, stdout=subprocess.DEVNULL)
    start = time.perf_counter()
    subprocess.run([*rollbook, "search", "96"], check=True, stdout=subprocess.DEVNULL)
    print(f"The file's first search, which builds its index: {time.perf_counter() - start:.1f} s")


@contextmanager
def served(rollbook: list[str]) -> Iterator[HTTPConnection]:
    """A connection to a new server."""
    command = [*rollbook, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield HTTPConnection(server.stdout.readline().decode().strip().removeprefix("http://"))
        finally:
            server.terminate()


def fetch(connection: HTTPConnection, path: str) -> tuple[float, bytes]:
    """The milliseconds that a page took, and the page."""
    start = time.perf_counter()
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        sys.exit(f"{path} answered {response.status}")
    return 1000 * (time.perf_counter() - start), body


def measure(rollbook: list[str]) -> bool:
    """Prints a row for each page, and says whether all were within budget."""
    failed = f"/api/runs/a/episodes?{GROUP}&outcome=failed"
    with served(rollbook) as connection:
        episode = json.loads(fetch(connection, failed)[1])["episodes"][0]["episode_id"]
    pages = [
        "/",
        *(f"/runs/a?{query}" for query in LISTS),
        failed,
        f"/episodes/{episode}?outcome=failed",
        f"/episodes/{episode}?outcome=failed&{GROUP}",
        "/compare?a=a&b=b",
        f"/compare?a=a&b=b&by=level&{GROUP}",
        "/sql?q=SELECT+*+FROM+episodes",
        "/search?q=96",
        "/episodes/long",
        f"/episodes/long?at={MESSAGES - 1}",
    ]
    print(f"{'first ms':>8} {'again ms':>8} {'KB':>5}  {'':4}  page")
    all_are_within = True
    for path in pages:
        with served(rollbook) as connection:
            first, body = fetch(connection, path)
            again = statistics.median(fetch(connection, path)[0] for _ in range(REPEATS))
        is_within = max(first, again) <= BUDGET_MS and len(body) <= 1000 * BUDGET_KB
        all_are_within &= is_within
        mark = "" if is_within else "OVER"
        print(f"{first:8.0f} {again:8.0f} {len(body) / 1000:5.0f}  {mark:4}  {path}", flush=True)
    return all_are_within


def main() -> int:
    """Runs the benchmark on a file of each shape."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    episodes = int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000
    all_are_within = True
    for tasks in (GSM8K_TASKS, episodes // 4):
        rollouts = -(-episodes // tasks)
        print(f"\n{tasks:,} tasks with {rollouts:,} rollouts each", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            db = Path(sys.argv[3] if len(sys.argv) > 3 else scratch, f"{tasks}x{rollouts}.db")
            rollbook = [sys.argv[1], "--db", str(db)]
            if not db.exists():
                db.parent.mkdir(parents=True, exist_ok=True)
                fill(rollbook, Path(scratch), tasks, rollouts)
            all_are_within &= measure(rollbook)
    return 0 if all_are_within else 1


if __name__ == "__main__":
    sys.exit(main())
