"""From a saved file back to a run."""

import contextlib
from typing import NoReturn

from tdlab.core.labels import Labels, plain
from tdlab.core.loop import Snapshot
from tdlab.core.policy import FunctionPolicy
from tdlab.core.state import State
from tdlab.core.stopping import MeanReturn, StopRule, Streak
from tdlab.envs.base import Environment
from tdlab.envs.horizon import with_horizon
from tdlab.envs.identity import Identity, difference, identity_of, unstepped_identity
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed
from tdlab.envs.sources import Source, from_spec, make
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Tables
from tdlab.evaluation.matching import as_seen_by, same_labels
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding
from tdlab.features.functions import NO_FUNCTION
from tdlab.features.spaces import JointActions
from tdlab.methods.base import Method, given_settings, name_of
from tdlab.methods.catalogue import MethodLike, method_class
from tdlab.methods.support.schedules import Budget
from tdlab.saving import version1
from tdlab.saving.schema import MethodSettings, SavedRun, Settings, read_settings
from tdlab.training.plan import Plan
from tdlab.training.run import Run

STOP_RULES = {rule.__name__: rule for rule in (Streak, MeanReturn)}


def read_run(
    saved: SavedRun, env: "Source | None", method: MethodLike | None, changed: bool
) -> Run:
    settings, snapshot = saved["settings"], Snapshot(**saved["snapshot"])
    encoder: Encoder | Labels
    if "encoding" in saved["states"]:
        encoder = Encoder(Encoding.from_json(saved["states"]["encoding"]))
        encoder.restore(snapshot.environment["encoder"])
        encoder = encoder.copy()
    else:
        encoder = Labels.from_json(saved["states"], "state")
    followed = settings["method_settings"].get("policy") if settings["predicts"] else None
    run = Run(
        encoder,
        read_actions(saved["actions"]),
        Tables(**saved["learned"]),
        None,
        FunctionPolicy(_lost) if isinstance(followed, dict) else followed,
        settings,
        saved["seed"],
        saved["seconds"],
        snapshot,
        None,
        saved["identity"],
        trusted=False,
        minimise=settings["minimise"],
        horizon=settings["horizon"],
    )
    if env is not None:
        _place(run, make(env), saved["identity"], changed)
    elif settings["spec"] is not None:
        with contextlib.suppress(TdlabError):  # If it is not as it was, the tables still load.
            built_in = from_spec(settings["spec"]).with_costs(run.minimise)
            _place(run, built_in, saved["identity"], changed)
    if (rule := read_method(settings, method)) is not None and run.env is not None:
        stop = read_stop_rule(settings)
        training = settings["random_starts"], settings["time_limit"], stop, settings["compiled"]
        manner = settings["copies"], settings["until_settled"]
        run.plan = Plan(run.env, rule, Budget(**settings["budget"]), *training, *manner)
        run.followed = run.plan.followed
    return run


def read_stop_rule(settings: Settings) -> StopRule | None:
    return STOP_RULES[words[0]](*words[1:]) if (words := settings["stop"]) else None


def _lost(observation: object) -> NoReturn:
    raise TdlabError(
        "The policy that this run followed is your own, and so is not in the file. Pass it "
        "again, as in td.load(path, method=td.TD0(policy=...))."
    )


def _place(run: Run, env: Environment, identity: Identity, changed: bool) -> None:
    """Give a run its environment, if that is the problem on which it learned."""
    if env.minimise != run.minimise:
        raise TdlabError(f"This run learned with minimise={run.minimise}, unlike {env!r}.")
    given, env = env, env.with_settings(run.gamma, run.settings["env_time_limit"])
    env = with_horizon(env, run.horizon, run.settings["final"])
    if isinstance(env, Observed) and isinstance(run.encoder, Encoder):
        if function := run.encoder.encoding.function:  # The file has all of it but the code.
            if env.encoding.function != function or _after(env) != _after(run.encoder):
                raise TdlabError(f"This run learned on {run.settings['states']}. {NO_FUNCTION}")
            run.encoder = env.new_encoder()
            run.encoder.restore(run.snapshot.environment["encoder"])
        env = as_seen_by(run, env)
    elif not (
        isinstance(env, MDP)
        and isinstance(run.encoder, Labels)
        and same_labels(env.states, run.encoder)
        and same_labels(env.actions, run.actions)
    ):
        raise TdlabError(
            f"This run learned on {run.settings['env']}, which differs from {env!r} in its "
            "states or actions, or their order. td.evaluate(env, run) matches them by label."
        )
    if changed:
        run.identity = None
    elif why := difference(identity, identity_of(given)) or (
        version1.differs(identity, env) and "its outcomes differ"
    ):
        raise TdlabError(
            f"This run learned on {run.settings['env']}, which differs from {env!r}: {why}. "
            "If the change is meant, pass changed=True, or --changed."
        )
    run.env, run.actions, run.trained_on = env, env.actions, unstepped_identity(env)
    if isinstance(env, MDP):
        run.encoder = env.states


def _after(source: Observed | Encoder) -> object:
    return source.encoding.after and plain(source.encoding.after.to_json())


def read_actions(saved: State) -> Labels:
    actions = Labels.from_json(saved, "action")
    return JointActions(actions.names, saved["sizes"]) if saved.get("sizes") else actions


def read_method(settings: MethodSettings, given: MethodLike | None) -> Method | None:
    if given is None and not settings["built_in"]:
        return None
    cls = (
        type(given) if isinstance(given, Method) else method_class(given or settings["method_name"])
    )
    if name_of(cls) != settings["method_name"]:
        raise TdlabError(f"This run learned with {settings['method']}, not {cls.__name__}.")
    own = given_settings(given) if isinstance(given, Method) else {}
    known = own | read_settings(settings["method_settings"])
    if settings["predicts"] and "policy" in settings["method_settings"].keys() - known:
        return None
    method = cls(**known)
    if Method.replace(method, **own) != method:
        raise TdlabError(
            f"This run learned with {settings['method']}, and goes on with those settings, not "
            f"{given!r}. To change them, start a new run with initial=run.q."
        )
    return method
