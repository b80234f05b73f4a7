"""The work of a study: learn and grade some runs of one plan. It runs on any worker."""

import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core.curve import EPISODES, LENGTH, RETURN, Curve
from tdlab.core.driver import LANES, Batch, Single
from tdlab.core.failures import explained
from tdlab.core.loop import Loop, NeedsRoom
from tdlab.core.policy import greedy, greedy_stack
from tdlab.envs.models.mdp import MDP
from tdlab.errors import CompileError, DivergenceError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.grading import root_mean_square
from tdlab.evaluation.learned import V, ranking_path
from tdlab.evaluation.playing import KNOWN_STATES, playing_loop
from tdlab.evaluation.solution import look_ahead
from tdlab.features.discretisers import Discretiser
from tdlab.jit.parts import Fixed, parts_within, state_of
from tdlab.training.plan import Plan
from tdlab.util.types import Array

PENDING, FINISHED, DIVERGED, FAILED = range(4)
# A batch's tables should fit in the processor's cache.
BATCH_BYTES = 2_000_000
Results = dict[str, Array]


class Cancelled(BaseException):
    """Ends a worker thread's task after Ctrl-C."""


def blank_results(runs: int, points: int, predicts: bool) -> Results:
    counts = {
        name: np.zeros(runs, np.int64) for name in ("status", "steps", "episodes", "cut_offs")
    }
    figures = {
        name: np.full(runs, np.nan) for name in ("mean_return", "value", "ends", "score", "error")
    }
    curves = ("returns", "lengths", "errors") if predicts else ("returns", "lengths")
    counts["stopped_early"] = np.zeros(runs, bool)
    return counts | figures | {name: np.full((runs, points), np.nan) for name in curves}


