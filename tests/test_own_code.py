"""Users' simulators and update rules, the step-wise agent, and the compile cache."""

import os
import random
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from helpers import METHODS, Scripted, plain, python
from numpy.testing import assert_array_equal

import tdlab as td
from tdlab.errors import CompileError

Place = namedtuple("Place", "x lit")
PAY = [0.5, 5]


def clipped(x):
    return min(max(x, -2), 2)


def walk(place, action, rng):
    x = clipped(place.x + (1 if action == "right" else -1))
    return Place(x, rng.random() < 0.5), PAY[int(x > 0)] * float(abs(x) == 2), abs(x) == 2


@pytest.mark.parametrize("compiled", [True, False])
def test_a_simulator_keeps_the_user_s_labels(compiled):
    env = td.simulator(
        walk,
        start=[Place(0, False), Place(-1, True)],
        actions=["left", "right"],
        gamma=0.9,
        compiled=compiled,
    )
    run = td.train(env, steps=20_000, seed=0)
    assert run.act(Place(-1, True)) == "right"
    assert run.values((0, False)) == pytest.approx([0.9**3 * 5, 0.9 * 5], abs=0.01)
    assert run.to_frame().set_index("state")["action"].to_dict()[1, True] == "right"
    assert set(run.record(5)["action"]) == {"right"}


@pytest.mark.parametrize("compiled", [True, False])
def test_a_last_state_may_be_none(compiled):
    def step(state, action, rng):
        if state[0] == 3:
            return None, 1.0, action == 0
        return (state[0] + 1, 0), 0.0, False

    def train(action):
        env = td.simulator(step, start=(0, 0), actions=[action], gamma=0.5, compiled=compiled)
        return td.train(env, td.QLearning(alpha=1), episodes=10)

    assert train(0).values((0, 0)) == pytest.approx([0.125])
    with pytest.raises(td.TdlabError, match="None as the next state"):
        train(1)


@plain
def test_plain_python_takes_any_label():
    def step(state, action, rng):
        return {"new": "worn", "worn": "new"}[state], {"new": 1}.get(state, 0), False

    with pytest.raises(CompileError, match="compiled=False"):
        td.simulator(step, start="new", actions=[0])
    run = td.train(
        td.simulator(step, start="new", actions=[0], gamma=0.5, compiled=False), steps=2000
    )
    assert dict(zip(run.states, run.v, strict=True)) == pytest.approx({"new": 4 / 3, "worn": 2 / 3})


def test_a_growing_simulator_resumes_and_compares_exactly():
    def step(x, a, rng):
        return x + rng.integers(-20, 21) + a, -abs(x) / 100, False

    env = td.simulator(
        step, start=0, actions=range(3), allowed=lambda x, a: a != x % 3, time_limit=50
    )
    method = td.SarsaLambda(alpha=0.1, epsilon=0.1)
    row = td.compare(env, method, runs=5, steps=5000, seed=0).to_frame().iloc[4]
    whole = td.train(env, method, steps=5000, seed=row.seed)
    td.train(env, method, steps=700, seed=row.seed).save("run.tdlab")
    assert_array_equal(td.load("run.tdlab", env=env).resume(steps=4300).q, whole.q)
    assert len(whole.states) > 256
    assert row.mean_return == pytest.approx(whole.returns.mean())


TABLE, LOOKUP = np.zeros(2), {0: 1.0}


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (
            lambda s, a, rng: (s, LOOKUP[s], False),
            CompileError,
            r"(?s)LOOKUP.*test_own_code.py.*compiled=False",
        ),
        (lambda s, a, rng: (s, rng.gumbel(), False), CompileError, "gumbel"),
        (lambda s, a, rng: (s, random.random(), False), td.TdlabError, "a seed cannot control"),
        (lambda s, a, rng: (s, np.random.rand(), False), td.TdlabError, "a seed cannot control"),  # noqa: NPY002
        (lambda s, a, rng: (s, 1.0), td.TdlabError, "must return"),
        (lambda s, a, rng: (s + 0.5, 0.0, False), td.TdlabError, "start with a float"),
        (lambda s, a, rng: (s + 1, TABLE[s], False), IndexError, "out of bounds"),
    ],
)
def test_mistakes_in_a_simulator(step, error, words):
    with pytest.raises(error, match=words):
        td.train(td.simulator(step, start=0, actions=[0]), td.QLearning(), steps=10)


