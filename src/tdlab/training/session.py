"""One stretch of learning, with its callback and checkpoints. However it ends, the run is whole."""

import contextlib
import math
import sys
from dataclasses import replace

import numpy as np

from tdlab.core.driver import Driver, Pause
from tdlab.core.loop import NEVER, Loop, Snapshot, Stop
from tdlab.core.state import State
from tdlab.envs.identity import Identity, identity_of, unstepped_identity
from tdlab.errors import DivergenceError, TdlabError
from tdlab.evaluation.learned import Tables
from tdlab.features.encoder import Encoder
from tdlab.features.maps import FeatureMap
from tdlab.jit.compiler import clock
from tdlab.jit.frames import can_compile, users_code
from tdlab.methods.learner import Learner
from tdlab.methods.support.schedules import Budget
from tdlab.saving.checkpoints import Checkpoints, attach, protect_unfinished
from tdlab.training import replay
from tdlab.training.gathering import Gatherer, with_copies
from tdlab.training.plan import Plan
from tdlab.training.run import Callback, Run
from tdlab.training.workers import Workers
from tdlab.util import interrupts, progress
from tdlab.util.checks import whole
from tdlab.util.types import FilePath

DEFAULT_EVERY = 1000
# A step that breaks off is repaired by replaying from a snapshot that is at most this old.
SNAPSHOT_SECONDS = 2.0
# Values this many times any return seen are on their way to infinity.
BLOWN_UP = 1e12
FROZEN = (
    "The callback changed a value that your compiled simulator or method reads, and compiled code "
    "keeps the old one. Pass compiled=False to td.train, or call error.run.resume() to "
    "compile anew."
)


