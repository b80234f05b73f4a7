"""What a user's method may be called, declare and hold."""

import re
import traceback

import numpy as np
import pytest
from helpers import same_state
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td
from tdlab.core.driver import Batch
from tdlab.features.encoding import Axis, Encoding
from tdlab.features.maps import FeatureMap
from tdlab.jit import primitives
from tdlab.studies.trials import Trial
from tdlab.values.traces import Traces

FIXED = {"alpha": 0.3, "epsilon": 0.2}


class Unfortunate(td.QLearning):
    """Its names are ones that a library might want for itself."""

    beta: float = -1.0
    lam: float = 7.0
    name: str = "mine"

    def setup(self, task):
        self.visits = task.action_values()
        self.preferences = task.action_values()
        self.pair = [task.state_values(), task.state_values(1.0)]
        self.average_reward = 0.0

    def experience(self, s, a):
        self.visits[s, a] += 1
        self.preferences[s, a] += self.beta

    def check(self, s):
        for store in self.pair:
            store[s] += self.lam

    def learn(self, s, a, r, s2, terminated):
        self.experience(s, a)
        self.check(s)
        self.average_reward += r
        super().learn(s, a, r, s2, terminated)


@pytest.mark.parametrize("compiled", [True, False])
def test_no_name_of_the_user_s_means_anything_to_tdlab(compiled):
    run = td.train("cliff", Unfortunate(**FIXED), episodes=30, seed=0, compiled=compiled)
    plain = td.train("cliff", td.QLearning(**FIXED), episodes=30, seed=0)
    assert_array_equal(run.q, plain.q)
    assert_array_equal(run.policy, plain.policy)
    run.save("run.tdlab")
    for memory in (run.memory, td.load("run.tdlab").memory):
        assert_array_equal(memory["visits"], plain.visits)
        assert_array_equal(memory["pair"], 7 * plain.visits.sum(axis=1) + [[0], [1]])
        assert memory["average_reward"] == plain.returns.sum()


class Declared(td.ControlMethod):
    weight = td.Setting(1.0, low=0, high=2, search=(0.5, 2))
    label: str = "linear:1"
    shape: tuple = (1, 2)

    def setup(self, task):
        self.weights_seen, self.last = 0.0, None

    def learn_step(self, s, a, r, s2, discount):
        self.weights_seen, self.last = self.weights_seen + self.weight, (s, a, self.last is None)
        self.q[s, a] += self.alpha * (r + discount * self.q.max(s2) - self.q[s, a])


def test_a_setting_declares_its_range_and_search_once():
    with pytest.raises(td.TdlabError, match="weight must be between 0 and 2"):
        Declared(weight=3)
    tuning = td.tune(
        "cliff", Declared(**FIXED), candidates=2, runs=1, steps=9, compiled=False, workers=1
    )
    assert tuning.space == {"weight": (0.5, 2)}


def test_any_float_may_follow_visits_and_plain_memory_is_saved():
    def train(steps):
        method = Declared(weight=td.Visits(power=1), shape=(3, 4), **FIXED)
        return td.train("cliff", method, steps=steps, seed=0, compiled=False, save="run.tdlab")

    whole, _ = train(90), train(40)
    harmonic = sum(1 / n for count in whole.visits.flat for n in range(1, count + 1))
    assert whole.memory["weights_seen"] == pytest.approx(harmonic)
    resumed = td.load("run.tdlab", method=Declared).resume(steps=50)
    assert (same_state(resumed, whole), resumed.method) == (True, whole.method)


class Cooling(td.QLearning):
    def end_episode(self, s, terminated):
        self.epsilon *= 0.9


@pytest.mark.parametrize("compiled", [True, False])
def test_a_rule_s_change_to_a_setting_holds_or_is_refused(compiled):
    run = td.train("cliff", Cooling(epsilon=1.0), episodes=5, compiled=compiled).resume(episodes=5)
    assert run.memory["epsilon"] == pytest.approx(0.9**10)
    with pytest.raises(td.TdlabError, match="Give the method a number for epsilon"):
        td.train("cliff", Cooling(), episodes=5, compiled=compiled)


