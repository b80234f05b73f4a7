"""How a vector of observed numbers is to be cut into states: the plan, as plain data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from tdlab.errors import TdlabError
from tdlab.features.bases import Adaptive, Basis, Function, Tiling, as_basis, check_dense
from tdlab.features.spaces import Axis as Axis
from tdlab.features.spaces import Component, Dimension, dimensions_of, per_dimension, sizes_of
from tdlab.util.checks import number, whole
from tdlab.util.types import Array, Option

# With more cells than this, states are numbered as they are first seen.
MAX_LISTED_PAIRS = 2**21
OPTIONS = ("bins", "bounds", "edges", "features", "nearest", "tiles", "tilings")

# One value for all dimensions, or one for each.
Counts = int | Sequence[int | None] | None
Points = Sequence[float] | Sequence[Sequence[float] | None] | None


@dataclass(frozen=True)
class Encoding:
    """`kind` is "bins", "numbered" or "features", which are those of `basis`. With `nearest`, a bin
    is the nearest of `count` evenly spaced points, so the two at the ends are half as wide.
    """

    components: Sequence[Component]
    axes: Sequence[Axis]
    kind: str
    nearest: bool = False
    basis: Basis | None = None
    # Whether a continuous value outside the declared space is clipped, and not an error.
    lenient: bool = False
    # That of the afterstates, if values are learned for those.
    after: "Encoding | None" = None
    # The names of a named tuple's fields, which its numbers or its label do not keep.
    fields: Sequence[str] = ()

    @property
    def n_states(self) -> int | None:
        if self.basis:
            return self.basis.count(self.axes)
        return math.prod(axis.count for axis in self.axes) if self.kind == "bins" else None

    @property
    def function(self) -> Function | None:
        """The basis, if it is a user's function."""
        return self.basis if isinstance(self.basis, Function) else None

    @property
    def is_exact(self) -> bool:
        """Whether all numbers are told apart, and none is binned."""
        return all(axis.exact for axis in self.axes)

    @classmethod
    def of_one_state(cls, components: Sequence[Component]) -> "Encoding":
        """Return one that only carries observations, for when no value is learned or read."""
        return cls(components, [Axis(0, 1, 1)] * len(dimensions_of(components)), "bins")

    def describe(self) -> str:
        """Say in a few words how many states there are."""
        if self.after:
            return (
                "afterstates numbered as seen"
                if self.after.kind == "numbered"
                else f"afterstates: {self.after.describe()}"
            )
        if self.basis:
            return self.basis.describe(self.axes)
        if self.kind == "numbered":
            return "states numbered as seen"
        return f"{self.n_states:,} states" if self.is_exact else f"{sizes_of(self.axes)} bins"

    def to_json(self) -> dict[str, Option]:
        parts = {"basis": self.basis, "after": self.after}
        plain = asdict(replace(self, basis=None, after=None))
        return plain | {name: part and part.to_json() for name, part in parts.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Option]) -> "Encoding":
        parts: dict[str, Option] = {
            "components": [Component(**component) for component in saved["components"]],
            "axes": [Axis(**axis) for axis in saved["axes"]],
            "basis": saved["basis"] and as_basis(saved["basis"]),
            "after": saved.get("after") and cls.from_json(saved["after"]),
        }
        return cls(**saved | parts)


def plan_encoding(
    components: Sequence[Component],
    n_actions: int,
    explore: Callable[[], tuple[Array, Array]] | None,
    *,
    bins: Counts = None,
    bounds: Points = None,
    edges: Points = None,
    features: Option = None,
    nearest: bool = False,
    tiles: Counts = None,
    tilings: int | None = None,
) -> Encoding:
    """Choose an encoding. `explore` finds the extreme values where bounds are infinite."""
    dimensions = dimensions_of(components)
    size, reals = len(dimensions), sum(each.kind == "real" for each in dimensions)
    binned = bins is not None or edges is not None
    if features is not None:
        if binned or nearest or tiles is not None or tilings is not None:
            raise TdlabError("Give features, or else bins, edges or tiles, not both.")
        return _of_basis(as_basis(features), components, bounds, explore)
    is_open = not (binned or nearest) and bounds is tiles is tilings is None
    if reals and is_open:
        return Encoding(
            components, [Axis(0.0, 1.0, 1)] * size, "features", basis=Adaptive(), lenient=True
        )
    if binned and (tiles is not None or tilings is not None):
        raise TdlabError("Give bins or edges, or else tiles, not both.")
    if nearest and (bins is None or edges is not None):
        raise TdlabError("nearest goes with bins=..., and not with edges or tiles.")
    tiled = not binned and (reals > 0 or tiles is not None or tilings is not None)
    given = bins if binned else tiles
    counts = per_dimension("bins" if binned else "tiles", given, size)
    # One count for all is meant for the continuous dimensions, if there are any.
    is_for_reals = reals > 0 and not isinstance(given, (list, tuple, np.ndarray))
    default = max(2, min(16, round(4096 ** (1 / max(reals, 1)))))
    for i, (kind, _, _) in enumerate(dimensions):
        is_open = tiled and (counts[i] is None or counts[i] is True)
        if kind != "real" and (is_open or is_for_reals):
            counts[i] = None
        elif is_open:
            counts[i] = default
    ranges, cuts = _lists("bounds", bounds, size), _lists("edges", edges, size)
    axes = [_axis(i, dimensions[i], counts[i], ranges[i], cuts[i]) for i in range(size)]
    axes = _with_finite_bounds(axes, explore)

    if tiled:
        tiling = Tiling(whole("tilings", 16 if tilings is None else tilings, 1, 1024))
        return Encoding(components, axes, "features", basis=tiling, lenient=bounds is not None)
    small = sum(math.log2(axis.count) for axis in axes) <= math.log2(MAX_LISTED_PAIRS / n_actions)
    kind = "bins" if small else "numbered"
    return Encoding(
        components, axes, kind, bool(nearest), lenient=bounds is not None or edges is not None
    )


