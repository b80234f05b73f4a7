"""Turns plain functions into compiled ones, and keeps the results on disk."""

import builtins
import contextlib
import enum
import functools
import gc
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from tdlab.errors import CompileError
from tdlab.jit import fingerprint, patience
from tdlab.jit.cache import keep_on_disk
from tdlab.jit.inlining import BUILT_INS, EntryPipeline, InliningPipeline
from tdlab.jit.pipeline import Super, UsersPipeline
from tdlab.jit.stand_ins import STAND_INS, UNLIKE, list_class, of_one_type
from tdlab.util import interrupts
from tdlab.util.progress import waiting

Function = TypeVar("Function", bound=Callable[..., object])
# One of Numba's dispatchers, or the plain function where compiling is turned off.
Compiled: TypeAlias = Any

# These modules take, give or make users' own lists and arrays, so they count references.
COUNTING = ("tdlab.core.random", "tdlab.envs.simulators", "tdlab.features.functions")
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)

COMPILING = "Compiling (first use only)"
HINTS = {
    r"getitem\(\w+#": "A store is read one value at a time: self.q[s, a], or self.q.max(s).",
    re.escape(UNLIKE): UNLIKE,
}

before_first_compiling: list[Callable[[], None]] = []
_inlined: dict[str, Compiled] = {}
_this_thread = threading.local()


def clock() -> float:
    """Return a time in seconds that stands still while this thread compiles."""
    return time.perf_counter() - getattr(_this_thread, "compiling", 0.0)


def kernel(function: Function) -> Function:
    """Compile a function of arrays and numbers once it has more than a little work."""
    versions: dict[object, EntryPoint] = {}
    plain = cast(FunctionType, function)

    @functools.wraps(function)
    def call(*args: object) -> object:
        if numba.config.DISABLE_JIT:
            return function(*args)
        key = compute_fingerprint(cast(Any, args))  # Far quicker than their types, but finer.
        if not (version := versions.get(key)):
            new = EntryPoint(plain, args, patience.for_kernel(plain))
            version = versions[key] = versions.setdefault(new.signature, new)
        if version.patience:
            with contextlib.suppress(patience.OutOfPatience):
                return version.patience.attempt(plain, args)
        return version.compiled()(*args)

    call.py_func = function  # type: ignore[attr-defined]
    return cast(Function, call)


def _type(arg: object) -> numba.types.Type:
    """As `numba.typeof`, but read-only arrays share the code of writable ones."""
    if isinstance(arg, tuple):
        return numba.types.BaseTuple.from_types(list(map(_type, arg)), type(arg))
    found = numba.typeof(arg)
    return found.copy(readonly=False) if isinstance(arg, np.ndarray) else found


class EntryPoint:
    """A function for Python to call with arguments like `args`. Compiled, it runs without the GIL,
    and cannot allocate: counting references to arrays would cost more than the work.

    `replaced` overrides globals, and `variant` must tell their values apart. Each version gets
    its own name and so its own cache file: Numba's shared index is not safe between processes.
    """

    def __init__(
        self,
        function: FunctionType,
        args: tuple[object, ...],
        plain_seconds: float,
        variant: str = "",
        calls_users_code: bool = False,
        **replaced: object,
    ) -> None:
        with _in_numba():
            self.signature = tuple(map(_type, args))
            name = fingerprint.digest(fingerprint.of_function(function), self.signature, variant)
            self._dispatcher = numba.njit(
                nogil=True,
                error_model="numpy",
                no_cfunc_wrapper=True,
                _nrt=False,
                pipeline_class=EntryPipeline,
            )(_frozen_copy(function, name, replaced))
            is_ours = fingerprint.is_ours(function) and not calls_users_code
            self._is_cached = keep_on_disk(self._dispatcher, is_ours)
        # Users' code is always compiled, so that what it may contain does not depend on size.
        self.patience = patience.Patience(plain_seconds * (is_ours and not self._is_cached))
        self._code: Compiled = None

    def compiled(self) -> Compiled:
        """Load it from the cache, or else compile it."""
        if not self._code:
            while before_first_compiling and not self._is_cached:
                before_first_compiling.pop()()
            waited = contextlib.nullcontext() if self._is_cached else waiting(COMPILING)
            try:
                with _in_numba(), waited, _without_collecting():
                    self._code = self._dispatcher.compile(self.signature)
            except (NumbaError, UnsupportedBytecodeError) as error:
                raise CompileError(_explain(error)) from None
            self.patience.seconds = 0.0
        return self._code


