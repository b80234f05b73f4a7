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
        self.steps = steps

    def count(self, times: Array | None) -> Counts:
        """Count each row as many times as given, or else once."""
        masses, rewards = self.steps.masses(times), self.steps.r
        paid = rewards if masses is None else masses * rewards
        counts = self.blank.filled(*map(self._sums, (masses, paid, paid * rewards)))
        if (shares := self.steps.shares) is not None:
            sums = self._sums(shares if masses is None else masses * shares)
            total = counts.count[counts.places]
            counts = counts.discounted(np.minimum(sums / np.where(total, total, 1), 1))
        if masses is None or self.steps.weight is None:
            return counts
        # Unequal weights leave a pair less evidence than it has steps: Kish's effective size.
        total, squares = self.by_pair(masses), self.by_pair(masses * self.steps.weight)
        size = np.divide(total**2, squares, where=squares > 0, out=np.zeros_like(total)).round()
        factor = (size / np.where(size, total, 1)).ravel().repeat(np.diff(counts.offsets))
        columns = (counts.count, counts.reward, counts.square)
        return counts.filled(*((each * factor)[counts.places] for each in columns))

    def by_pair(self, amounts: Array | None) -> Array:
        """Sum an amount for each row, or else 1, by state and action."""
        sums = self._sums(amounts)
        return self.blank.by_pair(self.blank.filled(sums, sums, sums).count)

    def _sums(self, amounts: Array | None) -> Array:
        own = np.bincount(self.of_step, amounts, len(self.merged))
        return np.append(np.bincount(self.merged, own), own)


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
