"""Every compiled rule against a naive one, on the same sampled steps."""

import naive
import numpy as np
import pytest
from helpers import METHODS, Scripted, plain, random_arrays, same_state
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td
from tdlab.core.driver import Driver
from tdlab.methods.base import given_settings
from tdlab.training.plan import plan_run

SHAPE, GAMMA, ALPHA, EPSILON = (6, 3), 0.9, 0.3, 0.3
EPISODIC = td.MDP.from_arrays(*random_arrays(1), gamma=GAMMA, time_limit=7)
ENDLESS = td.MDP.from_arrays(*random_arrays(2, ending=False), gamma=GAMMA, time_limit=7)
CONTROL = {"alpha": ALPHA, "epsilon": EPSILON, "initial": 0.5}
PREDICTION = {"alpha": ALPHA, "initial": 0.5}


def learned(method, env=EPISODIC, episodes=60):
    """Return the compiled run, and the steps that the same seed takes when it is watched."""
    loop = plan_run(env, method, episodes=episodes).loop(3)
    tape, step, end_episode = [[]], loop.world.step, loop.actor.rule.end_episode

    def taped_step(s, a):
        s2, r, terminated, truncated = step(s, a)
        if tape[-1]:
            tape[-1][-1][-1] = a
        tape[-1].append([s, 0 if method._predicts else a, r, s2, terminated, 0])
        return s2, r, terminated, truncated

    def taped_end(s, terminated):
        end_episode(s, terminated)
        tape[-1][-1][-1] = loop.actor.rule._next_action
        tape.append([])

    loop.world.step, loop.actor.rule.end_episode = taped_step, taped_end
    Driver(loop, compiled=False).finish()
    if method._average:
        tape[-1][-1][-1] = loop.actor.rule._next_action
    tape = [
        [(*each[:5], 0 if method._predicts else each[5]) for each in steps]
        for steps in tape
        if steps
    ]
    if env is EPISODIC:
        assert {bool(steps[-1][4]) for steps in tape} == {True, False}, "needs ends and cut-offs"
    return td.train(env, method, episodes=episodes, seed=3), tape


def start(method):
    return np.full((6, 1) if method._predicts else SHAPE, 0.5)


def table(run):
    return run.v[:, None] if run.q is None else run.q


@pytest.mark.parametrize(
    ("method", "kind", "n"),
    [
        (td.TD0(**PREDICTION), "taken", 1),
        (td.Sarsa(**CONTROL), "taken", 1),
        (td.QLearning(**CONTROL), "max", 1),
        (td.ExpectedSarsa(**CONTROL), "expected", 1),
        (td.DynaQ(planning=0, **CONTROL), "max", 1),
        *((td.NStepTD(n=n, **PREDICTION), "taken", n) for n in (1, 3, 20)),
        *((td.NStepSarsa(n=n, **CONTROL), "taken", n) for n in (1, 3, 20)),
        *((td.NStepExpectedSarsa(n=n, **CONTROL), "expected", n) for n in (1, 3, 20)),
    ],
    ids=repr,
)
def test_one_and_n_step(method, kind, n):
    run, tape = learned(method)
    assert_allclose(table(run), naive.n_step(tape, start(method), kind, n, ALPHA, GAMMA, EPSILON))
    assert_allclose(run.returns, [sum(step[2] for step in steps) for steps in tape])
    assert run.cut_offs == sum(not steps[-1][4] for steps in tape)


@pytest.mark.parametrize("n", [1, 4])
def test_tree_backup(n):
    run, tape = learned(method := td.TreeBackup(n=n, **CONTROL))
    assert_allclose(run.q, naive.tree_backup(tape, start(method), n, ALPHA, GAMMA))


@pytest.mark.parametrize("first_visit", [True, False])
@pytest.mark.parametrize("alpha", [ALPHA, None])
@pytest.mark.parametrize(
    "base", [td.MonteCarlo(**CONTROL), td.MonteCarloPrediction(**PREDICTION)], ids=repr
)
def test_monte_carlo(base, alpha, first_visit):
    run, tape = learned(base.replace(alpha=alpha or td.Visits(power=1), first_visit=first_visit))
    assert_allclose(
        table(run), naive.monte_carlo(tape, start(base), first_visit, alpha, GAMMA, EPSILON)
    )


@pytest.mark.parametrize("trace", ["replacing", "accumulating"])
@pytest.mark.parametrize(
    ("base", "kind"),
    [
        (td.TDLambda(**PREDICTION), "taken"),
        (td.SarsaLambda(**CONTROL), "taken"),
        (td.QLambda(**CONTROL), "max"),
    ],
    ids=repr,
)
def test_traces(base, kind, trace):
    run, tape = learned(base.replace(lam=0.8, cutoff=0, trace=trace))
    assert_allclose(
        table(run), naive.traced(tape, start(base), kind, 0.8, trace == "replacing", ALPHA, GAMMA)
    )


