#!/usr/bin/env python3
"""Runs rollbook, its peers and the baselines side by side, and prints medians and ratios.

It needs no outside data. If ROLLBOOK_SHARED names a folder, or there is a `shared` beside the
checkout, GSM8K and the peers' runner are taken from there. docs/performance.md has the method.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import dataset
import throughput
from frames import frames
from many_runs import many_runs
from measure import Bench
from million import million
from storage import size

ROOT = Path(__file__).resolve().parent.parent
PARTS = {
    "gsm8k": throughput.gsm8k,
    "sustained": throughput.sustained,
    "shell": throughput.shell,
    "wide": throughput.wide,
    "size": size,
    "long": throughput.long_episodes,
    "frames": frames,
    "million": million,
    "runs": many_runs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--binary", type=Path, help="a release build (default: make one)")
    parser.add_argument("--repeats", type=int, default=5, help="runs behind each median")
    parser.add_argument(
        "--peer-repeats", type=int, default=3, help="the same for peers; 0 for none"
    )
    parser.add_argument("--gsm8k", type=Path, help="a folder with test.jsonl and solutions.jsonl")
    parser.add_argument(
        "--tasks", type=int, default=dataset.GSM8K_TASKS, help="fewer rows, for a quick try"
    )
    args = parser.parse_args()
    if args.tasks < 2:
        parser.error("--tasks must be at least 2")
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = (args.binary or ROOT / "target/release/rollbook").resolve()
    shared = Path(os.environ.get("ROLLBOOK_SHARED", ROOT.parent / "shared")).resolve()
    gsm8k = args.gsm8k
    if not gsm8k and (shared / "data/gsm8k").is_dir():
        gsm8k = shared / "data/gsm8k"
    peers = None
    if not args.peer_repeats:
        print("Left out: verifiers and Inspect, as --peer-repeats is 0")
    elif not (shared / "tools/peers/run").exists():
        print("Left out: verifiers and Inspect, which need the runner in ROLLBOOK_SHARED")
    else:
        peers = shared / "tools/peers"

    with tempfile.TemporaryDirectory(prefix="rollbook-bench-") as folder:
        scratch = Path(folder)
        data = dataset.prepare(gsm8k, args.tasks, scratch)
        print(f"Binary: {binary}\nData: {data.description}", flush=True)
        baselines, source = scratch / "baselines", ROOT / "benches/baselines.rs"
        subprocess.run(["rustc", "-O", "--edition=2024", "-o", baselines, source], check=True)
        bench = Bench(binary, baselines, data, scratch, args.repeats, peers, args.peer_repeats)
        for part in args.parts or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
