"""The migration from format 1, which held the attribute paths of tdlab 0.1.0.

Nothing else knows those names.
"""

import hashlib
from collections.abc import Mapping

import numpy as np

from tdlab.core.labels import plain
from tdlab.core.state import State
from tdlab.envs.base import Environment
from tdlab.envs.identity import Identity
from tdlab.envs.observed import Observed
from tdlab.methods.support.notation import parse_setting
from tdlab.saving.schema import saved_setting
from tdlab.util.types import Array

IDENTITY = "version 1"
COUNTERS = "steps episodes cut_offs step_goal episode_goal state episode_start episode_return"
RESULTS = "status steps episodes cut_offs stopped_early mean_return value ends score error returns"
# Attributes of the agent that today's learner works out from its settings.
DERIVED = ("committed", "replacing", "moves_others", "weighed")


def migrated(header: State, arrays: Mapping[str, Array]) -> State:
    """Return what `read_archive` returns for a file of today."""
    common = {name: header[name] for name in ("kind", "unfinished", "seed", "seconds")}
    return common | (_study if header["kind"] == "study" else _run)(header, arrays)


def differs(identity: Identity, env: Environment) -> bool:
    """Compare what version 1 knew: a model's outcomes, or else the spaces."""
    if IDENTITY not in identity:
        return False
    digest = hashlib.sha256()
    if isinstance(env, Observed):
        components = env.encoding.components
        spaces = [(c.kind, [*map(float, c.low), *map(float, c.high)]) for c in components]
        digest.update(repr((spaces, list(map(plain, env.actions.names)))).encode())
    else:
        for name in ("offsets", "next_state", "terminated", "mask", "probability", "reward"):
            array = getattr(env.model, name)
            digest.update(array.astype(np.float32) if array.dtype.kind == "f" else array)
    return digest.hexdigest()[:24] != identity[IDENTITY]


def _under(prefix: str, members: Mapping[str, State]) -> dict[str, State]:
    return {k.removeprefix(prefix): value for k, value in members.items() if k.startswith(prefix)}


def _settings(old: State, tables: Mapping[str, Array]) -> State:
    new = {name: value for name, value in old.items() if name not in ("recipe", "identity")}
    simple = {name: _setting(text) for name, text in old["method_settings"].items()}
    if old["built_in"] and simple.get("trace") == "replacing":
        simple["trace"] = None  # It was the default, and that is now chosen by the features.
    new |= {"budget": old["budget"] | {"seconds": None}, "copies": None, "until_settled": False}
    new |= {"timed": False, "minimise": False, "horizon": None, "final": None}
    return new | {"spec": old["recipe"], "method_settings": simple | dict(tables)}


def _setting(text: str) -> State:
    if text.startswith("<"):
        return {"code": "object"}
    try:
        return saved_setting(parse_setting(text))
    except ValueError:
        return text


def _study(header: State, arrays: Mapping[str, Array]) -> State:
    arms = []
    for i, arm in enumerate(header["arms"]):
        results = _under(f"{i}/", arrays)
        followed = ["errors"] if arm["settings"]["predicts"] and arm["known"] else []
        results = {name: results[name] for name in (*RESULTS.split(), "lengths", *followed)}
        arms.append(arm | {"settings": _settings(arm["settings"], {}), "results": results})
    later: State = {"identity": None, "swept": []}
    return {"seeds": arrays["seeds"], "marks": arrays["marks"], "arms": arms} | later


def _run(header: State, arrays: Mapping[str, Array]) -> State:
    old, states = header["numbers"] | _under("state/", arrays), header["states"]
    settings = _settings(header["settings"], tables := _under("settings/", arrays))
    if len(tables) < settings["method"].count("=<table>"):
        raise KeyError("a table of settings")
    points = old["curve.bin"] + (old["episodes"] > 0)
    watch = {"total": old["watch.total"], "count": old["watch.count"]}
    snapshot = {name: old[name] for name in COUNTERS.split()} | {
        "stop": int(old["satisfied"]),
        "curve": old["curve.sums"][:points],
        "episodes_per_point": old["curve.width"],
        "early_stopping": watch | {"recent_returns": old["watch.recent"]},
        "environment": _environment(_under("world.", old), states.get("numbered")),
        "learner": _learner(_under("agent.", old), settings["gamma"]),
    }
    learned = _under("learned/", arrays)
    if "coding" in states:
        encoding = dict(states["coding"])
        tiling, basis = {"kind": "tiling", "tilings": encoding.pop("tilings")}, None
        if encoding["kind"] == "tiles":
            encoding["kind"], basis = "features", tiling
        states = {"encoding": {"components": encoding.pop("pieces"), "basis": basis} | encoding}
        if basis and not old["world.mask"].all():
            learned["mask"] = old["world.mask"][:0]
    return {
        "settings": settings,
        "identity": {IDENTITY: header["settings"]["identity"]},
        "states": states,
        "actions": header["actions"],
        "learned": learned,
        "snapshot": snapshot,
    }


