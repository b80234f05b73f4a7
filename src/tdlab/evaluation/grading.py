"""How good is what a run learned?"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.evaluation.exact import SURE, ExactEvaluator
from tdlab.evaluation.playing import RollOuts
from tdlab.util.display import Display
from tdlab.util.statistics import Interval, mean_interval
from tdlab.util.types import Array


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
        from tdlab.views.grade_text import grade_text

        return grade_text(self)


def exact_grade(
    evaluator: ExactEvaluator, policy: Array, visits: Array, v: Array | None, followed: Array | None
) -> Grade:
    """A prediction method gives `v`, its values of the policy `followed` (None: the random one)."""
    value, ends = map(float, evaluator.worth(policy))
    best = _known(evaluator.best)
    errors = {}
    if v is not None:
        states, truth = evaluator.true_values(followed)
        miss = v[states] - truth
        errors = {
            "error": float(np.abs(miss).max(initial=0)),
            "rms_error": float(root_mean_square(miss)),
        }
    return Grade(
        evaluator.gamma,
        value,
        _known(evaluator.score(policy)),
        ends,
        average=evaluator.average,
        best_value=best,
        best_score=_known(evaluator.best_score),
        optimal=None if best is None else value >= evaluator.good_enough,
        loops=bool(ends < SURE and (value == -math.inf or evaluator.should_end)),
        unvisited=evaluator.unvisited(visits),
        **errors,  # type: ignore[arg-type]
    )


def played_grade(played: RollOuts) -> Grade:
    return Grade(
        played.gamma,
        float(played.values.mean()),
        float(played.scores.mean()),
        played.ends,
        average=played.average,
        episodes=len(played.values),
        interval=mean_interval(played.values),
        score_interval=mean_interval(played.scores),
    )


def root_mean_square(errors: Array) -> Any:
    return np.sqrt(np.square(errors).sum(axis=-1) / max(errors.shape[-1], 1))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
