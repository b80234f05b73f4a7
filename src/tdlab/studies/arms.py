"""One method's or policy's runs in a study."""

import math
from dataclasses import asdict, dataclass, field, fields

import numpy as np

from tdlab.core.costs import Figures, turned
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.verdict import Standard
from tdlab.saving.schema import Settings
from tdlab.studies.trials import DIVERGED, FAILED, FINISHED, PENDING, Results, Trial
from tdlab.util.statistics import estimate, share_interval
from tdlab.util.types import Array, Option

OF_REWARDS = ("mean_return", "value", "score", "returns", "values", "best_value", "random_value")


def known_of(evaluator: ExactEvaluator) -> dict[str, Option]:
    """Return what a model says, for `Arm.known`."""
    known = asdict(evaluator.standard) | {"time_limit": evaluator.mdp.time_limit}
    known |= {"random_value": evaluator.random, "loop_value": evaluator.loop_value}
    return {name: fact for name, fact in known.items() if fact is not None and fact == fact}


@dataclass
class Arm:
    """One method's runs. `known` holds what the model says: the optimum, and so on.

    For a fixed policy it also says "fixed", and "exact" or else how it was played.
    """

    settings: Settings
    known: dict[str, Option]
    results: Results
    messages: dict[int, str] = field(default_factory=dict)

    @classmethod
    def planned(cls, trial: Trial, runs: int) -> "Arm":
        """Return an arm whose runs are all still to be done."""
        known = {} if trial.evaluator is None else known_of(trial.evaluator)
        return cls(trial.plan.settings, known, trial.blank(runs))

    def enter(self, rows: Array, results: Results, messages: dict[int, str]) -> None:
        """Fill in the results of some runs."""
        for name in sorted(results, key=lambda name: name == "status"):  # Ctrl-C may come between.
            self.results[name][rows] = results[name]
        self.messages |= {int(rows[i]): text for i, text in messages.items()}

    @property
    def is_fixed(self) -> bool:
        """Whether this is a given policy, and not a method."""
        return "fixed" in self.known

    @property
    def has_error(self) -> bool:
        """Whether it predicts values that are known exactly, and so is judged by its error."""
        return self.settings["predicts"] and "errors" in self.results

    @property
    def extra(self) -> tuple[str, ...]:
        """The keys of its curves, but for returns and lengths."""
        curves = {key for key, figures in self.results.items() if figures.ndim == 2}
        return tuple(curves - {"returns", "lengths"})

    @property
    def loops(self) -> Array:
        """Flag the runs whose final policy loops."""
        return self._judged()[1]

    def shown(self, name: str, figures: Figures) -> Figures:
        """Turn a measure's figures, which are kept as rewards, to the user's terms."""
        return turned(figures, self.settings["minimise"] and name in OF_REWARDS)

    def measure(self, name: str) -> Array:
        """Return a figure for each run, with NaN where it has none."""
        status = self.results["status"]
        if name != "optimal":
            return np.where(status == FINISHED, self.results[name], np.nan)
        judged = (status != PENDING) & ("good_enough" in self.known)
        return np.where(judged, self._judged()[0], np.nan)

    def merit(self, name: str) -> Array:
        """Return a measure so that more is better, with -inf for a run that counts as a loss."""
        figures = -self.measure(name) if name == "error" else self.measure(name)
        if name == "optimal":
            return figures
        lost = np.isin(self.results["status"], (DIVERGED, FAILED))
        return np.where(lost | (self.loops & (name == "value")), -np.inf, figures)

    def summary(self) -> dict[str, float]:
        """Return this method's row of `Study.summary`."""
        counts = np.bincount(self.results["status"], minlength=4).tolist()
        runs = sum(counts) - counts[PENDING]
        row = {"runs": runs}
        for name in ("mean_return", "value", "score", "error"):
            if not np.isnan(self.measure(name)).all():
                columns = name, f"{name}_low", f"{name}_high", f"{name}_sd"
                mean, low, high, sd = self._estimate(name)
                figures = self.shown(name, mean), *self.shown(name, (low, high)), sd
                row |= dict(zip(columns, figures, strict=True))
        if "good_enough" in self.known and runs:
            reached = int(np.nansum(self.measure("optimal")))
            low, high = (reached / runs,) * 2 if self.is_fixed else share_interval(reached, runs)
            row |= {"optimal": reached / runs, "optimal_low": low, "optimal_high": high}
        row |= {
            name: self.shown(name, self.known[name])
            for name in ("best_value", "random_value")
            if name in self.known
        }
        return row | {
            "looping": int(self.loops.sum()),
            "diverged": counts[DIVERGED],
            "failed": counts[FAILED],
        }

    def _estimate(self, name: str) -> tuple[float, float, float, float]:
        figures, known = self.measure(name), self.known if name == "value" else {}
        if "exact" in self.known:
            return (float(figures[0]),) * 3 + (0.0,)
        if not np.isfinite(figures).any():
            return float(np.nanmin(figures)), -math.inf, math.inf, 0.0
        # The next run may loop though none of these did, and none can beat the optimum.
        mean, low, high, sd = map(float, estimate(figures, known.get("loop_value", math.inf)))
        high = min(high, max(mean, known.get("best_value", math.inf)))
        return mean, low, high, 0.0 if math.isnan(sd) else sd

    def _judged(self) -> tuple[Array, Array]:
        facts = {f.name: self.known[f.name] for f in fields(Standard) if f.name in self.known}
        finished = self.results["status"] == FINISHED
        optimal, loops = Standard(**facts).judge(self.results["value"], self.results["ends"])
        return optimal & finished, loops & finished