@dataclass(frozen=True)
class Trial:
    """A plan, with the totals (of episodes or steps) at which its curves have their points."""

    plan: Plan
    marks: Array
    roll_outs: int

    @functools.cached_property
    def evaluator(self) -> ExactEvaluator | None:
        env = self.plan.env
        return (
            ExactEvaluator(env, env.gamma, self.plan.method.average_reward)
            if isinstance(env, MDP)
            else None
        )

    @functools.cached_property
    def truth(self) -> tuple[Array, Array] | None:
        if self.evaluator is None or not self.plan.method.predicts:
            return None
        return self.evaluator.true_values(getattr(self.plan.method, "policy", None))

    def loop(self, seed: int) -> Loop:
        by_steps = not self.plan.budget.episodes
        return self.plan.loop(seed, Curve(len(self.marks), int(self.marks[0]), by_steps))

    def prototype(self) -> Loop:
        """Return the loop that a batch copies."""
        loop = self.loop(0)
        for part in parts_within(loop):
            if isinstance(
                part, Discretiser
            ):  # Only a single run reports it, and it costs 8% of a step.
                part.counts_clipping = Fixed(False)
        return loop

    def blank(self, runs: int) -> Results:
        return blank_results(runs, len(self.marks), self.truth is not None)

    def run(
        self, seeds: Array, cancel: threading.Event | None = None
    ) -> tuple[Results, dict[int, str]]:
        """Return a row of results for each seed, and the messages of the runs that failed."""
        results, messages = self.blank(len(seeds)), {}
        prototype = self.prototype()
        size = sum(np.asarray(value).nbytes for value in state_of(prototype).values())
        together = self.plan.compiled and not self.plan.env.live and size < 32 * BATCH_BYTES
        count = max(1, BATCH_BYTES // size // LANES) * LANES
        batch: Batch | None = None
        for first in range(0, len(seeds), count):
            chosen = range(first, min(first + count, len(seeds)))
            rows = {name: column[first : chosen.stop] for name, column in results.items()}
            if together:
                try:
                    some = seeds[first : chosen.stop]
                    batch = batch.restart(some) if batch else Batch(prototype, some)
                    self._measure(batch, some, rows, cancel)
                    continue
                except CompileError:
                    raise
                except Exception as error:  # One at a time, a run can grow, or fail alone.
                    together = not isinstance(error, NeedsRoom)
            for i in chosen:
                row = {name: column[i : i + 1] for name, column in results.items()}
                if message := self._alone(seeds[i : i + 1], row, cancel):
                    messages[i] = message
        return results, messages

    def _alone(self, seed: Array, row: Results, cancel: threading.Event | None) -> str | None:
        for name, column in self.blank(1).items():
            row[name][:] = column
        loop = self.loop(int(seed[0]))
        try:
            with explained(loop):
                self._measure(Single(loop, self.plan.compiled), seed, row, cancel)
        except CompileError:
            raise
        except Exception as error:
            row["status"][:] = DIVERGED if isinstance(error, DivergenceError) else FAILED
            row["steps"][:], row["episodes"][:] = loop.steps, loop.episodes
            return f"{type(error).__name__}: {error}"
        return None

    def _measure(self, runs: Batch | Single, seeds: Array, rows: Results, cancel: Any) -> None:
        budget = self.plan.budget
        if self.truth is None:
            _finish(runs.run(), cancel)
        else:
            states, values = self.truth
            for point, mark in enumerate(self.marks.tolist()):
                runs.aim(*((mark, budget.steps) if budget.episodes else (None, mark)))
                _finish(runs.run(), cancel)
                rows["errors"][:, point] = root_mean_square(runs[V][:, states, 0] - values)
            rows["error"][:] = rows["errors"][:, -1]
        for name in ("steps", "episodes", "cut_offs"):
            rows[name][:] = runs[name]
        rows["stopped_early"][:] = runs["satisfied"]
        sums = runs["curve.sums"][:, : len(self.marks)]
        with np.errstate(invalid="ignore"):
            np.divide(sums[..., RETURN], sums[..., EPISODES], out=rows["returns"])
            np.divide(sums[..., LENGTH], sums[..., EPISODES], out=rows["lengths"])
            mean = sums[..., RETURN].sum(axis=1) / rows["episodes"]
        rows["mean_return"][:] = np.where(rows["episodes"] > 0, mean, runs["episode_return"])
        if self.evaluator is not None:
            rows["value"][:], rows["ends"][:] = self.evaluator.worth(self._policies(runs))
        else:
            self._roll_out(runs, seeds, rows, cancel)
        rows["status"][:] = FINISHED

    def _policies(self, runs: Batch | Single) -> Array:
        env = self.plan.env
        assert isinstance(env, MDP)
        if path := ranking_path(runs):
            return greedy_stack(runs[path], env.model.mask[: env.n_states])
        return np.array(
            [greedy(look_ahead(env, env.gamma, env.lifted(v)), None) for v in runs[V][..., 0]]
        )

    def _roll_out(self, runs: Batch | Single, seeds: Array, rows: Results, cancel: Any) -> None:
        env, path = self.plan.env, ranking_path(runs)
        loop = playing_loop(
            env,
            self.roll_outs,
            int(seeds[0]),
            ranking=None if path is None else runs[path][0],
            policy=getattr(self.plan.method, "policy", None),
            state=state_of(runs.loop),
            names=env.encoder(runs.loop.world).names,
        )
        played: Batch | Single = Single(loop, self.plan.compiled)
        if isinstance(runs, Batch):
            played = Batch(loop, seeds)
            if path is not None:
                played["agent.behaviour.store.weights"][:] = runs[path][..., : env.n_actions]
            for known in played if env.n_states is None else ():
                if known.startswith(KNOWN_STATES):
                    played[known][:] = runs[known]
        with explained(loop):
            _finish(played.run(), cancel)
        total = played["curve.sums"][..., RETURN].sum(axis=1)
        rows["score"][:], rows["ends"][:] = (
            total / self.roll_outs,
            1 - played["cut_offs"] / self.roll_outs,
        )
        by_step = self.plan.method.average_reward
        rows["value"][:] = (
            total / played["steps"] if by_step else played["agent.discounted"].mean(axis=1)
        )


def _finish(chunks: Iterator[None], cancel: threading.Event | None) -> None:
    for _ in chunks:
        if cancel is not None and cancel.is_set():
            raise Cancelled
