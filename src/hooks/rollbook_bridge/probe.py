"""Works out what an environment is, who can run it, and which config keys are its own."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from rollbook_worker.values import Refused

from . import classic, judges
from .episodes import env_config, is_remote, roles
from .library import (
    find,
    is_installed,
    is_shipped,
    loaders,
    merged,
    module,
    module_name,
    nest,
    overrides,
    v1,
    walk,
)
from .tasksets import marked_methods, needs_verifiers, taskset_config, uses_runtime

# Of each table, the keys that rollbook reads even when verifiers runs the episodes.
TASKSET_KEYS = {"id", "system_prompt"}
ENV_KEYS = {"taskset", "timeout", "retries"}
ROLE_KEYS = {"model", "client", "sampling"}
OWN_RUNTIMES = {"subprocess", "bubblewrap", "docker", "podman"}


def probe(identifier: str, env: Any) -> Any:
    """`env` is the user's table of that name. None if no such environment is installed."""
    if importlib.util.find_spec("verifiers") is None:
        return None
    if not (is_shipped("tasksets", identifier) or is_installed(identifier)):
        return None
    name = module_name(identifier)
    try:
        found = module(f"verifiers.v1.tasksets.{name}", name)
    except ImportError as error:
        raise Refused(f"{sys.executable} cannot import it: {error}") from None
    if loaders() and _exports(found, v1().Taskset):
        return _v1(identifier, env)
    if not hasattr(found, "load_environment"):
        raise Refused(
            f"{found.__name__} is installed, but it exports no `Taskset` in `__all__`, and has no "
            "`load_environment`"
        )
    if not module("verifiers.envs"):
        raise Refused(
            f"it is a classic environment, which the verifiers of {sys.executable} no longer "
            "runs; install verifiers 0.2 or 0.1, or name another Python with --python PATH"
        )
    bridge = {"api": "classic", "player": "verifiers", "keys": classic.KEYS, "roles": ["agent"]}
    return {"bridge": bridge}


def _exports(found: Any, base: type) -> bool:
    members = (getattr(found, name, None) for name in getattr(found, "__all__", ()))
    return any(isinstance(it, type) and issubclass(it, base) and it is not base for it in members)


def _v1(identifier: str, env: Any) -> Any:
    taskset_type = loaders().taskset_class(identifier)
    reason, player = (
        _why_verifiers_must_run(identifier, taskset_type, env),
        find(env, "taskset.bridge.player"),
    )
    if reason and player == "rollbook":
        raise Refused(f"only verifiers can run it, because {reason}")
    is_run_by_verifiers = reason or player == "verifiers"
    findings, config = (
        _run_by_verifiers(identifier, env)
        if is_run_by_verifiers
        else _run_by_rollbook(identifier, env)
    )
    findings["bridge"].update(api="v1", infinite=taskset_type.INFINITE)
    if reason:
        findings["notices"].insert(0, f"verifiers runs this environment, because {reason}")
    for key, part in walk(config, "env" if is_run_by_verifiers else "env.taskset"):
        if getattr(part, "id", None) == "decision" and isinstance(part, v1().JudgeConfig):
            raise Refused(f"`{key}` is a `decision` judge, which only Prime's own service runs")
        if isinstance(part, v1().JudgeConfig) and not find(env, "taskset.bridge.judge"):
            raise Refused(f"`{key}` is a judge; {judges.NO_JUDGE}")
    return findings


def _why_verifiers_must_run(identifier: str, taskset_type: Any, env: Any) -> str | None:
    """Why rollbook cannot run the taskset itself."""
    found, vf = loaders().import_taskset(identifier), v1()
    if _exports(found, vf.Env) and not env.get("id"):
        return "it has its own env"
    if _exports(found, vf.Harness):
        return "it has its own harness"
    if overrides(taskset_type, vf.Taskset, "toolsets"):
        return "it has toolsets"
    if need := needs_verifiers(taskset_type.task_type()):
        return f"its tasks have {need}"
    task_config = loaders().taskset_config_type(identifier).model_fields["task"].default
    if getattr(task_config, "stops", None):
        return "its tasks have hooks that stop calls"
    if (name := env.get("id")) and not is_shipped("envs", str(name)) and is_installed(str(name)):
        return f"the env `{name}` is a verifiers plugin"
    for role in env.values():
        name = str(find(role, "harness.id") or "")
        if name and not is_shipped("harnesses", name) and is_installed(name):
            if _exports(module(module_name(name)), vf.Harness):
                return f"the harness `{name}` is a verifiers plugin"
        if (name := find(role, "runtime.type")) and name not in OWN_RUNTIMES:
            return f"rollbook has no runtime `{name}`"
    return None


