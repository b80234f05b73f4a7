"""A study's measures as frames."""

import numpy as np
import pandas as pd

from tdlab.studies.study import Study
from tdlab.util.statistics import estimate, share_interval
from tdlab.util.types import Array

# A run's one figure, where the study has it without a curve.
FIGURES = {"return": "mean_return", "value": "value", "optimal": "optimal"}


def curves_frame(study: Study, measure: str, smooth: int = 1) -> pd.DataFrame:
    frames = []
    for label in study.having(measure):
        columns = _estimates(study, smoothed(study.curve(label, measure), smooth), measure)
        frames.append(pd.DataFrame({"method": label, study.unit: study.marks, **columns}))
    return study.with_settings(pd.concat(frames, ignore_index=True))


def sensitivity_frame(study: Study, measure: str) -> pd.DataFrame:
    rows = []
    name = (
        None if measure == "optimal" and "good_enough" not in study.known else FIGURES.get(measure)
    )
    for label in study.learners if name else study.having(measure):
        arm = study.arms[label]
        if name:
            figures = arm.shown(name, arm.measure(name))
        else:
            curves = pd.DataFrame(study.curve(label, measure))
            figures = curves.iloc[:, -1] if measure == "regret" else curves.mean(axis=1)
            figures = np.where(np.isnan(arm.measure("mean_return")), np.nan, figures)
        columns = _estimates(study, figures[:, None], measure)
        rows.append({"method": label} | {key: column[0] for key, column in columns.items()})
    return study.with_settings(pd.DataFrame(rows))


def smoothed(curves: Array, window: int) -> Array:
    """Return each run's moving average. It has a gap wherever the curve has one."""
    if window == 1:
        return curves
    means = pd.DataFrame(curves.T).rolling(window, min_periods=1).mean().to_numpy().T
    return np.where(np.isfinite(curves), means, curves)


def _estimates(study: Study, figures: Array, measure: str) -> dict[str, Array]:
    runs = np.isfinite(figures).sum(axis=0)
    columns = estimate(figures)._asdict() | {"runs": runs}
    if measure == "optimal" and np.isin(np.nan_to_num(figures), (0, 1)).all():  # Not smoothed.
        ends = map(share_interval, np.nansum(figures, axis=0), runs)
        columns["low"], columns["high"] = np.transpose(list(ends))
    if measure == "value" and "best_value" in study.known:  # No policy beats the optimum.
        end = "low" if study.settings["minimise"] else "high"
        limits = np.sort([columns["mean"], columns[end]], axis=0)
        capped = np.clip(study.known["best_value"], *limits)
        columns[end] = np.where(np.isfinite(columns[end]), capped, columns[end])
    return columns
