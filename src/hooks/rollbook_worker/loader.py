"""Finds the function that a spec names."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .values import Refused


@functools.cache
def load(folder: str, module: str, name: str) -> Callable[..., Any]:
    """`module` is a path that ends in `.py`, or a dotted name. Both may start from `folder`."""
    found: Any
    if module.endswith(".py"):
        found = _load_file(Path(folder, module).resolve())
    else:
        _search(os.path.abspath(folder))
        found = importlib.import_module(module)
    for part in name.split("."):
        if not hasattr(found, part):
            raise Refused(f"{module} has no `{name}`{_advice(found, part)}")
        found = getattr(found, part)
    if not callable(found):
        raise Refused(f"`{name}` is not a function, but of type `{type(found).__name__}`")
    function: Callable[..., Any] = found
    return function


@functools.cache
def _load_file(path: Path) -> ModuleType:
    _search(str(path.parent))
    # Under its own name, the module is the one that its siblings get when they import it.
    name = path.stem
    while name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        if file and Path(file).resolve() == path:
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Cached bytecode would miss an edit that keeps the file's size, made within a second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def _advice(owner: object, name: str) -> str:
    home = getattr(owner, "__name__", None)
    members = getattr(owner, "__dict__", {}).items()
    own = [k for k, v in members if callable(v) and getattr(v, "__module__", None) == home]
    if close := difflib.get_close_matches(name, own, n=1):
        return f"; did you mean `{close[0]}`?"
    return f"; it defines {', '.join(own)}" if own else ""
