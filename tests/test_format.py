"""Files of every earlier format open whole, and today's format keeps its names."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import saved_cases
from helpers import ROOT
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import tdlab as td

V1 = ROOT / "tests" / "fixtures" / "v1"
EXPECTED = dict(np.load(V1 / "expected.npz"))


def assert_holds(run, name, stage):
    found = saved_cases.contents(run)
    assert {f"{name}/{stage}/{key}" for key in found} == {
        key for key in EXPECTED if key.startswith(f"{name}/{stage}/")
    }
    for key, value in found.items():
        assert_allclose(value, EXPECTED[f"{name}/{stage}/{key}"], rtol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", saved_cases.RUNS)
def test_a_version_1_run_goes_on_as_it_did_then(name, monkeypatch):
    monkeypatch.setattr("tdlab.core.driver.can_compile", lambda: name in ("masked", "tiles"))
    env, method, _ = saved_cases.arguments(name)
    td.load(V1 / f"{name}.tdlab").save("again.tdlab")
    for path in (V1 / f"{name}.tdlab", "again.tdlab"):
        run = td.load(path, env=env, method=type(method))
        assert_holds(run, name, "saved")
        assert_holds(run.resume(steps=saved_cases.MORE), name, "resumed")
        assert repr(run.method) == run.settings["method"]
    assert (td.load(path).env is None) == (env.spec is None)


@pytest.mark.parametrize("name", saved_cases.STUDIES)
def test_a_version_1_study(name):
    td.load(V1 / f"{name}.tdlab").save("again.tdlab")
    for study in (td.load(V1 / f"{name}.tdlab"), td.load("again.tdlab")):
        assert_allclose(study.to_frame()[["steps", "mean_return", "value"]], EXPECTED[name])
        assert "6 runs" in repr(study)


def test_unfinished_version_1_work_is_finished():
    run = td.load(V1 / "run-unfinished.tdlab")
    assert (run.interrupted, run.steps) == (True, 4096)
    assert_allclose(run.resume().q, td.train(run.env, run.method, steps=9000, seed=3).q)

    shutil.copy(V1 / "study-unfinished.tdlab", "study.tdlab")
    env, methods = saved_cases.STUDIES["study-control"]()
    with pytest.raises(td.TdlabError, match="other unfinished work"):
        td.compare(td.make(env, slip=0.1), methods, save="study.tdlab", **saved_cases.STUDY_SIZE)
    study = td.compare(env, methods, save="study.tdlab", **saved_cases.STUDY_SIZE)
    assert_frame_equal(study.to_frame(), td.load(V1 / "study-control.tdlab").to_frame())


def names_in(value, path=""):
    if not isinstance(value, dict) or "$array" in value or path.endswith(("spec", "identity")):
        return {path}
    return {name for key in value for name in names_in(value[key], f"{path}/{key}")} | {path}


def test_the_names_of_version_2_are_fixed(monkeypatch):
    """If this fails, the format has changed: that needs a new version and a migration."""
    monkeypatch.setattr("tdlab.core.driver.can_compile", lambda: False)
    found = set()
    for name in saved_cases.RUNS:
        env, method, options = saved_cases.arguments(name)
        td.train(env, method, **options | {"steps": 3}).save("run.tdlab")
        with zipfile.ZipFile("run.tdlab") as archive:
            found |= names_in(json.loads(archive.read("header.json")))
    declared = (V1.parent / "v2-names.txt").read_text().split()
    assert sorted(filter(None, found)) == declared


@pytest.mark.parametrize("old", [False, True])
def test_a_flipped_bit_is_refused_or_harmless(old):
    td.load(V1 / "labels.tdlab").save("run.tdlab")
    data = bytearray(Path(V1 / "labels.tdlab" if old else "run.tdlab").read_bytes())
    whole, rng = td.load("run.tdlab"), np.random.default_rng(0)
    directory = data.index(b"PK\x01\x02")
    for place in [*rng.integers(directory, size=150), *rng.integers(directory, len(data), 450)]:
        damaged = data.copy()
        damaged[place] ^= 1 << rng.integers(8)
        Path("damaged.tdlab").write_bytes(damaged)
        try:
            run = td.load("damaged.tdlab")
        except td.TdlabError:
            continue
        assert run.to_frame().equals(whole.to_frame())
        assert (run.q == whole.q).all()
