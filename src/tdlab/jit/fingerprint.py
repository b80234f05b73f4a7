"""Content hashes of code, so that an edited rule never meets stale compiled code.

A hash covers a function's bytecode and everything that compiling would freeze into it:
constants, defaults, globals, closures and the helpers that it calls.
"""

import dis
import enum
import functools
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tdlab.jit.parts import Layout

# Numba has its own versions of these libraries' functions, and keys its cache by its version.
LIBRARIES = frozenset({"builtins", "cmath", "math", "numba", "numpy", "operator", "random"})


CONSTANTS = (int, float, tuple, np.ndarray, np.generic)


def is_ours(thing: Any) -> bool:
    return _package(thing) == "tdlab"


def is_library(thing: Any) -> bool:
    return _package(thing) in LIBRARIES


def digest(*pieces: object) -> str:
    return hashlib.sha256(repr(pieces).encode()).hexdigest()[:24]


def of_function(function: Any) -> str:
    return digest(_engine_source(), *_describe(function, (), set()))


def of_layout(layout: Layout) -> str:
    fields = [
        (name, of_layout(detail) if kind == "part" else (kind, detail))
        for name, kind, detail in layout.fields
    ]
    return digest(of_class(layout.cls), fields)


def of_class(cls: type) -> list[str]:
    # A user's class is hashed each time, since a global that it reads may have changed.
    return [_of_our_class(base) if is_ours(base) else _of_class(base) for base in cls.__mro__[:-1]]


def names_used(code: CodeType) -> tuple[str, ...]:
    inner = (names_used(const) for const in code.co_consts if isinstance(const, CodeType))
    return sum(inner, code.co_names)


@functools.cache
def mentions(cls: type, name: str) -> bool:
    """Say whether a method of the class, or of one of its bases, uses an attribute."""
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return any(name in names_used(m.__code__) for m in members if isinstance(m, FunctionType))


def outer_values(function: FunctionType) -> dict[str, Any]:
    """Return the globals and closure variables that a function may read."""
    code, scope = function.__code__, function.__globals__
    values = {name: scope[name] for name in _globals_read(code) if name in scope}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return values | {name: cell.cell_contents for name, cell in cells}


@functools.cache
def _globals_read(code: CodeType) -> tuple[str, ...]:
    own = (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    inner = (_globals_read(const) for const in code.co_consts if isinstance(const, CodeType))
    return sum(inner, tuple(own))


def _package(thing: Any) -> str:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(module).partition(".")[0]


def _of_class(cls: type) -> str:
    members = [
        (name, *_describe(member, (), set()))
        for name, member in sorted(vars(cls).items())
        if not name.startswith("__") or name in ("__getitem__", "__setitem__")
    ]
    return digest(_engine_source(), cls.__name__, members)


_of_our_class = functools.cache(_of_class)


@functools.cache
def _engine_source() -> str:
    """The code generators are no part of any function, but they shape all compiled code."""
    files = ("compiler.py", "lowering.py", "primitives.py")
    return digest(*(Path(__file__).with_name(name).read_bytes() for name in files))


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[object]:
    """Yield the facts about `value`. `names` are the attributes that its reader may look up."""
    if callable(value) and not isinstance(value, (FunctionType, type)):
        value = getattr(value, "py_func", getattr(value, "__wrapped__", value))
    if isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, (tuple, list)):
        yield type(value).__name__, getattr(value, "_fields", len(value))
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
        yield from _describe(value.co_consts, (), seen)
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, enum.Enum):
        yield repr(value)
    elif isinstance(value, (int, float, complex, str, bytes, np.generic)) or value is None:
        yield type(value).__name__, repr(value)
    elif isinstance(value, (FunctionType, ModuleType, type)):
        yield _package(value), value.__name__
        if not is_library(value) and (id(value), names) not in seen:
            seen.add((id(value), names))
            yield from _describe_inside(value, names, seen)
    else:
        yield type(value).__name__, getattr(value, "__name__", "")


def _describe_inside(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[object]:
    if isinstance(value, FunctionType):
        value = getattr(value, "py_func", value)
        yield from _describe((value.__code__, value.__defaults__), (), seen)
        members, names = outer_values(value), names_used(value.__code__)
    elif isinstance(value, type) and is_ours(value):
        members = {}
    else:
        yield getattr(value, "_fields", None)
        yield from _describe(list(getattr(value, "_field_defaults", {}).values()), (), seen)
        members = {name: inspect.getattr_static(value, name, None) for name in names}
        members |= getattr(value, "__members__", {})
        # A helper that is handed the module may read any of its constants.
        members |= {
            name: each
            for name, each in vars(value).items()
            if isinstance(each, CONSTANTS) and not name.startswith("__")
        }
    for name, member in members.items():
        yield name
        yield from _describe(member, names, seen)
