"""Compilable functions that move a user's states and actions into arrays of numbers and back.

Compiled code cannot build a tuple in a loop, so these chain one small function an element.
Run as plain Python, they give Python's numbers and not NumPy's, which compute otherwise.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.arithmetic import EXACT
from tdlab.jit.stand_ins import NUMBERS, of_one_type
from tdlab.util.types import Array, Label

Source = TypeVar("Source")

NO_TRUTH_VALUE = (
    "An element of the state starts as True or False, and then becomes another number. "
    "Start it as a number, such as 0."
)
OUT_OF_TYPE = "An element of the state does not fit the start array's dtype. Use a wider one."
TOO_LARGE = (
    "An element of the state grew to 2 ** 53, beyond which whole numbers are not told apart. "
    "Start it as a float, or pass compiled=False."
)


def picker(values: Sequence[Label]) -> Callable[[int], Label]:
    """Return a function from i to `values[i]`. Numbers of mixed types get the widest."""
    first = values[0]
    if all(isinstance(value, NUMBERS) for value in values):
        table = np.array(of_one_type(values))
        if table.dtype.kind == "f":
            return lambda i: float(table[i])
        if table.dtype.kind in "bi" or table.max() < 2**63:
            convert = bool if table.dtype.kind == "b" else int
            table = table.astype(convert)
            return lambda i: convert(table[i])
    if all(isinstance(value, tuple) and 0 < len(value) == len(first) for value in values):
        return _joined(first, [picker(column) for column in zip(*values, strict=True)])
    labels = tuple(values)
    return lambda i: labels[i]


def state_reader(example: Label) -> Callable[[Array], Label]:
    if isinstance(example, np.ndarray):
        return _array_reader(example.shape, example.size, example.dtype.type)
    if not isinstance(example, tuple):
        return _number_reader(0, example)
    return _joined(example, [_number_reader(i, item) for i, item in enumerate(example)])


def _array_reader(shape: tuple[int, ...], size: int, dtype: type) -> Callable[[Array], Array]:
    """Each call makes a new array, so the user's code may change it."""

    def read(vector: Array) -> Array:
        state: Array = np.empty(shape, dtype)
        cells = state.flat
        for i in range(size):
            cells[i] = vector[i]
        return state

    return read


def _number_reader(i: int, example: Label) -> Callable[[Array], Label]:
    if isinstance(example, (float, np.floating)):
        return lambda vector: float(vector[i])
    if isinstance(example, (bool, np.bool_)):
        return lambda vector: bool(vector[i])
    return lambda vector: int(vector[i])


def _joined(
    example: Label, elements: Sequence[Callable[[Source], Label]]
) -> Callable[[Source], Label]:
    """Return a function that builds a tuple of the example's class, from one function an item."""
    if hasattr(example, "_fields"):
        cls, fields = type(example), _joined((), elements)
        return lambda source: cls(*fields(source))
    last = elements[-1]
    if len(elements) == 1:
        return lambda source: (last(source),)
    earlier = _joined((), elements[:-1])
    return lambda source: earlier(source) + (last(source),)  # noqa: RUF005


def state_writer(example: Label) -> Callable[[Array, Label], None]:
    if isinstance(example, np.ndarray):
        return _array_writer(example.shape, example.dtype)
    if not isinstance(example, tuple):
        return _number_writer(0, example)
    size, write_elements = len(example), _element_writer(example)

    def write(vector: Array, state: Label) -> None:
        if len(state) != size:
            raise TdlabError("step returned a state of another length than the start state.")
        write_elements(vector, state)

    return write


def _array_writer(shape: tuple[int, ...], dtype: np.dtype) -> Callable[[Array, Array], None]:
    low, high = (0.0, 1.0) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        low, high = max(np.iinfo(dtype).min, 1.0 - EXACT), min(np.iinfo(dtype).max, EXACT - 1.0)

    def write(vector: Array, state: Array) -> None:
        if state.shape != shape:
            raise TdlabError("step returned an array of another shape than the start state.")
        for i, number in enumerate(state.flat):
            vector[i] = number
            if vector[i] < low or vector[i] > high:
                raise TdlabError(OUT_OF_TYPE)

    return write


def _number_writer(i: int, example: Label) -> Callable[[Array, Label], None]:
    """What is written must read back the same. The encoder refuses fractions of whole numbers."""
    is_flag = isinstance(example, (bool, np.bool_))
    is_whole = isinstance(example, (int, np.integer))

    def write(vector: Array, number: Label) -> None:
        vector[i] = number
        if is_flag and number != 0 and number != 1:
            raise TdlabError(NO_TRUTH_VALUE)
        if is_whole and abs(vector[i]) >= EXACT:
            raise TdlabError(TOO_LARGE)

    return write


def _element_writer(example: tuple[Label, ...]) -> Callable[[Array, Label], None]:
    i = len(example) - 1
    write_last = _number_writer(i, example[i])
    if not i:
        return lambda vector, state: write_last(vector, state[0])
    earlier = _element_writer(example[:i])

    def write(vector: Array, state: Label) -> None:
        earlier(vector, state)
        write_last(vector, state[i])

    return write
