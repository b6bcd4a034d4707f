"""The arguments that a hook can name."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .channel import Host
from .values import Record, encode


class Trace(Mapping[str, Any]):
    """The fields that grow with the conversation are fetched when they are first read."""

    _LAZY = ("messages", "transcript", "tool_calls", "replies", "tools")

    def __init__(self, fields: Record, host: Host) -> None:
        self._fields, self._host = fields, host

    def __getitem__(self, name: str) -> Any:
        if name in self._LAZY and name not in self._fields:
            self._fields[name] = self._host.wait("trace", name)
        return self._fields[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            known = "" if name.startswith("_") else f"; the fields are: {', '.join(self)}"
            raise AttributeError(f"a trace has no field `{name}`{known}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._fields, *self._LAZY]))

    def __len__(self) -> int:
        return len({*self._fields, *self._LAZY})

    def __repr__(self) -> str:
        return f"Trace({dict(self)!r})"


class Runtime:
    """Where the agent's commands run. In async code, await each method."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def run(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: str | bytes = b"",
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Gives `exit_code`, `ok`, `timed_out`, `stdout` and `stderr`. Text is run by `sh`."""
        argv = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
        variables = {name: str(value) for name, value in (env or {}).items()}
        params = {"argv": argv, "env": variables, "stdin": _pack(stdin), "cwd": cwd}
        return self._host.ask("runtime.run", {**params, "timeout": timeout})

    def read(self, path: str) -> Any:
        """Gives a file's text, or raises `FileNotFoundError`."""
        return self._host.ask(
            "runtime.read", path, lambda data: _unpack(data, path).decode(errors="replace")
        )

    def read_bytes(self, path: str) -> Any:
        return self._host.ask("runtime.read", path, lambda data: _unpack(data, path))

    def write(self, path: str, data: str | bytes) -> Any:
        """Writes a file, and creates the folders above it."""
        return self._host.ask("runtime.write", [path, _pack(data)])


class Scope:
    """Turns a request into arguments, and finds what the call did to the state."""

    def __init__(self, request: Record, host: Host) -> None:
        self._state = request.get("state", Record())
        self._before = self._snapshot()
        trace = request.get("trace")
        if trace is not None:
            trace = Trace(Record(trace, state=self._state), host)
        offered = {
            "task": request.get("task"),
            "trace": trace,
            "state": self._state,
            "runtime": Runtime(host),
            "host": host,
        }
        self.arguments = {name: offered[name] for name in request.get("wants", ())}

    def changes(self) -> dict[str, Any]:
        after = self._snapshot()
        changed = [key for key in after if after[key] != self._before.get(key)]
        return {
            "set": {key: self._state[key] for key in changed},
            "removed": [key for key in self._before if key not in after],
        }

    def _snapshot(self) -> dict[str, bytes]:
        return {key: encode(value, f"`state.{key}`") for key, value in self._state.items()}


def _pack(data: str | bytes) -> str:
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    return base64.b64encode(raw).decode()


def _unpack(data: str | None, path: str) -> bytes:
    if data is None:
        raise FileNotFoundError(2, os.strerror(2), path)
    return base64.b64decode(data)
