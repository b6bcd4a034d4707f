"""The one function that rollbook calls."""

from __future__ import annotations

import asyncio
import functools
import itertools
import json
import logging
import os
import threading
from collections.abc import Coroutine, Iterator
from typing import Any

from rollbook_worker import serve
from rollbook_worker.channel import Host
from rollbook_worker.rows import BATCH_ROWS
from rollbook_worker.values import Record, decode

from .classic import Classic
from .episodes import RunByVerifiers
from .library import NOWHERE, merged
from .probe import probe
from .tasksets import RunByRollbook

# verifiers runs all episodes on one event loop, and environments block it as they please.
serve.STALL_SECONDS = int(threading.TIMEOUT_MAX)
# In place of verifiers' default host, here and in the tool servers that it starts.
os.environ.setdefault("PRIME_INFERENCE_URL", NOWHERE)
os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")

_streams: dict[str, Iterator[Any]] = {}
_running: set[asyncio.Future[Any]] = set()


def call(action: str, host: Host, spec: Record, **arguments: Any) -> Any:
    """Not async, so that an environment is loaded while no event loop runs."""
    if action == "probe":
        return probe(spec.id, spec.config)
    environment = _load(json.dumps(spec))
    if action == "rows":
        return _rows(environment, **arguments)
    if action == "close":
        return _close(environment)
    return _detached(getattr(environment, action)(host, **arguments))


@functools.cache
def _load(text: str) -> Any:
    spec = decode(text.encode())
    # Relative paths in its config mean on a resume what they meant at first.
    if os.path.isdir(spec.folder):
        os.chdir(spec.folder)
    spec.config = merged(spec.defaults, spec.config)
    environment: Any
    if spec.api == "classic":
        environment = Classic(spec)
    elif spec.player == "rollbook":
        environment = RunByRollbook(spec)
    else:
        environment = RunByVerifiers(spec)
    logging.getLogger("verifiers").setLevel(logging.WARNING)
    return environment


def _rows(environment: Any, stream: str, given: int) -> list[Any]:
    """Batches start small, because a task can be slow to make and few may be wanted."""
    if not given:
        _streams[stream] = iter(environment.rows())
    return list(itertools.islice(_streams[stream], min(max(given // 4, 1), BATCH_ROWS)))


async def _close(environment: Any) -> None:
    """Cancelled episodes may still be cleaning up, and need the environment for that."""
    await asyncio.gather(*_running, return_exceptions=True)
    await environment.close()


async def _detached(work: Coroutine[Any, Any, Any]) -> Any:
    """Ends as soon as it is cancelled, and leaves `work` to clean up in its own time."""
    task = asyncio.ensure_future(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()
