"""Tables, logs and maps, written in many dialects and row orders, read back the same."""

import csv
import io
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tdlab as td

NAMES = ["new", "007", "in stock", "a,b", "x;y", 'say "hi"', "caf\u00e9", "two\nlines", "@home"]
TITLES = [[], [["Report"]], [["Plant 3,\nweek 12", ""], []], [["state of play"], ["", ""]]]
FLAGS = [("false", "true"), ("0", "1"), ("No", "Yes"), ("", "TRUE")]
GAMMA = 0.5


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def write(rng, rows):
    """Write dicts as a file in a random dialect."""
    separator, flags = pick(rng, ",;\t|"), pick(rng, FLAGS)
    point = pick(rng, ".,")
    spell = pick(rng, [str, str.upper, str.title, lambda name: name.replace("_", "\n")])
    columns = list(rng.permutation([*rows[0], "remark"]))

    def text(value):
        if isinstance(value, bool):
            return flags[value]
        return str(value).replace(".", point) if isinstance(value, float) else value

    file = io.StringIO()
    quoting = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = pick(rng, ["\n", "\r\n"])
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([*pick(rng, TITLES), list(map(spell, columns))])
    for row in rows:
        writer.writerows([[], [""] * len(columns)] if rng.random() < 0.1 else [])
        writer.writerow([text(row.get(column, pick(rng, ["", *NAMES]))) for column in columns])
    Path("data.csv").write_bytes(file.getvalue().encode(pick(rng, ["utf-8", "utf-8-sig"])))
    return "data.csv"


@pytest.mark.parametrize("seed", range(30))
def test_tables(seed):
    rng = np.random.default_rng(seed)
    states = [str(name) for name in rng.choice(NAMES, 3, replace=False)]
    rows, P, R = [], np.zeros((3, 3)), np.zeros(3)
    for s, state in enumerate(states):
        for chance in (0.25, 0.75):
            s2, reward, ends = rng.integers(3), rng.integers(-9, 9) / 4, rng.random() < 0.3
            outcome = {"next_state": states[s2], "reward": float(reward), "terminated": ends}
            rows.append({"state": state, "action": "go", "probability": chance} | outcome)
            P[s, s2] += chance * (not ends)
            R[s] += chance * reward
    rng.shuffle(rows)
    env = td.make(write(rng, rows), gamma=GAMMA)
    v = td.solve(env).v[[env.states.index(state) for state in states]]
    assert_allclose(v, np.linalg.solve(np.eye(3) - GAMMA * P, R), atol=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_logs(seed):
    rng = np.random.default_rng(seed)
    rows, starts, P, R = [], [], np.zeros((4, 4)), np.zeros(4)
    clock, style = pick(rng, ["step", "timestamp"]), pick(rng, ["%F %T", "%d.%m.%Y %H:%M"])
    for episode in range(8):
        path = [episode % 4, *rng.integers(4, size=rng.integers(1, 12))]
        starts.append(path[0])
        for t, (s, s2) in enumerate(itertools.pairwise(path)):
            reward, ends = float(rng.integers(-9, 9) / 4), t == len(path) - 2
            moment = pd.Timestamp("2024-01-29") + pd.Timedelta(hours=episode + 9 * t)
            rows.append(
                {"episode": f"e{episode}", "state": NAMES[s], "reward": reward}
                | {"next_state": NAMES[s2], "terminated": ends}
                | {clock: t if clock == "step" else moment.strftime(style)}
            )
            P[s, s2] += not ends
            R[s] += reward
    visits = np.array([sum(row["state"] == name for row in rows) for name in NAMES[:4]])
    expected = np.linalg.solve(np.diag(visits) - GAMMA * P, R)

    by_time = sorted(rows, key=lambda row: row[clock])
    rows = pick(rng, [rows, rows[::-1], by_time, list(rng.permutation(rows))])
    dropped = pick(rng, [[], ["next_state"], ["terminated"], ["next_state", "terminated"]])
    path = write(rng, [{k: v for k, v in row.items() if k not in dropped} for row in rows])
    fit = td.fit(path, gamma=GAMMA, ends="terminated" if "terminated" in dropped else None)
    assert_allclose(fit.v[[fit.states.index(name) for name in NAMES[:4]]], expected, atol=1e-6)
    assert fit.value == pytest.approx(expected[starts].mean())
    assert [name.lower() for name in fit.ignored] == ["remark"]


@pytest.mark.parametrize("seed", range(60))
def test_maps(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list("...#C"), rng.integers(2, 6, size=2))
    cells.flat[rng.choice(cells.size, 3, replace=False)] = list("SG.")
    wind = rng.integers(2, size=cells.shape[1]).tolist() if rng.random() < 0.5 else []
    separator, indent = pick(rng, ["", " ", ",", ";", "\t", ", "]), pick(rng, ["", "    "])
    lines = [indent + separator.join(map(str, row)) for row in [*cells, wind]]
    text = pick(rng, ["\n", "\r\n", "\n\n", "  \n"]).join(["", *lines])
    text = pick(rng, [text, text.lower(), text.replace(".", "F").replace("C", "H")])
    grid = td.gridworld(text).grid
    assert (grid.cells == cells).all()
    assert list(grid.wind) == (wind if any(wind) else [])
