"""Parts: ordinary objects whose methods also run compiled.

The loop, an environment, a rule and a value store are all parts. Compiled code sees those
attributes of a part that are numbers, arrays, other parts or tuples of like parts. It may assign
to the numbers and write into the arrays, but only Python creates or resizes anything.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tdlab.util.types import Array

# Rows this short get their length compiled in, which makes indexing them cheaper.
SHORT_ROW = 8
CACHE_LINE = 64


class Part:
    # Floats that the part's own code may not assign to, and the message if it tries.
    _locked: dict[str, str] = {}


class Fixed(int):
    """An integer or flag that is compiled in, so that loops unroll and dead branches vanish."""


class Callback(NamedTuple):
    """A Python function that compiled code calls through `primitives.call_python`."""

    function: Callable[[int], None]


class Field(NamedTuple):
    """What the compiler needs to know about one attribute."""

    name: str
    kind: str
    detail: Any = None


class Layout(NamedTuple):
    """Parts of equal layout share compiled code."""

    cls: type
    fields: tuple[Field, ...]


class Leaf(NamedTuple):
    """A number, array or callback, and the part that holds it."""

    owner: Part
    field: Field
    value: Any


def shared(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a read-only array. All runs share one copy of it."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def lengthened(array: Array, length: int, fill: float = 0) -> Array:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


def aligned_copies(array: Array, count: int) -> Array:
    """Stack copies from the start of a cache line, so that no short row straddles two."""
    memory = np.empty(count * array.nbytes + CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % CACHE_LINE
    stack = memory[first : first + count * array.nbytes].view(array.dtype)
    stack = stack.reshape(count, *array.shape)
    stack[:] = array
    return stack


def survey(part: Part) -> tuple[Layout, list[Leaf]]:
    """Return a part's layout, and its leaves in the order in which they lie in memory."""
    fields, leaves = [], []
    for name, value in vars(part).items():
        if field := _describe(name, value, part):
            fields.append(field)
            if field.kind != "fixed":
                leaves.append(Leaf(part, field, value))
        elif inner := parts_in(value):
            layouts, members = zip(*map(survey, inner), strict=True)
            if isinstance(value, Part):
                fields.append(Field(name, "part", layouts[0]))
            elif len(set(layouts)) == 1:
                fields.append(Field(name, "parts", (layouts[0], len(layouts))))
            else:
                continue
            leaves += (leaf for each in members for leaf in each)
    return Layout(type(part), tuple(fields)), leaves


def parts_in(value: object) -> list[Part]:
    """Return the parts that one attribute holds."""
    if isinstance(value, Part):
        return [value]
    if isinstance(value, (tuple, list)) and all(isinstance(item, Part) for item in value):
        return list(value)
    return []


def parts_within(part: Part) -> Iterator[Part]:
    yield part
    for value in vars(part).values():
        for inner in parts_in(value):
            yield from parts_within(inner)


def _describe(name: str, value: object, owner: Part) -> Field | None:
    if isinstance(value, (float, np.floating)):
        return Field(name, "float", owner._locked.get(name))
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf" or not value.ndim:
            return None
        row = value.shape[1] if value.ndim == 2 and value.shape[1] <= SHORT_ROW else 0
        return Field(name, "array", (value.dtype.str, value.ndim, row))
    if isinstance(value, Fixed):
        return Field(name, "fixed", int(value))
    if isinstance(value, (bool, np.bool_)):
        return Field(name, "bool")
    if isinstance(value, (int, np.integer)):
        return Field(name, "int")
    return Field(name, "callback") if isinstance(value, Callback) else None
