"""One identity of a problem: a change is named, and the same problem is never refused."""

import collections
import heapq
import json
import random
import threading
import time
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import ROOT, python, random_arrays
from scipy import stats

import tdlab as td
from tdlab.envs.identity import difference, identity_of

PRICE = 5
SETTINGS = types.SimpleNamespace(fee=1)
WINS = collections.Counter()


def note(entries, entry):
    entries.append(entry)


class Shop(gym.Env):
    """Random play never gets as far as the prize, nor the records that are kept there."""

    observation_space, action_space = spaces.Discrete(101), spaces.Discrete(2)
    tax = 0.5

    def __init__(self, bonus=1):
        self.bonus, self.table, self.demand = bonus, np.ones(3), stats.poisson(4)
        self.wins, self.log, self.heap, self.notes, self.rows = 0, [], [], [], [[0]]
        self.visits, self.made = np.zeros(101), time.time()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = int(self.np_random.integers(3))
        return self.x, {}

    def prize(self):
        self.wins += 1
        self.visits[self.x] += 1
        WINS["shop"] += 1
        log = self.log
        log.append(time.time() - self.made)
        heapq.heappush(self.heap, self.x)
        note(self.notes, self.x)
        for row in self.rows:
            row[0] += 1
        return PRICE * self.bonus - SETTINGS.fee - self.tax + self.table[2] + self.demand.mean()

    def step(self, action):
        self.x += int(action)
        return self.x, self.prize() if self.x == 100 else 0.0, self.x == 100, False, {}


def of(source, **options):
    return json.loads(json.dumps(identity_of(td.make(source, **options))))


def has_trajectory(identity):
    return any(key.startswith("trajectory") for key in identity)


def train(env):
    return td.train(env, td.QLearning(alpha=0.1, epsilon=1), steps=700, seed=0, compiled=False)


def test_each_aspect_of_a_model_is_named():
    P, R = random_arrays(0)
    mask = np.ones((6, 3), bool)
    mask[0, 0] = False
    saved = of(td.MDP.from_arrays(P, R))
    assert difference(saved, of(td.MDP.from_arrays(P, R, gamma=0.5, time_limit=3))) is None
    for words, env in {
        "start": td.MDP.from_arrays(P, R, start=1),
        "rewards": td.MDP.from_arrays(P, 2 * R),
        "transitions": td.MDP.from_arrays(random_arrays(1)[0], R),
        "allowed": td.MDP.from_arrays(P, R, mask=mask),
        "kind": Shop(),
    }.items():
        assert words in difference(saved, of(env))
    one, other = (
        of(td.MDP.from_outcomes(lambda s, a: [(1, s, 1)], start=0, actions=actions))
        for actions in (["buy", "sell"], ["sell", "buy"])
    )
    assert "actions" in difference(one, other)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda env, patch: patch.setitem(globals(), "PRICE", 6), "PRICE differs"),
        (lambda env, patch: patch.setattr(SETTINGS, "fee", 2), "fee differs"),
        (lambda env, patch: patch.setattr(Shop, "tax", 0.6), "tax differs"),
        (lambda env, patch: patch.setattr(env, "bonus", 2), "bonus differs"),
        (lambda env, patch: patch.setattr(env, "demand", stats.poisson(5)), "demand differs"),
        (lambda env, patch: env.table.fill(2), "table differs"),
        (lambda env, patch: patch.setattr(Shop, "prize", lambda _: 1), "the code of prize differs"),
    ],
)
def test_a_change_that_random_play_never_reaches(change, words, monkeypatch):
    shop = Shop()
    env = gym.wrappers.RecordEpisodeStatistics(shop)
    saved = of(env)
    change(shop, monkeypatch)
    assert difference(saved, of(env)) == words