def encoding_for(
    adapts: bool,
    encoding: Encoding,
    n_actions: int,
    live: bool,
    explore: Callable[[], tuple[Array, Array]] | None,
) -> Encoding:
    """Settle what was left open: adaptive tiles for a method that `adapts` them, or else a grid."""
    if not isinstance(encoding.basis, Adaptive):
        return encoding
    if adapts:
        return replace(encoding, basis=Adaptive.sized(n_actions, live))
    return plan_encoding(encoding.components, n_actions, explore, tiles=True)


def _of_basis(
    basis: Basis,
    components: Sequence[Component],
    bounds: Points,
    explore: Callable[[], tuple[Array, Array]] | None,
) -> Encoding:
    dimensions = dimensions_of(components)
    is_function = isinstance(basis, Function)
    if not is_function and any(each.kind == "label" for each in dimensions):
        raise TdlabError(
            f"{type(basis).__name__} features need states that are numbers. Give a function of "
            "the state as features."
        )
    axes = [Axis(0.0, 1.0, 1)] * len(dimensions)
    if basis.bounded:
        ranges = _lists("bounds", bounds, len(dimensions))
        axes = [_axis(i, each, 2, ranges[i], None) for i, each in enumerate(dimensions)]
        axes = _with_finite_bounds(axes, explore)
    elif bounds is not None:
        raise TdlabError("These features take the state as it is, so leave bounds out.")
    basis = basis.fitted(axes)
    if not is_function:
        check_dense(basis.count(axes))
    return Encoding(
        components, axes, "features", basis=basis, lenient=bounds is not None or is_function
    )


def _lists(setting: str, value: Option, size: int) -> list[Option]:
    """Take a list of numbers for each dimension; with one dimension, just the list."""
    if size == 1 and np.ndim(value) == 1 and value[0] is not None:
        return [value]
    return per_dimension(setting, value, size)


def _axis(i: int, dimension: Dimension, count: Option, bound: Option, edges: Option) -> Axis:
    kind, low, high = dimension
    if edges is not None:
        cuts = [number(f"An edge of dimension {i}", edge) for edge in np.ravel(edges).tolist()]
        if (np.diff(cuts) <= 0).any():
            raise TdlabError(f"The edges of dimension {i} must increase: {cuts}.")
        return Axis(low, high, len(cuts) + 1, edges=cuts)
    if count is None and kind != "real":
        return Axis(low, high, int(high - low) + 1, exact=True)
    if bound is not None:
        if np.shape(bound) != (2,) or not bound[0] < bound[1]:
            raise TdlabError(f"The bounds of dimension {i} must be (low, high), not {bound!r}.")
        low, high = float(bound[0]), float(bound[1])
    if count is None and low < high:
        raise TdlabError(f"Dimension {i} is continuous. Give it edges, or a count in bins.")
    count = 1 if low == high else whole(f"The number of cells in dimension {i}", count, 1, 2**31)
    return Axis(low, high, count)


def _with_finite_bounds(
    axes: list[Axis], explore: Callable[[], tuple[Array, Array]] | None
) -> list[Axis]:
    unbounded = [
        i
        for i, axis in enumerate(axes)
        if axis.count > 1 and not (axis.exact or axis.edges) and axis.high - axis.low > 1e15
    ]
    if not unbounded:
        return axes
    problem = f"Dimensions {unbounded} have no finite bounds"
    if explore is None:
        raise TdlabError(f"{problem}. Give bounds=[(low, high), ...].")
    least, greatest = explore()
    for i in unbounded:
        low = axes[i].low if axes[i].low > -1e15 else float(least[i])
        high = axes[i].high if axes[i].high < 1e15 else float(greatest[i])
        if not 0 < high - low < math.inf:
            raise TdlabError(
                f"{problem}, and random steps found none. Give bounds=[(low, high), ...]."
            )
        axes[i] = replace(axes[i], low=low, high=high)
    return axes
