"""`evaluate`: what a given policy earns."""

import contextlib
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import turned_fields
from tdlab.core.policy import FunctionPolicy, PolicyLike, uniform
from tdlab.core.random import checked_seed, seeds_for_runs
from tdlab.envs.base import Environment
from tdlab.envs.horizon import EndValues, checked_horizon, final_rewards, lasting
from tdlab.envs.models.mdp import MDP
from tdlab.envs.sources import Source, make
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.evaluation.games import GameGrade, exact_game_grade
from tdlab.evaluation.matching import playable
from tdlab.evaluation.playing import MAX_ROLL_OUTS, ROLL_OUTS, FixedPolicy, RollOuts, roll_out
from tdlab.evaluation.solution import look_ahead
from tdlab.evaluation.steady_state import Drift
from tdlab.mdp.average import rate_and_bias, require_endless
from tdlab.mdp.chains import Chain
from tdlab.mdp.durations import ZERO_TIME, discounted, policy_values
from tdlab.mdp.horizon import backward_induction
from tdlab.util import progress
from tdlab.util.checks import whole
from tdlab.util.display import Display
from tdlab.util.statistics import Interval
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLOCK = (
    "The state has no steady state: it keeps drifting, as a clock or a growing queue does. "
    "The reward per step had stopped changing."
)
CUT_SHORT = (
    "Not exact: episodes last for billions of steps, and what happens after about 1e12 is left out."
)
SELF_PLAY = "The policy plays both seats, and the value is player 0's."


@dataclass(frozen=True, repr=False)
class Evaluation(Display):
    """With a model, all is exact. Without, `value` is a mean of `episodes`, with a 95% `interval`.

    For the `average`, `value` is the reward per step after a `warm_up`, and `v` holds relative
    values. `notes` say what else bears on the figure. In a game the policy plays both seats, and
    `grade` says exactly what a best response gains, if it is one action for each state of a model.
    """

    value: float
    gamma: float
    ends: float | None = None
    interval: Interval | None = None
    v: Array | None = None
    q: Array | None = None
    horizon: int | None = None
    average: bool = False
    episodes: int | None = None
    warm_up: int | None = None
    notes: tuple[str, ...] = ()
    grade: GameGrade | None = None
    # Whether steps have durations, so that gamma and an average are per unit of time.
    timed: bool = False
    minimise: bool = False
    # The model whose states `v` is of.
    env: MDP | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"env": None}  # A user's own code may not pickle.

    @property
    def exact(self) -> bool:
        """Whether the figures come from a model, and leave nothing out."""
        return self.episodes is None and CUT_SHORT not in self.notes

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw each state's value or, without a model, the mean. Save it to `path`."""
        from tdlab.views.value_plots import plot_evaluation

        return plot_evaluation(self, path, ax)

    def to_dict(self) -> dict[str, object]:
        """Return what `--json` prints."""
        names = [each.name for each in fields(self) if each.name not in ("q", "grade", "env")]
        graded = {"grade": self.grade.to_dict()} if self.grade else {}
        return {name: getattr(self, name) for name in (*names, "exact")} | graded

    def __repr__(self) -> str:
        from tdlab.views.evaluation_text import evaluation_text

        return evaluation_text(self)


def evaluate(
    env: Source,
    policy: PolicyLike,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    end_values: EndValues = None,
    average: bool = False,
    episodes: int = ROLL_OUTS,
    seed: int | None = 0,
) -> Evaluation:
    """Return a policy's discounted return, within a `horizon` if given, or its long-run `average`.

    `policy` is a function of the observation (with a horizon, also of the step), a dict, an array
    of actions or probabilities, a run, a solution, a fit, any object with `act`, or "random".
    States and actions are matched by label. Without a model, or if the function draws random
    numbers or has a memory, `episodes` are rolled out. `end_values` are as in `solve`.
    """
    horizon = checked_horizon(horizon, average, gamma)
    count, seed = whole("episodes", episodes, 2, MAX_ROLL_OUTS), checked_seed(seed)
    final = final_rewards(made := make(env, gamma=gamma), end_values, horizon)
    made, played = playable(policy, lasting(made, final), horizon)
    if average:
        made.require_one_player("The average reward", "Use a gamma.")
    with progress.waiting("Evaluating"):
        if (exact := exactly(made, played, horizon, average, final)) is not None:
            return turned_fields(exact, made.minimise, "value v q")
        warm_up, notes = warm_up_for(made, played, seed) if average else (None, ())
        result = roll_out(
            made, played, count, seed, horizon=horizon, average=average, warm_up=warm_up
        )
    _require_steady(result, made)
    found = Evaluation(
        float(result.values.mean()),
        1.0 if average else made.gamma,
        result.ends,
        result.interval,
        horizon=horizon,
        average=average,
        episodes=count,
        warm_up=result.warm_up or None,
        notes=(*notes, *notes_on(result, made, horizon)),
        timed=made.timed,
    )
    return turned_fields(found, made.minimise, "value interval")


