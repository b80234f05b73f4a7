"""The one loop, for every method and every kind of environment."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tdlab.core.clock import Clock
from tdlab.core.curve import Curve
from tdlab.core.random import Random
from tdlab.core.state import State, Stateful
from tdlab.core.stopping import EarlyStopping, StopRule
from tdlab.jit.parts import Fixed, Part, parts_within
from tdlab.jit.primitives import rarely
from tdlab.util.types import Array

NEVER = 2**62
BETWEEN_EPISODES = -1


class World(Stateful):
    """One run's copy of an environment."""

    rng: Random
    clock = Clock()

    def reset(self) -> int:
        raise NotImplementedError

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        """Return the next state, the reward, and whether it terminated or was truncated."""
        raise NotImplementedError

    def forget_seed(self) -> None:
        """A world with a generator of its own seeds that from `rng` again at the next reset."""

    def is_full(self) -> bool:
        """Say that there is no room for more states."""
        return False

    def grow(self, actor: "Actor") -> None:
        """Make room for more states, here and in the actor."""

    def complaint(self) -> str:
        """Say what is wrong with the last observation, after `OutsideSpace`."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class Actor(Stateful):
    """What chooses actions: a method that learns, or a policy that is only played."""

    def prepare(self, world: World) -> None:
        """Comes before each step, and before the reset that it may need."""

    def decide(self, s: int) -> int:
        raise NotImplementedError

    def observe(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        raise NotImplementedError

    def end_episode(self, s: int, terminated: bool) -> None:
        raise NotImplementedError

    def follow_schedules(self, episodes: int, steps: int) -> int:
        """Return the step at which this must next be called."""
        return NEVER

    def is_full(self) -> bool:
        """Ask for `make_room` before the next step."""
        return False

    def has_seen_enough(self) -> bool:
        """Ask for the episode to be cut off after this step."""
        return False

    def starts_again(self) -> bool:
        """Ask for a reset at the time limit, in a loop that otherwise never restarts."""
        return False

    def must_plan(self) -> bool:
        """Ask for `plan` before the next step."""
        return False

    def plan(self, may_stop: bool) -> bool:
        """Think, in Python. If it `may_stop`, return whether more steps would gain little."""
        return False


class NeedsRoom(Exception):
    """Asks Python to call `Loop.make_room` and go on."""


class NeedsPlanning(Exception):
    """Asks Python to call `Loop.plan` and go on."""


class OutsideSpace(Exception):
    """An observation does not fit. Compiled code cannot word it; `World.complaint` does."""


class Stop(enum.IntEnum):
    """Why a run ended before its goal in episodes or steps."""

    NONE = 0
    RULE = 1
    CALLBACK = 2
    TIME = 3
    SETTLED = 4


@dataclass(frozen=True)
class Snapshot:
    """A loop between two steps. These names are those of a saved file."""

    steps: int
    episodes: int
    cut_offs: int
    step_goal: int
    episode_goal: int
    stop: int
    # The episode under way.
    state: int
    episode_start: int
    episode_return: float
    curve: Array
    episodes_per_point: int
    early_stopping: State
    environment: State
    learner: State

    @property
    def has_budget_left(self) -> bool:
        return self.steps < self.step_goal and self.episodes < self.episode_goal


SomeActor = TypeVar("SomeActor", bound=Actor, covariant=True)
SomePart = TypeVar("SomePart", bound=Part)


class Loop(Part, Generic[SomeActor]):
    def __init__(
        self,
        world: World,
        actor: SomeActor,
        curve: Curve,
        time_limit: int,
        stop_rule: StopRule | None = None,
        restarts: bool = True,
    ) -> None:
        self.world, self.actor, self.curve = world, actor, curve
        self.early_stopping = EarlyStopping(stop_rule)
        self.time_limit = time_limit
        # In a task that never ends, the time limit only divides the curve into blocks.
        self.restarts = Fixed(restarts)
        self.state = BETWEEN_EPISODES
        self.action, self.next_state, self.reward = 0, 0, 0.0
        self.terminated = self.truncated = self.has_acted = False
        self.steps = self.episodes = self.cut_offs = 0
        self.step_goal = self.episode_goal = NEVER
        self.episode_start, self.episode_return = 0, 0.0
        # The step of the next cut-off, change of schedule or end of the budget.
        self.next_event = 0
        self.stop, self.finished = int(Stop.NONE), False
        # A goal of this many steps is only a cap, and the actor may stop sooner.
        self.step_cap = 0

    def begin_episode(self) -> None:
        if rarely(self.state == BETWEEN_EPISODES):
            self.state = self.world.reset()

    def act(self) -> None:
        """The first half of a step."""
        self.actor.prepare(self.world)
        self.begin_episode()
        self.action = self.actor.decide(self.state)
        outcome = self.world.step(self.state, self.action)
        self.next_state, self.reward, self.terminated, truncated = outcome
        if rarely(truncated or self.actor.has_seen_enough()):
            self.truncated, self.next_event = True, 0

    def learn(self) -> None:
        """The second half."""
        s2, r, terminated = self.next_state, self.reward, self.terminated
        self.actor.observe(self.state, self.action, r, s2, terminated)
        self.state = s2
        self.steps += 1
        self.episode_return += r
        if rarely(terminated) or rarely(self.steps >= self.next_event):
            self.handle_events(terminated, self.truncated)
        if self.actor.is_full() or self.world.is_full():
            raise NeedsRoom
        if self.actor.must_plan():
            raise NeedsPlanning

    def take_turn(self) -> bool:
        """In a batch, end one step and begin any next, whose outcome is ready by the next turn."""
        if not rarely(not self.has_acted):
            self.learn()
        if rarely(self.finished):
            self.has_acted = False
            return False
        self.has_acted = True
        self.act()
        return True

    def handle_events(self, terminated: bool, truncated: bool) -> None:
        if terminated or truncated or self.steps - self.episode_start >= self.time_limit:
            self.end_episode(terminated, truncated)
        next_change = self.actor.follow_schedules(self.episodes, self.steps)
        self.next_event = min(self.step_goal, self.episode_start + self.time_limit, next_change)
        self.finished = self.is_done()
        if self.curve.is_full():
            raise NeedsRoom

    def end_episode(self, terminated: bool, truncated: bool) -> None:
        if terminated or truncated or self.restarts or self.actor.starts_again():
            self.actor.end_episode(self.state, terminated)
            self.cut_offs += not terminated
            self.state, self.truncated = BETWEEN_EPISODES, False
        self.episodes += 1
        length = self.steps - self.episode_start
        self.curve.record(self.episode_return, length, self.episodes, self.steps)
        if self.early_stopping.window and self.early_stopping.is_met(self.episode_return):
            self.stop = Stop.RULE.value
        self.episode_start, self.episode_return = self.steps, 0.0

    def is_done(self) -> bool:
        used_up = (self.steps >= self.step_goal) | (self.episodes >= self.episode_goal)
        return used_up | (self.stop > 0)

    # The rest runs in Python, between steps.

    def aim(self, episodes: int | None, steps: int | None) -> None:
        """Set the totals at which to stop."""
        self.episode_goal, self.step_goal = episodes or NEVER, steps or NEVER
        self.finished, self.next_event = self.is_done(), 0

    def abandon_episode(self) -> None:
        """Cut off an episode that cannot go on."""
        if self.steps > self.episode_start:
            self.end_episode(False, True)
            self.actor.follow_schedules(self.episodes, self.steps)
            self.make_room()
        elif self.state != BETWEEN_EPISODES:
            self.actor.end_episode(self.state, False)
        self.state = BETWEEN_EPISODES

    def make_room(self) -> None:
        if self.world.is_full():
            self.world.grow(self.actor)
        for part in (self.curve, *parts_within(self.actor)):
            if isinstance(part, Stateful):
                part.make_room()
        self.plan()

    def plan(self) -> None:
        if self.actor.must_plan() and self.actor.plan(self.step_goal == self.step_cap):
            self.stop, self.finished = self.stop or int(Stop.SETTLED), True

    def snapshot(self) -> Snapshot:
        return Snapshot(
            steps=int(self.steps),
            episodes=int(self.episodes),
            cut_offs=int(self.cut_offs),
            step_goal=int(self.step_goal),
            episode_goal=int(self.episode_goal),
            stop=int(self.stop),
            state=int(self.state),
            episode_start=int(self.episode_start),
            episode_return=float(self.episode_return),
            curve=self.curve.points(),
            episodes_per_point=self.curve.width,
            early_stopping=self.early_stopping.snapshot(),
            environment=self.world.snapshot(),
            learner=self.actor.snapshot(),
        )

    def restore(self, snapshot: Snapshot) -> None:
        """The world comes first, and is restored already: it sets the size of the actor."""
        self.steps, self.episodes = snapshot.steps, snapshot.episodes
        self.cut_offs, self.stop, self.state = snapshot.cut_offs, snapshot.stop, snapshot.state
        self.episode_start, self.episode_return = snapshot.episode_start, snapshot.episode_return
        self.curve.load(snapshot.curve, snapshot.episodes_per_point)
        self.early_stopping.restore(snapshot.early_stopping)
        self.actor.restore(snapshot.learner)
        self.aim(snapshot.episode_goal, snapshot.step_goal)
        self.make_room()


def part_at(parts: Sequence[SomePart], k: int) -> SomePart:
    """Compiled code gets another version of this, which reads the k-th frame."""
    return parts[k]


# Either 1, or 4 runs that take turns, so that the processor overlaps their work. The last group is
# filled up with finished runs.
LANES = 1


def take_steps(loops: Sequence[Loop[Actor]], first: int, count: int, quota: int) -> int:
    """Take `quota` steps in runs `first` to `count`. Return the first that has more to do.

    A single run is left between two steps. One of a batch is so only once it is finished.
    """
    if LANES == 1:
        loop = part_at(loops, first)
        while quota > 0 and not loop.finished:
            loop.act()
            loop.learn()
            quota -= 1
        return first + loop.finished
    while first < count and quota > 0:
        a, b = part_at(loops, first), part_at(loops, first + 1)
        c, d = part_at(loops, first + 2), part_at(loops, first + 3)
        busy = 1
        while busy and quota > 0:  # A loop over the four would take a tenth longer.
            busy = a.take_turn() + b.take_turn() + c.take_turn() + d.take_turn()
            quota -= busy
        if not busy:
            first += LANES
    return first
