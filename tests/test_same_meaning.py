"""A state, a step or an end value means the same by whichever way it comes."""

import dataclasses
import runpy
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import tdlab as td

AB, BA = namedtuple("AB", "a b"), namedtuple("BA", "b a")
PLAIN = {"compiled": False, "seed": 0}


@dataclasses.dataclass(frozen=True)
class Shop:
    stock: int
    sky: str


def exported(policy, tmp_path, **options):
    policy.export(tmp_path / "policy.py", **options)
    return runpy.run_path(str(tmp_path / "policy.py"))["act"]


def orchard():
    def outcomes(s, a):
        if (s, a) == ("fresh", "harvest"):
            return [(1, "tired", 5)]
        return [(1, s, 1 if s == "fresh" else -1)]

    return td.MDP.from_outcomes(outcomes, start="fresh", actions=["wait", "harvest"], gamma=1)


def test_a_column_of_numbers_in_a_file_holds_numbers(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("state,action,next_state,reward\n0,0,0,1\n0,6,2.50,4\n2.50,0,0,0\n")
    env = td.make(path, start=0, gamma=0.5)
    best = td.solve(env)
    assert td.evaluate(env, lambda s: 6 if s == 0 else 0).value == pytest.approx(4 / 0.75)
    assert [best.act(0), best.act("0"), best.act("2.50")] == [6, 6, 0]
    rule = best.simplify()
    assert rule.act(0) == rule.act("0") == exported(rule, tmp_path)(0) == 6
    assert "0 (in every episode)" in str(dataclasses.replace(rule, interval=(-np.inf, np.inf)))
    assert td.make(path, exact_labels=True).states.labels() == ["0", "2.50"]
    with pytest.raises(td.TdlabError, match="many"):
        rule.act("many")


def test_a_step_with_a_default_is_given(tmp_path):
    plan = td.solve(env := orchard(), horizon=4)
    for policy in (plan.act, exported(plan, tmp_path), plan.to_frame()):
        assert td.evaluate(env, policy, horizon=4).value == 8
    assert td.evaluate(env, lambda s, usual="wait": usual, horizon=4).value == 4
    with pytest.raises(td.TdlabError, match="may be the step"):
        td.evaluate(env, lambda s, t=0: "wait", horizon=4)
    for policy in (plan.act, plan.to_frame()):
        with pytest.raises(td.TdlabError, match="horizon=4"):
            td.evaluate(env, policy)


@pytest.mark.parametrize("ends", [{"broken": 100}, pd.Series({"ok": 0, "broken": 100})])
def test_an_absorbing_state_has_its_end_value(ends):
    def outcomes(s, a):
        return [(1, s, 0)] if s == "broken" else [(0.5, "ok", 1), (0.5, "broken", 1)]

    env = td.MDP.from_outcomes(outcomes, start="ok", actions=1, minimise=True, gamma=0.5)
    goal, expected = {"horizon": 2, "end_values": ends}, 1 + 0.5 * 0.5 + 0.25 * 0.75 * 100
    assert td.solve(env, **goal).value == td.evaluate(env, "random", **goal).value == expected
    assert td.train(env, "q-learning", steps=9, **goal, **PLAIN).grade().value == pytest.approx(
        expected
    )
    study = td.compare(env, ["q-learning", "random"], steps=9, runs=2, workers=1, **goal, **PLAIN)
    assert [arm.summary()["value"] for arm in study.arms.values()] == pytest.approx([expected] * 2)
    study.curves("value")
    assert td.solve(env, horizon=2).value == 1.25


def test_a_terminal_state_has_no_end_value():
    env = td.MDP.from_outcomes(lambda s, a: [(1, "sold", 1, True)], start="new", actions=1)
    with pytest.raises(td.TdlabError, match="has ended in 'sold'"):
        td.solve(env, horizon=2, end_values={"sold": 5})


def test_fields_are_matched_by_name(tmp_path):
    states = [AB(0, 1), AB(1, 0)]
    env = td.MDP.from_outcomes(lambda s, x: [(1, s, 1 + (x == s.a))], start=states, actions=2)
    log = [{"a": a, "b": b, "action": x, "reward": 1 + (x == a)} for a, b in states for x in (0, 1)]
    fit = td.fit(log * 200, columns={"state": ["b", "a"]})
    assert td.evaluate(env, fit).value == pytest.approx(200)

    def step(s, x, rng):
        return AB(s.b, s.a), float(x == s.a), False

    simulator = td.simulator(step, start=states[0], actions=[0, 1], gamma=0.5, compiled=False)
    run = td.train(simulator, "q-learning", steps=300, **PLAIN)
    for policy in (td.solve(env), fit, run):
        assert policy.act(BA(b=0, a=1)) == exported(policy, tmp_path)(BA(b=0, a=1)) == 1


def test_an_exported_table_reads_fields_in_any_form(tmp_path):
    env = td.MDP.from_outcomes(lambda s, a: [(1, s, 1 + a)], start=Shop(0, "hi"), actions=2)
    act = exported(td.solve(env), tmp_path, fallback=0)
    forms = Shop(0, "hi"), (0, "hi"), ("0", "hi"), {"sky": "hi", "stock": 0}, (1, "hi")
    assert list(map(act, forms)) == [1, 1, 1, 1, 0]


def test_a_duration_needs_its_unit():
    log = pd.DataFrame({"state": [0, 1, 0], "reward": 1})
    for times in (pd.Timedelta(hours=1), "1:30"):
        with pytest.raises(td.TdlabError, match="For hours, divide"):
            td.fit(log.assign(duration=times))
    for name in ("hrs", "repair_time", "Downtime"):
        with pytest.raises(td.TdlabError, match="no 'duration'"):
            td.fit(log.assign(**{name: 2}))
    assert td.fit(log.assign(time=pd.to_timedelta([3, 2, 1], "h"), next_state=[0, 0, 1])).steps == 3


ROWS = "a,b,1,2\nb,a,0.5,3\nb,b,0.5,3\n"


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (f"{ROWS}Total,,2,8", "line 5.*totals or units, delete it"),
        (f"{ROWS},,,8", "line 5.*totals or units, delete it"),
        (f",,%,EUR\n{ROWS}", "line 2.*totals or units, delete it"),
    ],
)
@pytest.mark.parametrize(("read", "third"), [(td.make, "probability"), (td.fit, "weight")])
def test_a_row_of_totals_or_units_is_named(tmp_path, rows, said, read, third):
    (path := tmp_path / "table.csv").write_text(f"state,next_state,{third},reward\n{rows}")
    with pytest.raises(td.TdlabError, match=said):
        read(path)


