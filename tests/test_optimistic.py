"""UCBVI, posterior sampling and optimistic Q-learning, against naive versions."""

import numpy as np
import pytest
from helpers import random_arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tdlab as td
from tdlab.core.random import Random
from tdlab.methods.optimistic import gamma_variate
from tdlab.training.plan import plan_run

FAMILY = [td.OptimisticQLearning, td.UCBVI, td.PosteriorSampling]
GAMMA, HORIZON = 0.5, 2
# Both actions of both states are tried; the last step ends. The rewards' range is 4.
STEPS = [(0, 0, -1, 1), (1, 0, 3, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 1, 1), (1, 1, 2, None)]


def fed(method, steps=STEPS):
    """Return the rule after it has seen the steps."""
    env = td.MDP.from_arrays(np.full((2, 2, 2), 0.5), np.ones((2, 2)), gamma=GAMMA)
    learner = plan_run(env, method, steps=1).loop(0).actor
    for s, a, r, s2 in steps:
        learner.observe(s, a, float(r), s2 or 0, s2 is None)
    return learner.rule


def test_optimistic_q_learning():
    q, hope, n = np.full((2, 2), -1.0 * HORIZON), np.full((2, 2), 1e300), np.zeros((2, 2))
    for t, (s, a, r, s2) in enumerate(STEPS, 1):
        n[s, a] += 1
        seen, confidence = [step[2] for step in STEPS[:t]], 3 * np.sqrt(np.log(1 + t))
        alpha, bonus = (HORIZON + 1) / (HORIZON + n[s, a]), confidence / np.sqrt(n[s, a])
        if s2 is None:
            plain, hoped = r, r / 4 + bonus * HORIZON
        else:
            future = min(hope[s2].max(), (1 + confidence) * HORIZON)
            plain = r + GAMMA * q[s2].max()
            hoped = (r - max(seen)) / (np.ptp(seen) or 1) + bonus + GAMMA * future
        q[s, a] += alpha * (plain - q[s, a])
        hope[s, a] = (1 - alpha) * hope[s, a] + alpha * hoped
    rule = fed(td.OptimisticQLearning())
    assert_allclose(rule.q.table(), q)
    assert_allclose(rule.hope.table(), hope)


def counted_values(scale, confidence):
    q = np.zeros((2, 2))
    for _ in range(100):
        for pair in np.ndindex(2, 2):
            own = [step[2:] for step in STEPS if step[:2] == pair]
            bonus = confidence / np.sqrt(len(own))
            after = [GAMMA * (bonus * HORIZON if s2 is None else q[s2].max()) for _, s2 in own]
            q[pair] = np.mean([r for r, _ in own]) / scale + bonus + np.mean(after)
    return q


def test_ucbvi_solves_the_counted_model_with_and_without_the_bonus():
    rule = fed(td.UCBVI(bonus=0.7, planning=400))
    assert_allclose(rule.q.table(), counted_values(1, 0))
    assert_allclose(rule.hope.table(), counted_values(4, 0.7 * np.sqrt(np.log(7))))


def test_posterior_sampling_draws_from_the_posterior():
    rule, rng = fed(td.PosteriorSampling(planning=400)), np.random.default_rng(0)
    assert_allclose(rule.q.table(), counted_values(1, 0))
    assert rule._hope_for(0, 0) == rule._hope_for(0, 0), "one model lasts an episode"
    drawn = []
    for _ in range(2000):
        rule._draw_model()
        drawn.append(rule._hope_for(0, 0))
    ceiling = (1 + np.sqrt(np.log(7))) * HORIZON
    future = GAMMA * np.minimum(rule.hope.table().max(axis=1), ceiling)
    p = rng.dirichlet([1, 1, 2], 2000)  # An unseen outcome, state 0 once, and state 1 twice.
    noise = rng.normal(0, 3**-0.5, 2000)
    naive = p @ [ceiling, 1 / 4 + future[0], future[1]] + (1 - p[:, 0]) * noise
    assert stats.ks_2samp(drawn, naive).pvalue > 0.001


@pytest.mark.parametrize("shape", [1, 40])
def test_gamma_variates(shape):
    rng = Random(0, 0)
    drawn = [gamma_variate(shape, rng) for _ in range(3000)]
    assert stats.kstest(drawn, stats.gamma(shape).cdf).pvalue > 0.001


@pytest.mark.parametrize("cls", FAMILY)
def test_no_reward_range_is_needed(cls):
    P, R = random_arrays(2, ending=False)
    plain, moved = (
        td.train(td.MDP.from_arrays(P, rewards), cls(), steps=200, seed=0, compiled=False)
        for rewards in (R.round(), 1024 * (R.round() - 1000))
    )
    assert_array_equal(plain.visits, moved.visits)
    assert_allclose(plain.q, moved.q / 1024 + 1000 / (1 - 0.99), atol=1e-6)


@pytest.mark.parametrize("cls", FAMILY)
def test_hidden_rewards_are_found(cls):
    for env in td.make("riverswim"), td.make("deepsea", size=10):
        runs = [td.train(env, cls(), steps=30_000, seed=seed) for seed in range(10)]
        assert min(td.evaluate(env, run).value for run in runs) > 0.99 * td.solve(env).value
