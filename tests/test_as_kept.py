"""Tables and logs in the files and shapes in which people keep them."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import tdlab as td
from tdlab.sheets import files

ROWS = [
    {"state": "007", "action": "go", "next_state": "café", "probability": 0.25, "reward": 2},
    {"state": "007", "action": "go", "next_state": "007", "probability": 0.75, "reward": 2},
    {
        "state": "café",
        "action": "go",
        "next_state": "2024-01-31",
        "probability": 1,
        "reward": 1.125,
    },
    {"state": "2024-01-31", "action": "go", "next_state": "007", "probability": 1, "reward": -3},
]
FRAME = pd.DataFrame(ROWS)


def refused(words):
    return pytest.raises(td.TdlabError, match=words)


def written(text, name="data.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def values(result):
    frame = result.to_frame()
    return dict(zip(frame.state, frame.value, strict=True))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("data.xlsx")
    return "data.xlsx"


def zipped(text):
    with zipfile.ZipFile("data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", text)
    return "data.zip"


CSV, CELLS = FRAME.to_csv(index=False), [list(FRAME), *FRAME.to_numpy().tolist()]
LINES = FRAME.to_json(orient="records", lines=True)
SOURCES = {
    "xlsx": lambda: workbook(Notes=[["by Ann"]], Data=[["Title\nof it"], [], *CELLS]),
    "gz": lambda: written(gzip.compress(CSV.encode()), "data.csv.gz"),
    "bz2": lambda: written(bz2.compress(CSV.encode()), "data.csv.bz2"),
    "xz": lambda: written(lzma.compress(LINES.encode()), "data.jsonl.xz"),
    "zip": lambda: zipped(CSV),
    "jsonl": lambda: written("\ufeff" + LINES, "data.jsonl"),
    "json": lambda: written(FRAME.to_json(orient="records"), "data.json"),
    "txt": lambda: written("Title\n" + CSV.replace(",", "\t"), "data.txt"),
    "polars": lambda: pl.from_pandas(FRAME),
    "arrow": lambda: pa.Table.from_pandas(FRAME).to_reader(),
    "records": lambda: ROWS,
    "named tuples": lambda: list(FRAME.itertuples(index=False)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_as_a_table_and_as_a_log(kind):
    expected = {"007": 2, "café": 1.125, "2024-01-31": -3}
    assert values(td.solve(SOURCES[kind](), gamma=0)) == pytest.approx(expected)
    fit = td.fit(SOURCES[kind](), gamma=0, columns={"weight": "probability"})
    assert values(fit) == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_offered(encoding):
    with refused("encoding="):
        td.make(path := written(CSV.encode(encoding), "data.txt"))
    assert td.make(path, encoding=encoding).states[1] == "café"
    with refused("Unknown encoding"):
        td.make(path, encoding="klingon")


def test_sheets():
    path = workbook(A=CELLS, B=[["two\nlines"], *CELLS[:2], [], [*CELLS[2][:4], "ten", None, "!"]])
    with refused("Choose from 'A', 'B' with sheet="):
        td.make(path)
    assert td.make(path, sheet="A").n_states == 3
    with refused(r"\(sheet B\), row 5, column reward: 'ten'"):
        td.make(path, sheet="B")
    with refused("damaged"):
        td.make(written(CSV, "text.xlsx"))


def test_a_sheet_s_real_numbers_say_nothing_of_its_text():
    def rewards(*cells, **options):
        rows = [["state", "next_state", "reward"], *([i, 0, x] for i, x in enumerate(cells))]
        return list(td.fit(workbook(A=rows), gamma=0, **options).v)

    assert rewards(1.125, "1.200,5", "2.500") == [1.125, 1200.5, 2500]
    with refused("thousands comma"):
        rewards(0.5, "1,200")
    assert rewards(-1.125, "1,200", decimal=",") == [-1.125, 1.2]


def test_limits_on_unpacking(monkeypatch):
    with refused("far-away"):
        td.make(workbook(A=[*CELLS, {"XFD": 1}]))
    monkeypatch.setattr(files, "MAX_UNPACKED", 100)
    for kind in ("xlsx", "gz", "bz2", "xz", "zip"):
        with refused("unpacks to more than the limit"):
            td.make(SOURCES[kind]())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200,50", "1.200", "1,200"], [1200.5, 1200, 1.2]),
        (["1,200.50", "1,200", "1.200"], [1200.5, 1200, 1.2]),
        (["$1,200", "($0.50)", "-$3", "$ -", "$(1,234,567)"], [1200, -0.5, -3, 0, -1234567]),
        (["1 200,5 €", "-3 €", "(1.200 €)"], [1200.5, -3, -1200]),
        (["400.25-", "\uff10\uff0e\uff18"], [-400.25, 0.8]),
        (["1'200.5", "1,20,000"], [1200.5, 120000]),
        (["1,200", "5"], "decimal or a thousands comma"),
        (["€1.200", "5"], "decimal or a thousands point"),
        (["1,200.5", "0,5"], "other numbers have points"),
        (["$5", "€5"], "one currency"),
        *[([text], "not a finite number") for text in ["(-5)", "1,2,3", "1.200.5", "-", "$"]],
    ],
)
def test_numbers(cells, expected):
    path = written(
        "state;next_state;reward\n" + "\n".join(f"{i};0;{x}" for i, x in enumerate(cells))
    )
    if isinstance(expected, str):
        with refused(expected):
            td.make(path)
    else:
        assert list(td.solve(path, gamma=0).v) == pytest.approx(expected)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1200), (",", 1.2)])
def test_the_decimal_mark_as_an_option(decimal, value):
    assert (
        td.fit(written("state;next_state;reward\na;a;1,200"), gamma=0, decimal=decimal).v == value
    )


def test_a_chain_with_merged_cells_and_thirds():
    text = "state,next_state,probability,reward\na,a,{0},3\n,b,{0},3\n,b,{0},3\nb,b,1,0"
    best = td.solve(written(text.format(0.3333)), gamma=1)
    assert best.v[0] == pytest.approx(4.5)
    assert "took the label above: 2, from line 3" in repr(best)
    assert "sum to 0.9999" in repr(best)
    with refused("sum to 0.9993"):
        td.make(written(text.format(0.3331)))
    with refused("needs a probability column"):
        td.make(written("state,next_state,reward\na,a,1\na,b,1\nb,b,0"))


def test_labels_over_several_columns():
    rows = "3,sun,2,air,4,rain,1\n4,rain,0,sea,3,sun,2\n,,1,sea,3,sun,5"
    path = written(f"Stock,sky,n units,by,next_stock,Next Sky,reward\n{rows}")
    columns = {"state": ["stock", "sky"], "action": ["n units", "by"]}
    env = td.make(path, columns=columns, start="3,sun", gamma=0.5)
    assert (env.states.fields, env.actions.fields) == (("Stock", "sky"), ("n units", "by"))
    best = td.solve(env)
    assert (best.act((4, "rain")), best.value) == ((1, "sea"), pytest.approx(3.5 / 0.75))
    with refused("line 4, column Stock, sky: the cell is empty"):
        td.fit(path, columns=columns)
    with refused("may hold the next state"):
        td.fit(written("stock,stock_after,reward\n1,2,3"), columns={"state": "stock"})


def random_log(seed):
    """Return a log with all its columns, and batch TD's values."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(12):
        path = [episode % 4, *rng.integers(4, size=rng.integers(1, 6))]
        for t, (s, s2) in enumerate(zip(path, path[1:], strict=False)):  # noqa: RUF007
            rows.append([episode, t, s, rng.integers(2), rng.integers(3), s2, t == len(path) - 2])
    names = ["episode", "step", "state", "action", "reward", "next_state", "terminated"]
    return pd.DataFrame(rows, columns=names)


