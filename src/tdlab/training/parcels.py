"""Sending work to another process, where it must still be the same problem."""

import copy
import dataclasses
import pickle
from typing import Generic, Protocol, TypeVar

import cloudpickle

from tdlab.envs.base import Environment
from tdlab.envs.identity import PYTHON, Identity, difference, identity_of
from tdlab.envs.live import Live
from tdlab.envs.observed import Observed
from tdlab.envs.reach import Reach
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.training.plan import Plan

# The environments of which this process has been seen to make true copies.
_verified: list[Identity] = []


class Planned(Protocol):
    """A dataclass with a plan."""

    @property
    def plan(self) -> Plan: ...


Work = TypeVar("Work", bound=Planned)


class NotTheSameProblem(TdlabError):
    """A copy of a plan is not what the user gave."""


def identity_for_copies(env: Environment) -> Identity:
    """A copy is made at once, so it must match even in data that stepping might change."""
    identity, dynamics = identity_of(env), env.dynamics() if isinstance(env, Observed) else None
    if isinstance(dynamics, Live) and not dynamics.owns:
        identity |= {f"data:{k}": v for k, v in Reach(dynamics.open_env()).data.items()}
    return identity


def rule_identity(plan: Plan) -> Identity:
    if fingerprint.is_ours(cls := type(plan.method)):
        return {}
    return {f"code:{cls.__name__}@{PYTHON}": fingerprint.digest(fingerprint.of_class(cls))}


class Parcel(Generic[Work]):
    """Work, which travels as bytes. Those come from the user's program, never from a file."""

    def __init__(self, work: Work, identity: Identity) -> None:
        self.original: Work | None = work
        self.identity, self.rule_identity = identity, rule_identity(work.plan)
        # Threads share this, and so can be told to stop.
        self.is_wanted = True
        try:
            self.packed = cloudpickle.dumps(work)
        except (TypeError, pickle.PicklingError) as error:
            raise TdlabError(
                f"Workers need their own copies of the environment, and this one cannot be copied "
                f"({error}). Pass a function that makes it."
            ) from None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"original": None}

    def copy(self) -> Work:
        if self.original is None:
            return pickle.loads(self.packed)
        # Unpickling here would rebind the user's classes to copies of their globals.
        plan = self.original.plan
        env = copy.deepcopy(plan.env) if plan.env.live else plan.env
        return dataclasses.replace(self.original, plan=dataclasses.replace(plan, env=env))  # type: ignore[type-var]

    def verified_copy(self) -> Work:
        work = self.copy()
        why = difference(self.rule_identity, rule_identity(work.plan))
        if not why and self.identity not in _verified:
            why = difference(self.identity, identity_for_copies(work.plan.env))
        if why:
            raise NotTheSameProblem(
                f"Workers need their own copies of the environment and the method, and in a copy "
                f"{why}. Pass a function that makes the environment whole, and change no module "
                "after importing it."
            )
        _verified[:] = [self.identity]
        return work
