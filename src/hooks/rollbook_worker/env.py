"""The objects that an env in Python is given. rollbook's `env` module answers their callbacks."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import math
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from .channel import Host, RollbookError
from .loader import load
from .scope import Runtime, Trace
from .values import Record, Refused


class RoutedHost:
    """Routes a `Trace`'s or a `Runtime`'s callbacks to one of the episode's traces or runtimes."""

    def __init__(self, host: Host, to: str | int) -> None:
        self._host, self._to = host, to

    def ask(self, method: str, params: Any, then: Callable[[Any], Any] = lambda x: x) -> Any:
        return self._host.ask("via", [self._to, method, params], then)

    def wait(self, method: str, params: Any) -> Any:
        return self._host.wait("via", [self._to, method, params])


class EnvTrace(Trace):
    """A trace that the env can score."""

    def __init__(self, fields: Record, host: Host) -> None:
        super().__init__(fields, cast(Host, RoutedHost(host, fields.id)))
        self._scores: dict[str, Record] = {}

    def record_metric(self, name: str, value: float) -> None:
        self._record(name, value, None)

    def record_reward(self, name: str, value: float, weight: float = 1.0) -> None:
        self._record(name, value, float(weight))

    def _record(self, name: str, value: float, weight: float | None) -> None:
        if not math.isfinite(value * (1 if weight is None else weight)):
            raise ValueError(f"`{name}` is {value}, which is not a score")
        self._scores[name] = Record(name=str(name), value=float(value), weight=weight)
        self._fields["metrics" if weight is None else "rewards"][name] = float(value)

    def _refresh(self, fields: Record) -> None:
        fields["info"] = Record(fields.info, **self._fields.info)
        self._fields = fields
        for score in self._scores.values():
            self._record(**score)

    def _additions(self) -> Record:
        return Record(id=self.id, scores=list(self._scores.values()), info=self.info)


class Episode(list[EnvTrace]):
    """The traces by role, each role's in the order in which they were asked for."""

    @property
    def traces(self) -> list[EnvTrace]:
        return self

    @property
    def by_agent(self) -> Record:
        roles = dict.fromkeys(trace.agent for trace in self)
        return Record({role: [it for it in self if it.agent == role] for role in roles})

    @property
    def ok(self) -> bool:
        return all(trace.ok for trace in self)


class SharedRuntime(Runtime):
    """Lasts as long as its `async with`."""

    def __init__(self, host: Host, request: Record) -> None:
        super().__init__(cast(Host, RoutedHost(host, request.number)))
        self._env, self._request = host, request

    async def __aenter__(self) -> SharedRuntime:
        await self._env.ask("provision", self._request)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if not isinstance(error, asyncio.CancelledError):
            await self._env.ask("release", self._request.number)


class Interaction:
    """An agent that the env speaks to, for as long as its `async with`."""

    trace: EnvTrace

    def __init__(self, agents: Agents, request: Record) -> None:
        self._agents, self._request = agents, request

    async def __aenter__(self) -> Interaction:
        self.trace = self._agents._add_trace(await self._agents._host.ask("open", self._request))
        return self

    async def turn(self, message: Any = None) -> Record:
        """Gives `last_reply`, `messages` and `terminated`."""
        messages = [] if message is None else _messages(message)
        reply: Record = await self._agents._host.ask("turn", [self._id(), messages])
        self.trace._refresh(reply.pop("trace"))
        return reply

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if isinstance(error, asyncio.CancelledError):
            return
        failure = None if error is None else {"type": "EnvError", "message": repr(error)}
        failure = error.failure if isinstance(error, RollbookError) else failure
        self.trace._refresh(await self._agents._host.ask("close", [self._id(), failure]))

    def _id(self) -> Any:
        if not hasattr(self, "trace"):
            raise RuntimeError("open an interaction with `async with` before its first turn")
        return self.trace.id


