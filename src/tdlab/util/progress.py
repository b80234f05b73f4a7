"""Progress on standard error, shown only for long work on a terminal."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

PATIENCE_SECONDS, REDRAW_SECONDS = 0.7, 0.2
_display = threading.Lock()  # Only the outermost piece of work reports.


@contextlib.contextmanager
def bar(
    title: str, total: float | None = 1.0, delay: float = PATIENCE_SECONDS
) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the share of the work that is done."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    is_watched = on_main_thread and sys.stderr and sys.stderr.isatty()
    if not is_watched or not _display.acquire(blocking=False):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # It redraws only when told, and redirects nothing, so that print and breakpoint still work.
    display = Progress(
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, redraws = display.add_task(title, total=total), Throttle(REDRAW_SECONDS)
    timer = threading.Timer(delay, display.start)
    timer.start()
    try:
        yield lambda done: redraws.do(lambda: display.update(task, completed=done, refresh=True))
    finally:
        _display.release()
        timer.cancel()
        timer.join()
        display.live.stop()


def waiting(message: str) -> contextlib.AbstractContextManager[object]:
    """Say why we are waiting, if it takes long enough to notice."""
    return bar(message, None, REDRAW_SECONDS)


class Throttle:
    """Does a chore at most once in so many `seconds`, and never for more than 5% of the time."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.due = seconds, time.perf_counter() + seconds

    def do(self, chore: Callable[[], object]) -> None:
        if (began := time.perf_counter()) >= self.due:
            chore()
            self.due = began + max(self.seconds, 20 * (time.perf_counter() - began))
