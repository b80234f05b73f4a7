"""Problems with a fixed number of steps left."""

import numpy as np

from tdlab.mdp.sweeps import Backups, improve
from tdlab.util.types import Array


def backward_induction(
    backups: Backups,
    n_states: int,
    gamma: float,
    horizon: int,
    policies: Array | None = None,
    final: Array | None = None,
    values: Array | None = None,
) -> tuple[Array, Array]:
    """Return the best values with `horizon` steps left and with one fewer. Fill in `policies`.

    With one pair a state, this evaluates a policy. `final` has the values after the last step,
    and `values` gets those before each.
    """
    v, later, policy = np.zeros(n_states), np.zeros(n_states), np.zeros(n_states, np.int64)
    v += 0.0 if final is None else final
    for step in range(horizon - 1, -1, -1):
        v, later = later, v
        least, greatest, _ = improve(backups, gamma, later, v, policy, 0.0, 0.0, 0, n_states)
        settled = least == greatest == 0
        for table, row in ((policies, policy), (values, v)):
            if table is not None:
                table[0 if settled else step : step + 1] = row
        if settled:
            break
    return v, later
