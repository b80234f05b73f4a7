"""Pairs with one afterstate share what is learned."""

import functools
import itertools
import runpy
from collections import Counter, defaultdict

import numpy as np
import pytest
from helpers import METHODS, ROOT, same_state

import tdlab as td

SIZE, GAMMA = 4, 0.8
SHELF = {"actions": range(SIZE), "allowed": lambda s, a: s + a < SIZE, "gamma": GAMMA}
PLAIN = {"compiled": False, "seed": 0}
CONTROL = [name for name, cls in METHODS.items() if not cls._predicts and "replay" not in name]


def restock(stock, order):
    return stock + order, -1.0 * order - 1.5 * (order > 0)


def sell(stock, order, demand):
    level, cost = restock(stock, order)
    return level - min(level, demand), cost + 4.0 * min(level, demand)


def step(stock, order, rng):
    return *sell(stock, order, int(rng.integers(3))), False


def shelf(step=step, **options):
    return td.simulator(step, **SHELF | {"start": 0, "after": restock, "compiled": False} | options)


@functools.cache
def model():
    def outcomes(stock, order):
        return [(1 / 3, *sell(stock, order, demand)) for demand in range(3)]

    return td.MDP.from_outcomes(outcomes, start=0, **SHELF)


def logged(method, steps=300, **options):
    """Return a run on a shelf whose episodes end, and the steps that it took."""
    log = []

    def ending(stock, order, rng):
        left, reward, _ = step(stock, order, rng)
        log.append((stock, order, reward, left, ended := rng.random() < 0.2))
        return None if ended else left, reward, ended

    return td.train(shelf(ending, **options), method, steps=steps, **PLAIN), log[-steps:]


def q_of(v, stock):
    pairs = (restock(stock, order) for order in range(SIZE))
    return [cost + v[level] if level < SIZE else -np.inf for level, cost in pairs]


def assert_values(run, v):
    for stock in range(SIZE):
        assert run.values(stock) == pytest.approx(q_of(v, stock))


@pytest.mark.parametrize("options", [{}, {"edges": [0.5, 1.5, 2.5]}], ids=["numbered", "bins"])
def test_q_learning_is_td_on_afterstates(options):
    run, log = logged(td.QLearning(alpha=0.3, epsilon=0.5, initial=2.0), **options)
    v = defaultdict(lambda: 2.0)
    for stock, order, reward, left, ended in log:
        level, cost = restock(stock, order)
        v[level] += 0.3 * (reward - cost + GAMMA * max(q_of(v, left)) * (not ended) - v[level])
    assert_values(run, v)


def test_step_sizes_count_the_afterstate():
    run, log = logged(td.QLearning(alpha=td.Visits(power=1.0), epsilon=0.5))
    v, n = defaultdict(float), Counter()
    for stock, order, reward, left, ended in log:
        level, cost = restock(stock, order)
        n[level] += 1
        target = reward - cost + GAMMA * max(q_of(v, left)) * (not ended)
        v[level] += (target - v[level]) / n[level]
    assert_values(run, v)
    assert run.q == pytest.approx(np.array([q_of(v, stock) for stock in run.states]))
    assert run.visits.sum() == len(log)


@pytest.mark.parametrize("features", [None, td.Lookup(lambda level: (level, SIZE + level), 8)])
def test_traces_mark_the_afterstate(features):
    method = td.QLambda(alpha=0.2, epsilon=0, lam=0.7, trace="accumulating", cutoff=0)
    run, log = logged(method, **{"features": features} if features else {})
    v, traces = np.zeros(SIZE), np.zeros(SIZE)
    for stock, order, reward, left, ended in log:
        level, cost = restock(stock, order)
        traces[level] += 1
        v += 0.2 * traces * (reward - cost + GAMMA * max(q_of(v, left)) * (not ended) - v[level])
        traces *= GAMMA * 0.7 * (not ended)
    assert_values(run, v)


@pytest.mark.parametrize("name", CONTROL)
def test_every_method_shares(name):
    run = td.train(shelf(), name, steps=120, **PLAIN)
    table = run.preferences if run.q is None else run.q
    by_level = defaultdict(list)
    for stock, row in zip(run.states, table, strict=True):
        for order in range(SIZE - stock):
            level, cost = restock(stock, order)
            by_level[level].append(row[order] - cost)
    assert all(np.ptp(values) < 1e-9 for values in by_level.values())
    assert [run.act(stock) for stock in run.states] == run.policy.tolist()


@pytest.mark.parametrize("name", [None, "dyna-q", "prioritised-sweeping", "ucbvi"])
def test_models_give_the_true_values(name):
    run, best = td.train(shelf(), name, steps=1200, **PLAIN), td.solve(model())
    assert td.evaluate(model(), run).value == pytest.approx(best.value, rel=0.02)
    assert run.values(0).max() == pytest.approx(best.value, rel=0.25)


def test_it_acts_in_states_never_seen():
    def emptying(stock, order, rng):
        return 0, sell(stock, order, 2)[1], False

    run = td.train(shelf(emptying), steps=200, **PLAIN)
    assert run.states == [0]
    assert [run.act(stock) for stock in range(SIZE)] == [2, 1, 0, 0]
    from_one = td.evaluate(shelf(emptying, start=1), run, episodes=2, horizon=1)
    assert from_one.value == 8 - 2.5


