"""Comparing, tuning, and spreading the work."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import Scripted, python
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app
from tdlab.saving.archive import read_archive

PAIR = [td.Sarsa(alpha=0.5, epsilon=0.1), td.QLearning(alpha=0.5, epsilon=0.1)]


@pytest.mark.parametrize(
    ("env", "method"),
    [
        ("Taxi-v4", td.Sarsa()),
        ("gridworld", td.TD0()),
        ("cliff", td.QLearning(alpha=0.5, epsilon=td.Visits())),
        ("cliff", td.OptimisticQLearning()),
        ("access-control", td.DifferentialQLearning()),
        (td.make("CartPole-v1", bins=(1, 1, 6, 3)), td.QLearning()),
        (td.make("FrozenLake-v1", live=True), td.QLearning()),
    ],
    ids=repr,
)
def test_a_row_is_train_with_its_seed(env, method):
    study = td.compare(env, method, runs=6, episodes=40, seed=0, workers=1)
    for i, row in study.to_frame().iterrows():
        run = td.train(env, method, episodes=40, seed=row.seed)
        grade = run.grade(episodes=20)
        assert (row.steps, row.mean_return, row.value) == pytest.approx(
            (run.steps, run.returns.mean(), grade.value)
        )
        assert_allclose(study.curve(row.method)[i], run.returns)
        assert row.get("error") == pytest.approx(grade.rms_error)


def test_a_prediction_study_stops_at_whichever_budget_comes_first():
    assert set(
        td.compare("cliff", td.TD0(), episodes=1000, steps=500, runs=4).to_frame().steps
    ) == {500}


def test_curves_over_steps():
    study = td.compare("cliff", PAIR[0], runs=1, steps=5000, points=5, seed=0)
    run = td.train("cliff", PAIR[0], steps=5000, seed=study.seeds[0])
    blocks = pd.Series(run.returns).groupby((run.lengths.cumsum() - 1) // 1000).mean()
    assert_allclose(study.curves()["mean"], blocks)


def test_results_do_not_depend_on_the_workers():
    def study(env, **where):
        return td.compare(
            env, PAIR, runs=21, episodes=5, time_limit=20, roll_outs=2, seed=0, **where
        ).to_frame()

    class Drifting(gym.RewardWrapper):
        count = 0

        def reward(self, reward):
            self.count += 1
            return reward + self.count / 1000

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as spawned:
        for env in ("cliff", Drifting(gym.make("CliffWalking-v1", max_episode_steps=50))):
            alone = study(env, workers=1)
            assert_frame_equal(alone, study(env, workers=2), check_exact=True)
            assert_frame_equal(alone, study(env, executor=spawned), check_exact=True)


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(
        "import tdlab as td\n"
        "env = td.make('FrozenLake-v1', live=True)\n"
        "study = td.compare(env, 'sarsa', runs=4, steps=99, workers=2, compiled=False)\n"
        "print(len(study.to_frame()))"
    )
    assert python("script.py").stdout == "4\n"


def test_a_cluster_that_loses_a_worker_gives_the_local_result():
    from distributed import Client, LocalCluster

    class Mine(td.ControlMethod):
        def learn(self, s, a, r, s2, terminated):
            self.q[s, a] += self.alpha * (r + (0 if terminated else self.q.max(s2)) - self.q[s, a])

    settings = {
        "env": "cliff",
        "methods": [Mine(), PAIR[0]],
        "runs": 200,
        "steps": 10**6,
        "seed": 0,
    }
    local = td.compare(**settings).to_frame()
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim, killed = next(iter(client.run(os.getpid).values())), []

        def kill_midway():
            for _ in range(6000):
                finished = sum(
                    prefix.state_counts["memory"]
                    for prefix in list(cluster.scheduler.task_prefixes.values())
                )
                if finished >= 3:
                    os.kill(victim, signal.SIGKILL)
                    killed.append(finished)
                    return
                time.sleep(0.01)

        killer = threading.Thread(target=kill_midway)
        killer.start()
        remote = td.compare(**settings, scheduler=cluster.scheduler_address).to_frame()
        killer.join()
    assert 3 <= killed[0] < 15
    assert_frame_equal(local, remote, check_exact=True)


def test_intervals_cover_the_truth_95_times_in_100():
    truth, methods = (
        td.evaluate("gridworld", "random").value,
        [td.QLearning(alpha=0.1, epsilon=1), td.Sarsa(alpha=0.1, epsilon=1)],
    )
    covered, curve_covered, false_alarms = [], [], []
    for seed in range(600):
        study = td.compare(
            "gridworld", methods, runs=6, episodes=30, points=1, seed=seed, workers=1
        )
        row, curve = study.arms["QLearning"].summary(), study.curves().iloc[0]
        covered.append(row["mean_return_low"] <= truth <= row["mean_return_high"])
        curve_covered.append(curve.low <= truth <= curve.high)
        false_alarms.append(study.compared()[0]["verdict"] != "no clear difference")
    # With six runs, a normal interval would cover 89%.
    assert 0.92 < np.mean(covered) < 0.99
    assert covered == curve_covered
    assert np.mean(false_alarms) < 0.08


def test_the_summary_keeps_learning_apart_from_the_final_policy():
    study = td.compare("cliff", PAIR, episodes=500, runs=200, seed=0)
    sarsa, q_learning = (row for _, row in study.summary().iterrows())
    assert sarsa.mean_return_low > q_learning.mean_return_high
    assert (q_learning.value, q_learning.optimal, q_learning.best_value) == (-13, 1, -13)
    assert sarsa.looping == (study.to_frame().status == "loops").sum() > 0
    assert not study.summary().isna().any(axis=None)
    assert list(study.differences().verdict[:2]) == ["Sarsa is better", "QLearning is better"]
    study.to_json("study.json")
    study.to_csv("study.csv")
    study.save("study.tdlab")
    assert (
        len(json.loads(Path("study.json").read_text(), parse_constant=pytest.fail)["runs"]) == 400
    )
    assert list(pd.read_csv("study.csv").seed) == list(study.to_frame().seed)
    assert repr(td.load("study.tdlab")) == repr(study)


def test_failed_and_diverged_runs_are_counted():
    class Flaky(Scripted):
        def step(self, action):
            if self.np_random.random() < 0.02:
                raise RuntimeError("boom")
            return super().step(action)

    study = td.compare(
        Flaky(0, [(0, 1.0, True, False)]), "sarsa", runs=40, episodes=10, workers=1, seed=0
    )
    row = study.summary().iloc[0]
    assert (row.runs, 0 < row.failed < 40, row.mean_return) == (40, True, 1)
    assert "boom" in repr(study)

    rare = td.MDP.from_outcomes(
        lambda s, a: [(0.9, 0, 0), (0.1, 0, 1e308)], start=0, actions=[0], time_limit=10
    )
    frame = td.compare(
        rare, td.QLearning(alpha=1), runs=40, episodes=1, seed=0, gamma=0.9
    ).to_frame()
    assert len(frame) == 40
    assert 0 < (frame.status == "diverged").sum() < 40


def killed_after_a_checkpoint(call):
    script = (
        f"import tdlab as td, tdlab.saving.checkpoints as a\na.CHECKPOINT_SECONDS = 0.05\n{call}"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not Path("work.tdlab").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert read_archive("work.tdlab")["unfinished"]


def test_a_killed_run_goes_on():
    killed_after_a_checkpoint("td.train('cliff', steps=10**8, seed=1, save='work.tdlab')")
    with pytest.raises(td.TdlabError, match="unfinished"):
        td.train("cliff", save="work.tdlab")
    partial = td.load("work.tdlab")
    assert 0 < partial.steps < 10**8
    assert (partial.resume().q == td.train("cliff", steps=10**8, seed=1).q).all()


def test_a_killed_study_does_not_redo_finished_runs(monkeypatch):
    from tdlab.studies.trials import Trial

    call = "td.compare('cliff', 'sarsa', runs=400, steps=400_000, save='work.tdlab')"
    killed_after_a_checkpoint(call)
    partial, redone, run = td.load("work.tdlab"), [], Trial.run
    with pytest.raises(td.TdlabError, match="other unfinished work"):
        td.compare("windy", "sarsa", save="work.tdlab")
    monkeypatch.setattr(
        Trial, "run", lambda self, seeds, *rest: redone.extend(seeds) or run(self, seeds, *rest)
    )
    finished = eval(call).to_frame()
    assert len(redone) == 400 - len(partial.to_frame()) < 400
    assert_frame_equal(
        finished,
        td.compare("cliff", "sarsa", runs=400, steps=400_000, seed=partial.seed).to_frame(),
    )


@pytest.mark.plain
@pytest.mark.parametrize("options", [{"average": True}, {"stop": td.Streak(3, -1)}])
def test_the_command_of_a_tuning_keeps_its_objective_and_stopping_rule(options):
    few = {"steps": 20, "candidates": 1, "runs": 1, "workers": 1, "compiled": False}
    tuning = td.tune("riverswim", td.OptimisticDyna, seed=0, **few, **options)
    words = [*tuning.command.split()[1:], "--no-compile", "--save", "run.tdlab"]
    assert CliRunner().invoke(app, words).exit_code == 0
    for name in ("average", "stop"):
        assert td.load("run.tdlab").settings[name] == tuning.study.settings[name]


def test_tuning_drops_weak_settings_and_measures_the_winner_afresh():
    tuning = td.tune(
        "windy",
        td.Sarsa(epsilon=0.1),
        space={"alpha": (1e-4, 1.0)},
        candidates=18,
        episodes=300,
        seed=0,
    )
    frame = tuning.to_frame()
    assert 0.1 < tuning.winner.alpha <= 1
    assert tuning.best.epsilon == 0.1
    assert frame.runs[frame.alpha < 0.01].max() < frame.runs[0]
    assert tuning.study.summary().runs[0] == 100
    pasted = python("-m", *tuning.command.split(), "--json")
    recommended = tuning.study.arms["tuned" if tuning.best == tuning.winner else "untuned"]
    assert json.loads(pasted.stdout)["method"] == recommended.settings["method"]
