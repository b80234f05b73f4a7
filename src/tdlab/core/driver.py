"""The one driver. It advances a loop, or many copies of it, and pauses where they are whole."""

import enum
import threading
import time
from collections.abc import Callable
from typing import Generic, Self, cast

from tdlab.core.loop import (
    NEVER,
    Loop,
    NeedsPlanning,
    NeedsRoom,
    OutsideSpace,
    SomeActor,
    take_steps,
)
from tdlab.core.random import Random, starting_points
from tdlab.errors import DivergenceError, TdlabError
from tdlab.jit import patience
from tdlab.jit.frames import Copies, Frames, can_compile, stacked_alone
from tdlab.jit.parts import parts_within
from tdlab.util import interrupts
from tdlab.util.types import Array

CHUNK_SECONDS = 0.05
LANES = 4
SHORT_EPISODE = 10


class Pause(enum.Enum):
    FINISHED = "The budget is used, or the run was stopped."
    STEPS = "The steps that were asked for are taken."
    TIME = "A moment has passed: time for progress, a checkpoint, or another user's turn."
    ROOM = "Memory was full, and has been enlarged."
    PLANNING = "The actor has planned."
    INTERRUPT = "The user pressed Ctrl-C."


class Driver(Generic[SomeActor]):
    """`loop` is up to date at every pause. Leaving a `with` block closes its world.

    With `checked`, compiled code checks every index, as it must for state from a file.
    """

    lanes = 1

    def __init__(self, loop: Loop[SomeActor], compiled: bool = True, checked: bool = False) -> None:
        self.loop, self.checked = loop, checked
        self._frames = self._lay_out() if compiled and can_compile() else None
        self.kernel: Callable[..., int] = take_steps
        self._choose_kernel()
        self._first, self._quota = 0, 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.world.close()

    def advance(self, steps: int = NEVER) -> Pause:
        """Take up to `steps` steps, for at most a moment. Return why it paused."""
        if self.kernel is take_steps:
            self._choose_kernel()
        quota, started = min(steps, self._quota), time.perf_counter()
        try:
            finished = self._take(quota)
        except NeedsRoom:
            self._make_room()
            return Pause.ROOM
        except NeedsPlanning:
            self._plan()
            return Pause.INTERRUPT if interrupts.requested() else Pause.PLANNING
        except OutsideSpace:
            raise TdlabError(self.loop.world.complaint()) from None
        except DivergenceError:
            raise DivergenceError(
                f"A value became NaN or infinite at step {self.loop.steps + 1:,}: the method "
                "diverged. Lower alpha or gamma, or scale rewards down."
            ) from None
        elapsed = max(time.perf_counter() - started, 1e-6)
        self._quota = max(1, min(16 * self._quota, int(quota * CHUNK_SECONDS / elapsed), NEVER))
        if finished:
            return Pause.FINISHED
        if interrupts.requested():
            return Pause.INTERRUPT
        return Pause.STEPS if quota == steps else Pause.TIME

    def finish(self, cancel: threading.Event | None = None, steps: int = NEVER) -> None:
        """Advance to the goal, or by `steps`. Ctrl-C or `cancel` raises KeyboardInterrupt."""
        goal, pause = self.loop.steps + steps, Pause.TIME
        while pause is not Pause.FINISHED and self.loop.steps < goal:
            pause = self.advance(goal - self.loop.steps)
            if pause is Pause.INTERRUPT or (cancel and cancel.is_set()):
                raise KeyboardInterrupt

    def aim(self, episodes: int | None, steps: int | None) -> None:
        """Set later totals at which to stop."""
        self.loop.aim(episodes, steps)
        self.refresh()

    def refresh(self) -> None:
        """Take note of changes that Python has made to the loop."""
        old, self._first = self._frames, 0
        if old:
            self._frames = self._lay_out()
            if self._frames.layout != old.layout:  # The old code would read the wrong memory.
                self._choose_kernel()

    def runs(self) -> Loop[SomeActor]:
        """Return the loop with a first axis over runs on each of its numbers and arrays."""
        return stacked_alone(self.loop)

    def _lay_out(self) -> Frames:
        return Frames(self.loop)

    def _choose_kernel(self) -> None:
        """Compile, unless the steps that are left would be over sooner in plain Python."""
        if self._frames:
            self._entry = self._frames.entry_point(take_steps, self.checked, self.lanes)
            loop = self.loop
            episodes = loop.episode_goal - loop.episodes
            steps = min(loop.step_goal - loop.steps, SHORT_EPISODE * episodes)
            is_plain = self._entry.patience and self.lanes == 1 and steps <= patience.MOST_STEPS
            self.kernel = take_steps if is_plain else self._entry.compiled()

    def _take(self, quota: int) -> bool:
        if self._frames is None:
            self.kernel([self.loop], 0, 1, quota)
        elif self.kernel is take_steps:
            try:
                with self._entry.patience.spending():
                    self.kernel([self.loop], 0, 1, quota)
            finally:  # Each number gets its type back, so that the layout stays the same.
                self._frames.read_again()
                self._frames.write_back()
        else:
            try:
                self.kernel(self._frames.rows.ctypes.data, 0, 1, quota)
            finally:
                self._frames.write_back()
        return self.loop.finished

    def _make_room(self) -> None:
        self.loop.make_room()
        self.refresh()

    def _plan(self) -> None:
        self.loop.plan()
        if self._frames:
            self._frames.read_again()


class Batch(Driver[SomeActor]):
    """Compiled copies of a fresh loop that differ only in their seeds. They raise `NeedsRoom`."""

    lanes = LANES

    def __init__(self, loop: Loop[SomeActor], seeds: Array) -> None:
        self.count = len(seeds)
        super().__init__(loop)
        self._seed(seeds)

    def restart(self, seeds: Array) -> "Batch[SomeActor]":
        """Return a fresh batch for other seeds, in the same memory if there are as many."""
        if len(seeds) != self.count:
            return Batch(self.loop, seeds)
        self._copies.reset()
        self._seed(seeds)
        return self

    def aim(self, episodes: int | None, steps: int | None) -> None:
        runs, self._first = self.runs(), 0
        column(runs.episode_goal)[:], column(runs.step_goal)[:] = episodes or NEVER, steps or NEVER
        column(runs.finished)[:], column(runs.next_event)[:] = runs.is_done(), 0

    def runs(self) -> Loop[SomeActor]:
        return cast(Loop[SomeActor], self._copies.stacked)

    def _lay_out(self) -> Frames:
        self.loop.finished = True  # The copies that only fill up the last lanes stay so.
        self._copies = Copies(self.loop, self.count, spare=LANES - 1)
        return self._copies

    def _seed(self, seeds: Array) -> None:
        for part in parts_within(self.runs()):
            if isinstance(part, Random):
                column(part.counter)[:] = starting_points(seeds, column(part.stream)[0].item())
        self.aim(self.loop.episode_goal, self.loop.step_goal)

    def _take(self, quota: int) -> bool:
        self._first = self.kernel(self._copies.rows.ctypes.data, self._first, self.count, quota)
        return self._first >= self.count

    def _make_room(self) -> None:
        raise NeedsRoom

    def _plan(self) -> None:
        raise NeedsRoom


def column(of_runs: object) -> Array:
    """Give the right type to a number of `Driver.runs()`, which is an array over the runs."""
    return cast(Array, of_runs)
