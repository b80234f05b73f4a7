"""`tune`: search a method's settings, dropping the weak ones early."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.core.random import checked_seed, seeds_for_runs
from tdlab.envs.sources import make
from tdlab.jit import fingerprint
from tdlab.methods.base import Method
from tdlab.methods.catalogue import as_method
from tdlab.methods.support.notation import format_setting
from tdlab.studies import search
from tdlab.studies.comparison import compare
from tdlab.studies.study import Arm, Study
from tdlab.studies.trials import FINISHED
from tdlab.util.checks import one_of, whole
from tdlab.util.display import Display
from tdlab.util.output import write_csv
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FIRST_RUNS, KEPT_ONE_IN = 4, 3
OWN_FLAGS = ("alpha", "epsilon", "beta", "temperature", "lam", "n", "planning")


@dataclass(eq=False, repr=False)
class Tuning(Display):
    """`best` is ready for `td.train`. `study` measures it on seeds that the search never saw."""

    best: Method
    study: Study
    seed: int
    space: Mapping[str, Any]
    # For each candidate, its loss in each run of the search. Lower is better.
    losses: dict[Method, Array]
    loss_name: str
    # How a command line names the environment and the method.
    source: list[str]
    method_name: str

    @property
    def command(self) -> str:
        """A command line that trains with the best settings."""
        settings = self.study.settings
        words = ["tdlab", "train", *self.source, "--method", self.method_name]
        for name, value in self.best.settings().items():
            text = format_setting(value)
            if not isinstance(value, np.ndarray):
                words += [f"--{name}", text] if name in OWN_FLAGS else ["--set", f"{name}={text}"]
        training = settings["budget"] | {
            "gamma": settings["gamma"],
            "time-limit": settings["time_limit"],
        }
        training["starts"] = "random" if settings["random_starts"] else None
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
        frame = pd.DataFrame(rows).assign(best=[method == self.best for method in self.losses])
        order: Any = {"by": ["best", "runs", "loss"], "ascending": [False, False, True]}
        return frame.sort_values(**order, ignore_index=True)

    def to_csv(self, path: FilePath) -> None:
        write_csv(self.to_frame(), path)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the loss against each setting."""
        from tdlab.views.study_plots import plot_sensitivity

        logarithmic = [
            name for name, choices in self.space.items() if search.is_logarithmic(choices)
        ]
        return plot_sensitivity(self, logarithmic, path)

    def to_dict(self) -> dict[str, Any]:
        found = {"best": repr(self.best), "settings": self.best.settings(), "command": self.command}
        return self.study.to_dict() | found | {"seed": self.seed}

    def __repr__(self) -> str:
        from tdlab.views.study_text import tuning_text

        return tuning_text(self)


def tune(
    env: Any,
    method: Any,
    *,
    space: Mapping[str, Any] | None = None,
    candidates: int = 54,
    runs: int = 100,
    objective: str = "policy",
    gamma: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Tuning:
    """Search by successive halving: each round keeps a third, and gives those more seeds.

    `method` is a class, or an instance whose settings stay fixed. `space` maps settings to a list
    of choices or a range (low, high). The `objective` is the final greedy "policy" (for prediction,
    its error), or the "return" earned while learning. The winner is measured again on `runs` fresh
    seeds, beside the untuned method. `options` are those of `compare`.
    """
    env, base, seed = make(env, gamma=gamma), as_method(method), checked_seed(seed)
    one_of("objective", objective, ("policy", "return"))
    whole("runs", runs)
    space = search.usual_space(base) if space is None else space
    field = search.candidates(base, space, whole("candidates", candidates, 1, 100_000), seed)
    losses: dict[Method, Array] = {}
    round_seeds, count, name = iter(seeds_for_runs(seed, 64).tolist()), FIRST_RUNS, ""
    searching: dict[str, Any] = options | {"points": 1, "save": None}
    while len(field) > 1 or not losses:
        study = compare(
            env, dict(enumerate(field)), runs=count, seed=next(round_seeds), **searching
        )
        if study.interrupted:
            raise KeyboardInterrupt
        tie_breaks = {}
        for candidate, arm in zip(field, study.arms.values(), strict=True):
            name, loss = _loss(arm, objective)
            losses[candidate] = np.append(losses.get(candidate, []), loss)
            tie_breaks[candidate] = -np.nan_to_num(arm.results["mean_return"].mean(), nan=-np.inf)
        field.sort(key=lambda candidate: (losses[candidate].mean(), tie_breaks[candidate]))
        field, count = field[: max(1, len(field) // KEPT_ONE_IN)], count * KEPT_ONE_IN
    final = compare(
        env, {"tuned": field[0], "untuned": base}, runs=runs, seed=next(round_seeds), **options
    )
    method_name = (
        base.name() if fingerprint.is_ours(type(base)) else f"FILE.py:{type(base).__name__}"
    )
    return Tuning(field[0], final, seed, space, losses, name, _source(env), method_name)


def _loss(arm: Arm, objective: str) -> tuple[str, Array]:
    results, known = arm.results, arm.known
    if objective == "return":
        name, loss = "minus the mean return", -results["mean_return"]
    elif "errors" in results:
        name, loss = "root-mean-square error", results["error"]
    elif "best_value" in known:
        # Half for missing the optimum, and half for how far: a loop must not weigh infinitely.
        best = known["best_value"]
        span = min(filter(None, (abs(best), abs(best - known["random_value"]))), default=1.0)
        gap = np.nan_to_num(np.minimum((best - results["value"]) / span, 1), nan=1.0)
        return "shortfall from the optimum (0 to 1)", np.where(
            arm.measure("optimal") == 1, 0.0, (1 + gap) / 2
        )
    else:
        name, loss = "minus the final value", -results["value"]
    return name, np.where((results["status"] == FINISHED) & ~np.isnan(loss), loss, np.inf)


def _source(env: Any) -> list[str]:
    options = (env.spec or {}).get("options", {})
    given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return [env.name, *(word for option in given for word in ("-o", option))]
