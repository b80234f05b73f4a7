"""One method at work in the lab: forward by the driver, and back by a snapshot and a replay."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdlab.core.driver import Driver
from tdlab.core.labels import Labels
from tdlab.core.loop import Snapshot
from tdlab.errors import DivergenceError
from tdlab.jit.parts import survey
from tdlab.lab.compiling import Compiler
from tdlab.lab.setup import Setup
from tdlab.methods.base import UNDECIDED
from tdlab.training.plan import Plan
from tdlab.training.updates import Update
from tdlab.training.watching import Watcher
from tdlab.util.types import Array

# A snapshot follows each stretch of so much work, so no replay is much longer.
REPLAY_SECONDS, SNAPSHOTS = 0.05, 50
CURVE_POINTS = 2048


class Pane:
    """Goes on from an `earlier` pane's values, if it has one. Its last step is always watched."""

    def __init__(
        self, setup: Setup, index: int, compiler: Compiler, earlier: "Pane | None" = None
    ) -> None:
        self.setup, self.index, self.compiler = setup, index, compiler
        self.plan = setup.plan(index)
        self.loop = self.plan.loop(setup.seed)
        self.states, self.actions = (Labels(setup.layout[x], x) for x in ("states", "actions"))
        self.layout = survey(self.loop)[0]
        self.was_edited = bool(earlier and earlier.loop.steps)
        self._load(self._carried(earlier) if earlier and self.was_edited else self.loop.snapshot())
        self.history = deque([self.loop.snapshot()], SNAPSHOTS)
        # The actions that the user chose, by the number of steps before each.
        self.steered: dict[int, int] = {}
        self.unsaved_seconds = 0.0

    @property
    def is_compiled(self) -> bool:
        """Whether its kernel is ready. Asking has it made."""
        return self.compiler.has(self.layout, compile_steps, self.plan)

    def run(self, steps: int) -> None:
        """Take some steps, unless the method has diverged."""
        if not self.failure:
            with self._learning():
                self._advance(steps - 1)
                self._step()

    def finish_episode(self, seconds: float) -> None:
        """Go on to the episode's end, for at most so long."""
        if not self.failure:
            with self._learning():
                self._advance(self.plan.time_limit, self.loop.episodes + 1, seconds)
                self.rewind(self.loop.steps)

    def steer(self, a: int) -> None:
        """Take the user's action."""
        if self.failure:
            return
        now = self.loop.steps
        self.steered[now] = a
        if self.loop.actor.rule._next_action not in (UNDECIDED, a):
            self.rewind(now)  # Sarsa must bootstrap from the action that is really taken.
        before = self.update
        self._save()
        self.run(1)
        self.revised: Update | None = before
        self._save()

    def go_back(self, to_episode_start: bool) -> None:
        """Undo a step, or all of an episode, as far as the snapshots reach."""
        steps = self.loop.steps - 1
        if to_episode_start:
            self.rewind(steps)
            steps = self.loop.episode_start
        steps = max(steps, self.history[0].steps)
        self.steered = {when: a for when, a in self.steered.items() if when < steps}
        self.rewind(steps)

    def rewind(self, steps: int) -> None:
        """Replay up to an earlier step. The seed fixes all but the steering."""
        while len(self.history) > 1 and self.history[-1].steps >= steps:
            self.history.pop()
        self._load(self.history[-1])
        self.unsaved_seconds = 0.0
        if self.loop.steps < steps:
            self._advance(steps - self.loop.steps - 1)
            self._step()
            self._save(steps - 1 in self.steered)  # Only a watched step can be steered.

    def _load(self, snapshot: Snapshot) -> None:
        self.loop = loop = self.plan.loop(self.setup.seed, snapshot)
        # The last update and, after steering, the one before it as that left it.
        self.update: Update | None = None
        self.revised = None
        self.watcher: Watcher | None = None
        self.failure: str | None = None
        loop.begin_episode()

    def _carried(self, earlier: "Pane") -> Snapshot:
        """Return the earlier pane's state, with this one's settings."""
        loop, model = earlier.loop, self.plan.env.model
        has_begun = loop.steps > loop.episode_start
        if (
            model
            and earlier.setup.map != self.setup.map
            and (model.terminal[loop.state] or not has_begun)
        ):
            loop.abandon_episode()
        snapshot, fresh = loop.snapshot(), self.loop.snapshot().learner["memory"]
        settings = {name: fresh[name] for name in fresh.keys() & self.plan.method._settings}
        memory = snapshot.learner["memory"] | settings
        return replace(snapshot, learner=snapshot.learner | {"memory": memory})

    def _save(self, is_due: bool = True) -> None:
        if is_due and self.history[-1].steps < self.loop.steps:
            self.history.append(self.loop.snapshot())
            self.unsaved_seconds = 0.0

    @contextlib.contextmanager
    def _learning(self) -> Iterator[None]:
        self._save(self.unsaved_seconds > REPLAY_SECONDS)
        try:
            yield
        except DivergenceError as error:
            self.rewind(self.loop.steps)  # The step that failed is half done.
            self.failure = str(error)

    def _advance(self, steps: int, episodes: int | None = None, seconds: float = np.inf) -> None:
        if steps < 1:
            return
        loop, started = self.loop, time.perf_counter()
        loop.aim(episodes, loop.steps + steps)
        driver = Driver(loop, self.is_compiled)
        while not loop.finished and time.perf_counter() - started < seconds:
            driver.advance()
        loop.aim(None, None)
        if (factor := loop.curve.bin // CURVE_POINTS + 1) > 1:
            loop.curve.load(merged(loop.curve.points(), factor), loop.curve.width * factor)
        self.unsaved_seconds += time.perf_counter() - started
        self.watcher = None

    def _step(self) -> None:
        loop, rule = self.loop, self.loop.actor.rule
        self.watcher = self.watcher or Watcher(loop, self.states, self.actions, thorough=False)
        now, following = (self.steered.get(loop.steps + ahead) for ahead in (0, 1))
        choices = [now, following] if rule._next_action == UNDECIDED else [following]
        if now is not None and rule._next_action != UNDECIDED:
            loop.actor.insist_on(now)

        def act(s: int) -> int:
            own, given = type(rule).act(rule, s), choices.pop(0) if choices else None
            return own if given is None else given

        vars(rule)["act"], started = act, time.perf_counter()
        try:
            self.update, self.revised = self.watcher.step(), None
        finally:
            del vars(rule)["act"]
        loop.begin_episode()  # So that the agent is always somewhere.
        self.unsaved_seconds += time.perf_counter() - started


def merged(points: Array, factor: int) -> Array:
    """Add up a curve's bins, so many at a time."""
    return np.add.reduceat(points, np.arange(0, len(points), factor)) if len(points) else points


def compile_steps(plan: Plan) -> None:
    Driver(plan.loop(0))
