"""Rules that end training early. They see only the returns that the learner has earned."""

from dataclasses import dataclass

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.util.checks import number, whole


@dataclass(frozen=True)
class StopRule:
    episodes: int
    at_least: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "episodes", whole("episodes", self.episodes, 1, 10**7))
        object.__setattr__(self, "at_least", number("at_least", self.at_least))


class Streak(StopRule):
    """Stop once `episodes` episodes in a row have each returned `at_least`."""


class MeanReturn(StopRule):
    """Stop once the last `episodes` episodes have returned `at_least` on average."""


class EarlyStopping(Stateful):
    saved = {"recent_returns": "recent", "total": "total", "count": "count"}

    def __init__(self, rule: StopRule | None) -> None:
        if not isinstance(rule, Streak | MeanReturn | None):
            raise TdlabError(f"stop must be a td.Streak or a td.MeanReturn, not {rule!r}.")
        self.window = rule.episodes if rule else 0
        self.at_least = rule.at_least if rule else 0.0
        self.on_mean = isinstance(rule, MeanReturn)
        self.recent = np.zeros(self.window if self.on_mean else 1)
        self.total = 0.0
        self.count = 0

    def is_met(self, reward: float) -> bool:
        if self.on_mean:
            oldest = self.count % self.window
            self.total += reward - self.recent[oldest]
            self.recent[oldest] = reward
            self.count += 1
            return self.count >= self.window and self.total >= self.at_least * self.window
        self.count = self.count + 1 if reward >= self.at_least else 0
        return self.count >= self.window
