"""Reading a policy, making it simple, and exporting it."""

import json
import runpy
import subprocess
import sys
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import tdlab as td
from tdlab.cli.app import app
from tdlab.shipping.exporting import export

CODE = "'''\"\"\"\\\n); raise SystemExit(3) #"
CHECK = """
import json, sys
sys.path.insert(0, ".")
import policy
print(json.dumps([policy.act(x, **options) for x, options in json.load(sys.stdin)]))
"""


class Shop(NamedTuple):
    stock: int
    due: int


@dataclass(frozen=True)
class Shelf:
    stock: int
    value: str


def exported(policy, **options):
    policy.export("policy.py", **options)
    return runpy.run_path("policy.py")["act"]


def agrees(policy, observations, options=None):
    """Ask the file in a Python that has no packages."""
    policy.export("policy.py")
    cases = list(zip(observations, options or [{}] * len(observations), strict=True))
    asked = json.dumps(cases, default=np.ndarray.tolist)
    done = subprocess.run(
        [sys.executable, "-SB", "-c", CHECK], input=asked, capture_output=True, text=True
    )
    assert done.stderr == ""
    expected = [policy.act(x, **given) for x, given in cases]
    assert len(set(expected)) > 1
    return json.loads(done.stdout) == expected


def restocking(**options):
    def outcomes(stock, order):
        held = stock + order
        cost = [0.2 * max(held - d, 0) + 4 * max(d - held, 0) + 5 * (order > 0) for d in range(5)]
        return [(0.2, max(held - d, 0), -cost[d]) for d in range(5)]

    return td.MDP.from_outcomes(
        outcomes, start=0, actions=range(16), allowed=lambda s, a: s + a <= 15, **options
    )


def taught(space, observations, **options):
    agent, rng = (
        td.Agent(td.QLearning(alpha=0.1), space, 3, seed=0, **options),
        np.random.default_rng(0),
    )
    for x in observations:
        agent.learn(x, rng.integers(3), rng.normal(), x, True)
    return agent


@pytest.mark.parametrize(
    "options",
    [
        {"tiles": 4},
        {"bins": 3},
        {"bins": 3, "nearest": True},
        {"edges": [None, [-0.5, 0.2], [1.0]]},
        {"features": td.Fourier(2)},
        {"features": td.Radial(3)},
    ],
)
def test_an_export_acts_as_its_policy_on_every_encoding(options):
    space = gym.spaces.Dict(
        {"kind": gym.spaces.Discrete(2, start=3), "x": gym.spaces.Box(-1, 2, (2,), float)}, seed=0
    )
    seen = [space.sample() for _ in range(150)]
    seen = [{"kind": int(each["kind"]), "x": each["x"]} for each in seen]
    agent = taught(space, seen, **options)
    greedy = type("Greedy", (), {"export": agent.export, "act": agent._learned().act})
    masks = [{"mask": [1, i % 2, i % 3 // 2]} if i % 4 else {} for i in range(len(seen))]
    assert agrees(greedy, seen, masks)


def test_solutions_and_rules_export_with_masks_and_steps():
    env = restocking()
    states, timed = list(env.states.names), td.solve(env, horizon=4)
    assert agrees(timed, states * 4, [{"step": t} for t in range(4) for _ in states])
    assert agrees(td.solve(env).simplify(), states)


def test_an_unseen_state_goes_to_the_fallback_or_raises():
    run = td.train(restocking(), td.QLearning(), steps=2, seed=0, compiled=False)
    unseen = run.states[int(run.visits.sum(axis=1).argmin())]
    with pytest.raises(ValueError, match="fallback"):
        exported(run)(unseen)
    assert run.act(unseen) == 0
    assert run.act(unseen, fallback=1) == exported(run, fallback=1)(unseen) == 1
    assert run.act(99, fallback=abs) == exported(run)(99, fallback=abs) == 99
    assert run.act(0, fallback=lambda _: 1 / 0) == run.act(0)
    with pytest.raises(td.TdlabError, match="not allowed"):
        run.act(unseen, fallback=15)
    with pytest.raises(ValueError, match="no action"):
        exported(run, fallback=15)(unseen)
    with pytest.raises(td.TdlabError, match="function cannot be exported"):
        run.export("policy.py", fallback=abs)
    with pytest.raises(td.TdlabError, match="feature function"):
        taught(3, [0], features=lambda s: (1.0, s)).export("policy.py")


def test_labels_stay_data():
    env = td.MDP.from_outcomes(
        lambda s, a: [(1.0, s, float(s == a))], start=[CODE, "=1"], actions=[CODE, "=1"]
    )
    assert agrees(td.solve(env), [CODE, "=1"])
    agent = taught(None, [{"=a": "=b", "$": 1}])
    agent.to_csv("policy.csv")
    assert pd.read_csv("policy.csv")["'=a"].tolist() == ["'=b"]


def test_a_binned_log_shows_intervals_and_exports():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.uniform(0, 9, 900), "sky": rng.choice(["sun", "rain"], 900)})
    log["action"] = rng.choice(["keep", "mend"], 900)
    log = log.assign(reward=1.0 * ((log.age > 6) == (log.action == "mend")), terminated=True)
    fit = td.fit(log, columns={"state": ["age", "sky"]}, bins={"age": [3, 6]})
    frame = fit.to_frame().dropna(subset="action")
    assert frame["age"].unique().tolist() == ["[-inf, 3)", "[3, 6)", "[6, inf)"]
    assert frame["margin"].tolist() == pytest.approx([1] * 6)
    assert agrees(fit, [(age, "sun") for age in (-5, 0, 3, 5.999, 6, 50)])
    assert fit.act((1, "snow"), fallback="wait") == "wait"
    assert repr(fit.simplify()).startswith(
        "If age is below 6: choose 'keep'.\nOtherwise: choose 'm"
    )
    fit.plot("fit.png")


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (Shop, ["stock", "due"]),
        (Shelf, ["stock", "state_value"]),
        (lambda a, b: {"a": a, "b": b}, ["a", "b"]),
        (lambda a, b: (a, b), ["state_0", "state_1"]),
    ],
)
def test_each_field_has_a_sorted_column(make, names):
    def step(state, action, rng):
        return make(int(rng.integers(9, 12)), int(rng.integers(2))), float(action.due), False

    env = td.simulator(step, start=make(11, 1), actions=[Shop(1, 0), Shop(1, 2)], compiled=False)
    td.train(env, td.QLearning(), steps=300, seed=0, compiled=False).save("run.tdlab")
    run = td.load("run.tdlab")
    frame = run.to_frame()
    assert frame[names].to_numpy().tolist() == [[a, b] for a in (9, 10, 11) for b in (0, 1)]
    assert frame["action_due"].tolist() == [action[1] for action in frame["action"]]
    assert frame["margin"].tolist() == np.ptp(run.q, axis=1)[frame.index].tolist()
    assert frame["few_visits"].tolist() == (frame["visits"] < 20).tolist()
    assert run.plot("run.png").axes[1].get_xlabel() == names[0]


