"""Content hashes of code, so that an edited rule never meets stale compiled code.

A hash covers a function's bytecode and everything that compiling would freeze into it:
constants, defaults, globals, closures and the helpers that it calls.
"""

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import numba
import numpy as np

from tdlab.jit.parts import Layout

# Numba has its own versions of these libraries' functions.
LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator", "random"}
# Values whose repr says all.
LITERALS = (int, float, complex, str, bytes, range, slice, NoneType, EllipsisType, np.dtype)
CONSTANTS = (int, float, str, tuple, np.ndarray, np.generic)
# Every hash covers the source of these. Their globals hold what this process has compiled so far.
COMPILERS = ("tdlab.jit.compiler", "tdlab.jit.frames", "tdlab.jit.patience")
# The functions and namespaces met so far, each with a number.
Seen = dict[tuple[int, tuple[str, ...]], int]


def is_ours(thing: object) -> bool:
    return _package(thing) == "tdlab"


def is_library(thing: object) -> bool:
    return _package(thing) in LIBRARIES


def is_hashed(value: object) -> bool:
    """Say whether a hash covers all that matters of a value. No other may be compiled in."""
    if isinstance(value, (np.ndarray, np.generic)):  # A subclass may index or compute otherwise.
        return type(value) in (np.ndarray, np.memmap, np.recarray, value.dtype.type)
    if isinstance(value, (*LITERALS, enum.Enum, type, np.ufunc, numba.types.Type)):
        return True
    return callable(value) and is_library(value) and hasattr(value, "__name__")


def digest(*pieces: object) -> str:
    return hashlib.sha256(repr(pieces).encode()).hexdigest()[:24]


def of_function(function: object) -> str:
    return digest(_engine_source(), *_describe(function, (), {}))


def of_layout(layout: Layout) -> str:
    fields = []
    for name, kind, detail in layout.fields:
        if kind == "part":
            detail = of_layout(detail)
        elif kind == "parts":
            detail = of_layout(detail[0]), detail[1]
        fields.append((name, kind, detail))
    return digest(of_class(layout.cls), fields)


def of_class(cls: type) -> list[str]:
    # A user's class is hashed each time, since a global that it reads may have changed.
    return [_of_our_class(base) if is_ours(base) else _of_class(base) for base in cls.__mro__[:-1]]


def names_used(code: CodeType) -> tuple[str, ...]:
    inner = (names_used(const) for const in code.co_consts if isinstance(const, CodeType))
    return sum(inner, code.co_names)


def outer_values(function: FunctionType) -> dict[str, Any]:
    """Return the globals and closure variables that a function may read."""
    code, scope = function.__code__, function.__globals__
    values = {name: scope[name] for name in globals_read(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            values[name] = cell.cell_contents
    return values


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield a function's instructions, and those of the functions within it."""
    yield from dis.get_instructions(code)
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield from instructions(const)


@functools.cache
def globals_read(code: CodeType) -> tuple[str, ...]:
    return tuple(each.argval for each in instructions(code) if each.opname == "LOAD_GLOBAL")


def members(source: ModuleType | type, names: tuple[str, ...]) -> dict[str, object]:
    """Return what a function that uses `names` may read from a module or class."""
    # Our own modules load their members on first use.
    read = getattr if is_ours(source) else inspect.getattr_static
    found = {name: read(source, name, None) for name in names} | getattr(source, "__members__", {})
    if is_ours(source):
        return found
    # A helper that is handed the module may read any of its constants.
    return found | {
        name: each
        for name, each in vars(source).items()
        if isinstance(each, CONSTANTS) and not name.startswith("__")
    }


def _package(thing: object) -> str:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(module).partition(".")[0]


def _of_class(cls: type) -> str:
    members = [
        (name, *_describe(member, (), {}))
        for name, member in sorted(vars(cls).items())
        if not name.startswith("__") or name in ("__getitem__", "__setitem__")
    ]
    return digest(_engine_source(), cls.__name__, members)


_of_our_class = functools.cache(_of_class)


@functools.cache
def _engine_source() -> str:
    """The code generators are no part of any function, but they shape all compiled code."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return digest(numba.__version__, np.__version__, *(file.read_bytes() for file in files))


def _describe(value: Any, names: tuple[str, ...], seen: Seen) -> Iterator[object]:
    """Yield the facts about `value`. `names` are the attributes that its reader may look up."""
    if callable(value) and not isinstance(value, (FunctionType, type)):
        value = getattr(value, "py_func", getattr(value, "__wrapped__", value))
    yield type(value).__name__
    if isinstance(value, (np.ndarray, np.generic)):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, (tuple, list)):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, dict):
        if (id(value), ()) not in seen:
            seen[id(value), ()] = len(seen)
            yield from _describe(list(value.items()), names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_freevars
        yield value.co_argcount, value.co_kwonlyargcount, value.co_exceptiontable
        yield from _describe(value.co_consts, (), seen)
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, enum.Enum):
        yield from _describe((value.name, value.value, type(value)), names, seen)
    elif isinstance(value, (*LITERALS, numba.types.Type)):
        yield repr(value), getattr(value, "real", None)  # A subclass's repr may leave that out.
    elif isinstance(value, (FunctionType, ModuleType, type)) and not is_library(value):
        is_new = (id(value), names) not in seen
        yield _package(value), value.__name__, seen.setdefault((id(value), names), len(seen))
        if is_new and getattr(value, "__module__", "") not in COMPILERS:
            yield from _describe_inside(value, names, seen)
    else:
        yield getattr(value, "__module__", ""), getattr(value, "__name__", "")


def _describe_inside(value: Any, names: tuple[str, ...], seen: Seen) -> Iterator[object]:
    if isinstance(value, FunctionType):
        value = getattr(value, "py_func", value)
        inside, names = outer_values(value), names_used(value.__code__)
        yield from _describe((value.__code__, value.__defaults__), names, seen)
    else:
        yield getattr(value, "_fields", None)
        yield from _describe(list(getattr(value, "_field_defaults", {}).values()), (), seen)
        inside = members(value, names)
    for name, member in inside.items():
        yield name
        yield from _describe(member, names, seen)
