"""Gymnasium's spaces as flat lists of numbers and of actions."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.labels import Labels, plain
from tdlab.errors import TdlabError
from tdlab.jit.stand_ins import NUMBERS
from tdlab.util.checks import whole
from tdlab.util.types import Array, Label, Observation, Option

if TYPE_CHECKING:
    from gymnasium.spaces import Discrete, Space

MASK_KEY = "action_mask"
MAX_ACTIONS = 1_000_000
# Floats hold whole numbers exactly up to here.
LARGEST_WHOLE = 2.0**53


@dataclass(frozen=True)
class Component:
    """One array or number in an observation, found by following `path` through dicts and tuples.

    Its `kind` is "whole", "real", or "label" for anything else, which gets numbered.
    """

    path: Sequence[Label]
    kind: str
    shape: Sequence[int]
    low: Sequence[float]
    high: Sequence[float]


class Dimension(NamedTuple):
    """One number of a flattened observation, with its component's kind."""

    kind: str
    low: float
    high: float


@dataclass(frozen=True)
class Axis:
    """One dimension, in `count` cells: whole values, equal intervals, or between `edges`."""

    low: float
    high: float
    count: int
    exact: bool = False
    edges: Sequence[float] | None = None


def sizes_of(axes: Sequence[Axis]) -> str:
    return " x ".join("any integer" if a.count > LARGEST_WHOLE else str(a.count) for a in axes[:12])


def dimensions_of(components: Iterable[Component]) -> list[Dimension]:
    return [
        Dimension(component.kind, low, high)
        for component in components
        for low, high in zip(component.low, component.high, strict=True)
    ]


class JointActions(Labels):
    """Every combination of one choice from each of several dimensions, of the given `sizes`."""

    def __init__(self, names: Sequence[Label], sizes: Sequence[int]) -> None:
        super().__init__(names, "action")
        self.sizes = list(sizes)

    def to_json(self) -> dict[str, Label]:
        return super().to_json() | {"sizes": self.sizes}


def range_of(space: "Discrete") -> range:
    """List a space's values. Its own type may be too narrow to hold their end."""
    return range(int(space.start), int(space.start) + int(space.n))


def label_component(path: Sequence[Label] = ()) -> Component:
    """Describe a part of an observation that is no number."""
    return Component(path, "label", (), [0.0], [LARGEST_WHOLE])


