"""Progress on standard error, shown only for long work on a terminal or in a notebook."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

PATIENCE_SECONDS = 0.7
_display = threading.Lock()  # Only the outermost piece of work reports.


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


def _someone_is_watching() -> bool:
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and (in_notebook() or bool(sys.stderr and sys.stderr.isatty()))


def _show(text: str) -> None:
    print(f"\r{text:<72}\r", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def waiting(message: str) -> Iterator[None]:
    """Say why we are waiting, if it takes long enough to notice."""
    if not _someone_is_watching():
        yield
        return
    timer = threading.Timer(PATIENCE_SECONDS, _show, [f"{message}..."])
    started = time.monotonic()
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if time.monotonic() - started >= PATIENCE_SECONDS:
            _show("")


@contextlib.contextmanager
def bar(title: str) -> Iterator[Callable[[float], Any]]:
    """Yield a function that takes the share of the work that is done."""
    if not _someone_is_watching() or not _display.acquire(blocking=False):
        yield lambda share: None
        return
    started = shown = time.monotonic()

    def update(share: float) -> None:
        nonlocal shown
        now = time.monotonic()
        if now - started > PATIENCE_SECONDS and now - shown > 0.2:
            shown = now
            filled = "#" * int(24 * min(share, 1.0))
            _show(f"{title} [{filled:<24}] {share:4.0%}  {now - started:.0f} s")

    try:
        yield update
    finally:
        if shown > started:
            _show("")
        _display.release()
