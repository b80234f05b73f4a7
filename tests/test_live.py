"""Gymnasium environments stepped live, and continuous observations."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import METHODS, Scripted, compiling, plain
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td
from tdlab.core.random import Random

BOX = spaces.Box(-1, 1, (2,))


class Sampled(gym.Env):
    """Shows one of four observations, and pays for the action with its parity."""

    def __init__(self, space):
        self.observation_space, self.action_space = space, spaces.Discrete(2)
        space.seed(0)
        self.shown = []
        while len(self.shown) < 4:
            if repr(sample := space.sample()) not in map(repr, self.shown):
                self.shown.append(sample)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = self.np_random.integers(4)
        return self.shown[self.which], {}

    def step(self, action):
        return self.shown[0], float(action == self.which % 2), True, False, {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        pytest.param(spaces.Discrete(10**18), marks=plain),
        pytest.param(spaces.MultiDiscrete([3, 4], start=[5, -1]), marks=plain),
        spaces.MultiDiscrete([1000] * 9),
        pytest.param(spaces.MultiBinary(3), marks=plain),
        pytest.param(spaces.MultiBinary((10, 10)), marks=plain),
        pytest.param(BOX, marks=plain),
        spaces.Box(0, 1, (20,)),
        pytest.param(spaces.Box(0, 255, (3, 3), np.uint8), marks=plain),
        pytest.param(spaces.Text(5), marks=plain),
        pytest.param(spaces.Tuple((spaces.Discrete(2), BOX)), marks=plain),
        spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple((spaces.MultiBinary(2), spaces.Text(2)))),
    ],
    ids=str,
)
def test_observation_spaces(space):
    env = Sampled(space)
    run = td.train(env, td.QLearning(alpha=0.5, epsilon=0.5), steps=500, seed=0)
    run.save("run.tdlab")
    for each in (run, td.load("run.tdlab")):
        assert [each.act(observation) for observation in env.shown] == [0, 1, 0, 1]
    assert run.grade().score == 1


@plain
def test_discrete_spaces_that_do_not_start_at_zero():
    env = Scripted(
        -2, [(2, 1.0, True, False)], spaces.Discrete(5, start=-2), spaces.Discrete(5, start=-2)
    )
    run = td.train(env, td.QLearning(alpha=1, epsilon=0, initial=np.eye(5) / 2), episodes=1)
    assert (env.sent, run.q[0, 0], run.act(-2), run.states[0]) == ([-2], 1, -2, -2)


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), 6),
        (spaces.Box(-1, 3, (2,)), 9),
        (spaces.MultiBinary(2), 4),
    ],
)
@plain
def test_action_spaces(space, count):
    env = Scripted(0, [(0, 0.0, True, False)], action_space=space)
    td.train(env, td.QLearning(), steps=300, seed=0)
    assert all(action in space for action in env.sent)
    assert len({tuple(action) for action in env.sent}) == count


def test_pendulum_s_levels_reach_the_ends():
    assert [action[0] for action in td.make("Pendulum-v1").actions.names] == [-2, 0, 2]


EPISODIC = [cls for cls in METHODS.values() if not cls()._average]


@pytest.mark.parametrize("cls", compiling([td.SarsaLambda, td.DynaQ, td.OptimisticDyna], EPISODIC))
def test_every_method_keeps_a_live_mask_while_states_grow(cls):
    class Corridor(gym.Env):
        observation_space = spaces.Dict(x=spaces.Discrete(10**9), action_mask=spaces.MultiBinary(3))
        action_space = spaces.Discrete(3)

        def seen(self):
            return {"x": 1000 * self.x, "action_mask": np.arange(3) != self.x % 3}

        def reset(self, *, seed=None, options=None):
            self.x = 0
            return self.seen(), {}

        def step(self, action):
            assert action != self.x % 3
            self.x += 1
            return self.seen(), -1.0, self.x == 150, False, {}

    run = td.train(Corridor, cls(), episodes=4, seed=0)
    assert len(run.v) == len(run.states) == 151
    assert run.v[149] < 0
    if run.q is not None:
        assert np.isinf(run.q[np.arange(150), np.arange(150) % 3]).all()


@plain
def test_live_taxi_is_seeded_once_and_masked():
    env = td.make("Taxi-v4", live=True)
    one, other = (td.train(env, episodes=60, time_limit=1, seed=4) for _ in range(2))
    assert_array_equal(one.q, other.q)
    assert one.visits.any(axis=1).sum() > 40
    assert not one.visits[~td.make("Taxi-v4").model.mask].any()
    unmasked = td.train(td.make("Taxi-v4", live=True, mask=False), steps=500, seed=0)
    assert unmasked.visits[~td.make("Taxi-v4").model.mask].any()


@plain
def test_a_mask_that_only_step_gives_is_not_ignored():
    class Late(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0], {}

    with pytest.raises(td.TdlabError, match="in step but none in reset"):
        td.train(Late(gym.make("Taxi-v4")), steps=10)
    assert td.train(td.make(Late(gym.make("Taxi-v4")), mask=False), steps=10).steps == 10


def test_grading_leaves_a_live_run_as_it_was():
    env = gym.make("FrozenLake-v1")
    one, other = (td.train(td.make(env, live=True), steps=3000, seed=1) for _ in range(2))
    low, high = one.grade(episodes=4000).interval
    within_limit = td.evaluate("FrozenLake-v1", one.policy, horizon=100).value
    assert low - 0.01 < within_limit < high + 0.01
    assert_array_equal(one.resume(steps=500).q, other.resume(steps=500).q)


def test_the_user_s_exception_arrives_with_its_traceback_and_the_run():
    class Fragile(Scripted):
        def step(self, action):
            if len(self.sent) == 10:
                raise KeyError("mine")
            return super().step(action)

    with pytest.raises(KeyError, match="mine") as caught:
        td.train(Fragile(0, [(1, 1.0, True, False)]), td.QLearning(alpha=1), steps=100)
    assert caught.traceback[-1].name == "step"
    assert (caught.value.run.steps, caught.value.run.q[0, 0]) == (10, 1)


class OldReset(Scripted):
    def reset(self):
        return 0


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (
            Scripted(0, [(3, 0.0, False, False)]),
            "dimension 0 is 3, and must be a whole number from 0 to 2",
        ),
        (Scripted(-1, []), "dimension 0 is -1"),
        (Scripted(0, [(0.5, 0.0, False, False)]), "dimension 0 is 0.5"),
        (Scripted(0, [("a", 0.0, False, False)]), "does not fit"),
        (
            Scripted(np.zeros(2), [(np.array([0, np.nan]), 0.0, False, False)], BOX),
            "dimension 1 is nan",
        ),
        (Scripted(np.zeros(2), [(np.array([7.0, 0]), 0.0, False, False)], BOX), "dimension 0 is 7"),
        (Scripted(np.zeros(2), [(np.zeros(1), 0.0, False, False)], BOX), r"shape is \(1,\)"),
        (Scripted(0, [(0, math.nan, False, False)]), "reward that is NaN"),
        (Scripted(0, [(0, np.ones(2), False, False)]), "reward must be a single number"),
        (Scripted(0, [(0, 0.0, False)]), "old gym API"),
        (OldReset(0, []), "old gym API"),
        (Scripted(0, [], info={"action_mask": [0]}), "allows no action"),
        (Scripted(0, [], info={"action_mask": [1, 1]}), "needs 1 flags"),
        (gym.make_vec("FrozenLake-v1", 2), "vector environment"),
    ],
)
def test_faulty_environments_get_a_message(env, words):
    with pytest.raises(td.TdlabError, match=words):
        td.train(env, td.QLearning(), steps=10)


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Pendulum-v1"])
def test_twins_step_as_gymnasium_does(name):
    env, real, rng = td.make(name), gym.make(name).unwrapped, Random(0, 0)
    twin, mine, ends, starts = env.dynamics(), np.zeros(real.observation_space.shape), 0, []
    assert not env.live
    for episode in range(30):
        twin.reset(mine, rng)
        starts.append((mine.copy(), real.reset(seed=episode)[0]))
        for _ in range(300):
            hidden = [
                vars(twin)[angle] for angle in ("angle", "shoulder", "elbow") if angle in vars(twin)
            ]
            real.state = np.array([*hidden, *mine[2 * len(hidden) :]])
            # Pushing with the motion reaches the goals, the walls and the speed limits.
            a = (
                rng.integers(env.n_actions)
                if episode % 2
                else (env.n_actions - 1) * int(mine[-1] > 0)
            )
            theirs, their_reward, their_end, _, _ = real.step(env.actions[a])
            reward, terminated, _ = twin.step(mine, a, rng)
            assert_allclose(mine, theirs, rtol=1e-6, atol=1e-6)
            assert (reward, terminated) == (pytest.approx(their_reward), their_end)
            if terminated:
                ends += 1
                break
    assert ends or name == "Pendulum-v1"
    spread = np.ptp(starts, axis=0)
    assert_allclose(spread[0], spread[1], rtol=0.5, atol=1e-3)


def test_a_twin_stands_in_only_for_the_unmodified_environment():
    heavy = gym.make("CartPole-v1")
    heavy.unwrapped.gravity = 20
    changed = [
        td.make(heavy, bins=1),
        td.make("CartPole-v1", sutton_barto_reward=True, bins=1),
        td.make("Pendulum-v1", g=9.8),
        td.make(gym.wrappers.ClipReward(gym.make("MountainCar-v0"), 0, 1)),
    ]
    assert all(env.live for env in changed)
    assert not td.make(gym.make("MountainCar-v0")).live


def state_of(x, **options):
    env = Scripted(
        np.array([x]), [(np.array([x]), 0.0, True, False)], spaces.Box(-10, 10, (1,), float)
    )
    run = td.train(td.make(env, **options), steps=1, compiled=False)
    return run.visits.argmax(), run.clipped


@given(st.floats(-10, 10))
def test_bins(x):
    x = round(x, 3) + 1e-4 * (x < 9)
    assert state_of(x, bins=4, bounds=(-2, 2))[0] == np.digitize(x, [-1, 0, 1])
    assert state_of(x, edges=[-3, 0.5, 4])[0] == np.digitize(x, [-3, 0.5, 4])
    state, clipped = state_of(x, bins=3, bounds=(-2, 2), nearest=True)
    assert state == np.abs(np.array([-2, 0, 2]) - x).argmin()
    assert bool(clipped) == (abs(x) > 2)


def test_a_run_is_evaluated_in_its_own_coding():
    run = td.train(td.make("CartPole-v1", bins=(1, 1, 6, 3)), steps=10**6, seed=0)
    assert td.evaluate("CartPole-v1", run) == td.evaluate(run.env, run)
    with pytest.raises(td.TdlabError, match="differ"):
        td.evaluate("MountainCar-v0", run)


def test_infinite_bounds_are_found_or_named():
    axes = td.make("CartPole-v1", bins=(1, 1, 6, 3)).encoding.axes
    assert (axes[1].high, 2 < axes[3].high < 4) == (math.inf, True)
    old = spaces.Box(-np.float32([1, 3.4e38, 1, 3.4e38]), np.float32([1, 3.4e38, 1, 3.4e38]))
    with pytest.raises(td.TdlabError, match=r"Dimensions \[1, 3\]"):
        td.Agent(td.Sarsa(), old, 2, bins=4)


def test_a_step_on_tiles_moves_the_estimate_by_alpha_and_its_neighbours_less():
    agent = td.Agent(
        td.QLearning(alpha=0.5, epsilon=0, initial=1), spaces.Box(0, 1, (1,)), 1, tiles=4, tilings=8
    )
    agent.learn([0.5], 0, 9.0, [0.5], terminated=True)
    assert_allclose([agent.values([x])[0] for x in (0.5, 0.625, 0.75, 0.1)], [5, 3, 1, 1])


COUNTING = {"planning", "estimators", "bonus", "curiosity"}
ON_TILES = [cls for cls in METHODS.values() if not COUNTING & {*cls._settings}]
# Between them, these use all that a linear store can do.
COMPILED = [td.TDLambda, td.TrueOnlineSarsaLambda, td.DoubleQLearning, td.ActorCriticLambda]


@pytest.mark.parametrize("cls", compiling(COMPILED, ON_TILES))
def test_every_method_but_the_planners_learns_on_tiles(cls):
    def step(x, a, rng):
        return rng.random(), x + (a == (x > 0.5)), False

    env = td.simulator(step, start=0.5, actions=[0, 1], bounds=(0, 1), gamma=0.5, time_limit=20)
    if cls in COMPILED:
        run = td.train(env, cls(), steps=100_000, seed=0)
    else:  # Few steps need more exploring.
        method = cls(epsilon=0.5) if "epsilon" in cls._settings else cls()
        run = td.train(env, method, steps=2500, seed=0)
    assert run.q is None
    if cls._predicts:
        assert [run.values(0.2), run.values(0.8)] == pytest.approx([1.7, 2.3], abs=0.15)
    else:
        assert [run.act(x) for x in (0.1, 0.3, 0.7, 0.9)] == [0, 0, 1, 1]


@pytest.mark.parametrize(("name", "target"), [("CartPole-v1", 450), ("MountainCar-v0", -110)])
def test_defaults_solve_the_real_environment(name, target):
    run, real, total = td.train(name, seed=0), gym.make(name), 0
    for seed in range(20):
        observation, over = real.reset(seed=seed)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = real.step(run.act(observation))
            total, over = total + reward, terminated or truncated
    assert total / 20 > target