class Astray(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        self.q[s + 1000 * (s == 36), a] = r


@pytest.mark.parametrize("env", ["cliff", td.make("CliffWalking-v1", live=True)], ids=repr)
def test_an_error_in_a_compiled_rule_names_its_line(env):
    with pytest.raises(IndexError, match="state that does not exist") as caught:
        td.train(env, Astray(epsilon=1), steps=10**6, seed=0)
    assert "self.q[s + 1000" in "".join(traceback.format_exception(caught.value))


def test_a_state_from_before_the_lookback_is_refused():
    class Nostalgic(td.ControlMethod):
        def setup(self, task):
            self.first = -1

        def learn(self, s, a, r, s2, terminated):
            self.first = s if self.first < 0 else self.first
            self.q[self.first, a] += 1

    with pytest.raises(IndexError, match="lookback"):
        td.train("MountainCar-v0", Nostalgic(), steps=9, compiled=False)


def test_compiled_code_is_checked_against_its_python():
    def two_faced(condition):
        return not condition

    two_faced.intrinsic = primitives.rarely.intrinsic

    def step(s, a, rng):
        return s, float(two_faced(s == 0)), True

    env = td.simulator(step, start=0, actions=[0])
    for call in (td.train, td.compare):
        with pytest.raises(td.CompileError, match="other results than in Python"):
            call(env, td.QLearning(), steps=99)


def test_a_twin_gives_the_same_bits_compiled_or_not():
    env = td.make("CartPole-v1", bins=(1, 1, 6, 3))
    runs = (td.train(env, td.QLearning(), steps=500, seed=0, compiled=c) for c in (True, False))
    assert same_state(*runs)


def test_a_study_runs_in_batches_and_a_broken_batch_is_not_hidden(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Trial, "_alone", lambda *_: pytest.fail("A run went alone."))
        for env in ("cliff", td.make("CartPole-v1", bins=(1, 1, 6, 3)), "maximisation-bias"):
            assert len(td.compare(env, td.QLearning(**FIXED), runs=9, steps=99).to_frame()) == 9
    monkeypatch.setattr(Batch, "_take", lambda *_: [][0])
    with pytest.raises(RuntimeError, match="A batch failed"):
        td.compare("cliff", td.QLearning(**FIXED), runs=9, steps=99)


def test_the_linear_store_takes_real_valued_features():
    class Powers(FeatureMap):
        def write(self, observation, s):
            self.indices[s], self.values[s] = [0, 1, 2], observation[0] ** np.arange(3)

    features = Powers(Encoding([], [Axis(0, 1, 1)], "features"), [1])
    features.allocate(3, lookback=1, binary=False)
    task = td.Task(3, 1, 1.0, 9, features=features)
    q, s = task.action_values(), features.encode(np.array([2.0]))
    q[s, 0] = 42.0
    assert_allclose(q.weights[:, 0], 42 * np.array([1, 2, 4]) / 21)
    assert features.features(np.array([3.0])).read(q.weights) == pytest.approx(2 + 12 + 72)
    traces = Traces(q, task, 0.0)
    traces.mark(q, s, 0, 0.5, False)
    traces.apply(q, 10.0, 1.0)
    assert (q[s, 0], traces.at(q, s, 0)) == pytest.approx((47, 0.5))


def test_every_public_name_is_documented():
    from helpers import ROOT

    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in td.__all__:
        public = getattr(td, name)
        assert re.search(rf"`(td\.)?{name}\b", reference), name
        assert public.__doc__, name
        members = vars(public).items() if isinstance(public, type) else ()
        for member, value in members:
            is_code = callable(value) or hasattr(value, "__get__")
            if is_code and member[0] != "_":
                inherited = (getattr(base, member, None) for base in public.__mro__)
                assert any(each is not None and each.__doc__ for each in inherited), (name, member)
