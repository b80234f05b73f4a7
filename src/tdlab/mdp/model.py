"""A finite Markov decision process as sparse arrays."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.clock import BAD_DURATION
from tdlab.errors import TdlabError
from tdlab.jit.parts import shared
from tdlab.util.checks import check_size
from tdlab.util.types import Array

# Rows typed as 0.333333, or stored as float32, are near enough. They are then scaled to sum to 1.
SUM_TOLERANCE = 1e-5
LARGE = 2**20

Result = TypeVar("Result")
Rows = tuple[Array, Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Model:
    """The outcomes of action a in state s lie from `offsets[s * A + a]` to the next offset.

    A next state may be listed twice, with different rewards. `terminated` belongs to the
    outcome, not the state. Every pair has an outcome; those of masked pairs are never used.
    """

    offsets: Array
    next_state: Array
    probability: Array
    reward: Array
    terminated: Array
    start: Array
    mask: Array
    # By pair: the mean reward, and the probability of ending the episode.
    expected_reward: Array
    ending: Array
    # By outcome: the weight of its next state in a backup, which is 0 where the episode ends.
    carry: Array
    # By outcome, unless every step takes 1. Solvers get it through `durations.discounted`.
    duration: Array | None = None
    # By outcome, if any ends only because its next state does nothing more.
    absorbed: Array | None = None
    _memory: dict[Hashable, object] = field(default_factory=dict, repr=False)

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute something about this model only once."""
        if key not in self._memory:
            self._memory[key] = compute()
        return cast(Result, self._memory[key])

    def forget_if_large(self, key: Hashable) -> None:
        """Free the memory of something that was remembered, and is quick to compute again."""
        if self.mask.size > LARGE:
            self._memory.pop(key, None)

    def from_start(self, values: Array) -> Array:
        """Return the mean over start states, along the last axis."""
        states = np.flatnonzero(self.start)
        with np.errstate(invalid="ignore"):
            return (values.take(states, axis=-1) * self.start[states]).sum(axis=-1)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.mask.shape[0]

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self.mask.shape[1]

    @cached_property
    def rows(self) -> Rows:
        """What solvers read: where each pair's outcomes begin and end, next states and weights."""
        return self.offsets[:-1], self.offsets[1:], self.next_state, self.carry

    @cached_property
    def is_masked(self) -> bool:
        """Whether some state lacks some action."""
        return not self.mask.all()

    @cached_property
    def can_end(self) -> bool:
        """Whether some allowed action may end the episode."""
        return bool(((self.ending > 0) & self.mask.ravel()).any())

    @cached_property
    def terminal(self) -> Array:
        """The states in which nothing more happens, or which only an episode's end enters."""
        idle = (self.ending > 1 - 1e-12) & (self.expected_reward == 0)
        idle = (idle.reshape(self.mask.shape) | ~self.mask).all(axis=1)
        used = self.per_outcome(self.mask.ravel())
        ended_in, continued_in = np.zeros((2, self.n_states), bool)
        ended_in[self.next_state[used & self.terminated]] = True
        continued_in[self.next_state[used & ~self.terminated]] = True
        stays = self.next_state[self.offsets[:-1]].reshape(self.mask.shape)
        stays = ((stays == np.arange(self.n_states)[:, None]) | ~self.mask).all(axis=1)
        return (idle & stays) | (ended_in & ~continued_in & (self.start == 0))

    @cached_property
    def times(self) -> Array:
        """The mean duration of each state and action."""
        if self.duration is None:
            return np.ones(self.mask.shape)
        means = np.add.reduceat(self.probability * self.duration, self.offsets[:-1])
        return means.reshape(self.mask.shape)

    @cached_property
    def as_written(self) -> "Model":
        """The model in which a state that only returns to itself does not end the episode."""
        if self.absorbed is None:
            return self
        terminated = shared(self.terminated & ~self.absorbed)
        return replace(
            self,
            terminated=terminated,
            carry=shared(self.probability * ~terminated),
            ending=shared(np.add.reduceat(self.probability * terminated, self.offsets[:-1])),
            absorbed=None,
            _memory={},
        )

    def negated(self) -> "Model":
        """Return it with minus its rewards."""
        reward, expected = shared(0.0 - self.reward), shared(0.0 - self.expected_reward)
        return replace(self, reward=reward, expected_reward=expected, _memory={})

    def per_outcome(self, by_pair: Array) -> Array:
        """Repeat each pair's entry for each of its outcomes."""
        return np.repeat(by_pair, np.diff(self.offsets))