@pytest.mark.parametrize(
    "base", [td.TrueOnlineTDLambda(**PREDICTION), td.TrueOnlineSarsaLambda(**CONTROL)], ids=repr
)
def test_true_online_equals_the_forward_view(base):
    run, tape = learned(base.replace(lam=0.8, cutoff=0))
    assert_allclose(table(run), naive.online_lambda_return(tape, start(base), 0.8, ALPHA, GAMMA))


@pytest.mark.parametrize("actor", ["taken", "gradient"])
@pytest.mark.parametrize("trace", [None, "replacing", "accumulating"])
def test_actor_critic(actor, trace):
    settings = {"alpha": ALPHA, "beta": 0.2, "actor": actor}
    method = (
        td.ActorCriticLambda(lam=0.7, cutoff=0, trace=trace, **settings)
        if trace
        else td.ActorCritic(**settings)
    )
    run, tape = learned(method)
    v, p = naive.actor_critic(
        tape,
        SHAPE,
        actor == "gradient",
        0.7 if trace else 0,
        trace == "replacing",
        ALPHA,
        0.2,
        GAMMA,
    )
    assert_allclose(run.v, v)
    assert_allclose(run.preferences, p)
    assert run.q is None


@pytest.mark.parametrize(
    ("cls", "kind"), [(td.DifferentialQLearning, "max"), (td.DifferentialSarsa, "taken")]
)
def test_differential_is_never_reset(cls, kind):
    run, tape = learned(method := cls(beta=0.05, **CONTROL), ENDLESS)
    q, rate = naive.differential(tape, start(method), kind, ALPHA, 0.05)
    assert (len(tape), run.cut_offs, list(run.lengths)) == (1, 0, [7] * 60)
    assert_allclose(run.q, q)
    assert run.reward_rate == pytest.approx(rate)


def test_double_q_updates_one_table_by_the_other():
    loop = plan_run(EPISODIC, method := td.DoubleQLearning(**CONTROL), steps=400).loop(3)
    agent, learn, chosen = loop.actor.rule, loop.actor.rule.learn, []

    def checked(s, a, r, s2, terminated):
        before = [store.weights[:, :3].copy() for store in (agent.q1, agent.q2)]
        learn(s, a, r, s2, terminated)
        after = [store.weights[:, :3] for store in (agent.q1, agent.q2)]
        (k,) = [k for k in (0, 1) if (before[k] != after[k]).any()]
        mine, other = before[k], before[1 - k]
        targets = r + GAMMA * other[s2, mine[s2] == mine[s2].max()] * (not terminated)
        assert np.isclose(after[k][s, a], mine[s, a] + ALPHA * (targets - mine[s, a])).any()
        chosen.append(k)

    agent.learn = checked
    Driver(loop, compiled=False).finish()
    assert 150 < sum(chosen) < 250
    assert_allclose(
        td.train(EPISODIC, method, steps=400, seed=3).q,
        (agent.q1.weights + agent.q2.weights)[:, :3] / 2,
    )


@pytest.mark.parametrize("n", [1, 3])
def test_maxmin_q_learning(n):
    method, stages = td.MaxminQLearning(estimators=n, **CONTROL), [np.full((n, *SHAPE), 0.5)]
    run, tape = learned(method)
    td.train(
        EPISODIC,
        method,
        episodes=60,
        seed=3,
        callback=lambda so_far: stages.append(so_far.memory["ensemble"]),
        every=1,
    )
    chosen = np.abs(np.diff(stages, axis=0)).sum(axis=(2, 3)).argmax(axis=1)
    assert np.bincount(chosen, minlength=n).min() > 0.7 * len(chosen) / n
    ensemble = naive.maxmin(tape, stages[0], chosen, ALPHA, GAMMA)
    assert_allclose(run.memory["ensemble"], ensemble)
    assert_allclose(run.q, ensemble.min(axis=0))


def counted_model_values(tape):
    """The optimal action values of the model that the steps imply; untried pairs stay at 0.5."""
    steps = [step for episode in tape for step in episode]
    q = np.full(SHAPE, 0.5)
    for _ in range(300):
        totals, counts = np.zeros(SHAPE), np.zeros(SHAPE)
        for s, a, r, s2, terminated, _ in steps:
            totals[s, a] += r + (0 if terminated else GAMMA * q[s2].max())
            counts[s, a] += 1
        q = np.where(counts > 0, totals / np.maximum(counts, 1), q)
    return q


def test_prioritised_sweeping_solves_the_counted_model():
    run, tape = learned(
        td.PrioritisedSweeping(epsilon=0.5, initial=0.5, planning=2000, threshold=1e-9), episodes=25
    )
    assert_allclose(run.q, counted_model_values(tape), atol=1e-6)


def test_dyna_samples_outcomes_as_often_as_they_were_seen():
    # A model that kept only the last outcome would give 0 or 10.
    lottery = td.MDP.from_outcomes(
        lambda s, a: [(0.2, "won", 10, True), (0.8, "lost", 0, True)], start="go", actions=[0]
    )
    for seed in range(10):
        run = td.train(lottery, td.DynaQ(alpha=0.0005, planning=2000), episodes=300, seed=seed)
        assert run.values("go")[0] == pytest.approx(run.returns.mean(), abs=0.3)


