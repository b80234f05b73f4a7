"""Ctrl-C, taken only where work is whole."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])
Result = TypeVar("Result")

_pending, _postponed = threading.Event(), threading.Event()
_interruptible: set[CodeType] = set()


def interruptible(function: Function) -> Function:
    """Mark a function that calls users' code, which may be slow, while no update is half done."""
    _interruptible.add(function.__code__)
    return function


def deferring(work: Callable[[], Result]) -> Result:
    """Do work in which Ctrl-C is only `requested`. A second one raises, in case it is stuck."""
    earlier = signal.getsignal(signal.SIGINT)
    if not _on_main_thread() or earlier not in (signal.default_int_handler, _defer):
        return work()
    _pending.clear()
    try:
        signal.signal(signal.SIGINT, _defer)
        return work()
    finally:
        signal.signal(signal.SIGINT, earlier)
        _pending.clear()


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Keep Ctrl-C from a library that it would damage, until `raise_if_postponed` or the end."""
    if not _on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *_: _postponed.set())
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise_if_postponed()


def raise_if_postponed() -> None:
    if _postponed.is_set() and _on_main_thread():
        _postponed.clear()
        raise KeyboardInterrupt


def requested() -> bool:
    """Say whether this thread should stop for a deferred Ctrl-C."""
    return _pending.is_set() and _on_main_thread()


def arose_in_users_code(error: BaseException) -> bool:
    """Say whether an error came from within an `interruptible` function."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code in _interruptible for frame, _ in frames)


def _defer(number: int, frame: FrameType | None) -> None:
    while frame and frame.f_code is not deferring.__code__ and frame.f_code not in _interruptible:
        frame = frame.f_back
    if frame is None or frame.f_code in _interruptible or _pending.is_set():
        _pending.clear()
        raise KeyboardInterrupt
    _pending.set()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
