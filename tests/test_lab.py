"""The lab's orders, without a browser: what it shows is what the library learns."""

import contextlib
import json
import shlex
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app
from tdlab.lab.compiling import Compiler
from tdlab.lab.menu import FADING, METHODS, TASKS, setup_of
from tdlab.lab.tab import Tab

UP, DOWN, RIGHT, LEFT = range(4)


class NeverCompiles:
    def has(self, *_):
        return False


def opened(setup, compiler=None):
    """Return a function that gives an order, and returns the first pane as the page gets it."""
    tab = Tab(compiler or NeverCompiles())

    def order(do, **fields):
        answer = json.loads(json.dumps(tab.answer({"do": do, **fields}), allow_nan=False))
        order.setup = answer["setup"]
        return answer["panes"][0]

    order("set", setup=setup, restart=True)
    return order


def reproduced(pane):
    scope = {}
    exec(pane["python"].replace("seed=", "compiled=False, seed=").replace("print(run)", ""), scope)
    return scope["run"]


def assert_shows(pane, run):
    name = "v" if run.q is None else "q"
    shown = np.array(pane["scene"][name], float)
    np.testing.assert_array_equal(shown, np.where(np.isnan(shown), np.nan, getattr(run, name)))
    assert pane["scene"]["visits"] == run.visits.sum(axis=1).tolist()
    assert (pane["steps"], pane["episodes"]) == (run.steps, run.episodes)


@pytest.mark.parametrize("method", METHODS)
def test_the_copied_python_learns_what_is_shown_after_any_orders(method):
    setup = setup_of("first", method)
    setup["options"] = setup["options"] | {"slip": 0.2, "step_reward": -0.1}
    order = opened(setup)
    for do in ("step", "episode", "run", "back", "episode", "back-episode", "run", "step"):
        pane = order(do, steps=40)
    assert not pane["altered"]
    assert_shows(pane, reproduced(pane))


@pytest.mark.parametrize("task", TASKS)
def test_the_copied_command_does_too_on_every_task(task):
    order = opened(setup_of(task, "sarsa", **FADING))
    order("episode")
    pane = order("run", steps=16)
    Path("map.txt").write_text(order.setup["map"] or "")
    words = [*shlex.split(pane["command"])[1:], "--no-compile", "--save", "run.tdlab"]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert_shows(pane, td.load("run.tdlab"))
    assert_shows(pane, reproduced(pane))


@pytest.mark.parametrize(("task", "name"), [("lake", "FrozenLake"), ("lake8x8", "FrozenLake8x8")])
def test_the_lakes_are_gymnasiums(task, name):
    ours = td.gridworld(TASKS[task]["map"], **TASKS[task]["options"])
    assert td.solve(ours).value == pytest.approx(td.solve(f"{name}-v1").value)


def test_going_back_shows_each_earlier_screen_again():
    order = opened(setup_of("cliff", "sarsa-lambda"))
    screens = [order("step") for _ in range(4)] + [order("steer", action=UP)]
    order("step")
    order("back")
    screens += [order("step") for _ in range(3)]
    order("step")
    for screen in screens[::-1]:
        assert order("back")["scene"] == screen["scene"]
    assert not order("back")["canGoBack"]


def test_a_steered_sarsa_bootstraps_from_the_action_that_was_taken():
    order = opened(setup_of("cliff", "sarsa"))
    for action in (UP, RIGHT, LEFT, DOWN, UP, RIGHT):
        pane = order("steer", action=action)
    # Going up from the start was worth -0.5. Then it moved halfway to -1 + Q(12, right) = -1.5.
    assert pane["scene"]["q"][0][UP] == -1.0
    assert (pane["scene"]["agent"], pane["altered"]) == (13, "you steered")
    assert "γ Q(12, →)" in pane["updates"][1]["equation"]


@pytest.mark.parametrize("method", METHODS)
def test_edits_and_sliders_keep_what_was_learned(method):
    order = opened(setup_of("first", method))
    order("episode")
    before = order("episode")["scene"]
    setup = order.setup | {"map": "S . . . . G(1)\n. # # . # .\n. . . . . .\n# . # . . ."}
    setup["methods"][0]["settings"]["alpha"] = 0
    after = order("set", setup=setup)
    assert after["altered"]
    assert (after["scene"]["agent"], after["scene"]["visits"]) == (18, before["visits"])
    later = order("run", steps=16)["scene"]
    assert later["v"][1:17] == before["v"][1:17]


def test_it_goes_on_in_compiled_code_once_that_is_made():
    with contextlib.closing(Compiler()) as compiler:
        order, deadline = opened(setup_of("cliff", "q-learning"), compiler), time.time() + 120
        while not order("step")["compiled"] and time.time() < deadline:
            time.sleep(0.2)
        compiler.done.add((td.MDP, False))  # Grade here, and not first in the other process.
        for _ in range(4):
            order("run", steps=10**4)
        order("back")
        pane = order("look")
    assert pane["compiled"]
    assert pane["grade"]["optimal"]
    assert pane["scene"]["error"][0] < 1e-6
    assert_shows(pane, reproduced(pane))


def test_the_state_that_ends_an_episode_is_not_marked_as_read():
    pane = opened(setup_of("first", "q-learning"))("episode")
    assert {s for s, _ in pane["scene"]["reads"]} == {22}  # The cell before the goal.
