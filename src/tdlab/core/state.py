"""What a part must remember to go on later, under names that do not change with the code."""

import itertools
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tdlab.jit.parts import Part

# Numbers, text, arrays, and lists and dicts of those: what a saved file can hold.
State: TypeAlias = Any


class Stateful(Part):
    """`saved` maps each name in a saved file to the attribute that it holds.

    What is not listed is fixed by the settings, or is a cache that `restore` builds again.
    """

    saved: ClassVar[Mapping[str, str]] = {}

    def snapshot(self) -> State:
        return {name: snapshot_of(getattr(self, held)) for name, held in self.saved.items()}

    def restore(self, state: State) -> None:
        """Raise LookupError, TypeError or ValueError if `state` is not of such a part."""
        for name, held in self.saved.items():
            setattr(self, held, restored(getattr(self, held), state[name]))

    def resize(self, n_states: int) -> None:
        """Make room for newly seen states. Parts that index by state override this."""

    def make_room(self) -> None:
        """Grow, if full. Compiled code cannot allocate, so it pauses for this."""


def snapshot_of(value: object) -> State:
    """Return a copy of a value's state, or raise TypeError if a file cannot hold it."""
    if isinstance(value, Stateful):
        return value.snapshot()
    if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
        return value.copy() if isinstance(value, np.ndarray) else value.item()
    if type(value) in (tuple, list):
        return [snapshot_of(item) for item in value]  # type: ignore[attr-defined]
    if value is None or isinstance(value, (int, float, str)):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def restored(fresh: object, state: State) -> object:
    """Return what `fresh` becomes. Parts and arrays are written in place, as others share them."""
    if isinstance(fresh, Stateful):
        fresh.restore(state)
        return fresh
    if isinstance(fresh, np.ndarray):
        if (state.dtype, state.shape[1:]) != (fresh.dtype, fresh.shape[1:]):
            raise ValueError(f"an array of {state.dtype} {state.shape} is not {fresh.shape}")
        if state.shape == fresh.shape and fresh.flags.writeable:
            fresh[...] = state
            return fresh
    if isinstance(state, list):
        items = itertools.chain(fresh if isinstance(fresh, (tuple, list)) else (), _NOTHING)
        return (list if isinstance(fresh, list) else tuple)(map(restored, items, state))
    return state.copy() if isinstance(state, np.ndarray) else state


_NOTHING = itertools.repeat(None)
