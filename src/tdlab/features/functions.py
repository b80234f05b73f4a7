"""Features from a user's function: compiled into the loop, or called where steps run in Python."""

import functools
import math
import reprlib
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.loop import OutsideSpace
from tdlab.errors import TdlabError
from tdlab.features.bases import Function, Lookup
from tdlab.features.encoding import Encoding
from tdlab.features.maps import FeatureMap
from tdlab.jit.compiler import accepts
from tdlab.jit.parts import Callback, Fixed
from tdlab.jit.primitives import call_python, indexable
from tdlab.util.types import Array, Observation

# From the vector in which compiled dynamics hold a state to the state as its user knows it.
Reader: TypeAlias = Callable[[Array], Observation]

NO_FUNCTION = (
    "This needs your feature function, which is not in the file. Pass an environment with the "
    "same features: td.load(path, env=...), or --env."
)
NO_AFTER = "This needs your function after, which is not in the file. Load the run with env=..."


class Given(FeatureMap):
    """Its observations are what the function gave: indices for a `Lookup`, and else values."""

    def __init__(self, encoding: Encoding, basis: Function, lookback: int) -> None:
        super().__init__(encoding, [])
        self.allocate(basis.width, lookback, binary=isinstance(basis, Lookup))
        self.size, self.may_repeat = basis.count(encoding.axes), bool(self.binary)
        # The function need not make sense of a terminal state.
        self.skips_final = Fixed(True)

    def write(self, observation: Array, s: int) -> None:
        self.put(observation, s)

    def put(self, given: Array, s: int) -> None:
        if len(given) != self.width:
            raise OutsideSpace
        for i in range(self.width):
            x = given[i] * 1  # Numba's float() takes no truth value.
            if self.binary:
                if not 0 <= x < self.size or x != int(x):
                    raise OutsideSpace
                self.indices[s, i] = int(x)
            else:
                if not abs(x) < math.inf:
                    raise OutsideSpace
                self.values[s, i] = float(x)


class Called(Given):
    """Calls back a function that does not compile, on the state in an observation vector."""

    def __init__(self, read: Reader, encoding: Encoding, basis: Function, lookback: int) -> None:
        super().__init__(encoding, basis, lookback)
        self.read, self.basis = read, basis
        self.state, self.given = np.zeros(len(encoding.axes)), np.zeros(basis.width)
        self.ask = Callback(self._compute)

    def write(self, observation: Array, s: int) -> None:
        for d in range(len(self.state)):
            self.state[d] = observation[d]
        call_python(self.ask, 0)
        self.put(self.given, s)

    def cost(self) -> float:
        return self.width + 300

    def _compute(self, _: int) -> None:
        self.given[:] = checked(self.basis, self.read(self.state))


@functools.lru_cache(maxsize=64)  # A new class would be compiled anew.
def computing(f: Callable[[Observation], ArrayLike], read: Reader) -> Callable[..., Given]:
    """Return the kind of map that calls `f` itself: compiled in, if that can be done."""

    def first(vector: Array) -> float:
        return float(indexable(f(read(vector)))[0] * 1)

    is_plain = isinstance(getattr(f, "py_func", f), FunctionType)
    if not (is_plain and accepts(first, np.zeros(1))):
        return functools.partial(Called, read)

    class Computed(Given):
        def write(self, observation: Array, s: int) -> None:
            self.put(indexable(f(read(observation))), s)

    # It holds the user's code, so it must be checked and hashed as theirs.
    Computed.__module__ = "features"
    return Computed


def measured(encoding: Encoding, example: Callable[[], Observation] | None) -> Encoding:
    """If a user's function gives the features, find out how many from an `example` state."""
    if (function := encoding.function) is None or function.width:
        return encoding
    if example is None:
        raise TdlabError("A feature function needs an example. Give observations as a space.")
    return replace(encoding, basis=replace(function, width=len(checked(function, example()))))


def checked(basis: Function, state: Observation) -> Array:
    """Call the function in Python. Return its numbers, or say what is wrong with them."""
    if basis.f is None:
        raise TdlabError(NO_FUNCTION)
    try:
        given = basis.f(state)
    except (TypeError, ValueError, LookupError) as error:  # Callers would blame the observation.
        raise TdlabError(f"The feature function failed on {_shown(state)}: {error!r}") from error
    try:
        numbers = np.array(given, float)
    except (TypeError, ValueError):
        numbers = np.zeros(())
    if numbers.ndim != 1 or not len(numbers):
        fault = f"{_shown(given)}, and must give a flat tuple of numbers"
    elif basis.width and len(numbers) != basis.width:
        fault = f"{len(numbers)} numbers, and must give {basis.width}, as for the first state"
    elif not (finite := np.isfinite(numbers)).all():
        fault = f"{numbers[finite.argmin()]} as element {finite.argmin()}, which must be finite"
    elif isinstance(basis, Lookup) and (bad := _no_indices(numbers, basis.size)).size:
        fault = f"the index {bad[0]:.15g}, which must be a whole number from 0 to {basis.size - 1}"
    else:
        return numbers
    raise TdlabError(f"For the state {_shown(state)}, the feature function gave {fault}.")


def _no_indices(numbers: Array, size: int) -> Array:
    return numbers[(numbers < 0) | (numbers >= size) | (numbers % 1 != 0)]


def _shown(value: object) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)
