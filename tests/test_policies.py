"""Any policy on any environment, long-run averages by simulation, and paired comparisons."""

import collections
import json
import random

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app
from tdlab.evaluation import asking, playing

Shelf = collections.namedtuple("Shelf", "stock sky")
SIZE = 3


def sold(shelf, order, demand):
    left = max(shelf.stock + order - demand, 0)
    return Shelf(left, 1 - shelf.sky), 3.0 * (shelf.stock + order - left) - order - 0.5 * left


def fits(shelf, order):
    return shelf.stock + order <= SIZE


def outcomes(shelf, order):
    return [(1 / 3, *sold(shelf, order, demand + shelf.sky)) for demand in range(3)]


def step(shelf, order, rng):
    return *sold(shelf, order, int(rng.integers(3)) + shelf.sky), False


SHOP = {"start": Shelf(0, 0), "allowed": fits, "gamma": 0.5}
# The two list their actions in other orders, so only labels can match them.
MODEL = td.MDP.from_outcomes(outcomes, actions=[3, 2, 1, 0], **SHOP)
PLAIN = td.simulator(step, actions=range(4), compiled=False, time_limit=12, **SHOP)


def up_to(level):
    return lambda shelf: max(level - shelf.stock, 0)


@pytest.fixture(autouse=True)
def plain_python(monkeypatch):
    """Run the loop as Python, since compiling it is slow. These problems settle at once."""
    monkeypatch.setattr("tdlab.core.driver.can_compile", lambda: False)
    monkeypatch.setattr(playing, "WARM_UP", 24)
    monkeypatch.setattr(playing, "LONGEST_WARM_UP", 300)


def covers(result, truth):
    """Allow half as much again as the interval, so that no seed is likely to fail."""
    low, high = result.interval
    return abs(result.value - truth) < 0.75 * (high - low) < 0.25 * abs(truth)


def test_every_kind_of_policy_earns_on_the_simulator_what_it_does_on_the_model():
    class Buyer:
        def act(self, shelf):
            return 2 - min(shelf.stock, 2)

    solution, run = td.solve(MODEL), td.train(MODEL, "sarsa", steps=500, seed=0, compiled=False)
    table = {tuple(shelf): up_to(2)(shelf) for shelf in MODEL.states.names}
    fit = td.fit(run.record(1, epsilon=0.5), gamma=0.5)

    def mixed(shelf):
        return {0: 1.0} if shelf.stock else {1: 0.25, 3: 0.75}

    for policy in (up_to(2), table, Buyer(), solution, solution.to_frame(), run, fit, mixed):
        exact = td.evaluate(MODEL, policy)
        assert exact.exact
        assert covers(td.evaluate(PLAIN, policy, episodes=200), exact.value)


def test_a_horizon_takes_policies_that_depend_on_the_step():
    def late(shelf, t):
        return 2 * (t == 1 and not shelf.stock)

    # Nothing, and then two units in a sky that brings 1, 2 or 3 buyers.
    by_hand = 0.5 * ((3 - 0.5) / 3 + 6 * 2 / 3 - 2)
    assert td.evaluate(MODEL, late, horizon=2).value == pytest.approx(by_hand)
    assert covers(td.evaluate(PLAIN, late, horizon=2, episodes=400), by_hand)
    plan = td.solve(MODEL, horizon=3)
    assert covers(td.evaluate(PLAIN, plan, horizon=3, episodes=400), plan.value)
    for policy in (late, plan):
        with pytest.raises(td.TdlabError, match="horizon="):
            td.evaluate(PLAIN, policy)


@pytest.mark.parametrize("env", [MODEL, PLAIN])
def test_a_faulty_policy_is_named_with_its_state(env):
    faults = {"7, which does not exist": lambda shelf: 7, "3, which is not allowed": lambda _: 3}
    faults |= {"no action for state": {(0, 0): 3}, "no distribution": lambda shelf: {0: 0.5}}
    for message, policy in faults.items():
        with pytest.raises(td.TdlabError, match=message) as caught:
            td.evaluate(env, policy)
        assert "Shelf(stock=" in str(caught.value)


def test_chance_and_memory_are_not_frozen_into_a_table():
    generator, calls = np.random.default_rng(0), [0]

    def tiring(shelf):
        calls[0] += 1
        return int(calls[0] > 10**4 and not shelf.stock)

    for policy in (
        lambda shelf: int(random.random() < 1e-9),
        lambda shelf: int(generator.random() < 1e-9),
        tiring,
    ):
        assert "simulated" in repr(td.evaluate(MODEL, policy, horizon=2))


def test_a_compiled_function_agrees_with_python_and_follows_an_edit(monkeypatch):
    env = td.simulator(step, actions=[0, 1, 2, 3], time_limit=12, **SHOP)
    levels, extra = np.array([2, 3]), {"units": 0}

    def rule(shelf):
        return max(levels[shelf.sky] - shelf.stock, 0)

    made, compile_it = [], asking._compiled
    monkeypatch.setattr(asking, "_compiled", lambda f: made.append(f) or compile_it(f))
    in_python = td.evaluate(env, rule)
    monkeypatch.setattr(asking, "WORTH_COMPILING", 1)
    assert td.evaluate(env, rule) == in_python
    assert td.evaluate(env, lambda shelf: rule(shelf) + extra["units"]) == in_python
    assert len(made) == 1
    levels[1] = 2
    assert td.evaluate(env, rule) == td.evaluate(env, up_to(2)) != in_python


