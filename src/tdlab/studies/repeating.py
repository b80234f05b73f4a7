"""A seed fixes a run, so a curve that was not recorded can be had by doing the runs again."""

from collections.abc import Sequence

import numpy as np

from tdlab.core.costs import turned
from tdlab.envs.sources import from_spec
from tdlab.errors import TdlabError
from tdlab.studies.comparison import compare
from tdlab.studies.study import Origin, Study
from tdlab.training.reading import read_method, read_stop_rule
from tdlab.util.types import Option


def add_curves(study: Study, measures: Sequence[str]) -> None:
    remedy = f"Give measures={list(measures)} to td.compare, or --measure."
    if study.interrupted:
        raise TdlabError(f"That curve was not recorded, and the study is unfinished. {remedy}")
    if (origin := study.origin or _built_in(study)) is None:
        raise TdlabError(f"That curve was not saved, and nor is your own code. {remedy}")
    settings = study.settings
    options: dict[str, Option] = {name: settings["budget"][name] for name in ("episodes", "steps")}
    options |= {name: dict(settings)[name] for name in ("horizon", "time_limit", "compiled")}
    if (stop := read_stop_rule(settings)) and settings["minimise"]:
        stop = type(stop)(stop.episodes, at_most=turned(stop.at_least, True))
    again = compare(
        origin.env,
        origin.methods,
        runs=len(study.seeds),
        seed=study.seed,
        points=len(study.marks),
        starts="random" if settings["random_starts"] else None,
        stop=stop,
        roll_outs=1,
        workers=origin.workers,
        end_values=origin.end_values,
        measures=measures,
        **options,
    )
    if again.interrupted:
        raise KeyboardInterrupt
    pairs = [(study.arms[label].results, again.arms[label].results) for label in study.learners]
    if not all(np.array_equal(old["returns"], new["returns"], True) for old, new in pairs):
        raise TdlabError(
            f"That curve was not recorded, and the seeds now give other runs. {remedy}"
        )
    for old, new in pairs:
        old |= {name: figures for name, figures in new.items() if name not in old}


def _built_in(study: Study) -> Origin | None:
    settings = study.settings
    methods = {label: read_method(study.arms[label].settings, None) for label in study.learners}
    if settings["spec"] is None or None in methods.values():
        return None
    env = from_spec(settings["spec"]).with_costs(settings["minimise"])
    return Origin(env.with_settings(settings["gamma"], settings["env_time_limit"]), methods)
