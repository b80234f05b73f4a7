"""Traces, against the runs that they watch and against updates worked by hand."""

import re

import numpy as np
import pytest

import tdlab as td
from tdlab.methods.catalogue import builtin_methods
from tdlab.training import tracing

# These make no TD update within a step: they plan or replay between steps.
PLANNED = {"optimistic-dyna", "lspi", "replay-q-learning"}


def shop(stock, order, rng):
    sold = min(stock + order, rng.integers(3))
    return min(stock + order - sold, 3), 5.0 + 2 * sold - order, False


def timed_shop(stock, order, rng):
    return (*shop(stock, order, rng), 0.5 + order)


def ordered(stock, order):
    return stock + order, -1.0 * order


def nim(state, take, rng):
    left, player = state[0] - take, state[1]
    return (max(left, 0), 1 - player), (1.0 - 2 * player) * (left <= 0), left <= 0


def drift(x, push, rng):
    x = min(max(x + 0.2 * push - 0.1 + 0.1 * rng.random(), 0.0), 1.0)
    return x, -abs(x - 0.5), x >= 1.0


def make(name):
    shops = {"start": 0, "actions": [0, 1, 2], "gamma": 0.9, "time_limit": 15}
    drifts = {"start": 0.3, "actions": [0, 1], "gamma": 0.9, "time_limit": 15, "bounds": [(0, 1)]}
    return {
        "grid": lambda: td.gridworld(["S..", ".CG"]).with_settings(gamma=0.9),
        "centred": lambda: td.simulator(shop, **shops),
        "costs": lambda: td.simulator(shop, minimise=True, **shops),
        "durations": lambda: td.simulator(timed_shop, **shops),
        "afterstates": lambda: td.simulator(shop, after=ordered, **shops),
        "game": lambda: td.simulator(nim, start=(7, 0), actions=[1, 2], player=lambda s: s[1]),
        "features": lambda: td.simulator(drift, features=td.Fourier(2), **drifts),
    }[name]()


def test_the_title_says_that_the_numbers_are_costs():
    env = td.make("riverswim", minimise=True)
    assert "average cost" in td.trace(env, td.DifferentialSarsa(), steps=1).title


def marked_up():
    return td.simulator(
        lambda s, a, rng: ("<b>", 1.0, False),
        start="<!--",
        actions=["</script>", "$b"],
        compiled=False,
    )


def replayed(trace, name, shape):
    table = np.full(shape, np.nan)
    table[: len(trace.start[name])] = trace.start[name]
    for write in (write for update in trace for write in update.writes if write.table == name):
        table[(write.row, write.column)[: table.ndim]] = write.new
    return table


def check(env, method, steps=40):
    trace = td.trace(env, method, steps=steps, seed=3)
    run = td.train(env, method, steps=steps, seed=3, compiled=False)
    np.testing.assert_equal(vars(trace.run.snapshot), vars(run.snapshot))
    assert trace.start
    for name in trace.start:
        table = getattr(run, name) if run.tabular else getattr(run.tables, name.split()[0])
        np.testing.assert_array_equal(replayed(trace, name, table.shape), table)
    for line in trace.text().splitlines():  # Every printed sum is right, to its four digits.
        if re.search(r"= [-\d(].* = ", line) and "Read" not in line:
            numbers, result = line.split(" = ")[-2:]
            size = max(map(float, re.findall(r"\d[\d.]*(?:e[-+]\d+)?", numbers.replace(",", ""))))
            python = numbers.translate(str.maketrans("×−[]", "*-()", ","))
            assert eval(python) == pytest.approx(float(result.replace(",", "")), abs=3e-3 * size)
    return trace


@pytest.fixture(autouse=True)
def _nothing_compiles(monkeypatch):
    monkeypatch.setattr("tdlab.core.repeating.can_compile", lambda: False)


@pytest.mark.parametrize("name", builtin_methods())
def test_writes_give_the_table_and_tracing_changes_nothing(name):
    envs = {"replay": "features", "differential": "centred"}
    trace = check(make(envs.get(name.split("-")[0], "grid")), name)
    assert any(update.error is not None for update in trace) == (name not in PLANNED)


@pytest.mark.parametrize("method", ["q-learning", "sarsa", "sarsa-lambda"])
@pytest.mark.parametrize(
    "env", ["centred", "costs", "durations", "afterstates", "game", "features"]
)
def test_equations_are_in_the_users_terms(env, method):
    for update in check(make(env), method):
        backup = update.main.backup
        assert backup.reward == update.reward
        assert backup.discount == pytest.approx(
            (not update.terminated) * make(env).gamma ** (update.duration or 1)
        )
        assert update.target - update.old == pytest.approx(update.error)


