"""The sign of a state: 1 where whoever acts there maximises the rewards, and -1 where not."""

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed, lengthened
from tdlab.util.types import Array

# The column that marks a log as a game's.
PLAYER_COLUMN = "player_to_move"
NOT_A_PLAYER = "player must return 0 or 1: whoever is to move."
BOTH_PLAYERS = (
    "Both players have been to move in one state. Whose turn it is must be part of the state, "
    "and bins must keep it apart."
)


class Signs(Stateful):
    """`of[s]` is the sign of each state, or 0 until it is known. Unless `active`, all are 1.

    Rules learn in the terms of whoever acts, and so always maximise.
    """

    def __init__(self, of: Array | None = None) -> None:
        self.active = Fixed(of is not None)
        self.of = np.ones(1) if of is None else of

    def resize(self, n_states: int) -> None:
        if self.active:
            self.of = lengthened(self.of, n_states)


def sign_of(player: int) -> float:
    if player != 0 and player != 1:
        raise TdlabError(NOT_A_PLAYER)
    return -1.0 if player else 1.0


def signed(values: Array, signs: Array | None) -> Array:
    """Turn rows of values from player 0's terms to the mover's, or back."""
    return values if signs is None else (values.T * np.where(signs < 0, -1.0, 1.0)).T + 0.0
