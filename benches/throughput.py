"""The cost of running episodes, beside the peers' and beside doing the bare work."""

from __future__ import annotations

import json
import os
from functools import partial
from pathlib import Path

from dataset import MODEL
from measure import Bench, Cost, Server, median, report, timed

PEERS = ["verifiers-0.1.14", "verifiers-0.2.2.dev60", "verifiers-0.4.0", "inspect-0.3.298"]
# The program with which each scores a run again, if it can.
REPLAYS = {PEERS[1]: "replay", PEERS[2]: "vf-replay", PEERS[3]: "inspect"}
CONCURRENCY = 64


def peer(
    bench: Bench, name: str, server: Server, model: str, tasks: int, out: Path, rollouts: int = 1
) -> Cost:
    """At its fastest: verifiers with an in-process harness, and both with no display."""
    assert bench.peers
    env = {**os.environ, "GSM8K_FILE": str(bench.data.tasks_file)}
    arguments = [name, server.url, model, tasks, rollouts, CONCURRENCY, out]
    return timed([bench.peers / "run", *arguments], env)


def peer_setting(bench: Bench, name: str) -> tuple[Path, dict[str, str]]:
    """A peer's programs, and the environment that its runner gives it: empty, with uploads off."""
    assert bench.peers
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    home = Path(os.environ.get("PEERS_HOME", cache / "rollbook-peers"))
    tools, programs = bench.peers, home / name / "bin"
    env = {
        "PATH": f"{programs}:/usr/bin:/bin",
        "HOME": str(home / "home"),
        "PYTHONPATH": str(tools),
        "PYTHONDONTWRITEBYTECODE": "1",
        "GSM8K_FILE": str(bench.data.tasks_file),
        "LOCAL_API_KEY": "dummy",
        "LOCAL_BASE_URL": "http://127.0.0.1:9/v1",
        "PRIME_RUNS_MODE": "disabled",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
    }
    return programs, env


def peer_replay(bench: Bench, name: str, out: Path) -> Cost:
    programs, env = peer_setting(bench, name)
    program = programs / REPLAYS[name]
    if name.startswith("verifiers"):
        return timed([program, out, "--no-rich", "-o", bench.fresh("replayed")], env)
    flags = ["--action", "overwrite", "--overwrite", "--display", "none"]
    return timed(["env", "-C", bench.peers, program, "score", *out.glob("*.eval"), *flags], env)


def gsm8k(bench: Bench) -> None:
    print(f"GSM8K, {bench.tasks} episodes, concurrency {CONCURRENCY}, and their replay")
    with bench.server() as server:

        def ours(*flags: object) -> Cost:
            return bench.eval(server, bench.fresh("gsm8k.db"), "-c", CONCURRENCY, *flags)

        def theirs(name: str, tasks: int, kept: list[Path]) -> Cost:
            kept.append(bench.fresh("out"))
            return peer(bench, name, server, MODEL, tasks, kept[-1])

        def show(name: str, whole: Cost, start: Cost) -> None:
            each = 1000 * (whole.cpu - start.cpu) / (bench.tasks - 1)
            report(name, whole, f"start-up {start.cpu:.2f} CPU s, then {each:.3f} ms an episode")

        ours()  # Warms the server up.
        own = median(bench.repeats, ours)
        show("rollbook", own, median(bench.repeats, partial(ours, "-n", 1)))
        db = bench.fresh("replayed.db")
        bench.eval(server, db)
        replay = median(bench.repeats, lambda: timed([bench.rollbook, "replay", "--db", db]))
        report("rollbook replay", replay)
        if not bench.peers:
            return
        evals, reevals = [], []
        for name in PEERS:
            kept: list[Path] = []
            start = median(bench.peer_repeats, partial(theirs, name, 1, kept))
            evals.append(median(bench.peer_repeats, partial(theirs, name, bench.tasks, kept)))
            show(name, evals[-1], start)
            if name in REPLAYS:
                reevals.append(
                    median(bench.peer_repeats, partial(peer_replay, bench, name, kept[-1]))
                )
                report(f"{name} replay", reevals[-1])
    fastest = min(evals, key=lambda cost: cost.cpu)
    less, smaller = fastest.cpu / own.cpu, fastest.megabytes / own.megabytes
    report("CPU against the fastest peer", f"{less:.0f}x less", "100x", less >= 100)
    report("memory against it", f"{smaller:.1f}x less", "8x", smaller >= 8)
    less = min(cost.cpu for cost in reevals) / replay.cpu
    report("replay CPU against the fastest peer", f"{less:.0f}x less", "50x", less >= 50)


