"""Ctrl-C, taken only where work is whole."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TypeVar

Result = TypeVar("Result", bound=Callable[..., object])

pending = threading.Event()
_interruptible: set[CodeType] = set()


def interruptible(function: Result) -> Result:
    """Mark a function that calls users' code, which may be slow, while no update is half done."""
    _interruptible.add(function.__code__)
    return function


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this, Ctrl-C only sets `pending`. A second one raises, in case the work is stuck."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, _defer)
        yield
    finally:
        pending.clear()
        signal.signal(signal.SIGINT, signal.default_int_handler)


def requested() -> bool:
    """Say whether this thread should stop for a deferred Ctrl-C."""
    return pending.is_set() and threading.current_thread() is threading.main_thread()


def _defer(number: int, frame: FrameType | None) -> None:
    while frame is not None and frame.f_code not in _interruptible:
        frame = frame.f_back
    if frame is not None or pending.is_set():
        raise KeyboardInterrupt
    pending.set()