class Mine(td.ControlMethod):
    bonus = 0.0

    def learn(self, s, a, r, s2, terminated):
        target = r + self.bonus if terminated else r + self.gamma * self.q.max(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])


def test_a_user_s_rule_works_everywhere():
    built_in = td.train("cliff", td.QLearning(), episodes=200, seed=0)
    for compiled in (True, False):
        assert_array_equal(
            td.train("cliff", Mine(), episodes=200, seed=0, compiled=compiled).q, built_in.q
        )
    frame = td.compare("cliff", [Mine(), td.QLearning()], episodes=50, runs=8).to_frame()
    assert_array_equal(frame.mean_return[:8], frame.mean_return[8:])
    assert (
        td.tune("cliff", Mine, space={"bonus": [0, 1000]}, episodes=500, runs=4, seed=0).best
        == Mine()
    )

    td.train("cliff", Mine(bonus=td.Linear(1, 0)), episodes=9).save("run.tdlab")
    with pytest.raises(td.TdlabError, match="method="):
        td.load("run.tdlab").resume(episodes=1)
    assert td.load("run.tdlab", method=Mine).resume(episodes=1).method.bonus == td.Linear(1, 0)


RULE = """
import tdlab as td
import knobs
SCALE = {scale}
def helper(r):
    return r * {factor}
class Rule(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        self.q[s, a] = helper(r) * SCALE + knobs.SHIFT + {offset}
def value():
    return td.train("windy", Rule(alpha=1, epsilon=0), steps=1).q.min()
"""


def test_an_edited_rule_never_runs_stale_code_in_one_process(monkeypatch):
    knobs = type(sys)("knobs")
    knobs.SHIFT, cell = 0, {"__name__": "__main__"}
    monkeypatch.setitem(sys.modules, "knobs", knobs)
    for factor, offset, expected in ((1, 0, -1), (2, 0, -2), (2, -1, -3)):
        exec(RULE.format(scale=1, factor=factor, offset=offset), cell)
        assert cell["value"]() == expected
    cell["SCALE"] = 10
    assert cell["value"]() == -21
    knobs.SHIFT = -100
    assert cell["value"]() == -121


def test_the_disk_cache_is_shared_safely_and_follows_edits(tmp_path):
    variables = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "NUMBA_DEBUG_CACHE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    Path("knobs.py").write_text("SHIFT = 0")
    for factor in (1, 2, 3):
        Path(f"rule{factor}.py").write_text(
            RULE.format(scale=1, factor=factor, offset=0) + "print(value())"
        )
    together = [
        subprocess.Popen(
            [sys.executable, f"rule{k}.py"], env=variables, stdout=subprocess.PIPE, text=True
        )
        for k in (1, 2, 3, 3)
    ]
    assert [process.communicate()[0].split()[-1] for process in together] == [
        "-1.0",
        "-2.0",
        "-3.0",
        "-3.0",
    ]
    for factor in (1, 2):
        again = python(f"rule{factor}.py", env=variables).stdout
        assert ("data loaded" in again, "data saved" in again, float(again.split()[-1])) == (
            True,
            False,
            -factor,
        )
    Path("knobs.py").write_text("SHIFT = -5")
    assert python("rule1.py", env=variables).stdout.split()[-1] == "-6.0"


def test_helpers_in_a_module_and_choice_by_number():
    library = type(sys)("library")
    exec("import numba\nK = 1.0\n@numba.njit\ndef pay():\n    return K", vars(library))

    def step(s, a, rng):
        return s, library.pay() * rng.choice(3, p=(0.0, 0.0, 1.0)), True

    for library.K in (1.0, 2.0):
        library.pay.recompile()
        assert (
            td.train(td.simulator(step, start=0, actions=[0]), td.QLearning(), steps=1).returns[0]
            == 2 * library.K
        )


