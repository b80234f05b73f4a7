"""Parts: ordinary objects whose methods also run compiled.

The loop, an environment, a method and a value store are all parts. Compiled code sees those
attributes of a part that are numbers, arrays or other parts, and no others. It may assign to
the numbers and write into the arrays, but only Python creates or resizes anything.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tdlab.util.types import Array

# Rows this short get their length compiled in, which makes indexing them cheaper.
SHORT_ROW = 8
CACHE_LINE = 64


class Part:
    def resize(self, n_states: int) -> None:
        """Make room for newly seen states. Parts that index by state override this."""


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
    """A number, array or callback somewhere inside a part, such as `agent.q.weights`."""

    path: str
    owner: Part
    field: Field
    value: Any

    @property
    def is_state(self) -> bool:
        """Whether it belongs to one run, and so is copied for each and saved."""
        if self.field.kind == "array":
            return bool(self.value.flags.writeable)
        return self.field.kind != "callback"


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


def survey(part: Part, prefix: str = "") -> tuple[Layout, list[Leaf]]:
    """Return a part's layout, and its leaves in the order in which they lie in memory."""
    fields, leaves = [], []
    for name, value in vars(part).items():
        if isinstance(value, Part):
            layout, inner = survey(value, f"{prefix}{name}.")
            fields.append(Field(name, "part", layout))
            leaves += inner
        elif field := _describe(name, value):
            fields.append(field)
            if field.kind != "fixed":
                leaves.append(Leaf(prefix + name, part, field, value))
    return Layout(type(part), tuple(fields)), leaves


def state_of(part: Part) -> dict[str, Any]:
    """Return everything that changes as a part runs, by path. Arrays are not copied."""
    return {leaf.path: leaf.value for leaf in survey(part)[1] if leaf.is_state}


def restore(part: Part, state: Mapping[str, Any], within: str | tuple[str, ...] = "") -> None:
    """Copy a state into a fresh part of the same layout, for paths that start with `within`.

    Arrays may have grown since. Any other difference raises KeyError or ValueError.
    """
    copies: dict[int, Array] = {}  # Two parts may hold the same array.
    for leaf in survey(part)[1]:
        if not (leaf.is_state and leaf.path.startswith(within)):
            continue
        value = state[leaf.path]
        if leaf.field.kind != "array":
            value = np.asarray(value).item()
        elif (value.dtype, value.shape[1:]) != (leaf.value.dtype, leaf.value.shape[1:]):
            raise ValueError(f"{leaf.path} has another shape or type")
        else:
            if id(leaf.value) not in copies:
                copies[id(leaf.value)] = aligned_copies(value, 1)[0]
            value = copies[id(leaf.value)]
        setattr(leaf.owner, leaf.field.name, value)


def parts_within(part: Part) -> Iterator[Part]:
    yield part
    for value in vars(part).values():
        if isinstance(value, Part):
            yield from parts_within(value)


def _describe(name: str, value: object) -> Field | None:
    if isinstance(value, (float, np.floating)):
        return Field(name, "float")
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
