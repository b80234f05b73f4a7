"""The model that a log implies. Its exact values are those that batch TD converges to."""

import numpy as np

from tdlab.mdp.counted import Counts
from tdlab.mdp.model import Model
from tdlab.offline.steps import Steps
from tdlab.util.types import Array

# Action 0 of a log's model does what the log did; logged action a is action a + 1.
AS_LOGGED = 0


class LogCounter:
    """Counts any share of a log's steps: each for its own action, and for doing as logged."""

    def __init__(self, steps: Steps) -> None:
        n_states, width = len(steps.states), steps.n_actions + 1
        pair = steps.s.astype(np.int64) * width + steps.a + 1
        own, self.of_step = _numbered((pair * n_states + steps.s2) * 2 + steps.terminated)
        pair, result = np.divmod(own, 2 * n_states)
        logged, self.merged = _numbered((pair - pair % width) * 2 * n_states + result)
        pair, result = np.divmod(np.concatenate([logged, own]), 2 * n_states)
        self.blank = Counts.of((n_states, width), pair, result // 2, result % 2 == 1)
        self.rewards = steps.r

    def count(self, rows: Array | slice = slice(None)) -> Counts:
        which, rewards = self.of_step[rows], self.rewards[rows]
        own = (np.bincount(which, each, len(self.merged)) for each in (None, rewards, rewards**2))
        return self.blank.filled(*(np.append(np.bincount(self.merged, x), x) for x in own))


def log_model(counts: Counts, unknown: Array, min_count: int = 1, as_logged: bool = True) -> Model:
    """A state with no steps ends at once, and pays its value in `unknown`."""
    mask = counts.visits >= min_count
    mask[:, AS_LOGGED] = as_logged | (counts.visits[:, AS_LOGGED] == 0)
    return counts.model(mask, unknown[:, None] * mask)


def _numbered(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys in order, and each key's place among them."""
    if keys.max() > 2 * len(keys):
        return np.unique(keys, return_inverse=True)
    used = np.zeros(keys.max() + 1, bool)  # Where keys are dense, this is several times quicker.
    used[keys] = True
    return np.flatnonzero(used), (used.cumsum() - 1)[keys]
