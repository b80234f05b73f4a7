"""Linear methods reach the textbook's fixed point, though the features' norm varies by state."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import tdlab as td

PLAIN = {"seed": 0, "compiled": False}
PAIRS = (0, 0, 0), (0, 1, 1), (1, 1, 1)
BUMPS = np.exp(-((np.arange(3)[:, None] - [0, 2]) ** 2) / 2 / 0.49)
# Features for a ring of three states, and their matrix.
MAPS = {
    "function": (lambda s: [(0.2,), (1,), (0.5,)][s], np.array([[0.2], [1], [0.5]])),
    "fourier": (td.Fourier(1), np.array([[1, 1], [1, 0], [1, -1]])),
    "radial": (td.Radial([0, 2], 0.7), BUMPS / BUMPS.sum(axis=1, keepdims=True)),
    "lookup": (td.Lookup(lambda s: PAIRS[s], 2), np.array([[3, 0], [1, 2], [0, 3]])),
}
NEXT, REWARDS, GAMMA = np.roll(np.eye(3), 1, axis=1), np.array([1.0, 0, 0]), 0.5


def ring(features, model=False, **options):
    if model:
        mdp = td.MDP.from_arrays(NEXT[:, None], REWARDS[:, None], 0, gamma=GAMMA)
        return td.make(mdp, features=features)

    def step(s, action, rng):
        return (s + 1) % 3, REWARDS[s], False

    options |= {"bounds": [(0, 2)]} if isinstance(features, td.Fourier) else {}
    given = {"start": 0, "actions": [0], "gamma": GAMMA, "compiled": False}
    return td.simulator(step, features=features, **given, **options)


def values(run):
    return np.ravel([run.values(s) for s in range(3)])


def fixed_point(X, lam):
    traces = X.T @ np.linalg.inv(np.eye(3) - GAMMA * lam * NEXT)
    return X @ np.linalg.solve(traces @ (X - GAMMA * NEXT @ X), traces @ REWARDS)


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize(
    "cls", [td.TD0, td.TDC, td.DoubleQLearning, td.SarsaLambda, td.TrueOnlineTDLambda]
)
def test_the_fixed_point_is_the_textbooks(name, cls):
    features, X = MAPS[name]
    replaces = (name, cls) == ("lookup", td.SarsaLambda)
    method = cls(trace="accumulating") if replaces else cls()
    method = cls(behaviour="random") if cls is td.TDC else method  # So that it corrects.
    run = td.train(ring(features, model=cls is td.TD0), method, steps=1500, **PLAIN)
    assert_allclose(values(run), fixed_point(X, getattr(run.method, "lam", 0)), atol=0.02)


@pytest.mark.parametrize("name", ["function", "lookup"])
def test_double_q_is_the_mean_of_its_estimates(name):
    memory = td.train(ring(MAPS[name][0]), td.DoubleQLearning(), steps=30, **PLAIN).memory
    assert_allclose(memory["q"], (memory["q1"] + memory["q2"]) / 2)


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_the_size_of_the_features_changes_nothing(size):
    runs = [td.train(ring(lambda s, k=k: (k, k * s)), steps=50, **PLAIN) for k in (1, size)]
    assert_allclose(*map(values, runs))


def test_replacing_traces_need_features_of_0_or_1():
    method = td.TDLambda(trace="replacing", alpha=0.1, lam=0.9)
    envs = ring(lambda s: np.eye(3)[s]), ring(td.Lookup(lambda s: (s,), 3))
    assert_allclose(*(values(td.train(env, method, steps=30, **PLAIN)) for env in envs))
    with pytest.raises(td.TdlabError, match="all 0 or 1"):
        td.train(ring(MAPS["function"][0]), method, steps=30, **PLAIN)


@pytest.mark.parametrize("behaviour", [None, "random"])
def test_tdc_learns_a_short_chain_quickly(behaviour):
    given = {"start": 0, "actions": [0], "gamma": 1, "compiled": False}
    env = td.simulator(lambda s, a, rng: (s + 1, 1.0, s == 2), **given)
    assert_allclose(
        values(td.train(env, td.TDC(behaviour=behaviour), steps=900, **PLAIN)), [3, 2, 1], atol=0.02
    )


def test_values_that_blow_up_are_not_handed_over():
    # Episodes are cut off after one step, from a state worth w to one worth 2w.
    given = {"start": 1, "actions": [0], "gamma": 0.99, "compiled": False}
    env = td.simulator(lambda s, a, rng: (2, 0.0, False), features=lambda s: (s,), **given)
    with pytest.raises(td.DivergenceError, match="far beyond any return") as caught:
        td.train(env, td.TD0(alpha=1, initial=[1]), steps=200, time_limit=1, **PLAIN)
    assert caught.value.run.values(1) == pytest.approx((1 + 0.98 / 4) ** 200)


def test_a_loaded_run_asks_for_after():
    env = ring(MAPS["radial"][0], after=lambda s, a: (s, 0.0))
    run = td.train(env, steps=9, save="run.tdlab", **PLAIN)
    with pytest.raises(td.TdlabError, match="function after"):
        td.load("run.tdlab").values(2)
    assert_allclose(values(td.load("run.tdlab", env=env)), values(run))


def test_a_saved_agent_keeps_its_scale():
    def features(s):
        return (1 + s,)

    agent = td.Agent(td.QLearning(alpha=1), spaces.Discrete(3), 1, features=features)
    agent.learn(2, 0, 0.0, None, terminated=True)
    agent.save("agent.tdlab", overwrite=True)
    loaded = td.load("agent.tdlab", features=features)
    loaded.learn(0, 0, 9.0, None, terminated=True)
    assert loaded.values(0) == pytest.approx([1])
