"""One run's steps, taken side by side on copies of a live environment.

In each round, every copy starts from the learner as it stands and from a reset, and learns as it
goes. The run then learns from their steps in the copies' order, so who took them cannot matter.
"""

import contextlib
import math
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future, wait
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import cloudpickle
import numpy as np

from tdlab.core.driver import CHUNK_SECONDS, Driver, Pause
from tdlab.core.loop import NEVER, Loop, Snapshot, Stop
from tdlab.core.random import Random
from tdlab.core.stopping import EarlyStopping
from tdlab.errors import TdlabError
from tdlab.jit.parts import parts_within
from tdlab.methods.learner import Learner
from tdlab.training.parcels import NotTheSameProblem, Parcel, identity_for_copies
from tdlab.training.plan import Plan
from tdlab.training.relay import Relay, Tape, record, replay
from tdlab.training.workers import Workers, processes
from tdlab.util import interrupts
from tdlab.util.checks import whole

DEFAULT_COPIES, MAX_COPIES = 8, 10_000
# A copy's steps in a round: enough to be worth the trip, and few enough to share what they show.
FEWEST_STEPS, MOST_STEPS = 128, 10_000
# Episodes with a time limit up to this are always finished.
SHORT_EPISODE = 1000
GRACE_SECONDS = 0.3

# These yield None while there is no tape yet, so that the run can attend to other things.
Tapes = Generator[Tape | None, None, None]


class OutOfTime(Exception):
    """Ends a tape that used up the run's seconds."""


def with_copies(plan: Plan, copies: int | None, workers: Workers) -> Plan:
    """Return the plan with the number of copies that it is to record, if any."""
    if plan.env.live and (workers or copies is not None):
        plan.env.require_one_player("Stepping copies side by side", "Leave out workers and copies.")
        if plan.env.after_in:
            raise TdlabError("Copies do not record afterstates. Leave out workers and copies.")
    if copies is not None:
        return replace(plan, copies=whole("copies", copies, 1, MAX_COPIES))
    return replace(plan, copies=DEFAULT_COPIES) if workers and not plan.copies else plan


@dataclass(frozen=True)
class Round:
    """All that the copies start from. `unsaved` is the rule's memory that a snapshot lacks."""

    plan: Plan
    seed: int
    checked: bool
    snapshot: Snapshot
    unsaved: dict[str, object]
    seconds_left: float

    def lengths(self, copy: int) -> tuple[int, int]:
        """Return the steps after which a copy stops at an episode's end, and stops anyway.

        They grow with the run. A budget only leaves out the steps that it would not reach.
        """
        plan, start = self.plan, self.snapshot
        deepest = start.steps // (2 * (plan.copies or 1))
        share = deepest if plan.method._average else deepest // 4
        least = min(max(share, FEWEST_STEPS), MOST_STEPS)
        finishes = plan.time_limit <= SHORT_EPISODE or start.episode_goal < NEVER
        most = NEVER if finishes else max(deepest, 2 * FEWEST_STEPS)
        needed = start.step_goal - start.steps - copy * least
        if needed <= 0 or start.episodes + copy >= start.episode_goal:
            return 0, 0
        return min(least, needed + 1), min(most, needed + 1)

    def take(self, copy: int) -> Tapes:
        """Take one copy's steps. The first copy minds the time, since the run waits for it."""
        (least, most), loop = self.lengths(copy), self._loop(copy)
        first, tape = loop.steps, record(loop)
        try:
            with Driver(loop, self.plan.compiled, self.checked) as driver:
                deadline = time.perf_counter() + (math.inf if copy else self.seconds_left)
                driver.aim(loop.episode_goal, first + least)
                while least and not loop.finished:
                    if time.perf_counter() > deadline:
                        raise OutOfTime
                    driver.advance()
                    if loop.finished and loop.steps > loop.episode_start:
                        driver.aim(loop.episodes + 1, min(first + most, NEVER))
                    yield None
        except Exception as error:  # The run learns from the steps before it, and then raises it.
            yield tape(error)
        else:
            yield tape(None)

    def _loop(self, copy: int) -> Relay:
        loop = Relay(self.plan.loop(self.seed, self.snapshot))
        loop.early_stopping = EarlyStopping(None)
        vars(loop.actor.rule).update(deepcopy(self.unsaved))
        seeds = np.random.SeedSequence(self.seed, spawn_key=(self.snapshot.steps, copy))
        seed = int(seeds.generate_state(1, np.uint64)[0])
        for part in parts_within(loop):
            if isinstance(part, Random):
                part.restore(Random(seed, part.stream).snapshot())
        return loop


