"""Games of two players, against hand-worked updates and searches over every pair of policies."""

import itertools
import runpy

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from helpers import ROOT
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app


@pytest.fixture(autouse=True)
def _plain_python(monkeypatch):
    monkeypatch.setattr("tdlab.core.driver.can_compile", lambda: False)


def take(state, count, rng=None):
    """Nim: whoever takes the last stone wins. Leaving a multiple of three does that."""
    stones, player = state
    return (stones - count, 1 - player), (1 - 2 * player) * (stones == count), stones == count


NIM = {"start": (7, 0), "actions": [1, 2], "allowed": lambda s, a: a <= s[0], "gamma": 1}
NIM |= {"player": lambda s: s[1]}


def nim(**changes):
    return td.MDP.from_outcomes(lambda s, a: [(1, *take(s, a))], **NIM | changes)


def table_game(table, players, gamma):
    return td.MDP.from_outcomes(
        lambda s, a: table[s][a],
        start=list(table),
        actions=lambda s: range(len(table[s])),
        player=players.__getitem__,
        gamma=gamma,
    )


def random_game(seed, gamma, n=4):
    """It has chance and cycles. At gamma 1, only a game's end pays."""
    rng = np.random.default_rng(seed)

    def outcome(p):
        ends = rng.random() < 0.3
        reward = rng.integers(-2, 3) * (ends or gamma < 1)
        return p, n if ends else int(rng.integers(n)), reward, ends

    def outcomes():
        return [outcome(1)] if rng.random() < 0.6 else [outcome(0.25), outcome(0.75)]

    table, players = {s: [outcomes(), outcomes()] for s in range(n)}, rng.integers(2, size=n)
    values = {}
    for policy in itertools.product(range(2), repeat=n):
        step = np.diag([0.0] * n + [1.0])  # The last column sums the rewards.
        for s, a in enumerate(policy):
            for p, s2, r, ends in table[s][a]:
                step[s, n] += p * r
                step[s, s2] += 0 if ends else gamma * p
        values[policy] = np.linalg.matrix_power(step, 2**20)[:n, n]
    return table_game(table, players, gamma), players, values


def guaranteed(values, players, policy, seat):
    """What a policy is worth to player 0 against every reply to its moves in one seat."""
    mine = players == seat
    replies = [v for other, v in values.items() if (np.equal(other, policy) | ~mine).all()]
    return np.max(replies, axis=0) if seat else np.min(replies, axis=0)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_solutions_and_grades_agree_with_a_search_over_all_policies(gamma):
    for seed in range(40):
        game, players, values = random_game(seed, gamma)
        best = np.max([guaranteed(values, players, policy, 0) for policy in values], axis=0)
        solution = td.solve(game)
        assert_allclose(solution.v[:4], best, atol=1e-7)
        for seat in (0, 1):
            assert_allclose(guaranteed(values, players, solution.policy[:4], seat), best, atol=1e-7)
        run = td.train(game, steps=20, seed=seed)
        gains = [abs(guaranteed(values, players, run.policy[:4], s) - best).mean() for s in (0, 1)]
        grade = run.grade()
        assert_allclose([seat.exploitability for seat in grade.seats], gains, atol=1e-7)
        assert grade.verdict.startswith("optimal") == (max(gains) < 1e-7)
        assert td.evaluate(game, run).value == pytest.approx(values[tuple(run.policy[:4])].mean())


@pytest.mark.parametrize("player", [0, 1])
def test_a_winner_does_not_dawdle(player):
    table = {0: [[(1, 0, 0, False)], [(1, 1, 1 - 2 * player, True)]]}
    game = table_game(table, [player], 1)
    assert td.solve(game).act(0) == 1
    stuck = td.train(game, td.QLearning(alpha=0, initial=1), steps=1).grade()
    assert (stuck.mistakes, stuck.loops, stuck.exploitability) == (0, True, 1)
    assert "circles" in stuck.verdict


def test_a_game_that_pays_for_ever_has_no_answer():
    with pytest.raises(td.NoFiniteAnswerError):
        td.solve(table_game({0: [[(1, 0, -1, False)], [(1, 1, 0, True)]]}, [1], 1))


def test_updates_by_hand_where_a_player_moves_twice():
    table = {0: [[(1, 1, 1, False)]], 1: [[(1, 2, 2, False)]], 2: [[(1, 3, 4, True)]]}
    game = td.MDP.from_outcomes(
        lambda s, a: table[s][a], start=0, actions=1, player=lambda s: int(s > 0), gamma=0.5
    )
    run = td.train(game, td.QLearning(alpha=0.5, initial=0), episodes=2)
    assert run.v.tolist() == [1.0, 2.0, 3.0, 0.0]
    assert run.returns.tolist() == [7, 7]
    again = td.train(game, td.QLearning(alpha=0, initial=run.q), episodes=1)
    assert again.v.tolist() == run.v.tolist()


@pytest.mark.parametrize(
    "method",
    [
        None,
        "sarsa",
        "expected-sarsa",
        "double-q-learning",
        "maxmin-q-learning",
        "n-step-sarsa",
        "tree-backup",
        "sarsa-lambda",
        "q-lambda",
        "true-online-sarsa-lambda",
        "lspi",
        "dyna-q",
        "prioritised-sweeping",
    ],
)
def test_self_play_learns_nim(method):
    run = td.train(nim(), method, steps=4000, seed=0)
    assert run.grade().verdict == "optimal: it makes no mistake in any of 12 positions"
    assert (
        run.act((5, 1)),
        run.act((4, 0)),
    ) == (2, 1)
    assert_allclose(run.values((1, 1)), [-1, np.inf], atol=1e-3)


