"""The default learner for continuous observations. Its tasks are live, to share compiled code."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import same_state

import tdlab as td
from tdlab.features.adaptive import Layout
from tdlab.methods.support.contest import Contest
from tdlab.values.task import Task


class Guess(gym.Env):
    """Say whether the first number is positive. The second is noise, and all are in odd units."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(2)
    steps = 0

    def __init__(self, scale=(1.0, 1.0), pay=1.0, bonus=0.0, length=1):
        self.scale, self.pay, self.bonus, self.length = np.array(scale), pay, bonus, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return self.draw(), {}

    def draw(self):
        self.x = self.np_random.normal(size=2)
        return self.x * self.scale

    def step(self, action):
        self.steps, self.left = self.steps + 1, self.left - 1
        reward = self.pay * (action == (self.x[0] > 0)) + self.bonus
        return self.draw(), reward, self.left == 0, False, {}


POINTS = np.random.default_rng(0).normal(size=(200, 2))


def choices(policy, scale=(1.0, 1.0)):
    return np.array([policy(point * scale) for point in POINTS])


def accuracy(policy):
    return np.mean(choices(policy) == (POINTS[:, 0] > 0))


@pytest.fixture(scope="module")
def run():
    return td.train(Guess(), steps=2500, seed=0)


def test_it_is_the_default_and_takes_no_hidden_steps_to_find_bounds():
    env = Guess()
    run = td.train(env, steps=1500, seed=1)
    assert isinstance(run.method, td.ReplayQLearning)
    assert env.steps == 1500
    assert accuracy(run.act) > 0.95


def test_values_are_the_expected_returns():
    run = td.train(Guess(length=np.inf), gamma=0.5, time_limit=50, steps=3000, seed=0)
    # Right for ever is worth 2, and one wrong guess loses 1.
    assert run.values(np.array([1.0, 0.0])) == pytest.approx([1, 2], abs=0.2)


def test_units_and_the_scale_of_rewards_change_nothing(run):
    scale = (2.0**-20, 2.0**30)
    other = td.train(Guess(scale, pay=1024.0), steps=2500, seed=0)
    assert np.array_equal(other.returns, 1024 * run.returns)
    assert np.array_equal(choices(other.act, scale), choices(run.act))


def test_a_constant_reward_changes_nothing_in_an_endless_task():
    plain, shifted = (
        td.train(Guess(bonus=bonus, length=np.inf), gamma=0.5, time_limit=50, steps=1500, seed=0)
        for bonus in (0.0, -1000.0)
    )
    point = POINTS[0]
    assert shifted.values(point) + 2000 == pytest.approx(plain.values(point), abs=0.1)
    assert accuracy(shifted.act) > 0.95


def test_a_useless_dimension_is_cut_less(run):
    layout = run.encoder.discretiser.kept
    useful, useless = (layout.cells[layout.dimensions == d].sum() for d in range(2))
    assert useful > 3 * useless


def test_episodes_too_long_to_test_do_not_leave_an_early_answer():
    run = td.train(Guess(length=np.inf), gamma=0.5, time_limit=500, steps=3000, seed=0)
    assert accuracy(run.act) > 0.95


def test_a_short_run_learns_and_its_log_names_states():
    run = td.train(Guess(), steps=300, seed=0, compiled=False)
    assert accuracy(run.act) > 0.85
    assert run.record(20)["state"].nunique() > 5


def test_gamma_1_stays_finite_where_nothing_ends():
    run = td.train(Guess(length=np.inf), gamma=1, time_limit=20, steps=2500, seed=0)
    assert run.values(POINTS[0]).max() < 150
    assert accuracy(run.act) > 0.9


def test_the_memory_is_bounded():
    run = td.train(Guess(), td.ReplayQLearning(memory=300), steps=2000, seed=0)
    assert len(run.memory["replay"]["rewards"]) == 302
    assert accuracy(run.act) > 0.9


def test_a_saved_run_acts_and_goes_on_as_it_would_have_compiled_or_not(tmp_path):
    method = td.ReplayQLearning(memory=1000)
    compiled, plain = (
        td.train(Guess(), method, steps=600, seed=0, compiled=c) for c in (True, False)
    )
    plain.save(tmp_path / "run.tdlab")
    loaded = td.load(tmp_path / "run.tdlab", env=Guess())
    assert np.array_equal(loaded.values(POINTS[0]), compiled.values(POINTS[0]))
    assert same_state(loaded.resume(steps=600), compiled.resume(steps=600))


def test_an_agent_needs_no_bounds():
    env = Guess()
    agent = td.Agent(
        td.ReplayQLearning(memory=2000), env.observation_space, env.action_space, seed=0
    )
    for episode in range(700):
        observation, _ = env.reset(seed=episode)
        action = agent.act(observation)
        after, reward, *_ = env.step(action)
        agent.learn(observation, action, reward, after, True, explain=False)
    assert accuracy(lambda point: np.argmax(agent.values(point))) > 0.9


def test_a_table_is_refused():
    with pytest.raises(td.TdlabError, match="described by features"):
        td.train("cliff", td.ReplayQLearning())


@pytest.mark.parametrize("seed", range(20))
def test_positions_rise_with_the_number_whatever_was_seen(seed):
    rng = np.random.default_rng(seed)
    seen = [
        rng.standard_cauchy(99),
        rng.random(99) < 0.02,
        np.full(99, 7.0),
        rng.integers(0, 4, 99),
    ]
    layout = Layout(4, 8)
    layout.fit(np.array(seen, float).T, np.ones(4), rng)
    for d, column in enumerate(seen):
        positions = [layout.position(x, d) for x in [-1e300, *np.unique(column), 1e300]]
        assert (np.diff(positions) > 0).all()
        assert -0.5 <= positions[0] < positions[-1] <= 1.5


def contest_of(means, sd, seed, episodes=8):
    """Return a contest of policies with these true values, and the place of its champion."""
    contest, rng = Contest(Task(1, 1, 1.0, 1), episodes), np.random.default_rng(seed)
    for place, mean in enumerate(means):
        contest.enter(np.full((1, 1), place), False)
        for reward in rng.normal(mean, sd, episodes):
            contest.observe(0, 0, reward, 0.0)
            contest.end_episode()
        contest.conclude(round(1000 * 1.12**place))
    return contest, int(contest.champion[0, 0])


def test_a_collapse_does_not_replace_the_best_policy_and_luck_seldom_keeps_one():
    assert all(contest_of([0, 10, 10, 3, 2], 1, seed)[1] in (1, 2) for seed in range(50))
    assert np.mean([contest_of([10] * 20, 1, seed)[1] >= 17 for seed in range(50)]) > 0.9


def test_an_early_result_that_missed_a_rare_loss_lapses():
    assert contest_of([1.2] + [1.0] * 15, 0, 0)[1] == 15


def test_it_settles_only_where_the_returns_show_it():
    def verdicts(means, sd):
        return {contest_of(means, sd, seed)[0].is_settled() for seed in range(20)}

    assert verdicts([0] + [100] * 20, 0.1) == {True}
    assert verdicts(np.linspace(0, 100, 20), 0.1) == {False}
    assert True not in verdicts([0, *np.linspace(95, 100, 20)], 1)
    assert verdicts([0] * 20, 0) == {None}
