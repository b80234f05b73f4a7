"""The paths that only larger models take, against dense linear algebra."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import tdlab as td
from tdlab.mdp import chains

STATES = 300
KINDS = ["random", "periodic", "clusters", "separate", "walk", "chain"]


def arrays(kind, seed, n):
    """Return P[s, a, s2] and R[s, a]. Odd seeds number the states at random."""
    rng = np.random.default_rng(seed)
    s, anywhere = np.arange(n)[:, None, None], rng.integers(n, size=(n, 2, 3))
    chance, R = rng.dirichlet([2, 2, 2], (n, 2)), rng.normal(size=(n, 2))
    nearby = s // 100 * 100 + anywhere % 100
    after = {
        "random": anywhere,
        "periodic": anywhere // 3 * 3 + (s + 1) % 3,
        "clusters": np.where([0, 0, 1], anywhere, nearby),
        "separate": np.where(s < 20, anywhere, nearby),
        "walk": (s + rng.choice([1, 17], (n, 2, 1)) * [-1, 0, 1]) % n,
        "chain": np.clip(s + np.array([[0, 0, 0], [1, 1, -1]]), 0, n - 1),
    }[kind]
    if kind == "clusters":
        chance[:] = [0.5, 0.5 - 1e-4, 1e-4]
    if kind == "chain":
        chance[:], R = [0.5, 0.4, 0.1], rng.random((n, 2)) * [0.1, 0]
        R[-1] = 1
    P = np.zeros((n, 2, n))
    np.add.at(P, (s, np.arange(2)[:, None], after), chance)
    order = rng.permutation(n) if seed % 2 else np.arange(n)
    return P[order][:, :, order], R[order]


def check_optimal(best, P, R):
    """P holds each step's discount. Evaluate the policy densely, and try to improve on it."""
    states = np.arange(len(P))
    v = np.linalg.solve(np.eye(len(P)) - P[states, best.policy], R[states, best.policy])
    slack = best.error + 1e-8 * np.abs(v).max()
    assert_allclose(best.v, v, rtol=0, atol=slack)
    assert ((R + P @ v).max(axis=1) - v).max() <= best.error + 1e-10 * np.abs(v).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_discounts_up_to_1(kind, seed):
    P, R = arrays(kind, seed, n := STATES)
    for gamma in (0.9, 0.999, 1 - 1e-6):
        check_optimal(td.solve(td.MDP.from_arrays(P, R, gamma=gamma)), gamma * P, R)
    ends = np.arange(0, n, 7 if kind == "separate" else n)
    P[ends], R = np.eye(n)[ends, None], -np.abs(R) - 0.01
    R[ends] = 0
    env = td.MDP.from_arrays(P, R)
    P[:, :, ends] = 0
    for gamma in (0.9, 0.99999) if kind == "chain" else (0.9, 0.99999, 1):
        check_optimal(td.solve(env, gamma=gamma), gamma * P, R)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_durations_and_averages(kind, seed):
    P, R = arrays(kind, seed, n := STATES)
    T, states = np.random.default_rng(seed).uniform(0.5, 2, R.shape), np.arange(n)

    def outcomes(s, a):
        return [(P[s, a, t], int(t), R[s, a], False, T[s, a]) for t in P[s, a].nonzero()[0]]

    env = td.MDP.from_outcomes(outcomes, start=range(n), actions=2)
    check_optimal(td.solve(env, gamma=0.9999), 0.9999 ** T[:, :, None] * P, R)
    best = td.solve(env, average=True)
    # Schweitzer's transformation: an aperiodic chain whose reward a step is this one's a unit.
    share = 0.25 / T[states, best.policy, None]
    limit = share * P[states, best.policy] + (1 - share) * np.eye(n)
    for _ in range(45):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    rate = limit @ (R / T)[states, best.policy]
    assert best.value == pytest.approx(rate.mean(), abs=1e-8)
    noise, gain = 1e-9 * max(1, np.abs(best.v).max()), P @ rate - rate[:, None]
    assert gain.max() <= noise
    net = R - rate[:, None] * T + P @ best.v - best.v[:, None]
    assert net[gain > -1e-13].max() <= noise