class Gatherer(Driver[Learner]):
    """Advances a run by the steps of its copies. Entering it starts the workers."""

    def __init__(
        self,
        loop: Loop[Learner],
        plan: Plan,
        seed: int,
        checked: bool,
        workers: Workers,
        seconds_left: Callable[[], float],
    ) -> None:
        self.relay = Relay(loop)
        super().__init__(self.relay, plan.compiled, checked)
        self.plan, self.seed, self.seconds_left = plan, seed, seconds_left
        self.identity, self.tapes = identity_for_copies(plan.env), self._all_tapes(workers)
        self.tape_end, self.round_start = loop.steps, loop.steps
        self.error: Exception | None = None
        self.copies = plan.copies or 1
        self.jobs: list[Future[Tape | bytes | None]] = []

    def __enter__(self) -> Self:
        self._load_tape()
        return self

    def __exit__(self, *_: object) -> None:
        self.tapes.close()

    @property
    def is_behind(self) -> bool:
        """Whether steps that were taken in time have still to be learned from."""
        return self.loop.steps < self.tape_end or self.loop.steps == self.round_start

    def advance(self, steps: int = NEVER) -> Pause:
        if self.loop.steps == self.tape_end:
            self._load_tape()
        if self.loop.steps < self.tape_end:
            return super().advance(min(steps, self.tape_end - self.loop.steps))
        if self.loop.finished:
            return Pause.FINISHED
        return Pause.INTERRUPT if interrupts.requested() else Pause.TIME

    @interrupts.interruptible
    def _load_tape(self) -> None:
        if isinstance(self.error, OutOfTime):
            self.loop.stop, self.loop.finished = int(Stop.TIME), True
        elif self.error:
            raise self.error
        elif tape := next(self.tapes):
            # A step is replayed as in a longer run only if the action after it is known.
            usable = max(tape.steps - isinstance(tape.error, OutOfTime), 0)
            self.tape_end, self.error = self.loop.steps + usable, tape.error
            replay(self.relay, tape)
            self.refresh()

    def _all_tapes(self, workers: Workers) -> Tapes:
        if (workers.wanted or 0) > self.copies:
            print(f"Only {self.copies} workers are used. Raise copies for more.", file=sys.stderr)
        with workers.connected() as (count, given), contextlib.ExitStack() as stack:
            executor, count = given, min(count, self.copies)
            if given is not None:
                stack.callback(lambda: [job.cancel() for job in self.jobs])
            elif count > 1:
                executor = stack.enter_context(processes(count))
            # A round of no steps starts the workers and checks their copies, before time counts.
            try:
                list(self._round(executor, step_goal=0))
            except NotTheSameProblem as error:
                if executor is given:
                    raise
                print(f"The steps are taken in this process. {error}", file=sys.stderr)
                list(self._round(executor := None, step_goal=0))
            try:
                yield None
                while True:
                    self.round_start = self.loop.steps
                    yield from self._round(executor, self.loop.step_goal)
            except GeneratorExit:
                if wait(self.jobs, GRACE_SECONDS).not_done:
                    raise  # This kills our processes. Idle ones stay for the next call.

    def _round(self, executor: Executor | None, step_goal: int) -> Tapes:
        start, rule = self.loop.snapshot(), self.loop.actor.rule
        start = replace(start, step_goal=step_goal, curve=start.curve[:0], episodes_per_point=NEVER)
        unsaved = deepcopy({name: getattr(rule, name) for name in start.learner["unsaved"]})
        work = Round(self.plan, self.seed, self.checked, start, unsaved, self.seconds_left())
        parcel = Parcel(work, self.identity)
        if executor is None:
            for copy in range(self.copies):
                yield from parcel.verified_copy().take(copy)
            return
        try:
            self.jobs = [executor.submit(_job, parcel, copy) for copy in range(self.copies)]
            for job in self.jobs:
                while not wait([job], CHUNK_SECONDS).done:
                    yield None
                result = job.result()
                yield pickle.loads(result) if isinstance(result, bytes) else result
        finally:
            parcel.is_wanted = False


def _job(parcel: Parcel[Round], copy: int) -> Tape | bytes | None:
    """Run on a worker. An executor's own pickling may fail on the user's labels and errors."""
    with contextlib.closing(parcel.verified_copy().take(copy)) as tapes:
        tape = next(each for each in tapes if each or not parcel.is_wanted)
    if tape is None or parcel.original is not None:
        return tape
    if tape.error:
        text = "".join(traceback.format_exception(tape.error))
        try:
            pickle.loads(cloudpickle.dumps(tape.error))
        except Exception:
            tape.error = RuntimeError(f"{type(tape.error).__name__}: {tape.error}")
        tape.error.add_note(f"On a worker:\n{text}")
    return cloudpickle.dumps(tape)
