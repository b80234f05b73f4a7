"""The entries of a study that learn nothing: fixed policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from tdlab.core.driver import Driver
from tdlab.core.policy import PolicyLike
from tdlab.core.random import PLAYED_WORLD, Random
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.evaluation.evaluate import exactly, notes_on, warm_up_for
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.matching import playable
from tdlab.evaluation.playing import ENDED, playing_loop, rolled_out
from tdlab.methods.base import Method
from tdlab.saving.schema import Settings
from tdlab.studies.arms import Arm, known_of
from tdlab.studies.trials import FAILED, FINISHED, blank_results
from tdlab.util.types import Array, Option


def is_policy(entry: object) -> bool:
    """Tell a fixed policy from a method, its class or its name."""
    if isinstance(entry, str):
        return entry == "random"
    is_table = isinstance(entry, (Mapping, list, np.ndarray)) or hasattr(entry, "columns")
    acts = callable(getattr(entry, "act", entry))
    return not isinstance(entry, (Method, type)) and (is_table or acts)


@dataclass
class FixedEntry:
    """A policy, with its exact value or else, for an average, the warm-up that it needs."""

    env: Environment
    policy: PolicyLike
    horizon: int | None
    average: bool
    seed: int
    final: Array | None = None
    warm_up: int = 0
    notes: tuple[str, ...] = ()
    failure: str | None = None

    def __post_init__(self) -> None:
        self.env, self.played = playable(self.policy, self.env, self.horizon)
        self.exact = exactly(self.env, self.played, self.horizon, self.average, self.final)
        if self.average and self.exact is None:
            try:
                self.warm_up, self.notes = warm_up_for(self.env, self.played, self.seed)
            except NoFiniteAnswerError as error:  # The others can still be compared.
                self.failure = str(error)

    def arm(self, seeds: Array, points: int, roll_outs: int, warm_up: int, compiled: bool) -> Arm:
        """Each run plays the episodes on which the methods' runs of that seed are graded."""
        results, messages = blank_results(len(seeds), points), {}
        known: dict[str, Option] = {"fixed": True}
        results["status"][:] = FAILED if self.failure else FINISHED
        if self.failure:
            messages = dict.fromkeys(range(len(seeds)), self.failure)
        elif self.exact is not None:
            assert isinstance(self.env, MDP)
            known["exact"] = True
            if self.horizon is None:
                known |= known_of(ExactEvaluator(self.env, self.env.gamma, self.average))
            results["value"][:], results["ends"][:] = self.exact.value, self.exact.ends or 0.0
        else:
            known |= {"roll_outs": roll_outs, "warm_up": warm_up}
            known["notes"] = self._play(seeds, roll_outs, warm_up, compiled, results)
        name = "a fixed policy"
        settings = {"env": self.env.name, "gamma": self.env.gamma, "average": self.average}
        settings |= {"method": name, "method_name": name, "method_settings": {}, "predicts": False}
        settings |= {"budget": {"episodes": None, "steps": None}, "timed": self.env.timed}
        settings |= {"minimise": self.env.minimise, "horizon": self.horizon}
        return Arm(cast(Settings, settings), known, results, messages)

    def _play(
        self, seeds: Array, each: int, warm_up: int, compiled: bool, results: dict[str, Array]
    ) -> list[str]:
        options: dict[str, Option] = {"horizon": self.horizon, "warm_up": warm_up}
        loop = playing_loop(
            self.env, self.played, len(seeds) * each, 0, **options, compiled=compiled
        )
        with Driver(loop, compiled) as driver:
            for seed in seeds.tolist():
                loop.actor.episode_streams = Random(seed, PLAYED_WORLD)
                driver.aim(loop.episodes + each, None)
                driver.finish()
        played = rolled_out(self.env, driver, self.horizon)
        notes = [*self.notes, *notes_on(played, self.env, self.horizon)]
        if played.given_up and played.gamma == 1:
            raise TdlabError(f"At gamma 1 a policy's value is unknown. {notes[-1]}")
        for name, figures in (("value", played.values), ("score", played.scores)):
            results[name][:] = figures.reshape(-1, each).mean(axis=1)
        results["ends"][:] = loop.actor.sums[:, ENDED].reshape(-1, each).mean(axis=1)
        return notes
