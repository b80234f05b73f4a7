"""Transition tables, and reading files as people save them."""

import csv
from pathlib import Path

import duckdb
import gymnasium as gym
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdlab as td
from tdlab.envs.transitions import KINDS
from tdlab.sheets.files import opened
from tdlab.sheets.headers import Wanted
from tdlab.sheets.reader import read_table

CLEAN = """state,action,next_state,probability,reward,terminated
007,go,NA,0.25,1.5,false
007,go,007,0.75,-1,false
007,quit,out,1,2,true
NA,go,out,1,10,true
"""
# 007 is worth (0.25 * (1.5 + 0.5 * 10) - 0.75) / (1 - 0.375) = 1.4 by going on, and 2 by quitting.
EXPECTED = {"007": [0.875 + 0.375 * 2, 2], "NA": [10, float("-inf")]}


def solved(text, name="table.csv", **options):
    Path(name).write_bytes(text.encode())
    return td.solve(td.make(name, gamma=0.5, **options))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", ").rstrip(),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
        "Machine, state of play\n\n" + CLEAN,
        'A "title;;;;;\n;;;;;\n'.replace('"', "") + CLEAN.replace(",", ";"),
        CLEAN.replace("state,action,next_state", " State ,ACTION,Next State"),
        CLEAN.replace("true", "Yes").replace("false", "0"),
        CLEAN.replace(",false", ""),
        CLEAN.replace("0.25", "1/4").replace("0.75", "75%").replace("-1", "\u22121"),
        "".join(
            '"' + line.replace(",", '","') + '","a\nnote"\n' for line in CLEAN.splitlines()[1:]
        ).join([CLEAN.splitlines()[0] + ",note\n", ""]),
    ],
)
def test_files_as_people_save_them(text):
    best = solved(text)
    for state, values in EXPECTED.items():
        assert list(best.q[best.env.states.index(state)]) == pytest.approx(values)
    assert list(best.to_frame().state) == ["007", "NA", "out"]
    assert best.act("007") == "quit"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            CLEAN.replace("go,NA,", "go,Na,"),
            "line 2, column next_state: 'Na' is much like 'NA'",
        ),
        (CLEAN.replace("go,007,", "go,07,"), "line 3, .*'07' has no rows.*Did you mean '007'"),
        (
            "Title\n\n" + CLEAN.replace("\nNA", "\n\nNA").replace("10", "ten"),
            "line 8, column reward: 'ten' is not",
        ),
        (CLEAN.replace("10", "nan"), "line 5, column reward"),
        (CLEAN.replace(",2,", ",,"), "line 4, column reward: the cell is empty"),
        (CLEAN.replace("go", "", 1), "line 2, column action"),
        (CLEAN.replace("1,10,true", "1,10,maybe"), "line 5, column terminated: 'maybe'"),
        (CLEAN.replace("1,2,true", "1,2,true,extra,cells"), "Line: 4"),
        (CLEAN.replace("007,quit,out,1,2,true", "007,quit"), "line 4"),
        (
            CLEAN.replace("0.75", "0.7"),
            r"state '007', action 'go' \(from line 2\), the probabilities sum to 0.95",
        ),
        (CLEAN.replace("0.25", "25"), "line 2, column probability"),
        (CLEAN.replace("1.5", '"1,5"'), "decimal comma, but other numbers have points"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'. Did you mean 'rewards'"),
        (CLEAN.replace("terminated", "done"), "--column terminated=done"),
        (CLEAN.replace("terminated", "Reward"), "2 columns called 'reward'"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
    ],
)
def test_faults_are_named_by_line_and_column(text, words):
    with pytest.raises(td.TdlabError, match=words):
        solved(text)


def test_long_tables_keep_their_rows_in_order():
    frame = pd.DataFrame({"state": 0, "reward": range(1_500_000), "terminated": False})
    frame.to_csv("long.csv", index=False)
    duckdb.sql("COPY (FROM 'long.csv') TO 'long.parquet' (ROW_GROUP_SIZE 50000)")
    for source in (frame, "long.csv", "long.parquet") * 2:
        with opened(source, wanted := Wanted(KINDS)) as file:
            assert (read_table(file, wanted).columns["reward"] == frame.reward).all()


def test_one_label_written_in_two_ways():
    rows = {
        "state": [0, 1],
        "action": "go",
        "next_state": [1, None],
        "probability": 1,
        "reward": [1, 5],
    }
    frame = pd.DataFrame(rows | {"terminated": [False, True]})
    frame.to_csv("pandas.csv", index=False)
    for source in ("pandas.csv", frame, frame.assign(next_state=["1 ", ""])):
        assert list(td.solve(source, gamma=1).v) == [6, 5]
    with pytest.raises(td.TdlabError, match="thousands point"):
        solved("state;action;next_state;probability;reward\na;x;a;1;1.000\na;y;a;1;900")


def test_options():
    text = "\n".join(
        line.rpartition(",")[0] for line in CLEAN.replace("reward", "profit").splitlines()
    )
    best = solved(
        text,
        "a [b]*'s.csv",
        columns={"reward": "Profit"},
        terminal="out",
        start={"007": 0.5, "NA": 0.5},
    )
    assert best.value == pytest.approx(6)
    with pytest.raises(td.TdlabError, match=r"no state 'Out'\. Did you mean 'out'"):
        solved(CLEAN, terminal=["Out"])


def test_taxi_as_a_table():
    taxi = gym.make("Taxi-v4").unwrapped
    rows = [
        (s, a, s2, p, r, end) for s in taxi.P for a in taxi.P[s] for p, s2, r, end in taxi.P[s][a]
    ]
    frame = pd.DataFrame(rows, columns=CLEAN.split()[0].split(","))
    frame.to_csv("taxi.csv", index=False)
    duckdb.from_df(frame).write_parquet("taxi.parquet")
    for source in (frame, "taxi.csv", "taxi.parquet"):
        env = td.make(source, start=list(taxi.initial_state_distrib.nonzero()[0]))
        assert td.solve(env).value == pytest.approx(6.327464, abs=1e-6)
    assert td.train(env, steps=5 * 10**6, seed=0).grade().optimal


labels = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Zs"]) | st.sampled_from(",;\"\n '=+@"),
    min_size=1,
    max_size=8,
)


@settings(max_examples=40)
@given(
    st.lists(
        labels.filter(lambda text: text == text.strip(" \n'")), min_size=2, max_size=4, unique=True
    )
)
def test_labels_come_back_as_typed_and_stay_text(names):
    with open("table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [CLEAN.split()[0].split(",")[:5], *([name, name, names[0], 1, 1] for name in names)]
        )
    best = td.solve(td.make("table.csv", exact_labels=True))
    assert list(best.to_frame().state) == list(best.to_frame().action) == names
    best.to_csv("policy.csv")
    with open("policy.csv", newline="", encoding="utf-8") as file:
        for name, (written, *_) in zip(names, list(csv.reader(file))[1:], strict=True):
            assert written in (name, f"'{name}")
            assert written[0] not in "=@"
