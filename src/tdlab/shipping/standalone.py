"""A policy that tdlab exported. It needs only the standard library: call `act(observation)`."""

import bisect
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

# Observations, actions and the policy's data may be anything.
Data = Any


def act(observation: Data, step: int = 0, *, mask: Data = None, fallback: Data = None) -> Data:
    """Return the action. `step` counts from 0, and matters to a time-dependent policy.

    `mask` has a flag for each action. A state that the policy never saw goes to `fallback`, an
    action or a function of the observation, or else to the exported fallback, or else is an error.
    """
    if mask is None and isinstance(observation, dict):
        mask = observation.get("action_mask")
    return POLICY.act(observation, step, mask, fallback)


class Policy:
    def __init__(self, data: dict[str, Data]) -> None:
        self.data, self.actions = data, [_action(each) for each in data["actions"]]
        self.fallback = data.get("fallback") and Policy(data["fallback"])
        # Where a model lists them: the actions that each state allows.
        self.masks = data.get("masks") and Policy(data["masks"] | {"actions": []})

    def act(self, observation: Data, step: int, mask: Data, fallback: Data = None) -> Data:
        data = self.data
        if not 0 <= step < data.get("horizon", math.inf):
            raise ValueError(f"This policy has no step {step}.")
        if mask is None and self.masks and (allowed := self.masks.ranked(observation, step)):
            mask = [a in allowed for a in range(len(self.actions))]
        if mask is None and data.get("needs_mask"):
            raise ValueError("Some states bar some actions, so pass mask=, a flag for each action.")
        if mask is not None and (len(mask) != len(self.actions) or not any(mask)):
            raise ValueError(f"A mask needs {len(self.actions)} flags, and one that is true.")
        ranked = self.ranked(observation, step)
        if choices := [a for a in ranked or () if mask is None or mask[a]]:
            return self.actions[choices[0]]
        if fallback is not None:
            action = fallback(observation) if callable(fallback) else fallback
            if mask is not None and action in self.actions and not mask[self.actions.index(action)]:
                raise ValueError(f"The fallback's action, {action!r}, is not allowed here.")
            return action
        if self.fallback:
            return self.fallback.act(observation, step, mask)
        if ranked == []:  # A fit's advice to keep doing as logged.
            return None
        raise ValueError(f"The policy has no action for {observation!r}. Pass fallback=.")

    def ranked(self, observation: Data, step: int) -> Sequence[int] | None:
        """Return actions' numbers with the best first, or None in a state that is unknown."""
        data = self.data
        if "always" in data:
            return [data["always"]]
        if "names" in data:
            observation = named(observation, data["names"])
        if "rule" in data:
            return by_rule(data["rule"], data["scale"], observation)
        if "horizon" in data:
            observation = observation, step
        values = [x for path, is_label in data["parts"] for x in _part(observation, path, is_label)]
        for x, limits in zip(values, data["limits"], strict=True):
            if limits and not (limits[0] <= float(x) <= limits[1] and not (limits[2] and x % 1)):
                return None
        if "states" in data:
            key = tuple(map(_cell, values, data["axes"]))
            row = self.rows.get(key, self.rows.get(_spelled(key)))
            return None if row is None else data["choices"][row]
        worth = [0.0] * len(self.actions)
        for index, value in FEATURES[data["features"]](data, values):
            for a, weight in enumerate(data["weights"].get(str(index), ())):
                worth[a] += weight * value
        return sorted(range(len(worth)), key=lambda a: -worth[a])

    @cached_property
    def rows(self) -> dict[Data, int]:
        exact = {_plain(state): row for row, state in enumerate(self.data["states"])}
        return {_spelled(key): row for key, row in exact.items()} | exact


def fields(value: Data, name: str = "") -> Iterator[tuple[str, Data]]:
    """List the numbers and labels in an observation, with their names."""
    value = value.tolist() if hasattr(value, "tolist") else value
    parts: Data
    if isinstance(value, dict):
        parts = [(key, value[key]) for key in sorted(value, key=str) if key != "action_mask"]
    elif dataclasses.is_dataclass(value):
        parts = [(each.name, getattr(value, each.name)) for each in dataclasses.fields(value)]
    elif isinstance(value, (tuple, list)):
        parts = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    else:
        yield name, _plain(value)
        return
    for key, part in parts:
        yield from fields(part, f"{name}_{key}" if name else str(key))


def named(observation: Data, names: Sequence[str]) -> list[Data]:
    """Return the fields with these names or, unless it is a dict, as many in their order."""
    found = dict(fields(observation))
    if found.keys() == set(names):
        return [found[name] for name in names]
    if len(found) != len(names) or isinstance(observation, dict):
        raise ValueError(f"This policy reads the fields {names}, which {observation!r} lacks.")
    return list(found.values())


