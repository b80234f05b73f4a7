"""Rules that end training early. They see only the returns that the learner has earned."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.util.checks import number, whole


@dataclass(frozen=True)
class StopRule:
    episodes: int
    at_least: float | None = None
    _: KW_ONLY
    at_most: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "episodes", whole("episodes", self.episodes, 1, 10**7))
        if (self.at_least is None) == (self.at_most is None):
            raise TdlabError("A stopping rule takes at_least for rewards, or at_most for costs.")
        name = "at_most" if self.at_least is None else "at_least"
        object.__setattr__(self, name, number(name, getattr(self, name)))

    def for_rewards(self, minimise: bool) -> "StopRule":
        """Return the rule as it applies to rewards, which are minus any costs."""
        if minimise == (self.at_most is None):
            raise TdlabError("Stop at a cost with at_most=, and at a return with at_least=.")
        return self if self.at_most is None else type(self)(self.episodes, 0.0 - self.at_most)


class Streak(StopRule):
    """Stop once `episodes` episodes in a row have each returned `at_least`, or cost `at_most`."""


class MeanReturn(StopRule):
    """Stop once the last `episodes` episodes average `at_least` or, as costs, `at_most`."""


class EarlyStopping(Stateful):
    saved = {"recent_returns": "recent", "total": "total", "count": "count"}

    def __init__(self, rule: StopRule | None) -> None:
        if not isinstance(rule, Streak | MeanReturn | None):
            raise TdlabError(f"stop must be a td.Streak or a td.MeanReturn, not {rule!r}.")
        self.window = rule.episodes if rule else 0
        self.at_least = (rule and rule.at_least) or 0.0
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
