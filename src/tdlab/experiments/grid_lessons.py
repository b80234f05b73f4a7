"""What the grid experiments share: learn many seeds, and show a typical one beside the optimum."""

from typing import Any, NamedTuple

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.views.grids import best_actions, values_and_policy
from tdlab.views.plots import draw_map


class Lesson(NamedTuple):
    """`share` of the seeds should end with a greedy path of this length; None means optimal."""

    method: td.Method
    episodes: int
    cap: int
    path: int | None
    share: float


def show(report: Report, axes: Any, env: Any, result: Any, title: str) -> None:
    assert env.grid is not None
    v = result.known_v if isinstance(result, td.Run) else result.v
    best = best_actions(result)
    report.say(f"{title}\n{values_and_policy(env.grid, v, best)}")
    draw_map(axes, env, v, result.policy, with_path=env.name != "gridworld", best=best)
    axes.set_title(title, fontsize="medium")


def learn_lessons(report: Report, env: Any, lessons: dict[str, Lesson], panels: Any) -> None:
    for axes, (title, lesson) in zip(panels, lessons.items(), strict=False):
        training: Any = {"episodes": lesson.episodes, "time_limit": lesson.cap, "starts": "random"}
        runs = report.compare(env, lesson.method, runs=report.count(200, 50), **training).to_frame()
        hits = runs["optimal"] if lesson.path is None else runs["value"] == -lesson.path
        goal = "optimal in every cell" if lesson.path is None else f"path of {lesson.path}"
        report.share(f"{title}: {goal}", hits, lesson.share)
        typical = td.train(env, lesson.method, seed=int(runs["seed"][hits.idxmax()]), **training)
        show(report, axes, env, typical, title)