def exactly(
    mdp: Environment,
    policy: FixedPolicy,
    horizon: int | None,
    average: bool,
    final: Array | None = None,
) -> Evaluation | None:
    """Return None unless there is a model, and the policy is a table."""
    if not isinstance(mdp, MDP) or isinstance(policy.policy, FunctionPolicy):
        if final is not None:
            raise TdlabError("With end_values, let a random policy return a dict of probabilities.")
        return None
    model, gamma, ends = mdp.model, 1.0 if average else mdp.gamma, None
    notes = [SELF_PLAY] * mdp.is_game
    table = uniform(mdp.spaces.mask) if policy.policy is None else policy.policy
    same, discount = discounted(model, gamma)
    if average:
        require_endless(model)
        rate, v = rate_and_bias(model, mdp.lifted(table))
    elif table.ndim > 1 + (table.dtype.kind == "f"):
        v = np.zeros(model.n_states) if final is None else final
        for actions in table[::-1]:
            v = Chain.of(same, mdp.lifted(actions)).compact().backups.q(discount, v).ravel()
    elif horizon is None:
        v, ending = policy_values(model, mdp.lifted(table), gamma)
        ends = float(model.from_start(ending))
        if gamma == 1 and Chain.of(model, mdp.lifted(table)).is_cut_short(model.start):
            notes.append(CUT_SHORT)
    else:
        backups = Chain.of(same, mdp.lifted(table)).compact().backups
        v, _ = backward_induction(backups, model.n_states, discount, horizon, final=final)
    q = None if horizon or average else look_ahead(mdp, gamma, v)
    value = float(model.from_start(rate if average else v))
    if mdp.timed and (average or gamma < 1) and not np.isfinite(value):
        raise NoFiniteAnswerError(ZERO_TIME)
    found = Evaluation(value, gamma, ends, None, v[: mdp.n_states], q, horizon, average)
    if mdp.is_game and table.ndim == 1 and horizon is None:
        with contextlib.suppress(NoFiniteAnswerError):
            found = replace(found, grade=exact_game_grade(mdp, table))
    return replace(found, notes=tuple(notes), timed=mdp.timed, env=mdp)


def warm_up_for(env: Environment, policy: FixedPolicy, seed: int) -> tuple[int, tuple[str, ...]]:
    """Return twice the steps after which a pilot no longer shows its start, and any note."""
    pilot_seed = int(seeds_for_runs(seed, 1)[0])
    pilot = roll_out(env, policy, ROLL_OUTS, pilot_seed, average=True, patient=True)
    _require_steady(pilot, env)
    # To wait for a state that never settles would gain nothing.
    return (pilot.warm_up // 16, (CLOCK,)) if pilot.drift else (2 * pilot.warm_up, ())


def _require_steady(result: RollOuts, env: Environment) -> None:
    if result.steps < 2 * result.warm_up * len(result.values):
        raise TdlabError(
            f"The average reward is for tasks that never end, and {env.name} ends or cuts off "
            "its episodes. Use a horizon or a discount."
        )
    if result.drift is Drift.REWARD:
        raise NoFiniteAnswerError(
            f"There is no steady state under this policy: after {2 * result.warm_up:,} steps the "
            "reward per step still drifts, as in a queue that grows without bound. If it only "
            "settles slowly, start nearer to where it settles. Or use a horizon or a discount."
        )


def notes_on(result: RollOuts, env: Environment, horizon: int | None) -> tuple[str, ...]:
    """Say what bears on the mean of some roll-outs."""
    if result.guesses == result.steps:
        raise TdlabError(f"The policy knows none of this environment's states, in {env.name}.")
    notes = [SELF_PLAY] * env.is_game
    if isinstance(env, MDP):
        notes.append("The policy draws random numbers or has a memory, so it was simulated.")
    if result.guesses:
        share = result.guesses / result.steps
        notes.append(f"In {100 * share:.2g}% of steps the policy had no action, and one was drawn.")
    if result.time_limit and (horizon is None or (env.live and horizon > result.time_limit)):
        notes.append(
            f"The value counts no reward after the time limit, {result.time_limit:,} steps."
        )
    if result.given_up and result.gamma == 1:
        notes.append(f"Some episodes had not ended in {result.given_up:,} steps. Give a horizon.")
    return tuple(notes)