def test_simplify_finds_the_reorder_point_and_says_what_it_loses():
    env = restocking()
    best = td.solve(env)
    ordering = [s for s in range(16) if best.act(s)]
    rule = best.simplify(tolerance=1e-6)
    assert repr(rule).startswith(
        f"If state is at most {max(ordering)}: bring state up to {best.act(0)}.\n"
        "Otherwise: choose 0."
    )
    crude = best.simplify(branches=1)
    assert crude.loss == pytest.approx(best.value - td.evaluate(env, crude).value, abs=1e-5)
    assert crude.loss > 1 > rule.loss


@pytest.mark.parametrize("method", [td.SarsaLambda(), td.DynaQ()], ids=repr)
def test_a_loaded_agent_goes_on_as_if_it_had_not_stopped(method):
    def go_on(agent, state, steps):
        for _ in range(steps):
            action = agent.act(state, [1, 1, state.stock % 2])
            after = Shop((3 * state.stock + action) % 11, (state.due + 1) % 9)
            agent.learn(state, action, action - state.stock, after)
            state = after
        return state

    agent = td.Agent(method, None, 3, seed=0)
    state = go_on(agent, Shop(0, 0), 150)
    agent.save("agent.tdlab")
    loaded = td.load("agent.tdlab")
    assert go_on(agent, state, 50) == go_on(loaded, state, 50)
    assert loaded.to_frame().equals(agent.to_frame())
    assert list(loaded.to_frame())[:3] == ["state", "stock", "due"]


def test_the_command_line_simplifies_and_exports(capsys):
    rows = "new,run,old,2\nnew,mend,new,0\nold,run,old,0\nold,mend,new,-1\n"
    with open("t.csv", "w") as file:
        file.write(f"state,action,next_state,reward\n{rows}")
    app(["solve", "t.csv", "--simplify", "--export", "policy.py"], standalone_mode=False)
    assert "Otherwise: choose" in capsys.readouterr().out
    assert runpy.run_path("policy.py")["act"]("old") == "mend"
    app(["solve", "t.csv", "--export", "policy.py", "--fallback", "run"], standalone_mode=False)
    assert runpy.run_path("policy.py")["act"]("lost") == "run"


def test_adaptive_tiles_export_with_their_layout():
    rng, space = np.random.default_rng(0), gym.spaces.Box(-9, 9, (3,), float)
    agent = td.Agent(td.ReplayQLearning(), space, 3, seed=0)
    layout = agent._encoder.discretiser.layout
    layout.fit(rng.normal(size=(99, 3)), np.ones(3), rng)
    run = agent._learned()
    run.tables.q[:] = rng.normal(size=run.tables.q.shape) * (
        rng.random((len(run.tables.q), 1)) < 0.2
    )
    export(run, "policy.py", None)
    act = runpy.run_path("policy.py")["act"]
    assert all(act(x) == run.act(x) for x in rng.uniform(-9, 9, (200, 3)))