def queue(arrivals, start, reward=lambda waiting: -waiting):
    def event(waiting, action, rng):
        return max(waiting + (1 if rng.random() < arrivals else -1), 0), reward(waiting), False

    return td.simulator(event, start=start, actions=[0], compiled=False)


def test_an_average_waits_for_the_state_though_the_reward_looks_steady():
    busy = td.evaluate(queue(0.1, 50, lambda waiting: waiting > 0), "random", average=True)
    assert busy.warm_up > 60
    assert covers(busy, 1 / 9)


def test_an_average_of_a_periodic_chain_and_of_a_model():
    exact = td.evaluate(MODEL, up_to(2), average=True)
    assert exact.value == pytest.approx((3 * 1 - 1 - 0.5 * 1 + 3 * 5 / 3 - 5 / 3 - 0.5 / 3) / 2)
    assert covers(td.evaluate(PLAIN, up_to(2), average=True), exact.value)
    wheel = td.simulator(
        lambda i, a, rng: ((i + 1) % 7, 7.0 * (i == 0), False), start=0, actions=[0], compiled=False
    )
    assert covers(td.evaluate(wheel, "random", average=True), 1)


def test_no_steady_state_is_an_error():
    with pytest.raises(td.NoFiniteAnswerError, match="no steady state"):
        td.evaluate(queue(0.7, 0), "random", average=True)
    ending = td.simulator(lambda s, a, rng: (s, 1, True), start=0, actions=[0], compiled=False)
    with pytest.raises(td.TdlabError, match="never end"):
        td.evaluate(ending, "random", average=True)


@pytest.mark.parametrize("compiled", [False, True])
def test_an_episode_gets_the_same_numbers_however_many_earlier_ones_used(compiled):
    def wander(t, action, rng):
        return t + 1, rng.random() * (t == 0), t >= action

    env = td.simulator(wander, start=0, actions=[0, 5], compiled=compiled)
    study = td.compare(
        env, {"short": lambda t: 0, "long": lambda t: 5}, runs=4, roll_outs=5, seed=1
    )
    frame = study.to_frame()
    short, long = frame.value.to_numpy().reshape(2, -1)
    assert len(set(short)) == 4
    assert short.tolist() == long.tolist()
    assert td.evaluate(env, {0: 0}, episodes=5, seed=int(frame.seed[2])).value == short[2]


def test_policies_are_compared_exactly_on_a_model_and_in_pairs_without(tmp_path):
    entries = {"two": up_to(2), "three": up_to(3)}
    (exact,) = td.compare(MODEL, entries).compared()
    truth = td.evaluate(MODEL, up_to(2)).value - td.evaluate(MODEL, up_to(3)).value
    assert (exact["by"], exact["low"], exact["high"]) == ("exact", truth, truth)

    entries |= {"learned": td.Sarsa()}
    options = {"runs": 20, "steps": 50, "roll_outs": 10, "seed": 0, "workers": 1, "compiled": False}
    study = td.compare(PLAIN, entries, **options, save=tmp_path / "study")
    gap, summary = study.compared()[0], study.summary()
    assert gap["low"] < truth < gap["high"]
    assert gap["high"] - gap["low"] < (summary.value_high - summary.value_low)[:2].min()
    assert repr(td.load(tmp_path / "study")) == repr(study)
    assert len(study.plot().axes) == 3
    edited = td.compare(PLAIN, entries | {"two": up_to(3)}, **options, save=tmp_path / "study")
    assert edited.compared()[0]["difference"] == 0
    with pytest.raises(td.TdlabError, match="steps is for training"):
        td.compare(PLAIN, [up_to(2)], steps=10)


def test_prediction_follows_a_function_on_a_simulator_and_after_loading(tmp_path):
    method, options = (
        td.TD0(policy=up_to(2), alpha=td.Linear(0.05, 0)),
        {"seed": 0, "compiled": False},
    )
    run = td.train(PLAIN, method, steps=6000, **options)
    assert run.values((0, 0)) == pytest.approx(td.evaluate(MODEL, up_to(2)).value, abs=0.4)
    run.save(tmp_path / "run")
    assert td.load(tmp_path / "run", env=PLAIN, method=method).resume(steps=9).steps == 6009
    options |= {"runs": 1, "steps": 9, "roll_outs": 1, "workers": 1, "save": tmp_path / "study"}
    one, other = (td.compare(PLAIN, td.TD0(policy=up_to(level)), **options) for level in (0, 2))
    assert one.summary().mean_return[0] != other.summary().mean_return[0]
    lost = td.load(tmp_path / "run", env=PLAIN)
    for use in (lost.grade, lambda: lost.resume(steps=9)):
        with pytest.raises(td.TdlabError, match=r"Pass it again"):
            use()


def test_the_command_line_takes_a_rule_from_a_file(tmp_path):
    (tmp_path / "rule.py").write_text("def right(state):\n    return 1\n")
    rule, env = f"{tmp_path / 'rule.py'}:right", "FrozenLake-v1"

    def answer(*words):
        return json.loads(CliRunner().invoke(app, [*words, "--horizon", "9", "--json"]).stdout)

    value = answer("evaluate", env, "--policy", rule)["value"]
    assert value == td.evaluate(env, np.ones(16, int), horizon=9).value
    summary = pd.DataFrame(answer("compare", env, "-p", rule, "-p", "best=optimal")["summary"])
    assert summary.method.tolist() == ["right", "best"]
    assert summary.value.tolist() == pytest.approx([value, td.solve(env, horizon=9).value])
