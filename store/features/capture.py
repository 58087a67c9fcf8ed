"""Turning a transform into source text that stands alone.

Feast notices a change to a function's own text only. With its helpers, constants and imports written
out beside it, any edit that matters is a change, and nothing needs a pickle.
"""

import ast
import dis
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nextwatch.store.errors import NextwatchError


def self_contained(function: Callable[..., Any], source: str | None = None) -> str:
    """Source that defines all that `function` uses, then `function`. Comments and layout are left out."""
    statements: dict[str, str] = {}
    _define(function, source, statements, {})
    return "\n".join(statements.values()) + "\n"


def _define(
    function: Callable[..., Any], source: str | None, statements: dict[str, str], meant: dict[str, Any]
) -> None:
    name = function.__name__
    meant[name] = function
    try:
        node = ast.parse(textwrap.dedent(source or inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        node = None
    if not isinstance(node, ast.FunctionDef):
        raise NextwatchError(f"The source of {name} cannot be read. Write it with `def`, and use @transform.")
    node.decorator_list, node.returns = [], None
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if ast.get_docstring(node) is not None:
        node.body = node.body[1:] or [ast.Pass()]

    statements[name] = ""
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals  # type: ignore[operator]
    in_defaults = {item.id for item in ast.walk(node.args) if isinstance(item, ast.Name)}
    for used in sorted({*_outside_names(function.__code__), *in_defaults} & scope.keys()):
        if _claim(used, scope[used], meant):
            _bind(used, scope[used], name, statements, meant)
    # Defined last, after everything that its default arguments use.
    del statements[name]
    statements[name] = ast.unparse(node)


def _claim(name: str, value: Any, meant: dict[str, Any]) -> bool:
    """Whether the name is new. The text has one scope, where a name cannot mean two things."""
    if name not in meant:
        meant[name] = value
        return True
    with suppress(TypeError):
        if meant[name] is value or _literal(meant[name]) == _literal(value):
            return False
    raise NextwatchError(f"A transform and its helpers use two different things named {name}. Rename one.")


def _outside_names(code: CodeType) -> Iterator[str]:
    yield from code.co_freevars
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _outside_names(constant)


def _bind(name: str, value: Any, user: str, statements: dict[str, str], meant: dict[str, Any]) -> None:
    module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
    own_name = getattr(value, "__name__", "")
    if isinstance(value, ModuleType) and _is_library(value):
        statements[name] = f"import {value.__name__} as {name}"
    elif module and _is_library(module) and getattr(module, own_name, None) is value:
        statements[name] = f"from {module.__name__} import {own_name} as {name}"
    elif isinstance(value, FunctionType):
        if value.__name__ == name or _claim(value.__name__, value, meant):
            _define(value, None, statements, meant)
        if value.__name__ != name:
            statements[name] = f"{name} = {value.__name__}"
    else:
        try:
            statements[name] = f"{name} = {_literal(value)}"
        except TypeError as error:
            raise NextwatchError(
                f"{user} uses {name}, which holds a {error} and cannot be stored as text. A transform can use "
                "numbers, strings, arrays, collections of them, installed libraries, and functions imported by name."
            ) from None


def _is_library(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    path = getattr(sys.modules.get(top), "__file__", None) or ""
    return top in sys.stdlib_module_names or top == "nextwatch" or "-packages" in path


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        plain = value.astype(np.int64) if value.dtype.kind in "mM" else value
        return f"__import__('numpy').array({_literal(plain.tolist())}, {value.dtype.str!r})[()]"
    if isinstance(value, float):
        return repr(value) if np.isfinite(value) else f"float('{value}')"
    if value is None or type(value) in (bool, int, str, bytes):
        return repr(value)
    if type(value) is timedelta:
        return f"__import__('datetime').timedelta({value.days}, {value.seconds}, {value.microseconds})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if type(value) in (list, tuple, set, frozenset):
        items = [_literal(item) for item in value]
        return f"{type(value).__name__}([{', '.join(items if isinstance(value, list | tuple) else sorted(items))}])"
    raise TypeError(type(value).__name__)