@plain
def test_a_start_that_is_changed_in_place():
    def step(state, action, rng):
        state["t"] += 1
        return state, 1.0, state["t"] == 3

    env = td.simulator(step, start={"t": 0}, actions=[0], compiled=False)
    assert list(td.train(env, episodes=3).returns) == [3, 3, 3]


def test_what_a_rule_must_not_do():
    class Clash(Mine):
        def setup(self, task):
            self.rng = task.action_values()

    class Forgetful(Mine):
        def setup(self, task):
            self.seen = {}

    class Unseeded(Mine):
        def act(self, s):
            return random.randrange(4)

    with pytest.raises(td.TdlabError, match="another name"):
        td.train("cliff", Clash(), steps=1)
    with pytest.raises(td.TdlabError, match="cannot go on"):
        td.train("cliff", Forgetful(), steps=1, compiled=False).resume(steps=1)
    with pytest.raises(td.TdlabError, match="a seed cannot control"):
        td.train("cliff", Unseeded(), steps=1)


def test_the_step_wise_agent_remembers_masks():
    agent = td.Agent(td.QLearning(alpha=1, epsilon=0), 3, 2, gamma=1)
    for _ in range(2):
        agent.learn(0, agent.act(0, mask=[1, 0]), 0, 1)
        agent.learn(1, agent.act(1, mask=[0, 1]), -5, 2, terminated=True)
    assert (agent.q[0, 0], agent.act(1, explore=False)) == (-5, 1)


def test_mistakes_in_a_rule():
    class Typo(td.ControlMethod):
        def learn(self, s, a, r, s2, terminated):
            self.q[s, a] += self.alpah * r

    class Rounding(td.ControlMethod):
        def setup(self, task):
            self.total = 0

        def learn(self, s, a, r, s2, terminated):
            self.total += r

    class Astray(td.ControlMethod):
        def learn(self, s, a, r, s2, terminated):
            self.q[s + 1000, a] = r

    class BadAction(Mine):
        def act(self, s):
            return 99

    with pytest.raises(
        CompileError, match=r"(?s)Did you mean 'alpha'.*self.q\[s, a\] \+= self.alpah"
    ):
        td.train("cliff", Typo(), steps=1)
    with pytest.raises(CompileError, match="start it as a float"):
        td.train("cliff", Rounding(), steps=1)
    for method in (Astray(), BadAction()):
        with pytest.raises(IndexError, match="does not"):
            td.train("cliff", method, steps=1)


@pytest.mark.parametrize("cls", [cls for cls in METHODS.values() if not cls()._average])
def test_the_step_wise_agent_follows_the_same_rules(cls):
    steps = [
        (1, 1.0, False, False),
        (0, -2.0, False, False),
        (1, 0.5, False, False),
        (2, 3.0, False, True),
    ]
    for last in (steps[-1], (2, 3.0, True, False)):
        env = Scripted(
            0, [*steps[:-1], last], action_space=td.make("cliff").to_gymnasium().action_space
        )
        run = td.train(env, cls(), episodes=10, seed=7, compiled=False)
        agent = td.Agent(cls(), 3, 4, episodes=10, seed=7)
        for _ in range(10):
            observation, over = env.reset()[0], False
            while not over:
                action = agent.act(observation)
                after, reward, terminated, truncated, _ = env.step(action)
                agent.learn(observation, action, reward, after, terminated, truncated)
                observation, over = after, terminated or truncated
        assert env.sent[:40] == env.sent[40:]
        assert_array_equal(agent.values(0), run.values(0))


def test_the_step_wise_agent_with_labels_and_masks():
    agent = td.Agent(td.QLearning(alpha=1, epsilon=0), None, ["stay", "go"], gamma=0.5)
    for i in range(200):
        agent.learn(f"room {i}", agent.act(f"room {i}", mask=[0, 1]), i, "out", terminated=True)
    assert (agent.act("room 150", explore=False), agent.values("room 150")[1], len(agent.q)) == (
        "go",
        150,
        201,
    )
