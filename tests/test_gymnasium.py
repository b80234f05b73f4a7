"""Whatever path an environment takes, it is the user's problem that is solved."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import acrobot, pendulum
from gymnasium.envs.classic_control import utils as control_utils
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack, frozen_lake
from helpers import Scripted, python

import tdlab as td

LAKE = "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv"
SLIPPERY, FIRM = pytest.approx(0.542026, abs=1e-6), pytest.approx(0.99**5, abs=1e-6)


def train(env, steps=300):
    method = td.QLearning(alpha=1, epsilon=1)
    return td.train(env, method, steps=steps, seed=0, compiled=False)


@pytest.fixture
def register(monkeypatch):
    def registered(name, entry_point, **kwargs):
        spec = gym.envs.registration.EnvSpec(name, entry_point, kwargs=kwargs)
        monkeypatch.setitem(gym.registry, name, spec)

    return registered


def test_workers_know_the_ids_that_a_program_registers():
    Path("program.py").write_text("""
import gymnasium as gym, tdlab as td

class Pay(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    def __init__(self, pay): self.pay = pay
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, self.pay, True, False, {}

cases = [(Pay, "Pay-v0"), ("__main__:Pay", "Pay"), (Pay, lambda: gym.make("Pay-v0"))]
for pay, (entry_point, source) in enumerate(cases, start=1):
    gym.register("Pay-v0", entry_point, kwargs={"pay": pay})
    study = td.compare(source, ["sarsa"], episodes=2, runs=2, workers=2, compiled=False)
    print(study.to_frame()["mean_return"].tolist())
""")
    result = python("program.py")
    assert result.stdout.splitlines() == ["[1.0, 1.0]", "[2.0, 2.0]", "[3.0, 3.0]"], result.stderr


def test_an_id_that_is_registered_again(register):
    register("Lake-v0", LAKE, is_slippery=True)
    assert td.solve("Lake-v0").value == SLIPPERY
    live = td.make("Lake-v0", live=True)
    register("Lake-v0", LAKE, is_slippery=False)
    assert td.solve("Lake-v0").value == FIRM
    assert len(live.to_gymnasium().unwrapped.P[0][0]) == 3
    assert td.make("Lake-v0").model is td.make("Lake-v0").model


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "value"),
    [
        ("Blackjack-v1", blackjack, "draw_card", lambda rng: 10),
        ("Blackjack-v1", blackjack, "score", blackjack.sum_hand),
        ("Blackjack-v1", blackjack, "deck", [10]),
        ("FrozenLake-v1", frozen_lake, "categorical_sample", lambda p, rng: 0),
        ("FrozenLake-v1", FrozenLakeEnv, "step", lambda self, a: (0, 1.0, True, False, {})),
        ("FrozenLake-v1", wrappers.TimeLimit, "step", gym.Wrapper.step),
        ("Pendulum-v1", pendulum, "DEFAULT_X", 0.1),
        ("Pendulum-v1", pendulum, "angle_normalize", abs),
        ("Acrobot-v1", acrobot.AcrobotEnv, "_terminal", lambda self: False),
        ("MountainCar-v0", control_utils, "maybe_parse_reset_bounds", lambda *_: (0, 0)),
    ],
)
def test_a_patched_module_is_stepped_live(name, owner, attribute, value, monkeypatch):
    assert not td.make(name).live
    with monkeypatch.context() as patch:
        patch.setattr(owner, attribute, value)
        assert td.make(name).live
    assert not td.make(name).live


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize(
    ("name", "attribute", "space"),
    [
        ("Pendulum-v1", "action_space", spaces.Box(-5, 5, (1,))),
        ("MountainCar-v0", "observation_space", spaces.Box(-9, 9, (2,))),
        ("Blackjack-v1", "action_space", spaces.Discrete(1)),
        ("FrozenLake-v1", "observation_space", spaces.Discrete(20)),
    ],
)
def test_changed_spaces_are_stepped_live(name, attribute, space, inside):
    env = gym.make(name)
    setattr(env.unwrapped if inside else env, attribute, space)
    assert td.make(env).live


class Timed(FrozenLakeEnv):
    def reset(self, **options):
        self.t = 0
        return super().reset(**options)

    def is_over(self):
        return self.t == 7

    def step(self, a):
        self.t += 1
        *outcome, _, info = super().step(a)
        return *outcome, self.is_over(), info


def test_an_import_keeps_the_shortest_time_limit():
    limited = wrappers.TimeLimit(FrozenLakeEnv(), 10)
    twice = wrappers.TimeLimit(gym.make("FrozenLake-v1"), 500)
    watched = wrappers.RecordEpisodeStatistics(Timed())
    limits = [td.MDP.from_gymnasium(env).time_limit for env in (limited, twice, watched)]
    assert limits == [10, 100, 7]


def test_an_import_refuses_what_its_table_leaves_out():
    corridor = {"desc": ["S" + "F" * 300 + "G"]}

    class Jackpot(FrozenLakeEnv):
        def step(self, a):
            s, reward, *rest = super().step(a)
            return s, reward + (s == 299), *rest

    class Fenced(Timed):
        def is_over(self):
            return self.s == 2

    for env, words in [
        (wrappers.TransformReward(FrozenLakeEnv(**corridor), lambda r: 9 * r), "TransformReward"),
        (wrappers.TimeLimit(Jackpot(**corridor, is_slippery=False), 20), "does not match"),
        (Fenced(), "truncates"),
    ]:
        with pytest.raises(td.TdlabError, match=words):
            td.MDP.from_gymnasium(env)


@pytest.mark.parametrize("word", ["no", "Off", "False", "0"])
def test_words_for_false(word):
    class Lake(FrozenLakeEnv):
        def __init__(self, **options):
            super().__init__(**options)

    assert td.solve(td.make("FrozenLake-v1", is_slippery=word, live=word)).value == FIRM
    assert len(td.make(Lake, is_slippery=word).to_gymnasium().P[0][0]) == 1
    assert td.make("cliff", kings=word).n_actions == 4
    assert not td.make("Taxi-v4", mask=word).model.is_masked
    assert not td.make("MountainCar-v0", bins=3, nearest=word).encoding.nearest
    with pytest.raises(td.TdlabError, match="is_slippery must be true or false"):
        td.make("FrozenLake-v1", is_slippery=f"{word}pe")


def sent_under(mask, space):
    env = Scripted(0, [(0, 0.0, True, False)], action_space=space, info={"action_mask": mask})
    train(env)
    return {tuple(np.ravel(action).tolist()) for action in env.sent}


def test_masks_of_joint_actions():
    square, oblong = spaces.MultiDiscrete([2, 2]), spaces.MultiDiscrete([2, 3])
    assert sent_under(([1, 0], [0, 1]), square) == {(0, 1)}
    assert len(sent_under(np.ones(4), square)) == 4
    assert sent_under(np.array([0, 1, 1, 0, 1]), oblong) == {(1, 0), (1, 2)}
    assert sent_under(np.array([0, 1, 0, 0, 0, 1]), oblong) == {(0, 1), (1, 2)}
    for mask, space, words in [
        (np.array([1, 0, 0, 1]), square, "each joint action, or"),
        ([1, 0, 0, 1], spaces.MultiBinary(2), "each joint action, or"),
        (([1, 0, 1], [0, 1]), oblong, r"lists of \[2, 3\]"),
        (np.arange(3), spaces.Discrete(3), "each 0 or 1"),
    ]:
        with pytest.raises(td.TdlabError, match=words):
            sent_under(mask, space)


@pytest.mark.parametrize("options", [{}, {"bins": 4}, {"bins": 4, "nearest": True}])
def test_a_dimension_with_one_value(options):
    space, seen = spaces.Box(np.float32([0, 0]), np.float32([1, 0])), np.float32([0.9, 0])
    env = Scripted(seen, [(seen, 2.0, True, False)], space, space)
    run = train(td.make(env, **options))
    assert run.values(seen) == pytest.approx([2, 2, 2])


@pytest.mark.parametrize(
    ("space", "last"),
    [
        (spaces.Discrete(6, start=250, dtype=np.uint8), np.uint8(255)),
        (spaces.MultiDiscrete([6], np.uint8, start=[250]), np.uint8([255])),
    ],
)
def test_spaces_that_fill_their_type(space, last):
    env = Scripted(last, [(last, 2.0, True, False)], space, space)
    assert train(env).values(last).tolist() == [2] * 6
    assert {np.ravel(action)[0] for action in env.sent} == set(range(250, 256))


@pytest.mark.parametrize("options", [{}, {"bins": 4}])
def test_a_state_of_one_whole_and_one_real_number(options):
    def step(state, action, rng):
        return (rng.integers(-1, 2), rng.random()), state[0], False

    env = td.simulator(step, start=(0, 0.5), actions=[0], gamma=0, **options)
    assert "18014" not in repr(env)
    run = train(env, 3000)
    assert [run.values((n, 0.5))[0] for n in (-1, 0, 1)] == pytest.approx([-1, 0, 1], abs=0.1)


@pytest.mark.parametrize("name", ["Missing-v0", "no_such_package:Walk-v0", "Hopper-v3"])
def test_an_id_whose_package_is_missing(name, register):
    register("Missing-v0", "no_such_package:Walk")
    for call in (td.make, td.MDP.from_gymnasium):
        with pytest.raises(td.TdlabError, match="package"):
            call(name)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("log.json", b'[{"s": 1}]', "no column 'state'"),
        ("shop.py", b"import tdlab", "neither a map nor a table"),
        ("book.xlsx", b"PK\x03\x04\xff", "damaged"),
        ("table.txt", b"state,action,next_state\n", "no column 'reward'"),
    ],
)
def test_an_unknown_file_is_no_maze(name, content, words):
    Path(name).write_bytes(content)
    with pytest.raises(td.TdlabError, match=words):
        td.make(name)
    Path("level").write_text("S.G")
    assert td.make("level").n_states == 3


class Interrupted(gym.Env):
    """Calls `meanwhile` in the middle of its first episode, as a training callback would."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return 0, {}

    def step(self, action):
        self.x += 1
        if self.x == 2 and (meanwhile := vars(self).pop("meanwhile", None)):
            meanwhile()
        return self.x, 1.0, self.x == 5, False, {}


def test_a_second_user_of_an_object_gets_a_copy_or_an_error():
    env, returns = Interrupted(), []
    env.meanwhile = lambda: returns.extend(train(env, 11).returns)
    assert train(env, 10).returns.tolist() == returns == [5, 5]

    env.lock, env.meanwhile = threading.Lock(), lambda: train(env)
    with pytest.raises(td.TdlabError, match="middle of an episode"):
        train(env)
    assert train(env, 10).returns.tolist() == [5, 5]


def test_a_stock_task_that_needs_another_package():
    pytest.importorskip("Box2D")
    assert td.make("LunarLander-v3", bins=1).live
