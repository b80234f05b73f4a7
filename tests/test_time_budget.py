"""`seconds=` ends a run on time, and the run can be repeated from what it records."""

import time

import pytest
from helpers import same

import tdlab as td

CONSTANT = td.QLearning(alpha=0.5, epsilon=0.1)


def slow_walk(s, a, rng):
    time.sleep(0.0005)
    return (s + a) % 5, s + rng.random(), False


def walk():
    return td.simulator(slow_walk, start=0, actions=[0, 1], compiled=False)


def assert_repeats(run):
    again = td.train(run.env, run.method, steps=run.steps, seed=run.seed, compiled=False)
    assert same(again.snapshot.learner, run.snapshot.learner)
    assert same(again.returns, run.returns)


def test_time_alone_lifts_the_default_budget():
    run = td.train("cliff", CONSTANT, seconds=0.2, seed=0, compiled=False)
    assert 0.2 <= run.seconds < 1
    assert run.settings["budget"] == {"episodes": None, "steps": None, "seconds": 0.2}
    assert (run.interrupted, run.stopped_early) == (False, False)
    assert "time was up" in repr(run)
    assert_repeats(run)


def test_the_first_budget_reached_ends_the_run():
    run = td.train("cliff", CONSTANT, steps=50, seconds=100, compiled=False)
    assert run.steps == 50
    assert "time was up" not in repr(run)


def test_schedules_fade_over_the_time():
    method = td.Sarsa(alpha=td.Exponential(0.5, 0.1, rate=0.9), epsilon=td.Linear(1, 0, over=0.5))
    run = td.train(walk(), method, seconds=0.4, seed=0, compiled=False)
    assert run.steps / 50 < run.method.epsilon.steps < 5 * run.steps
    assert run.method.alpha == method.alpha
    assert_repeats(run)


def test_resuming_by_time():
    options = {"seed": 0, "compiled": False, "save": "run.tdlab"}
    first = td.train("cliff", CONSTANT, seconds=0.2, callback=lambda run: True, every=9, **options)
    assert first.steps == 9
    rest = td.load("run.tdlab").resume()
    assert 0.2 <= rest.seconds < 1
    with pytest.raises(td.TdlabError, match="used its budget"):
        rest.resume()
    assert rest.resume(steps=70).steps == rest.steps + 70
    longer = rest.resume(seconds=0.1)
    assert longer.seconds >= rest.seconds + 0.1
    assert_repeats(longer)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "1"])
def test_a_bad_time_is_refused(seconds):
    with pytest.raises(td.TdlabError, match="seconds"):
        td.train("cliff", seconds=seconds)
