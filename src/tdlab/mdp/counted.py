"""The model that counted steps imply, whether they come from a log or from a learner."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab.jit.parts import shared
from tdlab.mdp.durations import folded
from tdlab.mdp.model import Model
from tdlab.mdp.pooling import pooled_probabilities
from tdlab.util.types import Array


@dataclass(frozen=True)
class Counts:
    """Outcomes laid out as in `Model`, each with its count and its sums of rewards and squares.

    Every pair's last outcome is an end that was never seen. It stands in if no other was.
    """

    shape: tuple[int, int]
    offsets: Array
    next_state: Array
    terminated: Array
    # Where each of the outcomes that `of` was given lies.
    places: Array
    count: Array
    reward: Array
    square: Array
    # Where steps have durations: each outcome's mean discount, as a share of gamma.
    shares: Array | None = None

    @classmethod
    def of(cls, shape: tuple[int, int], pair: Array, next_state: Array, ends: Array) -> "Counts":
        """Lay out distinct outcomes, given in any order. `filled` then counts them."""
        every_pair = np.arange(shape[0] * shape[1])
        pairs = np.concatenate([pair, every_pair])
        order, places = np.argsort(pairs, kind="stable"), np.empty(len(pairs), np.int64)
        places[order] = np.arange(len(pairs))
        return cls(
            shape,
            shared(np.append(0, np.bincount(pairs).cumsum()), np.uint32),
            shared(np.concatenate([next_state, every_pair // shape[1]])[order], np.uint32),
            shared(np.concatenate([ends, np.ones(len(every_pair), bool)])[order], bool),
            places[: len(pair)],
            *np.zeros((3, len(pairs))),
        )

    def filled(self, count: Array, reward: Array, square: Array) -> "Counts":
        """Take the sums for each of the outcomes that `of` was given."""
        sums = np.zeros((3, len(self.count)))
        for row, given in zip(sums, (count, reward, square), strict=True):
            row[self.places] = given
        return dataclasses.replace(self, count=sums[0], reward=sums[1], square=sums[2])

    def discounted(self, shares: Array) -> "Counts":
        """Take the `shares` of the first outcomes that `of` was given. The others get 1."""
        laid_out = np.ones(len(self.count))
        laid_out[self.places[: len(shares)]] = shares
        return dataclasses.replace(self, shares=laid_out)

    def by_pair(self, by_outcome: Array) -> Array:
        return np.add.reduceat(by_outcome, self.offsets[:-1]).reshape(self.shape)

    @cached_property
    def visits(self) -> Array:
        return self.by_pair(self.count).round().astype(np.int64)

    def pooled(self) -> "Counts":
        """Share each pair's visits among its outcomes as `pooled_probabilities` estimates."""
        seen, widths = self.count > 0, np.diff(self.offsets)
        trials, share = self.visits.ravel().repeat(widths), np.zeros(len(self.count))
        share[seen] = pooled_probabilities(self.count[seen], trials[seen])
        share[seen] /= self.by_pair(share).ravel().repeat(widths)[seen]
        factor = share * trials / np.maximum(self.count, 1)
        sums = {name: getattr(self, name) * factor for name in ("count", "reward", "square")}
        return dataclasses.replace(self, **sums)

    def standard_errors(self, gamma: float, v: Array) -> Array:
        """Return how well each pair's value is known, given the next states' values."""
        onward, visits = gamma * v[self.next_state] * ~self.terminated, np.maximum(self.visits, 1)
        onward = onward if self.shares is None else onward * self.shares
        mean = self.by_pair(self.reward + self.count * onward) / visits
        square = self.by_pair(self.square + (2 * self.reward + self.count * onward) * onward)
        return np.sqrt(np.maximum(square / visits - mean**2, 0) / np.maximum(visits - 1, 1))

    def model(self, mask: Array, untried_value: Array | float = 0.0) -> Model:
        """Return it for the solvers. A pair that was never tried ends, and pays `untried_value`."""
        visits, widths = np.maximum(self.visits, 1), np.diff(self.offsets)
        probability = self.count / visits.ravel().repeat(widths)
        probability[self.offsets[1:] - 1] = self.visits.ravel() == 0
        reward = np.where(self.visits, self.by_pair(self.reward) / visits, untried_value).ravel()
        ending = probability * self.terminated
        model = Model(
            self.offsets,
            self.next_state,
            shared(probability),
            shared(reward.repeat(widths)),
            self.terminated,
            start=shared(np.zeros(len(mask))),
            mask=shared(mask),
            expected_reward=shared(reward),
            ending=shared(self.by_pair(ending).ravel()),
            carry=shared(probability - ending),
        )
        return model if self.shares is None else folded(model, self.shares)
