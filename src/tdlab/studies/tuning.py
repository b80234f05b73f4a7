"""`tune`: search a method's settings, dropping the weak ones early."""

import contextlib
import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.random import checked_seed, seeds_for_runs
from tdlab.core.stopping import Streak
from tdlab.envs.base import Environment
from tdlab.envs.sources import Source, make
from tdlab.jit import fingerprint
from tdlab.methods.base import Method, given_settings, name_of
from tdlab.methods.catalogue import MethodLike, as_method
from tdlab.methods.support.notation import FLAGS, format_setting
from tdlab.studies import search
from tdlab.studies.arms import Arm
from tdlab.studies.comparison import compare
from tdlab.studies.study import Study
from tdlab.studies.trials import PENDING
from tdlab.training.reading import read_stop_rule
from tdlab.util.checks import one_of, whole
from tdlab.util.display import TableDisplay
from tdlab.util.types import Array, FilePath, Option

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FIRST_RUNS, KEPT_ONE_IN = 4, 3
# A round shares this many runs among its candidates, unless the user asks for few of both.
ROUND_RUNS = 216


@dataclass(eq=False, repr=False)
class Tuning(TableDisplay):
    """`study` measures the search's `winner` beside the untuned method, on seeds of its own.

    `best` is the one of those two that did better there, ready for `td.train`. After Ctrl-C in
    the search, both are the leader so far, and `study` is the last round.
    """

    best: Method
    winner: Method
    study: Study
    seed: int
    space: Mapping[str, Option]
    # For each candidate, its loss in each run of the search. Lower is better.
    losses: dict[Method, Array]
    objective: str
    loss_name: str
    # How a command line names the environment and the method.
    source: list[str]
    method_name: str
    interrupted: bool = False

    @property
    def command(self) -> str:
        """A command line that trains with the best settings."""
        settings = self.study.settings
        words = ["tdlab", "train", *self.source, "--method", self.method_name]
        for name, value in given_settings(self.best).items():
            text = format_setting(value)
            if not isinstance(value, np.ndarray):
                words += [f"--{name}", text] if name in FLAGS else ["--set", f"{name}={text}"]
        words += [f"--{name}" for name in ("minimise", "average") if dict(settings)[name]]
        training: dict[str, object] = settings["budget"] | {
            "gamma": None if settings["average"] else settings["gamma"],
            "horizon": settings["horizon"],
            "time-limit": settings["time_limit"],
        }
        training["starts"] = "random" if settings["random_starts"] else None
        if stop := read_stop_rule(settings):
            bound = turned(stop.at_least, settings["minimise"])
            kind = "streak" if isinstance(stop, Streak) else "mean"
            training[f"stop-{kind}"] = f"{stop.episodes}:{bound}"
        words += [word for k, v in training.items() if v is not None for word in (f"--{k}", str(v))]
        return shlex.join(words)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each candidate, with those that lasted longest first."""
        import pandas as pd

        rows = [
            {name: getattr(method, name) for name in self.space}
            | {"runs": len(losses), "loss": losses.mean()}
            for method, losses in self.losses.items()
        ]
        frame = pd.DataFrame(rows).assign(best=[method == self.winner for method in self.losses])
        order = ["best", "runs", "loss"]
        return frame.sort_values(order, ascending=[False, False, True], ignore_index=True)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the loss against each setting."""
        from tdlab.views.study_plots import plot_sensitivity

        return plot_sensitivity(self, path)

    def to_dict(self) -> dict[str, object]:
        """Return the study's figures, with what to use."""
        found = {
            "best": repr(self.best),
            "settings": given_settings(self.best),
            "command": self.command,
        }
        searched = {"winner": repr(self.winner), "seed": self.seed, "interrupted": self.interrupted}
        return self.study.to_dict() | found | searched

    def __repr__(self) -> str:
        from tdlab.views.study_text import tuning_text

        return tuning_text(self)


