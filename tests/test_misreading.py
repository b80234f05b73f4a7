"""Input that is easy to misread gives the right answer, or an error that names the remedy."""

import dataclasses
import enum
import io
import json
import os
import signal
import threading
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tdlab as td

TABLE = "state,action,next_state,probability,reward\n"
LOG = "state,action,reward,next_state"


def written(text, name="data.csv"):
    Path(name).write_bytes(text.encode())
    return name


def frame(text):
    return pd.read_csv(io.StringIO(text))


def values(fit):
    return {state: pytest.approx(value) for state, value in zip(fit.states, fit.v, strict=True)}


def refused(words):
    return pytest.raises(td.TdlabError, match=words)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "top",
    [
        '"Sales,\nby\nweek",,,\n' + LOG + ",terminated\n",
        '"An open quote\n\n' + LOG + ",terminated\n",
        'state,action,reward,"next\nstate",terminated,"a\nlong\nnote"\n',
    ],
)
def test_wrapped_titles_and_headers_lose_no_row(top, newline):
    text = top + "A,go,3970,end,1\n" + "A,go,10,end,1\n" * 3
    assert td.fit(written(text.replace("\n", newline))).value == pytest.approx(1000)
    with refused(f"line {text.count(chr(10)) + 1}, column reward"):
        td.fit(written((text + "A,go,x,end,1").replace("\n", newline)))


@pytest.mark.parametrize(
    ("text", "number"),
    [("1 1/2", 1.5), ("-2 3/4", -2.75), ("1 000", 1000), ("5 %", 0.05), ("1 2", None)],
)
def test_numbers_with_spaces(text, number):
    path = written(f"{TABLE}a,x,a,1,{text}")
    if number is None:
        with refused("not a finite number"):
            td.make(path)
    else:
        assert td.solve(path, gamma=0).value == pytest.approx(number)


@pytest.mark.parametrize("name", ["terminals", "dones", "isDone", "Game Over", "episode_end"])
def test_an_end_flag_by_another_name_is_asked_about(name):
    path = written(f"{LOG},{name}\n" + "A,go,0,B,0\nB,go,1,A,1\n" * 5)
    with refused(f"'terminated': '{name}'.*'{name}': None"):
        td.fit(path, gamma=0.9)
    assert values(td.fit(path, gamma=0.9, columns={"terminated": name}))["A"] == 0.9
    endless = td.fit(path, gamma=0.9, columns={name: ""})
    assert (values(endless)["A"], endless.ignored) == (0.9 / 0.19, [name])


@pytest.mark.parametrize(
    "name",
    [
        "new_state",
        "action_taken",
        "frequency",
        "sojourn",
        "probability",
        "sample_weight",
        "cost",
        "s2",
        "discount",
        "timeouts",
    ],
)
def test_a_column_that_could_change_the_answer_is_asked_about(name):
    path = written(f"episode,state,reward,terminated,{name},operator\n1,A,1,1,1,Ann\n")
    with refused(f"--column {name}="):
        td.fit(path)
    fit = td.fit(path, columns={name: None})
    assert f"used: state, reward, terminated, episode. Ignored: '{name}', 'operator'" in repr(fit)
    assert fit.to_dict()["ignored"] == [name, "operator"]


def test_a_table_lists_the_columns_that_it_ignores():
    text = "state,action,next_state,probability,profit,note\na,x,a,1,1,fine"
    (note,) = td.make(written(text), columns={"reward": "profit"}).notes
    assert note.endswith("probability, 'profit' as reward. Ignored: 'note'.")
    with refused("--column duration=hours"):
        td.make(written(text.replace("profit,note", "reward,hours")))


def funnel(*columns):
    """Three episodes, each worth 94, with the newest row first."""
    steps = [("lead", -1, "demo"), ("demo", -5, "offer"), ("offer", 100, "won")]
    rows = [
        {"episode": e, "state": s, "reward": r, "next_state": s2, "terminated": t == 2, "step": t}
        | {"timestamp": f"2024-03-1{e + 3} 0{t + 7}:00", "date": f"{e * 3 + t + 12}/03/2024"}
        for e in range(3)
        for t, (s, r, s2) in enumerate(steps)
    ]
    return pd.DataFrame(rows[::-1])[["state", "reward", *columns]]


