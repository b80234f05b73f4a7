"""What pictures and text show."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.main import get_command

import tdlab as td
from tdlab.cli.app import app
from tdlab.util.layout import table

PLAIN = {"seed": 0, "compiled": False}
METHOD = td.QLearning(alpha=0.5, epsilon=0.1)


def test_a_small_grid_shows_numbers_rewards_and_ties_on_one_scale():
    env, (left, right) = td.gridworld(". G(5)\nS ."), Figure().subplots(1, 2)
    td.solve(env).plot(ax=left)
    td.evaluate(env, "random").plot(ax=right)
    assert sorted(text.get_text() for text in left.texts) == ["+5", "4", "5", "5", "G"]
    assert left.collections[-1].N == 4  # Up and right tie at the start.
    assert "↑→" in repr(td.solve(env))
    assert "G(5)" in str(env)
    least = td.evaluate(env, "random").value
    assert left.images[0].get_clim() == right.images[0].get_clim() == (least, 5)


def test_a_maze_is_drawn_by_its_lengths():
    for name, axis in (("maze", "steps per episode"), ("cliff", "return")):
        run = td.train(name, METHOD, episodes=20, time_limit=10**4, **PLAIN)
        study = td.compare(name, METHOD, episodes=5, runs=2, time_limit=10**4, workers=1, **PLAIN)
        for result in (run, study):
            assert result.plot(ax=Figure().subplots()).axes[0].get_ylabel() == axis


def test_other_results_are_drawn():
    grade = td.train("cliff", METHOD, episodes=300, **PLAIN).grade()
    bars = grade.plot(ax=Figure().subplots()).axes[0].patches
    assert [bar.get_width() for bar in bars[:2]] == [grade.value, -13]
    walk = td.make("random-walk").plot(ax=Figure().subplots()).axes[0].lines[0]
    assert np.nansum(walk.get_ydata()) == 0.5
    log = pd.DataFrame({"state": [*"abab"], "next_state": [*"baba"], "reward": 1})
    bars = td.fit(log, gamma=0.5).plot(ax=Figure().subplots()).axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([2, 2])
    with pytest.raises(td.TdlabError, match="needs a model"):
        td.make("CartPole-v1").plot()


def test_wide_characters_line_up():
    lines = table([("晴れ", 1), ("fog", "二")]).splitlines()
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines}
    assert widths == {8}


def test_each_command_s_help_has_an_example_of_its_own_flags():
    for name, command in get_command(app).commands.items():
        example = command.help.partition(f"Example: tdlab {name}")
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert example[1]
        assert set(re.findall(r" (--?[a-z-]+)", example[2])) <= flags
