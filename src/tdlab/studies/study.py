"""What `compare` returns."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.core.curve import telling_measure
from tdlab.envs.base import Environment
from tdlab.envs.identity import Identity
from tdlab.errors import TdlabError
from tdlab.saving.archive import earlier_header, write_archive
from tdlab.saving.checkpoints import protect_unfinished
from tdlab.saving.schema import SavedArm, SavedStudy, Settings
from tdlab.studies.arms import Arm
from tdlab.studies.differences import Difference, exact, paired
from tdlab.studies.measures import CURVES, key_of
from tdlab.studies.trials import PENDING
from tdlab.util.checks import one_of
from tdlab.util.display import TableDisplay
from tdlab.util.output import replacing, strict_json
from tdlab.util.privacy import without_paths
from tdlab.util.types import Array, FilePath, Option

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STATUSES = np.array(["pending", "ok", "diverged", "failed", "loops"])
OF_LEARNING = ("steps", "episodes", "cut_offs", "stopped_early", "mean_return")
OF_CONTROL = ("mean_return", "value", "optimal")


class Origin(NamedTuple):
    """What a study needs, beside its settings, to do its runs again."""

    env: Environment
    methods: Mapping[str, Option]
    workers: int | None = None
    end_values: Option = None


@dataclass(eq=False, repr=False)
class Study(TableDisplay):
    """Runs of several methods on the same seeds. `marks` are the x values of the curves."""

    seed: int
    seeds: Array
    marks: Array
    arms: dict[str, Arm]
    seconds: float = 0.0
    identity: Identity | None = None
    # In a sweep, the names of the grid's settings.
    swept: list[str] = field(default_factory=list)
    origin: Origin | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"origin": None}  # A user's own code may not pickle.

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
        frame = frame.drop(columns=unused if self.learners else [*unused, *OF_LEARNING])
        return self.with_settings(frame)

    def summary(self) -> "pd.DataFrame":
        """Return a row for each method: means with 95% intervals, and counts of what went wrong.

        `mean_return` was earned while learning, and `value` is that of the final greedy policy.
        Means are over the runs with a finite figure. The share `optimal` is over all runs.
        """
        import pandas as pd

        rows = [{"method": label} | arm.summary() for label, arm in self.arms.items()]
        return self.with_settings(pd.DataFrame(rows))

    def with_settings(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Add a column for each setting to a frame that has a `method` column."""
        import pandas as pd

        rows = {
            label: {
                name: next(iter(value.values())) if isinstance(value, dict) else value
                for name, value in arm.settings["method_settings"].items()
                if value is not None and not isinstance(value, np.ndarray)
            }
            for label, arm in self.arms.items()
        }
        settings = pd.DataFrame(rows.values(), list(rows))
        settings = settings.rename(columns={name: f"{name}_setting" for name in frame})
        return frame.join(settings, on="method")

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

    def record(self, *measures: str) -> bool:
        """Do the runs again for any of these curves that it lacks. Return whether it did."""
        from tdlab.studies.repeating import add_curves

        if measures and not self.learners:
            raise TdlabError("Fixed policies have no learning curves. See summary().")
        # Only a rule's own number may be one that some methods lack.
        arms = [self.arms[label].results for label in self.learners]
        if missing := [
            measure
            for measure in measures
            if not (all if measure in CURVES else any)(key_of(measure) in arm for arm in arms)
        ]:
            add_curves(self, missing)
        return bool(missing)

    def having(self, measure: str) -> list[str]:
        """Return the labels of the methods that have a curve of this measure."""
        self.record(measure)
        return [label for label in self.learners if key_of(measure) in self.arms[label].results]

    def curve(self, method: str, measure: str = "return") -> Array:
        """Return one method's curves, with a row a run. The measures are those of `curves`."""
        arm, key = self.arms[one_of("method", method, self.having(measure))], key_of(measure)
        return arm.shown(key, arm.results[key])

    def curves(self, measure: str = "return") -> "pd.DataFrame":
        """Return the mean curves, with 95% intervals, over the `runs` that have a finite figure.

        The measure is "return" or "length"; with a model, the greedy policy's exact "value", the
        share "optimal", the cumulative "regret" or the "error" of the values; or the name of any
        number that a rule keeps. For one that was not recorded, the runs are first done again.
        """
        from tdlab.views.study_frames import curves_frame

        return curves_frame(self, measure)

    def sensitivity(self, measure: str | None = None) -> "pd.DataFrame":
        """Return a row for each method and its settings: one figure's mean, with a 95% interval.

        That is the final "value", share "optimal" or "regret", or any other measure's mean over
        training. The default is the `usual_measure`.
        """
        from tdlab.views.study_frames import sensitivity_frame

        return sensitivity_frame(self, measure or self.usual_measure)

    @property
    def usual_measure(self) -> str:
        """What is drawn unless another is named: "return", "length" or for prediction "error"."""
        if all(arm.has_error for arm in self.arms.values()):
            return "error"
        arms = [self.arms[label].results for label in self.learners]
        returns, lengths = ([arm[key][:100] for arm in arms] for key in ("returns", "lengths"))
        return telling_measure(np.array(returns), np.array(lengths))

    def plot(
        self,
        path: FilePath | None = None,
        *,
        measure: str | None = None,
        ax: "Axes | None" = None,
        smooth: int = 1,
        log: str | None = None,
    ) -> "Figure":
        """Draw the curves and the final values or, for a sweep, the `sensitivity`. Save to `path`.

        With a `measure` or an `ax`, only the curves are drawn. Each point is the mean of the last
        `smooth`, and `log` is "x", "y" or "xy".
        """
        from tdlab.views.study_plots import plot_study

        return plot_study(self, path, measure, ax, smooth, log)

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
            "differences": [] if self.swept else self.compared(),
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
            swept=self.swept,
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
        return cls(
            saved["seed"], seeds, marks, arms, saved["seconds"], saved["identity"], saved["swept"]
        )

    def __repr__(self) -> str:
        from tdlab.views.study_text import study_text

        return study_text(self)
