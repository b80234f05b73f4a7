"""Users' own names for states and actions."""

import dataclasses
import re
from collections import namedtuple
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.checks import suggestion
from tdlab.util.types import Label

AMBIGUOUS = -1


class Labels:
    """A list of names, and the way back from a name to its number. `range(n)` is the default."""

    def __init__(self, names: Sequence[Label], what: str) -> None:
        self.names: Sequence[Label] = names if isinstance(names, range) else [*map(_copied, names)]
        self.what = what

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Label:
        return _copied(self.names[index])

    @cached_property
    def fields(self) -> tuple[str, ...] | None:
        """The names of the labels' parts, if all are named tuples with the same fields."""
        fields = getattr(self.names[0], "_fields", None) if self.names else None
        shared = fields and all(getattr(name, "_fields", None) == fields for name in self.names)
        return fields if shared else None

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        numbers: dict[Hashable, int] = {}
        for index, name in enumerate(self.names):
            first = numbers.setdefault(key := plain(name), index)
            if first != index and isinstance(key, str):
                numbers[key] = AMBIGUOUS
        return numbers

    @cached_property
    def _spellings(self) -> dict[str, int]:
        spell = _listing if self.fields else _spelling
        return {spell(key): index for key, index in self._numbers.items()}

    def find(self, name: Label) -> int | None:
        """Return a name's number. Files and command lines hold only text, so 7 matches "7"."""
        key = plain(aligned(name, self.fields))
        if isinstance(self.names, range) and isinstance(key, (int, float)):
            is_whole = isinstance(key, int) or key.is_integer()
            return self.names.index(int(key)) if is_whole and int(key) in self.names else None
        index = self._numbers.get(key)
        if index is None and not isinstance(key, _Printed):
            return self._spellings.get(_listing(key) if self.fields else _spelling(key))
        if index == AMBIGUOUS and name not in self.names:
            raise TdlabError(f"Several {self.what}s print as {key}. Give each its own repr.")
        return self.names.index(name) if index == AMBIGUOUS else index

    def index(self, name: Label) -> int:
        """Return a name's number, or say that there is no such name."""
        if (index := self.find(name)) is not None:
            return index
        if isinstance(self.names, range):
            hint = f" They run from {self.names[0]} to {self.names[-1]}."
        else:
            hint = suggestion(plain(name), self._numbers) if len(self) < 100_000 else ""
        raise TdlabError(f"There is no {self.what} {plain(name)!r}.{hint}")

    def labels(self) -> list[Label]:
        """Return the names in order."""
        return list(self.names)

    def to_json(self) -> dict[str, Label]:
        """Return what `from_json` rebuilds these from."""
        if isinstance(self.names, range):
            return {"range": [self.names.start, self.names.stop, self.names.step]}
        check_distinct_as_text(self.names)
        dtype = self.names[0].dtype.name if isinstance(self.names[0], np.ndarray) else None
        saved = {"names": [plain(name) for name in self.names], "dtype": dtype}
        return saved | {"fields": self.fields} if self.fields else saved

    @classmethod
    def from_json(cls, saved: dict[str, Label], what: str) -> "Labels":
        """Rebuild labels. Objects come back as their text."""
        if "range" in saved:
            return cls(range(*saved["range"]), what)
        if saved["dtype"]:
            return cls([np.array(name, saved["dtype"]) for name in saved["names"]], what)
        if fields := tuple(saved.get("fields", ())):
            return cls([record(fields, plain(name)) for name in saved["names"]], what)
        return cls([plain(name) for name in saved["names"]], what)


def aligned(label: Label, fields: Sequence[str] | None) -> Label:
    """Put a named tuple's parts in the order of `fields`, if it has the same ones."""
    theirs = getattr(label, "_fields", None)
    if fields and theirs and theirs != tuple(fields) and {*theirs} == {*fields}:
        return tuple(label[theirs.index(field)] for field in fields)
    return label


def record(fields: tuple[str, ...], values: Iterable[Label]) -> Label:
    """Return a named tuple that prints as a plain one. Its fields may have any names."""
    return tuple.__new__(_record_type(fields), values)


@cache
def _record_type(fields: tuple[str, ...]) -> type[tuple[Label, ...]]:
    members = {
        "__slots__": (),
        "_fields": fields,
        "__repr__": tuple.__repr__,
        "__reduce__": lambda self: (record, (fields, tuple(self))),
    }
    return type("Record", (namedtuple("Record", fields, rename=True),), members)


class _Printed(str):
    """An object's repr, which still tells apart unequal objects that print alike."""

    content: object

    def __eq__(self, other: object) -> bool:
        same_text = str.__eq__(self, other) is True
        return same_text and (not isinstance(other, _Printed) or self.content == other.content)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def plain(label: Label) -> Label:
    """Return a hashable form of a label that also survives JSON. Other objects become text."""
    if type(label) in (int, str, float, bool, _Printed) or label is None:
        return label
    if isinstance(label, (np.ndarray, np.generic)):
        return plain(label.tolist())
    if isinstance(label, (tuple, list)):
        return tuple(plain(item) for item in label)
    if isinstance(label, (set, frozenset, dict)):
        items = label.items() if isinstance(label, dict) else label
        return tuple(sorted(map(plain, items), key=repr))
    if isinstance(label, int):
        return int(label)
    if type(label).__repr__ is object.__repr__:
        raise TdlabError(
            f"A {type(label).__name__} cannot name a state or an action, since it has no repr. "
            "Use numbers, text, tuples, enums or dataclasses."
        )
    printed = _Printed(repr(label))
    printed.content = _content(label)
    return printed


def check_distinct_as_text(names: Iterable[Label]) -> None:
    """A file holds an object only as its text."""
    seen: set[str] = set()
    for text in map(repr, map(plain, names)):
        if text in seen:
            raise TdlabError(f"Several labels print as {text}. To save, give each its own repr.")
        seen.add(text)


def _content(label: Label) -> object:
    """Return what a label is compared by. One that can change is taken as it is now."""
    if isinstance(label, Hashable) and type(label).__eq__ is not object.__eq__:
        return label
    if dataclasses.is_dataclass(label):
        values = [getattr(label, each.name) for each in dataclasses.fields(label) if each.compare]
    else:
        values = list(getattr(label, "__dict__", {}).values())
    return [each.tolist() if isinstance(each, np.ndarray) else repr(each) for each in values]


def _copied(name: Label) -> Label:
    return name.copy() if isinstance(name, (np.ndarray, list, dict, set)) else name


def _spelling(key: Hashable) -> str:
    text = str(key).replace(", ", ",")
    return (str(float(text)) if re.fullmatch(r"-?\d+\.\d+", text) else text).removesuffix(".0")


def parts_of(label: Label) -> list[Label]:
    """Split a tuple, or its text: (3, 'sun'), or 3,sun as a command line gives it."""
    if isinstance(label, str):
        return [part.strip(" '") for part in label.removeprefix("(").removesuffix(")").split(",")]
    return list(label) if isinstance(label, tuple) else [label]


def _listing(key: Hashable) -> str:
    return ",".join(map(_spelling, parts_of(key)))
