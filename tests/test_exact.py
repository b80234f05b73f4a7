"""Solvers against published values, brute force and plain linear algebra."""

import itertools

import naive
import numpy as np
import pytest
from helpers import random_arrays
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import tdlab as td
from tdlab.errors import NoFiniteAnswerError

SOLVERS = ["auto", "value-iteration", "policy-iteration"]
seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize(
    ("name", "options", "undiscounted", "discounted", "limited"),
    [
        ("FrozenLake-v1", {}, 0.823529, 0.542026, 0.744190),
        ("FrozenLake8x8-v1", {}, 1, 0.414640, 0.913220),
        ("CliffWalking-v1", {}, -13, -12.247898, -13),
        ("CliffWalkingSlippery-v1", {}, -64.709176, -46.352672, -64.709176),
        ("Taxi-v4", {}, 7.93, 6.327464, 7.93),
        ("Taxi-v4", {"mask": False}, 7.93, 6.327464, 7.93),
        ("Taxi-v4", {"is_rainy": True}, 3.954575, 2.247629, 3.954575),
    ],
)
def test_gymnasium_tables(name, options, undiscounted, discounted, limited, method):
    env = td.make(name, **options)
    for gamma, horizon, expected in (
        (1, None, undiscounted),
        (None, None, discounted),
        (1, env.time_limit, limited),
    ):
        best = td.solve(env, gamma=gamma, horizon=horizon, method=method)
        assert best.value == pytest.approx(expected, abs=1e-6)
        earned = td.evaluate(env, best.policy, gamma=gamma, horizon=horizon)
        assert earned.value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "score"), [("FrozenLake-v1", 0.740165), ("FrozenLake8x8-v1", 0.862955)]
)
def test_the_discounted_optimum_scores_less_within_the_limit(name, score):
    earned = td.evaluate(name, td.solve(name).policy, gamma=1, horizon=td.make(name).time_limit)
    assert earned.value == pytest.approx(score, abs=1e-6)


def test_blackjack():
    assert td.solve("Blackjack-v1", gamma=1).value == pytest.approx(-0.043113, abs=1e-6)


def test_gridworld_values():
    top_first = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
    assert_allclose(td.evaluate("gridworld", "random").v.reshape(4, 4)[::-1].ravel(), top_first)
    y, x = np.divmod(np.arange(16), 4)
    for method in SOLVERS:
        assert_allclose(td.solve("gridworld", method=method).v, -np.minimum(x + 3 - y, 3 - x + y))


@pytest.mark.parametrize("method", SOLVERS)
def test_a_tie_with_a_wall_is_not_chosen(method):
    env = td.make("FrozenLake-v1", is_slippery=False, gamma=1)
    best = td.solve(env, method=method)
    assert td.evaluate(env, best.policy).value == 1
    assert td.evaluate(env, best.q.argmax(axis=1)).value == 0


@given(
    seeds,
    st.sampled_from([0, 0.5, 0.95]),
    st.booleans(),
    st.sampled_from(SOLVERS),
    st.sampled_from([3, 8, 60]),
    st.sampled_from([1e-9, 1, 1e9]),
)
def test_discounted_answers_keep_their_guarantee(seed, gamma, ending, method, n_states, scale):
    P, R = random_arrays(seed, n_states, ending=ending)
    mask = np.random.default_rng(seed).random(P.shape[:2]) < 0.7
    mask[:, 1] = True
    env = td.MDP.from_arrays(P, scale * R, mask=mask, gamma=gamma)
    best, truth = (
        td.solve(env, method=method),
        scale * naive.value_iteration(P, R, gamma, mask, 700),
    )
    assert best.error <= 1e-6 * scale
    assert_allclose(best.v, truth, rtol=0, atol=best.error + 1e-11 * scale)
    assert_allclose(
        td.evaluate(env, best.policy).v, best.v, rtol=0, atol=best.error + 1e-11 * scale
    )
    assert_allclose(best.q.max(axis=1), truth, rtol=0, atol=best.error + 1e-11 * scale)
    assert (np.isinf(best.q) == ~mask).all()


def long_run(P, r, power=2**22):
    """A chain's total reward over very many steps. Staying put half the time ends periodicity."""
    n = len(r)
    lazy = np.block([[(np.eye(n) + P) / 2, r[:, None] / 2], [np.zeros((1, n)), np.ones((1, 1))]])
    return np.linalg.matrix_power(lazy, power)[:n, n]


def every_policy(P, R):
    states = np.arange(len(P))
    for policy in itertools.product(range(P.shape[1]), repeat=len(P)):
        yield P[states, policy], R[states, policy]


@settings(max_examples=300)
@given(seeds, st.sampled_from(SOLVERS))
def test_gamma_1_against_every_policy(seed, method):
    """With loops that pay, cost, or pay nothing, and states that can never end."""
    rng = np.random.default_rng(seed)
    P = np.zeros((5, 2, 5))
    for s, a in np.ndindex(4, 2):
        np.add.at(
            P[s, a],
            rng.integers(5, size=2) if rng.random() < 0.4 else rng.integers(5, size=1).repeat(2),
            0.5,
        )
    P[4, :, 4] = 1
    R = rng.choice([0, 0, -1, -1, 0.37], (5, 2)) * (np.arange(5) < 4)[:, None]
    truth = np.max([long_run(*chain) for chain in every_policy(P, R)], axis=0)
    env = td.MDP.from_arrays(P, R, np.eye(5)[0], gamma=1)
    if truth.max() > 1000 or truth[0] < -1000:
        with pytest.raises(NoFiniteAnswerError, match="gamma < 1"):
            td.solve(env, method=method)
    else:
        best = td.solve(env, method=method)
        assert_allclose(best.v, np.where(truth < -1000, -np.inf, truth), atol=1e-6)
        assert_allclose(td.evaluate(env, best.policy).v, best.v, atol=1e-9)


