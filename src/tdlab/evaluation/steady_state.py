"""The long-run average of independent episodes, and whether their start still shows in it."""

import enum

import numpy as np

from tdlab.core.clock import Clock
from tdlab.core.random import Random
from tdlab.jit.parts import Part
from tdlab.util.types import Array

# HALF is the first half of LATE.
EARLY, LATE, HALF = range(3)
# A window's sums. Each number of the observation follows these.
TIME, REWARD, STATE = range(3)
# How often a process that has settled is taken to drift.
FALSE_ALARMS = 0.003
ROUNDING = 1e-9


class Drift(enum.IntEnum):
    NONE = 0
    # Only the state: it may be on its way to other rewards, or hold a clock.
    STATE = 1
    REWARD = 2


class Windows(Part):
    """Sums over about the later half of the `warm_up` (EARLY), and as long again after it (LATE).

    Their ends are drawn for each episode, so that they favour no phase of a periodic chain.
    """

    def __init__(self, episodes: int, warm_up: int, observation: Array) -> None:
        self.warm_up, self.observation = warm_up, observation
        self.sums = np.zeros((episodes, 3, STATE + len(observation)))
        self.first = self.middle = self.last = 0

    def place(self, rng: Random) -> None:
        play = self.warm_up / 8
        self.first = self.warm_up // 2 - int(rng.random() * play)
        self.middle = self.warm_up + int(rng.random() * play)
        self.last = 2 * self.warm_up - int(rng.random() * play)

    def add(self, episode: int, t: int, reward: float, duration: float) -> None:
        if self.first <= t < self.last:
            window = EARLY if t < self.middle else LATE
            self.sums[episode, window, TIME] += duration
            self.sums[episode, window, REWARD] += reward
            if self.middle <= t < (self.middle + self.last) // 2:
                self.sums[episode, HALF, TIME] += duration
                self.sums[episode, HALF, REWARD] += reward
            for d in range(len(self.observation)):
                self.sums[episode, window, STATE + d] += duration * self.observation[d]

    def drift(self, of_state: bool) -> Drift:
        """Test whether the two windows differ, by a paired t test over the episodes so far."""
        from scipy.special import stdtrit

        means = rates(self.sums[self.sums[:, :HALF, TIME].all(axis=1), :HALF])
        if len(means) < 5:
            return Drift.NONE
        change = means[:, LATE] - means[:, EARLY]
        tests = len(change[0]) - 1 if of_state else 1
        limit = stdtrit(len(change) - 1, 1 - FALSE_ALARMS / 2 / tests)
        noise = limit * change.std(axis=0, ddof=1) / len(change) ** 0.5
        drifts = np.abs(change.mean(axis=0)) > noise + ROUNDING * np.abs(means).max(axis=(0, 1))
        return Drift.REWARD if drifts[REWARD] else Drift(of_state and drifts[STATE:].any())


def late_rate(sums: Array, clock: Clock) -> Array:
    """A ratio to a random time is biased, and twice as much in each half: so jackknife it."""
    late, half = sums[..., LATE, :], sums[..., HALF, :]
    whole, first, second = (rates(each)[..., REWARD] for each in (late, half, late - half))
    return np.where(
        clock.active & np.isfinite(first + second), 2 * whole - (first + second) / 2, whole
    )


def rates(sums: Array) -> Array:
    """Divide the windows' sums by their time. A window that was not reached gets NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums / sums[..., TIME, None]
