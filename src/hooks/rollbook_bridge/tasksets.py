"""A v1 taskset: its config, its tasks as rows, and its scores for a trace of rollbook's."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any

from rollbook_worker.channel import Host
from rollbook_worker.values import Record, Refused

from . import judges
from .library import loaders, merged, overrides, v1

# Marks a row from which the task cannot be built again, so that it has to be loaded again.
LOADED = "_loaded"
RUNTIME_STEPS = ("setup", "finalize", "runtime_env", "score")


def validated(check: Callable[[Any], Any], tree: Any, key: str) -> Any:
    """`check(tree)`, where `tree` is the table at `key`."""
    tree = merged(None, tree)
    while True:
        try:
            return check(merged(None, tree))
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            problems = error.errors()
        if not any(_coerce(tree, problem) for problem in problems):
            place = ".".join(map(str, [key, *problems[0]["loc"]]))
            raise Refused(f"verifiers refuses `{place}`: {problems[0]['msg']}")


def _coerce(tree: Any, problem: Any) -> bool:
    """A flag has no quotes or brackets, so a number serves as text, and one item as a list."""
    try:
        *parents, name = problem["loc"]
        table = functools.reduce(lambda table, name: table[name], parents, tree)
        value = table[name]
    except (LookupError, TypeError, ValueError):
        return False
    if problem["type"] in ("string_type", "path_type") and isinstance(value, (int, float)):
        table[name] = json.dumps(value)
    elif problem["type"] in ("list_type", "tuple_type") and not isinstance(value, list):
        table[name] = [value]
    return table[name] is not value


def taskset_config(identifier: str, table: Any) -> Any:
    check = loaders().taskset_config_type(identifier).model_validate
    return validated(check, {**(table or {}), "id": identifier}, "env.taskset")


def scores(trace: Any) -> list[dict[str, Any]]:
    """A reward has a weight, and a metric has none. None is verifiers' word for not scored."""
    metrics = [{"name": name, "value": it} for name, it in trace.metrics.items() if it is not None]
    rewards = [
        {"name": name, "value": it.score, "weight": it.weight}
        for name, it in trace.rewards.items()
        if it is not None
    ]
    for metric in metrics:
        # verifiers has a set of names for each kind, and rollbook one for both.
        if metric["name"] in trace.rewards:
            metric["name"] = f"metric/{metric['name']}"
    return metrics + rewards


class Taskset:
    def __init__(self, taskset: Any) -> None:
        judges.redirect_v1()
        self._taskset = taskset
        self._loaded: list[Any] = []
        self._unloaded: Iterator[Any] | None = None

    def rows(self) -> Iterator[dict[str, Any]]:
        for position, task in enumerate(self._taskset):
            self.check(task)
            row = _row(task)
            yield row if self._is_rebuilt(task, row, position) else {**row, LOADED: True}

    def check(self, task: Any) -> None:
        """Refuses a task that cannot be run as verifiers would run it."""

    def task(self, given: Record) -> Any:
        """The environment's own object for a task of rollbook's."""
        row = {name: value for name, value in given.row.items() if name != LOADED}
        task = self._reload(row, given.idx) if LOADED in given.row else self._build(row, given.idx)
        if given.system_prompt != (task.data.system_prompt or None):
            return task.with_system_prompt(given.system_prompt)
        return task

    def _build(self, row: Any, idx: int) -> Any:
        task_type = self._taskset.task_type()
        data = task_type.data_type().model_validate({**merged(None, row), "idx": idx})
        return task_type(data, self._taskset.config.task)

    def _is_rebuilt(self, task: Any, row: Any, idx: int) -> bool:
        try:
            rebuilt = self._build(row, idx)
            if task.data.idx is None:
                rebuilt.data = rebuilt.data.model_copy(update={"idx": None})
            return type(rebuilt) is type(task) and vars(rebuilt) == vars(task)
        except Exception:
            return False

    def _reload(self, row: Any, idx: int) -> Any:
        self._unloaded = self._unloaded or iter(self._taskset)
        while len(self._loaded) <= idx and (task := next(self._unloaded, None)):
            self._loaded.append(task)
        if len(self._loaded) <= idx or _row(self._loaded[idx]) != row:
            raise Refused(
                f"task {idx} holds more than its data, so it has to be loaded again, but the "
                "taskset now gives another; restore its data, or start a new run"
            )
        return self._loaded[idx]


