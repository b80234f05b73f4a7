"""What `train` returns."""

import sys
import time
from collections.abc import Mapping, MutableMapping, MutableSequence, MutableSet
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.core import driver as batch
from tdlab.core.curve import EPISODES, LENGTH, RETURN
from tdlab.core.failures import explained
from tdlab.core.labels import Labels
from tdlab.core.loop import Loop
from tdlab.core.policy import greedy
from tdlab.core.random import checked_seed
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.evaluation import recording
from tdlab.evaluation.evaluate import MAX_ROLL_OUTS, ROLL_OUTS
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.grading import Grade, exact_grade, played_grade
from tdlab.evaluation.learned import Learned, learned_from
from tdlab.evaluation.playing import Recorder, RollOuts, play, playing_loop
from tdlab.features.encoder import Encoder
from tdlab.features.spaces import MASK_KEY, flat_mask
from tdlab.jit.parts import Fixed, restore, state_of
from tdlab.methods.base import Method
from tdlab.methods.support.schedules import Budget
from tdlab.saving import archive
from tdlab.saving import runs as saving
from tdlab.training.plan import Plan
from tdlab.util import progress
from tdlab.util.checks import number, whole
from tdlab.util.display import PolicyDisplay
from tdlab.util.types import Array, FilePath
from tdlab.views.text import run_text

if TYPE_CHECKING:
    import pandas as pd

    from tdlab.views.animation import Animation


MUTABLE = (MutableMapping, MutableSequence, MutableSet)