@contextlib.contextmanager
def _in_numba() -> Iterator[None]:
    """It takes one thread at a time, and an interrupt could leave its tables half filled."""
    started = clock()
    with global_compiler_lock, interrupts.postponed():
        yield
    _this_thread.compiling = time.perf_counter() - started


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes so many lasting objects that looking for garbage takes a tenth of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@global_compiler_lock
def inlined(function: FunctionType) -> Compiled:
    """Return a version of `function` for other compiled code to call."""
    name = fingerprint.of_function(function)
    if name not in _inlined:
        # Users' code gets Python's arithmetic and Python's errors.
        ours = fingerprint.is_ours(function)
        _inlined[name] = function  # Ends the search if the function calls itself.
        try:
            copy = _frozen_copy(function, name, {})
        finally:
            del _inlined[name]
        _inlined[name] = numba.njit(
            forceinline=True,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            boundscheck=None if ours else True,
            _nrt=_counts_references(function),
            error_model="numpy" if ours else "python",
            pipeline_class=InliningPipeline if ours else UsersPipeline,
        )(copy)
    return _inlined[name]


def _counts_references(function: FunctionType) -> bool:
    return not fingerprint.is_ours(function) or function.__module__.startswith(COUNTING)


def accepts(function: Callable[[Any], object], argument: object) -> bool:
    """Say whether a function, with all that it calls, compiles for this argument."""
    variant = fingerprint.of_function(function)
    if numba.config.DISABLE_JIT:
        return True
    try:
        tried = inlined(cast(FunctionType, function))
        EntryPoint(
            cast(FunctionType, _try), (argument,), 0.0, variant, True, _tried=tried
        ).compiled()
    except CompileError:
        return False
    return True


_tried: Callable[[object], object] = bool


def _try(argument: object) -> object:
    return _tried(argument)


def _frozen_copy(function: FunctionType, name: str, replaced: dict[str, object]) -> FunctionType:
    """Copy a function, with all that it reads from outside made ready to compile in."""
    code, outer = function.__code__, fingerprint.outer_values(function)
    ready = functools.partial(_frozen, reader=function)
    if not fingerprint.is_ours(function):
        _refuse_unsupported(function)
        used = {name: getattr(builtins, name, None) for name in fingerprint.globals_read(code)}
        outer = {name: value for name, value in used.items() if callable(value)} | outer
    outer = {key: ready(value) for key, value in outer.items()}
    closure = tuple(CellType(outer[v]) if v in outer else CellType() for v in code.co_freevars)
    defaults = function.__defaults__ and tuple(map(ready, function.__defaults__))
    built_ins = {} if _counts_references(function) else BUILT_INS
    scope = built_ins | function.__globals__ | outer | replaced
    copy = FunctionType(code, scope, function.__name__, defaults, closure)
    copy.__qualname__ = f"{function.__name__}_{name}"
    if not fingerprint.is_ours(function):
        copy.__module__ = __name__  # Loading cached code imports this, and a script may be gone.
    return copy


def _refuse_unsupported(function: FunctionType) -> None:
    if function.__kwdefaults__:
        raise CompileError(
            f"{function.__name__} has keyword-only defaults, which do not compile. "
            "Remove the * from its parameters."
        )
    for each in fingerprint.instructions(function.__code__):
        # A handler would also catch the errors that stand for results that only Python can give.
        if each.opname == "PUSH_EXC_INFO":
            raise CompileError(
                f"{function.__name__} uses try or with, which do not compile. "
                "Test with if, or pass compiled=False."
            )
        is_outer = each.opname == "STORE_DEREF" and each.argval in function.__code__.co_freevars
        if is_outer or each.opname == "STORE_GLOBAL":
            raise CompileError(
                f"{function.__name__} assigns to {each.argval!r} outside itself, which compiled "
                "code cannot. Keep it in the state or on self, or pass compiled=False."
            )


