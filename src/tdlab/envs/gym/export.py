"""tdlab's environments as Gymnasium environments."""

from typing import TYPE_CHECKING

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from tdlab.core.labels import Labels
from tdlab.core.random import WORLD, Random
from tdlab.envs.base import GymEnv
from tdlab.errors import TdlabError
from tdlab.features.spaces import MASK_KEY
from tdlab.util.types import Label, Observation

if TYPE_CHECKING:
    from tdlab.envs.models.mdp import MDP


def exported(mdp: "MDP", render_mode: str | None) -> GymEnv:
    if mdp.original is not None:
        return mdp.as_rewards(mdp.original(render_mode=render_mode))
    env = ModelEnv(mdp, render_mode)
    return TimeLimit(env, mdp.time_limit) if mdp.time_limit else env


class ModelEnv(gymnasium.Env[Observation, Label]):
    """States and actions are their numbers. Masks are in `info["action_mask"]`.

    Gymnasium requires that any action can be sent, so a masked one acts as the first allowed.
    """

    def __init__(self, mdp: "MDP", render_mode: str | None) -> None:
        self.metadata = {"render_modes": ["ansi"] if mdp.grid else [], "render_fps": 4}
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise TdlabError(f"{mdp.name} has no render mode {render_mode!r}.")
        self.mdp, self.render_mode = mdp, render_mode
        self.observation_space = spaces.Discrete(mdp.n_states)
        self.action_space = spaces.Discrete(mdp.n_actions)
        self.world = mdp.world(Random(0, WORLD))
        self.state = 0

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[int, dict[str, object]]:
        super().reset(seed=seed)
        self.world.rng.counter = int(self.np_random.integers(2**62))
        self.state = self.world.reset()
        return self.state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        allowed = self.mdp.model.mask[self.state]
        action = Labels(range(len(allowed)), "action").index(action)
        action = action if allowed[action] else int(allowed.argmax())
        self.state, reward, terminated, _ = self.world.step(self.state, action)
        return self.state, float(reward), bool(terminated), False, self._info()

    def render(self) -> str | None:
        if self.render_mode is None or self.mdp.grid is None:
            return None
        cells = np.where(self.mdp.grid.state_at == self.state, "@", self.mdp.grid.cells)
        return "\n".join(" ".join(row) for row in cells)

    def _info(self) -> dict[str, object]:
        if not self.mdp.model.is_masked:
            return {}
        return {MASK_KEY: self.mdp.model.mask[self.state].astype(np.int8)}
