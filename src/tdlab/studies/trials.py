"""The work of a study: learn and grade some runs of one plan. It runs on any worker."""

import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tdlab.core.curve import EPISODES, LENGTH, RETURN, Curve
from tdlab.core.driver import LANES, Batch, Driver, column
from tdlab.core.loop import Loop, NeedsRoom
from tdlab.core.policy import FunctionPolicy
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import ObservedWorld
from tdlab.errors import CompileError, DivergenceError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.playing import FixedPolicy, Player, measured, playing_loop
from tdlab.features.discretisers import Discretiser, Numbering
from tdlab.features.functions import Called
from tdlab.jit.frames import can_compile
from tdlab.jit.parts import Fixed, parts_within, survey
from tdlab.methods.learner import Learner
from tdlab.methods.support.behaviours import Greedy
from tdlab.studies.measures import estimates, greedy_worth, reader
from tdlab.training.plan import Plan
from tdlab.util.types import Array
from tdlab.values.base import ActionValues

PENDING, FINISHED, DIVERGED, FAILED = range(4)
# A batch's tables should fit in the processor's cache.
BATCH_BYTES = 2_000_000
Results = dict[str, Array]
# Results, and the messages of the runs that failed.
Outcome = tuple[Results, dict[int, str]]
Cancel = threading.Event | None


def blank_results(runs: int, points: int, more: Iterable[str] = ()) -> Results:
    counts = {
        name: np.zeros(runs, np.int64) for name in ("status", "steps", "episodes", "cut_offs")
    }
    figures = {
        name: np.full(runs, np.nan) for name in ("mean_return", "value", "ends", "score", "error")
    }
    curves = ("returns", "lengths", *more)
    counts["stopped_early"] = np.zeros(runs, bool)
    return counts | figures | {name: np.full((runs, points), np.nan) for name in curves}


