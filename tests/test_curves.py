"""A study's curves and sweeps, against figures worked out here from single runs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tdlab as td

MAP = "S . .(-3)\n. # .\n. . G(5)"
SMALL = {"runs": 6, "episodes": 12, "points": 3, "seed": 1, "compiled": False, "workers": 1}
SARSA = td.Sarsa(alpha=0.5, epsilon=0.3)


class Counting(td.QLearning):
    def setup(self, task):
        super().setup(task)
        self.paid = 0.0

    def learn(self, s, a, r, s2, terminated):
        self.paid += r
        super().learn(s, a, r, s2, terminated)


@pytest.mark.parametrize("minimise", [False, True])
def test_curves_are_those_of_single_runs(minimise):
    env = td.gridworld(MAP, slip=0.2, gamma=0.9, step_reward=1 if minimise else -1)
    env = td.make(env, minimise=minimise)
    study, best = td.compare(env, SARSA, **SMALL), td.solve(env, tolerance=0)
    acting = [0, 1, 3, 5, 6, 7, 8]
    for row, seed in enumerate(study.seeds.tolist()):
        for point, episodes in enumerate((4, 8, 12)):
            run = td.train(env, SARSA, episodes=episodes, seed=seed, compiled=False)
            expected = {
                "value": td.evaluate(env, run).value,
                "optimal": float(run.grade().optimal),
                "regret": (run.visits * abs(best.v[:, None] - best.q)).sum(),
                "error": np.sqrt(np.mean((run.q - best.q)[acting] ** 2)),
            }
            for measure, figure in expected.items():
                assert study.curve("Sarsa", measure)[row, point] == pytest.approx(figure)


def test_regret_is_what_the_episodes_fell_short_by_and_loops_are_counted():
    study = td.compare("cliff", SARSA, **SMALL | {"points": 12}, measures=["regret", "value"])
    assert np.allclose(study.curve("Sarsa", "regret"), (-13 - study.curve("Sarsa")).cumsum(axis=1))
    finite = np.isfinite(study.curve("Sarsa", "value")).sum(axis=0)
    assert study.curves("value")["runs"].tolist() == finite.tolist() != [6] * 12


def test_a_rule_s_own_numbers():
    methods = [Counting(alpha=0.5, epsilon=0.1), SARSA]
    study = td.compare("gridworld", methods, **SMALL)
    assert np.allclose(study.curve("Counting", "paid"), 4 * study.curve("Counting").cumsum(axis=1))
    assert set(study.curves("paid")["method"]) == {"Counting"}
    assert study.curves("epsilon").eval("abs(mean - epsilon)").max() < 1e-9
    with pytest.raises(td.TdlabError, match="Did you mean 'paid'"):
        study.curves("payd")
    study.save("own.tdlab")
    for copy in (td.load("own.tdlab"), pickle.loads(pickle.dumps(study))):
        assert copy.curves("paid").equals(study.curves("paid"))
        with pytest.raises(td.TdlabError, match=r"measures=\['regret'\]"):
            copy.curves("regret")


def test_a_batch_gives_the_bits_of_plain_python():
    measures = ["value", "optimal", "regret", "error"]
    plain, batch = (
        td.compare("cliff", SARSA, **SMALL | manner, measures=measures)
        for manner in ({}, {"compiled": True, "workers": 2})
    )
    assert all(np.array_equal(plain.curve("Sarsa", m), batch.curve("Sarsa", m)) for m in measures)


def test_curves_are_the_same_however_they_come():
    options = SMALL | {"stop": td.Streak(3, -4), "gamma": 0.9}
    expected = td.compare("gridworld", SARSA, **options, measures="value").curves("value")
    td.compare("gridworld", SARSA, **options, save="s.tdlab")
    assert td.load("s.tdlab").curves("value").equals(expected)
    td.compare("gridworld", SARSA, **options, save="s.tdlab", measures="value")
    half = td.load("s.tdlab")
    results = half.arms["Sarsa"].results
    results["status"][3:], results["values"][3:] = 0, np.nan
    half.save("half.tdlab")
    resumed = td.compare("gridworld", SARSA, **options, save="half.tdlab")
    assert not resumed.record("value")
    assert resumed.curves("value").equals(expected)


def test_a_changed_rule_is_not_measured_as_the_old_one(monkeypatch):
    study = td.compare("gridworld", Counting(alpha=0.5, epsilon=0.1), **SMALL)
    monkeypatch.setattr(Counting, "act", lambda self, s: 0 if s % 4 == 0 else 3)
    with pytest.raises(td.TdlabError, match="other runs"):
        study.curves("value")


def test_a_sweep_is_its_separate_studies():
    grid = {"alpha": np.array([0.5, 0.1]), "n": range(1, 3)}
    sweep = td.sweep("gridworld", td.NStepSarsa(epsilon=0.2), grid, **SMALL, save="s.tdlab")
    alone = td.compare("gridworld", td.NStepSarsa(epsilon=0.2, alpha=0.1, n=2), **SMALL)
    row = sweep.sensitivity().query("alpha == 0.1 and n == 2").iloc[0]
    names = ["mean_return", "mean_return_low", "mean_return_high"]
    assert row[["mean", "low", "high"]].tolist() == pytest.approx(alone.summary()[names].iloc[0])
    assert sweep.sensitivity("regret")["mean"][3] == alone.curves("regret")["mean"].iloc[-1]
    for frame in (sweep.to_frame(), sweep.summary(), sweep.curves()):
        assert len(frame.groupby(["alpha", "n", "epsilon"])) == 4
    axes = Figure().subplots()
    assert td.load("s.tdlab").plot(ax=axes, log="x") is axes.figure
    assert [line.get_label() for line in axes.lines] == ["n=1", "n=2"]
    assert axes.lines[1].get_xydata()[0].tolist() == [0.1, row["mean"]]
    for bad in ({}, {"alpha": 0.1}, {"alpha": []}, [0.1], {"alpah": [0.1]}):
        with pytest.raises(td.TdlabError, match=r"grid like|Did you mean 'alpha'"):
            td.sweep("gridworld", td.Sarsa, bad, **SMALL)


def test_smoothing_and_a_log_scale():
    study, axes = td.compare("gridworld", SARSA, **SMALL), Figure().subplots()
    study.plot(measure="length", ax=axes, smooth=2, log="y")
    expected = pd.Series(study.curves("length")["mean"]).rolling(2, min_periods=1).mean()
    assert np.allclose(axes.lines[0].get_ydata(), expected)
    assert axes.get_yscale() == "log"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_of_a_value_stops_at_the_optimum(sign):
    arms = {"s": {"good": [(1.0, "s", sign, True)], "bad": [(1.0, "s", sign / 2, True)]}}
    env = td.make(arms, gamma=0.9, minimise=sign < 0)
    study = td.compare(env, [SARSA], **SMALL | {"runs": 8})
    ends = sign * pd.concat([study.curves("value"), study.sensitivity("value")])[["low", "high"]]
    assert ends[np.isfinite(ends)].max(axis=None) == pytest.approx(1)
