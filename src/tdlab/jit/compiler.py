"""Turns plain functions into compiled ones, and keeps the results on disk."""

import contextlib
import dis
import functools
import itertools
import random
import re
import threading
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from tdlab.errors import CompileError
from tdlab.jit import fingerprint
from tdlab.util.progress import waiting

Function = TypeVar("Function", bound=Callable[..., Any])

# Users pass their own lists and arrays to its functions, so those count references.
RANDOM = "tdlab.core.random"

HINTS = {
    r"getitem\(\w+#": "A store is read one value at a time: self.q[s, a], or self.q.max(s).",
    "name 'super'": "super() is not available. Put the shared part in a method of its own.",
}

_inlined: dict[str, Any] = {}
_lock = threading.RLock()


def kernel(function: Function) -> Function:
    """Compile a function of arrays and numbers when it is first called from Python."""
    versions: dict[tuple[Any, ...], Any] = {}

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        key = tuple(
            (arg.dtype, arg.ndim, arg.flags.writeable, arg.flags.c_contiguous)
            if isinstance(arg, np.ndarray)
            else type(arg)
            for arg in args
        )
        if key not in versions:
            versions[key] = entry_point(function, args)
        return versions[key](*args)

    call.py_func = function  # type: ignore[attr-defined]
    return cast(Function, call)


def entry_point(function: Any, args: tuple[Any, ...], variant: str = "", **replaced: Any) -> Any:
    """Compile `function` for `args`, or load it from the cache. It runs without the GIL, and
    cannot allocate: counting references to arrays would cost more than the work.

    `replaced` overrides globals, and `variant` must tell their values apart. Each version gets
    its own name and so its own cache file: Numba's shared index is not safe between processes.
    """
    if numba.config.DISABLE_JIT:
        return function
    with _lock:
        signature = tuple(numba.typeof(arg) for arg in args)
        name = fingerprint.digest(fingerprint.of_function(function), signature, variant)
        copy = _with_compiled_helpers(function, name, replaced)
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(
            copy
        )
        with contextlib.suppress(RuntimeError):  # No folder is writable: compile each time.
            compiled.enable_caching()
        try:
            with waiting("Compiling (first use only)"):
                compiled.compile(signature)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise CompileError(_explain(error)) from None
        compiled.disable_compile()
        return compiled


def inlined(function: Any) -> Any:
    """Return a version of `function` for other compiled code to call."""
    name = fingerprint.of_function(function)
    if name not in _inlined:
        # Users' code gets Python's errors for bad indices and division by zero.
        ours = fingerprint.is_ours(function)
        _inlined[name] = function  # Ends the search if the function calls itself.
        try:
            copy = _with_compiled_helpers(function, name, {})
        finally:
            del _inlined[name]
        _inlined[name] = numba.njit(
            forceinline=True,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            boundscheck=None if ours else True,
            _nrt=not ours or function.__module__ == RANDOM,
            error_model="numpy" if ours else "python",
        )(copy)
    return _inlined[name]


def _with_compiled_helpers(function: Any, name: str, replaced: dict[str, Any]) -> FunctionType:
    code, outer = function.__code__, fingerprint.outer_values(function)
    if not fingerprint.is_ours(function):
        _refuse_global_randomness(function, outer)
        if function.__kwdefaults__:
            raise CompileError(
                f"{function.__name__} has keyword-only defaults, which do not compile. "
                "Remove the * from its parameters."
            )
    outer = {key: _compilable(value, fingerprint.names_used(code)) for key, value in outer.items()}
    closure = tuple(CellType(outer[variable]) for variable in code.co_freevars)
    scope = function.__globals__ | outer | replaced
    if "float" in code.co_names and not fingerprint.is_ours(function):
        scope.setdefault("float", inlined(_any_float))
    copy = FunctionType(code, scope, function.__name__, function.__defaults__, closure)
    copy.__qualname__ = f"{function.__name__}_{name}"
    if not fingerprint.is_ours(function):
        copy.__module__ = __name__  # Loading cached code imports this, and a script may be gone.
    return copy


def _refuse_global_randomness(function: Any, outer: dict[str, Any]) -> None:
    """Compiled, the global generators would ignore the run's seed."""
    reads = set(
        itertools.pairwise(
            each.argval for each in dis.get_instructions(function) if isinstance(each.argval, str)
        )
    )
    for name, value in outer.items():
        owner = getattr(value, "__self__", value)
        is_module = (
            owner is random or owner is np.random or (value is np and (name, "random") in reads)
        )
        if is_module or isinstance(
            owner, (random.Random, np.random.RandomState, np.random.Generator)
        ):
            raise CompileError(
                f"{function.__name__} draws random numbers through {name!r}, which a seed cannot "
                "control. Draw them from the rng that tdlab gives, as in rng.random()."
            )


def _any_float(value: Any) -> float:
    """Users write rewards as `float(won)`, and Numba's own float refuses a boolean."""
    return value * 1.0


def _compilable(value: Any, names: tuple[str, ...] = ()) -> Any:
    """`names` are the attributes that may be read from it, if it is a module."""
    if isinstance(value, ModuleType) and names and not fingerprint.is_library(value):
        stand_in, members = ModuleType(value.__name__), vars(value)
        vars(stand_in).update(members | {n: _compilable(members[n]) for n in names if n in members})
        return stand_in
    if isinstance(value, list):
        # Numba freezes no lists, and indexes only tuples whose items are of one type.
        is_mixed = {type(item) for item in value} == {int, float}
        return tuple(float(item) if is_mixed else _compilable(item) for item in value)
    if not callable(value):
        return value
    if hasattr(value, "intrinsic"):
        return value.intrinsic
    value = getattr(value, "py_func", value)
    is_helper = isinstance(value, FunctionType) and not fingerprint.is_library(value)
    return inlined(value) if is_helper else value


def _explain(error: Exception) -> str:
    """Cut Numba's report, which repeats itself for every caller, down to the first cause."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    noise = ("Failed in ", "During:", "Pass ")
    lines = [line.strip() for line in report.splitlines()]
    cause = [line for line in lines if line and not line.startswith(noise)][:2]
    if hint := next(
        (hint for sign, hint in HINTS.items() if re.search(sign, " ".join(cause))), None
    ):
        cause = [hint]
    if not cause[0].endswith(":"):
        del cause[1:]
    place = re.search(r'File "(.+)", line (\d+):\n(?:.*\n){0,3}?(.*)\n\s*\^', report)
    where = f"\n  {place[1]}, line {place[2]}:\n    {place[3].strip()}" if place else ""
    return (
        f"This code cannot be compiled: {' '.join(cause)}{where}\n"
        "Compiled code can use numbers, tuples, NumPy arrays, math and plain helper functions. "
        "Pass compiled=False to run it as ordinary Python, with Python's own errors."
    )
