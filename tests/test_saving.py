"""Saved files."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, plain, random_arrays, same_state

import tdlab as td

FIXTURES = ROOT / "tests" / "fixtures" / "v1"


def edited(change=lambda header: None, **members):
    with zipfile.ZipFile("run.tdlab") as source, zipfile.ZipFile("edited.tdlab", "w") as target:
        header = json.loads(source.read("header.json"))
        change(header)
        contents = {name: source.read(name) for name in source.namelist()}
        for name, array in members.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=True)
            contents[f"{name}.npy"] = buffer.getvalue()
        for name, data in (contents | {"header.json": json.dumps(header)}).items():
            target.writestr(name, data)
    return "edited.tdlab"


@pytest.mark.parametrize(
    ("source", "options"),
    [
        pytest.param("cliff", {"fall": "restart", "slip": 0.1, "time_limit": 30}, marks=plain),
        pytest.param("Taxi-v4", {"is_rainy": True}, marks=plain),
        pytest.param("Blackjack-v1", {}, marks=plain),
        ("CartPole-v1", {"bins": (1, 1, 6, 3), "bounds": [None, None, (-0.2, 0.2), (-1, 1)]}),
        ("Pendulum-v1", {"levels": 5}),
        pytest.param("map.txt", {"slip": 0.2}, marks=plain),
    ],
)
def test_a_loaded_run_grades_and_resumes_without_its_source(source, options):
    Path("map.txt").write_text("S..\n.#G")
    env, method = (
        td.make(source, gamma=0.9, **options),
        td.SarsaLambda(alpha=0.1, epsilon=td.Linear(1, 0.1, steps=4000)),
    )
    first = td.train(env, method, steps=2500, seed=0, save="run.tdlab")
    Path("map.txt").unlink()
    loaded = td.load("run.tdlab")
    assert (repr(loaded), loaded.grade()) == (repr(first), first.grade())
    loaded.save("again.tdlab")
    assert same_state(
        td.load("again.tdlab").resume(steps=2500), td.train(env, method, steps=5000, seed=0)
    )
    assert first.steps == 2500


@plain
def test_the_user_s_own_environment_is_passed_in_again():
    env = td.MDP.from_arrays(*random_arrays(0))
    run = td.train(env, steps=1000, save="run.tdlab")
    assert td.load("run.tdlab").act(2) == run.policy[2]
    with pytest.raises(td.TdlabError, match="env="):
        td.load("run.tdlab").grade()
    with pytest.raises(td.TdlabError, match="differs"):
        td.load("run.tdlab", env=td.MDP.from_arrays(*random_arrays(1)))
    assert td.load("run.tdlab", env=env).grade() == run.grade()


def test_other_settings_are_refused_and_not_ignored():
    run = td.train("cliff", td.QLearning(alpha=0.5), steps=10, save="run.tdlab")
    for same in (run.method, td.QLearning(alpha=0.5), td.QLearning):
        assert td.load("run.tdlab", method=same).method == run.method
    with pytest.raises(td.TdlabError, match="goes on with those settings"):
        td.load("run.tdlab", method=td.QLearning(alpha=0.1))


def test_version_1_files_open_whole():
    run = td.load(FIXTURES / "run-v1.tdlab")
    assert (run.episodes, run.seed, run.grade().value, run.act(0)) == (500, 1, -13, 0)
    assert run.method == td.QLearning(alpha=0.5, epsilon=td.Linear(0.3, 0.1, episodes=800))
    whole = td.train("cliff", run.method, episodes=1000, seed=1)
    assert same_state(run.resume(episodes=500), whole)
    tiled = td.load(FIXTURES / "tiles-v1.tdlab")
    assert tiled.resume(steps=100).steps == 50_100
    assert tiled.grade().score > -200
    assert list(td.load(FIXTURES / "study-v1.tdlab").summary().runs) == [8, 8]


@pytest.fixture
def saved():
    td.train("cliff", steps=1000, save="run.tdlab")
    return Path("run.tdlab").read_bytes()


def test_bad_files(saved):
    Path("short.tdlab").write_bytes(saved[: len(saved) // 2])
    Path("text.tdlab").write_text("hello")
    np.savez("other.npz", q=[1])
    for path in (
        "short.tdlab",
        "text.tdlab",
        "other.npz",
        edited(**{"learned/q": np.array([print], object)}),
    ):
        with pytest.raises(td.TdlabError, match="not a file that tdlab saved"):
            td.load(path)
    with pytest.raises(td.TdlabError, match="newer"):
        td.load(edited(lambda header: header.update(version=3)))
    with pytest.raises(td.TdlabError, match="damaged"):
        td.load(edited(lambda header: header.pop("states")))
    with pytest.raises(td.TdlabError, match="Cannot read"):
        td.load("missing.tdlab")


def test_loading_imports_nothing_and_trusts_no_index(saved, monkeypatch, tmp_path):
    Path("planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    run = td.load(edited(lambda header: header["settings"]["spec"].update(name="planted:Env-v0")))
    assert (run.env, run.q.shape, "planted" in sys.modules) == (None, (48, 4), False)
    with pytest.raises(IndexError):
        td.load(edited(lambda header: header["snapshot"].update(state=10**9))).resume(steps=5)


def test_a_bad_path_is_refused_before_training_and_nothing_is_lost(saved, monkeypatch):
    Path("notes.txt").write_text("precious")
    for path in ("no/such/folder.tdlab", ".", "notes.txt"):
        with pytest.raises(td.TdlabError, match=r"Cannot write|Will not overwrite"):
            td.train("cliff", steps=10**15, save=path)
    run = td.train("windy", steps=10)

    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", disk_full)
    with pytest.raises(td.TdlabError, match="No space"):
        run.save("run.tdlab")
    assert (Path("run.tdlab").read_bytes(), Path("notes.txt").read_text()) == (saved, "precious")
    assert len(list(Path().iterdir())) == 2