def _row(task: Any) -> dict[str, Any]:
    """Without `idx` or verifiers' own defaults, so that a task's key outlasts a release."""
    data, base = task.data, v1().TaskData.model_fields
    row: dict[str, Any] = data.model_dump(mode="json", exclude_none=True)
    for name, field in type(data).model_fields.items():
        value = getattr(data, name)
        if name == "idx" or name in base and value == _default(field) == _default(base[name]):
            row.pop(name, None)
        elif value is None and field.default is not None:
            row[name] = None
    return row


def _default(field: Any) -> Any:
    return field.get_default(call_default_factory=True)


class RunByRollbook(Taskset):
    """rollbook runs the episodes, so only loading and scoring happen here."""

    def __init__(self, spec: Record) -> None:
        config = taskset_config(spec.id, spec.config.get("taskset"))
        super().__init__(loaders().load_taskset(config))
        self._checked: set[type] = set()

    def check(self, task: Any) -> None:
        """The probe saw only the declared class, and no grader that a config plugs in."""
        if type(task) in self._checked:
            return
        self._checked.add(type(task))
        graders = [judge.score for judge in task.plugged_judges()]
        graders += task.hooks("metric") + task.hooks("reward") if hasattr(task, "hooks") else []
        need = needs_verifiers(type(task))
        if not need and any(map(_takes_runtime, graders)):
            need = "graders that use the runtime"
        if need:
            raise Refused(f"its tasks have {need}; pass --env.taskset.bridge.player verifiers")

    async def score(self, host: Host, task: Record, trace: Record) -> Any:
        judges.route_to(host)
        own = self.task(task)
        converted = _trace(own, trace)
        await own.score(converted)
        return scores(converted)


def _trace(task: Any, trace: Record) -> Any:
    records = v1("trace")
    converted = records.Trace(
        id=trace.id,
        task=records.TraceTask(type=type(task).__name__, data=task.data),
        agent=records.AgentInfo(config=v1().AgentConfig(model=trace.model), name=trace.agent),
        state=v1("state").state_cls(type(task))(),
        nodes=[{**node, "message": _message(node.message)} for node in trace.nodes],
        calls=[_call(call) for call in trace.calls],
        tools=trace.tools,
        stop_condition=trace.stop_condition,
        is_completed=True,
    )
    converted.timing.agent.start = converted.timing.start = trace.started_at
    converted.timing.agent.end = trace.started_at + trace.seconds
    return converted


def _message(message: Record) -> dict[str, Any]:
    def part(it: Record) -> Any:
        return {"type": "image_url", "image_url": {"url": it.url}} if "url" in it else it

    content = message.content
    converted = {
        **message,
        "content": content if isinstance(content, str) else [*map(part, content)],
    }
    if reasoning := converted.pop("reasoning", None):
        converted["reasoning_content"] = reasoning
    return converted


def _call(call: Record) -> dict[str, Any]:
    usage, cached = call.usage, call.usage.cached_tokens
    counts = {
        "prompt_tokens": (usage.input_tokens or 0) - (cached or 0),
        "completion_tokens": usage.output_tokens,
        "cached_input_tokens": cached,
        "reasoning_tokens": usage.reasoning_tokens,
        "cost": usage.cost,
    }
    is_known = call.finish_reason in ("stop", "length", "tool_calls")
    return {
        "node": call.node,
        "model": call.model,
        "finish_reason": call.finish_reason if is_known else None,
        "usage": None if None in (usage.input_tokens, usage.output_tokens) else counts,
    }


def marked_methods(task_type: Any, kind: str) -> list[Any]:
    """The methods that are marked `@vf.KIND`."""
    members = (member for owner in task_type.__mro__ for member in vars(owner).values())
    return [member for member in members if callable(member) and hasattr(member, kind)]


def uses_runtime(task_type: Any) -> bool:
    """Whether such a task does anything where the agent runs."""
    return (
        task_type.NEEDS_CONTAINER
        or any(overrides(task_type, v1().Task, name) for name in RUNTIME_STEPS)
        or any(
            map(
                _takes_runtime,
                marked_methods(task_type, "reward") + marked_methods(task_type, "metric"),
            )
        )
    )


def needs_verifiers(task_type: Any) -> str | None:
    """What such a task has that only verifiers' own rollout can honour."""
    if uses_runtime(task_type):
        return "steps or graders that use the runtime"
    if overrides(task_type, v1().Task, "toolsets"):
        return "toolsets"
    if marked_methods(task_type, "stop") or marked_methods(task_type, "intercept"):
        return "hooks that stop or rewrite calls"
    return None


def _takes_runtime(grader: Any) -> bool:
    return "runtime" in inspect.signature(grader).parameters
