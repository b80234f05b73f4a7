"""How good is what a run learned?"""

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.policy import PolicyLike
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.playing import RollOuts
from tdlab.mdp.estimated import Outlook
from tdlab.util.display import Display
from tdlab.util.statistics import Interval, mean_interval
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OF_REWARDS = "value score best_value best_score interval score_interval"


@dataclass(frozen=True, repr=False)
class Grade(Display):
    """The greedy policy, from the environment's own starts.

    `value` is its discounted return, or its reward per step if `average`. `score` is its plain
    sum of rewards within the time limit, and `ends` its probability of finishing. With a model
    these are exact, and `best_score` is the most that a time-dependent policy could get.
    Otherwise they are means over `episodes` roll-outs, with 95% intervals, whose ends are infinite
    where they cannot be known. A prediction method has the largest `error` and the `rms_error`
    against the exact values of its policy.

    `optimal` is about `value`, and None where it cannot be told. `can_end` says whether any
    policy could end, and `end_discount` is the mean discount on an optimal policy's last step.
    `given_up` is the step at which any roll-out was left unfinished, short of a time limit.

    Without a model, the default learner's counts say whether it is `settled`: whether more steps
    are unlikely to gain 1%. `gap` is a 95% interval for the optimum's value less this policy's.
    Both are None where they cannot be known, as with `hidden_state`. `hardly_tried` counts the
    reachable pairs that have too few visits to judge.

    With `minimise`, values and scores are costs, and `gap` is this policy's less the optimum's.
    """

    gamma: float
    value: float
    score: float | None
    ends: float
    average: bool = False
    best_value: float | None = None
    best_score: float | None = None
    optimal: bool | None = None
    loops: bool = False
    unvisited: int | None = None
    episodes: int | None = None
    interval: Interval | None = None
    score_interval: Interval | None = None
    error: float | None = None
    rms_error: float | None = None
    time_limit: int | None = None
    can_end: bool | None = None
    end_discount: float | None = None
    given_up: int | None = None
    settled: bool | None = None
    gap: Interval | None = None
    hardly_tried: int | None = None
    hidden_state: bool = False
    from_episodes: bool = False
    # Whether steps have durations, so that gamma and an average are per unit of time.
    timed: bool = False
    minimise: bool = False

    @property
    def exact(self) -> bool:
        """Whether the figures come from a model."""
        return self.episodes is None

    @property
    def verdict(self) -> str:
        """What the figures show, in a line."""
        from tdlab.views.grade_text import verdict_text

        return verdict_text(self)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the figures beside the best possible. Save it to `path`."""
        from tdlab.views.value_plots import plot_grade

        return plot_grade(self, path, ax)

    def to_dict(self) -> dict[str, object]:
        """Return the fields, with `exact` and `verdict`."""
        return dataclasses.asdict(self) | {"exact": self.exact, "verdict": self.verdict}

    def __repr__(self) -> str:
        from tdlab.views.grade_text import grade_text

        return grade_text(self)


def exact_grade(
    evaluator: ExactEvaluator,
    policy: Array,
    visits: Array,
    v: Array | None,
    followed: PolicyLike | None,
) -> Grade:
    """A prediction method gives `v`, its values of the policy `followed` (None: the random one)."""
    evaluator.mdp.model.forget_if_large("sampler")
    value, ends = map(float, evaluator.worth(policy))
    standard = evaluator.standard
    optimal, loops = map(bool, standard.judge(value, ends))
    best, can_tell = standard.best_value, standard.good_enough is not None
    error = rms_error = None
    if v is not None:
        states, truth = evaluator.true_values(followed)
        miss = v[states] - truth
        error, rms_error = float(np.abs(miss).max(initial=0)), float(root_mean_square(miss))
    return Grade(
        evaluator.gamma,
        value,
        _known(evaluator.score(policy)),
        ends,
        average=evaluator.average,
        best_value=best,
        best_score=_known(evaluator.best_score),
        optimal=optimal if can_tell or (loops and best is not None) else None,
        loops=loops,
        unvisited=evaluator.unvisited(visits),
        error=error,
        rms_error=rms_error,
        time_limit=evaluator.mdp.time_limit,
        timed=evaluator.mdp.timed,
        can_end=evaluator.mdp.model.can_end,
        end_discount=_known(evaluator.end_discount) if loops else None,
    )


def played_grade(played: RollOuts, outlook: Outlook) -> Grade:
    """Grade a policy by its roll-outs."""
    return Grade(
        played.gamma,
        float(played.values.mean()),
        float(played.scores.mean()),
        played.ends,
        average=played.average,
        episodes=len(played.values),
        interval=played.interval,
        score_interval=mean_interval(played.scores),
        time_limit=played.time_limit,
        given_up=played.given_up,
        timed=played.timed,
        **vars(outlook),
    )


def root_mean_square(errors: Array) -> Array:
    """Return the root mean square along the last axis."""
    return np.sqrt(np.square(errors).sum(axis=-1) / max(errors.shape[-1], 1))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