def test_wrappers_and_their_settings():
    def clipped(most):
        return of(gym.wrappers.ClipReward(Shop(), 0, most))

    assert difference(clipped(3), clipped(3)) is None
    assert difference(clipped(3), clipped(4)) == "max_reward differs"
    assert "wrappers" in difference(of(Shop()), clipped(3))
    assert difference(of(Shop()), of(gym.wrappers.TimeLimit(Shop(), 9))) is None


@pytest.mark.parametrize("compiled", [True, False])
def test_a_simulator_s_closure_and_start(compiled):
    def walk(prize, start=0):
        def step(s, a, rng):
            return s + a, prize * (s == 99), s == 99

        return of(td.simulator(step, start=start, actions=[0, 1], compiled=compiled))

    assert has_trajectory(walk(1))
    assert difference(walk(1), walk(1.0)) is None
    assert difference(walk(1), walk(2)) == "prize differs"
    assert difference(walk(1), walk(1, start=1))


class Curriculum(Shop):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x += 10 * (self.wins > 0)
        return self.x, {}


class Locked(Shop):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    "make",
    [
        Shop,
        Curriculum,
        Locked,
        lambda: gym.wrappers.FrameStackObservation(Locked(), 2),
        lambda: gym.wrappers.FrameStackObservation(Shop(), 2),
        lambda: gym.wrappers.RecordEpisodeStatistics(gym.wrappers.NormalizeReward(Shop())),
        lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("Taxi-v4")),
        lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("Blackjack-v1")),
        lambda: gym.wrappers.ClipReward(gym.make("MountainCar-v0"), -1, 1),
    ],
)
def test_training_does_not_change_the_problem(make):
    env = make()
    fresh = of(env)
    train(env)
    trained = of(env)
    train(env)
    assert [difference(trained, now) for now in (fresh, of(env), of(make))] == [None] * 3
    assert getattr(env.unwrapped, "wins", 1) > 0


def test_only_a_copy_is_stepped_and_a_counter_does_not_hide_the_trajectory(monkeypatch):
    def prize(self):
        self.wins += 1
        self.log.append(self.x)
        return 1

    monkeypatch.setattr(Shop, "prize", prize)
    env = Shop()
    fresh, made = of(env), train(env).env
    env.x = 77
    assert identity_of(made) == fresh
    assert has_trajectory(fresh)
    assert env.x == 77


def test_settings_are_told_from_state_of_the_same_name():
    def starting(x, settings):
        class Copying(Shop):
            def reset(self, *, seed=None, options=None):
                self.x = x + settings.x
                return self.x, {}

        return of(Copying())

    one, two = types.SimpleNamespace(x=1), types.SimpleNamespace(x=2)
    assert has_trajectory(starting(1, one))
    assert difference(starting(1, one), starting(2, one)) == "x differs"
    assert difference(starting(1, one), starting(1, two)) == "x differs"


def test_state_that_copies_would_share_is_not_stepped():
    board = types.SimpleNamespace(position=7)

    class Shared(Shop):
        def step(self, action):
            board.position += 1
            return board.position % 100, 0.0, False, False, {}

    assert difference(of(Shared()), of(Shared)) is None
    assert board.position == 7


@pytest.mark.parametrize("source", ["numpy", "python", "own"])
def test_an_environment_that_ignores_its_seed(source):
    class Unseeded(Shop):
        rng = np.random.default_rng()

        def step(self, action):
            draws = {"numpy": np.random, "python": random, "own": self.rng}
            return 0, float(draws[source].random() < 1e-4), False, False, {}

    state = random.getstate()
    assert not has_trajectory(of(Unseeded()))
    assert not has_trajectory(of(Unseeded))
    assert random.getstate() == state


def test_another_process_agrees(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    names = ["access-control", "maximisation-bias", "Acrobot-v1"]
    script = (
        f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from test_identity import *;"
        f"print(json.dumps([of(source) for source in [Shop(), *{names}]]))"
    )
    assert json.loads(python("-c", script).stdout) == [of(source) for source in [Shop(), *names]]
