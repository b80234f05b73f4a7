"""Saved work, workers and policies are used only on the problem that they belong to."""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, Scripted
from test_lost_work import interrupt_second_job

import tdlab as td

MACHINE = ROOT / "examples" / "machine.csv"
SHOP = "PRICE = {}\ndef step(s, a, rng):\n    return s, float(PRICE), True\n"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("shop.py").write_text(SHOP.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("shop")
    del sys.modules["shop"]


def live(shop):
    return td.simulator(shop.step, start=0, actions=[0], compiled=False)


def test_workers_follow_a_changed_module(shop):
    def earned(**where):
        study = td.compare(live(shop), "sarsa", runs=4, steps=5, compiled=False, **where)
        return set(study.to_frame().mean_return)

    assert earned(workers=2) == {1}
    shop.PRICE = 5
    assert earned(workers=2) == {5}
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(td.TdlabError, match="PRICE differs"),
    ):
        earned(executor=pool)
    Path("shop.py").write_text(SHOP.format(7))
    importlib.reload(shop)
    assert earned(workers=2) == {7}


class Rebuilt(Scripted, gym.utils.EzPickle):
    def __init__(self):
        Scripted.__init__(self, 0, [(0, 1.0, True, False)])
        gym.utils.EzPickle.__init__(self)


def test_a_change_that_pickling_loses_is_refused():
    env = Rebuilt()
    env.steps = [(0, 5.0, True, False)]
    with pytest.raises(td.TdlabError, match="in a copy"):
        td.compare(env, "sarsa", runs=2, steps=5, workers=1)


def test_a_checkpoint_is_not_mixed_with_another_problem(shop, monkeypatch):
    def study(env, path):
        methods = ["sarsa", "q-learning"]
        return td.compare(env, methods, runs=1, steps=50, workers=1, compiled=False, save=path)

    with monkeypatch.context() as patch:
        interrupt_second_job(patch)
        assert study(td.make(MACHINE, start="new"), "table.tdlab").interrupted
    with pytest.raises(td.TdlabError, match="start states differ"):
        study(td.make(MACHINE, start="worn"), "table.tdlab")
    interrupt_second_job(monkeypatch)
    assert study(live(shop), "live.tdlab").interrupted
    shop.PRICE = 5
    with pytest.raises(td.TdlabError, match="PRICE differs"):
        study(live(shop), "live.tdlab")


def trading(actions, start=0):
    def outcomes(s, a):
        return [(1.0, 1 - s, 5 if a == "buy" else -5)]

    return td.MDP.from_outcomes(outcomes, start=start, actions=actions, gamma=0.5)


def test_load_refuses_another_problem_unless_it_is_meant(shop):
    td.train(trading(["buy", "sell"]), td.Sarsa(), steps=999, save="run.tdlab")
    with pytest.raises(td.TdlabError, match=r"start states differ.*changed=True"):
        td.load("run.tdlab", env=trading(["buy", "sell"], start=1))
    assert td.load("run.tdlab", env=trading(["buy", "sell"], 1), changed=True).grade().optimal
    for changed in (False, True):
        with pytest.raises(td.TdlabError, match="their order"):
            td.load("run.tdlab", env=trading(["sell", "buy"]), changed=changed)

    td.train(live(shop), td.Sarsa(), steps=9, save="live.tdlab")
    assert td.load("live.tdlab", env=live(shop)).grade(2).value == 1
    shop.PRICE = 5
    with pytest.raises(td.TdlabError, match="PRICE differs"):
        td.load("live.tdlab", env=live(shop))
    assert td.load("live.tdlab", env=live(shop), changed=True).grade(2).value == 5


