"""Minimising costs c is maximising -c, with every figure turned round."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app
from tdlab.methods.catalogue import builtin_methods

PLAIN = {"seed": 1, "compiled": False}


def models(seed=0):
    rng = np.random.default_rng(seed)
    P, costs = rng.dirichlet(np.ones(4), (4, 3)), rng.uniform(1, 5, (4, 3))
    costs[0, 1] = np.inf
    return (
        td.MDP.from_arrays(P, costs, gamma=0.8, time_limit=20, minimise=True),
        td.MDP.from_arrays(P, -costs, gamma=0.8, time_limit=20),
    )


def shop(sign, with_after=False):
    def after(stock, order):
        return min(stock + order, 3), sign * 0.5 * order

    def step(stock, order, rng):
        stock, cost = after(stock, order)
        left = stock - int(rng.integers(3))
        return max(left, 0), cost + sign * max(left, -4 * left), False

    options = {"gamma": 0.8, "time_limit": 10, "compiled": False, "minimize": sign > 0}
    return td.simulator(
        step, start=0, actions=[0, 1, 2], after=after if with_after else None, **options
    )


def assert_opposite(costs, rewards, names):
    for name in names.split():
        ours, theirs = getattr(costs, name), getattr(rewards, name)
        if isinstance(theirs, tuple):
            theirs = theirs[::-1]
        assert_array_equal(ours, theirs if theirs is None else -np.array(theirs), name)


def assert_runs_opposite(costs, rewards):
    assert_opposite(costs, rewards, "q v returns reward_rate")
    assert_array_equal(costs.policy, rewards.policy)
    assert_array_equal(costs.values(0), -rewards.values(0))
    ours, theirs = costs.grade(5), rewards.grade(5)
    assert_opposite(ours, theirs, "value score best_value best_score interval score_interval")
    assert (ours.optimal, ours.gap, ours.error) == (theirs.optimal, theirs.gap, theirs.error)
    assert not {"reward", "below", "value"} & set(repr(ours).split())


@pytest.mark.parametrize("method", [name for name in builtin_methods() if "replay" not in name])
def test_every_method(method):
    assert_runs_opposite(*(td.train(env, method, steps=100, **PLAIN) for env in models()))


def test_replay():
    def drift(sign):
        def step(x, a, rng):
            return rng.random(), sign * (x + a), False

        options = {"bounds": (0, 1), "time_limit": 20, "compiled": False, "minimise": sign > 0}
        return td.simulator(step, start=0.5, actions=[0, 1], **options)

    costs, rewards = (
        td.train(drift(sign), td.ReplayQLearning(), steps=100, **PLAIN) for sign in (1, -1)
    )
    assert_array_equal(costs.values(0.3), -rewards.values(0.3))


@pytest.mark.parametrize("with_after", [False, True])
def test_simulators(with_after):
    envs = shop(1, with_after), shop(-1, with_after)
    costs, rewards = (td.train(env, "q-learning", steps=200, **PLAIN) for env in envs)
    assert_runs_opposite(costs, rewards)
    assert_array_equal(costs.record()["cost"], -rewards.record()["reward"])
    assert_array_equal(costs.values(7), -rewards.values(7))


@pytest.mark.parametrize("goal", [{}, {"average": True}, {"horizon": 3}])
def test_solving_and_evaluating(goal):
    costs, rewards = (td.solve(env, **goal) for env in models())
    assert costs.value > 0
    assert_opposite(costs, rewards, "value v q")
    assert_array_equal(costs.policy, rewards.policy)
    assert_opposite(*(td.evaluate(env, "random", **goal) for env in models()), "value v q")


def test_initial_values_and_stopping_rules_are_costs():
    costs, rewards = models()
    runs = (
        td.train(
            costs, td.Sarsa(initial=td.solve(costs).q), stop=td.Streak(2, at_most=55), **PLAIN
        ),
        td.train(rewards, td.Sarsa(initial=td.solve(rewards).q), stop=td.Streak(2, -55), **PLAIN),
    )
    assert runs[0].stopped_early
    assert_runs_opposite(*runs)
    with pytest.raises(td.TdlabError, match="at_most"):
        td.train(costs, stop=td.Streak(2, 55))


def test_studies(tmp_path):
    entries = {"learned": "sarsa", "random": "random"}
    costs, rewards = (
        td.compare(env, entries, runs=8, steps=100, workers=1, **PLAIN) for env in models()
    )
    costs.save(tmp_path / "study")
    costs = td.load(tmp_path / "study")
    assert_opposite(costs.summary(), rewards.summary(), "value mean_return best_value")
    assert_array_equal(costs.summary()["value_low"], -rewards.summary()["value_high"])
    assert_opposite(costs.to_frame(), rewards.to_frame(), "value mean_return")
    assert_array_equal(costs.curve("learned"), -rewards.curve("learned"))
    (ours,), (theirs,) = costs.compared(), rewards.compared()
    assert (ours["low"], ours["verdict"]) == (-theirs["high"], theirs["verdict"])


def test_a_saved_run_goes_on_with_costs(tmp_path):
    env = td.make("cliff", minimise=True, gamma=0.5)
    run = td.train(env, td.QLearning(initial=3), steps=50, save=tmp_path / "run", **PLAIN)
    assert_array_equal(td.load(tmp_path / "run").resume(steps=50).q, run.resume(steps=50).q)
    with pytest.raises(td.TdlabError, match="minimise"):
        td.load(tmp_path / "run", env="cliff", changed=True)


def test_an_agent():
    agent = td.Agent(td.QLearning(alpha=0.5, initial=1), 1, 2, minimise=True)
    agent.learn(0, 0, 5.0, 0, terminated=True)
    assert agent.values(0).tolist() == agent.q[0].tolist() == [3, 1]
    assert agent.act(0, explore=False) == 1


def test_tables_and_logs():
    rows = {"state": "a", "action": ["x", "y"] * 20, "next_state": "a", "cost": [1.0, 3.0] * 20}
    log = pd.DataFrame(rows)
    costs = td.fit(log, gamma=0.5, minimise=True)
    rewards = td.fit(log.assign(reward=-log["cost"]).drop(columns="cost"), gamma=0.5)
    assert_opposite(costs, rewards, "value v policy_v best_v unknown_value")
    assert (costs.act("a"), costs.gain) == ("x", rewards.gain)
    renamed = log[:2].rename(columns={"cost": "spent"})
    for env in (
        td.make(log[:2], minimise=True),
        td.make(renamed, minimise=True, columns={"cost": "spent"}),
    ):
        assert td.solve(env, gamma=0.5).value == pytest.approx(2)
    for read in (td.make, td.fit):
        for columns in ({}, {"reward": "cost"}, {"cost": "cost"}):
            with pytest.raises(td.TdlabError, match="minimise=True"):
                read(log[:2], columns=columns)


def test_the_command_line_with_durations(tmp_path):
    table = tmp_path / "jobs.csv"
    table.write_text("state,action,next_state,cost,duration\na,short,a,3,1\na,long,a,10,5\n")
    result = CliRunner().invoke(app, ["solve", str(table), "--minimize", "--average"])
    assert "Optimal cost per unit of time: 2\n" in result.stdout