def batch_td(log, weight=1):
    P, weight = np.zeros((4, 4)), np.ones(len(log)) * weight
    np.add.at(P, (log.state, log.next_state), weight * ~log.terminated)
    visits, R = (np.bincount(log.state, weight * x, 4) for x in (1, log.reward))
    return pytest.approx(dict(enumerate(np.linalg.solve(np.diag(visits) - 0.5 * P, R))), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_shapes_of_a_log(seed):
    log, rng = random_log(seed), np.random.default_rng(seed)
    bare = log.drop(columns=["episode", "step", "next_state"])
    last = log[log.terminated].assign(state=lambda rows: rows.next_state, action=None)
    arrivals = log.assign(reward=log.groupby("episode").reward.shift(), terminated=False)
    arrivals = pd.concat([arrivals, last]).sort_index(kind="stable")[list(bare)]
    for shaped, options in [
        (bare, {}),
        (bare.assign(reward=bare.reward.replace(0, np.nan)), {}),
        (bare.assign(step=log.step)[::-1], {}),
        (bare.assign(step=range(5, 5 + len(log))).sample(frac=1, random_state=seed), {}),
        (arrivals, {"reward_on": "arrival"}),
        (
            bare.assign(state=log.state + rng.random(len(log)) * (log.state > 0)),
            {"bins": [1, 2, 3]},
        ),
    ]:
        assert values(td.fit(shaped, gamma=0.5, **options)) == batch_td(log)
    run = bare.assign(next_state=bare.state.shift(-1, fill_value=0), terminated=False)[:-1]
    assert values(td.fit(bare.drop(columns="terminated"), gamma=0.5)) == batch_td(run)
    for name, amounts in [
        ("count", rng.integers(1, 9, len(log))),
        ("weight", rng.random(len(log))),
    ]:
        assert values(td.fit(log.assign(**{name: amounts}), gamma=0.5)) == batch_td(log, amounts)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("state,reward,customer_id\na,1,7\nb,1,8", "which rows belong together"),
        ("date,who,state,reward\n2024-01-01,p,a,1\n2024-01-01,q,b,2", "'who' may say which rows"),
        ("month,state,reward\n1,a,1\n2,b,1\n1,a,1\n2,a,1", "'month' starts again"),
        ("state,reward\na,0\nb,\na,1", "line 3.*blank_reward=0"),
        ("state,reward\na,2\nb,NA\na,1", "line 3.*blank_reward=0"),
        ("state,reward,step\na,1,5\nb,1,7\na,1,5\nb,1,6", "repeats out of order"),
        ("state,reward,count\na,1,5\nb,1,7", "add a next_state"),
        ("state,reward,next_state,count\na,1,a,0.5", "whole numbers"),
    ],
)
def test_logs_that_could_mean_two_things(text, words):
    with refused(words):
        td.fit(written(text))