@dataclass(eq=False, repr=False)
class Run(PolicyDisplay):
    """A learner's tables, its learning curve, and all that it needs to go on.

    `q`, `v`, `policy`, `preferences` and `visits` have a row for each state in `states`. With
    tiles they are None, and `values(observation)` stands in for them.
    """

    seed: int
    seconds: float
    encoder: Encoder | Labels
    actions: Labels
    # Every number of the loop that learned it, by path.
    state: Mapping[str, Any]
    # None if it was loaded without its environment or its method. `saved` then stands in.
    plan: Plan | None
    saved: saving.Saved | None = None

    @cached_property
    def learned(self) -> Learned:
        if self.saved:
            return self.saved.learned
        return learned_from(self.state, self._need_env())

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The environment, the method with its defaults filled in, gamma and the budget."""
        return self.saved.settings if self.saved else saving.describe(self._need_plan())

    @property
    def env(self) -> Environment | None:
        return self.plan.env if self.plan else self.saved and self.saved.env  # type: ignore[return-value]

    @property
    def method(self) -> Method | None:
        return self.plan.method if self.plan else None

    @property
    def gamma(self) -> float:
        return self.state["agent.gamma"]

    @property
    def tiled(self) -> bool:
        return isinstance(self.encoder, Encoder) and self.encoder.encoding.kind == "tiles"

    @cached_property
    def q(self) -> Array | None:
        return self._masked(self.learned.q)

    @cached_property
    def preferences(self) -> Array | None:
        return self._masked(self.learned.preferences)

    @cached_property
    def v(self) -> Array | None:
        if self.tiled:
            return None
        return (
            self.learned.v if self.learned.v is not None or self.q is None else self.q.max(axis=1)
        )

    @property
    def policy(self) -> Array | None:
        """The greedy action in each state; for a prediction method, by look-ahead in the model."""
        return self.learned.policy

    @property
    def visits(self) -> Array | None:
        return self.learned.visits

    @property
    def states(self) -> list[Any] | None:
        return None if self.tiled else self.encoder.labels()

    @property
    def steps(self) -> int:
        return self.state["steps"]

    @property
    def episodes(self) -> int:
        return self.state["episodes"]

    @property
    def cut_offs(self) -> int:
        return self.state["cut_offs"]

    @property
    def stopped_early(self) -> bool:
        return self.state["satisfied"]

    @property
    def interrupted(self) -> bool:
        return not self.state["finished"]

    @property
    def reward_rate(self) -> float | None:
        """A differential method's estimate of the reward per step."""
        return self.state.get("agent.reward_rate")

    @property
    def episodes_per_point(self) -> int:
        """Beyond two million episodes, each of `returns` and `lengths` is a mean over this many."""
        return self.state["curve.width"]

    @cached_property
    def returns(self) -> Array:
        return self._curve(RETURN)

    @cached_property
    def lengths(self) -> Array:
        lengths = self._curve(LENGTH)
        return lengths.astype(np.int64) if self.episodes_per_point == 1 else lengths

    @property
    def clipped(self) -> dict[int, float]:
        """For each dimension that left its bounds, the share of observations that were clipped."""
        seen = self.steps + self.episodes + 1
        return self.encoder.clipped(seen) if isinstance(self.encoder, Encoder) else {}

    def values(self, observation: Any) -> Any:
        """Return the action values of a raw observation or, if there are none, its state value."""
        rows, table = self.encoder.rows(observation), self.learned.q
        if table is None:
            assert self.learned.v is not None
            return float(self.learned.v[rows].sum())
        return table[rows].sum(axis=0) if self.q is None else self.q[rows].sum(axis=0)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """Return the greedy action for a raw observation, ready for `env.step`.

        Without a `mask`, it uses the observation's own, or the last one seen in that state.
        """
        rows, ranking = self.encoder.rows(observation), self.learned.ranking
        if mask is None and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        if rows and self.policy is not None and (mask is None or ranking is None):
            return self.actions[self.policy[rows[0]]]
        if ranking is None:
            raise TdlabError("A prediction method has no policy of its own without a model.")
        allowed = None if mask is None else flat_mask(mask, len(self.actions))
        return self.actions[int(greedy(ranking[rows].sum(axis=0), allowed))]

    def grade(self, episodes: int = ROLL_OUTS, seed: int | None = None) -> Grade:
        """Measure the greedy policy: exactly with a model, and otherwise over `episodes`."""
        env, average = self._need_env(), self.settings["average"]
        with progress.waiting("Grading"):
            if isinstance(env, MDP):
                v = self.v if self.settings["predicts"] else None
                evaluator = ExactEvaluator(env, self.gamma, average)
                return exact_grade(evaluator, self.policy, self.visits, v, self._followed())
            loop = self._playing(whole("episodes", episodes, 2, MAX_ROLL_OUTS), seed)
            values, scores = play(loop, self.settings["compiled"])
            values = scores * loop.episodes / loop.steps if average else values
            ends = 1 - loop.cut_offs / loop.episodes
            return played_grade(RollOuts(self.gamma, average, values, scores, ends))

    def record(
        self,
        episodes: int = 1,
        path: FilePath | None = None,
        *,
        epsilon: float = 0.0,
        seed: int | None = None,
    ) -> "pd.DataFrame":
        """Play episodes, at random with probability `epsilon`, and return a log for `td.fit`."""
        if path is not None:
            recording.check_path(path)
        count, epsilon = (
            whole("episodes", episodes, 1, MAX_ROLL_OUTS),
            number("epsilon", epsilon, 0, 1),
        )
        loop = self._playing(count, seed, epsilon=epsilon, player=Recorder)
        play(loop, self.settings["compiled"])
        return recording.log_frame(loop, self._need_env(), path)

    def animate(self, path: FilePath | None = None, *, seed: int | None = None) -> "Animation":
        """Play one episode. The result shows in a notebook, and saves as a GIF."""
        from tdlab.views.animation import animate

        return animate(self, self._need_env(), self.seed if seed is None else seed, path)

    def resume(
        self, episodes: int | None = None, steps: int | None = None, *, save: FilePath | None = None
    ) -> "Run":
        """Return a longer run: by so many `episodes` or `steps`, or to the end of the budget."""
        plan, more = self._need_plan(), Budget(episodes, steps)
        if not more and not self.interrupted:
            raise TdlabError("This run has used its budget. Give more episodes or steps.")
        loop = plan.loop(self.seed)
        for name in (name for name, kept in vars(loop.agent).items() if isinstance(kept, MUTABLE)):
            raise TdlabError(
                f"self.{name} is not kept with a run, so it cannot go on. Keep a method's memory "
                "in numbers, NumPy arrays and the task's stores."
            )
        try:
            restore(loop, self.state)
        except (KeyError, ValueError) as error:
            raise TdlabError(
                f"The run does not fit this environment and method: {error}."
            ) from None
        loop.world.open(self._names())
        loop.checks_indices = Fixed(self.saved is not None)
        if plan.env.live:
            loop.abandon_episode()
        if more:
            loop.satisfied = False
            episodes = more.episodes and loop.episodes + more.episodes
            loop.aim(episodes, more.steps and loop.steps + more.steps)
        return learn(plan, loop, self.seed, self.seconds, save)

    def save(self, path: FilePath) -> None:
        saving.save_run(self, path)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each state: its label, greedy action, value and visits."""
        from tdlab.views.frames import run_frame

        return run_frame(self)

    def to_dict(self) -> dict[str, Any]:
        counts = (
            "seed",
            "steps",
            "episodes",
            "cut_offs",
            "seconds",
            "stopped_early",
            "interrupted",
        )
        facts = {name: getattr(self, name) for name in (*counts, "clipped", "v", "policy")}
        return {name: self.settings[name] for name in ("env", "method", "gamma")} | facts

    def __repr__(self) -> str:
        return run_text(self)

    def tables_to_play(self) -> dict[str, Any]:
        if self.settings["predicts"]:
            return {"policy": self._followed(), "state": self.state, "names": self._names()}
        return {"ranking": self.learned.ranking, "state": self.state, "names": self._names()}

    def _playing(self, episodes: int, seed: int | None, **options: Any) -> Loop:
        seed = self.seed if seed is None else checked_seed(seed)
        loop = playing_loop(self._need_env(), episodes, seed, **self.tables_to_play(), **options)
        loop.checks_indices = Fixed(self.saved is not None)
        return loop

    def _followed(self) -> Array | None:
        return self.saved.followed if self.saved else getattr(self.method, "policy", None)

    def _names(self) -> dict[Any, int]:
        return self.encoder.names if isinstance(self.encoder, Encoder) else {}

    def _masked(self, table: Array | None) -> Array | None:
        if table is None or self.tiled:
            return None
        return table if self.learned.mask is None else np.where(self.learned.mask, table, -np.inf)

    def _curve(self, column: int) -> Array:
        sums = self.state["curve.sums"][: self.state["curve.bin"] + (self.episodes > 0)]
        return sums[:, column] / sums[:, EPISODES]

    def _need_env(self) -> Environment:
        if self.env is None:
            raise TdlabError(
                f"This needs the environment, {self.settings['env']}, which is your own and so is "
                "not in the file. Pass it again: td.load(path, env=...), or --env."
            )
        return self.env

    def _need_plan(self) -> Plan:
        if self.plan is None:
            self._need_env()
            raise TdlabError(
                f"This needs the method, {self.settings['method']}, which is your own and so is "
                "not in the file. Pass it again: td.load(path, method=...), or --method."
            )
        return self.plan


def learn(plan: Plan, loop: Loop, seed: int, seconds: float, save: FilePath | None) -> Run:
    """Run a loop to its goal. Ctrl-C returns the run so far; an error carries it as `.run`."""

    def so_far() -> Run:
        taken = seconds + time.perf_counter() - started
        return Run(
            seed, taken, plan.env.encoder(loop.world), plan.env.actions, state_of(loop), plan
        )

    if save is not None:
        archive.earlier_header(save)
    started = saved_at = time.perf_counter()
    first_episode, first_step = loop.episodes, loop.steps
    try:
        with explained(loop), progress.bar("Learning") as report:
            batch.prepare(loop, plan.compiled)
            started = saved_at = time.perf_counter()
            for _ in batch.run(loop, plan.compiled):
                report(
                    max(
                        (loop.episodes - first_episode) / (loop.episode_goal - first_episode),
                        (loop.steps - first_step) / (loop.step_goal - first_step),
                    )
                )
                if save is not None and time.perf_counter() > saved_at + archive.CHECKPOINT_SECONDS:
                    began = time.perf_counter()
                    so_far().save(save)
                    saved_at = time.perf_counter() + 10 * (time.perf_counter() - began)
    except KeyboardInterrupt:
        print(f"Interrupted at step {loop.steps:,}; what was learned is kept.", file=sys.stderr)
    except Exception as error:
        if loop.steps > first_step:
            vars(error)["run"] = so_far()
            error.add_note(
                f"tdlab kept the {loop.steps:,} steps learned so far, as this error's .run."
            )
            if save is not None:
                so_far().save(save)
        raise
    run = so_far()
    if save is not None:
        run.save(save)
    return run
