"""A method's setting declares its default, its range and where to search, once."""

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from tdlab.errors import TdlabError
from tdlab.methods.support.schedules import Schedule
from tdlab.util.checks import number, one_of, whole
from tdlab.util.types import Option

Value = TypeVar("Value")
REQUIRED = object()
KINDS: tuple[type, ...] = (bool, int, float, str)


class Setting(Generic[Value]):
    """Declares a setting of a method, as in `caution = td.Setting(0.5, low=0, high=1)`.

    Its type is that of `default`. With a default of None it is a float, which the method's
    `defaults` fills in. A float may follow a schedule. `search` is where `td.tune` looks: a
    list of choices, or (low, high). A `table` may also be given for each state. `unless` names
    a setting that takes this one's place.
    """

    def __init__(
        self,
        default: Option = None,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        choices: Sequence[str] = (),
        search: Sequence[Option] | None = None,
        kind: type | None = None,
        table: bool = False,
        unless: str | None = None,
    ) -> None:
        self.default, self.low, self.high, self.choices = default, low, high, choices
        self.search, self.table, self.unless = search, table, unless
        self.kind = kind or (float if default is None else type(default))

    if TYPE_CHECKING:  # A rule reads the current value. Its user may give more.

        def __get__(self, method: object, cls: object) -> Value: ...

        def __set__(self, method: object, value: Value | Schedule | None) -> None: ...

    def with_default(self, default: Option) -> "Setting[Value]":
        """Return the same declaration with another default."""
        changed = copy.copy(self)
        changed.default = default
        return changed

    def checked(self, name: str, value: Option) -> Option:
        """Return the value as a method keeps it, or raise an error that says what is wrong."""
        if value is None and self.default is None:
            return None
        if isinstance(value, Schedule):
            if self.table or self.kind not in (float, object):
                raise TdlabError(f"{name} cannot follow a schedule.")
            number(f"{name}'s start", value.start, self.low, self.high)
            number(f"{name}'s end", value.end, self.low, self.high)
            return value
        if self.table and isinstance(value, (list, tuple, np.ndarray)):
            return _read_only_table(name, value)
        if self.choices:
            return one_of(name, value, self.choices)
        if self.kind is bool and not isinstance(value, (bool, np.bool_)):
            raise TdlabError(f"{name} must be True or False, not {value!r}.")
        if self.kind is int:
            return whole(name, value, int(max(self.low, -(2**62))), int(min(self.high, 2**62)))
        if self.kind is float:
            return number(name, value, self.low, self.high)
        return value.copy() if isinstance(value, np.ndarray) else value


STEP_SIZE: Setting[float] = Setting(low=0, high=1, search=(0.01, 1.0))


def plain_setting(default: object, annotation: object) -> Setting[object]:
    """Declare `name: annotation = default`. Where neither says otherwise, anything goes."""
    named = (kind for kind in KINDS if annotation in (kind, kind.__name__))
    return Setting(default, kind=next(named, float if isinstance(default, float) else object))


def _read_only_table(name: str, rows: Option) -> object:
    try:
        table = np.array(rows, float)
    except ValueError as error:
        raise TdlabError(f"{name} must be a table of numbers: {error}") from None
    table.flags.writeable = False
    return table