def _run_by_rollbook(identifier: str, env: Any) -> tuple[Any, Any]:
    config_type = loaders().taskset_config_type(identifier)
    task_type = loaders().task_type(identifier)
    keys = _keys("taskset", config_type, TASKSET_KEYS | {"task"})
    task_config = config_type.model_fields["task"].annotation
    keys += _keys("taskset.task", task_config, set(v1().TaskConfig.model_fields))
    # A table that names one of the task's own graders changes it. Any other adds one of rollbook's.
    for kind in ("reward", "metric"):
        keys += [f"taskset.task.{kind}s.{it.__name__}" for it in marked_methods(task_type, kind)]
    # As in verifiers, the user's judges replace the taskset's.
    has_judges = find(env, "taskset.task.judges") is not None
    defaults = nest("taskset.task.judges", []) if has_judges else {}
    config = taskset_config(identifier, merged(defaults, _pick(env, keys)).get("taskset"))
    bridge = {"player": "rollbook", "keys": keys, "defaults": defaults}
    return {"bridge": bridge, "notices": []}, config


def _run_by_verifiers(identifier: str, env: Any) -> tuple[Any, Any]:
    config_type = loaders().env_config_type(identifier, env.get("id") or "")
    names = list(roles([(name, it.default) for name, it in config_type.model_fields.items()]))
    keys = _keys("taskset", loaders().taskset_config_type(identifier), TASKSET_KEYS)
    keys += [name for name in config_type.model_fields if name not in {*ENV_KEYS, *names}]
    for name in names:
        keys += _keys(name, type(config_type.model_fields[name].default), ROLE_KEYS)

    declared = env_config(identifier, _pick(env, keys))
    findings: Any = {"env": {}, "notices": []}
    defaults: Any = {}
    for name, role in roles(declared).items():
        sampling = role.sampling and role.sampling.model_dump(exclude_none=True)
        findings["env"][name] = {"model": role.model, "sampling": sampling}
        defaults[name] = _safe_defaults(identifier, role, env.get(name))
        for table, choice in defaults[name].items():
            [(key, value)] = choice.items()
            findings["notices"].append(f"`env.{name}.{table}.{key}` is not set, so it is `{value}`")
    findings["bridge"] = {"player": "verifiers", "keys": keys, "defaults": defaults, "roles": names}
    return findings, env_config(identifier, merged(defaults, _pick(env, keys)))


def _safe_defaults(identifier: str, role: Any, own: Any) -> Any:
    """Nothing runs remotely, and no code of the model's on the host, unless the user says so."""
    defaults = {}
    task_type = loaders().task_type(identifier)
    harness = role.harness.id if role.harness else loaders().default_harness_id(identifier)
    if role.harness is None and harness == "bash":
        harness = "bash" if uses_runtime(task_type) else "null"
        defaults["harness"] = {"id": harness}
    is_sandbox = role.runtime.type != "subprocess" and not is_remote(role.runtime)
    if not find(own, "runtime.type") and not is_sandbox:
        harness_type = loaders().harness_class(harness)
        is_harmless = not (harness_type.EXECUTES_CODE or harness_type.NEEDS_CONTAINER)
        is_harmless = is_harmless and not uses_runtime(task_type)
        defaults["runtime"] = {"type": "subprocess" if is_harmless else "docker"}
    return defaults


def _keys(table: str, config_type: Any, left: set[str]) -> list[str]:
    return [f"{table}.{name}" for name in config_type.model_fields if name not in left]


def _pick(env: Any, keys: list[str]) -> Any:
    picked: Any = {}
    for key in keys:
        if (value := find(env, key)) is not None:
            picked = merged(picked, nest(key, value))
    return picked