def applying(rule: Data, values: Sequence[Data]) -> Data:
    """Return a rule's first branch whose tests all hold."""

    def holds(places: Sequence[int], test: str, bound: Data) -> bool:
        if test == "is":
            return values[places[0]] == bound or _spelled([values[places[0]]]) == _spelled([bound])
        return sum(float(values[place]) for place in places) < bound

    return next(branch for branch in rule if all(holds(*test) for test in branch[0]))


def by_rule(rule: Data, scale: Sequence[float], values: Sequence[Data]) -> list[int]:
    """Rank actions by how near they bring a sum of fields, perhaps of none, to a level."""
    _, places, level = applying(rule, values)
    target = level - sum(float(values[place]) for place in places)
    return sorted(range(len(scale)), key=lambda a: abs(scale[a] - target))


def _plain(value: Data) -> Data:
    """Return a label in a form that can be looked up. An object is known by its repr."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (tuple, list)):
        return tuple(map(_plain, value))
    if isinstance(value, (set, frozenset, dict)):
        items = value.items() if isinstance(value, dict) else value
        return tuple(sorted(map(_plain, items), key=repr))
    if value is None or type(value) in (str, float, bool):
        return value
    return int(value) if isinstance(value, int) else repr(value)


def _action(saved: Data) -> Data:
    return dict(_plain(saved["items"])) if isinstance(saved, dict) else _plain(saved)


def _spelled(key: Sequence[Data]) -> str:
    """Files hold only text, so 7 matches "7"."""
    texts = (str(part).replace(", ", ",").removesuffix(".0") for part in key)
    return repr([text.replace("'", "") if text.startswith("(") else text for text in texts])


def _part(value: Data, path: Sequence[Data], is_label: bool) -> list[Data]:
    for key in path:
        value = value[_plain(key)]
    return [_plain(value)] if is_label else [x for _, x in fields(value)]


def _cell(x: Data, axis: Data) -> Data:
    if axis is None:
        return x
    if "edges" in axis:
        return bisect.bisect_right(axis["edges"], float(x))
    return int(min(max(x * axis["scale"] + axis["shift"], 0), axis["last"]))


def _tiles(data: Data, values: list[Data]) -> list[tuple[int, float]]:
    indices, size, labels = data["firsts"], data["size"], _plain(data["labels"])
    for x, is_number, axis, shifts, stride in zip(
        values, data["limits"], data["axes"], data["shifts"], data["strides"], strict=True
    ):
        fine = _cell(x if is_number else (*labels, x).index(x), axis)
        tiles = [(fine + shift) // len(shifts) for shift in shifts]
        indices = [(i + tile * stride) % size for i, tile in zip(indices, tiles, strict=True)]
    return [(index, 1.0) for index in indices]


def _adaptive_tiles(data: Data, values: list[Data]) -> Iterator[tuple[int, float]]:
    positions, block = [], data["block"]
    for x, (knots, places) in zip(values, data["knots"], strict=True):
        above = bisect.bisect_left(knots, x, 1, len(knots) - 1)
        low, high = knots[above - 1], knots[above]
        share = (x - low) / (high - low) if low < x < high else float(x >= high)
        positions.append(places[above - 1] + share * (places[above] - places[above - 1]))
    for t, cuts in enumerate(data["tilings"]):
        tile = 0
        for d, cells, shift in reversed(cuts):
            tile = data["stride"] * tile + int(positions[int(d)] * cells + shift)
        yield t * block + tile % block, 1.0


def _cosines(data: Data, values: list[Data]) -> Iterator[tuple[int, float]]:
    inside = [min(max(x, a), b) - a for x, (a, b) in zip(values, data["bounds"], strict=True)]
    for i, (height, waves) in enumerate(zip(data["heights"], data["waves"], strict=True)):
        yield i, height * math.cos(sum(w * x for w, x in zip(waves, inside, strict=True)))


def _bumps(data: Data, values: list[Data]) -> list[tuple[int, float]]:
    """They are not scaled to sum to 1, as that would not change the order of the actions."""
    distances = [
        sum(((x - c) / w) ** 2 for x, c, w in zip(values, centre, data["widths"], strict=True))
        for centre in data["centres"]
    ]
    nearest = min(distances)
    excesses = enumerate(distance - nearest for distance in distances)
    return [(i, math.exp(-excess / 2)) for i, excess in excesses if excess < data["negligible"]]


FEATURES: dict[str, Callable[[Data, list[Data]], Data]] = {
    "tiles": _tiles,
    "adaptive tiles": _adaptive_tiles,
    "fourier": _cosines,
    "radial": _bumps,
}
POLICY = Policy(json.loads('{"actions": []}'))