def tune(
    env: Source,
    method: MethodLike,
    *,
    space: Mapping[str, Option] | None = None,
    candidates: int = 54,
    runs: int = 100,
    objective: str = "policy",
    gamma: float | None = None,
    seed: int | None = None,
    **options: Option,
) -> Tuning:
    """Search by successive halving: each round keeps a third, and gives those more seeds.

    `method` is a class, or an instance whose settings stay fixed. `space` maps settings to a list
    of choices or a range (low, high). The `objective` is the final greedy "policy" (for prediction,
    its error), or the "return" earned while learning. The winner is measured again on `runs` fresh
    seeds, beside the untuned method, which is kept if it does better. Ctrl-C returns what has been
    measured. `options` are those of `compare`.
    """
    env, base, seed = make(env, gamma=gamma), as_method(method), checked_seed(seed)
    one_of("objective", objective, ("policy", "return"))
    whole("runs", runs)
    space = search.usual_space(base) if space is None else space
    field = search.candidates(base, space, whole("candidates", candidates, 1, 100_000), seed)
    *round_seeds, final_seed = seeds_for_runs(seed, 64).tolist()
    round_runs = min(ROUND_RUNS, max(FIRST_RUNS * candidates, 2 * runs))
    searching: dict[str, Option] = options | {"points": 1, "save": None}
    losses: dict[Method, Array] = {}
    studies: list[Study] = []
    did_worse, interrupted = False, True
    with contextlib.suppress(KeyboardInterrupt):
        for number, round_seed in enumerate(round_seeds):
            # The last few candidates are the closest, and take the most runs to tell apart.
            is_last = len(field) <= KEPT_ONE_IN
            share = (2 * round_runs if is_last else round_runs) // len(field)
            count = max(FIRST_RUNS * KEPT_ONE_IN**number, share if len(field) > 1 else 0)
            study = compare(env, dict(enumerate(field)), runs=count, seed=round_seed, **searching)
            studies.append(study)
            field = _ranked(field, study, objective, losses)
            if study.interrupted:
                raise KeyboardInterrupt
            field = field[: math.ceil(len(field) / KEPT_ONE_IN)]
            if is_last:
                break
        pair = {"tuned": field[0], "untuned": base}
        studies.append(compare(env, pair, runs=runs, seed=final_seed, **options))
        did_worse, interrupted = _did_worse(studies[-1], objective), studies[-1].interrupted
    if not losses:
        raise KeyboardInterrupt
    method_name = (
        name_of(type(base)) if fingerprint.is_ours(type(base)) else f"FILE.py:{type(base).__name__}"
    )
    return Tuning(
        best=base if did_worse else field[0],
        winner=field[0],
        study=studies[-1],
        seed=seed,
        space=space,
        losses=losses,
        objective=objective,
        loss_name=_loss(studies[0].arms["0"], objective)[0],
        source=_source(env),
        method_name=method_name,
        interrupted=interrupted,
    )


def _ranked(
    field: list[Method], study: Study, objective: str, losses: dict[Method, Array]
) -> list[Method]:
    """Add a round's runs to `losses`, and return the candidates that have any, the best first."""
    ranks = {}
    for candidate, arm in zip(field, study.arms.values(), strict=True):
        done = arm.results["status"] != PENDING
        if done.any():
            new = _loss(arm, objective)[1][done]
            losses[candidate] = np.append(losses.get(candidate, []), new)
        if candidate in losses:
            earned = arm.merit("mean_return")[done].mean() if done.any() else -math.inf
            ranks[candidate] = (*_rank(losses[candidate]), -earned)
    return sorted(ranks, key=ranks.__getitem__)


def _rank(losses: Array) -> tuple[float, float]:
    """The fewer runs are lost outright the better, and then the lower the others' mean loss."""
    finite = np.isfinite(losses)
    return float(1 - finite.mean()), float(losses[finite].mean()) if finite.any() else math.inf


def _did_worse(final: Study, objective: str) -> bool:
    """Say whether the tuned method has the greater loss, or lost a verdict on the objective.

    Where the losses tie, any verdict counts.
    """
    arms = final.arms.values()
    done = np.all([arm.results["status"] != PENDING for arm in arms], axis=0)
    if not done.any():
        return False
    tuned, untuned = (_rank(_loss(arm, objective)[1][done]) for arm in arms)
    return tuned > untuned or any(
        row["verdict"] == "untuned is better"
        for row in final.compared()
        if tuned == untuned or (row["measure"] == "mean_return") == (objective == "return")
    )


def _loss(arm: Arm, objective: str) -> tuple[str, Array]:
    of_costs = arm.settings["minimise"]
    if objective == "return":
        return "mean cost" if of_costs else "minus the mean return", -arm.merit("mean_return")
    if arm.has_error:
        return "root-mean-square error", -arm.merit("error")
    if "best_value" not in arm.known:
        return "final cost" if of_costs else "minus the final value", -arm.merit("value")
    # Half for missing the optimum, and half for how far: a loop must not weigh infinitely.
    best = arm.known["best_value"]
    span = min(filter(None, (abs(best), abs(best - arm.known["random_value"]))), default=1.0)
    gap = np.minimum((best - arm.merit("value")) / span, 1)
    loss = np.where(arm.measure("optimal") == 1, 0.0, (1 + gap) / 2)
    return "shortfall from the optimum (0 to 1)", loss


def _source(env: Environment) -> list[str]:
    options = (env.spec or {}).get("options", {})
    given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return [env.name, *(word for option in given for word in ("-o", option))]