@pytest.mark.parametrize("name", [None, "monte-carlo", "sarsa-lambda", "optimistic-q-learning"])
def test_saving_keeps_the_afterstates(name):
    (run := td.train(env := shelf(), name, steps=100, **PLAIN)).save("shelf.tdlab")
    assert np.array_equal(td.load("shelf.tdlab").values(0), run.values(0))
    assert same_state(td.load("shelf.tdlab", env=env).resume(steps=50), run.resume(steps=50))


def test_compiled_steps_grow_and_resume_as_in_python():
    def drift(position, move, rng):
        return position + move + rng.integers(9), rng.random() - abs(move), False

    env = td.simulator(drift, start=0, actions=[-1, 0, 1], after=lambda x, a: (x + a, -abs(a)))
    method = td.QLearning(epsilon=0.3)
    parts = td.train(env, method, steps=100, seed=0).resume(steps=200)
    assert same_state(parts, td.train(env, method, steps=300, **PLAIN))
    assert len(parts.states) > 128


def test_both_players_may_reach_one_afterstate():
    """In Nim, the heap that is left is good for whoever left it, not for a given player."""

    def take(state, n, rng):
        heap, mover = state
        return (heap - n, 1 - mover), (heap == n) * (1 - 2 * mover), heap == n

    nim = td.simulator(
        take,
        start=(7, 0),
        actions=[1, 2],
        allowed=lambda state, n: n <= state[0],
        player=lambda state: state[1],
        after=lambda state, n: (state[0] - n, (state[0] == n) * (1 - 2 * state[1])),
        gamma=1,
        compiled=False,
    )
    run = td.train(nim, td.QLearning(alpha=1.0, epsilon=0.5), steps=500, **PLAIN)
    for heap, mover in [(7, 0), (5, 0), (5, 1), (4, 0), (4, 1), (2, 0), (2, 1)]:
        wins = [1 if (heap - n) % 3 == 0 else -1 for n in (1, 2)]
        assert run.values((heap, mover)) == pytest.approx(np.multiply(wins, 1 - 2 * mover))
        assert run.act((heap, mover)) == heap % 3


def test_mistakes_are_named():
    with pytest.raises(td.TdlabError, match=r"after must return \(afterstate, reward\)"):
        shelf(after=lambda stock, order: stock + order)
    with pytest.raises(td.TdlabError, match="after gave a reward that is NaN"):
        td.train(shelf(after=lambda s, a: (s + a, np.nan if a else 0.0)), steps=9, **PLAIN)
    with pytest.raises(td.TdlabError, match="values of states"):
        td.train(shelf(features=lambda level: (1.0, level)), "td0", steps=9, **PLAIN)
    with pytest.raises(td.TdlabError, match="afterstates"):
        td.train(shelf(), steps=9, copies=2, **PLAIN)
    with pytest.raises(td.TdlabError, match="cannot share values by afterstate"):
        td.train(shelf(), "lspi", steps=9, **PLAIN)
    td.train(shelf(), steps=9, **PLAIN).save("shelf.tdlab")
    with pytest.raises(td.TdlabError, match="its afterstates differ"):
        td.load("shelf.tdlab", env=shelf(after=lambda s, a: (s + a, 0.0)))


def test_car_rental_costs_what_the_book_says():
    jack = runpy.run_path(ROOT / "examples" / "car_rental.py")
    outcomes = np.array([(p, p * reward) for p, _, reward in jack["outcomes"]((20, 20), 5)])
    assert outcomes.sum(axis=0) == pytest.approx([1, 10 * (3 + 4) - 2 * 5], abs=1e-3)
    run = td.train(jack["rental"], td.QLearning(), steps=100, **PLAIN)
    assert run.values((12, 8))[5 + 2] == pytest.approx(run.values((10, 10))[5] - 4)


def test_2048_follows_its_rules():
    game = runpy.run_path(ROOT / "examples" / "game_2048.py")

    def rows(grid):
        return tuple((grid @ 16 ** np.arange(4)).tolist())

    for grid in np.random.default_rng(0).integers(4, size=(50, 4, 4)):
        for move, turns in enumerate((0, 2, 1, 3)):
            slid, points = np.zeros((4, 4), int), 0
            for into, line in zip(slid, np.rot90(grid, turns), strict=True):
                merged = []
                for tile, run in itertools.groupby(line[line > 0]):
                    pairs, odd = divmod(len(list(run)), 2)
                    merged += [tile + 1] * pairs + [tile] * odd
                    points += pairs * 2 ** (tile + 1)
                into[: len(merged)] = merged
            assert game["slide"](rows(grid), move) == (rows(np.rot90(slid, -turns)), points)
        images = [np.rot90(each, turns) for each in (grid, grid.T) for turns in range(4)]
        assert len({tuple(sorted(game["network"](6).f(rows(each)))) for each in images}) == 1


def test_very_many_weights_have_single_precision():
    few, many = (td.Lookup(lambda level: (level, 4), size) for size in (5, 2**22 + 1))
    runs = [logged(td.Sarsa(alpha=0.1, epsilon=1), 50, features=each)[0] for each in (few, many)]
    assert runs[1].memory["q"].dtype == np.float32
    assert runs[1].values(0) == pytest.approx(runs[0].values(0), rel=1e-5)