class Agent:
    """A role. Its runs are numbered in the order of the calls, however late each is awaited."""

    def __init__(self, agents: Agents, role: str) -> None:
        self._agents, self._role, self._ordinals = agents, role, itertools.count()

    def run(self, task: Any, *, runtime: SharedRuntime | None = None) -> Awaitable[EnvTrace]:
        request = self._run_request(task, runtime, masked=False)
        return cast(
            Awaitable[EnvTrace], self._agents._host.ask("run", request, self._agents._add_trace)
        )

    def interaction(
        self, task: Any = None, *, runtime: SharedRuntime | None = None, mask_prompt: bool = False
    ) -> Interaction:
        return Interaction(self._agents, self._run_request(task, runtime, mask_prompt))

    def provision(self, task: Any = None) -> SharedRuntime:
        number = next(self._agents._runtimes)
        request = Record(role=self._role, task=self._agents._task_of(task), number=number)
        return SharedRuntime(self._agents._host, request)

    def _run_request(self, task: Any, runtime: SharedRuntime | None, masked: bool) -> Record:
        return Record(
            role=self._role,
            number=next(self._ordinals),
            task=self._agents._task_of(task),
            runtime=runtime and runtime._request.number,
            masked=masked,
        )


class Agents:
    """Each role is an attribute, and an item."""

    def __init__(self, host: Host, task: Record, roles: list[str]) -> None:
        self._host, self._task = host, task
        self._roles = {role: Agent(self, role) for role in roles}
        self._runtimes = itertools.count()
        self._traces = Episode()

    def __getitem__(self, role: str) -> Agent:
        return self.__getattr__(role)

    def __getattr__(self, role: str) -> Agent:
        if role not in self._roles:
            raise AttributeError(f"no role `{role}`; `env.roles` has: {', '.join(self._roles)}")
        return self._roles[role]

    def _add_trace(self, fields: Record) -> EnvTrace:
        self._traces.append(EnvTrace(fields, self._host))
        return self._traces[-1]

    def _task_of(self, task: Any) -> Record:
        task = self._task if task is None else task
        made = Record(task) if isinstance(task, Mapping) else Record(prompt=task)
        if isinstance(made.get("prompt"), (list, tuple)):
            made["prompt"] = _messages(made["prompt"])
        return made


async def enter(task: Record, runtime: Runtime, call: Any = None) -> Any:
    """Runs one stage of the env. The other stages are optional functions in `run`'s module."""
    host, run = runtime._host, load(*call.function)
    module_globals = vars(sys.modules[run.__module__])

    async def stage(name: str, subject: Any, options: Record) -> Any:
        function = module_globals.get(name)
        if function is None:
            return None
        named = inspect.signature(function).parameters
        options = Record({k: v for k, v in call.args.items() if k in named}, **options)
        value = function(task, subject, **options)
        return await value if inspect.isawaitable(value) else value

    if call.stage == "run":
        agents = Agents(host, task, call.roles)
        await stage("setup", agents, Record())
        await run(task=task, agents=agents, **call.args)
        return [trace._additions() for trace in agents._traces]
    episode = Episode(EnvTrace(fields, host) for fields in call.traces)
    if call.stage == "complete":
        verdict = await stage("complete", episode, Record())
        return None if verdict is None else bool(verdict)
    await stage("finalize", episode, call.score)
    return [trace._additions() for trace in episode]


def _messages(message: Any) -> list[Record]:
    """Takes text, a message, the parts of one message from the user, or a list of messages."""
    items = list(message) if isinstance(message, (list, tuple)) else [message]
    if items and not any(isinstance(item, Mapping) and "role" in item for item in items):
        items = [{"role": "user", "content": message if isinstance(message, str) else items}]
    return [Record(item, content=_content(item.get("content") or "")) for item in items]


def _content(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, Mapping):
        raise Refused(f"a message holds text and images, not a `{type(part).__name__}`")
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "image", "url": image if isinstance(image, str) else image["url"]}
    return part
