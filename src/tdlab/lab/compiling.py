"""Compiling while the page stays live. Another process fills the disk cache, since here the
compiler would hold the GIL.
"""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import loky

from tdlab.jit import patience
from tdlab.training.plan import Plan
from tdlab.training.workers import DEAF_TO_CTRL_C

# A job is dropped if, when its turn comes, no page has asked for it in so long.
PATIENCE_SECONDS = 3.0
IDLE_SECONDS = 60


class Compiler:
    """Does each job once, and one at a time."""

    def __init__(self) -> None:
        self.done: set[object] = set()
        self.asked: dict[object, float] = {}
        self.is_closed = False
        self.thread = ThreadPoolExecutor(1)
        self.process = loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS, **DEAF_TO_CTRL_C)

    def has(self, key: object, job: Callable[[Plan], object], plan: Plan) -> bool:
        """Say whether the code that a job needs is loaded. If not, begin to make it."""
        if key in self.done:
            return True
        is_new, self.asked[key] = key not in self.asked, time.monotonic()
        if is_new:
            self.thread.submit(self._make, key, job, plan)
        return False

    def close(self) -> None:
        """Stop at once."""
        self.is_closed = True
        self.process.shutdown(wait=False, kill_workers=True)
        self.thread.shutdown(cancel_futures=True)

    def _make(self, key: object, job: Callable[[Plan], object], plan: Plan) -> None:
        if time.monotonic() - self.asked[key] > PATIENCE_SECONDS:
            del self.asked[key]
            return
        with contextlib.suppress(Exception):  # Then it compiles here, and any fault shows here.
            self.process.submit(_compile, job, plan).result()
        try:
            if not self.is_closed:
                job(plan)
        finally:
            self.done.add(key)


def _compile(job: Callable[[Plan], object], plan: Plan) -> None:
    patience.enabled = False  # However small this job is, the next may be larger.
    job(plan)
