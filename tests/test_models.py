"""Environments with a model: arrays, grids, outcome functions and Gymnasium's tables."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TransformReward
from helpers import random_arrays
from numpy.testing import assert_allclose
from scipy import sparse

import tdlab as td
from tdlab.core.alias import AliasTables
from tdlab.core.random import WORLD, Random

UP, DOWN, RIGHT, LEFT = range(4)


def outcomes(env, s, a):
    model, found = env.model, {}
    for i in range(*model.offsets[s * env.n_actions + a :][:2]):
        key = model.next_state[i], model.reward[i], model.terminated[i]
        found[key] = found.get(key, 0) + model.probability[i]
    return found


def test_wind_blows_from_the_column_being_left():
    env = td.make("windy")
    assert outcomes(env, 36, RIGHT) == {(57, -1, False): 1}
    assert outcomes(env, 38, LEFT) == {(47, -1, False): 1}


def test_falls():
    assert outcomes(td.make("cliff"), 0, RIGHT) == {(1, -100, True): 1}
    assert outcomes(td.make("cliff", fall="restart"), 13, DOWN) == {(0, -100, False): 1}
    two_starts = td.gridworld("SCS\n..G", fall="restart")
    assert outcomes(two_starts, 3, RIGHT) == {(3, -100, False): 0.5, (5, -100, False): 0.5}


def test_slips_walls_and_rewards():
    env = td.gridworld(
        3, 3, walls=[(0, 1)], goals=(1, 2), slip=0.2, goal_reward=5, rewards={(2, 1): -7}
    )
    assert outcomes(env, 4, UP) == pytest.approx(
        {(7, 5, True): 0.8, (4, -1, False): 0.1, (5, -7, False): 0.1}
    )
    assert np.count_nonzero(env.model.start) == 7
    assert outcomes(td.gridworld(["G", "#", ".", "S"], wind=[3]), 0, UP) == {(1, -1, False): 1}


@pytest.mark.parametrize(
    "text",
    [
        "S.#G\n.C..\n0010\n",
        "\ufeff\r\ns . # g\r\n\r\n. c . .  \r\nwind: 0 0 1 0\r\n",
        "S,.,#,G\n.,C,.,.\n,,,\n0,0,1,0",
        "  S;F;#;G\n  F;H;F;F\n  0\t0\t1\t0",
    ],
)
def test_maps_as_people_type_them(text):
    Path("map.txt").write_bytes(text.encode())
    by_hand = td.gridworld(
        4, 2, start=(0, 1), goals=[(3, 1)], walls=[(2, 1)], cliffs=[(1, 0)], wind=[0, 0, 1, 0]
    )
    env = td.make("map.txt")
    assert all(outcomes(env, s, a) == outcomes(by_hand, s, a) for s in range(8) for a in range(4))
    assert env.model.start[4] == 1
    assert str(env).splitlines()[2:] == ["   1 S . # G", "   0 . C . .", "wind 0 0 1 0"]


def broken(where, value, reward=False):
    P, R = random_arrays(0)
    (R if reward else P)[where] = value
    return td.MDP.from_arrays(P, R)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: td.gridworld("S..\n\n.G"), "line 3 has 2 cells"),
        (lambda: td.gridworld("S..\n.xG"), "Line 2, column 2"),
        (lambda: td.gridworld("S  G"[:1] + "  .G"), "Line 1, column 2"),
        (lambda: td.gridworld(3, 3, goals=[(3, 0)]), r"\(3, 0\) is outside"),
        (lambda: td.gridworld(3, 3, goals=[(0, 0)], start=(0, 0)), "already G"),
        (lambda: td.gridworld(10**6, 10**6), "too large for memory"),
        (lambda: td.make("cliff", slipp=0.1), "Did you mean 'slip'"),
        (lambda: td.make("clif"), "Did you mean 'cliff'"),
        (lambda: td.make("Taxi-v3"), "Taxi-v4"),
        (lambda: td.make("CliffWalking-v0"), "CliffWalking-v1"),
        (lambda: td.make("Taxi-v4", rainy=True), "rainy"),
        (lambda: td.make("missing.txt"), "Cannot read missing.txt"),
        (lambda: broken((2, 1), 0.5), "state 2, action 1, the probabilities sum to 3"),
        (lambda: broken((3, 0, 0), -1), "state 3, action 0, a probability is -1"),
        (lambda: broken((1, 2), np.nan, reward=True), "state 1, action 2, a reward is nan"),
        (lambda: td.MDP.from_arrays(np.ones((2, 3, 4)) / 3, np.ones((3, 2))), "must have shape"),
        (lambda: td.MDP.from_arrays(*random_arrays(0), start=[1, 0]), "distribution over the 6"),
        (lambda: td.MDP.from_arrays(*random_arrays(0), mask=np.zeros((6, 3))), "state 0 no action"),
        (lambda: td.MDP.from_arrays(sparse.coo_array((10**10, 10**8)), []), "too large for memory"),
        (
            lambda: td.MDP.from_outcomes(
                lambda s, a: [(1, s + 1, 0)], start=0, actions=[0], max_states=99
            ),
            "More than 99",
        ),
        (
            lambda: td.MDP.from_outcomes(lambda s, a: [(0.5, s, 0)], start="x", actions=["y"]),
            "state 'x', action 'y'",
        ),
    ],
)
def test_bad_models_are_refused_with_the_place(make, words):
    with pytest.raises(td.TdlabError, match=words):
        make()


def test_dense_and_sparse_arrays_agree_and_are_not_shared():
    P, R = random_arrays(0)
    dense = td.MDP.from_arrays(P, R)
    for rewards in ((P * R).sum(axis=2), sparse.csr_array(R.reshape(18, 6))):
        rows = sparse.csr_array(P.reshape(18, 6))
        env = td.MDP.from_arrays(rows, rewards)
        rows.data[:], rows.indices[:] = 0, 0
        assert_allclose(td.solve(env).v, td.solve(dense).v, atol=1e-6)
    assert list(dense.model.terminal) == [False] * 5 + [True]
    assert_allclose(dense.model.start, [0.2] * 5 + [0])


def test_a_next_state_listed_twice():
    assert outcomes(td.make("FrozenLake-v1"), 0, 0)[0, 0, False] == pytest.approx(2 / 3)
    env = td.make("CliffWalkingSlippery-v1")
    assert {key[1] for key in outcomes(env, 36, 0) if key[0] == 36} == {-1, -100}
    always_up = td.TD0(policy=np.zeros(48, int))
    assert set(td.train(env, always_up, episodes=200, time_limit=1, seed=0).returns) == {-1, -100}


def test_a_wrapper_or_a_change_is_never_mistaken_for_the_table():
    doubled = TransformReward(gym.make("CliffWalking-v1"), lambda r: 2 * r)
    run = td.train(doubled, td.QLearning(alpha=1, epsilon=0.1), gamma=1, episodes=400, seed=0)
    assert run.v[36] == -26
    for refuse in (td.solve, td.MDP.from_gymnasium):
        with pytest.raises(td.TdlabError):
            refuse(doubled)

    class Subclass(FrozenLakeEnv):
        pass

    patched = gym.make("FrozenLake-v1")
    patched.unwrapped.step = lambda a: (0, 1.0, True, False, {})
    fickle = td.make("Taxi-v4", fickle_passenger=True)
    assert all(td.make(env).model is None for env in (Subclass(), patched, fickle))
    assert td.train(fickle, steps=100).grade(episodes=2).best_value is None
    assert td.make(gym.make("FrozenLake-v1", max_episode_steps=9)).time_limit == 9


def test_a_third_party_table_is_checked_against_step():
    class Lake(FrozenLakeEnv):
        pass

    class Lying(FrozenLakeEnv):
        def step(self, a):
            return super().step(a if self.np_random.random() < 0.7 else 0)

    assert td.solve(td.MDP.from_gymnasium(Lake())).value == pytest.approx(0.542026, abs=1e-6)
    assert td.solve(td.MDP.from_gymnasium("Taxi-v4")).value == pytest.approx(6.327464, abs=1e-6)
    for env in (Lying(), gym.make("Taxi-v4", fickle_passenger=True)):
        with pytest.raises(td.TdlabError, match="does not match"):
            td.MDP.from_gymnasium(env)


@pytest.mark.filterwarnings("ignore:.*(spec|infinity|Box|unwrapped)")
@pytest.mark.parametrize("name", ["cliff", "gambler", "access-control", "maximisation-bias"])
def test_exports_pass_gymnasium_s_checker(name):
    exported = td.make(name).to_gymnasium()
    check_env(exported, skip_render_check=True)
    assert exported.action_space.n == td.make(name).n_actions


@pytest.mark.parametrize("options", [{}, {"sab": False, "natural": True}])
def test_blackjack_s_model_against_real_games(options):
    env, real = (
        td.make("Blackjack-v1", gamma=1, **options),
        td.make("Blackjack-v1", gamma=1, live=True, **options),
    )
    policy = td.solve(env).policy
    played = td.evaluate(real, policy, episodes=40_000)
    assert played.value == pytest.approx(td.evaluate(env, policy).value, abs=0.02)

    # The natural is the one place where the observation hides something.
    game, naturals = env.to_gymnasium(), []
    while len(naturals) < 600:
        if game.reset(seed=None if naturals else 0)[0][0] == 21 or not naturals:
            naturals.append(game.step(0)[1])
    hidden = env.model.start[704:]
    expected = env.model.expected_reward[1408::2] @ hidden / hidden.sum()
    assert np.mean(naturals[1:]) == pytest.approx(expected, abs=0.06)


def test_blackjack_does_not_bootstrap_from_the_repeated_observation():
    run = td.train("Blackjack-v1", td.QLearning(), steps=10**6, seed=0)
    assert run.q.shape == (704, 2)
    assert np.abs(run.q).max() <= 1
    assert (run.act((20, 10, 0)), run.act((8, 10, 0))) == (0, 1)


def test_a_map_holds_rewards_and_is_written_back():
    rewards = {(1, 0): -0.5, (2, 1): 10, (0, 1): -7}
    by_hand = td.gridworld("C.G\nS..\n0 -1 0", rewards=rewards)
    assert by_hand.grid.to_text() == "C(-7) .       G(10)\nS     .(-0.5) .\n0     -1      0\n"
    typed = ["c(-7).G(+1e1)\nS.(-.5).\n0,-1,0", by_hand.grid.to_text()]
    for env in map(td.gridworld, typed):
        assert env.grid.rewards == {1: -0.5, 5: 10, 3: -7}
        assert all(outcomes(env, s, UP) == outcomes(by_hand, s, UP) for s in range(6))
    for bad in ("S#(1)G", "S (1) G", "S.G(x1)", "S.G(nan)", "S.G\n0 1(2) 0"):
        with pytest.raises(td.TdlabError, match=r"as in G\(10\)"):
            td.gridworld(bad)


@pytest.mark.parametrize("widths", [[3, 3, 3], [3, 2, 3], [1, 9, 1]], ids=str)
def test_alias_tables_draw_each_entry_at_its_rate_however_they_are_padded(widths):
    rng, offsets = np.random.default_rng(0), np.cumsum([0, *widths])
    probability = np.concatenate([rng.dirichlet(np.ones(width)) for width in widths])
    values = rng.permutation(len(probability))
    tables, stream = AliasTables(offsets, probability, values), Random(0, WORLD)
    places, drawn = np.transpose([tables.draw(k % 3, stream) for k in range(12_000)])
    assert (drawn == values[places]).all()
    assert_allclose(np.bincount(places, minlength=len(values)) / 4000, probability, atol=0.03)
