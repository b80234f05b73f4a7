"""Small jobs run as plain Python, which gives the same bits, and do not wait for the compiler."""

import contextlib
import functools
import time
from collections.abc import Iterator
from types import FunctionType

import numpy as np

from tdlab.jit import fingerprint
from tdlab.util.types import Array

# Without this, all code is compiled at its first use.
enabled = True
# A job with more steps or array elements than this is not worth starting uncompiled.
MOST_STEPS, MOST_ELEMENTS = 50_000, 200_000
# About half of what compiling takes: for a loop, and for each byte of a kernel's bytecode.
LOOP_SECONDS, BYTE_SECONDS = 0.6, 4e-5
_deadline = 0.0


class OutOfPatience(Exception):
    """The work needs compiling after all. It has changed nothing."""


class Patience:
    """The time that some code may still take uncompiled. Little is lost if a job proves large."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __bool__(self) -> bool:
        return enabled and self.seconds > 0

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        """Time a stretch of plain Python. Like compiled code, it never warns."""
        started = time.perf_counter()
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.seconds -= time.perf_counter() - started

    def attempt(self, function: FunctionType, args: tuple[object, ...]) -> object:
        """Call a kernel uncompiled, or raise `OutOfPatience`."""
        global _deadline
        arrays = list(_arrays(args))
        if not self or sum(array.size for array in arrays) > MOST_ELEMENTS:
            raise OutOfPatience
        originals = [(array, array.copy()) for array in arrays if array.flags.writeable]
        _deadline = time.perf_counter() + self.seconds
        try:
            with self.spending():
                return _timed(function)(*args)
        except (OutOfPatience, ArithmeticError):  # Compiled, 1 / 0 is infinite.
            for array, original in originals:
                array[...] = original
            raise OutOfPatience from None


def for_kernel(function: FunctionType) -> float:
    own = BYTE_SECONDS * len(function.__code__.co_code)
    return own + sum(map(for_kernel, _helpers(function).values()))


def _arrays(args: tuple[object, ...]) -> Iterator[Array]:
    for arg in args:
        if isinstance(arg, np.ndarray):
            yield arg
        elif isinstance(arg, tuple):
            yield from _arrays(arg)


def _helpers(function: FunctionType) -> dict[str, FunctionType]:
    return {
        name: getattr(value, "py_func", value)
        for name, value in fingerprint.outer_values(function).items()
        if isinstance(value, FunctionType) and fingerprint.is_ours(value)
    }


@functools.cache
def _timed(function: FunctionType) -> FunctionType:
    """Copy a function and its helpers, so that each `for` loop first looks at the clock."""
    helpers = {name: _timed(helper) for name, helper in _helpers(function).items()}
    scope = function.__globals__ | helpers | {"range": _range}
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


def _range(*bounds: int) -> range:
    if time.perf_counter() > _deadline:
        raise OutOfPatience
    return range(*bounds)
