"""Problems with a fixed number of steps left."""

import numpy as np

from tdlab.mdp.sweeps import Backups, improve
from tdlab.util.types import Array


def backward_induction(
    backups: Backups, n_states: int, gamma: float, horizon: int, policies: Array | None = None
) -> tuple[Array, Array]:
    """Return the best values with `horizon` steps left and with one fewer. Fill in `policies`.

    With one pair a state, this evaluates a policy.
    """
    v, later, policy = np.zeros(n_states), np.zeros(n_states), np.zeros(n_states, np.int64)
    for step in range(horizon - 1, -1, -1):
        v, later = later, v
        least, greatest, _ = improve(backups, gamma, later, v, policy, 0.0, 0.0)
        settled = least == greatest == 0
        if policies is not None:
            policies[0 if settled else step : step + 1] = policy
        if settled:
            break
    return v, later
