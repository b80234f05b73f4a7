"""Choosing among greedy policies by their returns in real episodes."""

import math

import numpy as np

from tdlab.core.state import Stateful
from tdlab.mdp.estimated import SETTLED_WITHIN
from tdlab.util.statistics import TAIL
from tdlab.util.types import Array
from tdlab.values.task import Task

# A lucky result would keep out all later policies, and there are dozens of contests.
FLUKE = 0.001
# An early, short test may have met no rare loss, so it lapses once the steps grow by this factor.
LAPSE = 4


class Contest(Stateful):
    """Plays one challenger at a time, for at least `fewest` episodes, and keeps the best so far.

    Later policies have learned more, so a challenger wins unless its mean is below the least that
    an earlier one can be worth. `measured` has the steps and the mean at each contest's end.
    """

    saved = {
        name: name
        for name in (
            *("challenger", "champion", "record", "measured"),
            *("episodes", "mean", "spread", "episode_return", "weight", "is_own"),
        )
    }

    def __init__(self, task: Task, fewest: int) -> None:
        self.challenger = task.action_values(remembering=False)
        self.champion = task.action_values(remembering=False)
        self.fewest = fewest
        # Of the returns that have proved the most: mean, number, standard deviation and step.
        self.record = np.array([-math.inf, fewest, 0.0, 0.0])
        self.measured: list[tuple[int, float]] = []
        self.episodes, self.mean, self.spread = 0, 0.0, 0.0
        # An episode is not the challenger's own if an earlier one took some of its steps.
        self.episode_return, self.weight, self.is_own = 0.0, 1.0, True

    def choose(self, s: int) -> int:
        return self.challenger.ranking(s)[2]

    def observe(self, s: int, a: int, r: float, discount: float) -> None:
        self.is_own &= a == self.choose(s)
        self.episode_return += self.weight * r
        self.weight *= discount

    def end_episode(self) -> None:
        if self.is_own:
            surprise = self.episode_return - self.mean
            self.episodes += 1
            self.mean += surprise / self.episodes
            self.spread += surprise * (self.episode_return - self.mean)
        self.episode_return, self.weight, self.is_own = 0.0, 1.0, True

    # The rest runs in Python, between steps.

    @property
    def is_decided(self) -> bool:
        return self.episodes >= self.fewest

    def conclude(self, steps: int) -> bool:
        """Return whether the challenger has become the champion."""
        self.measured.append((steps, self.mean))
        # A few returns may have missed a rare loss, so they count as varying like these at least.
        sd = math.sqrt(self.spread / (self.episodes - 1))
        mean, episodes, own_sd, then = self.record.tolist()
        mean = mean if steps <= LAPSE * then else -math.inf
        bar = _least(mean, episodes, own_sd and max(own_sd, sd))
        if wins := self.mean >= bar:
            self.champion.table()[...] = self.challenger.table()
        if _least(self.mean, self.episodes, sd) >= bar:
            self.record[:] = self.mean, self.episodes, sd, steps
        return wins

    def appoint(self, q: Array) -> None:
        """Make a policy the champion without a test."""
        self.champion.table()[...], self.record[0] = q, -math.inf

    def enter(self, q: Array, in_mid_episode: bool) -> None:
        self.challenger.table()[...] = q
        self.episodes, self.mean, self.spread = 0, 0.0, 0.0
        self.is_own = not in_mid_episode

    def is_settled(self) -> bool | None:
        """Say whether the later half of the steps gained under 1% on the quarter before it.

        That is 1% of the value or, if it is less, of its lead over the worst challenger. None
        says that the returns are too few or too noisy to tell, or that nothing has yet mattered.
        """
        from scipy.special import stdtrit

        steps, means = np.reshape(self.measured, (-1, 2)).T
        quarters = 4 * steps / steps.max(initial=1)
        earlier, later = means[(quarters > 1) & (quarters <= 2)], means[quarters > 2]
        if (fewest := min(len(earlier), len(later))) < 3:
            return None
        allowance = SETTLED_WITHIN * min(abs(later.mean()), later.mean() - means.min())
        variance = sum(each.var(ddof=1) / len(each) for each in (earlier, later))
        gain, margin = later.mean() - earlier.mean(), stdtrit(fewest - 1, 1 - TAIL) * variance**0.5
        if gain - margin > allowance:
            return False
        return True if abs(gain) + margin < allowance else None


def _least(mean: float, episodes: float, sd: float) -> float:
    from scipy.special import stdtrit

    return mean + float(stdtrit(episodes - 1, FLUKE)) * sd / math.sqrt(episodes)
