"""The default learner for continuous observations."""

import numpy as np

from tdlab.core.repeating import Repeater
from tdlab.errors import TdlabError
from tdlab.features.adaptive import AdaptiveTiles
from tdlab.jit.primitives import rarely
from tdlab.mdp.estimated import Outlook
from tdlab.methods.base import Method
from tdlab.methods.support.contest import Contest
from tdlab.methods.support.memory import RUN, Replay
from tdlab.methods.support.refitting import refitted
from tdlab.methods.support.schedules import Exponential
from tdlab.methods.support.settings import STEP_SIZE, Setting
from tdlab.util.types import Option
from tdlab.values.base import Estimates
from tdlab.values.task import Task

# Why it acts as it does in an episode.
UNCHOSEN, LEARNING, COMPETING = range(3)
COMPETING_SHARE, FEWEST_EPISODES = 0.35, 2
# It only explores for so many steps, and for as long as every reward has been the same.
FIRST_STEPS = 500
LONGEST_HOLD, LONGEST_WAIT = 100, 4096
# At gamma 1, values would grow without bound until an episode has ended.
ENDLESS_DISCOUNT = 0.99
# By default, the memory holds at most so many steps, and so many active features in all.
MOST_STEPS, MOST_FEATURES = 2**17, 2**24
# The steps grow by these factors between one averaging, contest or layout and the next.
AVERAGING, CONTESTS, LAYOUTS = 1.02, 1.12, 2
# A policy is no longer worth testing, or trusting, once the steps have grown by this factor.
OUTDATED = 2
# It takes at least so many live or compiled steps before it stops.
FEWEST_LIVE_STEPS, FEWEST_COMPILED_STEPS = 20_000, 250_000


