"""Checks on users' arguments, and the size limits."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real

from tdlab.errors import TdlabError

MAX_PAIRS = 200_000_000
MAX_OUTCOMES = 300_000_000


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the closest known name, or "" if none is close."""
    by_spelling = {str(candidate).casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).casefold(), by_spelling, n=1)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def one_of(setting: str, value: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise TdlabError(
            f"Unknown {setting} {value!r}.{suggestion(value, choices)} "
            f"Choose from: {', '.join(choices)}."
        )
    return value


def number(setting: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise TdlabError(f"{setting} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise TdlabError(f"{setting} must be {allowed}, not {value}.")
    return float(value)


def whole(setting: str, value: object, low: int = 1, high: int = 2**62) -> int:
    """Check a count. A float such as 1e6 is taken when it is whole."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TdlabError(f"{setting} must be a whole number, not {value!r}.")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if int(value) < low else f"at most {high:,}"
        raise TdlabError(f"{setting} must be {allowed}, not {value}.")
    return int(value)


def not_text(name: str, encoding: str | None = None) -> TdlabError:
    """Return the error for a file that does not decode."""
    return TdlabError(
        f"{name} is not {encoding or 'UTF-8'} text. Save it again as UTF-8, or pass encoding= "
        "(--encoding): Windows often writes cp1252, and its 'Unicode text' is utf-16."
    )


def missing_extra(what: str, extra: str) -> TdlabError:
    """Return the error for an optional library that is not installed."""
    return TdlabError(f'{what}. In tdlab\'s folder: pip install ".[{extra}]"')


def check_size(n_states: int, n_actions: int, n_outcomes: int = 0) -> None:
    """Refuse a table that would not fit in memory, before any of it is allocated."""
    if n_states * n_actions > MAX_PAIRS:
        raise TdlabError(
            f"{n_states:,} states x {n_actions:,} actions is too large for memory: the limit is "
            f"{MAX_PAIRS:,} pairs. Use fewer or coarser states or actions."
        )
    if n_outcomes > MAX_OUTCOMES:
        raise TdlabError(
            f"{n_outcomes:,} transitions are too large for memory: the limit is {MAX_OUTCOMES:,}."
        )
