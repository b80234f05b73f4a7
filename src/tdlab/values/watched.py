"""Stores that report what is read and written. A store is of such a class only while watched."""

import functools
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from tdlab.jit.parts import Part, parts_in
from tdlab.values.base import ActionValues, StateValues
from tdlab.values.tables import Table

Result = TypeVar("Result")


class Listener(Protocol):
    # Whether a store is at its own work, which is not reported.
    is_inside: bool

    def read(self, store: ActionValues, s: int, a: int | None, value: float, kind: str) -> None: ...

    def write(
        self, store: ActionValues, pair: tuple[int, int] | None, change: Callable[[], None]
    ) -> None:
        """Make a `change` to the estimate of a pair, or with None to one weight among others."""


def quietly(listener: Listener, function: Callable[..., Result], *args: object) -> Result:
    was_inside, listener.is_inside = listener.is_inside, True
    try:
        return function(*args)
    finally:
        listener.is_inside = was_inside


class Watched(ActionValues):
    listener: Listener

    def __getitem__(self, pair: tuple[int, int]) -> float:
        if self.listener.is_inside:
            return super().__getitem__(pair)
        value = super().__getitem__(pair)
        self.listener.read(self, *pair, value, "")
        return value

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        self.listener.write(self, pair, functools.partial(super().__setitem__, pair, value))

    def nudge(self, row: int, a: int, amount: float) -> None:
        pair = (row, a) if isinstance(self, Table) else None
        self.listener.write(self, pair, functools.partial(super().nudge, row, a, amount))

    def max(self, s: int) -> float:
        return self.summary("max", super().max, s)

    def mean(self, s: int) -> float:
        return self.summary("mean", super().mean, s)

    def ranking(self, s: int) -> tuple[float, int, int]:
        ranking = quietly(self.listener, super().ranking, s)
        self.listener.read(self, s, None, ranking[0], "max")
        return ranking

    def pick(self, s: int, among_all: bool, bits: int) -> int:
        a = quietly(self.listener, super().pick, s, among_all, bits)
        if not among_all:
            self.listener.read(self, s, a, super().__getitem__((s, a)), "best")
        return a

    def summary(self, kind: str, function: Callable[[int], float], s: int) -> float:
        value = quietly(self.listener, function, s)
        self.listener.read(self, s, None, value, kind)
        return value


@functools.cache
def watched(cls: type[ActionValues]) -> type[ActionValues]:
    return type(cls.__name__, (Watched, cls), {})


def stores_in(part: Part, path: str = "") -> Iterator[tuple[ActionValues, str, bool]]:
    """Yield each store, its name, as in `ensemble[1]`, and whether it has actions."""
    for attribute, value in vars(part).items():
        for i, inner in enumerate(parts_in(value)):
            name = path + attribute + ("" if inner is value else f"[{i}]")
            if isinstance(inner, StateValues):
                yield inner.store, name, False
            elif isinstance(inner, ActionValues):
                yield inner, name, True
            else:
                yield from stores_in(inner, f"{name}.")
