"""Ctrl-C, errors and failed writes lose nothing, and corrupt nothing."""

import functools
import itertools
import os
import signal
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import saved_cases
from helpers import Scripted, same, same_state

import tdlab as td
from tdlab.core import curve
from tdlab.saving import checkpoints
from tdlab.studies.trials import Trial
from tdlab.training.session import Session

FIXED = {"alpha": 0.3, "epsilon": 0.3}


def leaping(x, a, rng):
    return x + rng.integers(1000) + a, -1.0, False


def leaper():
    return td.simulator(leaping, start=0, actions=range(2))


# Each grows something in its last steps, which are the ones that are interrupted.
GROWING = {
    "table": (leaper, td.Sarsa(**FIXED), 61, 2),
    "curve": (lambda: td.make("cliff", time_limit=1), td.QLearning(**FIXED), 1023, 2),
    "monte-carlo": (lambda: td.gridworld(3, 3, time_limit=1025), td.MonteCarlo(**FIXED), 1023, 1),
    "dyna": (leaper, td.DynaQ(**FIXED, planning=1), 61, 2),
    "counts": (leaper, td.OptimisticDyna(), 61, 2),
    "tiles": (
        lambda: td.make("MountainCar-v0", tiles=2, tilings=2),
        td.SarsaLambda(**FIXED),
        199,
        1,
    ),
}


# These only read. Their many lines are interrupted in one simulator's case, or in one review.
IDENTITY = ("tdlab.envs.reach", "tdlab.envs.identity", "tdlab.envs.usage", "tdlab.jit.fingerprint")
SOLVING = ("tdlab.mdp.counted", "tdlab.mdp.pooling", "tdlab.mdp.iteration", "tdlab.mdp.sweeps")


