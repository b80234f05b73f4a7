"""Fourier, radial and users' features, against NumPy; and states that are arrays."""

import math
from collections import namedtuple

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Scripted, same_state
from numpy.testing import assert_allclose

import tdlab as td
from tdlab.methods.catalogue import builtin_methods

Spot = namedtuple("Spot", "x lap")
LINE = {"bounds": [(0, 1), (0, 2)]}


def drift(spot, action, rng):
    x = spot.x + 0.2 * action - 0.3 * rng.random()
    return Spot(x, min(spot.lap + 1, 2)), x - 1, not 0 <= x < 1


def powers(spot):
    return 1, spot.x, spot.x * spot.x, spot.lap > 1


def cells(spot):
    return int(4 * spot.x), 4 + spot.lap, 4 + spot.lap  # Out of range where it terminates.


def drifting(features, compiled=False, **options):
    return td.simulator(
        drift, start=Spot(0.5, 0), actions=[0, 1], features=features, compiled=compiled, **options
    )


def fourier(spot):
    waves = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
    heights = np.array([1, 1, 1, 2**-0.25])
    return heights * np.cos(np.pi * waves @ (np.array(spot) / [1, 2]))


def radial(spot):
    bumps = np.exp(-((np.array(spot) - [(0, 0), (1, 2), (1, 0)]) ** 2).sum(axis=1) / 2 / 0.49)
    return bumps / bumps.sum()


MAPS = {
    "fourier": (td.Fourier(1), LINE, fourier),
    "radial": (td.Radial([(0, 0), (1, 2), (1, 0)], 0.7), {}, radial),
    "function": (powers, {}, lambda spot: np.array(powers(spot), float)),
    "lookup": (td.Lookup(cells, 7), {}, lambda spot: np.bincount(cells(spot), minlength=7)),
}


@pytest.mark.parametrize(
    ("name", "trace"), [*((m, None) for m in MAPS), ("lookup", "accumulating")]
)
def test_td_lambda_agrees_with_numpy(name, trace):
    features, options, vector = MAPS[name]
    steps = []

    def step(spot, action, rng):
        steps.append((spot, *drift(spot, action, rng)))
        return steps[-1][1:]

    given = {"start": Spot(0.5, 0), "actions": [0, 1], "gamma": 0.9, "compiled": False}
    env = td.simulator(step, features=features, **given, **options)
    method = td.TDLambda(alpha=0.2, lam=0.7, cutoff=0, trace=trace)
    run = td.train(env, method, steps=60, seed=0, compiled=False)
    w, z = np.zeros((2, len(vector(Spot(0.5, 0)))))
    scale = 0
    for spot, after, reward, ended in steps[-60:]:
        x = vector(spot)
        seen = [spot] if ended and name != "fourier" else [spot, after]
        seen = [Spot(min(max(each.x, 0), 1), each.lap) for each in seen]
        scale = 3 if name == "lookup" else max(scale, *(vector(s) @ vector(s) for s in seen))
        if (name, trace) == ("lookup", None):
            z = z * (x == 0)
        z = z + 0.2 * x / scale
        w = w + z * (reward + (0 if ended else 0.9 * vector(after) @ w) - x @ w)
        z = z * 0.63 * (not ended)
    for spot in Spot(0.1, 0), Spot(0.8, 2):
        assert run.values(spot) == pytest.approx(vector(spot) @ w)


@pytest.mark.parametrize("name", MAPS)
def test_every_method_resumes_or_needs_a_table(name):
    features, options, _ = MAPS[name]
    env, learned = drifting(features, **options), []
    for cls in builtin_methods().values():
        try:
            learned.append(td.train(env, cls, steps=12, seed=0, compiled=False))
        except td.TdlabError as error:
            assert "told apart" in str(error) or cls._average  # noqa: PT017
    assert len(learned) >= 18
    for run in learned[::6] + [
        run for run in learned if isinstance(run.method, (td.LSTD, td.LSPI, td.TDC))
    ]:
        run.save("run.tdlab")
        loaded = td.load("run.tdlab", env=env)
        assert_allclose(loaded.values(Spot(0.3, 1)), run.values(Spot(0.3, 1)))
        assert same_state(loaded.resume(steps=9), run.resume(steps=9))


