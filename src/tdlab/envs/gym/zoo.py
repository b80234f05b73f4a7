"""PettingZoo's turn-based (AEC) environments, behind Gymnasium's interface."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import gymnasium
from gymnasium import spaces

from tdlab.envs.live import mask_in
from tdlab.errors import TdlabError
from tdlab.features.spaces import MASK_KEY
from tdlab.util.checks import missing_extra
from tdlab.util.statistics import ROUNDING
from tdlab.util.types import Label, Observation, Option

if TYPE_CHECKING:
    from pettingzoo import AECEnv

PREFIX = "pettingzoo:"
Info = dict[str, object]


class Turns(gymnasium.Env[Observation, Label]):
    """An observation is the mover's own, in a dict with its "player". Rewards are player 0's."""

    def __init__(self, game: "AECEnv") -> None:
        self.game, self.agents = game, list(game.possible_agents)
        if not hasattr(game, "last") or game.metadata.get("is_parallelizable"):
            raise TdlabError(f"In {game}, moves are simultaneous. tdlab needs them to take turns.")
        if len(self.agents) != 2:
            raise TdlabError(f"tdlab learns games of two players, and {game} has {self.agents}.")
        seen, self.action_space = self._shared("observation"), self._shared("action")
        parts = seen.spaces if isinstance(seen, spaces.Dict) else {"observation": seen}
        self.observation_space = spaces.Dict({**parts, "player": spaces.Discrete(2)})
        self.state: Info = {}

    def reset(self, *, seed: int | None = None, options: Option = None) -> tuple[Info, Info]:
        self.game.reset(seed=seed)
        return self._observe()

    def step(self, action: Label) -> tuple[Info, float, bool, bool, Info]:
        game = self.game
        game.step(action)
        first, second = (float(game.rewards.get(agent, 0)) for agent in self.agents)
        if abs(first + second) > ROUNDING * abs(first):
            raise TdlabError(
                f"{game} gave rewards of {first:g} and {second:g}. tdlab learns only zero-sum "
                "games, in which one player loses what the other gains."
            )
        observation, info = self._observe()
        ends = any(game.terminations.values()), any(game.truncations.values())
        return observation, first, *ends, info

    def close(self) -> None:
        self.game.close()

    def _observe(self) -> tuple[Info, Info]:
        agent = self.game.agent_selection
        seen, info = self.game.observe(agent), self.game.infos[agent]
        parts = seen if isinstance(seen, dict) else {"observation": seen}
        self.state = parts | {"player": self.agents.index(agent)}
        return self.state, {MASK_KEY: mask_in(seen, info)}

    def _shared(self, what: str) -> "spaces.Space[Label]":
        first, second = map(getattr(self.game, f"{what}_space"), self.agents)
        if first != second:
            raise TdlabError(f"Both players need the same {what} space, not {first} and {second}.")
        return first


def player_in(observation: Observation) -> int:
    return observation["player"]


def is_multi_agent(env: object) -> bool:
    return hasattr(env, "possible_agents") and not isinstance(env, (type, gymnasium.Env))


def in_turns(make: "Callable[..., AECEnv]", **options: Option) -> Turns:
    return Turns(make(**options))


def by_name(name: str, **options: Option) -> "AECEnv":
    try:
        import pettingzoo
        from pettingzoo.env_registry.exceptions import PettingZooRegistryError
    except ImportError:
        raise missing_extra(f"{name} needs PettingZoo", "pettingzoo") from None
    try:
        return pettingzoo.make("aec", name.removeprefix(PREFIX), **options)
    except (PettingZooRegistryError, ImportError, TypeError) as error:
        raise TdlabError(f"PettingZoo cannot make {name!r}: {error}") from None
