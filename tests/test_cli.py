"""The command line, and what it draws."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, python
from PIL import Image

import tdlab as td
from tdlab.cli.main import main
from tdlab.methods.catalogue import builtin_methods

MACHINE = ROOT / "examples" / "machine.csv"


@pytest.fixture
def tdlab(monkeypatch, capsys):
    def run(line, *more, status=0):
        monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
        monkeypatch.setattr(sys, "argv", ["tdlab", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        if status == 2:
            assert not out
            return err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return run


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "tdlab", "--help")
    assert "reproduce" in result.stdout
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "numba", "scipy", "pandas", "gymnasium", "matplotlib"}


def test_a_second_process_compiles_nothing():
    command = ("-m", "tdlab", "train", "Taxi-v4", "--steps", "1000", "--seed", "0")
    python(*command)
    again = python(*command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert ("data loaded" in again.stdout, "data saved" in again.stdout, again.stderr) == (
        True,
        False,
        "",
    )


def test_train_is_the_library_s_train(tdlab):
    got = tdlab(
        "train cliff -o slip=0.1 -m Sarsa --alpha visits --epsilon linear:1:0.1 "
        "--set initial=2 --episodes 300 --seed 5 --json"
    )
    method = td.Sarsa(alpha=td.Visits(), epsilon=td.Linear(1, 0.1), initial=2)
    run = td.train(td.make("cliff", slip=0.1), method, episodes=300, seed=5)
    assert (got["v"], got["grade"]["best_value"]) == (list(run.v), run.grade().best_value)
    assert tdlab("train windy --steps 5 --json")["grade"]["value"] is None


def test_grids_are_shown_top_row_first(tdlab):
    lines = tdlab("solve windy").splitlines()
    assert lines[1] == "Optimal value from the start: -15"
    assert lines[8].split()[:9] == ["3", "-15", "-14", "-13", "-12", "-11", "-10", "-9", "G"]
    assert lines[8].split()[-3:] == ["G", "→", "↓"]
    assert " ".join(lines[-1].split()).endswith("wind 0 0 0 1 1 1 2 2 1 0")


def test_save_resume_evaluate_play(tdlab):
    tdlab("train cliff --alpha 0.5 --epsilon 0.1 --episodes 300 --seed 0 --save run.tdlab")
    assert tdlab("train --resume run.tdlab --episodes 700 --json")["episodes"] == 1000
    assert tdlab("evaluate run.tdlab --json --csv policy.csv")["grade"]["optimal"]
    assert pd.read_csv("policy.csv").action[0] == 0
    assert tdlab("play run.tdlab --json --gif walk.gif")["returns"] == [-13]
    assert Image.open("walk.gif").n_frames == 14


def test_a_table_keeps_its_labels_through_a_saved_run(tdlab):
    assert "repair" in tdlab("solve --start new", MACHINE)
    tdlab("train --steps 1e6 --save run.tdlab", MACHINE)
    assert "--env" in tdlab("evaluate run.tdlab", status=2)
    assert "operate" in tdlab(
        "play run.tdlab --csv log.csv --epsilon 0.3 --episodes 9 --env", MACHINE
    )
    assert tdlab("fit log.csv --json")["gain"] > 0


@pytest.mark.parametrize(
    "line",
    [
        "train windy --episodes 500",
        "train Taxi-v4 --steps 1e5",
        "train access-control -m differential-sarsa --steps 1e5",
        "train CartPole-v1 -o bins=1,1,6,3 --steps 1e4",
        "train gridworld -m td0 --steps 1",
        "solve FrozenLake-v1 --horizon 20",
        "solve gambler",
        "compare cliff -m sarsa,alpha=0.2 -m actor-critic --epsilon 0.1 --episodes 50 --runs 9",
        "compare random-walk -m td0 -m monte-carlo-prediction --episodes 50",
        "tune cliff -m actor-critic --episodes 50 --candidates 6 --runs 5",
    ],
)
def test_pictures_and_exports(tdlab, line):
    assert tdlab(f"{line} --plot out.png --csv out.csv --json")["gamma"] > 0
    assert len(Image.open("out.png").getcolors(10**6)) > 100
    assert len(pd.read_csv("out.csv")) > 1


def test_gymnasium_draws_the_gif(tdlab):
    tdlab("train MountainCar-v0 --steps 1e5 --seed 0 --gif car.gif")
    assert Image.open("car.gif").n_frames > 30


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train", "Name an environment"),
        ("train Taxi-v3", "Taxi-v4"),
        ("train cliff --alpha 2", "between 0 and 1"),
        ("train cliff --alpha linear:1", "linear:START:END"),
        ("train cliff --lam 0.5", "no setting 'lam'"),
        ("train cliff -o slip", "NAME=VALUE"),
        ("train cliff --steps 1e15 --plot no/folder.png", "Cannot write"),
        ("train cliff --steps 1e15 --plot picture.doc", "must end in"),
        ("train gambler --steps 1e15 --gif a.gif", "no picture"),
        ("train cliff --csv a --save a", "would overwrite"),
        ("solve table.csv --csv table.csv", "would overwrite"),
        ("solve CartPole-v1", "no exact model"),
        ("solve jumps --gamma 1", "no finite answer"),
        ("fit missing.csv", "Cannot read"),
        ("train cliff --slip 0.1", "-o slip=VALUE"),
        ("train cliff --lr=0.1", "Did you mean --alpha?"),
        ("train cliff --episode 9", "Did you mean --episodes?"),
        ("train cliff -alpha 1", "Did you mean --alpha?"),
        ("train cliff -m sarsa --method=q-learning", "tdlab compare"),
        ("train cliff --lam 0 --lambda 1", "only once"),
        ("solve cliff -o slip=0 -oslip=0.1", "slip is given twice"),
        ("solve cliff -o gamma=0.5 --gamma 0.9", "gamma is given twice"),
        ("train cliff --alpha 0.1 --set alpha=0.2", "alpha is given twice"),
        ("train cliff -m sarsa,alpha=0.1 --alpha 0.2", "alpha is given twice"),
        ("train cliff --env windy", "once"),
        ("train --resume a --no-compile", "leave out --no-compile"),
        ("train --resume a --seed 0", "leave out --seed"),
        ("train --resume a --save b --csv a", "would overwrite"),
        ("evaluate a -o slip=0.1", "--env"),
        ("reproduce cliff --all", "only one"),
        ("reproduce clif", "Did you mean 'cliff'"),
    ],
)
def test_a_mistake_is_a_short_message(tdlab, line, words):
    message = tdlab(line, status=2)
    assert words in message
    assert len(message.splitlines()) == 1


def test_options_as_people_type_them(tdlab):
    assert tdlab("solve cliff --start 0,3 --json")["value"] == -14
    assert tdlab("solve cliff --start 0,3 --start 11,1 --json")["value"] == -7.5
    firm = tdlab("solve FrozenLake-v1 -o is_slippery=no --json")
    assert firm["value"] == pytest.approx(0.99**5)


FAILING = """
import tdlab as td

