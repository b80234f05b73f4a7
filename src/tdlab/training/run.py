"""What `train` returns."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tdlab.core.costs import turned, turned_fields
from tdlab.core.curve import EPISODES, LENGTH, RETURN
from tdlab.core.driver import Driver
from tdlab.core.labels import check_distinct_as_text
from tdlab.core.loop import Snapshot, Stop
from tdlab.core.random import checked_seed
from tdlab.core.state import State
from tdlab.envs.base import Environment
from tdlab.envs.identity import Identity, change_since, identity_of
from tdlab.envs.models.mdp import MDP
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.games import exact_game_grade, played_game_grade
from tdlab.evaluation.grading import OF_REWARDS, Grade, exact_grade, played_grade
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.playing import MAX_ROLL_OUTS, FixedPolicy, RollOuts, roll_out
from tdlab.evaluation.recording import log_frame, recording_loop
from tdlab.evaluation.shipping import Shippable
from tdlab.evaluation.sizing import roll_out_enough
from tdlab.features.encoder import Encoder
from tdlab.methods.base import Method
from tdlab.methods.support.schedules import Budget
from tdlab.saving.archive import earlier_header, write_archive
from tdlab.saving.checkpoints import protect_unfinished
from tdlab.saving.schema import SavedRun, Settings
from tdlab.training import review
from tdlab.training.plan import Plan
from tdlab.training.workers import Workers
from tdlab.util import progress
from tdlab.util.checks import number, whole
from tdlab.util.output import writable, write_csv
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tdlab.views.animation import Animation

Callback: TypeAlias = Callable[["Run"], object]


@dataclass(eq=False, repr=False)
class Run(Learned, Shippable):
    """What a method learned, its learning curve, and all that it needs to go on.

    `q`, `v`, `policy`, `preferences` and `visits` have a row for each state in `states`. With
    features they are None, and `values(observation)` stands in for them.
    """

    settings: Settings
    seed: int
    seconds: float
    snapshot: Snapshot
    # None if it was loaded without its environment or its method.
    plan: Plan | None
    # Of the problem, where that has been worked out.
    identity: Identity | None = None
    # False if it came from a file or an error. Compiled code then checks every index.
    trusted: bool = True
    # The user's code and data as they were while it learned.
    trained_on: Identity = field(default_factory=dict)

    @property
    def method(self) -> Method | None:
        """The method, with its defaults filled in."""
        return self.plan.method if self.plan else None

    @property
    def gamma(self) -> float:
        """The discount."""
        return self.settings["gamma"]

    @property
    def copies(self) -> int | None:
        """The copies of a live environment that took its steps, if it was not stepped itself."""
        return self.settings["copies"] if self.settings["live"] else None

    @property
    def steps(self) -> int:
        """The steps taken."""
        return self.snapshot.steps

    @property
    def episodes(self) -> int:
        """The episodes that have ended or been cut off."""
        return self.snapshot.episodes

    @property
    def cut_offs(self) -> int:
        """The episodes that were cut off."""
        return self.snapshot.cut_offs

    @property
    def stopped_early(self) -> bool:
        """Whether it was stopped by a rule or a callback, or because it had settled."""
        return self.snapshot.stop not in (Stop.NONE, Stop.TIME)

    @property
    def interrupted(self) -> bool:
        """Whether it has neither used its budget nor been stopped on purpose."""
        return self.snapshot.stop == Stop.NONE and self.snapshot.has_budget_left

    @cached_property
    def memory(self) -> dict[str, State]:
        """The rule's stores, arrays and numbers by its own names, and its settings' last values."""
        learner = self.snapshot.learner
        is_by_state = isinstance(self.encoder, Encoder) and self._after is None
        rows = len(self.encoder) if is_by_state else None
        stores = {
            name: np.array(store)[:, :rows] if isinstance(store, list) else store[:rows]
            for name, store in learner["stores"].items()
        }
        return learner["memory"] | stores

    @property
    def reward_rate(self) -> float | None:
        """A differential method's estimate of the reward per step."""
        rate = self.memory.get("reward_rate") if self.settings["average"] else None
        level = self.snapshot.learner.get("centring", {}).get("level", 0.0)
        return None if rate is None else turned(rate + level, self.minimise)

    @property
    def episodes_per_point(self) -> int:
        """Beyond two million episodes, each of `returns` and `lengths` is a mean over this many."""
        return self.snapshot.episodes_per_point

    @cached_property
    def returns(self) -> Array:
        """Each episode's sum of rewards, earned while exploring."""
        curve = self.snapshot.curve
        return turned(curve[:, RETURN] / curve[:, EPISODES], self.minimise)

    @cached_property
    def lengths(self) -> Array:
        """Each episode's number of steps."""
        lengths = self.snapshot.curve[:, LENGTH] / self.snapshot.curve[:, EPISODES]
        return lengths.astype(np.int64) if self.episodes_per_point == 1 else lengths

    @cached_property
    def greedy_curve(self) -> tuple[Array, Array] | None:
        """For the default learner: some numbers of steps, and the greedy policy's value at each."""
        curve = review.greedy_curve(self.plan, self.snapshot)
        return curve and (curve[0], turned(curve[1], self.minimise))

    @property
    def clipped(self) -> dict[int, float]:
        """For each dimension that left its bounds, the share of observations that were clipped."""
        seen = self.steps + self.episodes + 1
        if self._after is not None:  # There may be an afterstate for each action.
            return self._after.clipped(seen * len(self.actions))
        return self.encoder.clipped(seen) if isinstance(self.encoder, Encoder) else {}

    def grade(self, episodes: int | None = None, seed: int | None = None) -> Grade:
        """Measure the greedy policy: exactly with a model, and otherwise over `episodes`.

        By default there are enough to know the value within about 1%, but a live environment
        takes no more steps than training did, or than 20 episodes need. In a game it faces a
        best response or, without a model, a random opponent: see `GameGrade`.
        """
        env, average = self.require_env(), self.settings["average"]

        def played(policy: FixedPolicy) -> RollOuts:
            play = roll_out_enough if episodes is None else roll_out
            return play(
                env,
                policy,
                self.steps if episodes is None else whole("episodes", episodes, 2, MAX_ROLL_OUTS),
                self._seed(seed),
                average=average,
                compiled=self.settings["compiled"],
                checked=not self.trusted,
            )

        with progress.waiting("Grading"):
            if env.is_game:
                if isinstance(env, MDP) and self.policy is not None:
                    with contextlib.suppress(NoFiniteAnswerError):
                        return exact_game_grade(env, self.policy)
                return played_game_grade(self.to_play(), played)
            if isinstance(env, MDP):
                assert self.policy is not None
                assert self.visits is not None
                v = turned(self.v, self.minimise) if self.settings["predicts"] else None
                evaluator = ExactEvaluator(env, self.gamma, average)
                grade = exact_grade(evaluator, self.policy, self.visits, v, self.followed)
            else:
                outlook = review.outlook(self.plan, self.snapshot)
                grade = played_grade(played(self.to_play()), outlook)
        return turned_fields(grade, self.minimise, OF_REWARDS)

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
            writable(path, (".csv", ".tsv"))
        env, policy = self.require_env(), self.to_play(number("epsilon", epsilon, 0, 1))
        count = whole("episodes", episodes, 1, MAX_ROLL_OUTS)
        loop = recording_loop(env, policy, count, self._seed(seed))
        with Driver(loop, self.settings["compiled"], not self.trusted) as driver:
            driver.finish()
        frame = log_frame(loop, env)
        if path is not None:
            write_csv(frame, path)
        return frame

    def resume(
        self,
        episodes: int | None = None,
        steps: int | None = None,
        *,
        seconds: float | None = None,
        save: FilePath | None = None,
        callback: Callback | None = None,
        every: int | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        scheduler: str | None = None,
    ) -> "Run":
        """Return a longer run: by `episodes`, `steps` or `seconds`, or to the budget's end."""
        from tdlab.training.session import resume

        more, spread = Budget(episodes, steps, seconds), Workers(workers, executor, scheduler)
        return resume(self, more, spread, save, callback, every)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a file for `td.load`. Other unfinished work there stays, unless `overwrite`."""
        if self.identity is None:
            assert self.env is not None
            has_changed = change_since(self.trained_on, self.env)
            self.identity = self.trained_on if has_changed else identity_of(self.env)
        if isinstance(self.encoder, Encoder):
            for encoder in (self.encoder, self._after):
                check_distinct_as_text(() if encoder is None else encoder.names)
            states = {"encoding": self.encoder.encoding.to_json()}
        else:
            states = self.encoder.to_json()
        saved = SavedRun(
            settings=self.settings,
            seed=self.seed,
            seconds=self.seconds,
            identity=self.identity,
            states=states,
            actions=self.actions.to_json(),
            learned=vars(self.tables),
            snapshot=vars(self.snapshot),
        )
        if not overwrite:
            protect_unfinished(path, earlier_header(path, "run"), saved, not self.interrupted)
        write_archive(path, "run", self.interrupted, saved)

    def animate(self, path: FilePath | None = None, *, seed: int | None = None) -> "Animation":
        """Play one episode. The result shows in a notebook, and saves as a GIF or as HTML."""
        from tdlab.views.animation import animate

        return animate(self, self._seed(seed), path)

    def plot(
        self,
        path: FilePath | None = None,
        *,
        measure: str | None = None,
        ax: "Axes | None" = None,
        smooth: int | None = None,
        log: str | None = None,
    ) -> "Figure":
        """Draw the learning curve, and the values with the policy. Save it to `path`.

        A `measure` draws one panel: "return", "length" or "policy". `ax` takes one too, by default
        the curve. Each point is the mean of `smooth` episodes, and `log` is "x", "y" or "xy".
        """
        from tdlab.views.plots import plot_run

        return plot_run(self, path, measure, ax, smooth, log)

    def to_dict(self) -> dict[str, object]:
        """Return what `--json` prints."""
        names = "seed steps episodes cut_offs seconds copies stopped_early interrupted clipped"
        asked = {"env": self.settings["env"], "method": self.settings["method"]}
        return asked | {
            name: getattr(self, name)
            for name in ("gamma", "minimise", "horizon", *names.split(), "v", "policy")
        }

    def __repr__(self) -> str:
        from tdlab.views.text import run_text

        return run_text(self)

    def require_env(self) -> Environment:
        """Return the environment, unless it is missing or is no longer the same problem."""
        if self.env is None:
            raise TdlabError(
                f"This needs the environment, {self.settings['env']}, which the file cannot make "
                "again. Pass it in: td.load(path, env=...), or --env."
            )
        if why := change_since(self.trained_on, self.env):
            raise TdlabError(
                f"{self.settings['env']} has changed since this run learned on it: {why}. Undo "
                "that, or measure the run on the new problem with td.evaluate(env, run). To go on "
                "there, save the run and use td.load(path, env=env, changed=True)."
            )
        return self.env

    def _seed(self, seed: int | None) -> int:
        return self.seed if seed is None else checked_seed(seed)
