"""Ordinary first uses that once gave a wrong answer, lost work or named the wrong cause."""

import math

import numpy as np
import pandas as pd
import pytest

import tdlab as td


def test_episodes_that_are_given_up_have_no_value_at_gamma_1():
    def toil(state, action, rng):
        return 0, rng.random(), False

    env = td.simulator(toil, start=0, actions=[0], gamma=1, compiled=False)
    grade = td.train(env, td.QLearning(), steps=20, seed=0, compiled=False).grade(2)
    assert grade.interval == (-math.inf, math.inf)
    assert "cut off at 10,000 steps; there is no time limit" in grade.verdict


def test_a_run_remembers_its_problem(tmp_path):
    wage, calls = 2.0, np.zeros(1)

    def work(state, action, rng):
        np.add.at(calls, 0, 1)
        return 0, wage, True

    env = td.simulator(work, start=0, actions=[0], compiled=False)
    run = td.train(env, td.QLearning(), steps=20, seed=0, compiled=False)
    assert calls[0] < 25
    assert run.grade(2).value == run.grade(2).value == 2
    wage = 3.0
    for use in (run.grade, run.record, lambda: run.resume(steps=1)):
        with pytest.raises(td.TdlabError, match=r"wage differs.*td\.evaluate.*changed=True"):
            use()
    run.save(path := tmp_path / "run.tdlab")
    with pytest.raises(td.TdlabError, match="wage differs"):
        td.load(path, env=env)
    assert td.load(path, env=env, changed=True).grade(2).value == 3
    wage = 2.0
    assert td.load(path, env=env).grade(2).value == 2


def test_a_callback_cannot_change_compiled_code_in_silence():
    wage = 2.0

    def rise(run):
        nonlocal wage
        wage += run.steps == 20

    env = td.simulator(lambda state, action, rng: (0, wage, True), start=0, actions=[0])
    with pytest.raises(td.TdlabError, match="callback changed") as caught:
        td.train(env, td.QLearning(), steps=50, seed=0, callback=rise, every=10)
    assert caught.value.run.steps == 20


def test_only_the_same_job_replaces_work_that_could_go_on(tmp_path):
    path, seen = tmp_path / "run.tdlab", []

    def train(env, **options):
        return td.train(env, td.QLearning(), steps=40, compiled=False, **options)

    for _ in range(2):  # A script may be run again.
        train("maze", callback=lambda run: True, every=10, save=path)
    with pytest.raises(td.TdlabError, match="stopped before its end"):
        train("cliff", save=path)
    whole = train("maze", callback=seen.append, every=10, seed=0)
    seen[1].save(path, overwrite=True)
    for less in (seen[0], train("cliff", seed=0)):
        with pytest.raises(td.TdlabError, match="overwrite=True"):
            less.save(path)
    for more in (seen[2], whole, train("cliff")):
        more.save(path)


def test_a_finished_study_of_another_problem_is_kept(tmp_path):
    options = {
        "steps": 10,
        "runs": 2,
        "workers": 1,
        "compiled": False,
        "save": tmp_path / "s.tdlab",
    }
    for seed in (0, 1):
        td.compare("maze", "sarsa", seed=seed, **options)
    with pytest.raises(td.TdlabError, match="finished study of another problem"):
        td.compare("cliff", "sarsa", **options)
