"""Search spaces, and the candidates drawn from them."""

import math
from collections.abc import Mapping

from tdlab.errors import TdlabError
from tdlab.methods.base import Method
from tdlab.util.checks import number
from tdlab.util.types import Option

USUAL = {
    "alpha": (0.01, 1.0),
    "epsilon": (0.01, 0.5),
    "beta": (0.001, 1.0),
    "lam": (0.0, 0.95),
    "n": [1, 2, 4, 8, 16],
    "planning": [1, 2, 5, 10, 20],
    "actor": ["taken", "gradient"],
}


def usual_space(method: Method) -> dict[str, Option]:
    """Return ranges for the settings that the method has, and that the user has not fixed."""
    fixed = {*method.settings(), *(["epsilon"] if "temperature" in method.settings() else [])}
    space = {name: USUAL[name] for name in method.dials if name in USUAL and name not in fixed}
    return space | ({"beta": (1e-4, 0.1)} if method.average_reward and "beta" in space else {})


def is_logarithmic(choices: object) -> bool:
    """Say whether this is a positive range that spans a factor of ten."""
    return isinstance(choices, tuple) and choices[0] > 0 and choices[1] >= 10 * choices[0]


def candidates(method: Method, space: Mapping[str, Option], count: int, seed: int) -> list[Method]:
    """Draw a Latin hypercube: each setting's range is covered evenly. Repeats are dropped."""
    from scipy.stats import qmc

    if not space:
        raise TdlabError(f"{method!r} has no setting left to tune. Give space={{name: range}}.")
    drawn = []
    for point in qmc.LatinHypercube(len(space), seed=seed).random(count).tolist():
        shares = zip(space, point, strict=True)
        drawn.append(method.replace(**{name: _at(name, space[name], at) for name, at in shares}))
    return list(dict.fromkeys(drawn))


def _at(name: str, choices: object, share: float) -> Option:
    if isinstance(choices, (list, range)) and choices:
        return choices[min(int(share * len(choices)), len(choices) - 1)]
    if not isinstance(choices, tuple) or len(choices) != 2:
        raise TdlabError(f"The space for {name} must be (low, high) or a list, not {choices!r}.")
    low = number(f"{name}'s low end", choices[0])
    high = number(f"{name}'s high end", choices[1], low)
    value = low * (high / low) ** share if is_logarithmic(choices) else low + (high - low) * share
    if name in ("n", "planning"):
        return round(value)
    digits = (
        max(2, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)) - 0.5))
        if high > low
        else 17
    )
    return min(max(float(f"{value:.{digits}g}"), low), high)