def test_dyna_replays_each_planned_step_as_q_learning():
    loop = plan_run(EPISODIC, method := td.DynaQ(planning=3, **CONTROL), episodes=30).loop(3)
    model, real, everything = loop.actor.rule.model, set(), []
    record, sample = model.record, model.sample

    def recorded(s, a, r, s2, discount):
        terminated = discount == 0
        real.add((s, a, r, s2, bool(terminated)))
        everything.append([(s, a, r, s2, terminated, 0)])
        record(s, a, r, s2, discount)

    def sampled(s, a, rng):
        r, s2, discount = model.outcome(s, a, i := sample(s, a, rng))
        everything.append([(s, a, r, s2, discount == 0, 0)])
        assert (s, a, r, s2, discount == 0) in real
        return i

    model.record, model.sample = recorded, sampled
    Driver(loop, compiled=False).finish()
    run = td.train(EPISODIC, method, episodes=30, seed=3)
    assert len(everything) == 4 * run.steps
    assert_allclose(run.q, naive.n_step(everything, start(method), "max", 1, ALPHA, GAMMA, 0))


@pytest.mark.parametrize(
    ("general", "special"),
    [
        (td.NStepTD(n=1, **PREDICTION), td.TD0(**PREDICTION)),
        (td.TDLambda(lam=0, **PREDICTION), td.TD0(**PREDICTION)),
        (td.TrueOnlineTDLambda(lam=0, **PREDICTION), td.TD0(**PREDICTION)),
        (td.NStepSarsa(n=1, **CONTROL), td.Sarsa(**CONTROL)),
        (td.SarsaLambda(lam=0, **CONTROL), td.Sarsa(**CONTROL)),
        (td.TrueOnlineSarsaLambda(lam=0, **CONTROL), td.Sarsa(**CONTROL)),
        (td.NStepExpectedSarsa(n=1, **CONTROL), td.ExpectedSarsa(**CONTROL)),
        (td.TreeBackup(n=1, **CONTROL), td.QLearning(**CONTROL)),
        (td.QLambda(lam=0, **CONTROL), td.QLearning(**CONTROL)),
    ],
    ids=repr,
)
def test_n_1_and_lambda_0_are_the_one_step_methods(general, special):
    one, other = (td.train(EPISODIC, method, episodes=200, seed=5) for method in (general, special))
    assert_array_equal(table(one), table(other))


@pytest.mark.parametrize("cls", [td.QLearning, td.Sarsa, td.ExpectedSarsa])
@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"), [(0, 1, 12), (1, 0, 3), (1, 1, 3)]
)
@plain
def test_only_termination_drops_the_bootstrap(cls, terminated, truncated, expected):
    env = Scripted(0, [(1, 1.0, terminated, truncated)])
    run = td.train(
        env, cls(alpha=0.5, epsilon=0.1, initial=[[5], [20], [0]]), gamma=0.9, episodes=1
    )
    assert run.q[0, 0] == pytest.approx(expected)


def test_greedy_sarsa_has_q_learning_s_target():
    agents = [
        td.Agent(cls(alpha=0.5, epsilon=0, initial=[[1, 2], [7, 3]]), 2, 2)
        for cls in (td.Sarsa, td.QLearning)
    ]
    for agent in agents:
        agent.learn(0, 0, 1.0, 1)
    assert agents[0].q[0, 0] == agents[1].q[0, 0] == 1 + 0.5 * (1 + 0.99 * 7 - 1)


@pytest.mark.parametrize(("first_visit", "expected"), [(True, 2), (False, 1.5)])
@plain
def test_first_and_every_visit(first_visit, expected):
    env = Scripted(0, [(0, 1, False, False), (1, 1, True, False)])
    assert (
        td.train(env, td.MonteCarloPrediction(first_visit=first_visit), gamma=1, episodes=1).v[0]
        == expected
    )


@plain
def test_traces_are_dropped_so_a_step_does_not_cost_the_table():
    long_walk = td.make("random-walk", states=10_001)
    run = td.train(long_walk, td.TDLambda(alpha=0.1, lam=0.5), steps=5000, seed=0)
    assert 0 < len(run.memory["traces"]["weights"]) <= 7  # 0.5 ** 7 < 0.01


@pytest.mark.parametrize("cls", METHODS.values())
def test_a_resumed_run_is_the_uninterrupted_one(cls, monkeypatch):
    """Loaded runs check every index, so this is also a bounds-checked pass over each method.

    Only that part is compiled, so it must also give Python's bits.
    """
    env = ENDLESS if cls()._average else EPISODIC
    method = td.train(env, cls(), steps=1, seed=1, compiled=False).method
    for name, value in given_settings(method).items():
        if isinstance(value, td.Linear):
            method = method.replace(**{name: type(value)(value.start, value.end, steps=700)})
    with monkeypatch.context() as patch:
        patch.setattr("tdlab.core.driver.can_compile", lambda: False)
        td.train(env, method, steps=234, seed=1).save("run.tdlab")
        whole = td.train(env, method, steps=1000, seed=1)
    assert same_state(td.load("run.tdlab", env=env).resume(steps=1000 - 234), whole)