@pytest.mark.parametrize("method", [None, "q-learning", "double-q-learning"])
def test_both_players_share_features(method):
    remainder = td.Lookup(lambda state: (state[0] % 3,), 3)
    for game in (td.make(nim(), features=remainder), td.simulator(take, **NIM, features=remainder)):
        run = td.train(game, method, steps=2000, seed=0)
        assert td.evaluate(nim(), run).grade.mistakes == 0
        assert run.values((5, 0))[1] == -run.values((5, 1))[1] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_simulator_is_saved_resumed_and_graded_against_a_random_opponent(compiled):
    game = td.simulator(take, **NIM, compiled=compiled)
    whole = td.train(game, steps=1500, seed=0)
    td.train(game, steps=1500, seed=0, callback=bool, every=700).save("run.tdlab")
    run = td.load("run.tdlab", env=game).resume()
    assert not compiled or np.array_equal(run.q, whole.q)
    assert run.values((2, 1))[1] == pytest.approx(-1)
    assert td.evaluate(nim(), run).grade.mistakes == 0
    first, second = run.grade(200).seats
    assert (first.wins, first.losses, first.value) == (200, 0, 1)
    assert second.interval[0] < 0.75 < second.interval[1]  # Random play is right three times: 1/8.
    swapped = td.simulator(take, **NIM | {"player": lambda s: 1 - s[1]}, compiled=compiled)
    with pytest.raises(td.TdlabError, match="differs from"):
        td.load("run.tdlab", env=swapped)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: td.train(nim(), "optimistic-dyna"), "two players"),
        (lambda: td.train(nim(), "td0"), "two players"),
        (lambda: td.train(nim(), average=True), "two players"),
        (lambda: td.train(nim(gamma=0.9), td.QLearning(centring=True)), "centring"),
        (lambda: td.solve(nim(), horizon=3), "two players"),
        (lambda: td.compare(nim(), ["sarsa"]), "two players"),
        (lambda: nim().to_gymnasium(), "two players"),
        (lambda: td.fit(td.train(nim(), steps=9).record()), "two players"),
        (lambda: nim(player=lambda s: s[1] + 1), "0 or 1"),
        (lambda: td.train(td.simulator(take, **NIM | {"player": lambda s: 7 - s[0]})), "0 or 1"),
        (lambda: td.make("pettingzoo:classic/rps_v2"), "simultaneous"),
    ],
)
def test_what_cannot_handle_players_says_so(call, cause):
    with pytest.raises(td.TdlabError, match=cause):
        call()


class Duel(pettingzoo.AECEnv):
    """Each says 0 or 1. The second wins by saying the same, though it sees just what was said."""

    metadata = {"name": "duel"}

    def __init__(self, agents="ab", share=-1):
        self.possible_agents, self.share = list(agents), share

    def action_space(self, agent):
        return Discrete(2)

    observation_space = action_space

    def reset(self, seed=None, options=None):
        self.agent_selection, self.said, self.infos = "a", 0, {"a": {}, "b": {}}
        self.rewards, self.terminations, self.truncations = {}, {}, {}

    def observe(self, agent):
        return self.said

    def step(self, action):
        if self.agent_selection == "b":
            reward = -1 if action == self.said else 1
            self.rewards, self.terminations = {"a": reward, "b": self.share * reward}, {"a": True}
        self.agent_selection, self.said = "b", action


def test_pettingzoo():
    for source in (Duel, Duel()):
        run = td.train(td.make(source, gamma=1), steps=400, seed=0)
        assert run.values({"observation": 1, "player": 1}).tolist() == [1, -1]
        assert run.grade(20).seats[1].wins == 20
    with pytest.raises(td.TdlabError, match="two players"):
        td.make(Duel("abc"))
    with pytest.raises(td.TdlabError, match="zero-sum"):
        td.train(Duel(share=1))
    board = td.train("pettingzoo:classic/tictactoe_v3", steps=100, seed=0)
    assert set(board.record()["player_to_move"]) == {0, 1}


def test_a_person_plays_in_the_terminal():
    td.train(nim(), steps=1000, seed=0).save("nim.tdlab")
    command = ["play", "nim.tdlab", "--env", f"{__file__}:nim_game"]
    typo = CliRunner().invoke(app, command, input="3\n\n1\n1\n1\n1\n")
    assert "'3' is not a move" in typo.output
    lost = CliRunner().invoke(app, [*command, "--seat", "1"], input="1\n1\n")
    assert "You lose" in lost.output
    left = CliRunner().invoke(app, [*command, "--csv", "log.csv"], input="")
    assert (left.exit_code, "unfinished" in left.output) == (0, True)
    assert "mean return 1" in CliRunner().invoke(app, [*command, "--watch"]).output


def test_tic_tac_toe_is_a_draw():
    game = runpy.run_path(ROOT / "examples" / "tic_tac_toe.py")["game"]
    assert (game.n_states, td.solve(game).value) == (5478, 0)


nim_game = nim()
