"""Sending a trial to another process, where it must still be the same problem."""

import copy
import dataclasses
import pickle

import cloudpickle

from tdlab.envs.base import Environment
from tdlab.envs.identity import Identity, difference, identity_of
from tdlab.envs.live import Live
from tdlab.envs.observed import Observed
from tdlab.envs.reach import Reach
from tdlab.errors import TdlabError
from tdlab.studies.trials import Outcome, Trial
from tdlab.util.types import Array

# The environments of which this process has been seen to make true copies.
_verified: list[Identity] = []


class NotTheSameProblem(TdlabError):
    """A copy of a trial is not what the user gave."""


def identity_for_copies(env: Environment) -> Identity:
    """A copy is made at once, so it must match even in data that stepping might change."""
    identity, dynamics = identity_of(env), env.dynamics() if isinstance(env, Observed) else None
    if isinstance(dynamics, Live) and not dynamics.owns:
        identity |= {f"data:{k}": v for k, v in Reach(dynamics.open_env()).data.items()}
    return identity


class Parcel:
    """A trial, which travels as bytes. Those come from the user's program, never from a file."""

    def __init__(self, trial: Trial, identity: Identity) -> None:
        self.original: Trial | None = trial
        self.identity, self.rule_identity = identity, trial.rule_identity()
        try:
            self.packed = cloudpickle.dumps(trial)
        except (TypeError, pickle.PicklingError) as error:
            raise TdlabError(
                f"Each run needs its own copy of the environment, and this one cannot be copied "
                f"({error}). Pass a function that makes it."
            ) from None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"original": None}

    def run(self, seeds: Array) -> Outcome:
        trial = self._verified_copy()
        if not trial.plan.env.live:
            return trial.run(seeds)
        results, messages = trial.blank(len(seeds)), {}
        for i in range(len(seeds)):  # A wrapper may keep state, which must not pass between runs.
            row, message = self._copy().run(seeds[i : i + 1])
            for name, column in row.items():
                results[name][i] = column[0]
            if message:
                messages[i] = message[0]
        return results, messages

    def _copy(self) -> Trial:
        if self.original is None:
            return pickle.loads(self.packed)
        # Unpickling here would rebind the user's classes to copies of their globals.
        plan = self.original.plan
        env = copy.deepcopy(plan.env) if plan.env.live else plan.env
        return dataclasses.replace(self.original, plan=dataclasses.replace(plan, env=env))

    def _verified_copy(self) -> Trial:
        trial = self._copy()
        why = difference(self.rule_identity, trial.rule_identity())
        if not why and self.identity not in _verified:
            why = difference(self.identity, identity_for_copies(trial.plan.env))
        if why:
            raise NotTheSameProblem(
                f"Each run needs its own copy of the environment and the method, and in a copy "
                f"{why}. Pass a function that makes the environment whole, and change no module "
                "after importing it."
            )
        _verified[:] = [self.identity]
        return trial
