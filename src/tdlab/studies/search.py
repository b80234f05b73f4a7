"""Search spaces, and the candidates drawn from them."""

import math
from collections.abc import Mapping

from tdlab.errors import TdlabError
from tdlab.methods.base import Method, open_settings
from tdlab.util.checks import number
from tdlab.util.types import Option


def usual_space(method: Method) -> dict[str, Option]:
    """Return ranges for the settings that the method has, and that the user has not fixed."""
    return {name: each.search for name, each in open_settings(method).items() if each.search}


def is_logarithmic(choices: object) -> bool:
    """Say whether this is a positive range that spans a factor of ten."""
    return isinstance(choices, tuple) and choices[0] > 0 and choices[1] >= 10 * choices[0]


def candidates(method: Method, space: Mapping[str, Option], count: int, seed: int) -> list[Method]:
    """Draw a Latin hypercube: each setting's range is covered evenly. Repeats are dropped."""
    from scipy.stats import qmc

    if not space:
        raise TdlabError(f"{method!r} has no setting left to tune. Give space={{name: range}}.")
    drawn, counts = [], [name for name, each in method._settings.items() if each.kind is int]
    for point in qmc.LatinHypercube(len(space), seed=seed).random(count).tolist():
        shares = zip(space, point, strict=True)
        values = {name: _at(name, space[name], at, name in counts) for name, at in shares}
        drawn.append(Method.replace(method, **values))
    return list(dict.fromkeys(drawn))


def _at(name: str, choices: object, share: float, is_whole: bool) -> Option:
    if isinstance(choices, (list, range)) and choices:
        return choices[min(int(share * len(choices)), len(choices) - 1)]
    if not isinstance(choices, tuple) or len(choices) != 2:
        raise TdlabError(f"The space for {name} must be (low, high) or a list, not {choices!r}.")
    low = number(f"{name}'s low end", choices[0])
    high = number(f"{name}'s high end", choices[1], low)
    value = low * (high / low) ** share if is_logarithmic(choices) else low + (high - low) * share
    if is_whole:
        return round(value)
    if low == high:
        return low
    digits = max(2, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)) - 0.5))
    return min(max(float(f"{value:.{digits}g}"), low), high)
