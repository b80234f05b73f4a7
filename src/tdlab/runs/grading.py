"""How good is what a run learned?"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.engine.loop import Loop
from tdlab.engine.parts import Array
from tdlab.exact.yardsticks import SURE, Yardstick
from tdlab.runs.learned import Learned
from tdlab.runs.playing import play
from tdlab.statistics import Interval, mean_interval
from tdlab.views.display import Display
from tdlab.views.text import grade_text


@dataclass(frozen=True, repr=False)
class Grade(Display):
    """The greedy policy, from the environment's own starts.

    `value` is its discounted return, or its reward per step if `average`. `score` is its plain
    sum of rewards within the time limit, and `ends` its probability of finishing. With a model
    these are exact, and `best_score` is the most that a policy which sees the clock could get.
    Otherwise they are means over `episodes` roll-outs, with 95% intervals. A prediction method
    has the largest `error` and the `rms_error` against the exact values of its policy.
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

    @property
    def exact(self) -> bool:
        return self.episodes is None

    @property
    def verdict(self) -> str:
        if self.error is not None:
            return f"largest error {self.error:.4g}, root mean square {self.rms_error:.4g}"
        if not self.exact:
            return f"measured over {self.episodes} episodes; with no model, the optimum is unknown"
        if self.best_value is None:
            return "there is no finite optimum at gamma = 1; use gamma < 1"
        if self.optimal:
            return "optimal"
        if self.loops:
            advice = "try gamma < 1, or train longer" if self.gamma == 1 else "train longer"
            return f"the greedy policy loops, and ends with probability {self.ends:.3g}; {advice}"
        gap = self.best_value - self.value
        share = f" ({100 * gap / abs(self.best_value):.3g}%)" if self.best_value else ""
        return f"{gap:.3g}{share} below the optimum"

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"exact": self.exact, "verdict": self.verdict}

    def __repr__(self) -> str:
        return grade_text(self)


def exact_grade(yardstick: Yardstick, learned: Learned, predicted: dict[str, Any] | None) -> Grade:
    """`predicted` holds the policy whose values a prediction method learned."""
    assert learned.policy is not None
    assert learned.visits is not None
    value, ends = map(float, yardstick.worth(learned.policy))
    best = _known(yardstick.best)
    errors = {}
    if predicted is not None and learned.v is not None:
        states, truth = yardstick.true_values(predicted["policy"])
        miss = learned.v[states] - truth
        errors = {
            "error": float(np.abs(miss).max(initial=0)),
            "rms_error": float(root_mean_square(miss)),
        }
    return Grade(
        yardstick.gamma,
        value,
        _known(yardstick.score(learned.policy)),
        ends,
        average=yardstick.average,
        best_value=best,
        best_score=_known(yardstick.best_score),
        optimal=None if best is None else value >= yardstick.good_enough,
        loops=bool(ends < SURE and (value == -math.inf or yardstick.should_end)),
        unvisited=yardstick.unvisited(learned.visits),
        **errors,  # type: ignore[arg-type]
    )


def played_grade(loop: Loop, average: bool, compiled: bool) -> Grade:
    values, scores = play(loop, compiled)
    if average:
        values = scores * loop.episodes / loop.steps
    return Grade(
        loop.agent.gamma,
        float(values.mean()),
        float(scores.mean()),
        1 - loop.cut_offs / loop.episodes,
        average=average,
        episodes=loop.episodes,
        interval=mean_interval(values),
        score_interval=mean_interval(scores),
    )


def root_mean_square(errors: Array) -> Any:
    return np.sqrt(np.square(errors).sum(axis=-1) / max(errors.shape[-1], 1))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
