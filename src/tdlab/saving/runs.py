"""A run as a header and arrays, and back. The manual describes the format."""

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.core.stopping import MeanReturn, Streak
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed
from tdlab.envs.sources import from_spec, make
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding
from tdlab.jit import fingerprint
from tdlab.jit.parts import restore
from tdlab.methods.base import Method
from tdlab.methods.catalogue import as_method, method_class
from tdlab.methods.support.notation import format_setting, parse_setting
from tdlab.methods.support.schedules import Budget
from tdlab.saving.archive import write_archive
from tdlab.training.plan import Plan
from tdlab.util.types import Array, FilePath

STOP_RULES = {rule.__name__: rule for rule in (Streak, MeanReturn)}


@dataclass(frozen=True)
class Saved:
    """What a file says about a run, which holds even without its environment or method."""

    settings: dict[str, Any]
    learned: Learned
    tables: dict[str, Array]
    env: Environment | None

    @property
    def followed(self) -> Array | None:
        return self.tables.get("policy")


def describe(plan: Plan) -> dict[str, Any]:
    method, stop = plan.method, plan.stop
    simple = {k: v for k, v in vars(method).items() if not isinstance(v, np.ndarray)}
    return {
        "env": plan.env.name,
        "recipe": plan.env.spec,
        "states": plan.env.describe_states(),
        "live": plan.env.live,
        "env_time_limit": plan.env.time_limit,
        "method": repr(method),
        "method_name": method.name(),
        "built_in": fingerprint.is_ours(type(method)),
        "method_settings": {name: format_setting(value) for name, value in simple.items()},
        "predicts": method.predicts,
        "average": method.average_reward,
        "gamma": plan.env.gamma,
        "budget": dataclasses.asdict(plan.budget),
        "random_starts": plan.random_starts,
        "time_limit": plan.time_limit,
        "stop": stop and [type(stop).__name__, stop.episodes, stop.at_least],
        "compiled": plan.compiled,
    }


def identity(env: Environment) -> str:
    """Return a hash that differs between environments whose states or rewards differ."""
    if not isinstance(env, MDP):
        assert isinstance(env, Observed)
        spaces = [
            (p.kind, [*map(float, p.low), *map(float, p.high)]) for p in env.encoding.components
        ]
        return fingerprint.digest(spaces, list(map(plain, env.actions.names)))

    def of_model() -> str:
        digest = hashlib.sha256()
        for name in ("offsets", "next_state", "terminated", "mask", "probability", "reward"):
            array = getattr(env.model, name)  # Rounding may differ between platforms.
            digest.update(array.astype(np.float32) if array.dtype.kind == "f" else array)
        return digest.hexdigest()[:24]

    return env.model.remembered("identity", of_model)


def save_run(run: Any, path: FilePath) -> None:
    encoder = run.encoder
    if isinstance(encoder, Encoder):
        states = {"encoding": dataclasses.asdict(encoder.encoding), "numbered": list(encoder.names)}
    else:
        states = encoder.to_json()
    settings = run.settings
    tables = run.saved.tables if run.saved else vars(run.method)
    header = {
        "settings": settings if run.saved else settings | {"identity": identity(run.env)},
        "seed": run.seed,
        "seconds": run.seconds,
        "unfinished": run.interrupted,
        "states": states,
        "actions": run.actions.to_json(),
        "numbers": {path: v for path, v in run.state.items() if not isinstance(v, np.ndarray)},
    }
    groups = {"learned": vars(run.learned), "state": run.state, "settings": tables}
    arrays = {
        f"{group}/{name}": value
        for group, members in groups.items()
        for name, value in members.items()
        if isinstance(value, np.ndarray)
    }
    write_archive(path, "run", header, arrays)


def read_run(
    header: dict[str, Any], arrays: dict[str, Array], env: Any, method: Any
) -> dict[str, Any]:
    """Return the fields of a `Run`."""

    def group(name: str) -> dict[str, Array]:
        members = (path.split("/", 1) for path in arrays)
        return {member: arrays[f"{name}/{member}"] for of, member in members if of == name}

    settings, states = header["settings"], header["states"]
    state = header["numbers"] | group("state")
    if "encoding" in states:
        encoder: Any = Encoder(Encoding.from_json(states["encoding"]))
        inside = "world.encoder."
        restore(encoder, {path.removeprefix(inside): value for path, value in state.items()})
        encoder.names.update({plain(name): i for i, name in enumerate(states["numbered"])})
    else:
        encoder = Labels.from_json(states, "state")
    env = _environment(settings, env, encoder)
    saved = Saved(settings, Learned(**group("learned")), group("settings"), env)
    method = _method(saved, method)
    plan = None
    if env is not None and method is not None:
        stop = settings["stop"] and STOP_RULES[settings["stop"][0]](*settings["stop"][1:])
        training = (settings["random_starts"], settings["time_limit"], stop, settings["compiled"])
        plan = Plan(env, method, Budget(**settings["budget"]), *training)
    return {
        "seed": header["seed"],
        "seconds": header["seconds"],
        "encoder": env.states if isinstance(env, MDP) else encoder,
        "actions": env.actions if env else Labels.from_json(header["actions"], "action"),
        "state": state,
        "plan": plan,
        "saved": saved,
    }


def _environment(
    settings: dict[str, Any], source: Any, encoder: Encoder | Labels
) -> Environment | None:
    if source is None and settings["recipe"] is None:
        return None
    if source is None:
        try:
            source = from_spec(settings["recipe"])
        except TdlabError:  # It cannot be made here any more, but the tables still load.
            return None
        if identity(source) != settings["identity"]:
            return None
    env = make(source, gamma=settings["gamma"]).with_settings(time_limit=settings["env_time_limit"])
    same_labels = not isinstance(env, MDP) or (
        isinstance(encoder, Labels) and list(map(plain, env.states.names)) == list(encoder.names)
    )
    if identity(env) != settings["identity"] or not same_labels:
        raise TdlabError(f"This run learned on {settings['env']}, which differs from {env!r}.")
    if isinstance(env, Observed) and isinstance(encoder, Encoder):
        env.use(encoder.encoding)
    return env


def _method(saved: Saved, given: Any) -> Method | None:
    settings = saved.settings
    if given is None and not settings["built_in"]:
        return None
    cls = method_class(settings["method_name"]) if given is None else type(as_method(given))
    if cls.name() != settings["method_name"]:
        raise TdlabError(f"This run learned with {settings['method']}, not {cls.__name__}.")
    values = {name: parse_setting(text) for name, text in settings["method_settings"].items()}
    method = cls(**values | saved.tables)
    if isinstance(given, Method) and method.replace(**given.settings()) != method:
        raise TdlabError(
            f"This run learned with {settings['method']}, and goes on with those settings, not "
            f"{given!r}. To change them, start a new run with initial=run.q."
        )
    return method