def test_every_policy_is_matched_by_label():
    mine, other = trading(["buy", "sell"]), trading(["sell", "buy"])
    run = td.train(mine, td.QLearning(), steps=999, seed=0)
    agent = td.Agent(td.QLearning(alpha=1), None, ["sell", "buy"])
    for s in (0, 1):
        agent.learn(s, "buy", 5, 1 - s)
    fit = td.fit(run.record(40, epsilon=0.5), gamma=0.5)
    assert all(isinstance(each, td.Policy) for each in (run, agent, fit, td.solve(mine)))
    for policy in (run, agent, fit, td.solve(mine), {0: "buy", 1: "buy"}, lambda s: "buy"):
        assert td.evaluate(other, policy).value == pytest.approx(10)
    assert td.evaluate(other, td.solve(mine, horizon=1), horizon=1).value == 5


def test_a_policy_that_shares_no_state_is_refused():
    log = pd.DataFrame({"state": "x", "action": "buy", "reward": [1] * 30, "next_state": "x"})
    strange = td.simulator(lambda s, a, rng: (s, 0, True), start=7, actions=["buy"], compiled=False)
    for policy in (td.fit(log), td.train(strange, td.Sarsa(), steps=9), td.solve(MACHINE)):
        with pytest.raises(td.TdlabError, match="knows none of this environment's states"):
            td.evaluate(trading(["buy", "sell"]), policy)


@pytest.mark.parametrize("start", [0, 0.0])
def test_act_keeps_to_the_mask_in_states_never_seen(start):
    env = td.simulator(
        lambda x, a, rng: (x, 1.0 - a, True),
        start=start,
        actions=[0, 1],
        allowed=lambda x, a: a == 1 or x < 5,
        compiled=False,
        **({"bounds": (0, 10)} if isinstance(start, float) else {}),
    )
    run = td.train(env, td.Sarsa(), steps=200, seed=0, save="run.tdlab")
    assert (run.act(start), run.act(start + 9), run.values(start + 9)[0]) == (0, 1, -np.inf)
    assert td.load("run.tdlab", env=env).act(start + 9) == 1


def test_act_asks_for_a_mask_that_it_cannot_know():
    run, taxi = td.train(td.make("Taxi-v4", live=True), td.Sarsa(), steps=20), td.make("Taxi-v4")
    s = int(np.flatnonzero(np.isfinite(run.q).all(axis=1))[0])
    with pytest.raises(td.TdlabError, match="Pass its mask"):
        run.act(s)
    assert taxi.model.mask[s, run.act(s, taxi.model.mask[s])]


def test_act_refuses_what_is_no_state():
    def step(state, action, rng):
        return ("worn", state[1] + 1), 0.0, True

    run = td.train(
        td.simulator(step, start=("new", 0), actions="ab", compiled=False), td.QLearning(), steps=9
    )
    assert run.act(("worn", 40)) == "a"
    for mistake in (("wron", 1), "worn", 3):
        with pytest.raises(td.TdlabError, match="There is no state"):
            run.act(mistake)
    with pytest.raises(td.TdlabError, match="'hello' does not fit") as caught:
        td.Agent(td.Sarsa(), gym.spaces.Box(0, 1, ()), 2).act("hello")
    assert "memoryview" not in str(caught.value)


def test_cells_never_visited_are_shown_as_unknown():
    run = td.train("windy", td.QLearning(), episodes=1000, seed=0)
    never = (run.visits.sum(axis=1) == 0) & (np.arange(70) != 37)
    assert never.sum() > 5
    assert repr(run).count("?") == 2 * never.sum() + 1
    assert run.to_frame().value.isna().tolist() == never.tolist()
    grid = run.plot("run.png").axes[1]
    assert sum(text.get_text() == "?" for text in grid.texts) == never.sum()
    with_arrows = {tuple(place) for place in grid.collections[-1].XY.round()}
    assert len(with_arrows) == 69 - never.sum()


def test_an_average_leaves_out_the_warm_up():
    def filling(level, a, rng):
        return min(level + 1, 3000), (level == 3000) + rng.normal(0, 0.1), False

    env = td.simulator(filling, start=0, actions=[0])
    low, high = td.train(env, td.DifferentialQLearning(), steps=9, seed=0).grade(20).interval
    assert 0.99 < low < 1.001
    assert 0.999 < high < 1.01
