"""The exact values of a fixed policy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.jit.parts import shared
from tdlab.mdp.components import DEFERRED, ENDS, VALUE, evaluate_chains, workspace
from tdlab.mdp.graph import reachable
from tdlab.mdp.linear import fixed_point
from tdlab.mdp.model import Model
from tdlab.mdp.sweeps import Backups, back_up
from tdlab.util.types import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Chain(NamedTuple):
    """A model with a policy applied: state s has the outcomes of row `rows[s]`."""

    backups: Backups
    ending: Array
    rows: Array

    @classmethod
    def of(cls, model: Model, policy: Array) -> "Chain":
        """Take an action for each state, or a row of probabilities for each."""
        states = np.arange(model.n_states)
        own = Backups(*model.rows, model.expected_reward)
        if policy.dtype.kind != "f":
            return cls(own, model.ending, states * model.n_actions + policy)
        carry = model.carry * model.per_outcome(policy.ravel())
        reward, ending = (
            (policy * x.reshape(policy.shape)).sum(axis=1) for x in (own.reward, model.ending)
        )
        mixed = model.offsets[:: model.n_actions], model.next_state, carry, reward
        return cls(Backups.packed(*mixed), shared(ending), states)

    def compact(self) -> "Chain":
        return Chain(
            self.backups.rows(self.rows), shared(self.ending[self.rows]), np.arange(len(self.rows))
        )

    def reachable(self, start: Array) -> Array:
        first, last, next_state, carry, _ = self.backups
        return reachable(
            (shared(first[self.rows]), shared(last[self.rows]), next_state, carry), start
        )

    def matrix(self) -> "csr_array":
        """Return the probabilities of going on from each state to each, as a SciPy array."""
        from scipy import sparse

        first, last, next_state, carry, _ = self.backups.rows(self.rows)
        offsets, shape = np.append(first, last[-1]), (len(self.rows),) * 2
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
        back = min(gamma, 1 - 1e-9) * self.matrix().T.tocsr()
        system = Backups.packed(back.indptr, back.indices, back.data, start)
        return fixed_point(system, start, kept=0.0)

    def _finish(self, gamma: float, deferred: Array, results: Array, guess: Array | None) -> None:
        value, ends = results.T
        for column, unknown, discount, gains, start in (
            (value, deferred & np.isfinite(value), gamma, self.backups.reward, guess),
            (ends, deferred & (ends == 0.5), 1.0, self.ending, None),
        ):
            if unknown.any():
                rows = self.backups._replace(reward=gains).rows(self.rows[unknown])
                known = np.where(unknown | ~np.isfinite(column), 0.0, column)
                system = _among(unknown, rows, discount, known)
                del rows
                first = known if start is None else np.where(np.isfinite(start), start, 0.0)
                column[unknown] = fixed_point(system, first[unknown])


def _among(unknown: Array, rows: Backups, gamma: float, known: Array) -> Backups:
    """Return the equations of the unknown states alone, given their rows and the others' values."""
    constant, place = np.empty(len(rows.reward)), np.maximum(unknown.cumsum() - 1, 0)
    back_up(rows, float(gamma), known, constant)
    next_state = shared(place.astype(np.uint32)[rows.next_state])
    carry = shared(gamma * rows.carry * unknown[rows.next_state])
    return Backups(rows.first, rows.last, next_state, carry, shared(constant))
