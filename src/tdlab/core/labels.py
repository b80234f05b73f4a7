"""Users' own names for states and actions."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.checks import suggestion


class Labels:
    """A list of names, and the way back from a name to its number. `range(n)` is the default."""

    def __init__(self, names: Sequence[Any], what: str) -> None:
        self.names, self.what = names, what

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Any:
        name = self.names[index]
        return name.copy() if isinstance(name, np.ndarray) else name

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {plain(name): index for index, name in enumerate(self.names)}

    @cached_property
    def _spellings(self) -> dict[str, int]:
        return {str(key): index for key, index in self._numbers.items()}

    def find(self, name: Any) -> int | None:
        """Return a name's number. Files and command lines hold only text, so 7 matches "7"."""
        key = plain(name)
        if isinstance(self.names, range) and isinstance(key, (int, float)):
            is_whole = isinstance(key, int) or key.is_integer()
            return self.names.index(int(key)) if is_whole and int(key) in self.names else None
        return self._numbers[key] if key in self._numbers else self._spellings.get(str(key))

    def index(self, name: Any) -> int:
        if (index := self.find(name)) is not None:
            return index
        if isinstance(self.names, range):
            hint = f" They run from {self.names[0]} to {self.names[-1]}."
        else:
            hint = suggestion(plain(name), self._numbers) if len(self) < 100_000 else ""
        raise TdlabError(f"There is no {self.what} {plain(name)!r}.{hint}")

    def rows(self, name: Any) -> list[int]:
        return [self.index(name)]

    def labels(self) -> list[Any]:
        return list(self.names)

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.names, range):
            return {"range": [self.names.start, self.names.stop, self.names.step]}
        dtype = self.names[0].dtype.name if isinstance(self.names[0], np.ndarray) else None
        return {"names": [plain(name) for name in self.names], "dtype": dtype}

    @classmethod
    def from_json(cls, saved: dict[str, Any], what: str) -> "Labels":
        if "range" in saved:
            return cls(range(*saved["range"]), what)
        if saved["dtype"]:
            return cls([np.array(name, saved["dtype"]) for name in saved["names"]], what)
        return cls([plain(name) for name in saved["names"]], what)


def plain(label: Any) -> Any:
    """Return a hashable form of a label that also survives JSON. Other objects become text."""
    if type(label) in (int, str, float, bool) or label is None:
        return label
    if isinstance(label, (np.ndarray, np.generic)):
        return plain(label.tolist())
    if isinstance(label, (tuple, list)):
        return tuple(plain(item) for item in label)
    if isinstance(label, (set, frozenset, dict)):
        items = label.items() if isinstance(label, dict) else label
        return tuple(sorted(map(plain, items), key=repr))
    if type(label).__repr__ is object.__repr__:
        raise TdlabError(
            f"A {type(label).__name__} cannot name a state or an action, since it has no repr. "
            "Use numbers, text, tuples, enums or dataclasses."
        )
    return int(label) if isinstance(label, int) else repr(label)
