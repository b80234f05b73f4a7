"""Which features to use, as plain data. `encoder.MAPS` has the map that computes each kind."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tdlab.errors import TdlabError
from tdlab.features.spaces import Axis, per_dimension, sizes_of
from tdlab.util.checks import number, one_of, whole
from tdlab.util.layout import counted
from tdlab.util.types import Array, Observation, Option

MAX_TILES = 2**22
# Dense features are all computed at every step. By default there are at most a few hundred.
MAX_DENSE, FEW = 2**16, 512


@dataclass(frozen=True)
class Basis:
    """A kind of features. Its fields are what a saved file holds."""

    # Whether it needs finite bounds on every dimension.
    bounded: ClassVar[bool] = True

    def fitted(self, axes: Sequence[Axis]) -> Self:
        """Return it with the choices made that depend on the observations."""
        return self

    def count(self, axes: Sequence[Axis]) -> int:
        """Return the number of features."""
        raise NotImplementedError

    def describe(self, axes: Sequence[Axis]) -> str:
        """Say in a few words what the features are."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Option]:
        """Return it as data for `as_basis`, without any code."""
        data = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return {"kind": type(self).__name__.lower()} | data


@dataclass(frozen=True)
class Tiling(Basis):
    tilings: int

    def per_axis(self, axes: Sequence[Axis]) -> list[int]:
        """Shifted tilings need one more tile to cover each continuous dimension."""
        return [axis.count + (not axis.exact and axis.count > 1) for axis in axes]

    def count(self, axes: Sequence[Axis]) -> int:
        return min(self.tilings * math.prod(self.per_axis(axes)), MAX_TILES)

    def describe(self, axes: Sequence[Axis]) -> str:
        return f"{self.tilings} tilings of {sizes_of(axes)}"


@dataclass(frozen=True)
class Adaptive(Basis):
    """The default for continuous observations. It is `sized` once a learner takes it up."""

    tilings: int = 1
    size: int = 1

    bounded = False

    @classmethod
    def sized(cls, n_actions: int, live: bool) -> Self:
        """Costly steps are worth more features. Many actions leave room for fewer."""
        tilings, size = (128, 2**18) if live else (32, 2**16)
        return cls(tilings, max(min(size, 2**22 >> (n_actions - 1).bit_length()), tilings))

    def count(self, axes: Sequence[Axis]) -> int:
        return self.size

    def describe(self, axes: Sequence[Axis]) -> str:
        observed = counted(len(axes), "observed number")
        return f"{self.tilings} adaptive tilings of {observed}" if self.size > 1 else observed


@dataclass(frozen=True)
class Fourier(Basis):
    """Cosines of up to `order` half-waves along each dimension (Sutton and Barto, 9.5.2).

    A feature varies along at most `coupled` dimensions. By default that is as many as keep the
    number of features within 512, and at least one.
    """

    order: int
    coupled: int | None = None

    def __post_init__(self) -> None:
        vars(self)["order"] = whole("order", self.order)
        if self.coupled is not None:
            vars(self)["coupled"] = whole("coupled", self.coupled)

    def fitted(self, axes: Sequence[Axis]) -> Self:
        """Choose how many dimensions to couple."""
        options = (replace(self, coupled=k) for k in range(1, len(axes) + 1))
        few = list(itertools.takewhile(lambda basis: basis.count(axes) <= FEW, options))
        return replace(self, coupled=min(self.coupled or len(few) or 1, len(axes)))

    def count(self, axes: Sequence[Axis]) -> int:
        """Return the number of features."""
        return sum(math.comb(len(axes), k) * self.order**k for k in self._couplings())

    def describe(self, axes: Sequence[Axis]) -> str:
        """Say what the features are, and if not all dimensions are coupled."""
        limit = f", each along at most {self.coupled} of {len(axes)} dimensions"
        text = f"{self.count(axes):,} Fourier features of order {self.order}"
        return text + limit * (self.coupled != len(axes))

    def frequencies(self, n_axes: int) -> Array:
        """Return a row for each feature, with its half-waves along each dimension."""
        rows = []
        for k in self._couplings():
            for varying in itertools.combinations(range(n_axes), k):
                for waves in itertools.product(range(1, self.order + 1), repeat=k):
                    rows.append(np.bincount(np.array(varying, int), waves, n_axes))
        return np.array(rows, float)

    def _couplings(self) -> range:
        return range((self.coupled or 0) + 1)


