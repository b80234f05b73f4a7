"""Compiled code gives Python's result or an error, and is never stale or damaged."""

import math
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdlab as td
from tdlab.errors import CompileError
from tdlab.jit import compiler
from tdlab.jit.inlining import EntryPipeline

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Nothing is compiled.")

GOAL, GOALS, SHARES = [2, 3], [[2, 3], [1, 1]], [1, 0.5, True]
BYTES, SINGLES = np.array([200, 100, 3], np.uint8), np.array([0.1, 0.5, 3], np.float32)
WALLS, HUGE = np.ones(3, bool), np.array([2**63], np.uint64)
TIES = np.array([0.015])
GENERATOR, DRAW = np.random.default_rng(0), random.random


class Prices:
    LOW = 3


def compiled(function):
    """Compile a user's function of one number alone, which is quicker than a whole loop."""
    return compiler.kernel(eval("lambda s: function(s)", {"function": function}))


def apply(function, s):
    return function(s)


def draw(function=np.random.random):
    return function()


def draw_nested(s):
    def noise():
        return np.random.random()  # noqa: NPY002

    return noise()


def draw_from(library):
    return library.random.random()


def set_in_one_branch(s):
    if s == 0:
        reward = 1
    return reward


def add_to_whole_numbers(s):
    totals = [0, 0, 0]
    totals[s] += 0.5
    return totals[s]


def cube(s):
    x = 10**9 + s + 1 if s else 0.5
    return x * x * x % 7


def overfill(s):
    counts = np.zeros(1, np.int8)
    counts[0] = 100 * s
    return counts[0]


def counter():
    count = 0

    def count_up(s):
        nonlocal count
        count += s
        return count

    return count_up


def remember(s, memory=WALLS):
    memory[s] = False


def catch(s):
    try:
        return s**70
    except Exception:
        return 0


@pytest.mark.parametrize(
    "function",
    [
        lambda s: max(math.nan, s) != max(s, math.nan),
        lambda s: GOAL.index(s) + sum(GOAL + GOAL[1:]) + (GOALS[0] == GOAL) + SHARES[s - 1],
        lambda s: BYTES[s] * s / 4 + int(BYTES[0]) * s + float(SINGLES[0]) * 0.3,
        lambda s: SINGLES[0] * SINGLES[s] if SINGLES[0] > 0 else SINGLES[1],
        lambda s: round(TIES[0], s) - round(float(TIES[0]), s),
        lambda s: -(s > 0) + Prices.LOW + (1 if ~WALLS[s] else 0),
        lambda s: sum([0.1] * 5 * s) + sum([x * x for x in range(s)]),
    ],
)
def test_python_s_result(function):
    assert compiled(function)(2) == function(2)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda s: s ** (1 - s), CompileError, r"pow\(2, -1\) is 0.5.*with floats"),
        (lambda s: s ** (s**60), CompileError, "beyond 64 bits"),
        (lambda s: apply(lambda x: x**70, s), CompileError, "beyond 64 bits"),
        (lambda s: apply(math.sqrt, -s), ValueError, "domain|nonnegative"),
        (lambda s: (s, 3) in GOALS, CompileError, "with a list"),
        (lambda s: (s,) == GOAL[:1], CompileError, "with a list"),
        (lambda s: BYTES[s] - 5, CompileError, "uint8"),
        (lambda s: HUGE[0] > s, CompileError, "beyond 64 bits"),
        (lambda s: SINGLES[0] == 0.05 * s, CompileError, "float32"),
        (lambda s: WALLS[0] + WALLS[s], CompileError, r"True \+ True"),
        (lambda s: ~(s > 0), CompileError, "Write 'not'"),
        (lambda s: s is True, CompileError, "Write =="),
        (lambda s: [2**53 + 1, 0.5][s - 2] % 2, CompileError, "mixed with floats"),
        (cube, CompileError, "mixed with floats"),
        (set_in_one_branch, UnboundLocalError, "before it is given a value"),
        (add_to_whole_numbers, CompileError, "Start with floats"),
        (overfill, CompileError, "does not fit"),
        (counter(), CompileError, "outside itself"),
        (lambda s: remember(s), CompileError, "cannot be compiled"),
        (catch, CompileError, "uses try"),
        (lambda s: draw(), CompileError, "a seed cannot control"),
        (lambda s: draw_from(np), CompileError, "a seed cannot control"),
        (lambda s: DRAW(), CompileError, "a seed cannot control"),
        (lambda s: GENERATOR.random(), CompileError, "a seed cannot control"),
    ],
)
def test_an_error_in_place_of_another_result(function, error, words):
    with pytest.raises(error, match=words):
        compiled(function)(2)


def test_arithmetic_in_a_simulator():
    def step(state, action, rng):
        s, row = state, rng.integers(4)
        if row == 0:
            return s, 100 * 2**-s, True
        if row == 1:
            return s, float(10 ** (10 * s)), True
        return s, max(0, math.sqrt(-s)) if row == 2 else max(-9, math.log(s - 2)), True

    def outcome(seed, compiled):
        try:
            return td.train(env, td.QLearning(), episodes=1, seed=seed, compiled=compiled).returns[
                0
            ]
        except ValueError as error:
            return type(error)

    def first_step_is_safe(state, action, rng):
        return step(state, action, rng) if state else (2, 0.0, False)

    env = td.simulator(first_step_is_safe, start=0, actions=[0])
    pairs = {(outcome(seed, True), outcome(seed, False)) for seed in range(16)}
    assert pairs == {(25, 25), (CompileError, 1e20), (ValueError, ValueError)}


