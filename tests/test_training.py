"""Budgets, stopping, seeds, grades and defaults."""

import _thread
import random
import threading

import numpy as np
import pytest
from helpers import METHODS, Scripted, delayed_rewards, plain, same_state
from numpy.testing import assert_allclose

import tdlab as td
from tdlab.core import curve, driver
from tdlab.errors import DivergenceError

CONTROL = [cls for cls in METHODS.values() if not cls._predicts]


def test_budgets():
    assert td.train("cliff", steps=1234).steps == 1234
    run = td.train("cliff", episodes=77, time_limit=3)
    assert (len(run.returns), run.lengths.max(), run.visits.sum()) == (77, 3, run.steps)
    assert td.train("cliff", episodes=5, steps=10**6).episodes == 5


@plain
def test_an_episode_with_no_limit_is_capped_and_counted():
    run = td.train(td.gridworld(3, 3), episodes=4)
    assert (list(run.lengths), run.cut_offs) == ([1000] * 4, 4)
    assert "no finite optimum" in run.grade().verdict


@pytest.mark.parametrize(
    ("rule", "episodes"), [(td.Streak(3, 1), 7), (td.MeanReturn(3, 2), 5), (td.Streak(4, 1), 20)]
)
@plain
def test_stopping(rule, episodes):
    class Returns(Scripted):
        def step(self, action):
            self.sent.append(action)
            return 0, [0, 1, 4, 0, 2, 1, 1][(len(self.sent) - 1) % 7], True, False, {}

    run = td.train(Returns(0, []), episodes=20, stop=rule)
    assert (run.episodes, run.stopped_early) == (episodes, episodes < 20)


def test_a_seed_fixes_the_result_whatever_the_chunks(monkeypatch):
    before = random.getstate(), np.random.get_state()[1].copy()  # noqa: NPY002
    first = td.train("Taxi-v4", steps=300_000)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 1e-4)
    assert same_state(first, td.train("Taxi-v4", steps=300_000, seed=first.seed))
    assert not same_state(first, td.train("Taxi-v4", steps=300_000))
    assert random.getstate() == before[0]
    assert (np.random.get_state()[1] == before[1]).all()  # noqa: NPY002


def test_long_curves_are_binned(monkeypatch):
    settings = {"env": "cliff", "steps": 400_000, "seed": 0}
    full = td.train(**settings)
    monkeypatch.setattr(curve, "MAX_POINTS", 2048)
    binned = td.train(**settings)
    width = binned.episodes_per_point
    assert width > 1
    assert_allclose(
        binned.returns, [full.returns[i : i + width].mean() for i in range(0, full.episodes, width)]
    )


def test_ctrl_c_keeps_what_was_learned():
    method = td.QLearning(alpha=0.1, epsilon=0.1)
    td.train("cliff", method, steps=1)
    threading.Timer(0.3, _thread.interrupt_main).start()
    run = td.train("cliff", method, steps=10**13, seed=0)
    assert run.interrupted
    assert same_state(run.resume(steps=10), td.train("cliff", method, steps=run.steps + 10, seed=0))


def test_divergence_stops_the_run_with_the_cause():
    env = td.MDP.from_arrays(np.ones((1, 1, 1)), [[1e308]], gamma=1)
    with pytest.raises(DivergenceError, match="at step 2") as caught:
        td.train(env, td.QLearning(alpha=1), steps=100)
    assert caught.value.run.q[0, 0] == 1e308


def test_random_starts_change_training_only():
    run = td.train("cliff", episodes=5000, starts="random", time_limit=1, seed=0)
    assert run.visits.any(axis=1).sum() == 37
    assert run.grade().best_value == -13


def test_taxi_with_no_settings():
    run = td.train("Taxi-v4", seed=0)
    grade = run.grade()
    assert (grade.value, grade.best_value, grade.score, grade.ends) == pytest.approx(
        (6.327464, 6.327464, 7.93, 1)
    )
    assert grade.verdict == "optimal"
    assert np.isinf(run.q[0, 1])


def test_a_looping_policy_and_unvisited_states_are_reported():
    grade = td.train("windy", steps=20, seed=0).grade()
    assert (grade.value, grade.ends, grade.loops) == (-np.inf, 0, True)
    assert grade.unvisited > 20


def test_right_values_with_a_policy_that_never_ends():
    env = td.make("FrozenLake-v1", is_slippery=False, gamma=1)
    run = td.train(env, td.QLearning(alpha=1, epsilon=1), steps=10**6, seed=0)
    assert run.v[0] == run.grade().best_value == 1
    assert run.grade().score == 0
    assert "gamma < 1" in run.grade().verdict


@pytest.mark.parametrize("cls", [cls for cls in METHODS.values() if cls._predicts])
def test_prediction_of_a_given_policy(cls):
    policy = np.random.default_rng(0).dirichlet(np.full(4, 5), 16)
    run, exact = (
        td.train("gridworld", cls(policy=policy), steps=3 * 10**6, seed=0),
        td.evaluate("gridworld", policy).v,
    )
    assert run.q is None
    assert run.grade().error == pytest.approx(np.abs(run.v - exact).max())
    assert (
        run.grade().error
        < 0.06 * np.abs(exact).max()
        < np.abs(exact - td.evaluate("gridworld", "random").v).max()
    )


@pytest.mark.parametrize("cls", CONTROL)
def test_defaults_learn_delayed_rewards_at_any_scale(cls):
    gaps, steps = [], 10**7 if cls is td.MonteCarlo else 10**6  # Whole returns are noisier.
    steps //= 30 if cls in (td.UCBVI, td.PosteriorSampling) else 1  # Their steps cost more.
    for seed in range(9):
        study = td.compare(
            delayed_rewards(seed, 1000.0 ** (seed % 3 - 1)), cls(), runs=2, steps=steps, seed=seed
        )
        row = study.summary().iloc[0]
        gaps.append((row.best_value - row.value) / (row.best_value - row.random_value))
    assert np.mean(gaps) < 0.03
