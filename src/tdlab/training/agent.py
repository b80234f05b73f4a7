"""An agent for people who own the loop."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.clock import Clock
from tdlab.core.costs import either_spelling, turned
from tdlab.core.curve import Curve
from tdlab.core.driver import Driver
from tdlab.core.labels import Labels, check_distinct_as_text
from tdlab.core.loop import BETWEEN_EPISODES, NEVER, Loop, Snapshot
from tdlab.core.policy import Spaces, greedy
from tdlab.core.random import WORLD, Random, checked_seed
from tdlab.envs.base import DEFAULT_GAMMA
from tdlab.envs.observed import Dynamics, ObservedWorld
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned, Tables
from tdlab.evaluation.shipping import Shippable
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding, encoding_for, plan_encoding
from tdlab.features.functions import measured
from tdlab.features.spaces import (
    MASK_KEY,
    Component,
    actions_of,
    components_of,
    flat_mask,
    label_component,
)
from tdlab.methods.base import UNDECIDED, with_defaults
from tdlab.methods.catalogue import MethodLike, as_method
from tdlab.methods.learner import Learner
from tdlab.methods.support.schedules import Budget
from tdlab.saving.archive import write_archive
from tdlab.saving.schema import SavedAgent, method_settings
from tdlab.training.reading import read_actions, read_method
from tdlab.training.updates import Update
from tdlab.training.watching import Watcher
from tdlab.util.checks import number, whole
from tdlab.util.types import Array, FilePath, Label, Observation, Option
from tdlab.values.task import Task

if TYPE_CHECKING:
    import gymnasium

Space: TypeAlias = "gymnasium.Space[Label]"
ASSUMED_STEPS, LONGEST_EPISODE = 100_000, 100_000


class Handed(Dynamics):
    """Plays back the observation, mask and outcome that the user has just handed over."""

    masked = True
    shown: Array
    allowed: Array
    outcome: tuple[float, bool, bool]
    took: float

    def reset(self, observation: Array, rng: Random) -> None:
        observation[:] = self.shown

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        observation[:] = self.shown
        return self.outcome

    def duration(self) -> float:
        return self.took

    def allows(self, observation: Array, a: int) -> bool:
        return self.allowed[a]


class Agent(Shippable):
    """Call `act` for each action and `learn` for each step. The rules are those of `td.train`.

    `observations` is a count, a Gymnasium space, or None for any labels. `actions` is a count,
    a space or a list. `episodes` or `steps` is the budget over which schedules run (by default
    100,000 steps). `options` are those of `td.make` for continuous spaces. With `minimise`,
    `learn` takes costs, and values are costs.
    """

    @either_spelling
    def __init__(
        self,
        method: MethodLike,
        observations: "int | Space | None",
        actions: "int | Space | Sequence[Label]",
        *,
        gamma: float = DEFAULT_GAMMA,
        minimise: bool = False,
        episodes: int | None = None,
        steps: int | None = None,
        seed: int | None = None,
        levels: int | Sequence[int] | None = None,
        **options: Option,
    ) -> None:
        self.seed, self.actions = checked_seed(seed), _actions(actions, levels)
        n_actions, method = len(self.actions), as_method(method)
        encoding = plan_encoding(_components(observations), n_actions, None, **options)
        encoding = encoding_for(method._adapts, encoding, n_actions, True, None)
        self.gamma, self.minimise = number("gamma", gamma, 0, 1), bool(minimise)
        self._given, self._budget = method, Budget(episodes, steps) or Budget(steps=ASSUMED_STEPS)
        self._open(measured(encoding, _example(observations)))
        self._begin(timed=False)

    def _open(self, encoding: Encoding) -> None:
        self._make_world(encoding, 1)  # How far a method looks back may depend on its defaults.
        self._make_world(encoding, with_defaults(self._given, self._task).lookback(LONGEST_EPISODE))

    def _make_world(self, encoding: Encoding, lookback: int) -> None:
        self._encoder, self._handed = Encoder(encoding, lookback + 2), Handed()
        rng, n_actions = Random(self.seed, WORLD), len(self.actions)
        self._world = ObservedWorld(self._handed, self._encoder, n_actions, rng, self.minimise)
        self._lookback = lookback + 1

    @property
    def _task(self) -> Task:
        task = self._world.task(self.gamma, NEVER)
        return dataclasses.replace(
            task, lookback=self._lookback, guarded=True, live=True, minimise=self.minimise
        )

    def _begin(self, timed: bool, snapshot: Snapshot | None = None) -> None:
        self._world.clock = clock = Clock(timed)
        if snapshot is not None:
            self._world.restore(snapshot.environment)
        task = dataclasses.replace(self._task, clock=clock)
        self.method = with_defaults(self._given, task)
        self._learner = Learner(self.method, task, self._budget, self.seed)
        self._loop = Loop(self._world, self._learner, Curve(1024), NEVER)
        if snapshot is not None:
            self._loop.restore(snapshot)
        self._driver = Driver(self._loop, compiled=False)
        self._watcher = Watcher(
            self._loop, self._encoder, self.actions, self.minimise, thorough=False
        )

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a file from which `td.load` gives an agent that goes on exactly as this would.

        An agent is never unfinished work, so its file is replaced with or without `overwrite`.
        """
        snapshot = self._loop.snapshot()
        if unsaved := snapshot.learner["unsaved"]:
            raise TdlabError(f"A file cannot hold the rule's {unsaved}. Use numbers and arrays.")
        check_distinct_as_text(self._encoder.names)
        saved = SavedAgent(
            settings=method_settings(self._given),
            seed=self.seed,
            gamma=self.gamma,
            minimise=self.minimise,
            timed=bool(self._world.clock.active),
            budget=vars(self._budget),
            encoding=self._encoder.encoding.to_json(),
            actions=self.actions.to_json(),
            snapshot=vars(snapshot),
        )
        write_archive(path, "agent", False, saved)

    @classmethod
    def _from_saved(cls, saved: SavedAgent, given: MethodLike | None, features: Option) -> "Agent":
        agent, encoding = object.__new__(cls), Encoding.from_json(saved["encoding"])
        if (method := read_method(saved["settings"], given)) is None:
            raise TdlabError("This agent's method is your own. Pass it: td.load(path, method=...).")
        if bool(encoding.function) != (features is not None):
            raise TdlabError("Pass td.load features= if, and only if, the agent had its own.")
        if encoding.function:
            basis = dataclasses.replace(encoding.function, f=getattr(features, "f", features))
            encoding = dataclasses.replace(encoding, basis=basis)
        agent.seed, agent.gamma, agent.minimise = saved["seed"], saved["gamma"], saved["minimise"]
        agent.actions, agent._given = read_actions(saved["actions"]), method
        agent._budget = Budget(**saved["budget"])
        agent._open(encoding)
        agent._begin(saved["timed"], Snapshot(**saved["snapshot"]))
        return agent

    @property
    def steps(self) -> int:
        """The steps learned from."""
        return self._loop.steps

    @property
    def episodes(self) -> int:
        """The episodes that have ended or been left."""
        return self._loop.episodes

    @property
    def q(self) -> Array | None:
        """A copy of the action values, with a row for each of `states`."""
        return self._learned().q

    @property
    def states(self) -> list[Label]:
        """The label of each row of `q`."""
        return self._encoder.labels()

    def values(self, observation: Observation) -> Array | float:
        """Return the action values of an observation or, if there are none, its state value."""
        features, (q, v, _) = self._encoder.features(observation), self._learner.estimates()
        if q is None:
            assert v is not None
            return turned(float(features.read(v)), self.minimise)
        worth = np.where(self._mask(observation, None), features.read(q), -np.inf)
        return turned(worth, self.minimise)

    def act(
        self, observation: Observation, mask: ArrayLike | None = None, *, explore: bool = True
    ) -> Label:
        """Return an action. With `explore=False` it is the greedy one, and nothing changes."""
        if explore:
            return self.actions[self._learner.decide(self._arrive(observation, mask))]
        if (ranking := self._learner.estimates().ranking) is None:
            raise TdlabError("A prediction method has no greedy action.")
        worth = self._encoder.features(observation).read(ranking)
        return self.actions[int(greedy(worth, self._mask(observation, mask)))]

    def learn(
        self,
        observation: Observation,
        action: Label,
        reward: float,
        next_observation: Observation,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: ArrayLike | None = None,
        *,
        duration: float | None = None,
        next_action: Label = None,
        explain: bool = True,
    ) -> Update | None:
        """Learn from one step. If it does not follow from the last, that episode was cut off.

        With a `duration` in every step, gamma and averages are per unit of time. Sarsa bootstraps
        from `next_action`, or else chooses one, and `act` then returns it. It returns what the
        rule read and wrote, unless `explain=False`, which is quicker.
        """
        self._handed.took = 1.0 if duration is None else number("duration", duration, 0)
        if (duration is not None) != self._world.clock.active:
            if self.steps:
                raise TdlabError("Give a duration with every step, or with none.")
            self._begin(timed=duration is not None)
        a, r = self.actions.index(action), number("reward", np.asarray(reward).tolist())
        self._arrive(observation, None)
        self._hand_over(next_observation, next_mask, bool(terminated))
        self._handed.outcome = r, bool(terminated), bool(truncated)
        a2 = UNDECIDED if next_action is None or terminated else self.actions.index(next_action)
        if a2 != UNDECIDED and not self._handed.allowed[a2]:
            raise TdlabError(f"The next state does not allow next_action={next_action!r}.")
        self._learner.insist_on(a)
        if not explain and a2 == UNDECIDED:
            self._driver.advance(1)
            return None
        update = self._watcher.step(a2)  # Only a watcher can choose in the rule's place.
        return update if explain else None

    def tabulate(self, spaces: Spaces) -> Array:
        """Return the greedy policy in a model's numbering."""
        return self._learned().tabulate(spaces)

    def _learned(self) -> Learned:
        tables = Tables.of(self._loop, None)
        return Learned(self._encoder, self.actions, tables, None, None, minimise=self.minimise)

    def _arrive(self, observation: Observation, mask: ArrayLike | None) -> int:
        loop, vector = self._loop, self._encoder.flattened(observation)
        if not np.array_equal(vector, self._encoder.observation):
            loop.abandon_episode()
        if loop.state == BETWEEN_EPISODES:
            self._hand_over(observation, mask, False)
            loop.begin_episode()
            if self._world.is_full():
                loop.make_room()
        elif mask is not None:
            allowed = self._world.mask[loop.state] = self._mask(observation, mask)
            if not allowed[self._learner.rule._next_action]:
                self._learner.insist_on(UNDECIDED)
        return loop.state

    def _hand_over(self, observation: Observation, mask: ArrayLike | None, ended: bool) -> None:
        encoding, fields = self._encoder.encoding, getattr(observation, "_fields", ())
        if fields and not encoding.fields:
            self._encoder.encoding = dataclasses.replace(encoding, fields=fields)
        vector = self._encoder.flattened(observation, ended)
        if self._encoder.first_outside(vector, ended) >= 0:
            raise TdlabError(self._encoder.complaint(vector, ended))
        self._handed.shown = vector
        if not ended:
            self._handed.allowed = self._mask(observation, mask)

    def _mask(self, observation: Observation, mask: ArrayLike | None) -> Array:
        if mask is None and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        if mask is None:  # The last one seen there, if any.
            rows = self._encoder.features(observation).rows if self._encoder.tabular else []
            return self._world.mask[rows[0]].copy() if rows else np.ones(len(self.actions), bool)
        if not (allowed := flat_mask(mask, self.actions)).any():
            raise TdlabError("A state allows no action, though its episode did not terminate.")
        return allowed


def _actions(actions: "int | Space | Sequence[Label]", levels: Option) -> Labels:
    if isinstance(actions, (list, tuple, range)):
        return Labels(actions, "action")
    if hasattr(actions, "sample"):
        return actions_of(actions, levels)  # type: ignore[arg-type]
    return Labels(range(whole("actions", actions)), "action")


def _example(observations: "int | Space | None") -> Callable[[], Observation] | None:
    if hasattr(observations, "sample"):
        return lambda: copy.deepcopy(observations).sample()  # type: ignore[union-attr]
    return None if observations is None else lambda: 0


def _components(observations: "int | Space | None") -> list[Component]:
    if observations is None:
        return [label_component()]
    if hasattr(observations, "sample"):
        return list(components_of(observations))  # type: ignore[arg-type]
    return [Component((), "whole", (), [0], [whole("observations", observations) - 1])]
