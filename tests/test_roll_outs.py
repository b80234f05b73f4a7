"""A grade by roll-outs spends steps in proportion, and its interval still covers the truth."""

import itertools

import numpy as np
import pytest
from scipy.stats import poisson

import tdlab as td


def trained(step, steps, **options):
    """Return a run on a live simulator, and a list that gains an item with each later step."""
    calls = []

    def counted(s, a, rng):
        calls.append(s)
        return step(s, rng)

    env = td.simulator(counted, start=0, actions=[0], compiled=False, **options)
    run = td.train(env, "q-learning", steps=steps, seed=0, compiled=False)
    calls.clear()
    return run, calls


def ring(s, rng):
    return (s + int(rng.integers(2))) % 21, float(s == 20), False


def test_an_endless_simulator_is_graded_in_the_steps_that_it_trained():
    run, calls = trained(ring, 20_000)
    grade = run.grade()
    assert len(calls) <= 20_000
    assert (grade.episodes, grade.given_up) == (20, 917)  # 0.99 ** 917 is 1e-4.
    assert "the score is partial: it counts 917 steps" in grade.verdict
    moves = (np.eye(21) + np.roll(np.eye(21), 1, axis=1)) / 2
    truth = np.linalg.solve(np.eye(21) - 0.99 * moves, np.eye(21)[20])[0]
    assert grade.interval[0] < truth < grade.interval[1]


def test_a_given_number_of_episodes_is_played():
    run, calls = trained(ring, 10, time_limit=300, gamma=0.5)
    assert (run.grade(episodes=37).episodes, len(calls)) == (37, 37 * 300)


def test_a_score_is_whole_if_the_steps_allow():
    short, long = (
        trained(lambda s, rng: (0, 1.0, False), steps, time_limit=200, gamma=0.5)[0].grade()
        for steps in (10, 5000)
    )
    assert (short.score, short.given_up, "partial" in short.verdict) == (14, 14, True)
    assert (long.score, long.given_up, "partial" in long.verdict) == (200, None, False)


@pytest.mark.parametrize(("noise", "fewest", "most"), [(0.01, 20, 300), (0.2, 1000, 4000)])
def test_it_stops_when_the_interval_is_tight(noise, fewest, most):
    grade = trained(lambda s, rng: (0, rng.normal(1, noise), True), 10_000)[0].grade()
    assert fewest <= grade.episodes <= most
    assert grade.interval[1] - grade.interval[0] < 0.03


def test_a_rare_loss_is_not_missed_by_stopping_early():
    run, _ = trained(lambda s, rng: (0, rng.normal(1, 0.02) * (rng.random() > 0.02), True), 2000)
    intervals = [run.grade(seed=seed).interval for seed in range(100)]
    assert sum(low < 0.98 < high for low, high in intervals) >= 90


def lost_sales(state, order, rng):
    """Zipkin's (2008) inventory at lead time 2: the stock on hand, and the order on its way."""
    stock, coming = state
    left = stock - rng.poisson(5.0)
    return (max(left, 0) + coming, order), -max(left, 0) - 4 * max(-left, 0), False


def test_the_average_cost_of_lost_sales_is_covered():
    env = td.simulator(
        lost_sales, start=(0, 0), actions=range(8), allowed=lambda s, a: sum(s) + a <= 20
    )
    run = td.train(env, td.DifferentialQLearning(), steps=2_000_000, seed=0)
    states = [s for s in itertools.product(range(21), range(8)) if sum(s) <= 20]
    moves, rewards = np.zeros((len(states), len(states))), np.zeros(len(states))
    for i, (stock, coming) in enumerate(states):
        order = run.act((stock, coming))
        for demand, p in enumerate(poisson.pmf(range(40), 5)):
            moves[i, states.index((max(stock - demand, 0) + coming, order))] += p
            rewards[i] -= p * (max(stock - demand, 0) + 4 * max(demand - stock, 0))
    truth = np.linalg.matrix_power(moves, 4096)[0] @ rewards
    assert -4.7 < truth < -4.39  # The optimum is -4.40.
    intervals = [run.grade(seed=seed).interval for seed in range(20)]
    assert sum(low < truth < high for low, high in intervals) >= 17
    low, high = run.grade(episodes=2000).interval
    assert low < truth < high < low + 0.02