def _environment(old: State, labels: State) -> State:
    if "mask" not in old:
        hidden = {"hidden_state": old["true_state"]} if "true_state" in old else {}
        return {"random": old["rng.counter"]} | hidden
    coder = _under("senses.coder.", old)
    states = {"clipped": coder["clipped"]}
    if "keys" in coder:
        states |= {"cells": coder["keys"], "count": coder["count"]}
    if "active" in coder:
        ones, latest = np.ones((1, coder["active"].shape[1])), np.array([coder["latest"]])
        states |= {"indices": coder["active"], "values": ones, "latest": latest}
        states["scale"] = ones.sum(axis=1)
    angles = _under("dynamics.", old)
    return {
        "random": old["rng.counter"],
        "dynamics": {k: v for k, v in angles.items() if k in ("angle", "shoulder", "elbow")},
        "encoder": {"observation": old["senses.observation"], "states": states, "labels": labels},
        "mask": old["mask"],
    }


def _learner(old: State, gamma: float) -> State:
    stores, memory = {}, {}
    for name in dict.fromkeys(path.partition(".")[0] for path in old):
        part = _under(f"{name}.", old)
        if not part and name not in DERIVED:
            memory[name] = old[name]
        elif "weights" in part:
            stores[name] = part["weights"][:, : old["offers.n_actions"]]
        elif "store.weights" in part:
            stores[name] = part["store.weights"][:, 0]
        elif "counts" in part and name != "visits":
            memory[name] = part["counts"]
        elif "cells" in part:
            size = part["size"]
            memory[name] = {"weights": part["cells"][:size], "sizes": part["levels"][:size]}
        elif "oldest" in part:
            places = (part["oldest"] + np.arange(part["size"])) % len(part["rewards"])
            steps = {column: part[column][places] for column in ("states", "actions", "rewards")}
            memory[name] = steps | {"discounts": np.full(len(places), gamma)}
        elif "heap" in part:
            heap = part["heap"][1 : part["size"] + 1]
            memory[name] = {"heap": heap, "priorities": part["priority"]}
        elif "outcomes" in part:
            memory[name], predecessors = _model(part, gamma)
            memory |= {"predecessors": predecessors} if "queue.heap" in old else {}
    new = {"random": old["rng.counter"], "next_action": old["committed"], "unsaved": []}
    new["intent"] = 0
    return new | {"visits": old["visits.counts"], "stores": stores, "memory": memory}


def _model(old: State, gamma: float) -> tuple[State, State]:
    """Outcomes were numbered from 1 as they were met, and lay on linked lists."""
    n_states, n_actions = old["first"].shape
    outcomes = old["outcomes"][1 : old["n_outcomes"] + 1]
    s, a, s2, terminated, count, _, earlier_into = outcomes.T
    pair = s * n_actions + a
    order = np.argsort(pair, kind="stable")
    sizes = np.bincount(pair, minlength=n_states * n_actions)
    model = {
        "sizes": sizes,
        "tried": pair[old["tried"][: old["n_tried"]] - 1],
        "next_state": s2[order].astype(np.int32),
        "count": count[order] * 1.0,
        "reward": old["rewards"][1:][order],
        "spread": np.zeros(len(order)),
        "discount": gamma * (1 - terminated[order]),
    }
    nth = np.argsort(order) - (sizes.cumsum() - sizes)[pair]
    links = np.pad(np.column_stack([s, a, nth, earlier_into]), ((1, 1), (0, 0)))
    return model, {"links": links, "latest": old["into"], "count": len(pair)}
