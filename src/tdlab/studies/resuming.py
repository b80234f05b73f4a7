"""Whether a saved study is the one that is being asked for."""

import json
from collections.abc import Sequence

import numpy as np

from tdlab.core.policy import FunctionPolicy
from tdlab.envs.base import Environment
from tdlab.envs.identity import Identity, difference, identity_of
from tdlab.envs.observed import Observed
from tdlab.envs.reach import Reach
from tdlab.jit.fingerprint import digest
from tdlab.saving.archive import read_archive
from tdlab.saving.checkpoints import Checkpoints
from tdlab.studies.arms import Arm
from tdlab.studies.study import Study
from tdlab.studies.trials import FINISHED, Trial
from tdlab.training.parcels import rule_identity


def earlier_study(checkpoints: Checkpoints) -> Study | None:
    """Return the unfinished study that was saved, or else the finished one."""
    if checkpoints.holds_other_unfinished_work:
        return Study.from_saved(read_archive(checkpoints.draft))
    if checkpoints.holds_finished_work:
        return Study.from_saved(read_archive(checkpoints.path))
    return None


def other_problem(earlier: Study, env: Environment) -> str | None:
    if earlier.identity is None:
        return (
            None if earlier.settings["env"] == env.name else f"it is of {earlier.settings['env']}"
        )
    return difference(earlier.identity, identity_of(env))


def study_identity(env: Environment, trials: Sequence[Trial]) -> Identity:
    identity = identity_of(env)
    if not trials:
        return identity
    for i, trial in enumerate(trials):
        identity |= rule_identity(trial.plan)
        if isinstance(trial.plan.followed, FunctionPolicy):
            reach = Reach(trial.plan.followed.choose)
            identity[f"data:the policy of method {i + 1}"] = digest(reach.code, reach.data)
    tables = [vars(trial.plan.method).values() for trial in trials]
    contents = [x.tobytes() for each in tables for x in each if isinstance(x, np.ndarray)]
    if (final := trials[0].plan.env.final) is not None:
        identity["data:the end values"] = digest(final.tobytes())
    if trials[0].warm_up:
        identity["data:the warm-up"] = digest(trials[0].warm_up)
    encoding = env.encoding if isinstance(env, Observed) else None
    return identity | {"data:a setting": digest(contents, trials[0].roll_outs, encoding)}


def why_not_the_same(earlier: Study, study: Study, trials: Sequence[Trial]) -> str | None:
    """Saved work is taken up only by the very same study, users' code included."""

    def essentials(arm: Arm) -> object:
        # A method's text may hold an address in memory. An older file lacks the newer settings.
        chosen = {k: v for k, v in arm.settings["method_settings"].items() if v is not None}
        return arm.settings | {"method": "", "method_settings": chosen}

    def outline(of: Study) -> object:
        settings = list(map(essentials, of.arms.values()))
        text = json.dumps(settings, sort_keys=True, default=lambda table: "")
        return of.seed, len(of.seeds), of.marks.tolist(), list(of.arms), text

    if outline(earlier) != outline(study):
        return "its methods, budget or seed differ"
    if earlier.identity is not None and study.identity is not None:
        return difference(earlier.identity, study.identity)
    # The file does not say what its problem was, so one of each method's runs is done again.
    for arm, trial in zip(earlier.arms.values(), trials, strict=True):
        for i in np.flatnonzero(arm.results["status"] == FINISHED)[:1]:
            again, _ = trial.run(earlier.seeds[i : i + 1])
            if not np.allclose(again["returns"], arm.results["returns"][i], equal_nan=True):
                return "the same seed gives another run"
    return None
