"""Gymnasium's spaces as flat lists of numbers and of actions."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.errors import TdlabError
from tdlab.util.checks import whole
from tdlab.util.types import Array

MASK_KEY = "action_mask"
MAX_ACTIONS = 1_000_000
# Floats hold whole numbers exactly up to here.
LARGEST_WHOLE = 2.0**53


@dataclass(frozen=True)
class Component:
    """One array or number in an observation, found by following `path` through dicts and tuples.

    Its `kind` is "whole", "real", or "label" for anything else, which gets numbered.
    """

    path: Sequence[Any]
    kind: str
    shape: Sequence[int]
    low: Sequence[float]
    high: Sequence[float]


def label_component(path: Sequence[Any] = ()) -> Component:
    return Component(path, "label", (), [0.0], [LARGEST_WHOLE])


def components_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Component]:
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
        low, high = (np.ravel(limit).astype(float) for limit in limits)
        if space.dtype.kind == "f":
            # Older environments write the largest float32 for "unbounded".
            low, high = np.where(low < -1e30, -np.inf, low), np.where(high > 1e30, np.inf, high)
            yield Component(path, "real", space.shape, low.tolist(), high.tolist())
        elif max(-low.min(), high.max()) < LARGEST_WHOLE:
            yield Component(path, "whole", space.shape, low.tolist(), high.tolist())
        else:
            yield label_component(path)


def _limits(space: Any) -> tuple[Any, Any] | None:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    return (space.low, space.high) if isinstance(space, spaces.Box) else None


def writer(
    components: Sequence[Component], vector: Array, names: dict[Any, int]
) -> Callable[[Any], None]:
    """Return a function that flattens an observation into `vector`, numbering labels in `names`."""
    ends = itertools.accumulate(len(component.low) for component in components)
    writers = [
        _component_writer(component, vector[end - len(component.low) : end], names)
        for component, end in zip(components, ends, strict=True)
    ]
    if len(components) == 1 and not components[0].path:
        return writers[0]
    routes = [(component.path, write) for component, write in zip(components, writers, strict=True)]

    def write_all(observation: Any) -> None:
        for path, write in routes:
            value = observation
            for key in path:
                value = value[key]
            write(value)

    return write_all


def _component_writer(
    component: Component, part: Array, names: dict[Any, int]
) -> Callable[[Any], None]:
    cells, shaped, shape = part.data, part.reshape(component.shape), tuple(component.shape)

    def write_label(value: Any) -> None:
        cells[0] = names.setdefault(plain(value), len(names))

    def write_number(value: Any) -> None:
        cells[0] = value

    def write_array(value: Any) -> None:
        if getattr(value, "shape", None) != shape and np.shape(value) != shape:
            raise ValueError(f"its shape is {np.shape(value)}, not {shape}")
        shaped[...] = value

    return write_label if component.kind == "label" else write_array if shape else write_number


def actions_of(space: Any, levels: Any = None) -> Labels:
    """List every action. A continuous one gets `levels` evenly spaced values, ends included."""
    from gymnasium import spaces

    limits = _limits(space)
    is_continuous = limits is not None and space.dtype.kind == "f"
    if levels is not None and not is_continuous:
        raise TdlabError(f"levels is for continuous actions, and these are {space}.")
    if isinstance(space, spaces.Discrete):
        _check_count(int(space.n))
        return Labels(range(int(space.start), int(space.start + space.n)), "action")
    if isinstance(space, spaces.Tuple):
        options = [actions_of(inner).names for inner in space.spaces]
        _check_count(math.prod(map(len, options)))
        return Labels(list(itertools.product(*options)), "action")
    if limits is None:
        raise TdlabError(
            f"Actions must be Discrete, MultiDiscrete, MultiBinary, Box or a Tuple, not {space}."
        )
    low, high = (np.ravel(limit).astype(float) for limit in limits)
    if not np.isfinite(high - low).all():
        raise TdlabError(f"Continuous actions need finite bounds, and these are {space}.")
    counts = [int(count) for count in high - low + 1]
    if is_continuous:
        given = per_dimension("levels", 3 if levels is None else levels, len(low))
        counts = [whole("levels", count, 2) for count in given]
    _check_count(math.prod(counts))
    combinations = itertools.product(*map(np.linspace, low, high, counts))
    return Labels([np.array(c, space.dtype).reshape(space.shape) for c in combinations], "action")


def per_dimension(setting: str, value: Any, count: int) -> list[Any]:
    """Take one value for all dimensions, or one for each."""
    if not isinstance(value, (list, tuple, np.ndarray)):
        return [value] * count
    if len(value) != count:
        raise TdlabError(f"{setting} has {len(value)} entries, but there are {count} dimensions.")
    return list(value)


def flat_mask(mask: Any, n_actions: int) -> Array:
    """Take a flag for each action or, for MultiDiscrete actions, a list of flags a dimension."""
    if isinstance(mask, (tuple, list)) and len(mask) and np.ndim(mask[0]) == 1:
        mask = [all(flags) for flags in itertools.product(*mask)]
    if np.shape(mask) != (n_actions,):
        raise TdlabError(f"An action mask needs {n_actions} flags, not {mask!r}.")
    return np.asarray(mask, bool)


def _check_count(count: int) -> None:
    if count > MAX_ACTIONS:
        raise TdlabError(f"There are {count:,} actions, and the limit is {MAX_ACTIONS:,}.")
