"""A v1 environment that verifiers runs itself, with every model call sent to rollbook."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import dataclasses
import functools
import shutil
import uuid
from typing import Any

from rollbook_worker.channel import Host
from rollbook_worker.values import Record, Refused

from . import judges
from .library import NOWHERE, find, loaders, loopback_http, module, v1, walk
from .tasksets import Taskset, scores, validated

STAGES = ("boot", "setup", "agent", "finalize", "scoring")


@dataclasses.dataclass
class EpisodeRun:
    host: Host
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    # rollbook's number for each of verifiers' traces that has been opened.
    rollouts: dict[str, int] = dataclasses.field(default_factory=dict)


# Both by the id of a trace that is running.
_episode_runs: dict[str, EpisodeRun] = {}
_clients: dict[str, Any] = {}


def env_config(identifier: str, table: Any) -> Any:
    taskset = {**table.get("taskset", {}), "id": identifier}
    return validated(loaders().resolve_env_config, {**table, "taskset": taskset}, "env")


def roles(config: Any) -> dict[str, Any]:
    return {name: value for name, value in config if isinstance(value, v1().AgentConfig)}


def is_runtime(config: Any) -> bool:
    owners = type(config).__mro__
    is_from_runtimes = any(it.__module__.startswith("verifiers.v1.runtimes") for it in owners)
    return is_from_runtimes and hasattr(config, "type")


def is_remote(runtime: Any) -> bool:
    return not v1("runtimes").runtime_is_local(runtime)


class RunByVerifiers(Taskset):
    def __init__(self, spec: Record) -> None:
        config = env_config(spec.id, spec.config)
        self._env = loaders().load_environment(config)
        super().__init__(self._env.taskset)
        self._spec, self._config = spec, config
        self._exits = contextlib.AsyncExitStack()
        self._serving: asyncio.Future[Any] | None = None
        _redirect_rollouts()

    def rows(self) -> Any:
        taskset, named = self._env.taskset, self._spec.config
        toolsets = taskset.toolsets(taskset.config) + taskset.task_type().toolsets(
            taskset.config.task
        )
        configs = [*walk(self._config, "env"), *walk([it.config for it in toolsets], "toolsets")]
        runtimes = [(key, config) for key, config in configs if is_runtime(config)]
        chosen = {find(named, f"{key[len('env.') :]}.type") for key, _ in runtimes}
        for key, runtime in runtimes:
            if is_remote(runtime) and runtime.type not in chosen:
                raise Refused(
                    f"`{key}` is the remote runtime `{runtime.type}`, which is used only if you "
                    f"name it; pass --{key}.type {runtime.type}, or another type"
                )
        for name, role in roles(self._config).items():
            if role.runtime.type in ("docker", "podman") and not shutil.which(role.runtime.type):
                raise Refused(
                    f"`{name}` runs in {role.runtime.type}, which is not installed; install it, "
                    f"or pass --env.{name}.runtime.type subprocess to run with no sandbox"
                )
        return super().rows()

    async def run_episode(self, host: Host, task: Record) -> Any:
        if self._serving is None:
            serving = self._exits.enter_async_context(self._env.serving())
            self._serving = asyncio.ensure_future(serving)
        await asyncio.shield(self._serving)

        run, own, traces = EpisodeRun(host), self.task(task), []
        judges.route_to(host)

        def note(trace: Any) -> None:
            _episode_runs[trace.id] = run
            traces.append(trace.id)

        try:
            episode = await self._env.run_episode(own, _context("unset"), on_trace=note)
        finally:
            for trace in traces:
                del _episode_runs[trace]
                _clients.pop(trace, None)
        return {
            "traces": [_outcome(trace, run, own) for trace in episode.traces],
            "error": _error(episode.errors),
        }

    async def close(self) -> None:
        await self._exits.aclose()


def _outcome(trace: Any, run: EpisodeRun, task: Any) -> dict[str, Any]:
    spans = {stage: getattr(trace.timing, stage) for stage in STAGES}
    error = None if trace.ok else _error(trace.errors) or {"type": "EnvError", "message": "not ok"}
    stop = trace.stop_condition
    if stop in ("setup_timeout", "finalize_timeout", "scoring_timeout"):
        error = error or {"type": "TimeoutError", "message": f"verifiers stopped it: {stop}"}
    data = trace.task.data
    return {
        "rollout": run.rollouts[trace.id],
        "trainable": trace.agent.trainable,
        "scores": scores(trace),
        "stop_condition": stop,
        "error": error,
        "info": trace.model_dump(mode="json", include={"info"})["info"],
        "seconds": {stage: span.duration for stage, span in spans.items() if span.end},
        "task": None if data == task.data else data.model_dump(mode="json", exclude_none=True),
    }


def _error(errors: list[Any]) -> Any:
    return errors[-1].model_dump(exclude_none=True) if errors else None


@functools.cache
def _redirect_rollouts() -> None:
    """Has every rollout of verifiers ask rollbook for a proxy endpoint before it opens."""
    rollouts = v1("rollout")
    rollout_type = getattr(rollouts, "Rollout", None) or rollouts.RolloutRun
    open_rollout, close_rollout = rollout_type.open, rollout_type.close

    async def open_(rollout: Any) -> Any:
        trace = rollout.trace
        if not (run := _episode_runs.get(trace.id)):
            raise Refused("it made an agent that fills none of its roles, and so has no model")
        endpoint = await run.host.ask("open", {"role": trace.agent.name, "execution": run.id})
        run.rollouts[trace.id] = endpoint.rollout
        # Copies share one pool of connections, which is slow to make.
        client = _clients[trace.id] = copy.copy(_client())
        client.base_url, client.api_key = endpoint.base_url, endpoint.secret
        context = _context(endpoint.model, trace.id)
        context = dataclasses.replace(context, sampling=rollout.ctx.sampling)
        rollout.ctx = rollout._session.ctx = context
        return await open_rollout(rollout)

    async def close(rollout: Any) -> Any:
        if run := _episode_runs.get(rollout.trace.id):
            judges.route_to(run.host, run.rollouts.get(rollout.trace.id))
        return await close_rollout(rollout)

    rollout_type.open, rollout_type.close = open_, close
    if _server_owns_clients():
        v1("interception.server").InterceptionServer._client = _client_of


def _server_owns_clients() -> bool:
    """From 0.3 a context holds a client's config, and before that the client itself."""
    return hasattr(v1("interception.server").InterceptionServer, "_client")


def _client_of(_server: Any, config: Any) -> Any:
    return _clients[config.api_key_var]


def _client_config(name: str) -> Any:
    configs = module("verifiers.v1.configs.client", "verifiers.v1.clients.config")
    return configs.EvalClientConfig(base_url=NOWHERE, api_key_var=name)


@functools.cache
def _client() -> Any:
    client = v1("clients").resolve_client(_client_config("ROLLBOOK_NO_KEY"))
    for name in {"client", "http"} & vars(client).keys():
        setattr(client, name, loopback_http())
    return client


def _context(model: str, trace: str = "ROLLBOOK_NO_KEY") -> Any:
    client = _client_config(trace) if _server_owns_clients() else _clients.get(trace, _client())
    return v1("clients").ModelContext(model=model, client=client)