@pytest.mark.parametrize("options", [{"average": True}, {"gamma": 0.99999}])
def test_a_long_chain_takes_few_evaluations(options, monkeypatch):
    n, calls, values = 3000, [], chains.Chain.values
    monkeypatch.setattr(chains.Chain, "values", lambda *a, **k: calls.append(1) or values(*a, **k))
    after = np.minimum(np.arange(2 * n) // 2 + np.arange(2 * n) % 2, n - 1)
    P, R = sparse.eye_array(n, format="csr")[after], np.tile([0.1, 0], (n, 1))
    R[-1] = 1
    assert td.solve(td.MDP.from_arrays(P, R), **options).policy[:-1].all()
    assert len(calls) < 100


@pytest.mark.parametrize("seed", range(6))
def test_the_quick_reading_of_arrays_gives_the_same_model(seed):
    """Rows are long, short, repeated, empty or a little off 1, and some states are absorbing."""
    rng, n = np.random.default_rng(seed), 40
    rows = rng.random((30, n)) * (rng.random((30, n)) < rng.random((30, 1))) + np.eye(30, n)
    P = (rows / rows.sum(axis=1, keepdims=True))[rng.integers(30, size=(n, 3))]
    R = rng.normal(size=(n, 3))
    P[:2], R[:2] = np.eye(n)[:2, None], 0
    P[rng.random(n) < 0.2, 1], R[rng.random(n) < 0.2, 2] = 0, np.inf if seed % 2 else -np.inf
    P = P.astype(np.float32 if seed % 3 else float).reshape(-1, n)
    slow = td.MDP.from_arrays(sparse.coo_array(P), R, minimise=bool(seed % 2))
    for given in (P.copy(), sparse.csr_array(P)):
        quick = td.MDP.from_arrays(given, R, minimise=bool(seed % 2))
        given *= 0
        assert_allclose(td.solve(quick).q, td.solve(slow).q, atol=1e-6)
        model = pickle.loads(pickle.dumps(quick.model))
        for name in ("offsets", "next_state", "probability", "reward", "terminated", "absorbed"):
            assert_array_equal(getattr(model, name), getattr(slow.model, name))
        for name in ("start", "mask", "ending", "expected_reward"):
            assert_allclose(getattr(model, name), getattr(slow.model, name), atol=1e-14)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("row", "reward", "mask", "words"),
    [
        ([1.5, -0.5], 0, None, "a probability is -0.5"),
        ([np.nan, 1], 0, None, "a probability is nan"),
        ([np.inf, 0], 0, None, "sum to inf"),
        ([0.5, 0.4], 0, None, "sum to 0.9"),
        ([0, 1], np.nan, None, "a reward is nan"),
        ([0, 1], -np.inf, [[1], [1]], "a reward is -inf"),
        ([0, 0], 0, [[1], [1]], "sum to 0"),
        ([0, 0], 0, None, "no action"),
    ],
)
def test_bad_arrays_are_named(form, row, reward, mask, words):
    with pytest.raises(td.TdlabError, match=words):
        td.MDP.from_arrays(form(np.array([[1.0, 0], row])), np.array([[1], [reward]]), mask=mask)


def _steps(n, *moves):
    """Return a matrix of (step, probability) moves along a line of n states."""
    i = np.arange(n)
    return sum(
        sparse.csr_array((np.full(n, p), (i, np.clip(i + step, 0, n - 1))), shape=(n, n))
        for step, p in moves
    )


def test_huge_costs_in_rare_states_hide_no_gain_on_average():
    n = np.arange(10_000)
    P = [_steps(len(n), (1, 0.4), (-1, rate), (0, 0.6 - rate)) for rate in (0.35, 0.55)]
    costs = 0.1 * n[:, None] ** 2 + np.array([0, 5.0])

    def cost(threshold):
        is_fast = 1 * (n >= threshold)
        weights = np.append(1, np.cumprod(0.4 / np.where(is_fast, 0.55, 0.35)[1:]))
        return weights @ costs[n, is_fast] / weights.sum()

    best = td.solve(td.MDP.from_arrays(P, costs, minimise=True), average=True)
    assert best.value == pytest.approx(min(map(cost, range(20))), rel=1e-9)


@pytest.mark.parametrize("penalty", [1e6, 1e9, 1e12])
def test_a_penalty_that_is_never_paid_hides_no_gain_on_average(penalty):
    P = np.zeros((3, 3, 3))
    P[0], P[1:, :, 0] = np.eye(3), 1
    R = np.array([[1, 0, 0], [2.1] * 3, [-penalty] * 3])
    assert td.solve(td.MDP.from_arrays(P, R), average=True).value == pytest.approx(1.05)


@pytest.mark.parametrize(("forward", "is_exact"), [(0.6, True), (0.25, False)])
def test_a_value_that_leaves_out_late_steps_is_not_called_exact(forward, is_exact):
    P, R = _steps(300, (1, forward), (-1, 1 - forward)), -1.0 * (np.arange(300) < 299)
    found = td.evaluate(td.MDP.from_arrays(P, R, 0, terminal=[299], gamma=1), "random")
    assert found.exact == is_exact == str(found).endswith(", exact")


def test_a_deep_game_is_solved():
    def take(state, count):
        stones, mover = state
        wins = count >= stones
        return [(1.0, (stones - count, 1 - mover), wins * (1 - 2 * mover), wins)]

    for stones, value in (3000, -1), (3001, 1):
        nim = td.MDP.from_outcomes(
            take, start=[(stones, 0)], actions=[1, 2], player=lambda state: state[1], gamma=1
        )
        assert td.solve(nim).value == value


def test_odd_arrays_are_read_or_refused():
    P, R = _steps(3, (1, 1.0)), np.array([1.0, 1.0, 0.0])
    assert td.solve(td.MDP.from_arrays(P.todok(), R, 0, gamma=1)).value == 2
    for wrong in R + 1j, np.ma.masked_equal(R, 0):
        with pytest.raises(td.TdlabError, match="real numbers"):
            td.MDP.from_arrays(P, wrong)