def test_counts_are_evidence_and_weights_are_not():
    log = pd.DataFrame({"state": 0, "action": [*"aabb"], "reward": [0, 1, 0, 1], "next_state": 0})
    amounts = np.array([3000, 1000, 1000, 3000])
    fit = td.fit(log.assign(count=amounts), gamma=0)
    repeated = td.fit(log.loc[log.index.repeat(amounts)].sample(frac=1, random_state=0), gamma=0)
    assert (fit.act(0), fit.steps, fit.gain) == ("b", 8000, pytest.approx(0.25, abs=0.01))
    assert_allclose(fit.interval, repeated.interval, atol=0.003)
    assert td.fit(log.assign(count=amounts * 10**9), gamma=0).interval == pytest.approx(
        [0.25] * 2, 1e-4
    )
    weighted = td.fit(log.assign(weight=[1, 1, 3, 3]), gamma=0)
    assert (weighted.act(0), weighted.probabilities(0)) == (
        None,
        pytest.approx({"a": 0.25, "b": 0.75}),
    )


def test_a_binned_state_takes_the_raw_number():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"heat": rng.uniform(0, 20, 600), "sky": "sun", "action": rng.integers(2, size=600)}
    )
    log["reward"] = 1.0 * (log.action == (log.heat >= 10))
    fit = td.fit(log, gamma=0, columns={"state": ["heat", "sky"]}, bins={"heat": [10]})
    assert [fit.act((heat, "sun")) for heat in (-5, 9.99, 10, 1e9)] == [0, 0, 1, 1]
    fit = td.fit(log, gamma=0, columns={"state": "heat"}, bins=4)
    assert (len(fit.states), fit.act(2.5), fit.act(17)) == (4, 0, 1)
    with refused("no state nan"):
        fit.act(np.nan)