def build_model(
    shape: tuple[int, int],
    pair: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike,
    *,
    duration: ArrayLike | None = None,
    start: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    terminal: Array | None = None,
    final: Array | None = None,
    describe: Callable[[int, int], str] = lambda s, a: f"state {s}, action {a}",
) -> Model:
    """Check a list of outcomes, in any order, and make a model of it.

    `pair` is `s * A + a`. Entering a `terminal` state ends the episode, and its own outcomes
    are ignored. A state that only returns to itself with reward 0 is terminal too. So is a `final`
    state, unless it has a reward of its own: then the episode ends once that has been paid.
    """
    n_states, n_actions = shape
    pair = np.asarray(pair)
    check_size(n_states, n_actions, len(pair))
    columns = [
        pair,
        np.asarray(next_state),
        np.asarray(probability, float),
        np.asarray(reward, float),
        np.asarray(terminated, bool),
        *([] if duration is None else [np.asarray(duration, float)]),
    ]
    del next_state, probability, reward, terminated  # Each copy below then frees the one before.
    allowed = checked_mask(mask, shape)
    ends = np.zeros(n_states, bool) if terminal is None else terminal
    pays = np.zeros(n_states, bool)
    if final is not None and final.any():
        pays = _paying(columns, final, allowed, describe)
        columns[4] = columns[4] | pays[pair // n_actions]
        ends = ends | (final & ~pays)
    allowed[ends & ~allowed.any(axis=1)] = True
    for s in np.flatnonzero(~allowed.any(axis=1))[:1]:
        raise TdlabError(f"The mask leaves state {s} no action. Allow one, or mark it as terminal.")

    in_use = (allowed & ~ends[:, None]).ravel()
    columns = _kept(columns, in_use[pair] & (columns[2] != 0))
    _check_outcomes(columns, in_use, shape, describe)
    del pair
    columns = _with_idle_outcomes(columns, np.flatnonzero(~in_use), n_actions)
    pair, next_state, probability, reward, terminated, *timed = columns
    del columns

    counts = np.bincount(pair, minlength=len(in_use))
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.uint32)
    totals = np.add.reduceat(probability, offsets[:-1])
    if np.abs(totals - 1).max() > 1e-15:
        probability = probability / np.repeat(totals, counts)
    active = (next_state != pair // n_actions) | (reward != 0)
    declared = terminated | ends[next_state]
    ends = ends | ~np.logical_or.reduceat(active, offsets[:-1:n_actions])
    terminated = declared | ends[next_state]
    absorbed = terminated & ~declared
    next_state = shared(next_state, np.uint32)
    carry = shared(probability * ~terminated if terminated.any() else probability)
    return Model(
        shared(offsets),
        next_state,
        shared(probability),
        shared(reward),
        shared(terminated),
        shared(checked_start(start, ends | pays)),
        shared(allowed),
        expected_reward=_means(probability * reward, offsets),
        ending=shared(np.add.reduceat(probability * terminated, offsets[:-1])),
        carry=carry,
        duration=shared(timed[0]) if timed else None,
        absorbed=shared(absorbed) if absorbed.any() else None,
    )


def checked_mask(mask: ArrayLike | None, shape: tuple[int, int]) -> Array:
    if mask is None:
        return np.ones(shape, bool)
    allowed = np.array(mask, bool)
    if allowed.shape != shape:
        raise TdlabError(f"mask must have shape {shape}, not {allowed.shape}.")
    if (allowed != np.asarray(mask)).any():
        raise TdlabError("mask must hold only True or 1 for an allowed action, and False or 0.")
    return allowed


def _paying(
    columns: list[Array], final: Array, allowed: Array, describe: Callable[[int, int], str]
) -> Array:
    """Flag the final states with rewards of their own. Refuse those that may not be meant."""
    pair, next_state, probability, reward, terminated, *_ = columns
    state, possible = pair // allowed.shape[1], allowed.ravel()[pair] & (probability != 0)
    own = np.zeros(len(final))
    paid = possible & final[state] & (reward != 0)
    own[state[paid]] = reward[paid]
    moves, pays = possible & (next_state != state), own != 0
    # Rewards by state and action hold the mean of a reward on arrival.
    twice = np.isclose(reward, own[next_state], atol=0)
    twice |= np.isclose(reward, probability * own[next_state], atol=0)
    enters = moves & ~final[state] & pays[next_state]
    for wrong, problem in (
        (moves & pays[state] & ~terminated, "the state is terminal, but pays and leads on"),
        (enters & terminated, "the step ends before its terminal next state's own reward"),
        (enters & twice, "the reward for entering a terminal state is that state's own too"),
    ):
        for i in np.flatnonzero(wrong)[:1]:
            raise TdlabError(
                f"In {describe(*divmod(int(pair[i]), allowed.shape[1]))}, {problem}. Set the "
                "terminal state's own rewards to 0, and put any that count on the steps into it."
            )
    return pays


def _means(terms: Array, offsets: Array) -> Array:
    """A fair bet is worth exactly 0: at gamma = 1, its rounding error would add up for ever."""
    sums = np.add.reduceat(terms, offsets[:-1])
    sizes = np.add.reduceat(np.abs(terms, out=terms), offsets[:-1])
    return shared(np.where(np.abs(sums) <= 1e-15 * sizes, 0.0, sums))


def _kept(columns: list[Array], keep: Array) -> list[Array]:
    return columns if keep.all() else [column[keep] for column in columns]


def _check_outcomes(
    columns: list[Array], in_use: Array, shape: tuple[int, int], describe: Callable[..., str]
) -> None:
    pair, next_state, probability, reward, _, *timed = columns

    def refuse(wrong: Array, values: Array, problem: str) -> None:
        for i in np.flatnonzero(wrong)[:1]:
            place = describe(*divmod(int(pair[i]), shape[1]))
            raise TdlabError(f"In {place}, {problem.format(values[i])}.")

    refuse(~(probability >= 0), probability, "a probability is {}; it must be from 0 to 1")
    refuse(~np.isfinite(reward), reward, "a reward is {}; it must be a finite number")
    for times in timed:
        refuse(~np.isfinite(times) | (times < 0), times, BAD_DURATION + ", not {}")
    refuse((next_state < 0) | (next_state >= shape[0]), next_state, "there is no next state {}")
    totals = np.bincount(pair, probability, len(in_use))
    for wrong in np.flatnonzero(in_use & (np.abs(totals - 1) > SUM_TOLERANCE))[:1]:
        place = describe(*divmod(int(wrong), shape[1]))
        raise TdlabError(f"In {place}, the probabilities sum to {totals[wrong]:.7g}, not 1.")


def _with_idle_outcomes(columns: list[Array], unused: Array, n_actions: int) -> list[Array]:
    """Sort by pair, and let each unused pair stay where it is and end."""
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable")
        columns = [column[order] for column in columns]
    if not len(unused):
        return columns
    places = np.searchsorted(columns[0], unused)
    idle: tuple[ArrayLike, ...] = (unused, unused // n_actions, 1.0, 0.0, True, 1.0)
    return [np.insert(column, places, fill) for column, fill in zip(columns, idle, strict=False)]


def checked_start(start: ArrayLike | None, terminal: Array) -> Array:
    if start is None:
        weights = np.ones(len(terminal)) if terminal.all() else ~terminal * 1.0
        return weights / weights.sum()
    if isinstance(start, (int, np.integer)) and 0 <= start < len(terminal):
        return (np.arange(len(terminal)) == start) * 1.0
    weights = np.array(() if isinstance(start, dict) else start, float)
    if weights.shape != terminal.shape:
        raise TdlabError(
            f"start must be a state or a distribution over the {len(terminal)} states, "
            f"not an array of shape {weights.shape}."
        )
    if not (weights >= 0).all() or abs(weights.sum() - 1) > SUM_TOLERANCE:
        raise TdlabError(
            f"start must hold probabilities that sum to 1; these sum to {weights.sum():.7g}, "
            f"and the least is {weights.min():g}."
        )
    return weights / weights.sum()