@pytest.mark.parametrize(
    "columns",
    [
        "episode step timestamp",
        "episode timestamp",
        "episode date",
        "episode terminated",
        "episode next_state",
        "episode step next_state terminated",
        "next_state terminated",
        "next_state terminated step",
        "next_state timestamp",
    ],
)
def test_a_log_exported_newest_first(columns):
    funnel(*columns.split()).to_csv("log.csv", index=False)
    ends = None if "terminated" in columns else "terminated"
    fit = td.fit("log.csv", gamma=1, ends=ends)
    assert fit.value == fit.monte_carlo[fit.states.index("lead")] == pytest.approx(94)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (funnel("episode", "terminated").assign(step=[0, 1, 2] * 3), "end flags deny"),
        (funnel("episode", "next_state").assign(time=[5, 9, 2] * 3), "next states .* deny"),
        (funnel("episode", "timestamp").assign(step=[0, 1, 2] * 3), "different orders"),
        (funnel("episode").assign(month=[11, 12, 1] * 3), "columns={'time': 'month'}"),
        (funnel("episode", "step").drop(index=1), "0 is followed by 2"),
        (funnel("episode").assign(date=[1, 2, 1] * 3), "ties within an episode"),
        (funnel("episode").assign(date=["01/02/2024", "02/01/2024", ""] * 3), "as clear as"),
        (funnel("episode", "terminated").iloc[[1, 0, 2, 4, 3, 5]], "more of its rows follow"),
        (funnel("episode", "next_state").iloc[[1, 0, 2, 4, 3, 5]], "last row is not known"),
    ],
)
def test_an_order_that_the_log_contradicts(log, words):
    with refused(words):
        td.fit(log, ends=None if "terminated" in log else "terminated")


def test_a_time_that_is_only_a_guess_needs_support():
    log = funnel("episode", "step", "terminated").rename(columns={"step": "period"})
    assert td.fit(log, gamma=1).value == pytest.approx(94)
    log = log.drop(columns="terminated")
    fit = td.fit(log, gamma=1, ends="terminated", columns={"time": "period"})
    assert fit.value == pytest.approx(94)


def test_a_gap_in_an_episode_is_not_a_start():
    rows = [(e, s, 1, s + 1, s == 19) for e in range(2) for s in range(20) if (e, s) != (0, 9)]
    log = pd.DataFrame(rows, columns=["episode", "state", "reward", "next_state", "terminated"])
    assert td.fit(log, gamma=1).value == pytest.approx(20)


def test_a_terminal_state_s_own_reward_is_paid_once():
    ends = ["bought", "left"]
    log = frame(
        "episode,state,action,reward\n"
        "1,advert,a,0\n1,letter,a,0\n1,bought,,1\n2,advert,a,0\n2,left,,0"
    )
    for journeys in (log, log.drop(columns="action")):
        assert td.fit(journeys, gamma=1, terminal=ends).value == pytest.approx(0.5)
    table = TABLE + "advert,a,bought,.5,0\nadvert,a,left,.5,0\nbought,a,bought,1,1"
    assert td.solve(td.make(written(table), terminal=ends, gamma=1)).value == pytest.approx(0.5)
    for stays in (0, 1):
        P = np.array([[[0, 0.5, 0.5]], [[0, stays, 0]], [[0, 0, stays]]])
        env = td.MDP.from_arrays(P, [[0], [1], [0]], terminal=[1, 2], gamma=1)
        assert td.solve(env).value == pytest.approx(0.5)
    with refused("that state's own too"):
        td.MDP.from_arrays(P, [[-1], [-1], [-1]], terminal=[1, 2])
    with refused("pays and leads on"):
        td.make(written(table.replace("a,bought,1", "a,advert,1")), terminal=ends)
    with refused("the episode goes on"):
        td.fit(log.dropna().assign(reward=1), terminal="advert")


def test_games_with_no_end_flag():
    games = [f"open,x,0,mid\nmid,x,{(-1) ** game},end {game}\n" for game in range(10)]
    path = written(f"{LOG}\n{''.join(games)}")
    with refused("ends='terminated'.*'end 0'"):
        td.fit(path, gamma=0.9)
    fit = td.fit(path, gamma=0.9, ends="terminated")
    assert (fit.value, fit.unknown.any()) == (pytest.approx(0), False)


