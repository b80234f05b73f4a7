"""From a raw observation to a state: flatten it, check it, code it."""

import itertools
import math
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.features.discretisers import Numbering, discretiser_for
from tdlab.features.encoding import Encoding
from tdlab.features.spaces import LARGEST_WHOLE, writer
from tdlab.jit.parts import Fixed, Part, shared

LOW, HIGH, WHOLE = range(3)
# Rounding may put a continuous value just outside its declared bounds.
SLACK = 1e-5


class OutsideSpace(TdlabError):
    """Raised by compiled code. `Encoder.complaint` words it."""


class Encoder(Part):
    """`observation` holds the latest one as numbers. `names` numbers those that are labels."""

    def __init__(self, encoding: Encoding, lookback: int = 1) -> None:
        self.encoding = encoding
        self.discretiser = discretiser_for(encoding, lookback)
        self.observation = np.zeros(len(encoding.axes))
        self.size = Fixed(len(encoding.axes))
        self.names: dict[Any, int] = {}
        limits = []
        for component in encoding.components:
            for low, high in zip(component.low, component.high, strict=True):
                if component.kind == "real":
                    slack = math.inf if encoding.lenient else SLACK * (1 + min(abs(low), abs(high)))
                    low, high = max(low - slack, -1e300), min(high + slack, 1e300)
                limits.append((low, high, component.kind != "real"))
        self.limits = shared(limits, float)

    def first_outside(self, observation: Any, terminated: bool) -> int:
        """Return the first dimension outside the declared space, or -1."""
        for d in range(self.size):
            x = observation[d]
            inside = self.limits[d, LOW] <= x <= self.limits[d, HIGH]
            if self.limits[d, WHOLE]:
                if not inside or x != int(x):
                    return d
            elif not (inside or terminated):  # Nothing is learned about a final observation.
                return d
        return -1

    def complaint(self, observation: Any, terminated: bool = False) -> str:
        d = self.first_outside(observation, terminated)
        declared = [
            (p, *limit)
            for p in self.encoding.components
            for limit in zip(p.low, p.high, strict=True)
        ]
        component, low, high = declared[d]
        if component.kind == "whole" and high == LARGEST_WHOLE:
            return (
                f"Element {d} of a state is {observation[d]:g}, and must be a whole number as "
                "in the start state. For a continuous state, start with a float, such as 0.0."
            )
        what = "a number" if component.kind == "real" else "a whole number"
        fix = " Correct the space, or give bounds= to clip such values." * (
            component.kind == "real"
        )
        return (
            f"An observation is outside the declared space: dimension {d} is {observation[d]:g}, "
            f"and must be {what} from {low:g} to {high:g}.{fix}"
        )

    def flattened(self, raw: Any, names: dict[Any, int]) -> Any:
        vector = np.zeros(self.size)
        try:
            writer(self.encoding.components, vector, names)(raw)
        except (TypeError, ValueError, LookupError) as error:
            raise TdlabError(misfit(raw, error)) from None
        return vector

    def rows(self, raw: Any) -> list[int]:
        """Return the rows of a store that a raw observation reads: none, if it was never seen."""
        known = len(self.names)
        vector = self.flattened(raw, self.names)
        while len(self.names) > known:
            self.names.popitem()
        if self.first_outside(vector, False) >= 0:
            raise TdlabError(self.complaint(vector))
        return self.discretiser.rows(vector)

    def labels(self) -> list[Any]:
        """Name each state by its observation, with a bin's number for each binned value."""
        axes = self.encoding.axes
        firsts = [int(axis.low) if axis.exact else 0 for axis in axes]
        if isinstance(self.discretiser, Numbering):
            keys = np.tile(firsts, (self.discretiser.count, 1))
            keys[:, self.discretiser.skipped :] = self.discretiser.keys[: self.discretiser.count]
            rows: list[Any] = keys.tolist()
        else:
            values = (range(first, first + a.count) for first, a in zip(firsts, axes, strict=True))
            rows = list(map(list, itertools.product(*values)))
        names = list(self.names)
        kinds = [component.kind for component in self.encoding.components for _ in component.low]
        for d in (d for d, kind in enumerate(kinds) if kind == "label"):
            for row in rows:
                row[d] = names[row[d]]
        bare = len(axes) == 1 and not self.encoding.components[0].path
        return [row[0] if bare else tuple(row) for row in rows]

    def clipped(self, observations: int) -> dict[int, float]:
        """Return, for each dimension that was clipped, the share of observations that were."""
        counts = enumerate(self.discretiser.clipped.tolist(), start=self.discretiser.skipped)
        return {d: count / observations for d, count in counts if count}


def misfit(raw: Any, error: Exception) -> str:
    return f"The observation {raw!r} does not fit the declared observation space: {error}."
