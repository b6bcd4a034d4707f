"""The pipes to rollbook: one JSON object a line, each way. `worker.rs` has the other end."""

from __future__ import annotations

import asyncio
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from .values import Record, Refused, decode, encode

MAX_MESSAGE_BYTES = 64 << 20


class RollbookError(Exception):
    """rollbook could not do what it was asked. Uncaught, its failure becomes the episode's."""

    def __init__(self, failure: Record) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Channel:
    def __init__(self) -> None:
        """Takes over stdin and stdout, so that nothing a hook reads or writes can disturb them."""
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._lock = threading.Lock()
        self._output.write(b"rollbook worker ready\n")
        self._output.flush()

    def __iter__(self) -> Iterator[Record]:
        return map(decode, self._input)

    def send(self, call: int, event: str, body: bytes = b"null") -> None:
        if len(body) > MAX_MESSAGE_BYTES:
            raise Refused(f"it sent more than {MAX_MESSAGE_BYTES >> 20} MiB at once")
        with self._lock:
            self._output.write(
                b'{"call":%d,"event":"%b","body":%b}\n' % (call, event.encode(), body)
            )
            self._output.flush()


class Host:
    """Sends one call's callbacks to rollbook, the host process, from any thread."""

    def __init__(self, channel: Channel, call: int) -> None:
        self._channel, self._call = channel, call
        self._question_ids = itertools.count()
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Any]] | None = {}

    def ask(self, method: str, params: Any, then: Callable[[Any], Any] = lambda x: x) -> Any:
        """Gives `then(answer)`: as an awaitable in async code, and directly elsewhere."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return self._await(method, params, then)
        return then(self.wait(method, params))

    def wait(self, method: str, params: Any) -> Any:
        return self._post(method, params).result()

    def deliver(self, message: Record) -> None:
        with self._lock:
            future = (self._waiting or {}).pop(message.question_id, None)
        if future and "failure" in message:
            future.set_exception(RollbookError(message.failure))
        elif future:
            future.set_result(message.value)

    def close(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting or {}, None
        for future in waiting.values():
            future.set_exception(asyncio.CancelledError())

    async def _await(self, method: str, params: Any, then: Callable[[Any], Any]) -> Any:
        return then(await asyncio.wrap_future(self._post(method, params)))

    def _post(self, method: str, params: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._waiting is None:
                raise RuntimeError(f"`{method}` was used after the call that it was given to ended")
            question_id = next(self._question_ids)
            self._waiting[question_id] = future
        body = {"question_id": question_id, "question": {"method": method, "params": params}}
        self._channel.send(self._call, "asked", encode(body, f"what `{method}` was given"))
        return future