@dataclass(frozen=True)
class Radial(Basis):
    """Gaussian bumps, scaled to sum to 1 in every state (Sutton and Barto, 9.5.5).

    `centres` lists points, or is the number along each dimension of an even grid. `width` is the
    standard deviation: one, or one for each dimension. By default it follows their spacing.
    """

    centres: ArrayLike
    width: float | Sequence[float] | None = None

    @property
    def bounded(self) -> bool:  # type: ignore[override]
        """Only a grid needs the bounds."""
        return np.isscalar(self.centres)

    def fitted(self, axes: Sequence[Axis]) -> Self:
        """List the centres, and give each dimension its width."""
        from scipy.spatial import KDTree

        points = self._grid(axes) if self.bounded else self._points(len(axes))
        extent = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
        scaled = np.unique(points, axis=0) / extent
        if len(scaled) < 2:
            raise TdlabError("Radial features need at least two different centres.")
        spacing = KDTree(scaled).query(scaled, 2)[0][:, 1].mean()
        given = 0.6 * spacing * extent if self.width is None else self.width
        widths = [number("width", w, 1e-100) for w in per_dimension("width", given, len(axes))]
        return replace(self, centres=points.tolist(), width=widths)

    def count(self, axes: Sequence[Axis]) -> int:
        """Return the number of features."""
        return len(np.asarray(self.centres))

    def describe(self, axes: Sequence[Axis]) -> str:
        """Say what the features are."""
        return f"{self.count(axes):,} radial features"

    def _grid(self, axes: Sequence[Axis]) -> Array:
        count = whole("centres", self.centres, 2)
        check_dense(count ** sum(axis.count > 1 for axis in axes))
        lines = [np.unique(np.linspace(axis.low, axis.high, count)) for axis in axes]
        return np.array(list(itertools.product(*lines)))

    def _points(self, n_axes: int) -> Array:
        rows = [np.ravel(centre).tolist() for centre in np.array(self.centres, object, ndmin=1)]
        if not rows or any(len(row) != n_axes for row in rows):
            raise TdlabError(f"centres must list points of {n_axes} numbers, as the states are.")
        return np.array([[number("A centre", x) for x in row] for row in rows])


@dataclass(frozen=True)
class Function(Basis):
    """A user's function, which gives `width` numbers. It is None in a run loaded without it."""

    bounded: ClassVar[bool] = False

    f: Callable[[Observation], ArrayLike] | None = field(compare=False, repr=False)
    width: int = field(default=0, kw_only=True)

    def count(self, axes: Sequence[Axis]) -> int:
        """Return the number of features."""
        return self.width

    def describe(self, axes: Sequence[Axis]) -> str:
        """Say what the features are."""
        return f"{self.width:,} features"


@dataclass(frozen=True)
class Lookup(Function):
    """`f(state)` gives a fixed number of indices below `size`, and a value is their weights' sum.

    An index may repeat. Each occurrence gets an equal share of the step.
    """

    size: int

    def __post_init__(self) -> None:
        vars(self)["size"] = whole("size", self.size)

    def count(self, axes: Sequence[Axis]) -> int:
        """Return the number of weights."""
        return self.size

    def describe(self, axes: Sequence[Axis]) -> str:
        """Say what the features are."""
        return f"{self.width:,} of {self.size:,} weights looked up"


# By their names in a saved file.
BASES: dict[str, type[Basis]] = {
    cls.__name__.lower(): cls for cls in (Tiling, Adaptive, Fourier, Radial, Function, Lookup)
}


def as_basis(features: Option) -> Basis:
    """Take a basis, a function, text such as "fourier:3", or what `to_json` gave."""
    if isinstance(features, str):
        kind, *numbers = features.lower().split(":")
        cls = BASES[one_of("features", kind, ("fourier", "radial"))]
        if not 1 <= len(numbers) <= 1 + (cls is Fourier) or not all(map(str.isdigit, numbers)):
            raise TdlabError(f"Write fourier:ORDER[:COUPLED] or radial:COUNT, not {features!r}.")
        return cls(*map(int, numbers))
    if isinstance(features, dict) and features.get("kind") in BASES:
        cls, data = BASES[features["kind"]], {k: v for k, v in features.items() if k != "kind"}
        return cls(None, **data) if issubclass(cls, Function) else cls(**data)
    basis = features if isinstance(features, Basis) else Function(features)
    if isinstance(basis, Function) and (isinstance(basis.f, type) or not callable(basis.f)):
        raise TdlabError(
            "features must be td.Fourier(order), td.Radial(centres), td.Lookup(f, size) or a "
            f"function of the state, not {basis.f!r}."
        )
    return basis


def check_dense(count: int) -> None:
    if count > MAX_DENSE:
        raise TdlabError(
            f"That makes {count:,} features to compute at every step, and the limit is "
            f"{MAX_DENSE:,}. Use a lower order, couple fewer dimensions, or use fewer centres."
        )
