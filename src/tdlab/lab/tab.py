"""One tab's work. Nothing runs between its requests, so a closed tab leaves nothing running."""

import threading
import time
from dataclasses import asdict

import numpy as np

from tdlab.lab.compiling import Compiler
from tdlab.lab.menu import setup_of
from tdlab.lab.pane import Pane
from tdlab.lab.reports import Reporter
from tdlab.lab.setup import Setup
from tdlab.util.checks import one_of, whole
from tdlab.util.types import Option

# The longest that a request learns: while running, and for one episode.
FRAME_SECONDS, EPISODE_SECONDS = 0.06, 1.0
ORDERS = ("look", "set", "reset", "step", "run", "episode", "steer", "back", "back-episode")


class Tab:
    """One or two panes, on one task and one seed."""

    def __init__(self, compiler: Compiler) -> None:
        self.compiler, self.lock = compiler, threading.Lock()
        self.has_answered = False
        self._start(Setup.read(setup_of("first", "q-learning")))

    def answer(self, request: dict[str, Option]) -> dict[str, Option]:
        """Carry out an order, and return all that the page shows."""
        order = one_of("order", request["do"], ORDERS)
        with self.lock, np.errstate(all="ignore"):  # The stores report what overflows.
            self._obey(order, request)
            if order in ("look", "run"):
                for reporter in self.reporters:
                    reporter.regrade(only_if_due=order == "run")
            panes = [reporter.report() for reporter in self.reporters]
            is_new, self.has_answered = not self.has_answered, True
            return {"setup": asdict(self.setup), "panes": panes, "isNew": is_new}

    def _obey(self, order: str, request: dict[str, Option]) -> None:
        if order == "set":
            setup = Setup.read(request["setup"])
            if request.get("restart") or setup != self.setup:
                self._start(setup, not request.get("restart") and setup.can_follow(self.setup))
        elif order == "reset":
            self._start(self.setup)
        elif order == "run":
            self._run(whole("steps", request["steps"], 1, 10**12))
        for pane in self.panes:
            if order == "step":
                pane.run(1)
            elif order == "episode":
                pane.finish_episode(EPISODE_SECONDS)
            elif order == "steer":
                last = pane.plan.env.n_actions - 1 if "moves" in self.setup.layout else -1
                pane.steer(whole("action", request["action"], 0, last))
            elif order.startswith("back"):
                pane.go_back(to_episode_start=order == "back-episode")

    def _start(self, setup: Setup, keep: bool = False) -> None:
        indices = range(len(setup.methods))
        self.panes: list[Pane] = [
            Pane(setup, i, self.compiler, self.panes[i] if keep else None) for i in indices
        ]
        self.setup, self.reporters = setup, [Reporter(pane) for pane in self.panes]
        self.quota = 16

    def _run(self, steps: int) -> None:
        """Take as many of the steps as fit in a frame, and the same number in each pane."""
        steps, started = min(steps, self.quota), time.perf_counter()
        for pane in self.panes:
            pane.run(steps)
        fitting = steps * FRAME_SECONDS / (time.perf_counter() - started)
        self.quota = max(1, int(min(fitting, 16 * self.quota)))
