"""The benchmarks' questions, and the model server's reply to each: GSM8K's, or made-up ones."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GSM8K_TASKS = 1319
# The model whose published solutions the server replies with.
MODEL = "175b_verification"
PEOPLE = ["Amara", "Bo", "Carmen", "Dmitri", "Eun-ji", "Farid", "Greta", "Hugo"]
GOODS = ["apples", "candles", "notebooks", "plates", "seedlings", "tickets"]


@dataclass
class Dataset:
    description: str
    questions: list[str]
    tasks_file: Path
    replies_file: Path


def prepare(gsm8k: Path | None, tasks: int, scratch: Path) -> Dataset:
    """Writes at most `tasks` rows and their replies into `scratch`."""
    if gsm8k:
        rows, replies = load(gsm8k, tasks)
        description = f"{len(rows)} rows of GSM8K, from {gsm8k}"
    else:
        rows, replies = generate(tasks)
        description = f"{len(rows)} made-up rows in GSM8K's shape; --gsm8k FOLDER reads real ones"
    tasks_file, replies_file = scratch / "tasks.jsonl", scratch / "replies.json"
    tasks_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    replies_file.write_text(json.dumps(replies))
    return Dataset(description, [row["question"] for row in rows], tasks_file, replies_file)


def load(folder: Path, tasks: int) -> tuple[list[dict[str, str]], dict[str, str]]:
    def read(name: str) -> list[Any]:
        try:
            return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]
        except OSError as error:
            raise SystemExit(f"cannot read GSM8K: {error}") from None

    replies = {row["question"]: row[MODEL]["solution"] for row in read("solutions.jsonl")}
    return read("test.jsonl")[:tasks], replies


def generate(tasks: int) -> tuple[list[dict[str, str]], dict[str, str]]:
    """Word problems about as long as GSM8K's. A little over half of the replies are right."""
    rng = random.Random(0)
    rows, replies = [], {}
    for number in range(1, tasks + 1):
        person, goods = rng.choice(PEOPLE), rng.choice(GOODS)
        boxes, each, price = rng.randint(3, 40), rng.randint(6, 48), rng.randint(2, 19)
        count, kept = boxes * each, rng.randint(1, 15)
        sold = count - kept
        question = (
            f"{person} runs stall {number} at the market, and receives {boxes} boxes with {each} "
            f"{goods} in each. After setting {kept} aside for a neighbour, {person} sells all the "
            f"rest for ${price} each. How many dollars does {person} take in by the end of the day?"
        )
        steps = (
            f"The boxes hold {boxes} * {each} = <<{boxes}*{each}={count}>>{count} {goods} in all.\n"
            f"After setting some aside, {person} has {count} - {kept} = "
            f"<<{count}-{kept}={sold}>>{sold} {goods} left to sell at the market.\n"
            f"The takings for the whole day are the number sold times the price, {sold} * ${price}."
        )
        rows.append({"question": question, "answer": f"{steps}\n#### {sold * price}"})
        mistake = 0 if rng.random() < 0.56 else price
        replies[question] = f"{steps}\nA: {sold * price + mistake}"
    return rows, replies