def sustained(bench: Bench) -> None:
    rollouts = 76
    episodes = bench.tasks * rollouts
    print(f"Sustained, {episodes} episodes")
    messages = ([{"role": "user", "content": question}] for question in bench.data.questions)
    bodies = bench.scratch / "bodies.jsonl"
    bodies.write_text("\n".join(json.dumps({"model": MODEL, "messages": m}) for m in messages))
    repeats = min(bench.repeats, 3)
    with bench.server() as server:
        client = [bench.baselines, "http", server.port, bodies, episodes, CONCURRENCY]
        bare = median(repeats, lambda: timed(client))
        flags = ("-r", rollouts, "-c", CONCURRENCY)
        own = median(repeats, lambda: bench.eval(server, bench.fresh("sustained.db"), *flags))
    report("bare HTTP client", bare, f"{episodes / bare.wall:.0f} a second")
    report("rollbook", own, f"{episodes / own.wall:.0f} a second")
    ratio = bare.wall / own.wall
    report("throughput against it", f"{ratio:.2f}x", "0.7x", ratio >= 0.7)


def shell(bench: Bench) -> None:
    print("100 episodes of 10 bash calls, subprocess runtime")
    agent = ["--env.agent.harness.id=bash", "--env.agent.runtime.type=subprocess"]
    with bench.server() as server:

        def ours() -> Cost:
            flags = ["-n", 100, "-c", CONCURRENCY, *agent]
            return bench.eval(server, bench.fresh("shell.db"), *flags, model="tools-10")

        def theirs(name: str) -> Cost:
            return peer(bench, name, server, "tools-10", 100, bench.fresh("out"))

        own = median(bench.repeats, ours)
        peers = {
            name: median(bench.peer_repeats, partial(theirs, name)) for name in PEERS if bench.peers
        }
    bare = median(bench.repeats, lambda: timed([bench.baselines, "spawn", 1000, CONCURRENCY]))
    for name, cost in {"rollbook": own, "just the commands": bare, **peers}.items():
        report(name, cost)
    ratio = own.cpu / bare.cpu
    report("CPU against just the commands", f"{ratio:.2f}x", "1.5x", ratio <= 1.5)
    if peers:
        less = min(cost.cpu for cost in peers.values()) / own.cpu
        report("CPU against the fastest peer", f"{less:.1f}x less", "5x", less >= 5)


def wide(bench: Bench) -> None:
    print("10,000 episodes at once, 2 s latency, starting from a limit of 1,024 open files")
    with bench.server(latency_ms=2000) as server:

        def ours() -> Cost:
            limited = ["bash", "-c", 'ulimit -Sn 1024; exec "$@"', "-", bench.rollbook]
            target = ["--db", bench.fresh("wide.db"), "--base-url", server.url, "-m", MODEL]
            return timed([*limited, "eval", bench.taskset(), *target, "-n1250", "-r8", "-c10000"])

        own = median(min(bench.repeats, 3), ours)
        report("rollbook", own, f"{server.stats()['peakInFlight']} calls in flight at the peak")
    report("time against the latency", f"{own.wall / 2:.2f}x", "2.5x", own.wall <= 5)
    report("memory", f"{own.megabytes:.0f} MB", "400 MB", own.megabytes < 400)


def long_episodes(bench: Bench) -> None:
    print("One long episode of bash calls, and a Python reward")
    agent = ["--env.agent.harness.id=bash", "--env.agent.runtime.type=subprocess", "-n", 1]
    with bench.server() as server:
        stored: dict[int, int] = {}
        for turns in (1, 100, 1000):
            db = bench.fresh("long.db")
            cost = bench.eval(server, db, *agent, model=f"tools-{turns - 1}")
            stored[turns] = db.stat().st_size - stored.get(1, 0)
            if turns > 1:
                report(f"{turns} turns", cost, f"{stored[turns]} bytes more than one turn")

        hook = bench.scratch / "hook.py"
        hook.write_text("def length(task, trace):\n    return len(trace.last_reply)\n")

        def ours(*flags: object) -> Cost:
            return bench.eval(server, bench.fresh("hook.db"), "-r", 4, *flags)

        plain = median(bench.repeats, ours)
        reward = f"--env.taskset.task.rewards.length.fn={hook}:length"
        hooked = median(bench.repeats, partial(ours, reward))
    added = 1000 * (hooked.cpu - plain.cpu) / (4 * bench.tasks)
    report("CPU that a Python reward adds", f"{added:.2f} ms an episode", "1 ms", added < 1)
