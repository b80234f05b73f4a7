"""From a raw observation to a state: flatten it, check it, code it."""

import copy
import itertools
import math
import reprlib
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from tdlab.core.labels import aligned, plain
from tdlab.core.state import State, Stateful
from tdlab.errors import TdlabError
from tdlab.features.adaptive import AdaptiveTiles
from tdlab.features.bases import Adaptive, Basis, Fourier, Function, Lookup, Radial, Tiling
from tdlab.features.discretisers import Bins, Discretiser, Features, Numbering
from tdlab.features.encoding import Encoding
from tdlab.features.functions import Given, Reader, checked, computing
from tdlab.features.maps import Bumps, Cosines, FeatureMap, Tiles
from tdlab.features.spaces import LARGEST_WHOLE, Component, dimensions_of, writer
from tdlab.jit.parts import Fixed, shared
from tdlab.util.checks import suggestion
from tdlab.util.types import Array, Label, Observation

LOW, HIGH, WHOLE = range(3)
# Rounding may put a continuous value just outside its declared bounds.
SLACK = 1e-5
MAPS: dict[type[Basis], Callable[..., FeatureMap]] = {
    Tiling: Tiles,
    Adaptive: AdaptiveTiles,
    Fourier: Cosines,
    Radial: Bumps,
    Function: Given,
    Lookup: Given,
}