def _frozen(value: Any, reader: FunctionType) -> object:
    """Return what compiled code is given for a value that the function `reader` reads."""
    is_users = not fingerprint.is_ours(reader)
    if isinstance(value, np.ndarray) and fingerprint.is_hashed(value):
        copy = value.copy()  # Numba would keep only the address of a large one.
        copy.flags.writeable = False
        return copy
    if isinstance(value, (tuple, list)):
        items = [_frozen(item, reader) for item in value]
        if isinstance(value, list):
            return list_class(len(items))(*of_one_type(items))
        return getattr(value, "_make", tuple)(items)
    if is_users:
        _refuse_global_randomness(value, reader)
        if value is super:
            return Super(functools.partial(_inherited, reader))
        if isinstance(value, BuiltinFunctionType) and value in STAND_INS:
            return STAND_INS[value]
    if isinstance(value, ModuleType) and (is_users or not fingerprint.is_library(value)):
        return _Namespace(value, reader)
    if is_users and isinstance(value, type) and not fingerprint.is_library(value):
        is_data = issubclass(value, (tuple, enum.Enum, BaseException))
        return value if is_data else _Namespace(value, reader)
    if callable(value) and hasattr(value, "intrinsic"):
        return value.intrinsic
    function = getattr(value, "py_func", value) if callable(value) else None
    if isinstance(function, FunctionType) and not fingerprint.is_library(function):
        return inlined(function)
    if is_users and not fingerprint.is_hashed(value):
        # An empty namesake, which Numba refuses with the line that uses it.
        return type(type(value).__name__, (), {"__module__": type(value).__module__})()
    return value


class _Namespace(ModuleType):
    """A module or class, whose members are frozen as compiled code asks for them."""

    def __init__(self, source: ModuleType | type, reader: FunctionType) -> None:
        super().__init__(source.__name__)
        self.__source__, self.__reader__ = source, reader

    def __getattr__(self, name: str) -> object:
        source, reader = self.__source__, self.__reader__
        hashed = fingerprint.members(source, fingerprint.names_used(reader.__code__))
        if name.startswith("__") or not (fingerprint.is_library(source) or name in hashed):
            raise AttributeError(name)
        vars(self)[name] = value = _frozen(getattr(source, name), reader)
        return value


def _inherited(method: FunctionType, after: object, cls: type, name: str) -> object:
    """Return `super(after, self).name` as read in `method`, where self is a `cls`."""
    owner = getattr(after, "__source__", None) or fingerprint.outer_values(method)["__class__"]
    found = getattr(super(owner, cls), name, None)
    if not isinstance(found, FunctionType):
        raise CompileError(f"No class after {owner.__name__} has a method called {name!r}.")
    return inlined(found)


def _refuse_global_randomness(value: object, reader: FunctionType) -> None:
    """Compiled, the global generators would ignore the run's seed."""
    owner = getattr(value, "__self__", value) if callable(value) else value
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if isinstance(owner, GENERATORS) or str(module).startswith("numpy.random") or value is random:
        raise CompileError(
            f"{reader.__name__} draws random numbers from outside tdlab, which a seed cannot "
            "control. Draw them from the rng that tdlab gives, as in rng.random()."
        )


def _explain(error: Exception) -> str:
    """Cut Numba's report, which repeats itself for every caller, down to the first cause."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    report = re.sub(r"Function\(<(?:built-in )?function (\w+)[^>]*>\)", r"\1", report)
    noise = ("Failed in ", "During:", "Pass ")
    lines = [line.strip() for line in report.splitlines()]
    cause = [line for line in lines if line and not line.startswith(noise)][:2]
    cause = [hint for sign, hint in HINTS.items() if re.search(sign, report)] or cause
    if not cause[0].endswith(":"):
        del cause[1:]
    place = re.search(r'File "(.+)", line (\d+):\n(?:.*\n){0,3}?(.*)\n\s*\^', report)
    where = f"\n  {place[1]}, line {place[2]}:\n    {place[3].strip()}" if place else ""
    return (
        f"This code cannot be compiled: {' '.join(cause)}{where}\n"
        "Compiled code can use numbers, tuples, NumPy arrays, math and plain helper functions. "
        "Pass compiled=False to run it as ordinary Python, with Python's own errors."
    )
