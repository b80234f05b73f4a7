"""Time-dependent policies, against backward induction by hand."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td

PLAIN = {"seed": 0, "compiled": False}


def step(size, action, rng):
    """A tree grows or is cut, so it pays to wait, but not at the end."""
    return (min(size + 1, 2), 0.0, False) if action == "wait" else (0, float(size**2), False)


def forest(kind):
    options = {"start": 0, "actions": ["wait", "cut"], "gamma": 0.9}
    if kind == "model":
        return td.MDP.from_outcomes(lambda s, a: [(1.0, *step(s, a, None))], **options)
    return td.simulator(step, compiled=False, **options)


@functools.cache
def best(size, left, end=0.0):
    if not left:
        return end * size
    moves = (step(size, action, None) for action in ("wait", "cut"))
    return max(reward + 0.9 * best(after, left - 1, end) for after, reward, _ in moves)


@pytest.mark.parametrize("ends", [lambda size: 3 * size, {1: 3, 2: 6}, [0, 3, 6]])
def test_values_for_every_step(ends):
    env = forest("model")
    solution = td.solve(env, horizon=5, end_values=ends)
    expected = [[best(size, 5 - t, 3.0) for size in range(3)] for t in range(6)]
    assert_allclose(solution.v_by_step, expected)
    assert_allclose(solution.v, expected[0])
    assert_allclose(solution.to_frame()["value"], np.ravel(expected[:-1]))
    assert_allclose(td.evaluate(env, solution, horizon=5, end_values=ends).v, expected[0])


@pytest.mark.parametrize("kind", ["model", "simulator"])
@pytest.mark.parametrize("method", [None, td.QLearning(alpha=1, epsilon=1)])
def test_learning(kind, method, tmp_path):
    env = forest(kind)
    run = td.train(env, method, horizon=5, steps=1000, save=tmp_path / "run", **PLAIN)
    assert (run.act(1, 1), run.act(1, step=4)) == ("wait", "cut")
    assert run.act(1, 4, mask=[True, False]) == "wait"
    assert_allclose(run.values(1, 1).max(), best(1, 4))
    assert_allclose(run.grade(2).value, best(0, 5))
    assert_allclose(td.evaluate(forest("model"), run, horizon=5).value, best(0, 5))
    assert_array_equal(td.load(tmp_path / "run", env=env).resume(steps=9).q, run.resume(steps=9).q)
    with pytest.raises(td.TdlabError, match="horizon=5"):
        td.evaluate(env, run)


def test_learning_with_end_values(tmp_path):
    env = forest("model")
    td.train(env, horizon=5, end_values=[0, 3, 6], steps=500, save=tmp_path / "run", **PLAIN)
    grade = td.load(tmp_path / "run", env=env).grade()
    assert_allclose([grade.value, grade.best_value], best(0, 5, 3.0))


def test_a_study():
    entries = {"learned": td.QLearning(alpha=1, epsilon=1), "never": lambda size: "wait"}
    study = td.compare(forest("model"), entries, horizon=5, runs=2, steps=500, workers=1, **PLAIN)
    assert_allclose(study.summary()["value"], [best(0, 5), 0])
