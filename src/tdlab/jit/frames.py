"""A part laid out for compiled code, as one row of 8-byte slots a copy. See `lowering`."""

import struct
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TypeVar, cast

import numba
import numpy as np

from tdlab.jit import fingerprint, patience
from tdlab.jit.compiler import EntryPoint
from tdlab.jit.lowering import frame_reader
from tdlab.jit.parts import Part, aligned_copies, parts_in, parts_within, survey
from tdlab.util.types import Array

SomePart = TypeVar("SomePart", bound=Part)
_entry_points: dict[object, EntryPoint] = {}


class Frames:
    """One part's numbers, and the addresses of its own arrays."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.layout, self.leaves = survey(part)
        self.slots: list[int] = []
        values: list[float] = []
        for _, field, value in self.leaves:
            self.slots.append(len(values))
            if field.kind == "array":
                if not value.flags.c_contiguous:
                    raise TypeError(f"self.{field.name} must be contiguous; use its .copy().")
                values += [value.ctypes.data, *value.shape]
            elif field.kind == "callback":
                values.append(id(value.function))
            else:
                values.append(float(value) if field.kind == "float" else int(value))
        codes = "".join("d" if type(value) is float else "q" for value in values)
        self.rows = np.frombuffer(bytearray(struct.pack(codes, *values)), np.int64)[None]

    def write_back(self) -> None:
        """Bring the part's numbers up to date, after compiled code has run."""
        whole, real = self.rows[0].tolist(), self.rows[0].view(np.float64).tolist()
        for slot, (owner, (name, kind, _), _) in zip(self.slots, self.leaves, strict=True):
            if kind in ("float", "int", "bool"):
                value = (real if kind == "float" else whole)[slot]
                vars(owner)[name] = bool(value) if kind == "bool" else value

    def read_again(self) -> None:
        """Take up the part's numbers, after Python has changed some, but replaced no array."""
        whole, real = self.rows[0], self.rows[0].view(np.float64)
        for slot, (owner, (name, kind, _), _) in zip(self.slots, self.leaves, strict=True):
            if kind in ("float", "int", "bool"):
                (real if kind == "float" else whole)[slot] = vars(owner)[name]

    def entry_point(
        self, function: Callable[..., int], checked: bool = False, lanes: int = 1
    ) -> EntryPoint:
        """Return `function(frames, first, count, quota)`, with its `part_at` and `LANES` set."""
        hashes = users_code(self.part)
        key = function, self.layout, checked, lanes, repr(hashes)
        if key not in _entry_points:
            _entry_points[key] = EntryPoint(
                cast(FunctionType, function),
                (0, 0, 0, 0),
                patience.LOOP_SECONDS,
                fingerprint.digest(fingerprint.of_layout(self.layout), checked, lanes),
                bool(hashes),
                part_at=frame_reader(self.layout, checked),
                LANES=lanes,
            )
        return _entry_points[key]


class Copies(Frames):
    """Many copies of a part. `stacked` is the part with a first axis over them on each leaf."""

    def __init__(self, part: Part, count: int, spare: int) -> None:
        """The `spare` frames that follow may be read, but have no arrays of their own."""
        super().__init__(part)
        self.rows = self.rows.repeat(count + spare, axis=0)[:count]
        # Each array of the part, and its stack of copies. Two parts may hold the same array.
        self._stacks: dict[int, tuple[Array, Array]] = {}
        columns = {}
        for slot, (owner, field, value) in zip(self.slots, self.leaves, strict=True):
            column = self.rows[:, slot]
            if field.kind != "array":
                columns[id(owner), field.name] = (
                    column.view(float) if field.kind == "float" else column
                )
            elif value.flags.writeable:
                if id(value) not in self._stacks:
                    self._stacks[id(value)] = value, aligned_copies(value, count)
                stack = columns[id(owner), field.name] = self._stacks[id(value)][1]
                column[:] = stack.ctypes.data + np.arange(count) * stack.strides[0]
        self._fresh_rows = self.rows.copy()
        self.stacked = _mirror(part, columns)

    def reset(self) -> None:
        """Make every copy fresh again, in the same memory."""
        self.rows[:] = self._fresh_rows
        for fresh, stack in self._stacks.values():
            stack[:] = fresh


def can_compile() -> bool:
    return not numba.config.DISABLE_JIT


def stacked_alone(part: SomePart) -> SomePart:
    """Return one part in the form of `Copies.stacked`."""
    columns = {
        (id(owner), field.name): np.asarray(value)[None]
        for owner, field, value in survey(part)[1]
        if field.kind != "callback" and (field.kind != "array" or value.flags.writeable)
    }
    return _mirror(part, columns)


def has_users_code(part: Part) -> bool:
    return bool(_users_classes(part))


def users_code(part: Part) -> list[list[str]]:
    """Hash the user's code in a part, with all that compiling freezes into it."""
    return [fingerprint.of_class(cls) for cls in _users_classes(part)]


def _users_classes(part: Part) -> list[type]:
    return [type(each) for each in parts_within(part) if not fingerprint.is_ours(type(each))]


def _mirror(part: SomePart, columns: Mapping[tuple[int, str], Array]) -> SomePart:
    mirror = object.__new__(type(part))
    for name, value in vars(part).items():
        if inner := [_mirror(each, columns) for each in parts_in(value)]:
            value = inner[0] if isinstance(value, Part) else tuple(inner)
        vars(mirror)[name] = columns.get((id(part), name), value)
    return mirror
