"""Sends an environment's judges through rollbook, in place of the hosts that they name."""

from __future__ import annotations

import functools
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from rollbook_worker.channel import Host

from .library import NOWHERE, module, v1

NO_JUDGE = "name the model that judges with --env.taskset.bridge.judge.model"

_ask: ContextVar[Callable[[str | None], Awaitable[str]]] = ContextVar("ask")


def route_to(host: Host, rollout: int | None = None) -> None:
    """Judges' calls from this asyncio task, and those that it starts, now go to `host`."""
    _ask.set(lambda prompt: host.ask("judge", {"rollout": rollout, "prompt": prompt}))


def client(_config: Any = None) -> Any:
    """An OpenAI client that opens no connection."""
    httpx = module("httpx")
    http = httpx.AsyncClient(transport=httpx.MockTransport(_respond), trust_env=False)
    return module("openai").AsyncOpenAI(
        base_url=NOWHERE, api_key="none", max_retries=0, http_client=http
    )


@functools.cache
def redirect_v1() -> None:
    for user in (v1("judge"), module("verifiers.v1.judges.decision")):
        if user:
            user.build_async_openai = client


async def _respond(request: Any) -> Any:
    body = json.loads(request.content or "{}")
    is_chat = request.url.path == "/v1/chat/completions"
    reply = {"role": "assistant", "content": await _ask.get()(_prompt(body) if is_chat else None)}
    completion = {"id": "judge", "object": "chat.completion", "created": 0, "model": body["model"]}
    choices = [{"index": 0, "message": reply, "finish_reason": "stop"}]
    return module("httpx").Response(200, json={**completion, "choices": choices})


def _prompt(body: Any) -> str | None:
    """None if it is more than text. rollbook refuses that, where no environment can catch it."""
    contents = [message.get("content") or "" for message in body["messages"]]
    parts = [p for it in contents for p in ([{"text": it}] if isinstance(it, str) else it)]
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        parts.append({"text": f"Reply with JSON alone, of this schema: {json.dumps(schema)}"})
    is_text = "tools" not in body and all("text" in part for part in parts)
    return "\n\n".join(part["text"] for part in parts) if is_text else None