@pytest.mark.parametrize(
    ("reward", "words"), [(lambda s: (s, 3) == GOAL, "with a list"), (draw_nested, "a seed cannot")]
)
def test_a_simulator_that_is_refused(reward, words):
    env = td.simulator(lambda s, a, rng: (s, reward(s), True), start=2, actions=[0])
    with pytest.raises(CompileError, match=words):
        td.train(env, td.QLearning(), steps=1)


@pytest.mark.parametrize(
    ("start", "words"), [(False, "Start it as a number"), (2**53 - 2, "not told apart")]
)
def test_a_state_that_would_not_read_back(start, words):
    env = td.simulator(lambda s, a, rng: ((s[0] + 1, 0), 0.0, False), start=(start, 0), actions=[0])
    with pytest.raises(td.TdlabError, match=words):
        td.train(env, steps=3, compiled=False)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_starts_and_actions_of_mixed_types(is_compiled):
    def step(state, action, rng):
        return state, state[0] + state[1] + action[0] * action[1], True

    env = td.simulator(
        step, start=[(False, 0), (2, 0.25)], actions=[(True, 10), (2, 0.5)], bounds=[(0, 2), (0, 1)]
    )
    run = td.train(env, td.QLearning(epsilon=1), episodes=50, seed=0, compiled=is_compiled)
    assert set(run.returns) == {10, 1, 12.25, 3.25}


def test_a_large_array_is_compiled_in_by_content():
    table = np.zeros(200_000)

    def pay(s):
        return table[s]

    assert compiled(pay)(0) == 0
    table[0] = 1
    assert compiled(pay)(0) == 1
    table = np.zeros(200_000)
    assert compiled(pay)(0) == 0


def records(*names):
    return np.array([(1, 2)], [(name, int) for name in names])


@pytest.mark.parametrize(
    ("function", "values"),
    [
        ("WALLS[G].sum()", [slice(1), slice(2)]),
        ("G[0].a", [records("a", "b"), records("b", "a")]),
        ("G(s + 0.5)", [math.floor, np.floor, math.ceil]),
        ("G(s * 200)", [numba.uint8, numba.int16]),
        ("G.LOW", [Prices, type("Prices", (), {"LOW": 4})]),
    ],
)
def test_a_changed_global_of_any_type_takes_effect(function, values):
    scope = {"WALLS": WALLS}
    plain = eval(f"lambda s: {function}", scope)
    results = [repr(compiled(plain)(2)) for scope["G"] in values]
    assert len(set(results)) == len(values)


def test_a_global_that_cannot_be_hashed_is_refused():
    masked = np.ma.array([1.0, 2.0], mask=[True, False])
    with pytest.raises(CompileError, match=r"(?s)masked.*compiled=False"):
        compiled(lambda s: masked.sum())(0)


NOTEBOOK = """
class Doubled(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        super().learn(s, a, 2 * r, s2, terminated=terminated)

class Shifted(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        if s >= 0:
            super(Shifted, self).learn(*(s, a, r - 1, s2, terminated))

class Base(td.QLearning):
    def learn(self, s, a, r, s2, terminated):
        td.QLearning.learn(self, s, a, r, s2, terminated)

class Rule(Doubled, Shifted, Base):
    def act(self, s):
        return super().act(s)

class Spelled(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        target = 2 * r - 1 if terminated else 2 * r - 1 + self.gamma * self.q.max(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])
"""


def test_super_follows_the_real_order_of_classes():
    cell = {"td": td, "__name__": "__main__"}
    exec(NOTEBOOK, cell)
    run = td.train("windy", cell["Rule"](), steps=500, seed=0)
    spelled = td.train("windy", cell["Spelled"](), steps=500, seed=0, compiled=False)
    assert_array_equal(run.q, spelled.q)


def test_threads_share_one_compilation(monkeypatch):
    compile_extra, calls = EntryPipeline.compile_extra, []
    monkeypatch.setattr(
        EntryPipeline, "compile_extra", lambda *a: calls.append(a) or compile_extra(*a)
    )
    monkeypatch.setattr(compiler, "keep_on_disk", lambda *_: False)
    square = compiled(lambda s: apply(lambda x: x * x, s))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(square, range(8))) == [s * s for s in range(8)]
    assert len(calls) == 1


DAMAGE = """
import pathlib
from tdlab.jit.compiler import kernel

def double(x):
    return 2 * x

def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 4
    path.write_bytes(content)

def block(path):
    path.unlink()
    path.mkdir()

def cut(length):
    return lambda path: path.write_bytes(path.read_bytes()[:length])

assert kernel(double)(2) == 4
for damage in (cut(0), cut(-60), flip):
    for suffix in ("nbi", "nbc"):
        (path,) = pathlib.Path("cache").rglob(f"*.{suffix}")
        damage(path)
        assert kernel(double)(2) == kernel(double)(2) == 4
block(path)
assert kernel(double)(2) == 4
"""


def test_a_damaged_or_unwritable_cache_is_compiled_afresh():
    Path("damage.py").write_text(DAMAGE)
    variables = os.environ | {"NUMBA_CACHE_DIR": "cache", "NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.check_output([sys.executable, "damage.py"], env=variables, text=True)
    assert (log.count("data saved"), log.count("data loaded")) == (7, 6)
