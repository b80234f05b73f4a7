"""What the page is told about a pane: its scene, its last update, its curves and its grade."""

import contextlib
import math
import time

import numpy as np

from tdlab.core.curve import EPISODES, LENGTH, RETURN
from tdlab.core.loop import Loop
from tdlab.core.policy import greedy
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import ObservedWorld
from tdlab.errors import TdlabError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.solution import solve
from tdlab.lab.pane import Pane, merged
from tdlab.methods.learner import Learner
from tdlab.training.plan import Plan
from tdlab.training.session import Session
from tdlab.training.updates import Read, Write
from tdlab.util.layout import figure
from tdlab.util.types import Array, Option
from tdlab.values.traces import FADE
from tdlab.views.grids import likeliest_path
from tdlab.views.scenes import Scene, numbers, scene

DRAWN_POINTS, ROLL_OUTS = 64, 20
# While it runs, grading takes at most this share of the time.
GRADING_SHARE = 0.08


class Reporter:
    """Keeps a pane's last grade, since one may cost more than a frame."""

    def __init__(self, pane: Pane) -> None:
        self.pane = pane
        self.grade: dict[str, Option] | None = None
        self.truth: Array | None = None
        self.graded: object = None
        self.due = 0.0

    def regrade(self, only_if_due: bool) -> None:
        """Bring the grade up to date, once the code for that is compiled."""
        pane, plan, started = self.pane, self.pane.plan, time.perf_counter()
        if self.graded == self._moment or (only_if_due and started < self.due):
            return
        if not pane.compiler.has((type(plan.env), plan.method._predicts), compile_grading, plan):
            return
        if self.graded is None:
            self.truth = exact_values(plan)
        self.grade, self.graded = grade_of(plan, pane.loop), self._moment
        self.due = started + (time.perf_counter() - started) / GRADING_SHARE

    def report(self) -> dict[str, Option]:
        """Return it all as plain data. A page asks again while anything is `pending`."""
        pane, loop, setup = self.pane, self.pane.loop, self.pane.setup
        is_observed = isinstance(loop.world, ObservedWorld)
        altered = "you steered" if pane.steered else "it was changed in mid-run" * pane.was_edited
        return {
            "scene": self._scene(),
            "updates": [
                {"steps": int(each.step), "headline": each.headline, "equation": each.equation}
                for each in filter(None, (pane.update, pane.revised))
            ],
            "steps": int(loop.steps),
            "episodes": int(loop.episodes),
            "canGoBack": bool(loop.steps > pane.history[0].steps),
            "curve": _curve(loop),
            "grade": self.grade,
            "compiled": pane.is_compiled,
            "pending": self.graded != self._moment or not pane.is_compiled,
            "failure": pane.failure,
            "observation": numbers(vars(loop.world)["encoder"].observation)
            if is_observed
            else None,
            "python": setup.python(pane.index, max(loop.steps, 1)),
            "command": setup.command(pane.index, max(loop.steps, 1)),
            "altered": altered,
        }

    @property
    def _moment(self) -> object:
        return self.pane.loop, self.pane.loop.steps

    def _scene(self) -> Scene:
        pane, actor, model = self.pane, self.pane.loop.actor, self.pane.plan.env.model
        q, v, preferences = actor.estimates()
        ended = model.terminal[: len(actor.visits())] if model else False
        if q is not None and model and model.is_masked:
            q = np.where(model.mask, q, np.nan)
        if v is None and q is not None:
            v = np.fmax.reduce(q, axis=1)
        v = np.where(ended, np.nan, np.asarray(v))
        reads, writes = (pane.update.sources, pane.update.writes) if pane.update else ([], [])
        return scene(
            pane.setup.layout,
            q=q,
            v=v,
            preferences=preferences,
            visits=actor.visits().sum(axis=1),
            error=None if self.truth is None else np.abs(v - self.truth),
            agent=int(pane.loop.state),
            path=_path(pane.plan.env, q if preferences is None else preferences),
            traces=_traces(actor),
            reads=[_place(read) for read in reads],
            writes=[_place(write) for write in writes],
        )


def exact_values(plan: Plan) -> Array | None:
    """Return the optimal values or, for prediction, the random policy's. NaN is unknown."""
    if not isinstance(env := plan.env, MDP):
        return None
    truth = np.full(env.n_states, np.nan)
    with contextlib.suppress(TdlabError):  # The grade says that there is no finite answer.
        if not plan.method._predicts:
            return solve(env).v
        states, values = ExactEvaluator(env, env.gamma).true_values(plan.followed)
        truth[states] = values
    return truth


def grade_of(plan: Plan, loop: Loop[Learner]) -> dict[str, Option]:
    """Return the verdict of `Run.grade`, after the figures that it rests on."""
    session = Session(plan, 0)
    session.loop = loop
    try:
        grade = session.so_far().grade(ROLL_OUTS)
    except TdlabError as error:
        return {"figures": "No grade", "verdict": str(error), "optimal": False}
    figures, verdict = f"Greedy policy earns {figure(grade.value, 4)}", grade.verdict
    if grade.error is not None:
        figures = "Against the random policy's exact values"
    elif not grade.exact:
        figures = f"Greedy policy lasts {figure(grade.score or 0, 4)} steps"
        verdict = f"mean of {ROLL_OUTS} episodes, cut off at {grade.time_limit}"
    elif grade.best_value is not None:
        figures += f"; best {figure(grade.best_value, 4)}"
    return {"figures": figures, "verdict": verdict, "optimal": verdict == "optimal"}


def compile_grading(plan: Plan) -> None:
    exact_values(plan)
    grade_of(plan, plan.loop(0))


def _path(env: Environment, ranking: Array | None) -> list[int] | None:
    """Return the greedy policy's way across a grid, if that ends."""
    if not isinstance(env, MDP) or env.grid is None or ranking is None:
        return None
    path = likeliest_path(env, greedy(ranking, None))
    return path if path and env.model.terminal[path[-1]] else None


def _place(cell: Read | Write) -> tuple[int, int | None]:
    return int(cell.row), None if cell.column is None else int(cell.column)


def _traces(actor: Learner) -> list[tuple[int, int | None, float]]:
    if (traces := getattr(actor.rule, "traces", None)) is None:
        return []
    live = zip(traces.cells[: traces.size].tolist(), traces.levels[:, FADE].tolist(), strict=False)
    return [(s, None if actor.rule._predicts else a, level) for (s, a), level in live]


def _curve(loop: Loop[Learner]) -> dict[str, list[float]]:
    """Return means over equal runs of episodes."""
    points = loop.curve.points()
    points = merged(points, 2 ** math.ceil(math.log2(max(len(points) / DRAWN_POINTS, 1))))
    points = points[points[:, EPISODES] == points[:, EPISODES].max(initial=0)]  # Only full bins.
    episodes = points[:, EPISODES]
    return {
        "episodes": episodes.cumsum().tolist(),
        "return": numbers(points[:, RETURN] / episodes),
        "length": numbers(points[:, LENGTH] / episodes),
    }