class ReplayQLearning(Method):
    """Q(lambda) on the last `memory` steps, of which it `replays` so many for each real one.

    With probability `epsilon` it starts to hold a random action, now and then for long. In a
    third of its steps it tests the greedy policy of its recent average weights, and its answer
    is the best of those. It lays the default tiles out afresh whenever its steps have doubled.
    """

    _commits = False
    _settles = _adapts = True

    alpha: Setting[float] = STEP_SIZE
    lam: Setting[float] = Setting(0.8, low=0, high=1, search=(0.3, 0.95))
    epsilon: Setting[float] = Setting(0.06, low=0, high=1, search=(0.003, 0.3))
    replays: Setting[float] = Setting(low=0, high=1000)
    memory: Setting[int] = Setting(kind=int, low=100)

    def defaults(self, task: Task) -> dict[str, Option]:
        width = task.features.width if task.features else 1
        memory = max(min(MOST_STEPS, MOST_FEATURES // width), 100)
        live, compiled = Exponential(48, 32, steps=40_000), Exponential(32, 2, steps=200_000)
        alpha = Exponential(0.3, 0.02, steps=1_000_000)
        return {"alpha": alpha, "replays": live if task.live else compiled, "memory": memory}

    def lookback(self, time_limit: int) -> int:
        return self.memory or 1

    def setup(self, task: Task) -> None:
        if task.after:
            raise TdlabError("ReplayQLearning takes no afterstates. Leave the method out.")
        if task.by_state.tabular:
            raise TdlabError(
                "ReplayQLearning is for observations described by features. Where states are "
                "listed or binned, leave the method out, or use DynaQ."
            )
        if isinstance(task.features, AdaptiveTiles):
            task.features.encode_again()  # A saved run holds only the observations.
        self.replay = Replay(task, self.rng.halves()[0])
        self.replayer = Repeater(self.replay)
        self.recent = task.action_values(remembering=False)
        self.contest, self.task = Contest(task, FEWEST_EPISODES), task
        self.steps = self.competing_steps = self.replayed_at = 0
        # The steps that the challenger had learned from, and that the last one measured had.
        self.entered_at = self.measured_up_to = 0
        self.held_action = self.held_for = 0
        self.first_reward = 0.0
        self.has_signal = self.has_begun = self.has_ended = False
        self.next_plan, self.next_average, self.next_layout = RUN, 0, 0

    def act(self, s: int) -> int:
        if rarely(self._intent == UNCHOSEN):
            is_due = self.has_begun and self.competing_steps < COMPETING_SHARE * self.steps
            self._intent = COMPETING if is_due else LEARNING
        if self._intent == COMPETING:
            return self.contest.choose(s)
        advantage = self.replay.advantage
        if self.held_for and advantage.allows(s, self.held_action):
            self.held_for -= 1
        elif not self.has_begun or self.rng.random() < self.epsilon:
            self.held_action = advantage.any_allowed(s, self.rng.halves()[1])
            self.held_for = min(int(1 / (1 - self.rng.random())), LONGEST_HOLD) - 1
        else:
            return advantage.best(s, self.rng)
        return self.held_action

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.replay.record(s, a, r, s2, discount)
        if rarely(self.steps == 0):
            self.first_reward = r
        self.has_ended |= discount == 0
        self.has_signal |= self.has_ended or r != self.first_reward
        self.steps += 1
        if self._intent == COMPETING:
            self.contest.observe(s, a, r, discount)
            self.competing_steps += 1

    def end_episode(self, s: int, terminated: bool) -> None:
        if self._intent == COMPETING:
            self.contest.end_episode()
        self._intent, self.held_for = UNCHOSEN, 0

    def _must_plan(self) -> bool:
        return self.has_signal and self.steps >= self.next_plan

    # The rest runs in Python, between steps.

    def _plan(self, may_stop: bool) -> bool:
        steps, contest = self.steps, self.contest
        if not self.has_begun:
            self._begin()
            return False
        self._replay()
        if steps >= self.next_average:
            self._average_weights()
        is_due = steps >= self.entered_at * CONTESTS and contest.is_decided
        if is_due:
            self.measured_up_to = self.entered_at
            if contest.conclude(steps):
                self._keep_layout()
        if is_due or steps >= self.entered_at * OUTDATED:
            self._next_contest()
        fewest = FEWEST_LIVE_STEPS if self.task.live else FEWEST_COMPILED_STEPS
        return is_due and may_stop and steps >= fewest and bool(contest.is_settled())

    def _replay(self) -> None:
        self.replay.alpha, self.replay.lam = self.alpha, self.lam
        self.replay.most_discount = self._most_discount()
        self.replayer(round(self.replays * min(self.steps - self.replayed_at, LONGEST_WAIT) / RUN))
        wait = min(max(self.steps // 200, RUN), 2 * RUN if self.task.live else LONGEST_WAIT)
        self.replayed_at, self.next_plan = self.steps, self.steps + wait

    def _average_weights(self) -> None:
        self.next_average = int(AVERAGING * self.steps)
        self.recent.table()[...] += (self.replay.q() - self.recent.table()) / 3
        if self.steps > self.measured_up_to * OUTDATED:  # Long episodes make tests lag.
            self._appoint_recent()

    def _begin(self) -> None:
        """Learn from scratch, which is done several times in the first steps, for short runs.

        Where nothing has ended, values start at the level that the rewards imply.
        """
        features, replay, rows = self.task.features, self.replay, self.replay.rows()
        assert features is not None
        discount = min(replay.discounts[rows].mean(), self._most_discount())
        has_level = features.binary and not self.has_ended and discount < 1
        level = replay.rewards[rows].mean() / (1 - discount) if has_level else 0.0
        self.recent.table()[...], self.replayed_at = level / features.width, 0
        replay.start_from(self.recent.table())
        self._lay_out()
        self._replay()
        self.recent.table()[...] = replay.q()
        self._appoint_recent()
        self._next_contest()
        self.has_begun = self.steps >= FIRST_STEPS
        if not self.has_begun:
            self.next_plan = min(2 * self.steps, FIRST_STEPS)

    def _most_discount(self) -> float:
        return ENDLESS_DISCOUNT if self.task.gamma == 1 and not self.has_ended else 1.0

    def _next_contest(self) -> None:
        if self.steps >= self.next_layout:
            self._lay_out()
        self.entered_at = self.steps
        self.contest.enter(self.recent.table(), self._intent == COMPETING)

    def _lay_out(self) -> None:
        self.next_layout = LAYOUTS * self.steps
        if isinstance(tiles := self.task.features, AdaptiveTiles):
            rng, recent = np.random.default_rng(self.rng.halves()), self.recent.table()
            recent[...] = refitted(tiles, self.replay.rows(), recent, self.has_ended, rng)
            self.replay.start_from(recent)

    def _appoint_recent(self) -> None:
        self.contest.appoint(self.recent.table())
        self._keep_layout()

    def _keep_layout(self) -> None:
        if isinstance(self.task.features, AdaptiveTiles):
            self.task.features.keep()

    def _estimates(self) -> Estimates:
        return Estimates(self.contest.champion.table())

    def _outlook(self) -> Outlook:
        return Outlook(self.contest.is_settled(), from_episodes=True)

    def _progress(self) -> list[tuple[int, float]]:
        return self.contest.measured
