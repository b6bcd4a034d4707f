"""Finds verifiers and its environments, whichever release is installed."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from collections.abc import Iterator, Mapping
from typing import Any

# The address for any model call that would bypass rollbook. No host can have this name.
NOWHERE = "http://rollbook.invalid/v1"


def module(*names: str) -> Any:
    """The first of `names` that is installed, or None. Modules move between releases."""
    for name in names:
        try:
            is_there = importlib.util.find_spec(name) is not None
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            is_there = False
        if is_there:
            return importlib.import_module(name)
    return None


def v1(name: str = "") -> Any:
    """`verifiers.v1`, or one of its modules."""
    return importlib.import_module(f"verifiers.v1.{name}".rstrip("."))


@functools.cache
def loaders() -> Any:
    """v1's loaders; None in releases before 0.2."""
    found = module("verifiers.v1.utils.loaders", "verifiers.v1.loaders")
    if hasattr(found, "ensure_installed"):
        # Left alone, it fetches `org/name` from a hub and installs it.
        found.ensure_installed = module_name
    return found


def module_name(identifier: str) -> str:
    """`org/My-Env@1.0` is the module `my_env`."""
    return identifier.rsplit("/", 1)[-1].split("@", 1)[0].replace("-", "_").lower()


def is_shipped(group: str, identifier: str) -> bool:
    """Whether verifiers has such a member of `tasksets`, `harnesses` or `envs`. Imports nothing."""
    spec = importlib.util.find_spec("verifiers")
    folders = spec and spec.submodule_search_locations or []
    name = module_name(identifier)
    paths = (os.path.join(folder, "v1", group, name) for folder in folders)
    return name.isidentifier() and any(map(os.path.isdir, paths))


def is_installed(identifier: str) -> bool:
    name = module_name(identifier)
    return name.isidentifier() and importlib.util.find_spec(name) is not None


def walk(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Every config object in `value`, which is at the dotted `key`, with its own key."""
    members: Any = ()
    if hasattr(type(value), "model_fields"):
        yield key, value
        members = value
    elif isinstance(value, Mapping):
        members = value.items()
    elif isinstance(value, (list, tuple)):
        members = enumerate(value)
    for name, member in members:
        yield from walk(member, f"{key}.{name}")


def find(tree: Any, key: str) -> Any:
    """The value at the dotted `key`, or None."""
    for name in key.split("."):
        tree = tree.get(name) if isinstance(tree, Mapping) else None
    return tree


def merged(lower: Any, upper: Any) -> Any:
    """A copy of `lower` with `upper` on top. Tables merge, and anything else is replaced."""
    if not isinstance(upper, Mapping):
        return [merged(None, item) for item in upper] if isinstance(upper, list) else upper
    below = merged(None, lower) if isinstance(lower, Mapping) else {}
    return {**below, **{name: merged(below.get(name), value) for name, value in upper.items()}}


def nest(key: str, value: Any) -> Any:
    """A tree that holds `value` at the dotted `key`."""
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def overrides(subclass: type, base: type, name: str) -> bool:
    return any(name in vars(owner) for owner in subclass.__mro__ if owner not in base.__mro__)


def loopback_http() -> Any:
    """An HTTP client for rollbook's gateway, which has its own timeouts and needs no proxy."""
    httpx = module("httpx")
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=16)
    return httpx.AsyncClient(timeout=None, limits=limits, trust_env=False)
