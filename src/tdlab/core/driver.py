"""Runs one loop, or many copies of it, in chunks short enough to answer Ctrl-C."""

import operator
import struct
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from tdlab.core.loop import NEVER, Loop, NeedsRoom, advance
from tdlab.core.random import Random, starting_points
from tdlab.jit import fingerprint
from tdlab.jit.compiler import entry_point
from tdlab.jit.lowering import frame_reader
from tdlab.jit.parts import Layout, aligned_copies, parts_within, state_of, survey
from tdlab.util.types import Array

CHUNK_SECONDS = 0.05
LANES = 4
_kernels: dict[tuple[Layout, int, str], Callable[..., int]] = {}


def prepare(loop: Loop, compiled: bool = True) -> None:
    """Compile now, so that it is not timed as learning."""
    if compiled and not numba.config.DISABLE_JIT:
        _kernel(survey(loop)[0], Frames.lanes, loop)


def run(loop: Loop, compiled: bool = True) -> Iterator[None]:
    """Advance a loop to its goal, pausing now and then. It is up to date at every pause."""
    while not loop.finished:
        try:
            if compiled and not numba.config.DISABLE_JIT:
                yield from _run_compiled(loop)
            else:
                yield from _in_chunks(advance, [loop], 1, quota=16)
        except NeedsRoom:
            loop.grow()


def _run_compiled(loop: Loop) -> Iterator[None]:
    frames = Frames(loop)
    try:
        for _ in frames.run():
            frames.write_back()
            yield
    finally:
        frames.write_back()


def _in_chunks(kernel: Callable[..., int], loops: Any, count: int, quota: int) -> Iterator[None]:
    first = 0
    while True:
        started = time.perf_counter()
        first = kernel(loops, first, count, quota)
        if first >= count:
            return
        elapsed = time.perf_counter() - started
        quota = max(1, int(quota * min(8.0, CHUNK_SECONDS / max(elapsed, 1e-6))))
        yield


class Frames:
    """A loop laid out for compiled code, one row of slots a run. See `lowering`."""

    lanes = 1

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.layout, self.leaves = survey(loop)
        self.slots: dict[str, int] = {}
        values: list[Any] = []
        for leaf in self.leaves:
            self.slots[leaf.path] = len(values)
            if leaf.field.kind == "array":
                if not leaf.value.flags.c_contiguous:
                    raise TypeError(f"{leaf.path} must be a contiguous array; use its .copy().")
                values += [leaf.value.ctypes.data, *leaf.value.shape]
            elif leaf.field.kind == "callback":
                values.append(id(leaf.value.function))
            else:
                values.append(float(leaf.value) if leaf.field.kind == "float" else int(leaf.value))
        codes = "".join("d" if type(value) is float else "q" for value in values)
        self.rows = np.frombuffer(bytearray(struct.pack(codes, *values)), np.int64)[None]

    def kernel(self) -> Callable[..., int]:
        return _kernel(self.layout, self.lanes, self.loop)

    def run(self) -> Iterator[None]:
        yield from _in_chunks(self.kernel(), self.rows.ctypes.data, len(self.rows), quota=4096)

    def write_back(self) -> None:
        whole, real = self.rows[0].tolist(), self.rows[0].view(np.float64).tolist()
        for path, owner, (name, kind, _), _ in self.leaves:
            if kind in ("float", "int", "bool"):
                value = (real if kind == "float" else whole)[self.slots[path]]
                setattr(owner, name, bool(value) if kind == "bool" else value)


class Batch(Frames):
    """Copies of a fresh loop that differ only in their seeds. They cannot grow."""

    lanes = LANES

    def __init__(self, loop: Loop, seeds: Array) -> None:
        super().__init__(loop)
        padded = self.rows.repeat(len(seeds) + LANES - 1, axis=0)
        padded[len(seeds) :, self.slots["finished"]] = True
        self.rows = padded[: len(seeds)]
        self._values: dict[str, Array] = {}
        # Each array of the loop, and its stack of copies. Two parts may hold the same array.
        self._stacks: dict[int, tuple[Array, Array]] = {}
        self._streams: dict[str, int] = {}
        for path, owner, field, value in self.leaves:
            column = self.rows[:, self.slots[path]]
            if field.kind != "array":
                self._values[path] = column.view(float) if field.kind == "float" else column
            elif value.flags.writeable:
                if id(value) not in self._stacks:
                    self._stacks[id(value)] = value, aligned_copies(value, len(seeds))
                stack = self._values[path] = self._stacks[id(value)][1]
                column[:] = stack.ctypes.data + np.arange(len(seeds)) * stack.strides[0]
            if isinstance(owner, Random) and field.name == "counter":
                self._streams[path] = owner.stream
        self._fresh_rows = self.rows.copy()
        self._seed(seeds)

    def restart(self, seeds: Array) -> "Batch":
        """Return a fresh batch for other seeds, in the same memory if there are as many."""
        if len(seeds) != len(self.rows):
            return Batch(self.loop, seeds)
        self.rows[:] = self._fresh_rows
        for fresh, stack in self._stacks.values():
            stack[:] = fresh
        self._seed(seeds)
        return self

    def _seed(self, seeds: Array) -> None:
        for path, stream in self._streams.items():
            self[path][:] = starting_points(seeds, stream)

    def __getitem__(self, path: str) -> Array:
        """Return a writable view of one leaf, with a first axis over runs."""
        return self._values[path]

    def __contains__(self, path: str) -> bool:
        return path in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def aim(self, episodes: int | None, steps: int | None) -> None:
        """Set later totals at which to stop, as `Loop.aim` does."""
        self["episode_goal"][:], self["step_goal"][:] = episodes or NEVER, steps or NEVER
        used = (self["steps"] >= self["step_goal"]) | (self["episodes"] >= self["episode_goal"])
        self["finished"][:], self["next_event"][:] = self["satisfied"] | used, 0


class Single:
    """One loop behind the interface of `Batch`. It can grow, and run as plain Python."""

    def __init__(self, loop: Loop, compiled: bool) -> None:
        self.loop, self.compiled = loop, compiled
        self.aim = loop.aim

    def run(self) -> Iterator[None]:
        return run(self.loop, self.compiled)

    def __getitem__(self, path: str) -> Array:
        return np.asarray(operator.attrgetter(path)(self.loop))[None]

    def __contains__(self, path: str) -> bool:
        return path in state_of(self.loop)


def _kernel(layout: Layout, lanes: int, loop: Loop) -> Callable[..., int]:
    users_code = [
        fingerprint.of_class(type(part))
        for part in parts_within(loop)
        if not fingerprint.is_ours(type(part))
    ]
    key = (layout, lanes, repr(users_code))
    if key not in _kernels:
        variant = f"{fingerprint.of_layout(layout)} in {lanes} lanes"
        replaced = {"loop_at": frame_reader(layout, bool(loop.checks_indices)), "LANES": lanes}
        _kernels[key] = entry_point(advance, (0, 0, 0, 0), variant, **replaced)
    return _kernels[key]
