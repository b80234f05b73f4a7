"""Stores, exploration, schedules and random draws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import tdlab as td
from tdlab.core.random import Random
from tdlab.jit.parts import shared
from tdlab.methods.learner import Learner
from tdlab.methods.support.notation import format_setting, parse_setting
from tdlab.methods.support.schedules import Budget
from tdlab.values.task import Task


def agent_with(q, mask=None, **settings):
    task = Task(1, len(q), 1.0, 10, None if mask is None else shared([mask], bool))
    return Learner(td.ExpectedSarsa(alpha=0, initial=[q], **settings), task, Budget(), 0).rule


def bandit(n_actions, mask=None):
    P = np.zeros((2, n_actions, 2))
    P[:, :, 1] = 1
    return td.MDP.from_arrays(P, np.zeros((2, n_actions)), mask=mask and [mask, mask])


CASES = [
    ([1, 1, 0, 0], None, {"epsilon": 0.1}, [0.475, 0.475, 0.025, 0.025]),
    ([2, 1, 1], [0, 1, 1], {"epsilon": 0.1}, [0, 0.5, 0.5]),
    ([1000, 1001], None, {"temperature": 1}, [0.268941, 0.731059]),
    ([0, 9, 0], [1, 0, 1], {"temperature": 1}, [0.5, 0, 0.5]),
    (
        [3, 0, 3, 9, *[0] * 7],
        [1, 1, 1, 0, *[1] * 7],
        {"epsilon": 0.5},
        [0.3, 0.05, 0.3, 0, *[0.05] * 7],
    ),
]


@pytest.mark.parametrize(("q", "mask", "settings", "expected"), CASES)
def test_behaviour_and_its_stated_probabilities_agree(q, mask, settings, expected):
    agent, expected = agent_with(q, mask, **settings), np.array(expected)
    assert_allclose([agent.probability(0, a) for a in range(len(q))], expected, atol=1e-6)
    assert agent.expected(0) == pytest.approx(expected @ q)
    assert agent.q.max(0) == max(np.array(q)[expected > 0])

    method = td.QLearning(alpha=0, initial=[q, q], **settings)
    counts = td.train(bandit(len(q), mask), method, steps=200_000, seed=0).visits[0]
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], 200_000 * expected[expected > 0]).pvalue > 1e-6


@given(st.data(), st.sampled_from([2, 3, 4, 5, 8, 9, 20]))
def test_remembering_tables_agree_with_scanning(data, n_actions):
    mask = data.draw(st.lists(st.booleans(), min_size=n_actions, max_size=n_actions).filter(any))
    task = Task(1, n_actions, 1.0, 10, shared([mask], bool))
    fast, plain = task.action_values(), task.action_values(remembering=False)
    writes = st.tuples(st.integers(0, n_actions - 1), st.integers(-2, 2), st.integers(0, 2**32 - 1))
    for a, value, luck in data.draw(st.lists(writes, max_size=30)):
        fast[0, a] = plain[0, a] = float(value)
        assert fast.ranking(0) == plain.ranking(0)
        assert fast.max(0) == plain.weights[0, mask].max()
        assert all(fast.pick(0, any_, luck) == plain.pick(0, any_, luck) for any_ in (True, False))


@given(st.data(), st.sampled_from([2, 3, 6, 8]))
def test_remembered_odds_are_those_of_a_fresh_softmax(data, n_actions):
    mask = data.draw(st.lists(st.booleans(), min_size=n_actions, max_size=n_actions).filter(any))
    task = Task(2, n_actions, 1.0, 10, shared([mask, mask], bool))
    fast, plain = task.action_values(softmax=True), task.action_values(remembering=False)
    states, values = (
        st.integers(0, 1),
        st.sampled_from([-1e4, -299.0, -2.0, 0.5, 299.0, 301.0, 1e4]),
    )
    writes = st.lists(st.tuples(states, st.integers(0, n_actions - 1), values), max_size=2)
    steps = st.tuples(writes, states, st.sampled_from([1.0, 1.0, 1.0, 0.1]))
    odds, fresh = np.zeros((2, n_actions))
    for written, s, temperature in data.draw(st.lists(steps, max_size=30)):
        for row, a, value in written:
            fast[row, a] = plain[row, a] = value
        fast.weigh(s, temperature, odds)
        plain.weigh(s, temperature, fresh)
        assert (odds == fresh).all()
        expected = special.softmax(np.where(mask, plain.weights[s] / temperature, -np.inf))
        assert_allclose(odds / odds.sum(), expected, atol=1e-12)


@pytest.mark.parametrize("n_actions", [2, 5, 8, 12])
def test_compiled_tables_equal_their_python_definition(n_actions):
    rng = np.random.default_rng(n_actions)
    mask = rng.random((5, n_actions)) < 0.7
    mask[:, 1] = True
    env = td.MDP.from_arrays(
        rng.dirichlet(np.ones(5), (5, n_actions)), rng.integers(-1, 2, (5, n_actions)), mask=mask
    )
    one, other = (
        td.train(env, td.QLearning(), steps=2000, seed=0, compiled=compiled)
        for compiled in (True, False)
    )
    assert_array_equal(one.q, other.q)
    assert_array_equal(np.isinf(one.q), ~mask)
    assert not one.visits[~mask].any()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (td.Linear(1, 0), [1, 0.8, 0.5, 0.1]),
        (td.Linear(1, 0.5, over=0.5), [1, 0.8, 0.5, 0.5]),
        (td.Linear(0, 1, steps=4), [0, 0.5, 1, 1]),
        (td.Exponential(1, 0.01, episodes=4), [1, 0.1, 0.01, 0.01]),
        (td.Exponential(1, 0.01, rate=0.5), [1, 0.25, 1 / 32, 0.01]),
        (td.Logarithmic(0.9, 0.35, scale=2), [0.9, 0.9, 1 - np.log10(2.5), 0.35]),
        (td.Visits(0.5, 0.17, power=0.5), [0.5, 0.5 / 3**0.5, 0.5 / 6**0.5, 0.17]),
    ],
    ids=repr,
)
def test_schedules_as_the_loop_applies_them(schedule, expected):
    seen = []

    class Watching(td.ControlMethod):
        def learn(self, s, a, r, s2, terminated):
            seen.append(self.alpha)

    td.train(bandit(1), Watching(alpha=schedule), episodes=10, compiled=False)
    assert_allclose([seen[t] for t in (0, 2, 5, 9)], expected)
    assert parse_setting(format_setting(schedule)) == schedule


def test_a_schedule_holds_its_last_value_after_its_budget():
    run = td.train("cliff", td.QLearning(epsilon=td.Linear(1, 0.2)), steps=5000).resume(steps=5000)
    assert (run.steps, run.memory["epsilon"]) == (10_000, 0.2)


def test_exploration_by_visits_to_the_state():
    method = td.QLearning(alpha=0, epsilon=td.Visits(power=0.5), initial=[[1, 0], [0, 0]])
    explored = td.train(bandit(2), method, steps=10**6, seed=0).visits[0, 1]
    assert explored == pytest.approx(1000, abs=150)  # Half the sum of n ** -0.5.


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.uniform(2, 5), stats.uniform(2, 3)),
        (lambda rng: rng.normal(1, 2), stats.norm(1, 2)),
        (lambda rng: rng.exponential(3), stats.expon(scale=3)),
        (lambda rng: rng.poisson(4), stats.poisson(4)),
        (lambda rng: rng.poisson(600), stats.poisson(600)),
        (lambda rng: rng.binomial(9, 0.3), stats.binom(9, 0.3)),
        (lambda rng: rng.integers(-2, 7), stats.randint(-2, 7)),
        (lambda rng: rng.choice((0, 1), (0.8, 0.2)), stats.bernoulli(0.2)),
    ],
)
def test_draws_follow_their_laws(draw, law):
    rng = Random(0, 0)
    sample = np.array([draw(rng) for _ in range(4000)])
    points = law.ppf(np.linspace(0.05, 0.95, 19))
    assert np.abs((sample[:, None] <= points).mean(axis=0) - law.cdf(points)).max() < 0.04


@pytest.mark.parametrize(
    "weights", [[0.8, 0.1, 0.1], np.random.default_rng(0).dirichlet(np.ones(40))]
)
def test_outcomes_and_starts_are_sampled_in_proportion(weights):
    n = len(weights)
    by_step = td.MDP.from_arrays(np.tile(weights, (n, 1, 1)), np.ones((n, 1)))
    by_start = td.MDP.from_arrays(np.ones((n, 1, n)) / n, np.ones((n, 1)), weights, time_limit=1)
    for env, limit in ((by_step, 10**6), (by_start, 1)):
        counts = td.train(env, td.TD0(), steps=10**6, time_limit=limit, seed=0).visits[:, 0]
        assert stats.chisquare(counts, np.multiply(weights, 10**6)).pvalue > 1e-6


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: td.QLearning(alpha=1.5), "alpha must be between 0 and 1"),
        (lambda: td.QLearning(alpha="0.1"), "alpha must be a finite number"),
        (lambda: td.QLearning(epsilon=float("nan")), "epsilon must be a finite"),
        (lambda: td.QLearning(epsilom=0.1), "Did you mean 'epsilon'"),
        (lambda: td.QLearning(epsilon=td.Linear(2, 0)), "epsilon's start"),
        (lambda: td.QLearning(epsilon=0.1, temperature=1), "not both"),
        (lambda: td.QLearning(temperature=0), "above 0"),
        (lambda: td.NStepSarsa(n=2.5), "whole number"),
        (lambda: td.SarsaLambda(trace="replace"), "Did you mean 'replacing'"),
        (lambda: td.Exponential(1, 0), "above 0"),
        (lambda: td.train("cliff", episodes=0), "at least 1"),
        (lambda: td.train("cliff", gamma=1.1), "gamma must be between"),
        (lambda: td.train("cliff", "q-lerning"), "Did you mean 'q-learning'"),
        (lambda: td.train("cliff", td.QLearning(initial=[1, 2])), "shape"),
        (lambda: td.train("cliff", td.DifferentialSarsa()), "never end"),
        (lambda: td.train("MountainCar-v0", td.DynaQ()), "features overlap"),
        (lambda: td.train("MountainCar-v0", td.Sarsa(alpha=td.Visits())), "features overlap"),
    ],
)
def test_bad_settings_are_named(make, words):
    with pytest.raises(td.TdlabError, match=words):
        make()


def test_methods_are_immutable_values():
    method = td.Sarsa(alpha=0.5)
    with pytest.raises(AttributeError):
        method.alpha = 0.1
    assert method == td.Sarsa(alpha=0.5) != method.replace(alpha=0.1)
    assert (
        eval(
            repr(method.replace(epsilon=td.Linear(1, 0, over=0.5))),
            {n: getattr(td, n) for n in dir(td)},
        ).epsilon.over
        == 0.5
    )
