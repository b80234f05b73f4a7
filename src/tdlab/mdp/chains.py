"""The exact values of a fixed policy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.parts import shared
from tdlab.mdp.components import DEFERRED, ENDS, VALUE, evaluate_chains, workspace
from tdlab.mdp.model import Model
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Large systems are solved until the Bellman residual is this small beside the largest value.
# Where rounding keeps it from the first figure, the second is accepted.
RESIDUAL, LOOSEST_RESIDUAL = 1e-13, 1e-10
# In effect, what happens after 1 / DAMPING steps is left out of a large system.
DAMPING = 1e-12


class Chain(NamedTuple):
    """A model with a policy applied: state s has the outcomes of row `rows[s]`."""

    backups: Backups
    ending: Array
    rows: Array

    @classmethod
    def of(cls, model: Model, policy: Array) -> "Chain":
        """Take an action for each state, or a row of probabilities for each."""
        states = np.arange(model.n_states)
        own = Backups(model.offsets, model.next_state, model.carry, model.expected_reward)
        if policy.dtype.kind != "f":
            return cls(own, model.ending, states * model.n_actions + policy)
        carry = model.carry * model.per_outcome(policy.ravel())
        reward, ending = (
            (policy * x.reshape(policy.shape)).sum(axis=1) for x in (own.reward, model.ending)
        )
        mixed = model.offsets[:: model.n_actions], model.next_state, carry, reward
        return cls(Backups(*map(shared, mixed)), shared(ending), states)

    def compact(self) -> "Chain":
        return Chain(
            self.backups.rows(self.rows), shared(self.ending[self.rows]), np.arange(len(self.rows))
        )

    def matrix(self) -> "csr_array":
        """Return the probabilities of going on from each state to each, as a SciPy array."""
        from scipy import sparse

        offsets, next_state, carry, _ = self.backups.rows(self.rows)
        shape = (len(self.rows),) * 2
        matrix = sparse.csr_array((carry, next_state, offsets), shape, copy=True)
        matrix.eliminate_zeros()
        return matrix

    def values(
        self, gamma: float, roots: Array | None = None, guess: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each state's value and its probability of ever ending.

        With `roots`, only the states that they lead to are filled in. `rows` may have a first
        axis over many policies, and then so do the results.
        """
        rows = np.atleast_2d(self.rows)
        results, status = np.zeros((*rows.shape, 2)), np.zeros(rows.shape, np.int32)
        roots = np.arange(rows.shape[1]) if roots is None else roots
        outputs = results, status, workspace(rows.shape[1])
        evaluate_chains(self.backups, self.ending, rows, roots, float(gamma), *outputs)
        for k in np.flatnonzero((status == DEFERRED).any(axis=1)):
            self._replace(rows=rows[k])._finish(gamma, status[k] == DEFERRED, results[k], guess)
        results = results.reshape(*self.rows.shape, 2)
        return results[..., VALUE].copy(), results[..., ENDS].copy()

    def occupancy(self, gamma: float, start: Array) -> Array:
        """Return the discounted number of visits to each state."""
        # Just under 1, a loop that pays nothing has many visits and not infinitely many.
        return _fixed_point(min(gamma, 1 - 1e-9) * self.matrix().T.tocsr(), start, start)

    def _finish(self, gamma: float, deferred: Array, results: Array, guess: Array | None) -> None:
        matrix = self.matrix()
        value, ends = results.T
        for column, unknown, discount, gains, start in (
            (value, deferred & np.isfinite(value), gamma, self.backups.reward, guess),
            (ends, deferred & (ends == 0.5), 1.0, self.ending, None),
        ):
            if unknown.any():
                column[unknown] = 0.0
                onward = discount * matrix[unknown]
                constant = gains[self.rows[unknown]] + onward @ column
                first = np.zeros(len(constant)) if start is None else start[unknown]
                column[unknown] = _fixed_point(onward[:, unknown], constant, first)


def _fixed_point(onward: "csr_array", constant: Array, x: Array) -> Array:
    """Solve x = constant + onward @ x.

    Krylov steps suit chains that mix quickly, whose factors would be dense. Those that mix
    slowly, such as grids, factor well.
    """
    from scipy import sparse
    from scipy.sparse import linalg

    system = sparse.eye_array(len(x), format="csr") - onward
    factors = None
    for _ in range(8):
        residual = constant - system @ x
        size = np.abs(residual).max()
        if size <= RESIDUAL * np.abs(x).max():
            return x
        if factors is None:
            with np.errstate(all="ignore"):
                step, _ = linalg.bicgstab(system, residual / size, rtol=1e-8, maxiter=200)
                if np.abs(residual / size - system @ step).max() < 1e-4:
                    x = x + size * step
                    continue
            # Slightly damped, the factors stay accurate however rarely the chain ends.
            damped = (system + DAMPING * onward).tocsc()
            factors = linalg.splu(damped, diag_pivot_thresh=0, options={"SymmetricMode": True})
        x = x + factors.solve(residual)
    if not np.abs(constant - system @ x).max() <= LOOSEST_RESIDUAL * np.abs(x).max():
        raise TdlabError("A policy's values cannot be computed accurately. Use a smaller gamma.")
    return x
