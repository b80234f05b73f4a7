"""Whether a Gymnasium environment is one of its stock tasks, with nothing changed."""

from collections.abc import Iterator

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


def layers(env: object) -> Iterator[object]:
    """Yield each wrapper from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)
