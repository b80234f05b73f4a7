"""The classic experiments, at reduced counts. Their checks hold the known results."""

import pytest
from helpers import python

from tdlab import experiments


@pytest.mark.parametrize("name", experiments.catalogue())
def test_recipe(name):
    report = experiments.reproduce(
        name, "figures", quick=name not in ("gridworld", "cliff", "windy")
    )
    assert report.checks
    assert report.passed, repr(report)
    assert all(path.stat().st_size > 5000 for path in report.files)


def test_a_disagreement_fails_the_command():
    script = (
        "from tdlab.envs.builtin import textbook as builtin\n"
        "builtin.BUILT_IN['gambler'] = lambda: builtin.gambler(heads=0.45)\n"
        "from tdlab.cli.main import main\n"
        "main()"
    )
    result = python("-c", script, "reproduce", "figure-4-3")
    assert (result.returncode, "WRONG" in result.stdout) == (1, True)