class Encoder(Stateful):
    """`observation` holds the latest one as numbers. `names` numbers those that are labels.

    Compiled dynamics give `read`, so that a user's feature function can be compiled too. Without
    it, the function sees each raw observation, and its numbers stand for that from there on.
    """

    saved = {"observation": "observation", "states": "discretiser"}
    # Only where the encoding has afterstates.
    after: "Encoder"

    def __init__(self, encoding: Encoding, lookback: int = 1, read: Reader | None = None) -> None:
        self.encoding, self.read, self.components = encoding, read, encoding.components
        basis, function = encoding.basis, encoding.function
        self.discretiser: Discretiser
        if function and function.f and read:
            self.discretiser = computing(function.f, read)(encoding, function, lookback)
        elif basis:
            self.discretiser = MAPS[type(basis)](encoding, basis, lookback)
        else:
            self.discretiser = Bins(encoding) if encoding.kind == "bins" else Numbering(encoding)
        if function and not read:
            most = [math.inf] * function.width
            self.components = [Component((), "real", (len(most),), [-x for x in most], most)]
        self.size = Fixed(len(dimensions_of(self.components)))
        self.observation = np.zeros(self.size)
        self.names: dict[Label, int] = {}
        limits = []
        for kind, low, high in dimensions_of(self.components):
            if kind == "real":
                slack = math.inf if encoding.lenient else SLACK * (1 + min(abs(low), abs(high)))
                low, high = max(low - slack, -1e300), min(high + slack, 1e300)
            limits.append((low, high, kind != "real"))
        self.limits = shared(limits, float)
        if encoding.after:
            self.after = Encoder(encoding.after)

    @property
    def tabular(self) -> bool:
        return not isinstance(self.discretiser, FeatureMap)

    def __len__(self) -> int:
        """Return the rows in use in a store: states so far, or features."""
        if isinstance(self.discretiser, Numbering):
            return self.discretiser.count
        return self.encoding.n_states or 0

    def copy(self) -> "Encoder":
        """Return one that stays as it is while this one goes on."""
        frozen = copy.copy(self)
        frozen.discretiser, frozen.names = self.discretiser.frozen(), self.names.copy()
        if self.encoding.after:
            frozen.after = self.after.copy()
        return frozen

    def number_as(self, other: "Encoder") -> None:
        """Start from the numbers that another gave to what it saw."""
        self.names.update(other.names)
        if isinstance(self.discretiser, AdaptiveTiles):
            self.discretiser.layout = cast(AdaptiveTiles, other.discretiser).kept
        if isinstance(theirs := other.discretiser, Numbering):
            assert isinstance(self.discretiser, Numbering)
            self.discretiser.restore(theirs.snapshot())

    def snapshot(self) -> State:
        after = {"afterstates": self.after.snapshot()} if self.encoding.after else {}
        return super().snapshot() | {"labels": list(self.names)} | after

    def restore(self, state: State) -> None:
        super().restore(state)
        self.names.update((plain(name), i) for i, name in enumerate(state["labels"]))
        if self.encoding.after:
            self.after.restore(state["afterstates"])

    def first_outside(self, observation: Array, terminated: bool) -> int:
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

    def complaint(self, observation: Array, terminated: bool = False) -> str:
        d = self.first_outside(observation, terminated)
        if d < 0 and self.read and self.encoding.function:
            checked(self.encoding.function, self.read(observation))
            return "Compiled, the feature function gives other numbers. Pass compiled=False."
        kind, low, high = dimensions_of(self.components)[d]
        if kind == "whole" and high == LARGEST_WHOLE:
            return (
                f"Element {d} of a state is {observation[d]:g}, and must be a whole number as "
                "in the start state. For a continuous state, start with a float, such as 0.0."
            )
        what = "a number" if kind == "real" else "a whole number"
        fix = " Correct the space, or give bounds= to clip such values." * (kind == "real")
        return (
            f"An observation is outside the declared space: dimension {d} is {observation[d]:g}, "
            f"and must be {what} from {low:g} to {high:g}.{fix}"
        )

    def writer(self, vector: Array, final: bool = False) -> Callable[[Observation], None]:
        """Return a function that writes a raw observation, which may be `final`, as numbers."""
        function = self.encoding.function
        if function is None or self.read:
            return writer(self.components, vector, self.names)

        def write(raw: Observation) -> None:
            vector[:] = 0.0 if final else checked(function, raw)

        return write

    def flattened(self, raw: Observation, final: bool = False) -> Array:
        """Return a raw observation as numbers. A new label gets the next number."""
        vector = np.zeros(self.size)
        try:
            self.writer(vector, final)(raw)
        except TdlabError:
            raise
        except (TypeError, ValueError, LookupError) as error:
            raise TdlabError(misfit(raw, error)) from None
        return vector

    def features(self, raw: Observation) -> Features:
        """Return what a raw observation reads in a store, and change nothing.

        A state that is numbered as seen has no row until then.
        """
        known, clipped = len(self.names), self.discretiser.clipped.copy()
        try:
            vector = self.flattened(aligned(raw, self.encoding.fields))
            if self.first_outside(vector, False) >= 0:
                raise TdlabError(self.complaint(vector))
            if self.read and self.encoding.function:
                checked(self.encoding.function, self.read(vector))
            return self.discretiser.features(vector)
        finally:
            self.discretiser.clipped[:] = clipped
            while len(self.names) > known:
                self.names.popitem()

    def check_resembles(self, raw: Observation) -> None:
        """Where any label may be a state, refuse one that is unlike all those seen: a typo."""
        if [(c.kind, tuple(c.path)) for c in self.encoding.components] != [("label", ())]:
            return
        words, label = set(_words(raw)), plain(raw)
        if _form(label) not in map(_form, self.names) or not words <= set(_words([*self.names])):
            hint = suggestion(label, self.names) if len(self.names) < 100_000 else ""
            raise TdlabError(f"There is no state {label!r} that was ever seen.{hint}")

    def labels(self) -> list[Label]:
        """Name each state by its observation, with a bin's number for each binned value."""
        axes = self.encoding.axes
        firsts = [int(axis.low) if axis.exact else 0 for axis in axes]
        if isinstance(self.discretiser, Numbering):
            keys = np.tile(firsts, (self.discretiser.count, 1))
            keys[:, self.discretiser.skipped :] = self.discretiser.keys[: self.discretiser.count]
            rows: list[list[Label]] = keys.tolist()
        else:
            values = (range(first, first + a.count) for first, a in zip(firsts, axes, strict=True))
            rows = list(map(list, itertools.product(*values)))
        names = list(self.names)
        dimensions = dimensions_of(self.encoding.components)
        for d in (d for d, each in enumerate(dimensions) if each.kind == "label"):
            for row in rows:
                row[d] = names[row[d]]
        bare = len(axes) == 1 and not self.encoding.components[0].path
        return [row[0] if bare else tuple(row) for row in rows]

    def clipped(self, observations: int) -> dict[int, float]:
        """Return, for each dimension that was clipped, the share of observations that were."""
        counts = enumerate(self.discretiser.clipped.tolist(), start=self.discretiser.skipped)
        return {d: count / observations for d, count in counts if count}


def misfit(raw: Observation, error: Exception) -> str:
    cause = str(error) if "shape" in str(error) else "it is not made of the same numbers and parts"
    cause = f"it lacks the key {error}" if isinstance(error, KeyError) else cause
    return f"{reprlib.repr(raw)} does not fit this environment's observations: {cause}."


def _form(label: Label) -> object:
    return tuple(map(_form, label)) if isinstance(label, tuple) else isinstance(label, str)


def _words(label: Label) -> Iterator[str]:
    if isinstance(label, (tuple, list, dict)):
        for item in label.items() if isinstance(label, dict) else label:
            yield from _words(item)
    elif type(label) is str:
        yield label