class Session:
    def __init__(
        self,
        plan: Plan,
        seed: int,
        earlier: Run | None = None,
        save: FilePath | None = None,
        callback: Callback | None = None,
        every: int | None = None,
    ) -> None:
        if not callable(callback) and (callback, every) != (None, None):
            raise TdlabError(f"callback must be a function of the run, not {callback!r}.")
        self.plan, self.seed, self.earlier, self.callback = plan, seed, earlier, callback
        self.every = (
            whole("every", DEFAULT_EVERY if every is None else every) if callback else NEVER
        )
        self.identity = earlier.identity if earlier else None
        if save is not None:
            self.identity = identity_of(plan.env)
        self.checkpoints = None if save is None else self._checkpoints(save)
        self.problem_before = unstepped_identity(plan.env)
        # Shared with every run handed out, and filled in when learning ends.
        self.trained_on: Identity = {}
        self.trusted = earlier is None or earlier.trusted
        self.seconds = earlier.seconds if earlier else 0.0
        self.last_whole: Snapshot | None = None
        self.mid_step = False

    def learn(
        self, loop: Loop[Learner], workers: Workers, driver: Driver[Learner] | None = None
    ) -> Run:
        """Run a loop to its goal. Ctrl-C returns the run so far; an error carries it as `.run`."""
        self.loop = loop
        self.last_whole = loop.snapshot() if self.earlier else None
        try:
            driver = driver or self._driver(workers)
            self.loop = driver.loop
            replay.check_against_python(self.plan, self.seed, driver)
        except KeyboardInterrupt:
            self.trained_on |= self.problem_before
            return self._announced(self.so_far())
        return interrupts.deferring(lambda: self._learn(driver))

    def _driver(self, workers: Workers) -> Driver[Learner]:
        plan, checked = self.plan, not self.trusted
        if plan.copies and plan.env.live:
            return Gatherer(self.loop, plan, self.seed, checked, workers, self._seconds_left)
        return Driver(self.loop, plan.compiled, checked)

    def _seconds_left(self) -> float:
        return (self.plan.budget.seconds or math.inf) - self.seconds

    def _learn(self, driver: Driver[Learner]) -> Run:
        loop, first_step = self.loop, self.loop.steps
        try:
            with driver:
                self._advance(driver)
        except KeyboardInterrupt as interrupt:
            if self.mid_step and not interrupts.arose_in_users_code(interrupt):
                self.loop = replay.rebuilt(self.plan, self.seed, self.last_whole, loop)
        except Exception as error:
            raise self._failure(error, loop.steps > first_step) from error.__cause__
        finally:
            self._note_problem()
        run = self._announced(self.so_far())
        kept = ""
        if self.checkpoints and self._must_not_save(run):
            kept = f", so {self.checkpoints.path} keeps its last good state"
        # In a table, a user's rule may mean a huge value, as a way to bar an action.
        if kept or (not self.plan.env.tabular and _is_blown_up(run)):
            blown = DivergenceError(
                f"The values are far beyond any return: the method diverges{kept}. "
                "Lower alpha or gamma."
            )
            attach(blown, "run", run)
            raise blown
        if self.checkpoints:
            self.checkpoints.finally_save(run, "run")
        return run

    def so_far(self) -> Run:
        plan, encoder = self.plan, self.plan.env.encoder(self.loop.world)
        return Run(
            encoder.copy() if isinstance(encoder, Encoder) else encoder,
            plan.env.actions,
            Tables.of(self.loop, plan.env),
            plan.env,
            plan.followed,
            plan.settings,
            self.seed,
            self.seconds,
            self.loop.snapshot(),
            plan,
            self.identity,
            self.trusted,
            self.trained_on,
            minimise=plan.env.minimise,
            horizon=plan.env.horizon,
        )

    def _note_problem(self) -> None:
        """What learning itself changed, such as a counter, is no part of the problem."""
        after = self.problem_before
        with contextlib.suppress(Exception, KeyboardInterrupt):  # That must not cost the run.
            after = unstepped_identity(self.plan.env)
        self.trained_on.update(sorted(self.problem_before.items() & after.items()))

    def _advance(self, driver: Driver[Learner]) -> None:
        loop, snapshots = self.loop, progress.Throttle(SNAPSHOT_SECONDS)
        first = np.array([loop.episodes, loop.steps, self.seconds])
        goals = np.array([loop.episode_goal, loop.step_goal, self.plan.budget.seconds or math.inf])
        frozen = self._frozen()
        with progress.bar("Learning") as report:
            while not loop.finished:
                next_call = (loop.steps // self.every + 1) * self.every
                self.mid_step, started = True, clock()
                try:
                    pause = driver.advance(next_call - loop.steps)
                finally:
                    self.seconds += clock() - started
                self.mid_step = False
                if loop.steps == next_call and self._calls_a_halt(self.so_far()):
                    loop.stop, loop.finished = loop.stop or int(Stop.CALLBACK), True
                if loop.steps == next_call and not loop.finished and frozen != self._frozen():
                    raise TdlabError(FROZEN)
                is_behind = isinstance(driver, Gatherer) and driver.is_behind
                if self._seconds_left() <= 0 and not (loop.finished or is_behind):
                    loop.stop, loop.finished = int(Stop.TIME), True
                if pause is Pause.INTERRUPT or loop.finished:
                    return
                report(max(((loop.episodes, loop.steps, self.seconds) - first) / (goals - first)))
                snapshots.do(self._take_snapshot)
                if self.checkpoints:
                    self.checkpoints.now_and_then(self._fit_to_save)

    @interrupts.interruptible
    def _calls_a_halt(self, run: Run) -> bool:
        return self.callback is not None and bool(self.callback(run))

    def _frozen(self) -> object:
        """Hash what is compiled in, if a callback could change it."""
        return self.callback and self.plan.compiled and can_compile() and users_code(self.loop)

    def _take_snapshot(self) -> None:
        self.last_whole = self.loop.snapshot()

    def _failure(self, error: Exception, has_learned: bool) -> Exception:
        """Return the error to raise, with the run up to the last whole step."""
        if self.mid_step and not interrupts.arose_in_users_code(error):
            self.trusted, broken = False, self.loop
            if replay.runs_compiled_code_of_the_user(self.plan, broken):
                if not self.plan.env.live:
                    self.loop = replay.rebuilt(self.plan, self.seed, self.last_whole, broken)
                error = replay.python_error(self.plan, self.seed, self.loop) or error
        if has_learned:
            attach(error, "run", run := self.so_far())
            is_good = not isinstance(error, DivergenceError) and not self._must_not_save(run)
            if self.checkpoints and is_good:
                try:
                    self.checkpoints.finally_save(run, "run")
                except TdlabError as unsaved:
                    error.add_note(str(unsaved))
        return error

    def _announced(self, run: Run) -> Run:
        if run.interrupted:
            print(f"Interrupted at step {run.steps:,}; what was learned is kept.", file=sys.stderr)
        return run

    def _checkpoints(self, path: FilePath) -> Checkpoints:
        def grew_from(header: State) -> bool:
            earlier = self.earlier
            steps = header.get("snapshot", {}).get("steps", 0)
            return bool(earlier and header["seed"] == self.seed and steps <= earlier.steps)

        checkpoints = Checkpoints(path, "run", grew_from)
        if checkpoints.holds_other_unfinished_work:
            raise TdlabError(
                f"{checkpoints.draft} holds unfinished work. Go on with it "
                "(td.load(path).resume(save=path), or --resume), or delete it."
            )
        if checkpoints.earlier and not grew_from(checkpoints.earlier):
            job = {"settings": self.plan.settings, "identity": self.identity, "seed": None}
            protect_unfinished(path, checkpoints.earlier, job, is_finished=True)
        return checkpoints

    def _fit_to_save(self) -> Run | None:
        return None if self._must_not_save(run := self.so_far()) else run

    def _must_not_save(self, run: Run) -> bool:
        """Values that are blowing up must not replace good ones."""
        return bool(self.checkpoints and self.checkpoints.path.exists() and _is_blown_up(run))


def resume(
    run: Run,
    more: Budget,
    workers: Workers,
    save: FilePath | None,
    callback: Callback | None,
    every: int | None,
) -> Run:
    snapshot = run.snapshot
    run.require_env()
    if run.plan is None:
        raise TdlabError(
            f"This needs the method, {run.settings['method']}, which is your own and so is "
            "not in the file. Pass it again: td.load(path, method=...), or --method."
        )
    if not more and (
        snapshot.stop in (Stop.RULE, Stop.TIME, Stop.SETTLED) or not snapshot.has_budget_left
    ):
        raise TdlabError("This run has used its budget. Give more episodes, steps or seconds.")
    for name in snapshot.learner["unsaved"]:
        raise TdlabError(
            f"self.{name} is not kept with a run, so it cannot go on. Keep a method's memory "
            "in numbers, NumPy arrays and the task's stores."
        )
    plan = with_copies(run.plan, None, workers)
    if more:  # The first budget's episodes and steps stay, since they time the schedules.
        seconds = more.seconds and run.seconds + more.seconds
        plan = replace(plan, budget=replace(plan.budget, seconds=seconds))
    session = Session(plan, run.seed, run, save, callback, every)
    try:
        loop = plan.loop(run.seed, snapshot)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TdlabError(f"The run does not fit this environment and method: {error}.") from error
    if plan.env.live:
        loop.abandon_episode()
    loop.stop = int(Stop.NONE)
    if more:
        episodes = more.episodes and loop.episodes + more.episodes
        loop.aim(episodes, more.steps and loop.steps + more.steps)
    else:
        loop.aim(loop.episode_goal, loop.step_goal)
    return session.learn(loop, workers)


def _is_blown_up(run: Run) -> bool:
    initial = getattr(run.method, "initial", None)
    known = [1.0, run.snapshot.episode_return, run.returns, 0 if initial is None else initial]
    learned = [table for table in (run.tables.q, run.tables.v) if table is not None]
    scale, size = (max(_largest(x) for x in [0.0, *each]) for each in (known, learned))
    features = getattr(run._after or run.encoder, "discretiser", None)
    if isinstance(features, FeatureMap):  # Small features need large weights.
        size *= math.sqrt(features.scale[0])
    return size > BLOWN_UP * scale


def _largest(values: State) -> float:
    sizes = np.abs(values)
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))
