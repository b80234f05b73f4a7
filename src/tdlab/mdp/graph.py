"""Questions about where a model can lead, which need no arithmetic."""

import numpy as np

from tdlab.jit.compiler import kernel
from tdlab.jit.parts import shared
from tdlab.mdp.model import Model, Rows
from tdlab.util.types import Array


class Graph:
    """For each state, the pairs that can enter it without ending the episode."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.starts = np.zeros(model.n_states + 2, np.uint32)
        first, last, _, _ = model.rows
        self.pairs = np.empty((last - first).sum(), np.uint32)
        _reverse(model.rows, self.starts, self.pairs)

    def toward_ends(self, usable: Array, also: Array, ends: bool = True) -> tuple[Array, Array]:
        """Search backward from the states flagged in `also` and, if `ends`, the pairs that can end.

        Return the states found, nearest first, and for each the usable action that is likeliest
        to lead nearer (-1 for the others).
        """
        model = self.model
        order, action = np.empty(model.n_states, np.int64), np.full(model.n_states, -1)
        distance = np.full(model.n_states, model.n_states, np.int32)
        ending = model.ending if ends else shared(np.zeros(model.mask.size))
        backward = self.starts, self.pairs
        found = _search(
            *backward, model.rows, ending, shared(usable), also, order, action, distance
        )
        return order[:found], action

    def closed_within(self, usable: Array) -> Array:
        """Return those usable pairs with which one can stay for ever among usable pairs."""
        usable = usable.copy()
        left = usable.reshape(self.model.mask.shape).sum(axis=1)
        _prune(self.starts, self.pairs, usable, left, np.empty_like(left))
        return usable


def reachable(rows: Rows, start: Array) -> Array:
    """Flag the states that can be entered without the episode ending, or be started in."""
    seen = start > 0
    _spread(rows, seen, np.empty(len(seen), np.int64))
    return seen


@kernel
def _reverse(rows: Rows, starts: Array, pairs: Array) -> None:
    """A counting sort of the outcomes by next state."""
    first, last, next_state, carry = rows
    for pair in range(len(first)):
        for i in range(first[pair], last[pair]):
            starts[next_state[i] + 2] += carry[i] > 0
    for s in range(2, len(starts)):
        starts[s] += starts[s - 1]
    for pair in range(len(first)):
        for i in range(first[pair], last[pair]):
            if carry[i] > 0:
                pairs[starts[next_state[i] + 1]] = pair
                starts[next_state[i] + 1] += 1


@kernel
def _search(
    starts: Array,
    pairs: Array,
    rows: Rows,
    ending: Array,
    usable: Array,
    also: Array,
    order: Array,
    action: Array,
    distance: Array,
) -> int:
    (first, last, next_state, carry), n_states = rows, len(order)
    n_actions, found = np.uint32(len(usable) // n_states), 0
    for pair in range(len(usable)):
        if ending[pair] > 0 or len(also):
            s = int(pair // n_actions)
            if distance[s] and ((usable[pair] and ending[pair] > 0) or (len(also) and also[s])):
                distance[s], order[found] = 0, s
                found += 1
    done = 0
    while done < found:
        s = order[done]
        done += 1
        for i in range(starts[s], starts[s + 1]):
            before = pairs[i] // n_actions
            if distance[before] == n_states and usable[pairs[i]]:
                distance[before], order[found] = distance[s] + 1, before
                found += 1
    for s in range(n_states):
        best = 0.0
        for pair in range(s * n_actions, (s + 1) * n_actions):
            nearer = ending[pair]
            for i in range(first[pair], last[pair]):
                nearer += carry[i] * (distance[next_state[i]] < distance[s])
            if usable[pair] and nearer > best:
                best, action[s] = nearer, pair - s * n_actions
    return found


@kernel
def _prune(starts: Array, pairs: Array, usable: Array, left: Array, stack: Array) -> None:
    n_actions, size = len(usable) // len(left), 0
    for s in range(len(left)):
        stack[size] = s
        size += left[s] == 0
    while size:
        size -= 1
        s = stack[size]
        for i in range(starts[s], starts[s + 1]):
            if usable[pairs[i]]:
                usable[pairs[i]] = False
                before = pairs[i] // n_actions
                left[before] -= 1
                if left[before] == 0:
                    stack[size] = before
                    size += 1


@kernel
def _spread(rows: Rows, seen: Array, stack: Array) -> None:
    first, last, next_state, carry = rows
    n_actions, size = len(first) // len(seen), 0
    for s in range(len(seen)):
        stack[size] = s
        size += seen[s]
    while size:
        size -= 1
        s = stack[size]
        for pair in range(s * n_actions, (s + 1) * n_actions):
            for i in range(first[pair], last[pair]):
                if carry[i] > 0 and not seen[next_state[i]]:
                    seen[next_state[i]] = True
                    stack[size] = next_state[i]
                    size += 1