@given(seeds)
def test_average_reward_against_every_policy(seed):
    """Deterministic moves make periodic chains, and several that cannot reach each other."""
    rng = np.random.default_rng(seed)
    P = np.eye(4)[rng.integers(4, size=(4, 2))] if seed % 2 else random_arrays(seed, 4, 2, False)[0]
    R = rng.normal(size=(4, 2))
    truth = np.max([long_run(*chain, 2**30) / 2**29 for chain in every_policy(P, R)], axis=0)
    best = td.solve(td.MDP.from_arrays(P, R), average=True)
    assert best.value == pytest.approx(truth.mean(), abs=1e-4)


@given(seeds, st.integers(1, 12))
def test_horizons(seed, horizon):
    P, R = random_arrays(seed)
    env = td.MDP.from_arrays(P, R, gamma=1)
    best = td.solve(env, horizon=horizon)
    assert best.policy.shape == (horizon, 6)
    assert_allclose(best.v, naive.value_iteration(P, R, 1, sweeps=horizon), atol=1e-12)
    assert_allclose(td.evaluate(env, best, horizon=horizon).v, best.v, atol=1e-12)


@pytest.mark.parametrize("n_states", [7, 600])
def test_a_stochastic_policy_against_a_dense_solve(n_states):
    P, R = random_arrays(4, n_states)
    policy = np.random.default_rng(0).dirichlet(np.ones(3), n_states)
    chain, reward = np.einsum("sa,sat->st", policy, P), (policy * (P * R).sum(axis=2)).sum(axis=1)
    v = td.evaluate(td.MDP.from_arrays(P, R), policy).v
    assert_allclose(v, np.linalg.solve(np.eye(n_states) - 0.99 * chain, reward), atol=1e-9)


def test_a_large_slow_chain_at_gamma_1():
    """Gambler's ruin: the chance of each end is known, and one end here is an endless loop."""

    def stuck(s, _):
        return [(1, -1 - s, 0)] if s <= 0 else [(0.5, s - 1, 0), (0.5, s + 1, s == 1999, s == 1999)]

    result = td.evaluate(td.MDP.from_outcomes(stuck, start=500, actions=[0], gamma=1), "random")
    assert (result.value, result.ends) == pytest.approx((0.25, 0.25), abs=1e-7)


@pytest.mark.parametrize("gamma", [0.9, 0.999, 1])
def test_the_solvers_agree_on_a_slippery_maze(gamma):
    walls = [(x, y) for x in (10, 20) for y in range(25) if (y > 1 if x == 10 else y < 23)]
    env = td.gridworld(30, 25, goals=[(29, 0)], start=(0, 24), walls=walls, slip=0.2, gamma=gamma)
    first, *others = (td.solve(env, method=method).v for method in SOLVERS)
    for v in others:
        assert_allclose(v, first, atol=1e-6)


def test_alike_rows_are_shared_and_others_are_not():
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(40), 25)[rng.integers(25, size=(40, 6))]
    R = rng.random((40, 6, 1)) * np.ones(40) / 10
    env = td.MDP.from_arrays(sparse.csr_array(P.reshape(-1, 40)), R[:, :, 0], gamma=0.95)
    assert 25 <= len(set(env.model.rows[0])) < 60
    assert_allclose(td.solve(env).v, naive.value_iteration(P, R, 0.95), atol=1e-7)


@pytest.mark.parametrize(
    ("gamma", "expected"), [(1, 5), (0.99999, 0.0005 / (1 - 0.99999 * 0.9999))]
)
def test_a_huge_penalty_elsewhere_hides_no_gain(gamma, expected):
    P = np.zeros((3, 2, 3))
    P[0], P[1:, :, 2] = [[0, 0, 1], [0.9999, 0, 0.0001]], 1
    env = td.MDP.from_arrays(P, [[1, 0.0005], [-1e9, -1e9], [0, 0]], 0, gamma=gamma)
    assert td.solve(env).value == pytest.approx(expected)


@pytest.mark.parametrize(("p", "win", "loss"), [(0.1, 9, -1), (0.7, 3, -7), (0.3, 7, -3)])
def test_a_fair_bet_is_worth_nothing_whatever_the_rounding(p, win, loss):
    env = td.MDP.from_outcomes(
        lambda s, a: [(p, 0, win), (1 - p, 0, loss)], start=0, actions=1, gamma=1
    )
    assert td.solve(env).value == 0


def test_a_looping_policy_is_valued_and_not_an_error():
    result = td.evaluate("cliff", np.zeros(48, int))
    assert (result.value, result.ends) == (-np.inf, 0)


@pytest.mark.parametrize(
    ("env", "policy", "words"),
    [
        ("cliff", [0, 1], "shape"),
        ("cliff", np.full(48, 4), "state 0 is 4"),
        ("cliff", np.full((48, 4), 0.3), "not a distribution"),
        ("Taxi-v4", np.full(500, 4), "does not offer"),
        ("cliff", {0: 0}, "no action for state 12"),
    ],
)
def test_bad_policies_are_named(env, policy, words):
    with pytest.raises(td.TdlabError, match=words):
        td.evaluate(env, policy)