def step(s, a, rng):
    if s == 7:
        error = td.TdlabError("The shop burned down.")
        error.add_note("Call the insurer.")
        raise error
    return s + 1, 1.0, False

shop = td.simulator(step, start=0, actions=[0], compiled=False)
"""


@pytest.mark.parametrize("steps", [5, 50], ids=["in grading", "in training"])
def test_an_error_still_shows_its_result_and_its_notes(steps, monkeypatch, capsys):
    Path("own.py").write_text(FAILING)
    line = f"tdlab train own.py:shop --steps {steps} --no-compile --json"
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit, match="2"):
        main()
    out, err = capsys.readouterr()
    assert json.loads(out)["steps"] == min(steps, 7)
    assert err.startswith("Error: The shop burned down.\nCall the insurer.")


@pytest.mark.skipif(os.name == "nt", reason="It sends a POSIX signal.")
@pytest.mark.parametrize(
    "script",
    [
        "wait()",
        "try:\n    wait()\nexcept KeyboardInterrupt:\n    pass\nraise ImportError('converted')",
        "class Slow:\n    def __del__(self):\n        wait()\nSlow()\nwait()",
    ],
    ids=["raised", "converted", "dropped"],
)
def test_ctrl_c_gives_130_and_no_traceback(script):
    wait = "import time\ndef wait():\n    print(flush=True)\n    while True: time.sleep(0.01)\n"
    Path("own.py").write_text(wait + script)
    command = [sys.executable, "-m", "tdlab", "solve", "own.py:env"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            _, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, err.strip()) == (130, b"")


def test_own_rule_and_environment_from_files(tdlab):
    got = tdlab(
        "train --steps 1e5 --json",
        f"{ROOT}/examples/stock.py:shop",
        "-m",
        f"{ROOT}/examples/own_method.py:Hysteretic",
    )
    assert got["method"].startswith("Hysteretic")
    from_the_cache = python(
        "-m",
        "tdlab",
        "train",
        "--steps",
        "9",
        f"{ROOT}/examples/stock.py:shop",
        "-m",
        f"{ROOT}/examples/own_method.py:Hysteretic",
    )
    assert from_the_cache.stderr == ""


def test_labels_stay_text(tdlab):
    evil = "\x1b[2J<script>$\\frac{$[red]"
    pd.DataFrame(
        [[evil, "=1+1", evil, 1, 1]],
        columns=["state", "action", "next_state", "probability", "reward"],
    ).to_csv("t.csv", index=False)
    assert "\\x1b[2J<script>" in tdlab("solve t.csv --plot t.png --csv policy.csv")
    assert ",'=1+1," in Path("policy.csv").read_text()
    assert "<script>" not in td.solve("t.csv")._repr_html_()


def test_list(tdlab):
    listed = tdlab("list --json")
    assert listed["methods"].keys() == builtin_methods().keys()
    assert all(td.make(name).n_actions for name in [*listed["environments"], *listed["gymnasium"]])