@pytest.mark.parametrize(
    "rows",
    [
        "0;go;1;1,0;0\n1;go;5;;1",
        "0;go;1;1.00;0\n1;go;5;;1",
        "(0,1);go;1;(1, 1);0\n(1,1);go;5;(0, 1);1",
        "a;go;1;b;0\nb;go;5;NA;1",
        "a;go;1;b;0\nb;go;5;#N/A;1",
    ],
)
def test_one_state_written_in_two_ways(rows):
    fit = td.fit(written(f"state;action;reward;next_state;terminated\n{rows}"), gamma=1)
    assert list(fit.v) == pytest.approx([6, 5])


@pytest.mark.parametrize(
    "pair", [("Email", "email"), ("0.5", "0.50"), ("1", "1,0"), ("a b", "ab"), ("x ", " x")]
)
def test_labels_that_may_be_one_are_asked_about(pair):
    rows = "".join(f"s;{action};1;s\n" for action in pair)
    path = written(f"state;action;reward;next_state\n{rows}")
    with refused("exact_labels=True"):
        td.fit(path)
    assert td.fit(path, exact_labels=True).actions == list(pair)


def test_whole_numbers_written_as_floats():
    path = written("episode,state,reward\n10,1.0,1\n10.0,2.0,5\n10,3.0,0\n1,3.0,0")
    assert td.fit(path, gamma=1, terminal=3, start=1).value == pytest.approx(6)


def test_gaps_as_r_writes_them():
    text = "episode,state,action,reward,terminated\n1,A,go,1,FALSE\n1,B,go,4,TRUE\n1,C,NA,NA,NA"
    fit = td.fit(written(text), gamma=1)
    assert (values(fit), fit.actions) == ({"A": 5, "B": 4, "C": 0}, ["go"])


def test_typed_columns():
    big = 2**60
    ids = {"state": np.array([big, big + 1]), "next_state": np.array([big + 1, big], np.uint64)}
    log = pd.DataFrame(ids | {"reward": [1, 5], "terminated": [False, True]})
    assert values(td.fit(log, gamma=1)) == {big: 6, big + 1: 5}
    with refused("too large to be exact"):
        td.fit(log.astype({"next_state": float}))
    for one, gap in (("1::DOUBLE", "'nan'::DOUBLE"), ("1.00", "NULL")):
        rows = f"(0, 1, {one}, false), (1, 5, {gap}, true)"
        query = f"FROM (VALUES {rows}) AS t(state, reward, next_state, terminated)"
        duckdb.sql(query).write_parquet("blob")
        Path("link.parquet").unlink(missing_ok=True)
        Path("link.parquet").symlink_to("blob")
        assert values(td.fit("link.parquet", gamma=1)) == {0: 6, 1: 5}


def test_arrays_on_unclear_axes():
    go, back, R = np.array([[0, 1], [0, 1]]), np.array([[1, 0], [1, 0]]), [[0, 0], [1, 0]]
    with refused("by_action=True"):
        td.MDP.from_arrays([go, back], R)
    matrices = [sparse.csr_array(go), sparse.csr_array(back)]
    rows = sparse.csr_matrix(sparse.hstack(matrices).reshape(4, 2))
    for P in (np.stack([go, back], axis=1), matrices, rows, rows.todense()):
        assert list(td.solve(td.MDP.from_arrays(P, R, gamma=0.5)).v) == pytest.approx([1, 2])
    with refused("mask must hold only"):
        td.MDP.from_arrays(rows, R, mask=[[0, -np.inf], [0, 0]])


@pytest.mark.parametrize("form", [np.array, sparse.coo_array, sparse.csr_array])
def test_a_model_keeps_nothing_of_the_caller_s(form):
    P, R, start = form([[0.5, 0.5], [0.25, 0.75]]), np.array([[1.0], [2.0]]), np.array([1.0, 0])
    env = td.MDP.from_arrays(P, R, start)
    for array in (P if form is np.array else P.data, R, start):
        array[:] = 9
    model = env.model
    assert [*model.probability, *model.start] == [0.5, 0.5, 0.25, 0.75, 1, 0]
    assert list(model.reward) == [1, 1, 2, 2]


@pytest.mark.parametrize("fourth", [5.0, "False", -1])
def test_an_outcome_s_fourth_item_is_a_flag(fourth):
    with refused("True or False for terminated"):
        td.MDP.from_outcomes(lambda s, a: [(1, 0, 10, fourth)], start=0, actions=[0])


