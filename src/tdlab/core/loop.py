"""The one loop, for every method and every kind of environment.

A world has `reset() -> s` and `step(s, a) -> (s2, r, terminated, truncated)`. An agent is a
`Method` at work. Either can say that it is `is_full()`, and the loop then returns to Python
between two steps, so that it can `grow()`.
"""

from typing import Any

from tdlab.core.curve import Curve
from tdlab.core.stopping import EarlyStopping
from tdlab.jit.parts import Fixed, Part
from tdlab.jit.primitives import rarely

NEVER = 2**62
BETWEEN_EPISODES = -1


class NeedsRoom(Exception):
    """Asks Python to call `Loop.grow` and go on."""


class Loop(Part):
    def __init__(
        self,
        world: Any,
        agent: Any,
        curve: Curve,
        early_stopping: EarlyStopping,
        time_limit: int,
        restarts: bool,
    ) -> None:
        self.world = world
        self.agent = agent
        self.curve = curve
        self.early_stopping = early_stopping
        self.time_limit = time_limit
        # In a task that never ends, the time limit only divides the curve into blocks.
        self.restarts = Fixed(restarts)
        self.state = BETWEEN_EPISODES
        self.action, self.next_state, self.reward = 0, 0, 0.0
        self.terminated = self.truncated = False
        self.steps = self.episodes = self.cut_offs = 0
        self.step_goal = self.episode_goal = NEVER
        self.episode_start = 0
        self.episode_return = 0.0
        self.next_event = 0
        self.finished = self.satisfied = False
        # State that came from a file may hold any index, so compiled code then checks them all.
        self.checks_indices = Fixed(False)

    def act(self) -> None:
        """The first half of a step."""
        if rarely(self.state == BETWEEN_EPISODES):
            self.state = self.world.reset()
        self.action = self.agent.decide(self.state)
        outcome = self.world.step(self.state, self.action)
        self.next_state, self.reward, self.terminated, truncated = outcome
        if rarely(truncated):
            self.truncated, self.next_event = True, 0

    def learn(self) -> None:
        """The second half."""
        s2, r, terminated = self.next_state, self.reward, self.terminated
        self.agent.experience(self.state, self.action, r, s2, terminated)
        self.state = s2
        self.steps += 1
        self.episode_return += r
        # One next_event stands for cut-offs, the budget and the schedules.
        if rarely(terminated) or rarely(self.steps >= self.next_event):
            self.handle_events(terminated, self.truncated)
        if self.agent.is_full() or self.world.is_full():
            raise NeedsRoom

    def handle_events(self, terminated: bool, truncated: bool) -> None:
        if terminated or truncated or self.steps - self.episode_start >= self.time_limit:
            self.close_episode(terminated, truncated)
        next_change = self.agent.follow_schedules(self.episodes, self.steps)
        self.next_event = min(self.step_goal, self.episode_start + self.time_limit, next_change)
        self.finished = (
            self.satisfied or self.steps >= self.step_goal or self.episodes >= self.episode_goal
        )
        if self.curve.is_full():
            raise NeedsRoom

    def close_episode(self, terminated: bool, truncated: bool) -> None:
        if terminated or truncated or self.restarts:
            self.agent.leave(self.state, terminated)
            self.cut_offs += not terminated
            self.state, self.truncated = BETWEEN_EPISODES, False
        self.episodes += 1
        length = self.steps - self.episode_start
        self.curve.record(self.episode_return, length, self.episodes, self.steps)
        if self.early_stopping.window:
            self.satisfied = self.early_stopping.satisfied(self.episode_return)
        self.episode_start = self.steps
        self.episode_return = 0.0

    def aim(self, episodes: int | None, steps: int | None) -> None:
        """Set the totals at which to stop."""
        self.episode_goal, self.step_goal = episodes or NEVER, steps or NEVER
        self.finished = self.satisfied or self.steps >= self.step_goal
        self.finished |= self.episodes >= self.episode_goal
        self.next_event = 0

    def abandon_episode(self) -> None:
        """Cut off an episode that cannot go on."""
        if self.steps > self.episode_start:
            self.close_episode(False, True)
            self.agent.follow_schedules(self.episodes, self.steps)
            self.grow()
        self.state, self.truncated = BETWEEN_EPISODES, False

    def grow(self) -> None:
        if self.curve.is_full():
            self.curve.grow()
        if self.agent.is_full():
            self.agent.grow()
        if self.world.is_full():
            self.world.grow(self.agent)


def loop_at(loops: Any, k: int) -> Loop:
    """Compiled code gets another version of this, which reads the k-th frame."""
    return loops[k]


# Runs that take turns by half steps, so that the processor overlaps their work. The last group
# is filled up with finished runs.
LANES = 1


def advance(loops: Any, first: int, count: int, quota: int) -> int:
    """Take about `quota` steps in runs `first` to `count`. Return the first that has more to do."""
    while first < count and quota > 0:
        busy = 0
        for lane in range(LANES):
            loop = loop_at(loops, first + lane)
            if not rarely(loop.finished):
                loop.act()
        for lane in range(LANES):
            loop = loop_at(loops, first + lane)
            if not rarely(loop.finished):
                loop.learn()
                busy += 1
        quota -= busy
        if not busy:
            first += LANES
    return first