def test_the_function_is_passed_again_and_a_change_is_noticed():
    td.train(drifting(powers), steps=30, compiled=False, save="run.tdlab")
    with pytest.raises(td.TdlabError, match="not in the file"):
        td.load("run.tdlab").act(Spot(0.5, 0))
    with pytest.raises(td.TdlabError, match="not in the file"):
        td.evaluate(drifting(powers), td.load("run.tdlab"))
    with pytest.raises(td.TdlabError, match="same features"):
        td.load("run.tdlab", env=drifting(td.Lookup(cells, 7)))
    other = drifting(lambda spot: (1, spot.x, spot.x**3, spot.lap > 1))
    with pytest.raises(td.TdlabError, match="features differ"):
        td.load("run.tdlab", env=other)
    assert td.load("run.tdlab", env=other, changed=True).act(Spot(0.5, 0)) in (0, 1)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda spot: (1.0,) * (1 + spot.lap), "gave 2 numbers, and must give 1"),
        (lambda spot: (1, math.nan if spot.lap else 0), "nan as element 1"),
        (lambda spot: spot.x, "flat tuple"),
        (lambda spot: spot.y if hasattr(spot, "y") else spot[2], "failed on"),
        (td.Lookup(lambda spot: (spot.lap,), 2), "index 2, .* from 0 to 1"),
        (td.Lookup(lambda spot: (-spot.lap,), 2), "index -1"),
        (td.Lookup(lambda spot: (spot.x,), 2), "index 0.5"),
        (td.Radial([1, 2]), "points of 2 numbers"),
        (3, "features must be"),
    ],
)
def test_faulty_features_are_named(features, message):
    with pytest.raises(td.TdlabError, match=message):
        td.train(drifting(features), steps=99, seed=0, compiled=False)


def test_many_dimensions_are_coupled_in_pairs():
    space = spaces.Box(0, 1, (8,))
    env = td.make(Scripted(space.low, [], space), features="fourier:3")
    assert "277 Fourier features of order 3, each along at most 2 of 8" in repr(env)
    with pytest.raises(td.TdlabError, match="limit"):
        td.make(Scripted(space.low, [], space), features=td.Fourier(9, coupled=8))


def test_a_function_sees_the_raw_observation():
    space = spaces.Dict(word=spaces.Text(9), place=spaces.Box(0, 1, (1,)))
    raw = {"word": "four", "place": np.ones(1, np.float32)}

    def features(observation):
        return np.append(observation["place"], len(observation["word"]))

    method = td.QLearning(alpha=1)
    env = td.make(Scripted(raw, [(None, 17.0, True, False)], space), features=features)
    agent = td.Agent(method, space, 1, features=features)
    agent.learn(raw, 0, 17.0, None, terminated=True)
    for learned in agent, td.train(env, method, steps=1, compiled=False):
        assert learned.values(raw | {"word": "a"}) == pytest.approx([1 + 4])


def test_a_function_that_does_not_compile_is_called_in_python():
    env = td.make("CartPole-v1", features=lambda x: tuple(x[2] ** i for i in range(2)))
    assert "in Python" in repr(env)
    run = td.train(env, td.LSTD(), gamma=0, steps=50, seed=0, compiled=False)
    assert run.values(np.zeros(4)) == pytest.approx(1, abs=0.01)


def fill(board, action, rng):
    board[action, rng.integers(2)] += 1
    after = board.copy()
    return after, float(after[0, 0]), after.sum() > 5


def lines(board):
    found = np.zeros(2, np.int64)
    found[0], found[1] = board[0].sum(), 6 + board[1, 0] ** 2
    return found


def test_compiled_array_states_and_lookups():
    start, method = np.zeros((2, 2), np.int8), td.QLearning(alpha=0.1, epsilon=0.9)
    env = td.simulator(fill, start=start, actions=[0, 1], features=td.Lookup(lines, 32))
    run, plain = (td.train(env, method, steps=300, seed=0, compiled=c) for c in (True, False))
    assert same_state(run, plain)
    assert (run.act([[0, 0], [0, 0]]), start.any()) == (0, False)
    small = td.simulator(fill, start=start, actions=[0, 1], features=td.Lookup(lines, 9))
    with pytest.raises(td.TdlabError, match=r"For the state \[\[.*index 10"):
        td.train(small, method, steps=300, seed=0)
    table = td.train(
        td.simulator(fill, start=start, actions=[0, 1]), method, steps=9, compiled=False
    )
    assert table.states[0] == (0, 0, 0, 0)
