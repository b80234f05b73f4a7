"""Settings that change while learning."""

import math
from dataclasses import KW_ONLY, dataclass, fields

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.checks import number, whole
from tdlab.util.types import Array


@dataclass(frozen=True)
class Budget:
    """How long to learn. With several set, learning stops at whichever comes first."""

    episodes: int | None = None
    steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name in ("episodes", "steps"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name)))
        if self.seconds is not None:
            object.__setattr__(self, "seconds", number("seconds", self.seconds, 0.001, 1e9))

    def __bool__(self) -> bool:
        return bool(self.episodes or self.steps or self.seconds)


@dataclass(frozen=True, repr=False)
class Schedule:
    """A value that moves from `start` to `end` and then stays there."""

    start: float
    end: float

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            object.__setattr__(self, name, number(f"A schedule's {name}", getattr(self, name)))

    def __repr__(self) -> str:
        options = [
            f", {field.name}={getattr(self, field.name)!r}"
            for field in fields(self)[2:]
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({self.start!r}, {self.end!r}{''.join(options)})"

    def span(self, budget: Budget) -> Budget:
        """Return how long the value takes to reach `end`, in episodes or in steps."""
        raise NotImplementedError

    def at(self, elapsed: Array, duration: int) -> Array:
        """Return the values after `elapsed` of the span's `duration` episodes or steps."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Linear(Schedule):
    """A straight line `over` a share of the budget, or over so many `episodes` or `steps`."""

    _: KW_ONLY
    over: float = 1.0
    episodes: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number("A schedule's over, a share of the budget,", self.over, 0, 1)
        Budget(self.episodes, self.steps)
        if (self.over != 1) + (self.episodes is not None) + (self.steps is not None) > 1:
            raise TdlabError("Give a schedule only one of over, episodes and steps.")

    def span(self, budget: Budget) -> Budget:
        if self.episodes or self.steps:
            return Budget(self.episodes, self.steps)
        if budget.episodes:
            return Budget(episodes=max(1, round(self.over * budget.episodes)))
        if budget.steps:
            return Budget(steps=max(1, round(self.over * budget.steps)))
        raise TdlabError(f"{self} needs a budget: give episodes= or steps=.")

    def at(self, elapsed: Array, duration: int) -> Array:
        return self.start + (self.end - self.start) * (elapsed / duration)


@dataclass(frozen=True, repr=False)
class Exponential(Linear):
    """A geometric path, timed like `Linear`, or multiplied by `rate` after each episode."""

    _: KW_ONLY
    rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start <= 0 or self.end <= 0:
            raise TdlabError("An exponential schedule needs a start and an end above 0.")
        if self.rate is not None:
            if not (0 < number("rate", self.rate) < 1 and self.end < self.start):
                raise TdlabError("rate must lie between 0 and 1, with an end below the start.")
            if self.over != 1 or self.episodes or self.steps:
                raise TdlabError("Give a schedule only one of rate, over, episodes and steps.")

    def span(self, budget: Budget) -> Budget:
        if self.rate is None:
            return super().span(budget)
        return Budget(episodes=math.ceil(math.log(self.end / self.start, self.rate)))

    def at(self, elapsed: Array, duration: int) -> Array:
        if self.rate is None:
            return self.start * (self.end / self.start) ** (elapsed / duration)
        return np.maximum(self.start * self.rate**elapsed, self.end)


@dataclass(frozen=True, repr=False)
class Logarithmic(Schedule):
    """After episode t (from 0), `1 - log10((t + 1) / scale)`, kept between `end` and `start`."""

    _: KW_ONLY
    scale: float = 25.0

    def __post_init__(self) -> None:
        super().__post_init__()
        number("scale", self.scale, 1, 1e12)
        number("A logarithmic schedule's end", self.end, 0, self.start)

    def span(self, budget: Budget) -> Budget:
        return Budget(episodes=math.ceil(self.scale * 10 ** (1 - self.end)))

    def at(self, elapsed: Array, duration: int) -> Array:
        values = 1 - np.log10(np.maximum(elapsed, 1e-300) / self.scale)
        return np.clip(values, self.end, self.start)


@dataclass(frozen=True, repr=False)
class Visits(Schedule):
    """On the n-th visit, `start * (1 + (n - 1) / scale) ** -power`, and at least `end`.

    Visits are to the state and action. Exploration, and the settings of methods that learn
    state values, count visits to the state.
    """

    start: float = 1.0
    end: float = 0.0
    _: KW_ONLY
    power: float = 0.55
    scale: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        number("power", self.power, 0, 1)
        object.__setattr__(self, "scale", whole("scale", self.scale, 1, 10**9))
        number("A visit schedule's end", self.end, 0, self.start)


SCHEDULES = {cls.__name__: cls for cls in (Linear, Exponential, Logarithmic, Visits)}
