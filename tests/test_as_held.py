"""Arrays, dicts and maps in the forms in which other tools hold them."""

import collections
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import random_arrays
from numpy.testing import assert_allclose
from scipy import sparse

import tdlab as td


def optimum(P, R, gamma=0.5):
    v = np.zeros(len(P))
    for _ in range(60):
        v = (R + gamma * P @ v).max(axis=1)
    return v


@pytest.mark.parametrize("n_states", [3, 5])
@pytest.mark.parametrize("form", [np.array, list, lambda x: [*map(sparse.csr_matrix, x)]])
def test_a_matrix_an_action(n_states, form):
    P, R = random_arrays(0, n_states, 3, ending=False)
    mean, options = (P * R).sum(axis=2), {"by_action": True} if n_states == 3 else {}
    by_state = np.arange(n_states)
    for given, meant in [
        (form(R.swapaxes(0, 1)), mean),
        (mean, mean),
        (by_state, by_state[:, None]),
    ]:
        env = td.MDP.from_arrays(form(P.swapaxes(0, 1)), given, gamma=0.5, **options)
        assert_allclose(td.solve(env).v, optimum(P, meant), atol=1e-6)


def test_barred_actions():
    # Puterman's example, as QuantEcon's manual has it.
    P, R = (
        np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]]),
        np.array([[5, 10], [-1, -np.inf]]),
    )
    empty = P * np.isfinite(R)[:, :, None]
    for arrays in ((P, R), (empty, np.nan_to_num(R, neginf=99))):
        env = td.MDP.from_arrays(*arrays, gamma=0.95)
        assert_allclose(td.solve(env).v, [-60 / 7, -20], atol=1e-5)
        assert "Barred" in env.notes[0]


def test_a_bare_dict():
    P = gym.make("FrozenLake-v1").unwrapped.P
    expected = td.solve("FrozenLake-v1", gamma=0.9)
    for env in (td.make(P, start=0), td.MDP.from_arrays(P, start=np.eye(16)[0])):
        best = td.solve(env, gamma=0.9)
        assert_allclose([*best.v, best.value], [*expected.v, expected.value], atol=1e-6)
    named = {"b": {"stay": [(1, "b", 1)], "go": [(1, "a", 5)]}, "a": {}}
    assert td.solve(named, gamma=0.5).value == pytest.approx(5)
    with pytest.raises(td.TdlabError, match="no entry"):
        td.make({0: {0: [(1, 7, 0)]}})


@pytest.mark.parametrize(
    ("drawing", "legend"),
    [
        ("ooX\nxoo", {"o": "free", "X": "wall", "x": "."}),
        ("  X\n   ", "X=wall, =free"),
        (np.array([[0, 0, 1], [0, 0, 0]]), None),
        (np.array([[0, 0, 1], [0, 0, 0]], bool), None),
        ([[1.0, 1.0, 0.0], [1.0, 1.0, 1.0]], {1: "free", 0: "wall"}),
        ([[0, 0, -1], [0, 0, 0]], {-1: "wall"}),
        ("0,0,1\r\n0,0,0\r\n", None),
        ("type octile\r\nheight 2\r\nwidth 3\r\nmap\r\n.GT\r\nS..\r\n", None),
    ],
)
def test_maps(drawing, legend):
    grid = td.gridworld(drawing, legend=legend, goals=[(2, 0)]).grid
    assert (["".join(row) for row in grid.cells], grid.wind) == (["..#", "..G"], ())


def test_a_map_that_belies_its_header():
    Path("a.map").write_text("type octile\nheight 3\nwidth 2\nmap\n..\n.@\n")
    with pytest.raises(td.TdlabError, match="3 rows of 2"):
        td.make("a.map", goals=[(0, 0)])


def test_field_names_survive_saving():
    Shop = collections.namedtuple("Shop", "stock sky")
    env = td.MDP.from_outcomes(lambda s, a: [(1, s, 1)], start=Shop(3, "sun"), actions=[0])
    td.train(env, td.QLearning(), steps=5, compiled=False).save("run.tdlab")
    labels = td.load("run.tdlab").encoder
    state = pickle.loads(pickle.dumps(labels[0]))
    assert labels.fields == env.states.fields == state._fields == ("stock", "sky")
    assert (state, state.sky, hash(state)) == ((3, "sun"), "sun", hash((3, "sun")))
    assert labels.index("3,sun") == labels.index(("3", "sun")) == labels.index("(3, 'sun')") == 0