def test_rows_that_await_their_states_are_left_out():
    check(make("centred"), "lstd", steps=5)


def test_a_step_prints_as_the_books_equation():
    method = td.Sarsa(alpha=0.5, epsilon=0, initial=2.0)
    trace = td.trace(td.gridworld(["S.G"]), method, gamma=0.9, steps=300, seed=0)
    first, second = trace[0], trace[1]
    assert (first.old, first.target, first.new) == pytest.approx((2, 0.8, 1.4))
    assert first.equation.endswith("= 2 + 0.5 × [-1 + 0.9 × 2 − 2] = 1.4")
    assert first.main.backup.next[1:3] == (second.s, second.a)
    assert not any(update.explored for update in trace)  # Even when it walks into a wall.
    assert len(trace.to_frame()) == 300


def test_exploring_is_taking_an_action_that_is_not_greedy():
    trace = td.trace("cliff", td.QLearning(alpha=0.5, epsilon=0.5), steps=200, seed=0)
    q = trace.start["q"].copy()
    for update in trace:
        assert update.explored == (q[update.s, update.a] < q[update.s].max())
        q[update.s, update.a] = update.new


def test_a_users_rule_is_traced():
    class Halving(td.ControlMethod):
        def learn(self, s, a, r, s2, terminated):
            self.q[s, a] = (self.q[s, a] + r + self.q.max(s2)) / 2

    update = check(make("grid"), Halving(initial=4.0))[0]
    assert [read.value for read in update.reads if not read.choosing] == [4, 4]
    assert (update.old, update.new, update.target) == (4, 4 + update.reward / 2, None)


def test_a_full_trace_says_so_and_keeps_its_steps(monkeypatch):
    monkeypatch.setattr(tracing, "MOST_RECORDS", 100)
    with pytest.raises(td.TdlabError, match="fewer steps") as caught:
        td.trace("cliff", td.QLearning(), steps=1000)
    assert 0 < len(caught.value.trace) == caught.value.trace.run.steps


@pytest.mark.parametrize("method", [td.Sarsa, td.SarsaLambda, td.DynaQ])
def test_an_agent_repeats_a_log(method):
    method = method(alpha=0.5, epsilon=0.3)
    trace = td.trace("cliff", method, steps=60, seed=1)
    agent = td.Agent(method, 48, 4, gamma=1, seed=2)
    steps = trace.updates[:1] if isinstance(method, td.DynaQ) else trace
    for mine, after in zip(steps, trace.updates[1:], strict=False):
        step = mine.state, mine.action, mine.reward, mine.next_state, mine.terminated
        update = agent.learn(*step, next_action=after.action)
        assert (update.old, update.error, update.new) == (mine.old, mine.error, mine.new)
        assert mine.terminated or agent.act(mine.next_state) == after.action


@pytest.mark.parametrize("explain", [False, True])
def test_an_agent_explains_unless_told_not_to(explain):
    agent = td.Agent(td.Sarsa(alpha=1, epsilon=0, initial=[[0, 0], [9, 4]]), 2, 2, gamma=0.5)
    updates = [
        agent.learn(0, 0, 1.0, 1, explain=explain),
        agent.learn(0, 1, 1.0, 1, next_action=1, explain=explain),
    ]
    assert list(agent.q[0]) == [5.5, 3]
    assert [update and update.new for update in updates] == ([5.5, 3] if explain else [None] * 2)


def test_a_next_action_must_be_allowed():
    with pytest.raises(td.TdlabError, match="does not allow"):
        td.Agent(td.Sarsa(), 2, 2).learn(0, 0, 1.0, 1, next_mask=[1, 0], next_action=1)


def test_a_page_keeps_labels_as_text_and_spares_other_files(tmp_path):
    trace = td.trace(marked_up(), "sarsa")
    trace.save(path := tmp_path / "trace.html")
    assert path.read_text(encoding="utf-8").count("</script>") == 2
    assert "</script>" not in trace._repr_html_()
    path.write_text("<!doctype html>\nMine")
    with pytest.raises(td.TdlabError, match="Will not overwrite"):
        trace.save(path)


def test_double_q_names_the_other_estimate_even_where_values_tie():
    trace = td.trace(td.gridworld("S . G"), td.DoubleQLearning(alpha=0.5, epsilon=0.5), seed=1)
    backups = [update.main.backup for update in trace if not update.terminated]
    assert all({each.estimate.table, each.next.table} == {"q1", "q2"} for each in backups)
