"""Compilable functions that move a user's state into a vector of numbers and back.

Compiled code cannot build a tuple in a loop, so these chain one small function an element.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.types import Array


def _number_reader(i: int, example: Any) -> Callable[[Array], Any]:
    if isinstance(example, (float, np.floating)):
        return lambda vector: float(vector[i])
    if isinstance(example, (bool, np.bool_)):
        return lambda vector: vector[i] != 0
    return lambda vector: int(vector[i])


def state_reader(example: Any) -> Callable[[Array], Any]:
    if not isinstance(example, tuple):
        return _number_reader(0, example)
    if hasattr(example, "_fields"):
        cls, fields = type(example), state_reader(tuple(example))
        return lambda vector: cls(*fields(vector))
    last = _number_reader(len(example) - 1, example[-1])
    if len(example) == 1:
        return lambda vector: (last(vector),)
    earlier = state_reader(example[:-1])
    return lambda vector: earlier(vector) + (last(vector),)  # noqa: RUF005


def state_writer(example: Any) -> Callable[[Array, Any], None]:
    def write_number(vector: Array, state: Any) -> None:
        vector[0] = state

    if not isinstance(example, tuple):
        return write_number
    size = len(example)

    def write_tuple(vector: Array, state: Any) -> None:
        if len(state) != size:
            raise TdlabError("step returned a state of another length than the start state.")
        write_elements(vector, state)

    write_elements = _element_writer(size - 1)
    return write_tuple


def _element_writer(i: int) -> Callable[[Array, Any], None]:
    earlier = _element_writer(i - 1) if i else _write_nothing

    def write(vector: Array, state: Any) -> None:
        earlier(vector, state)
        vector[i] = state[i]

    return write


def _write_nothing(vector: Array, state: Any) -> None:
    pass
