"""What a saved file holds, by the names that it has there. Changing one needs a new version.

`core.loop.Snapshot`, `evaluation.learned.Tables` and each part's `saved` complete the schema.
"""

import ast
from typing import TypedDict

import numpy as np

from tdlab.core.state import State
from tdlab.envs.identity import Identity
from tdlab.jit import fingerprint
from tdlab.methods.base import Method, name_of
from tdlab.methods.support.notation import format_setting, parse_setting
from tdlab.methods.support.schedules import Schedule
from tdlab.util.types import Array, Option


class MethodSettings(TypedDict):
    method: str
    method_name: str
    built_in: bool
    method_settings: dict[str, State]
    predicts: bool


class Settings(MethodSettings):
    """How a run, or one method's runs in a study, were asked for, with the defaults filled in."""

    env: str
    # The arguments with which `make` builds it again, unless it is the user's own.
    spec: dict[str, Option] | None
    states: str
    live: bool
    env_time_limit: int | None
    average: bool
    gamma: float
    # If so, the file's tables, curves and stopping rule hold minus the costs.
    minimise: bool
    horizon: int | None
    # The rewards for each state after the last step.
    final: Array | None
    budget: dict[str, Option]
    random_starts: bool
    time_limit: int
    stop: list[Option] | None
    compiled: bool
    copies: int | None
    until_settled: bool
    timed: bool


class SavedRun(TypedDict):
    settings: Settings
    seed: int
    seconds: float
    identity: Identity
    # Labels, or else the encoding of observations.
    states: State
    actions: State
    learned: dict[str, Array | None]
    snapshot: dict[str, State]


class SavedAgent(TypedDict):
    settings: MethodSettings
    seed: int
    gamma: float
    minimise: bool
    timed: bool
    budget: dict[str, Option]
    encoding: State
    actions: State
    snapshot: dict[str, State]


class SavedArm(TypedDict):
    label: str
    settings: Settings
    known: dict[str, Option]
    results: dict[str, Array]
    messages: dict[str, str]


class SavedStudy(TypedDict):
    seed: int
    seeds: Array
    marks: Array
    seconds: float
    identity: Identity | None
    arms: list[SavedArm]
    swept: list[str]


def method_settings(method: Method) -> MethodSettings:
    return MethodSettings(
        method=repr(method),
        method_name=name_of(type(method)),
        built_in=fingerprint.is_ours(type(method)),
        method_settings={name: saved_setting(value) for name, value in vars(method).items()},
        predicts=method._predicts,
    )


def saved_setting(value: Option) -> State:
    """Return a setting as data. One that is code, such as a function, is only marked."""
    if isinstance(value, Schedule):
        return {"schedule": format_setting(value)}
    is_array = isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject
    if is_array or value is None or type(value) in (bool, int, float, str):
        return value
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return {"code": type(value).__name__}
    return {"literal": repr(value)}


def read_settings(saved: dict[str, State]) -> dict[str, Option]:
    """Return all the settings but those that are code."""
    readers = {"schedule": parse_setting, "literal": ast.literal_eval}
    plain = {name: value for name, value in saved.items() if not isinstance(value, dict)}
    return plain | {
        name: readers[form](text)
        for name in saved.keys() - plain
        for form, text in saved[name].items()
        if form in readers
    }