def components_of(space: "Space[Observation]", path: tuple[Label, ...] = ()) -> Iterator[Component]:
    """List the arrays, numbers and labels in a space's observations."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            if path or key != MASK_KEY or len(space) == 1:
                yield from components_of(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from components_of(inner, (*path, index))
    elif (limits := _limits(space)) is None:
        yield label_component(path)
    else:
        (low, high), shape = limits, space.shape or ()
        if np.dtype(space.dtype).kind == "f":
            # Older environments write the largest float32 for "unbounded".
            low, high = np.where(low < -1e30, -np.inf, low), np.where(high > 1e30, np.inf, high)
            yield Component(path, "real", shape, low.tolist(), high.tolist())
        elif max(-low.min(), high.max()) < LARGEST_WHOLE:
            yield Component(path, "whole", shape, low.tolist(), high.tolist())
        else:
            yield label_component(path)


def components_in(state: Label) -> list[Component] | None:
    """Describe states like this one, if it is a number, a tuple of numbers or an array."""
    items = state if isinstance(state, tuple) else (state,)
    is_array = isinstance(state, np.ndarray) and state.dtype.kind in "biuf" and state.ndim
    if not (state.size if is_array else items and all(isinstance(x, NUMBERS) for x in items)):
        return None
    components = []
    for i, item in enumerate(items):
        is_real = isinstance(item.flat[0] if is_array else item, (float, np.floating))
        kind, limit = ("real", np.inf) if is_real else ("whole", LARGEST_WHOLE)
        path, size = (i,) if items is state else (), np.size(item)
        components.append(Component(path, kind, np.shape(item), [-limit] * size, [limit] * size))
    return components


def _limits(space: "Space[Observation]") -> tuple[Array, Array] | None:
    from gymnasium import spaces

    def flat(values: ArrayLike) -> Array:
        return np.ravel(values).astype(float)

    if isinstance(space, spaces.Discrete):
        return flat(space.start), flat(range_of(space)[-1])
    if isinstance(space, spaces.MultiDiscrete):
        return flat(space.start), flat(space.start) + flat(space.nvec) - 1
    if isinstance(space, spaces.MultiBinary):
        return flat(np.zeros(space.shape)), flat(np.ones(space.shape))
    return (flat(space.low), flat(space.high)) if isinstance(space, spaces.Box) else None


def writer(
    components: Sequence[Component], vector: Array, names: dict[Label, int]
) -> Callable[[Observation], None]:
    """Return a function that flattens an observation into `vector`, numbering labels in `names`."""
    ends = itertools.accumulate(len(component.low) for component in components)
    writers = [
        _component_writer(component, vector[end - len(component.low) : end], names)
        for component, end in zip(components, ends, strict=True)
    ]
    if len(components) == 1 and not components[0].path:
        return writers[0]
    routes = [(component.path, write) for component, write in zip(components, writers, strict=True)]

    def write_all(observation: Observation) -> None:
        for path, write in routes:
            value = observation
            for key in path:
                value = value[key]
            write(value)

    return write_all


def _component_writer(
    component: Component, part: Array, names: dict[Label, int]
) -> Callable[[Observation], None]:
    cells, shaped, shape = part.data, part.reshape(component.shape), tuple(component.shape)

    def write_label(value: Observation) -> None:
        cells[0] = names.setdefault(plain(value), len(names))

    def write_number(value: Observation) -> None:
        cells[0] = value

    def write_array(value: Observation) -> None:
        if getattr(value, "shape", None) != shape and np.shape(value) != shape:
            raise ValueError(f"its shape is {np.shape(value)}, not {shape}")
        shaped[...] = value

    return write_label if component.kind == "label" else write_array if shape else write_number


def actions_of(space: "Space[Label]", levels: int | Sequence[int] | None = None) -> Labels:
    """List every action. A continuous one gets `levels` evenly spaced values, ends included."""
    from gymnasium import spaces

    limits = _limits(space)
    is_continuous = limits is not None and np.dtype(space.dtype).kind == "f"
    if levels is not None and not is_continuous:
        raise TdlabError(f"levels is for continuous actions, and these are {space}.")
    if isinstance(space, spaces.Discrete):
        _check_count(int(space.n))
        return Labels(range_of(space), "action")
    if isinstance(space, spaces.Tuple):
        options = [actions_of(inner).names for inner in space.spaces]
        _check_count(math.prod(map(len, options)))
        return JointActions(list(itertools.product(*options)), list(map(len, options)))
    if limits is None:
        raise TdlabError(
            f"Actions must be Discrete, MultiDiscrete, MultiBinary, Box or a Tuple, not {space}."
        )
    low, high = limits
    if not np.isfinite(high - low).all():
        raise TdlabError(f"Continuous actions need finite bounds, and these are {space}.")
    counts = [int(count) for count in high - low + 1]
    if is_continuous:
        given = per_dimension("levels", 3 if levels is None else levels, len(low))
        counts = [
            whole("levels", count, 2) if width else 1
            for count, width in zip(given, high - low, strict=True)
        ]
    _check_count(math.prod(counts))
    combinations = itertools.product(*map(np.linspace, low, high, counts))
    names = [np.array(each, space.dtype).reshape(space.shape) for each in combinations]
    return JointActions(names, counts)


def per_dimension(setting: str, value: Option, count: int) -> list[Option]:
    """Take one value for all dimensions, or one for each."""
    if not isinstance(value, (list, tuple, np.ndarray)):
        return [value] * count
    if len(value) != count:
        raise TdlabError(f"{setting} has {len(value)} entries, but there are {count} dimensions.")
    return list(value)


def flat_mask(mask: ArrayLike, actions: Labels) -> Array:
    """Take a flag for each action or, for joint actions, the flags of each dimension in turn."""
    count = len(actions)
    sizes = actions.sizes if isinstance(actions, JointActions) else []
    if isinstance(mask, (tuple, list)) and len(mask) and np.ndim(mask[0]) == 1:
        if sizes and list(map(np.size, mask)) != sizes:
            raise TdlabError(f"An action mask needs lists of {sizes} flags, not {mask!r}.")
        mask, sizes = _joint(mask), []
    given = np.asarray(mask)
    if given.shape not in ((count,), (sum(sizes) or count,)) or ((given != 0) & (given != 1)).any():
        raise TdlabError(f"An action mask needs {count} flags, each 0 or 1, not {mask!r}.")
    flags = given.astype(bool)
    if len(flags) != sum(sizes):
        return flags
    by_dimension = _joint(np.split(flags, np.cumsum(sizes)[:-1]))
    if len(flags) == count and by_dimension.any() and (by_dimension != flags).any():
        raise TdlabError(
            f"The action mask {given.tolist()} may have a flag for each joint action, or flags for "
            "each dimension in turn. Give a tuple with one array a dimension or, to mask joint "
            f"actions, make the space Discrete({count})."
        )
    return flags if len(flags) == count else by_dimension


def _joint(by_dimension: Iterable[Option]) -> Array:
    return np.array([all(flags) for flags in itertools.product(*by_dimension)])


def _check_count(count: int) -> None:
    if count > MAX_ACTIONS:
        raise TdlabError(f"There are {count:,} actions, and the limit is {MAX_ACTIONS:,}.")