def test_unequal_states_that_print_alike_stay_apart():
    @dataclasses.dataclass(frozen=True)
    class Room:
        lit: bool = dataclasses.field(repr=False)

    def outcomes(room, action):
        return [(1, room, float(room.lit == action), True)]

    rooms = [Room(False), Room(True)]
    best = td.solve(td.MDP.from_outcomes(outcomes, start=rooms, actions=[False, True]))
    assert [best.act(Room(lit)) for lit in (False, True)] == [False, True]
    log = pd.DataFrame({"state": rooms, "reward": [1, 5], "next_state": rooms[::-1]})
    assert list(td.fit(log, gamma=0).v) == [1, 5]


def test_enums_are_found_by_value_and_by_their_text():
    Sky = enum.Enum("Sky", "SUN RAIN")
    env = td.MDP.from_outcomes(lambda s, a: [(1, s, 1)], start=list(Sky), actions=[0])
    assert env.states.index(Sky.RAIN) == env.states.index(repr(Sky.RAIN)) == 1


@pytest.mark.parametrize(
    "text",
    ["# # #\nS   G\n# # #", " S#\n#G ", "S##\n   \n##G", "S G", ",S,.\n.,G,", "S. \n .G"],
)
def test_a_map_whose_free_cells_are_blank(text):
    with refused("could be free cells"):
        td.gridworld(text)


@pytest.mark.parametrize("start", [["0,3"], "(0, 3)", [(0, 3)]])
def test_a_start_cell_as_the_command_line_gives_it(start):
    assert td.make("windy", start=start).model.start[30] == 1


def test_messages_name_the_real_cause():
    def said(call, *args):
        with pytest.raises(td.TdlabError) as error:
            call(*args)
        return str(error.value)

    assert "mean" not in said(td.fit, written("date,stock,reward\n1,2,3"))
    costs = said(td.fit, written("state,cost,next_state\n1,2,1"))
    assert "minimise=True" in costs
    assert "columns=" not in costs
    records = json.dumps([{"state": i, "reward": 1} for i in range(5000)])
    assert "looks like JSON" in said(td.fit, written(records))
    assert len(said(td.fit, written("x," * 50_000))) < 400
    assert "no goal" in said(td.gridworld, "S..\n...")
    assert "open a way" in said(td.solve, td.gridworld("S.#G"))
    assert "as 0,3" in said(lambda: td.make("windy", start=["30"]))


def test_an_export_replaces_only_its_own_kind():
    table = written("from,do,to,p,value\na,x,a,1,1\n")
    names = dict(zip(TABLE.strip().split(","), ["from", "do", "to", "p", "value"], strict=True))
    env = td.make(table, columns=names, time_limit=3)
    run = td.train(env, td.QLearning(), steps=5, seed=0, compiled=False)
    run.save("run.tdlab")
    for _ in range(2):
        run.record(2, "log.csv")
        for result in (td.solve(env), run, td.fit("log.csv")):
            result.to_csv("policy.csv")
    for path in map(Path, (table, "run.tdlab", "log.csv")):
        before = path.read_bytes()
        with refused("Will not overwrite"):
            run.to_csv(path)
        assert path.read_bytes() == before
    with refused("Will not overwrite"):
        run.record(2, table)


def test_labels_come_back_from_a_recorded_log():
    names = ["@home", "'@home", "-", "=1+1", "'quoted", "-1"]
    env = td.MDP.from_outcomes(lambda s, a: [(1, a, 1)], start=names, actions=names, time_limit=9)
    run = td.train(env, td.QLearning(), steps=5, seed=0, compiled=False)
    run.record(20, "log.csv", epsilon=1, seed=0)
    fit = td.fit("log.csv")
    assert set(fit.states) == set(fit.actions) == set(names)


def test_ctrl_c_while_a_file_is_read(monkeypatch):
    fetch = duckdb.DuckDBPyRelation.fetchnumpy
    key = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT])

    def interrupted(relation):
        key.start()
        while True:
            fetch(relation.project("*"))

    monkeypatch.setattr(duckdb.DuckDBPyRelation, "fetchnumpy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        td.fit(written(LOG + "\nA,go,1,A" * 10**6))