@dataclass(frozen=True)
class Trial:
    """A plan, with the totals (of episodes or steps) at which its curves have their points."""

    plan: Plan
    marks: Array
    roll_outs: int
    # For an average without a model: the steps that each roll-out leaves out.
    warm_up: int = 0
    # The keys of the curves that were asked for, beside returns and lengths.
    extra: tuple[str, ...] = ()

    @functools.cached_property
    def evaluator(self) -> ExactEvaluator | None:
        env, average = self.plan.env, self.plan.method._average
        return ExactEvaluator(env, env.gamma, average) if isinstance(env, MDP) else None

    @property
    def curves(self) -> list[str]:
        """The keys of the curves that are read from the runs at each mark."""
        usual = ("errors",) if self.evaluator and self.plan.method._predicts else ()
        return sorted({*usual, *self.extra})

    @property
    def can_batch(self) -> bool:
        # A function is asked about one run's world.
        is_asked = any(isinstance(each, FunctionPolicy) for each in self.plan.policies.values())
        return self.plan.compiled and can_compile() and not (self.plan.env.live or is_asked)

    def loop(self, seed: int) -> Loop[Learner]:
        by_steps = not self.plan.budget.episodes
        return self.plan.loop(seed, curve=Curve(len(self.marks), int(self.marks[0]), by_steps))

    def prototype(self) -> Loop[Learner]:
        """Return the loop that a batch copies."""
        loop = self.loop(0)
        for part in parts_within(loop):
            if isinstance(part, Discretiser):  # Only a single run reports it, and it costs 8%.
                part.counts_clipping = Fixed(False)
            if isinstance(part, ActionValues):  # A wrong guess would stall the other runs too.
                part.stop_guessing()
        if "regrets" not in self.curves:
            loop.actor.count_only_if_needed()
        return loop

    def blank(self, runs: int) -> Results:
        return blank_results(runs, len(self.marks), self.curves)

    def run(self, seeds: Array, cancel: Cancel = None) -> Outcome:
        """Return a row of results for each seed."""
        results, prototype = self.blank(len(seeds)), self.prototype()
        messages: dict[int, str] = {}
        arrays = (leaf.value for leaf in survey(prototype)[1] if leaf.field.kind == "array")
        size = 500 + sum(array.nbytes for array in arrays if array.flags.writeable)
        plans = self.plan.method._settles  # Each run pauses for that.
        is_called = any(isinstance(part, Called) for part in parts_within(prototype))
        together = self.can_batch and size < 32 * BATCH_BYTES and not (plans or is_called)
        count = max(1, BATCH_BYTES // size // LANES) * LANES
        batch: Batch[Learner] | None = None
        for first in range(0, len(seeds), count):
            chosen, failure = slice(first, first + count), None
            if together:
                some = seeds[chosen]
                batch = batch.restart(some) if batch else Batch(prototype, some)
                try:
                    self._measure(batch, some, _rows(results, chosen), cancel)
                    continue
                except NeedsRoom:
                    together = False
                except Exception as error:
                    failure = error
            # One at a time, a run can grow, or fail alone.
            alone = {i: self._alone(seeds, i, results, cancel) for i in range(len(seeds))[chosen]}
            if failure is not None and not any(alone.values()):
                raise RuntimeError("A batch failed, though each of its runs works.") from failure
            messages |= {i: message for i, message in alone.items() if message}
        return results, messages

    def _alone(self, seeds: Array, i: int, results: Results, cancel: Cancel) -> str | None:
        row, loop = _rows(results, slice(i, i + 1)), self.loop(int(seeds[i]))
        for name, blank in self.blank(1).items():
            row[name][:] = blank
        try:
            with Driver(loop, self.plan.compiled) as driver:
                self._measure(driver, seeds[i : i + 1], row, cancel)
        except CompileError:
            raise
        except Exception as error:  # The user's environment or rule may raise anything.
            row["status"][:] = DIVERGED if isinstance(error, DivergenceError) else FAILED
            row["steps"][:], row["episodes"][:] = loop.steps, loop.episodes
            if "optima" in row:  # As in the summary, the share is of all runs.
                np.nan_to_num(row["optima"], copy=False)
            return f"{type(error).__name__}: {error}"
        return None

    def _measure(
        self, driver: Driver[Learner], seeds: Array, rows: Results, cancel: Cancel
    ) -> None:
        self._follow(driver, rows, cancel)
        driver.finish(cancel)
        driver.loop.world.close()
        runs = driver.runs()
        rows["steps"][:], rows["episodes"][:] = runs.steps, runs.episodes
        rows["cut_offs"][:], rows["stopped_early"][:] = runs.cut_offs, runs.stop
        sums = runs.curve.sums[:, : len(self.marks)]
        with np.errstate(invalid="ignore"):
            np.divide(sums[..., RETURN], sums[..., EPISODES], out=rows["returns"])
            np.divide(sums[..., LENGTH], sums[..., EPISODES], out=rows["lengths"])
            mean = sums[..., RETURN].sum(axis=1) / rows["episodes"]
        rows["mean_return"][:] = np.where(rows["episodes"] > 0, mean, runs.episode_return)
        if self.evaluator is not None:
            rows["value"][:], rows["ends"][:] = greedy_worth(driver, self.evaluator)
        else:
            with self._player(driver, seeds) as player:
                player.finish(cancel)
            values, scores, rows["ends"][:] = measured(player)
            rows["value"][:], rows["score"][:] = values.mean(axis=1), scores.mean(axis=1)
        rows["status"][:] = FINISHED

    def _follow(self, driver: Driver[Learner], rows: Results, cancel: Cancel) -> None:
        budget = self.plan.budget
        readers = {key: reader(key, self.plan, self.evaluator) for key in self.curves}
        for point, mark in enumerate(self.marks.tolist() if readers else ()):
            driver.aim(*((mark, budget.steps) if budget.episodes else (None, mark)))
            driver.finish(cancel)
            for key, read in readers.items():
                rows[key][:, point] = read(driver)
        if self.plan.method._predicts and "errors" in rows:
            rows["error"][:] = rows["errors"][:, -1]

    def _player(self, trained: Driver[Learner], seeds: Array) -> Driver[Player]:
        """Return a driver that plays each run's final policy."""
        env, world, runs = self.plan.env, trained.loop.world, trained.runs()
        assert isinstance(world, ObservedWorld)
        rankings = estimates(trained).ranking
        first = None if rankings is None else rankings[0]
        policy = FixedPolicy(first, self.plan.followed, world.encoder)
        warm_up = self.warm_up * self.plan.method._average
        loop = playing_loop(
            env, policy, self.roll_outs, int(seeds[0]), warm_up=warm_up, compiled=self.plan.compiled
        )
        if not isinstance(trained, Batch):
            return Driver(loop, self.plan.compiled)
        players = Batch(loop, seeds)
        if isinstance(behaviour := players.runs().actor.behaviour, Greedy):
            behaviour.store.weights[:] = rankings
        for theirs, ours in zip(_numberings(players.runs()), _numberings(runs), strict=True):
            theirs.keys[:], theirs.slots[:] = ours.keys, ours.slots
            column(theirs.count)[:] = ours.count
        return players


def _rows(results: Results, chosen: slice) -> Results:
    return {name: figures[chosen] for name, figures in results.items()}


def _numberings(runs: Loop[Learner] | Loop[Player]) -> list[Numbering]:
    return [part for part in parts_within(runs.world) if isinstance(part, Numbering)]