def test_a_row_of_totals_is_no_step():
    log = pd.DataFrame({"state": ["a", "b", "Total"], "reward": [1, 2, 3], "note": "x"})
    assert td.fit(log[:2]).steps == 1
    with pytest.raises(td.TdlabError, match=r"index 2.*totals"):
        td.fit(log)


def test_a_fit_and_its_rule_keep_to_the_log(tmp_path):
    costs = {(0, "run"): 0, (1, "run"): 9, (1, "fix"): 1, (2, "replace"): 5}
    log = [{"state": s, "action": a, "cost": cost} for (s, a), cost in costs.items()]
    fit = td.fit([row | {"next_state": 1} for row in log] * 50, minimise=True, gamma=0.5)
    assert "reward" not in str(fit)
    assert list(map(fit.simplify(tolerance=1).act, range(3))) == ["run", "fix", "replace"]
    assert "never logged" in str(fit.simplify(branches=1))
    axes = fit.plot(tmp_path / "fit.png").axes[0]
    assert axes.lines[0].get_xdata().tolist() == [0, 1, 2]
    assert axes.collections[-1].get_offsets()[:, 0].tolist() == [0, 2]


def test_a_picture_of_costs_keeps_a_field_called_score(tmp_path):
    state = namedtuple("State", "score")
    env = td.MDP.from_outcomes(
        lambda s, a: [(1, state(1 - s.score), 1 + a)], start=state(0), actions=2, minimise=True
    )
    figure = td.solve(env, average=True).plot(tmp_path / "best.png")
    assert figure.axes[0].get_xlabel() == "score"
    assert "average cost" in figure.get_suptitle()


def test_a_free_action_that_takes_no_time_is_not_the_answer():
    def outcomes(s, a):
        return [(1, 1 - s, -1 - a, False, 1)] if a else [(1, s, 0, False, 0)]

    env = td.MDP.from_outcomes(outcomes, start=0, actions=3)
    run = td.train(env, average=True, steps=2000, **PLAIN)
    assert (run.policy.tolist(), run.reward_rate) == ([1, 1], pytest.approx(-2, rel=1e-4))
    fit = td.fit(run.record(1, epsilon=1.0, seed=0), average=True)
    assert np.take(fit.actions, [fit.policy, fit.best_policy]).tolist() == [[1, 1], [1, 1]]
    with pytest.raises(td.TdlabError, match="takes no time") as caught:
        td.train(env, "differential-q-learning", steps=500, **PLAIN)
    assert caught.value.run.steps == 500
