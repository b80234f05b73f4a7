"""Schedules turned into look-up tables, so that the loop follows any of them cheaply."""

import functools

import numpy as np

from tdlab.core.afterstates import Afterstates
from tdlab.core.loop import NEVER
from tdlab.core.state import State, Stateful
from tdlab.jit.parts import SHORT_ROW, Fixed, Part, lengthened, shared
from tdlab.jit.primitives import assign, bit_length
from tdlab.methods.support.schedules import Budget, Schedule, Visits
from tdlab.util.types import Array

# A longer schedule moves in this many equal stages.
EPISODE_STAGES, STEP_STAGES = 65_536, 1_024
EXACT_BITS = 12
SETTING, BY_STEPS, PERIOD, FIRST, LAST = range(5)


class Timetable(Part):
    """The settings that follow episodes or steps. `schedules` has them by position."""

    def __init__(self, schedules: dict[int, Schedule], budget: Budget) -> None:
        plans, values = [], [np.zeros(0)]
        for setting, schedule in schedules.items():
            span = schedule.span(budget)
            duration = span.episodes or span.steps or 1
            period = -(-duration // (STEP_STAGES if span.steps else EPISODE_STAGES))
            stages = np.append(schedule.at(np.arange(0, duration, period), duration), schedule.end)
            plans.append(
                (setting, bool(span.steps), period, sum(map(len, values)), len(stages) - 1)
            )
            values.append(stages)
        self.plans = shared(np.reshape(plans, (-1, 5)), np.int64)
        self.values = shared(np.concatenate(values))
        self.count = Fixed(len(plans))

    def apply(self, rule: Part, episodes: int, steps: int) -> int:
        """Update the rule's settings. Return the step at which one next changes."""
        next_change = NEVER
        for i in range(self.count):
            by_steps, period = self.plans[i, BY_STEPS], self.plans[i, PERIOD]
            stage = min((steps if by_steps else episodes) // period, self.plans[i, LAST])
            assign(rule, self.plans[i, SETTING], self.values[self.plans[i, FIRST] + stage])
            if by_steps and stage < self.plans[i, LAST]:
                next_change = min(next_change, (stage + 1) * period)
        return next_change


class ByVisits(Part):
    """The `setting`-th setting follows a visit count, if that is what `schedule` is."""

    def __init__(self, schedule: object, setting: int) -> None:
        self.setting = setting
        self.active = Fixed(isinstance(schedule, Visits))
        visits = schedule if isinstance(schedule, Visits) else Visits()
        self.factor, self.end = visits.start * visits.scale**visits.power, visits.end
        self.head_start = visits.scale - 1
        self.harmonic = visits.power == 1
        self.powers, self.halvings = _powers(visits.power)

    def at(self, count: int) -> float:
        count += self.head_start
        if self.harmonic:  # Exact, since this one computes averages.
            return max(self.factor / max(count, 1), self.end)
        # A power costs more than the rest of a step. Beyond 4,096 this is within 0.05%.
        shift = bit_length(count >> EXACT_BITS)
        return max(self.factor * self.powers[count >> shift] * self.halvings[shift], self.end)


@functools.cache
def _powers(power: float) -> tuple[Array, Array]:
    counts = np.maximum(np.arange(2**EXACT_BITS), 1.0)
    return shared(counts**-power), shared(0.5 ** (power * np.arange(64)))


class VisitCounts(Stateful):
    """How often each action was taken in each state, and each of the `afterstates` reached."""

    def __init__(self, n_states: int, n_actions: int, afterstates: Afterstates | None) -> None:
        self.counts = np.zeros((n_states, n_actions), np.int64)
        self.n_actions = Fixed(n_actions) if n_actions <= SHORT_ROW else n_actions
        self.afterstates = afterstates or Afterstates()
        self.reached = np.zeros((n_states if self.afterstates.active else 1, 2), np.int64)

    def snapshot(self) -> State:
        return self.counts.copy()

    def restore(self, state: State) -> None:
        self.counts[...] = state
        if self.afterstates.active:
            self.reached[...] = 0
            np.add.at(self.reached, self.afterstates.places(), self.counts)

    def resize(self, n_states: int) -> None:
        self.counts = lengthened(self.counts, n_states)
        if self.afterstates.active:
            self.reached = lengthened(self.reached, n_states)

    def add(self, s: int, a: int, visits: int) -> None:
        self.counts[s, a] += visits
        if self.afterstates.active:
            self.reached[self.afterstates.place(s, a)] += visits

    def of_pair(self, s: int, a: int) -> int:
        """Count the visits to all the pairs that share this one's value."""
        if self.afterstates.active:
            return self.reached[self.afterstates.place(s, a)]
        return self.counts[s, a]

    def of_state(self, s: int) -> int:
        total = 0
        for a in range(self.n_actions):
            total += self.counts[s, a]
        return total
