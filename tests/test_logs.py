"""From logs to values and policies."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose

import tdlab as td

sys.path.append(str(ROOT / "benchmarks"))
from random_logs import trial


def log(*rows, columns="state action reward next_state"):
    return pd.DataFrame(rows, columns=columns.split())


def by_state(fit, column="value"):
    return fit.to_frame().set_index("state")[column].to_dict()


def test_batch_td_is_where_repeated_td_updates_settle():
    steps = td.train("gridworld", td.TD0(), steps=1).record(30, seed=0)
    fit, v, q = td.fit(steps, gamma=0.9), np.zeros(16), np.full((16, 4), -np.inf)
    q[steps.state, steps.action] = 0
    for _ in range(400):
        going = 0.9 * ~steps.terminated
        means = (steps.reward + going * v[steps.next_state]).groupby(steps.state).mean()
        v[means.index] = means
        best = np.where(steps.terminated, 0, q.max(axis=1)[steps.next_state])
        for pair, mean in (
            (steps.reward + 0.9 * best).groupby([steps.state, steps.action]).mean().items()
        ):
            q[pair] = mean
    assert_allclose(fit.v, v[fit.states], atol=1e-9)
    assert_allclose(fit.best_v, np.nan_to_num(q.max(axis=1), neginf=0)[fit.states], atol=1e-6)


def test_it_asks_whether_episodes_ended():
    steps = log((1, "A", 1), (2, "A", 1), (1, "B", 2), (2, "B", 4), columns="episode state reward")
    with pytest.raises(td.TdlabError, match="ended or were cut off"):
        td.fit(steps, gamma=0.5)
    ended = td.fit(steps, gamma=0.5, ends="terminated")
    assert by_state(ended) == by_state(ended, "monte_carlo") == {"A": 2.5, "B": 3}
    cut = td.fit(steps, gamma=0.5, ends="truncated")
    assert (by_state(cut), cut.open_ended, by_state(cut, "status")["B"]) == (
        {"A": 1, "B": 0},
        2,
        "unknown",
    )


def test_an_unfinished_last_episode_is_truncated():
    columns = "episode state reward next_state terminated"
    steps = log(
        (1, "A", 0, "B", False), (1, "B", 8, "end", True), (2, "A", 0, "B", False), columns=columns
    )
    assert by_state(td.fit(steps, gamma=1)) == {"A": 8, "B": 8, "end": 0}
    assert by_state(td.fit(steps.drop(columns="next_state"), gamma=1)) == {"A": 8, "B": 8}


def test_a_state_that_is_never_left_is_unknown_and_not_a_free_exit():
    steps = log(*[("A", "stay", -1, "A")] * 200, *[("A", "leave", -2, "away")] * 200)
    fit = td.fit(steps, gamma=0.9, ends="truncated")
    assert by_state(fit)["away"] == fit.unknown_value == pytest.approx(-20)
    assert fit.act("A") != "leave"
    assert "pessimistic value -20" in repr(fit)
    assert td.fit(steps, gamma=0.9, terminal="away").act("A") == "leave"


def test_only_supported_actions_are_recommended_with_their_count():
    rows = (
        [("A", "usual", 0, "end")] * 60
        + [("A", "good", 1, "end")] * 40
        + [("A", "lucky", 2, "end")] * 3
    )
    fit = td.fit(log(*rows, *[("B", "only", 1, "end")] * 30), gamma=1, terminal="end")
    frame = fit.to_frame().set_index("state")
    assert list(frame.loc["A", ["action", "count", "best_action"]]) == ["good", 40, "lucky"]
    assert pd.isna(frame.action["B"])
    assert fit.interval[0] < (1 - 46 / 103) * 103 / 133 < fit.interval[1]


def test_noise_is_not_a_gain():
    offered = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        columns = {name: rng.integers(8, size=1500) for name in ("state", "action", "next_state")}
        offered += (
            td.fit(pd.DataFrame(columns | {"reward": rng.normal(size=1500)}), gamma=0.9).gain > 0
        )
    assert offered <= 6  # Judged on the data that chose it, every one of these would be offered.


def test_coverage_safety_and_power():
    results = pd.DataFrame([trial(seed, samples) for samples in (5, 50) for seed in range(30)])
    assert results.covered.mean() >= 0.88
    assert results.worse.mean() <= 0.05
    assert results.captured[30:].mean() > 0.85


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_recorded_log_leads_back_to_a_good_policy(env):
    run = td.train(env, steps=10**6, seed=0)
    frame = run.record(30_000, "log.csv", epsilon=0.5)
    assert frame.episode.nunique() == (frame.terminated | frame.truncated).sum() == 30_000
    fit = td.fit("log.csv")
    assert fit.gain == pytest.approx(td.fit(frame).gain)
    assert td.evaluate(env, fit).value > td.solve(env).value - 0.04 > fit.value + 0.05


@pytest.mark.parametrize("flags", [("no", "yes", ""), ("no", "no", "yes")])
def test_an_episode_may_close_with_its_last_state_alone(flags):
    lines = ["episode,state,action,reward,terminated", "1,A,go,1,{}", "1,B,go,4,{}", "1,C,,,{}"]
    lines += ["2,A,go,3,no", "2,B,,,no"]
    Path("log.csv").write_text("\n".join(lines).format(*flags))
    for source in ("log.csv", pd.read_csv("log.csv")):
        fit = td.fit(source, gamma=0.5)
        assert (by_state(fit), fit.steps, fit.open_ended) == ({"A": 4, "B": 4, "C": 0}, 3, 0)
    Path("log.csv").write_text("\n".join(lines).format(*flags).replace("B,go,4", "B,go,"))
    assert "Blank rewards were read as 0: 1 row." in td.fit("log.csv").notes


def test_labels_that_look_alike():
    one, other = "caf\u00e9 a", "cafe\u0301\u00a0a"
    assert td.fit(log((one, "go", 1, other), (other, "go", 1, one))).states == [one]
