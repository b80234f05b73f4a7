"""What the page has chosen, checked, and the Python and the command that mean the same."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from tdlab.core.loop import NEVER
from tdlab.envs.base import Environment
from tdlab.envs.builtin.gridworlds import gridworld
from tdlab.envs.grid import Grid, read_map
from tdlab.envs.models.mdp import MDP
from tdlab.envs.sources import make
from tdlab.errors import TdlabError
from tdlab.lab.menu import (
    BUCKET_LAYOUT,
    BUCKETS,
    FADING,
    GRID,
    MAX_SIDE,
    METHODS,
    SETTINGS,
    TASKS,
    settings_of,
)
from tdlab.methods.base import Method, given_settings, name_of
from tdlab.methods.catalogue import method_class
from tdlab.methods.support.notation import FLAGS, format_setting, parse_setting
from tdlab.methods.support.schedules import Schedule
from tdlab.training.plan import Plan, plan_run
from tdlab.util.checks import number, one_of, whole
from tdlab.util.types import Option
from tdlab.views.scenes import Scene, layout

MAX_REWARD = 1e6
MAP_FILE = "map.txt"


@dataclass(frozen=True)
class Setup:
    """A request chooses from the menu, and gives numbers and a map's text. It names no file."""

    task: str
    map: str | None
    options: dict[str, Option]
    seed: int
    methods: list[dict[str, Option]]

    @classmethod
    def read(cls, given: dict[str, Option]) -> "Setup":
        """Check what a page sent. Data of the wrong shape raises TypeError or LookupError."""
        task, drawn = one_of("task", given["task"], TASKS), given["map"]
        if drawn is not None:
            _check_map(drawn)
        else:
            drawn = TASKS[task]["map"]
        names = GRID if drawn else TASKS[task]["options"]
        options = {name: _option(name, given["options"][name]) for name in names}
        whole("The number of methods", len(given["methods"]), 1, 2)
        methods = [_method(each["name"], each["settings"]) for each in given["methods"]]
        if drawn:  # In its usual spelling, whatever text it came as.
            drawn = cast(Grid, gridworld(drawn, **options).grid).to_text()
        return cls(task, drawn, options, whole("seed", given["seed"], 0, 2**31), methods)

    @cached_property
    def env(self) -> Environment:
        """The task."""
        if self.map:
            return gridworld(self.map, **self.options)
        return make(self.task, **self._arguments)

    @cached_property
    def layout(self) -> Scene:
        """Where its states are drawn."""
        if not isinstance(env := self.env, MDP):
            return BUCKET_LAYOUT
        return layout(env.states.labels(), env.actions.labels(), env.grid)

    def method(self, index: int) -> Method:
        """Return one of the methods."""
        chosen = self.methods[index]
        settings = {
            name: parse_setting(value) if value in FADING.values() else value
            for name, value in chosen["settings"].items()
        }
        return method_class(chosen["name"])(**settings)

    def plan(self, index: int) -> Plan:
        """Return its plan. No setting on the menu depends on the budget, which is endless."""
        return plan_run(self.env, self.method(index), steps=NEVER // 2)

    def can_follow(self, earlier: "Setup") -> bool:
        """Say whether what was learned under another setup can be kept."""
        return self._frame == earlier._frame

    def python(self, index: int, steps: int) -> str:
        """Return a program that learns the same values in as many steps."""
        method = self.method(index)
        source = f'td.gridworld(\n    """\n{self.map.rstrip()}\n"""' if self.map else None
        settings = ", ".join(
            f"{name}={'td.' * isinstance(value, Schedule)}{value!r}"
            for name, value in given_settings(method).items()
        )
        options = "".join(f",\n    {name}={value!r}" for name, value in self._changed.items())
        source = source or f'td.make(\n    "{self.task}"'
        return (
            f"import tdlab as td\n\nenv = {source}{options},\n)\n"
            f"method = td.{type(method).__name__}({settings})\n"
            f"run = td.train(env, method, steps={steps}, seed={self.seed})\nprint(run)\n"
        )

    def command(self, index: int, steps: int) -> str:
        """Return a command that does the same. A drawn map must be saved beside it."""
        method = self.method(index)
        words = ["tdlab", "train", MAP_FILE if self.map else self.task]
        for name, value in self._changed.items():
            words += ["-o", f"{name}={value}".replace(" ", "")]
        words += ["-m", name_of(type(method))]
        for name, value in given_settings(method).items():
            text = format_setting(value)
            words += [f"--{name}", text] if name in FLAGS else ["--set", f"{name}={text}"]
        return shlex.join([*words, "--steps", str(steps), "--seed", str(self.seed)])

    @property
    def _arguments(self) -> dict[str, Option]:
        is_pole = self.task == "CartPole-v1" and not self.map
        return self.options | (BUCKETS if is_pole else {})

    @property
    def _changed(self) -> dict[str, Option]:
        """The options, less those that every grid has by default."""
        usual = [(name, GRID[name]) for name in ("slip", "kings", "fall")]
        return dict(item for item in self._arguments.items() if item not in usual)

    @property
    def _frame(self) -> object:
        """All that cannot change in mid-run."""
        env, grid = self.env, self.env.grid
        methods = [
            [each["name"], *(_fixed_part(*setting) for setting in each["settings"].items())]
            for each in self.methods
        ]
        return self.task, self.seed, methods, env.gamma, env.n_actions, grid and grid.cells.shape


def _fixed_part(name: str, value: Option) -> Option:
    return None if SETTINGS[name].get("live") else value


def _check_map(text: str) -> None:
    if not isinstance(text, str):
        raise TypeError
    cells, _, rewards = read_map(text)
    if max(cells.shape) > MAX_SIDE:
        raise TdlabError(f"The lab takes maps of up to {MAX_SIDE} x {MAX_SIDE} cells.")
    for reward in rewards.values():
        number("A reward", reward, -MAX_REWARD, MAX_REWARD)


def _option(name: str, value: Option) -> Option:
    if name == "fall":
        return one_of(name, value, ("end", "restart"))
    if name == "kings":
        return value is True
    return number(name, value, *((-MAX_REWARD, MAX_REWARD) if name == "step_reward" else (0, 1)))


def _method(name: str, given: dict[str, Option]) -> dict[str, Option]:
    settings = {setting: given[setting] for setting in settings_of(one_of("method", name, METHODS))}
    for setting, value in settings.items():
        offered = SETTINGS[setting]
        if "choices" in offered:
            one_of(setting, value, offered["choices"])
        elif setting not in FADING or value != FADING[setting]:
            number(setting, value, offered["min"], offered["max"])
    return {"name": name, "settings": settings}
