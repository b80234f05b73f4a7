"""What `compare` returns."""

import itertools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.evaluation.exact import SURE
from tdlab.saving.runs import describe
from tdlab.studies.trials import DIVERGED, FAILED, FINISHED, PENDING, Results, Trial
from tdlab.util.checks import one_of
from tdlab.util.display import Display
from tdlab.util.output import replacing, strict_json, write_csv
from tdlab.util.statistics import mean_and_margin, share_interval
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

STATUSES = np.array(["pending", "ok", "diverged", "failed", "loops"])
CURVES = {"return": "returns", "length": "lengths", "error": "errors"}


@dataclass
class Arm:
    """One method's runs. `known` holds what the model says: the optimum, and so on."""

    settings: dict[str, Any]
    known: dict[str, Any]
    results: Results
    messages: dict[int, str] = field(default_factory=dict)

    @classmethod
    def planned(cls, trial: Trial, runs: int) -> "Arm":
        known: dict[str, Any] = {}
        if (evaluator := trial.evaluator) is not None:
            known = {"random_value": evaluator.random, "should_end": bool(evaluator.should_end)}
            if math.isfinite(evaluator.best):
                known |= {"best_value": evaluator.best, "good_enough": evaluator.good_enough}
        return cls(describe(trial.plan), known, trial.blank(runs))

    def enter(self, rows: Array, results: Results, messages: dict[int, str]) -> None:
        for name in sorted(results, key=lambda name: name == "status"):  # Ctrl-C may come between.
            self.results[name][rows] = results[name]
        self.messages |= {int(rows[i]): text for i, text in messages.items()}

    @property
    def loops(self) -> Array:
        stuck = (self.results["ends"] < SURE) & self.known.get("should_end", False)
        return (self.results["status"] == FINISHED) & (stuck | ~np.isfinite(self.results["value"]))

    def measure(self, name: str) -> Array:
        """Return a figure for each run, with NaN where it has none."""
        if name != "optimal":
            return self.results[name]
        judged = (self.results["status"] != PENDING) & ("good_enough" in self.known)
        return np.where(judged, self.results["value"] >= self.known.get("good_enough", 0), np.nan)

    def summary(self) -> dict[str, Any]:
        counts = np.bincount(self.results["status"], minlength=4).tolist()
        row: dict[str, Any] = {"runs": sum(counts) - counts[PENDING]}
        for name in ("mean_return", "value", "score", "error"):
            figures = self.results[name]
            if np.isfinite(figures).any():
                mean, margin, deviation = map(float, mean_and_margin(figures))
                margin = math.inf if math.isnan(margin) else margin
                row |= {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
                row[f"{name}_sd"] = 0.0 if math.isnan(deviation) else deviation
            elif np.isinf(figures).any():
                worst = float(np.nanmin(figures))
                row |= {name: worst, f"{name}_low": worst, f"{name}_high": worst, f"{name}_sd": 0.0}
        if "best_value" in self.known and row["runs"]:
            reached = int(np.nansum(self.measure("optimal")))
            low, high = share_interval(reached, row["runs"])
            row |= {"optimal": reached / row["runs"], "optimal_low": low, "optimal_high": high}
        row |= {
            name: self.known[name] for name in ("best_value", "random_value") if name in self.known
        }
        return row | {
            "looping": int(self.loops.sum()),
            "diverged": counts[DIVERGED],
            "failed": counts[FAILED],
        }


@dataclass(eq=False, repr=False)
class Study(Display):
    """Runs of several methods on the same seeds. `marks` are the x values of the curves."""

    seed: int
    seeds: Array
    marks: Array
    arms: dict[str, Arm]
    seconds: float = 0.0
    identity: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return next(iter(self.arms.values())).settings

    @property
    def interrupted(self) -> bool:
        return any((arm.results["status"] == PENDING).any() for arm in self.arms.values())

    @property
    def unit(self) -> str:
        return "episode" if self.settings["budget"]["episodes"] else "step"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each run. `td.train` with its seed repeats it."""
        import pandas as pd

        frames = []
        for label, arm in self.arms.items():
            columns = {"method": label, "seed": self.seeds}
            columns |= {name: c for name, c in arm.results.items() if c.ndim == 1}
            columns["status"] = STATUSES[np.where(arm.loops, -1, arm.results["status"])]
            if "best_value" in arm.known:
                columns["optimal"] = arm.measure("optimal") == 1
            frame = pd.DataFrame(columns)
            frame["message"] = pd.Series(arm.messages, dtype=object).reindex(
                frame.index, fill_value=""
            )
            frames.append(frame[arm.results["status"] != PENDING])
        frame = pd.concat(frames, ignore_index=True)
        return frame.drop(columns=[name for name in ("score", "error") if frame[name].isna().all()])

    def summary(self) -> "pd.DataFrame":
        """Return a row for each method: means with 95% intervals, and counts of what went wrong.

        `mean_return` was earned while learning, and `value` is that of the final greedy policy.
        Means are over the runs with a finite figure. The share `optimal` is over all runs.
        """
        import pandas as pd

        return pd.DataFrame([{"method": label} | arm.summary() for label, arm in self.arms.items()])

    def differences(self) -> "pd.DataFrame":
        """Return each pair of methods' differences, paired by seed, with 95% intervals."""
        import pandas as pd

        return pd.DataFrame(self.compared())

    def compared(self) -> list[dict[str, Any]]:
        rows = []
        for (first, one), (second, other) in itertools.combinations(self.arms.items(), 2):
            predicts = one.settings["predicts"] or other.settings["predicts"]
            for name in ("error",) if predicts else ("mean_return", "value", "optimal"):
                with np.errstate(invalid="ignore"):
                    gaps = one.measure(name) - other.measure(name)
                if not np.isfinite(gaps).any():
                    continue
                mean, margin, _ = map(float, mean_and_margin(gaps))
                margin = math.inf if math.isnan(margin) else margin
                size = np.abs(one.measure(name)[np.isfinite(gaps)]).max()
                is_clear = abs(mean) > max(margin, 1e-9 * size)
                better = first if (mean > 0) != (name == "error") else second
                verdict = f"{better} is better" if is_clear else "no clear difference"
                interval = {"difference": mean, "low": mean - margin, "high": mean + margin}
                rows.append(
                    {
                        "first": first,
                        "second": second,
                        "measure": name,
                        **interval,
                        "verdict": verdict,
                    }
                )
        return rows

    def curve(self, method: str, measure: str = "return") -> Array:
        """Return one method's curves, with a row a run: of "return", "length" or "error"."""
        results = self.arms[one_of("method", method, self.arms)].results
        return results[
            CURVES[one_of("measure", measure, [m for m in CURVES if CURVES[m] in results])]
        ]

    def curves(self, measure: str = "return") -> "pd.DataFrame":
        """Return the mean curves, with 95% intervals and the standard deviation between runs."""
        import pandas as pd

        frames = []
        for label in self.arms:
            mean, margin, deviation = mean_and_margin(self.curve(label, measure))
            columns = {"mean": mean, "low": mean - margin, "high": mean + margin, "sd": deviation}
            frames.append(pd.DataFrame({"method": label, self.unit: self.marks, **columns}))
        return pd.concat(frames, ignore_index=True)

    def plot(self, path: FilePath | None = None) -> "Figure":
        from tdlab.views.study_plots import plot_study

        return plot_study(self, path)

    def to_dict(self) -> dict[str, Any]:
        shared = {name: self.settings[name] for name in ("env", "gamma", "budget")}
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

    def to_csv(self, path: FilePath) -> None:
        write_csv(self.to_frame(), path)

    def to_json(self, path: FilePath) -> None:
        with replacing(path) as draft:
            runs = self.to_frame().to_dict("records")
            draft.write_text(strict_json(self.to_dict() | {"runs": runs}), encoding="utf-8")

    def save(self, path: FilePath) -> None:
        """Write a file for `td.load`."""
        from tdlab.saving.studies import save_study

        save_study(self, path)

    def __repr__(self) -> str:
        from tdlab.views.study_text import study_text

        return study_text(self)