def traced(work, skipped, point=None, press=None):
    """Do `work`, and `press` Ctrl-C before the `point`-th line of tdlab that it runs.

    Return the result, if any, and the first point at which each line is run in each step.
    """
    count, firsts = itertools.count(), {}
    loops = [None]

    def trace(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith("tdlab") or module in skipped:
            return None
        if frame.f_code is Session._advance.__code__:
            loops[0] = frame.f_locals["self"].loop
        if event == "line":
            now = next(count)
            firsts.setdefault((frame.f_code, frame.f_lineno, loops[0] and loops[0].steps), now)
            if now == point:
                sys.settrace(None)
                press()
        return trace

    sys.settrace(trace)
    try:
        return work(), firsts
    except KeyboardInterrupt:
        return None, firsts
    finally:
        sys.settrace(None)


def by_signal():
    signal.raise_signal(signal.SIGINT)


def by_exception():
    raise KeyboardInterrupt


def evenly(points, most):
    """Return about `most` of the points, or all of them if TDLAB_EVERY_LINE is set."""
    return points if "TDLAB_EVERY_LINE" in os.environ else points[:: 1 + len(points) // most]


def interrupted_everywhere(work, skipped):
    """Yield the run that `work` returns after Ctrl-C at lines all through it."""
    work()
    firsts = traced(work, skipped)[1]
    learning = [point for (*_, step), point in firsts.items() if step]
    setting_up = [point for (*_, step), point in firsts.items() if not step]
    # Setting up changes nothing that is kept, and only a signal can be put off.
    signals = evenly(learning, 70) + evenly(setting_up, 10)
    for press, points in ((by_signal, signals), (by_exception, evenly(learning, 35))):
        for point in points:
            yield point, traced(work, skipped, point, press)[0] or work()


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("case", GROWING)
def test_ctrl_c_at_any_line_resumes_to_the_uninterrupted_run(case, compiled, monkeypatch):
    make, method, before, during = GROWING[case]
    monkeypatch.setattr(curve, "MAX_POINTS", 1024)
    is_repeat = make is leaper and (case, compiled) != ("table", True)
    skipped = IDENTITY + SOLVING if is_repeat else ()
    assert_always_resumes(make(), method, before, during, compiled, skipped)


@pytest.mark.parametrize("compiled", [True, False])
def test_ctrl_c_at_any_line_of_a_review_of_the_counts(compiled):
    env = td.gridworld(3, 3)
    review = first_step_with(lambda memory: memory["policies"], env)
    assert_always_resumes(
        env, td.OptimisticDyna(), review - 1, 1, compiled, IDENTITY + SOLVING * compiled
    )


def first_step_with(sign, env):
    def is_there(run):
        return bool(sign(run.snapshot.learner["memory"]))

    run = td.train(env, td.OptimisticDyna(), steps=5000, seed=0, callback=is_there, every=1)
    assert run.stopped_early
    return run.steps


def assert_always_resumes(env, method, before, during, compiled, skipped):
    stops = set()
    start = td.train(env, method, steps=before, seed=0, compiled=compiled)
    whole = td.train(env, method, steps=before + during + 1, seed=0, compiled=compiled)
    for point, run in interrupted_everywhere(
        functools.partial(start.resume, steps=during + 1), skipped
    ):
        stops.add(run.steps)
        assert same_state(run.resume() if run.interrupted else run, whole), point
    # Ctrl-C is pressed at a sample of lines, which may miss the few that stop at a given step.
    assert len(stops) > (during if "TDLAB_EVERY_LINE" in os.environ else 1)


def test_ctrl_c_at_any_line_of_a_live_run_keeps_whole_steps():
    """A live episode cannot go on, so each run is compared with one that was as long."""

    def learned(run):
        """A step that breaks off within the environment has drawn random numbers, but no more."""
        return [run.snapshot.curve, *map(run.snapshot.learner.get, ("visits", "memory"))]

    hides_state = Scripted(0, [(0, 0.0, False, False), (0, 1.0, True, False)])
    contest_ends = first_step_with(
        lambda memory: memory["fallback"]["contest"]["measured"], hides_state
    )
    between_episodes = (contest_ends - 1) // 2 * 2
    start = td.train(hides_state, td.OptimisticDyna(), steps=between_episodes, seed=0)
    whole = {n: start.resume(steps=n) for n in (1, 2, 3)} | {0: start}
    stops = set()
    for point, run in interrupted_everywhere(
        functools.partial(start.resume, steps=3), IDENTITY + SOLVING
    ):
        stops.add(run.steps - start.steps)
        assert same(learned(run), learned(whole[run.steps - start.steps])), point
    assert stops == set(whole)


def test_ctrl_c_does_not_wait_for_a_slow_step():
    class Slow(Scripted):
        def step(self, action):
            if len(self.sent) == 5:
                by_signal()
                time.sleep(60)
            return super().step(action)

    run = td.train(Slow(0, [(1, 1.0, True, False)]), td.QLearning(), steps=100)
    assert (run.interrupted, run.steps) == (True, 5)


def test_a_second_ctrl_c_leaves_a_rule_that_is_stuck():
    class Stuck(td.QLearning):
        def learn(self, s, a, r, s2, terminated):
            super().learn(s, a, r, s2, terminated)
            while s == 24:
                by_signal()

    run = td.train("cliff", Stuck(**FIXED), steps=999, seed=0, compiled=False)
    until_then = td.train("cliff", td.QLearning(**FIXED), steps=run.steps, seed=0, compiled=False)
    assert run.interrupted
    assert (run.q == until_then.q).all()


@pytest.fixture
def full_disk(monkeypatch):
    def refuse(*_, **__):
        raise OSError(27, "File too large")

    monkeypatch.setattr(np.lib.format, "write_array", refuse)


@pytest.mark.usefixtures("full_disk")
def test_a_failed_write_carries_the_result():
    with pytest.raises(td.TdlabError, match="too large") as caught:
        td.train("cliff", td.QLearning(), steps=500, save="run.tdlab")
    assert caught.value.run.steps == 500
    with pytest.raises(td.TdlabError, match="too large") as caught:
        td.compare("cliff", "q-learning", runs=8, steps=500, save="study.tdlab")
    assert len(caught.value.study.to_frame()) == 8


@pytest.mark.usefixtures("full_disk")
def test_a_failed_checkpoint_carries_the_result(monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(td.TdlabError, match="too large") as caught:
        td.train("cliff", td.QLearning(), steps=10**12, save="run.tdlab")
    assert caught.value.run.steps > 0


@pytest.mark.parametrize("seconds", [0, 10])
def test_diverging_values_never_replace_good_ones(seconds, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", seconds)
    method = td.SarsaLambda(
        alpha=td.Linear(0.02, 1, episodes=5000), epsilon=0.1, lam=0.99, trace="accumulating"
    )
    good = td.train("windy", method, episodes=300, seed=0, save="run.tdlab")
    with pytest.raises(td.DivergenceError) as caught:
        good.resume(episodes=100_000, save="run.tdlab")
    kept = td.load("run.tdlab")
    with pytest.raises(td.DivergenceError, match="keeps its last good state"):
        kept.resume(steps=caught.value.run.steps - kept.steps - 1, save="run.tdlab")
    kept = td.load("run.tdlab")
    assert (kept.episodes >= 300, np.abs(kept.q).max() < 1e16) == (True, True)


def interrupt_second_job(monkeypatch):
    run, jobs = Trial.run, []

    def counted(*arguments):
        jobs.append(1)
        return by_exception() if len(jobs) == 2 else run(*arguments)

    monkeypatch.setattr(Trial, "run", counted)
    return jobs


def test_a_finished_study_is_returned_or_kept(monkeypatch):
    def study(seed):
        methods = ["sarsa", "q-learning"]
        return td.compare("cliff", methods, runs=8, steps=99, seed=seed, workers=1, save="s.tdlab")

    first, jobs = study(0), interrupt_second_job(monkeypatch)
    assert (repr(study(0)), jobs) == (repr(first), [])
    assert study(1).interrupted
    assert repr(td.load("s.tdlab")) == repr(first)
    assert (len(study(1).to_frame()), len(jobs)) == (16, 3)
    assert (td.load("s.tdlab").seed, len(list(Path().iterdir()))) == (1, 1)


def test_an_interrupted_run_does_not_replace_a_finished_one():
    td.train("cliff", td.Sarsa(), steps=5000, seed=0, save="run.tdlab")
    stop = {"callback": lambda run: by_exception(), "every": 10}
    td.train("cliff", td.Sarsa(), steps=999, seed=1, save="run.tdlab", **stop)
    assert td.load("run.tdlab").steps == 5000
    with pytest.raises(td.TdlabError, match=r"run\.unfinished\.tdlab holds unfinished"):
        td.train("cliff", td.Sarsa(), save="run.tdlab")
    td.load("run.unfinished.tdlab").resume(save="run.tdlab")
    assert (td.load("run.tdlab").steps, len(list(Path().iterdir()))) == (999, 1)
    with pytest.raises(td.TdlabError, match="holds a run"):
        td.compare("cliff", "sarsa", save="run.tdlab")


def test_a_saved_study_holds_no_path(tmp_path):
    class Reading(gym.Wrapper):
        def step(self, action):
            (tmp_path / "my private folder" / "prices.csv").read_text()

    env = Reading(gym.make("CliffWalking-v1"))
    study = td.compare(env, "sarsa", runs=2, steps=9, workers=1, save="study.tdlab")
    assert "private" in repr(study)
    (message,) = set(td.load("study.tdlab").to_frame().message)
    assert message.endswith("No such file or directory: '.../prices.csv'")


def test_a_callback_sees_whole_runs_and_changes_nothing():
    env, method, seen = saved_cases.growing(), td.SarsaLambda(**FIXED), []
    run = td.train(env, method, steps=2000, seed=0, callback=seen.append, every=250)
    assert same_state(run, td.train(env, method, steps=2000, seed=0))
    for k, so_far in enumerate(seen, start=1):
        shorter = td.train(env, method, steps=250 * k, seed=0)
        assert same_state(so_far, shorter)
        assert so_far.states == shorter.states
    stopped = td.train(env, method, steps=2000, seed=0, callback=lambda r: r.steps > 700, every=7)
    assert (len(seen), stopped.steps, stopped.stopped_early) == (8, 707, True)
    assert same_state(stopped.resume(), run)


def test_a_callback_may_grade_and_save_a_live_run():
    def look(run):
        run.save("so-far.tdlab")
        return run.grade(episodes=3).value > 99

    env = td.make(gym.make("FrozenLake-v1"), live=True)
    watched = td.train(env, td.Sarsa(), steps=300, seed=0, callback=look, every=70)
    assert same_state(watched, td.train(env, td.Sarsa(), steps=300, seed=0))
    assert td.load("so-far.tdlab", env=env).steps == 280
