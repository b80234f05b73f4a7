"""What `compare` returns."""

import itertools
import math
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import Figures, turned
from tdlab.envs.identity import Identity
from tdlab.errors import TdlabError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.verdict import Standard
from tdlab.saving.archive import earlier_header, write_archive
from tdlab.saving.checkpoints import protect_unfinished
from tdlab.saving.schema import SavedArm, SavedStudy, Settings
from tdlab.studies.differences import Difference, exact, paired
from tdlab.studies.trials import DIVERGED, FAILED, FINISHED, PENDING, Results, Trial
from tdlab.util.checks import one_of
from tdlab.util.display import TableDisplay
from tdlab.util.output import replacing, strict_json
from tdlab.util.privacy import without_paths
from tdlab.util.statistics import estimate, share_interval
from tdlab.util.types import Array, FilePath, Option

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

STATUSES = np.array(["pending", "ok", "diverged", "failed", "loops"])
OF_LEARNING = ("steps", "episodes", "cut_offs", "stopped_early", "mean_return")
OF_CONTROL = ("mean_return", "value", "optimal")
OF_REWARDS = ("mean_return", "value", "score", "returns", "best_value", "random_value")
CURVES = {"return": "returns", "length": "lengths", "error": "errors"}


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


@dataclass(eq=False, repr=False)
class Study(TableDisplay):
    """Runs of several methods on the same seeds. `marks` are the x values of the curves."""

    seed: int
    seeds: Array
    marks: Array
    arms: dict[str, Arm]
    seconds: float = 0.0
    identity: Identity | None = None

    @property
    def settings(self) -> Settings:
        """The first method's settings, of which all share the environment and the budget."""
        return min(self.arms.values(), key=lambda arm: arm.is_fixed).settings

    @property
    def learners(self) -> list[str]:
        """The labels of the methods, which have curves. The others are of fixed policies."""
        return [label for label, arm in self.arms.items() if not arm.is_fixed]

    @property
    def known(self) -> dict[str, Option]:
        """What the model says, if there is one."""
        arm = max(self.arms.values(), key=lambda arm: "best_value" in arm.known)
        return {name: arm.shown(name, fact) for name, fact in arm.known.items()}

    @property
    def interrupted(self) -> bool:
        """Whether some runs are still to be done."""
        return any((arm.results["status"] == PENDING).any() for arm in self.arms.values())

    @property
    def unit(self) -> str:
        """What the curves' x values count."""
        return "episode" if self.settings["budget"]["episodes"] else "step"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each run. `td.train` with its seed repeats it."""
        import pandas as pd

        frames = []
        for label, arm in self.arms.items():
            columns = {"method": label, "seed": self.seeds}
            columns |= {name: arm.shown(name, c) for name, c in arm.results.items() if c.ndim == 1}
            columns["status"] = STATUSES[np.where(arm.loops, -1, arm.results["status"])]
            if "good_enough" in arm.known:
                columns["optimal"] = arm.measure("optimal") == 1
            frame = pd.DataFrame(columns)
            frame["message"] = pd.Series(arm.messages, dtype=object).reindex(
                frame.index, fill_value=""
            )
            frames.append(frame[arm.results["status"] != PENDING])
        frame = pd.concat(frames, ignore_index=True)
        unused = [name for name in ("score", "error") if frame[name].isna().all()]
        return frame.drop(columns=unused if self.learners else [*unused, *OF_LEARNING])

    def summary(self) -> "pd.DataFrame":
        """Return a row for each method: means with 95% intervals, and counts of what went wrong.

        `mean_return` was earned while learning, and `value` is that of the final greedy policy.
        Means are over the runs with a finite figure. The share `optimal` is over all runs.
        """
        import pandas as pd

        return pd.DataFrame([{"method": label} | arm.summary() for label, arm in self.arms.items()])

    def differences(self) -> "pd.DataFrame":
        """Return each pair of methods' differences, paired by seed, with 95% intervals.

        `by` is "mean" for a difference of means. Where a run looped, diverged or failed it is
        "wins": the share of seeds that the first method won, less the share that it lost. Between
        fixed policies on a model it is "exact".
        """
        import pandas as pd

        return pd.DataFrame(self.compared())

    def compared(self) -> list[Difference]:
        """Return the rows of `differences`."""
        rows = []
        for (first, one), (second, other) in itertools.combinations(self.arms.items(), 2):
            predicts = one.settings["predicts"] or other.settings["predicts"]
            if "exact" in one.known and "exact" in other.known:
                rows.append(exact(first, second, *(a.results["value"][0] for a in (one, other))))
                continue
            of_control = ("value",) if one.is_fixed or other.is_fixed else OF_CONTROL
            for name in ("error",) if predicts else of_control:
                if row := paired(first, second, name, one.merit(name), other.merit(name)):
                    rows.append(row)
        for row in (row for row in rows if row["by"] != "wins"):
            row["difference"] = one.shown(row["measure"], row["difference"])
            row["low"], row["high"] = one.shown(row["measure"], (row["low"], row["high"]))
        return rows

    def curve(self, method: str, measure: str = "return") -> Array:
        """Return one method's curves, with a row a run: of "return", "length" or "error"."""
        arm = self.arms[one_of("method", method, self.learners)]
        name = CURVES[one_of("measure", measure, [m for m in CURVES if CURVES[m] in arm.results])]
        return arm.shown(name, arm.results[name])

    def curves(self, measure: str = "return") -> "pd.DataFrame":
        """Return the mean curves, with 95% intervals and the standard deviation between runs."""
        import pandas as pd

        if not self.learners:
            raise TdlabError("Fixed policies have no learning curves. See summary().")
        frames = []
        for label in self.learners:
            columns = estimate(self.curve(label, measure))._asdict()
            frames.append(pd.DataFrame({"method": label, self.unit: self.marks, **columns}))
        return pd.concat(frames, ignore_index=True)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the learning curves and the final values. Save the picture to `path`."""
        from tdlab.views.study_plots import plot_study

        return plot_study(self, path)

    def to_dict(self) -> dict[str, object]:
        """Return the settings, the summary and the differences."""
        names = ("env", "gamma", "average", "minimise", "horizon", "budget")
        shared = {name: value for name, value in self.settings.items() if name in names}
        return shared | {
            "seed": self.seed,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "summary": [
                {"method": label, "settings": arm.settings["method"]} | arm.summary()
                for label, arm in self.arms.items()
            ],
            "differences": self.compared(),
        }

    def to_json(self, path: FilePath) -> None:
        """Write `to_dict()`, with a record for each run."""
        with replacing(path) as draft:
            runs = self.to_frame().to_dict("records")
            draft.write_text(strict_json(self.to_dict() | {"runs": runs}), encoding="utf-8")

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a file for `td.load`. Other unfinished work there stays, unless `overwrite`."""
        arms = [
            SavedArm(
                label=label,
                settings=arm.settings,
                known=arm.known,
                results=arm.results,
                messages={str(row): without_paths(text) for row, text in arm.messages.items()},
            )
            for label, arm in self.arms.items()
        ]
        saved = SavedStudy(
            seed=self.seed,
            seeds=self.seeds,
            marks=self.marks,
            seconds=self.seconds,
            identity=self.identity,
            arms=arms,
        )
        if not overwrite:
            protect_unfinished(path, earlier_header(path, "study"), saved, not self.interrupted)
        write_archive(path, "study", self.interrupted, saved)

    @classmethod
    def from_saved(cls, saved: SavedStudy) -> "Study":
        """Return the study that `save` wrote."""
        arms = {}
        for arm in saved["arms"]:
            messages = {int(row): text for row, text in arm["messages"].items()}
            arms[arm["label"]] = Arm(arm["settings"], arm["known"], arm["results"], messages)
        seeds, marks = saved["seeds"], saved["marks"]
        return cls(saved["seed"], seeds, marks, arms, saved["seconds"], saved["identity"])

    def __repr__(self) -> str:
        from tdlab.views.study_text import study_text

        return study_text(self)
