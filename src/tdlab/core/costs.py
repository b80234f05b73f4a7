"""Costs. Their source turns them into rewards, all within maximises, and results turn back."""

import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

Figures = TypeVar("Figures")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

WORDS = {
    "score (sum of rewards)": "total cost",
    "score": "total cost",
    "scores": "costs",
    "reward": "cost",
    "return": "cost",
    "returns": "costs",
    "value": "cost",
    "values": "costs",
    "below": "above",
    "gain": "save",
}


def turned(figures: Figures, minimise: bool) -> Figures:
    """Turn a number, an array or an interval from rewards to costs, or back."""
    if not minimise or figures is None:
        return figures
    if isinstance(figures, tuple):
        return cast(Figures, tuple(0.0 - end for end in reversed(figures)))
    return cast(Figures, 0.0 - cast(float, figures))


def turned_fields(result: Result, minimise: bool, names: str) -> Result:
    """Turn the named fields of a result that has just been made, and mark it."""
    vars(result).update({name: turned(getattr(result, name), minimise) for name in names.split()})
    vars(result).update(minimise=minimise)
    return result


def worded(text: str, minimise: bool) -> str:
    """Put words of ours, never a user's labels, in terms of costs."""

    def of_costs(match: re.Match[str]) -> str:
        word = WORDS.get(match[0].lower(), match[0])
        return word.capitalize() if match[0].istitle() else word

    return re.sub(r"score \(sum of rewards\)|\w+", of_costs, text) if minimise else text


def objective(average: bool, gamma: float, minimise: bool) -> str:
    if average:
        return worded("average reward", minimise)
    return "costs, " * minimise + f"gamma {gamma:g}"


def either_spelling(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a function take `minimize` for `minimise`."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        if "minimize" in options and "minimise" not in options:
            options["minimise"] = options.pop("minimize")
        return function(*args, **options)

    return call
