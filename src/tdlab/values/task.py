"""What a method may know about its task, and the stores that fit it."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.afterstates import Afterstates
from tdlab.core.clock import Clock
from tdlab.core.signs import Signs, signed
from tdlab.errors import TdlabError
from tdlab.features.maps import FeatureMap, Listed
from tdlab.util.checks import check_size
from tdlab.util.types import Array
from tdlab.values.afterstates import AfterstateValues
from tdlab.values.base import ActionValues, StateValues
from tdlab.values.linear import LinearValues
from tdlab.values.tables import table_class


@dataclass(frozen=True)
class Task:
    """Sizes and the discount, never the model: a learner sees only sampled steps.

    With `features`, `n_states` counts those, and a state stays valid for `lookback` steps.
    `numbered` says that states are added as they are seen. A writable mask may change.
    """

    n_states: int
    n_actions: int
    gamma: float
    time_limit: int
    mask: Array | None = None
    features: FeatureMap | None = None
    numbered: bool = False
    lookback: int = 1
    # Whether stores check the indices that a rule gives them.
    guarded: bool = False
    # Whether steps run in Python. They are then costly, and may depend on what is not observed.
    live: bool = False
    # Whether the user's numbers are costs. A rule gets minus those, and maximises as ever.
    minimise: bool = False
    # In a game, whose turn it is in each state.
    signs: Signs = field(default_factory=Signs)
    # Where pairs lead for certain, and the task whose states are those afterstates.
    afterstates: Afterstates = field(default_factory=Afterstates)
    after: "Task | None" = None
    # How long the last step took.
    clock: Clock = field(default_factory=Clock)

    @property
    def tabular(self) -> bool:
        """Whether states can be told apart, and are not described by features."""
        return self.features is None

    @property
    def is_game(self) -> bool:
        """Whether two players take turns."""
        return bool(self.signs.active)

    @property
    def n_indices(self) -> int:
        """The bound on the numbers by which rules see states."""
        return self.n_states if self.features is None else len(self.features.indices)

    @property
    def changing(self) -> bool:
        """Whether states may be added or the mask may change."""
        return self.numbered or (self.mask is not None and self.mask.flags.writeable)

    @property
    def by_state(self) -> "Task":
        """The task as a policy table sees it. A model's states stay listed under its features."""
        if not isinstance(self.features, Listed):
            return self
        return replace(self, n_states=self.n_indices, features=None)

    def on(self, features: Listed | None) -> "Task":
        """Return it with a model's features, if there are any."""
        return (
            replace(self, n_states=features.matrix.shape[1], features=features)
            if features
            else self
        )

    def action_values(
        self, initial: ArrayLike = 0.0, remembering: bool = True, softmax: bool = False
    ) -> ActionValues:
        """Return a new store, indexed `[s, a]`. Python may write one that is not `remembering`.

        `softmax` makes it quicker for choosing actions in that way.
        """
        if self.after:
            if np.ndim(initial) and self.after.tabular:
                raise TdlabError("With afterstates, initial must be a number: the value of each.")
            inner = self.after.action_values(initial, remembering=False)
            states = self._store(1, None, 0.0, (), False)
            return AfterstateValues(inner, self.afterstates, states, self.mask)
        shape = self.n_states, self.n_actions
        return self._store(self.n_actions, self.mask, initial, shape, remembering, softmax)

    def state_values(self, initial: ArrayLike = 0.0) -> StateValues:
        """Return a new store, indexed `[s]`."""
        if self.after and not self.tabular:
            raise TdlabError(
                "This method learns the values of states, and here only afterstates are told "
                "apart. Use a method that learns action values, such as Sarsa, or leave after out."
            )
        return StateValues(self._store(1, None, initial, (self.n_states,), False))

    def require_table(self, what: str) -> None:
        """Refuse features, for the sake of `what`."""
        if self.after and not self.tabular:
            raise TdlabError(
                f"{what} needs states and afterstates that are whole, with no options."
            )
        if not self.tabular:
            raise TdlabError(
                f"{what} needs states that can be told apart, and features overlap. "
                "Make the environment without features, or with bins=..."
            )

    def _store(
        self,
        n_actions: int,
        mask: Array | None,
        initial: ArrayLike,
        shape: tuple[int, ...],
        remembering: bool,
        softmax: bool = False,
    ) -> ActionValues:
        check_size(self.n_states, n_actions)
        values = np.asarray(initial, float)
        if values.ndim:
            if self.numbered or (self.tabular and not self.signs.of.all()):
                raise TdlabError("A table of initial values needs a fixed list of states.")
            if values.shape != shape:
                raise TdlabError(
                    f"initial must be a number or have shape {shape}, not {values.shape}."
                )
            values = values.reshape(self.n_states, n_actions)
            values = signed(values, self.signs.of) if self.tabular else values
            if mask is not None and self.tabular and not self.changing:
                values = np.where(mask, values, 0.0)  # Another run's q is -inf where masked.
        if not np.isfinite(values).all():
            raise TdlabError("initial must be finite for every allowed action.")
        if self.features is not None:
            if not values.ndim and values and not self.features.binary:
                raise TdlabError("With these features, initial must be 0 or an array of weights.")
            weights = values if values.ndim else values / self.features.width
            size = self.n_states, n_actions
            return LinearValues(size, weights, mask, self.guarded, self.features, self.lookback)
        table = table_class(n_actions, self.changing or not remembering, softmax)
        return table(self.n_states, n_actions, values, mask, self.guarded)
