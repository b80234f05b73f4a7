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


def test_noise_is_seldom_advice():
    advised = 0
    for rng in map(np.random.default_rng, range(80)):
        log = {"action": rng.integers(8, size=240), "reward": rng.normal(size=240)}
        fit = td.fit(pd.DataFrame(log | {"state": 0, "next_state": 0}), gamma=0.5)
        assert (fit.act(0) is not None) == (fit.interval[0] > 0)
        advised += fit.interval[0] > 0
    assert advised <= 4


def test_each_run_has_its_own_arrays():
    tallies = np.zeros((2, 3))

    class Tallying(td.QLearning):
        def setup(self, task):
            self.tallies, self.column, self.table = tallies, tallies[:, 1], self.q.table()

        def learn(self, s, a, r, s2, terminated):
            self.column[1] += 1
            self.table[0, 0] = 7

    run = td.train("cliff", Tallying(), steps=5, compiled=False)
    assert (run.memory["tallies"][1, 1], run.q[0, 0], tallies.sum()) == (5, 7, 0)


def test_a_forgotten_setup_is_named():
    class Forgetful(td.NStepSarsa):
        def setup(self, task):
            self.mine = 0

    with pytest.raises(td.TdlabError, match=r"call super\(\)\.setup"):
        td.train("cliff", Forgetful(), steps=5)


def visits(name, clock, rows=(0, 1, 2), **options):
    """Fit episodes that pay 4, 2 and 12, and so are worth 8."""
    steps = pd.DataFrame({name: clock, "state": [*"xyz"], "reward": [4, 2, 12]})
    log = pd.concat(steps.iloc[list(rows)].assign(episode=episode) for episode in range(3))
    return td.fit(log, gamma=0.5, ends="terminated", **options).value


@pytest.mark.parametrize("clock", [["22:00", "23:30", "01:00"], ["11:00 PM", "1:00 AM", "2:00 AM"]])
def test_a_time_of_day_passes_midnight(clock):
    assert visits("timestamp", clock) == visits("timestamp", clock, (2, 1, 0)) == 8
    with pytest.raises(td.TdlabError, match="does not rise"):
        visits("timestamp", clock, (1, 0, 2))


@pytest.mark.parametrize("clock", [[10, 20, 30], ["13.01.2024", "20.01.2024", "02.02.2024"]])
def test_an_order_is_known_by_what_a_column_holds(clock):
    assert visits("Etappe", clock) == 8
    with pytest.raises(td.TdlabError, match="'Etappe' does not rise"):
        visits("Etappe", clock, (1, 0, 2))
    assert visits("Etappe", clock, (1, 0, 2), columns={"time": "Etappe"}) == 8
    assert visits("Etappe", clock[::-1], columns={"Etappe": None}) == 8
    assert visits("size", [5, 1, 30]) == 8


HEADER = "state;action;next_state;probability;reward"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}\ns;a;s;1;2.500\ns;b;s;1;800".replace(";", "\t"), "thousands point"),
        ("Stock, 2024\nvon;Wahl;nach\ns;a;s", "It has 'von', 'Wahl', 'nach'"),
        (f"Stock\n{HEADER}\r\ns;a;s;1;much\r\n", "line 3, column reward"),
    ],
)
def test_a_table_is_refused_for_its_real_fault(tmp_path, text, cause):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    with pytest.raises(td.TdlabError, match=cause):
        td.make(path)


def test_pictures_show_only_a_likely_path_and_name_their_horizon():
    assert not td.solve("FrozenLake-v1").plot().axes[0].lines
    figure = td.solve("cliff", horizon=20).plot()
    assert figure.axes[0].lines
    assert "horizon 20" in figure.get_suptitle()


def test_tuning_heeds_or_explains_a_verdict_for_the_untuned_method():
    space = {"epsilon": [1.0]}  # It finds the policy, and earns little on the way.
    tuning = td.tune("cliff", "q-learning", space=space, steps=50_000, runs=12, seed=0, workers=1)
    assert "untuned is better" in repr(tuning)
    assert tuning.best != tuning.winner or "tune with objective='return'" in repr(tuning)
