"""The exact values of a fixed policy."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.jit.parts import shared
from tdlab.mdp.components import DEFERRED, ENDS, LARGEST_DIRECT, VALUE, evaluate_chains, workspace
from tdlab.mdp.graph import reachable
from tdlab.mdp.linear import DAMPING, fixed_point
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

    def values(self, gamma: float, roots: Array | None = None, guess: Array | None = None) -> Array:
        """Return each state's value.

        With `roots`, only the states that they lead to are filled in. `rows` may have a first
        axis over many policies, and then so do the results.
        """
        return self._solved((VALUE,), gamma, roots, guess)[0]

    def values_and_ends(
        self, gamma: float, roots: Array | None = None, guess: Array | None = None
    ) -> list[Array]:
        """As `values`, with each state's probability of ever ending."""
        return self._solved((VALUE, ENDS), gamma, roots, guess)

    def is_cut_short(self, start: Array) -> bool:
        """Say whether it ends, but so late that the damping of a large system would show."""
        if len(self.rows) <= LARGEST_DIRECT:
            return False
        counting = self._replace(backups=self.backups._replace(reward=np.ones(len(self.ending))))
        steps = counting.values(1.0, roots := np.flatnonzero(start))[roots]
        return bool(steps.max(initial=0, where=steps < np.inf) > 0.01 / DAMPING)

    def occupancy(self, gamma: float, start: Array) -> Array:
        """Return the discounted number of visits to each state."""
        # Just under 1, a loop that pays nothing has many visits and not infinitely many.
        back = min(gamma, 1 - 1e-9) * self.matrix().T.tocsr()
        system = Backups.packed(back.indptr, back.indices, back.data, start)
        return fixed_point(system, start, kept=0.0)

    def _solved(
        self, columns: tuple[int, ...], gamma: float, roots: Array | None, guess: Array | None
    ) -> list[Array]:
        rows, reward = np.atleast_2d(self.rows), self.backups.reward
        results, status = np.zeros((*rows.shape, 2)), np.zeros(rows.shape, np.int32)
        roots = np.arange(rows.shape[1]) if roots is None else roots
        inputs, stop = (self.backups, self.ending, rows, roots, float(gamma)), np.zeros(1, bool)
        if gamma == 1 and rows.shape[1] > 4 * LARGEST_DIRECT and reward.min() < 0 < reward.max():
            with ThreadPoolExecutor(1) as pool:  # An endless loop's sign may take long to find.
                try:
                    scratch = workspace(rows.shape[1], stop)
                    pool.submit(evaluate_chains, *inputs, results, status, scratch).result()
                finally:
                    stop[0] = True
        else:
            evaluate_chains(*inputs, results, status, workspace(rows.shape[1], stop))
        for k in np.flatnonzero((status == DEFERRED).any(axis=1)):
            chain, deferred = self._replace(rows=rows[k]), status[k] == DEFERRED
            value, ends = results[k].T
            chain._finish(value, deferred & np.isfinite(value), gamma, reward, guess)
            if ENDS in columns:
                chain._finish(ends, deferred & (ends == 0.5), 1.0, self.ending, None)
        return [results[..., column].reshape(self.rows.shape).copy() for column in columns]

    def _finish(
        self, column: Array, unknown: Array, gamma: float, gains: Array, guess: Array | None
    ) -> None:
        if unknown.any():
            rows = self.backups._replace(reward=gains).rows(self.rows[unknown])
            known = np.where(unknown | ~np.isfinite(column), 0.0, column)
            system = _among(unknown, rows, gamma, known)
            del rows
            first = known if guess is None else np.where(np.isfinite(guess), guess, 0.0)
            column[unknown] = fixed_point(system, first[unknown])


def strong_components(matrix: "csr_array") -> Array:
    """Number each state's strongly connected component. It merges entries that are repeated."""
    from scipy.sparse import csgraph

    matrix.sum_duplicates()  # SciPy's search can hang on an entry that is listed twice.
    return csgraph.connected_components(matrix, connection="strong")[1]


def _among(unknown: Array, rows: Backups, gamma: float, known: Array) -> Backups:
    """Return the equations of the unknown states alone, given their rows and the others' values."""
    constant, place = np.empty(len(rows.reward)), np.maximum(unknown.cumsum() - 1, 0)
    back_up(rows, float(gamma), known, constant)
    next_state = shared(place.astype(np.uint32)[rows.next_state])
    carry = shared(gamma * rows.carry * unknown[rows.next_state])
    return Backups(rows.first, rows.last, next_state, carry, shared(constant))
