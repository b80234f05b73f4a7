"""The problems that the benchmarks solve, as a sparse P with row s * A + a, R[s, a] and a mask."""

import numpy as np
from scipy import sparse, stats


def slippery_grid(width=400, height=250):
    """Moves go ahead with 0.8 and to each side with 0.1. Each costs 1 until the far corner."""
    n_states = width * height
    y, x = np.divmod(np.arange(n_states), width)
    compass = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    lands = [
        np.clip(x + dx, 0, width - 1) + width * np.clip(y + dy, 0, height - 1) for dx, dy in compass
    ]
    after = np.array([[lands[(a + turn) % 4] for turn in (0, 1, 3)] for a in range(4)]).transpose(
        2, 0, 1
    )
    after[-1] = n_states - 1
    rewards = np.full((n_states, 4), -1.0)
    rewards[-1] = 0
    return _sparse(after, np.broadcast_to([0.8, 0.1, 0.1], after.shape)), rewards, _all(rewards)


def random_sparse(n_states=50_000, n_actions=8, outcomes=5, seed=0):
    """Successors, probabilities and rewards are all drawn at random."""
    rng = np.random.default_rng(seed)
    after = rng.integers(n_states, size=(n_states, n_actions, outcomes))
    rewards = rng.random((n_states, n_actions))
    return _sparse(after, rng.dirichlet(np.ones(outcomes), rewards.shape)), rewards, _all(rewards)


def stock_control(capacity=300, mean_demand=40):
    """Order up to the capacity, then meet a geometric demand: any lower stock can follow."""
    levels = np.arange(capacity + 1)
    demand = stats.geom(1 / (1 + mean_demand), loc=-1)
    left = demand.pmf(levels[:, None] - levels)
    left[:, 0] = demand.sf(levels - 1)
    stocked = levels[:, None] + levels
    mask = stocked <= capacity
    stocked = np.minimum(stocked, capacity)
    unsold = left @ levels
    rewards = (5 * (levels - unsold) - 0.2 * unsold)[stocked] - 2 * levels - 50 * (levels > 0)
    return sparse.csr_array(left)[stocked.ravel()], rewards / 100, mask


def random_dense(n_states=1000, n_actions=10, seed=0):
    """Every state can follow every pair. P is a dense array."""
    rng = np.random.default_rng(seed)
    rewards = rng.random((n_states, n_actions))
    return rng.dirichlet(np.ones(n_states), rewards.size), rewards, _all(rewards)


def stay_or_move_on(n_states):
    """Staying pays a little, and moving on nothing. Only the last state pays well."""
    states = np.arange(n_states)
    after = np.column_stack([states, np.minimum(states + 1, n_states - 1)])[:, :, None]
    rewards = np.tile([0.1, 0.0], (n_states, 1))
    rewards[-1] = 1
    return _sparse(after, np.ones(after.shape)), rewards, _all(rewards)


def lost_sales_model(lead_time=4, largest_order=10, shelf=22):
    """Zipkin's (2008) problem, as in tasks.py. A state is the stock and the orders on their way."""
    shape = (shelf + 1, *[largest_order + 1] * lead_time)
    stock, arriving, *later = (each.reshape(-1, 1) for each in np.indices(shape))
    sold, demand = np.arange(shelf + 1), stats.poisson(5)
    chance = np.where(sold < stock, demand.pmf(sold), (sold == stock) * demand.sf(sold - 1))
    left = np.maximum(stock - sold, 0)
    after = np.ravel_multi_index((np.minimum(left + arriving, shelf), *later), shape[:-1])
    costs = (chance * (left - 4 * sold)).sum(axis=1).reshape(-1, shape[-1]) + 4 * demand.mean()
    P = _sparse(after.reshape(*costs.shape, -1), chance)
    P.eliminate_zeros()
    return P, -costs, _all(costs)


def delayed_rewards(seed, n_states=40, n_actions=4, scale=1.0):
    """Two successors a pair, and a reward in only one state in twenty."""
    rng = np.random.default_rng(seed)
    after = rng.integers(n_states, size=(n_states, n_actions, 2))
    rewards = np.zeros((n_states, n_actions))
    rewards[rng.choice(n_states, max(1, n_states // 20), replace=False)] = scale
    return _sparse(after, rng.dirichlet([1, 1], rewards.shape)), rewards, _all(rewards)


def _sparse(after, probability):
    n_states, n_actions, outcomes = after.shape
    rows = np.arange(n_states * n_actions).repeat(outcomes)
    shape = (n_states * n_actions, n_states)
    return sparse.csr_array((probability.ravel(), (rows, after.ravel())), shape)


def _all(rewards):
    return np.ones(rewards.shape, bool)
