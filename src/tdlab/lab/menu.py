"""What the page offers: tasks, methods, their settings, and ready-made lessons."""

import math

from tdlab.methods.catalogue import builtin_methods
from tdlab.util.types import Option

MAX_SIDE = 50
GRID = {"gamma": 1.0, "step_reward": -1.0, "slip": 0.0, "kings": False, "fall": "end"}
SPARSE = GRID | {"gamma": 0.95, "step_reward": 0.0}
LAKE = SPARSE | {"gamma": 0.99, "slip": 2 / 3}
BUCKETS = {
    "time_limit": 200,
    "bins": (1, 1, 6, 3),
    "bounds": [None, None, (-0.41888, 0.41888), (-math.radians(50), math.radians(50))],
    "nearest": True,
}
# The pole's angle runs across, and how fast it turns runs upward.
BUCKET_LAYOUT = {
    "states": [str(s) for s in range(18)],
    "actions": ["←", "→"],
    "cells": ["......"] * 3,
    "stateAt": [list(range(turn, 18, 3)) for turn in (2, 1, 0)],
    "moves": [(-1, 0), (1, 0)],
    "rowNames": ["turning right", "steady", "turning left"],
    "columnNames": ["< -19°", "-19° to -10°", "-10° to 0°", "0° to 10°", "10° to 19°", "> 19°"],
}


def _task(title: str, options: dict[str, Option], *rows: str) -> dict[str, Option]:
    text = "\n".join(rows).replace("G", "G(1)").replace("C", "C(-1)").replace("H", "C(0)")
    return {"title": title, "options": options, "map": text or None}


# A task with no map is one that `make` knows. One with the options of a GRID can be drawn on.
TASKS = {
    "first": _task(
        "A first grid", SPARSE | {"gamma": 0.9}, ". . . . . G", ". # # . # C", ". . . . . .",
        "S . # . . .",
    ),
    "cliff": _task("Cliff walking", GRID | {"fall": "restart"}),
    "maze": _task("Dyna maze", SPARSE),
    "blocking": _task(
        "Blocking maze", SPARSE, ". . . . . . . . G", *[". . . . . . . . ."] * 2,
        "# # # # # # # # .", ". . . . . . . . .", ". . . S . . . . .",
    ),
    "windy": _task("Windy gridworld", GRID),
    "gridworld": _task("Two corners", GRID),
    "lake": _task("Frozen lake", LAKE, "S . . .", ". H . H", ". . . H", "H . . G"),
    "lake8x8": _task(
        "Frozen lake, 8 x 8", LAKE, "S . . . . . . .", ". . . . . . . .", ". . . H . . . .",
        ". . . . . H . .", ". . . H . . . .", ". H H . . . H .", ". H . . H . H .",
        ". . . H . . . G",
    ),
    "own": _task("Your own map", SPARSE, ". . . . . . G", *[". . . . . . ."] * 3, "S . . . . . ."),
    "jumps": _task("Jumps (Figure 3.2)", {"gamma": 0.9}),
    "random-walk": _task("Random walk", {"gamma": 1.0}),
    "Taxi-v4": _task("Taxi", {"gamma": 0.99}),
    "Blackjack-v1": _task("Blackjack", {"gamma": 1.0}),
    "CartPole-v1": _task("CartPole in buckets", {"gamma": 0.99}),
}  # fmt: skip

METHODS = {
    "q-learning": "Q-learning",
    "sarsa": "Sarsa",
    "expected-sarsa": "Expected Sarsa",
    "double-q-learning": "Double Q-learning",
    "n-step-sarsa": "n-step Sarsa",
    "tree-backup": "Tree backup",
    "monte-carlo": "Monte Carlo control",
    "sarsa-lambda": "Sarsa(λ)",
    "q-lambda": "Watkins's Q(λ)",
    "true-online-sarsa-lambda": "True online Sarsa(λ)",
    "dyna-q": "Dyna-Q",
    "prioritised-sweeping": "Prioritised sweeping",
    "actor-critic": "Actor-critic",
    "td0": "TD(0) prediction",
    "n-step-td": "n-step TD prediction",
    "td-lambda": "TD(λ) prediction",
    "monte-carlo-prediction": "Monte Carlo prediction",
}

# Those that are `live` can change in mid-run. The others start it again.
SETTINGS: dict[str, dict[str, Option]] = {
    "alpha": {"title": "α", "value": 0.5, "min": 0, "max": 1, "step": 0.01, "live": True},
    "epsilon": {"title": "ε", "value": 0.1, "min": 0, "max": 1, "step": 0.01, "live": True},
    "beta": {"title": "β", "value": 0.1, "min": 0, "max": 1, "step": 0.01, "live": True},
    "lam": {"title": "λ", "value": 0.9, "min": 0, "max": 1, "step": 0.01, "live": True},
    "planning": {"title": "plans", "value": 10, "min": 0, "max": 100, "step": 1, "live": True},
    "n": {"title": "n", "value": 4, "min": 1, "max": 32, "step": 1},
    "initial": {"title": "initial", "value": 0, "min": -10, "max": 10, "step": 0.5},
    "trace": {"title": "trace", "value": "replacing", "choices": ["replacing", "accumulating"]},
}
FADING = {"alpha": "logarithmic:0.5:0.1", "epsilon": "logarithmic:1.0:0.01"}


def settings_of(method: str) -> dict[str, Option]:
    """Return the settings that the page shows for a method, with their first values."""
    declared = builtin_methods()[method]._settings
    return {name: each["value"] for name, each in SETTINGS.items() if name in declared}


def setup_of(task: str, *methods: str, **settings: Option) -> dict[str, Option]:
    """Return a task and methods in the form that `Setup.read` takes."""
    chosen = [{"name": name, "settings": settings_of(name) | settings} for name in methods]
    world = {name: TASKS[task][name] for name in ("map", "options")}
    return {"task": task, **world, "seed": 0, "methods": chosen}


def menu() -> dict[str, Option]:
    """Return all of it, for the page."""
    cliff = setup_of("cliff", "sarsa", "q-learning", alpha=0.2)
    lessons = [
        (
            "Sarsa vs Q-learning on the cliff",
            "values",
            1000,
            cliff,
        ),
        ("CartPole in buckets", "q", 30, setup_of("CartPole-v1", "q-learning", **FADING)),
        ("Traces", "values", 30, setup_of("first", "sarsa", "sarsa-lambda")),
        ("Planning", "values", 300, setup_of("blocking", "q-learning", "dyna-q")),
    ]
    return {
        "tasks": TASKS,
        "methods": {n: {"title": t, "settings": settings_of(n)} for n, t in METHODS.items()},
        "settings": SETTINGS,
        "lessons": [
            dict(zip(("title", "show", "speed", "setup"), x, strict=True)) for x in lessons
        ],
        "grid": GRID,
        "maxSide": MAX_SIDE,
    }
