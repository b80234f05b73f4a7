"""Methods that solve for the TD fixed point, and so have no step size."""

import threading

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.jit.parts import lengthened, shared
from tdlab.methods.base import Method
from tdlab.methods.control import ControlMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.settings import Setting
from tdlab.methods.support.transitions import Transitions
from tdlab.util.checks import number
from tdlab.util.types import Array, Option
from tdlab.values.base import ActionValues
from tdlab.values.task import Task

MAX_WEIGHTS = 2048
_limiting = threading.Lock()


class LeastSquares(Method):
    """`ridge` is added to the diagonal of the equations, so that they always have a solution."""

    ridge: Setting[float] = Setting(0.01, low=1e-12, search=(0.001, 10.0))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in ("alpha", "centring"):
            cls._settings.pop(name, None)

    def _validate(self) -> None:
        super()._validate()
        number("ridge", self.ridge)  # A schedule would have no effect.


def _solve(A: Array, b: Array) -> Array:
    """Use one of BLAS's threads. On a busy machine they wait for each other, at great cost."""
    from threadpoolctl import threadpool_limits

    with _limiting, threadpool_limits(1, "blas"):
        return np.linalg.solve(A, b)


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise TdlabError(
            "A least-squares method keeps a number for each pair of weights, so it takes at most "
            f"{MAX_WEIGHTS:,} weights, not {count:,}. Use fewer, as with features=td.Fourier(3), "
            "or another method."
        )


class Equations(Stateful):
    """LSTD's trace, and the inverse of its matrix. `row` is room to work in."""

    saved = {"inverse": "inverse", "trace": "trace"}

    def __init__(self, size: int, ridge: float) -> None:
        self.ridge, self.inverse, self.trace = ridge, np.zeros((0, 0)), np.zeros(0)
        self.resize(size)

    def resize(self, n_states: int) -> None:
        check_weights(n_states)
        known, self.inverse = self.inverse, np.eye(n_states) / self.ridge
        self.inverse[: len(known), : len(known)] = known
        self.trace, self.row = lengthened(self.trace, n_states), np.zeros(n_states)

    def add(self, store: ActionValues, s: int, s2: int, discount: float, error: float) -> None:
        """Add a step by the Sherman-Morrison formula, and move the weights to the new solution."""
        inverse, trace, row, size = self.inverse, self.trace, self.row, len(self.trace)
        for j in range(size):
            row[j] = 0.0
        for i in range(store.width):  # row = (x - discount x')^T inverse
            here, x = store.row(s, i), store.feature(s, i)
            there, x2 = store.row(s2, i), discount * store.feature(s2, i)
            trace[here] += x
            for j in range(size):
                row[j] += x * inverse[here, j] - x2 * inverse[there, j]
        scale = 1.0
        for j in range(size):
            scale += row[j] * trace[j]
        for i in range(size):
            gain = 0.0
            for j in range(size):
                gain += inverse[i, j] * trace[j]
            gain /= scale
            store.nudge(i, 0, gain * error)
            for j in range(size):
                inverse[i, j] -= gain * row[j]

    def decay(self, factor: float) -> None:
        for j in range(len(self.trace)):
            self.trace[j] *= factor


class LSTD(LeastSquares, PredictionMethod):
    """Least-squares TD(lambda), for at most 2,048 features (Sutton and Barto, section 9.8).

    After every step the weights solve A w = b, where A sums z (x - discount x')^T and b sums z r
    over all steps so far, and z is the accumulating trace. The inverse of A is kept up to date.
    """

    lam: Setting[float] = Setting(0.0, low=0, high=1, search=(0.0, 1.0))

    def _affordable(self, task: Task) -> float:
        return min(1e6, 2e9 / task.n_states**2)

    def setup(self, task: Task) -> None:
        self.equations = Equations(task.n_states, self.ridge)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        error = r + discount * self.v[s2] - self.v[s]
        self.equations.add(self.v.store, s, s2, discount, error)
        self.equations.decay(discount * self.lam)

    def end_episode(self, s: int, terminated: bool) -> None:
        self.equations.decay(0.0)


class LSPI(LeastSquares, ControlMethod):
    """Least-squares policy iteration (Lagoudakis and Parr, 2003), for at most 2,048 weights.

    It keeps the latest `memory` steps. Each time it has taken a fifth more, it solves them for
    the greedy policy's values, once a step, until that policy is stable or for `iterations`.
    """

    memory: Setting[int] = Setting(kind=int, low=1)
    iterations: Setting[int] = Setting(8, low=1)

    def defaults(self, task: Task) -> dict[str, Option]:
        return {"epsilon": 0.3 if task.tabular else 0.1, "memory": int(self._affordable(task))}

    def _affordable(self, task: Task) -> float:
        width = task.features.width if task.features else 1
        return min(max(1e6 / width, 10_000), 100_000)

    def setup(self, task: Task) -> None:
        check_weights(task.n_states * task.n_actions)
        self.q = task.action_values(self.initial, remembering=False)
        self.kept = Transitions(self.memory, self.q)
        self._initial = shared(self.q.weights.ravel().copy())
        self.next_fit, self.iterations_left, self.solved = 20, 0, False

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.kept.push(self.q, s, a, r, s2, discount)
        if self.kept.count >= self.next_fit:
            self.next_fit += max(self.next_fit // 5, 20)
            self.iterations_left = self.iterations
        self.solved = False

    def _must_plan(self) -> bool:
        return self.iterations_left > 0 and not self.solved

    def _plan(self, may_stop: bool) -> bool:
        weights = self.q.weights
        check_weights(weights.size)
        greedy = self.kept.greedy(weights)
        A, b = self.kept.equations(greedy, weights.shape)
        A += self.ridge * np.eye(len(b))
        weights.flat[:] = _solve(A, b + self.ridge * np.resize(self._initial, len(b)))
        is_stable = np.array_equal(greedy, self.kept.greedy(weights))
        self.iterations_left, self.solved = 0 if is_stable else self.iterations_left - 1, True
        return False
