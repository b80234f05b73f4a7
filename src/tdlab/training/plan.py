"""Everything about a run but its seed, with the defaults filled in."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

from tdlab.core.curve import Curve
from tdlab.core.loop import NEVER, Loop, Snapshot, World
from tdlab.core.policy import FunctionPolicy
from tdlab.core.random import WORLD, Random
from tdlab.core.stopping import EarlyStopping, StopRule
from tdlab.envs.base import Environment
from tdlab.envs.horizon import EndValues, checked_horizon, final_rewards, with_horizon
from tdlab.envs.models.mdp import MDP
from tdlab.envs.sources import Source, make
from tdlab.errors import TdlabError
from tdlab.evaluation.asking import asking
from tdlab.evaluation.matching import matched
from tdlab.jit import fingerprint
from tdlab.mdp.average import require_endless
from tdlab.methods.base import Method, with_defaults
from tdlab.methods.catalogue import MethodLike, as_method
from tdlab.methods.learner import Learner
from tdlab.methods.support.schedules import Budget
from tdlab.saving.schema import Settings, method_settings
from tdlab.training.defaults import MOST_LIVE_STEPS, default_budget, default_method, for_average
from tdlab.util.checks import one_of, whole
from tdlab.util.types import Array
from tdlab.values.task import Task

# A user's rule keeps its features for this much longer, so that a stale state shows as one.
SPARE_LOOKBACK = 61


@dataclass(frozen=True)
class Plan:
    env: Environment
    method: Method
    budget: Budget
    random_starts: bool
    time_limit: int
    stop: StopRule | None
    compiled: bool
    # How many copies of a live environment take its steps. With None it is stepped itself.
    copies: int | None = None
    # Whether the budget is only a cap, and the method stops once more steps would gain little.
    until_settled: bool = False

    def loop(
        self, seed: int, snapshot: Snapshot | None = None, curve: Curve | None = None
    ) -> Loop[Learner]:
        """Return a loop that is aimed at the budget, or that goes on from a snapshot."""
        guarded, restarts = not fingerprint.is_ours(type(self.method)), not self.method._average
        lookback = self.method.lookback(self.time_limit)
        kept = lookback + guarded * SPARE_LOOKBACK
        world = self.env.world(Random(seed, WORLD), self.random_starts, kept)
        if snapshot is not None:
            world.restore(snapshot.environment)
        task = _task(self.env, world, self.time_limit if restarts else NEVER)
        task = dataclasses.replace(task, lookback=lookback, guarded=guarded)
        method = self.method
        for name, policy in self.policies.items():
            if isinstance(policy, FunctionPolicy):
                steps = self.compiled * (self.budget.steps or NEVER)
                behaviour = asking(policy, self.env, world, task, steps)
                method = Method.replace(method, **{name: behaviour})
        learner = Learner(method, task, self.budget, seed)
        curve = curve or Curve(min(self.budget.episodes or 1024, 2**16))
        loop = Loop(world, learner, curve, self.time_limit, self.stop, restarts)
        loop.step_cap = self.until_settled * (self.budget.steps or 0)
        loop.aim(self.budget.episodes, self.budget.steps)
        if snapshot is not None:
            loop.restore(snapshot)
        return loop

    @cached_property
    def policies(self) -> dict[str, Array | FunctionPolicy | None]:
        """Those that a prediction method was given, by the names of their settings."""
        return {name: matched(policy, self.env) for name, policy in self.method._policies().items()}

    @property
    def followed(self) -> Array | FunctionPolicy | None:
        """The policy whose values a prediction method learns."""
        return self.policies.get("policy")

    @cached_property
    def settings(self) -> Settings:
        env, method, stop = self.env, self.method, self.stop
        return Settings(
            env=env.name,
            spec=env.spec,
            states=env.describe_states(),
            live=env.live,
            env_time_limit=(env.unstaged or env).time_limit,
            **method_settings(method),
            average=method._average,
            gamma=env.gamma,
            minimise=env.minimise,
            horizon=env.horizon,
            final=env.final,
            budget=vars(self.budget).copy(),
            random_starts=self.random_starts,
            time_limit=self.time_limit,
            stop=[type(stop).__name__, stop.episodes, stop.at_least] if stop else None,
            compiled=self.compiled,
            copies=self.copies,
            until_settled=self.until_settled,
            timed=env.timed,
        )


def problem(
    source: Source, gamma: float | None, average: bool, horizon: int | None, end_values: EndValues
) -> Environment:
    """Return the environment on which a method learns for this objective."""
    env, horizon = make(source, gamma=gamma), checked_horizon(horizon, average, gamma)
    return with_horizon(env, horizon, final_rewards(env, end_values, horizon))


def plan_run(
    env: Environment,
    method: MethodLike | None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    compiled: bool = True,
    average: bool = False,
    share: float = 1.0,
) -> Plan:
    """`share` scales the default budget, for studies that need many runs."""
    if average:
        env.require_one_player("The average reward", "Use a gamma.")
    random_starts = starts is not None and one_of("starts", starts, ("own", "random")) == "random"
    cap = env.cap if time_limit is None else whole("time_limit", time_limit)
    if env.live and cap > (env.time_limit or NEVER):
        raise TdlabError(
            f"{env.name} cuts its own episodes off at {env.time_limit} steps. "
            f"Make it with td.make(..., time_limit={cap})."
        )
    chosen = default_method(env, average) if method is None else as_method(method)
    if average and not chosen._average:
        chosen = for_average(chosen)
    if env.horizon and (chosen._average or chosen._predicts):
        raise TdlabError("A horizon needs a method that controls a return. Or see td.evaluate.")
    env = env.encoded_for(chosen._adapts)
    task = _task(env, env.world(Random(0, WORLD), random_starts), cap)
    if isinstance(env, MDP) and chosen._average:
        require_endless(env.model)
    for name, policy in chosen._policies().items():
        if not isinstance(followed := matched(policy, env), FunctionPolicy):
            chosen = Method.replace(chosen, **{name: followed})
        elif isinstance(env, MDP):
            raise TdlabError(
                "This policy draws random numbers or has a memory, so it has no exact values to "
                "learn. Let it return a dict of probabilities, as in {0: 0.9, 1: 0.1}."
            )
    chosen, given = with_defaults(chosen, task), Budget(episodes, steps, seconds)
    budget = given or default_budget(task, chosen, compiled, share)
    EarlyStopping(stop)
    stop = stop and stop.for_rewards(env.minimise)
    settles = chosen._settles and not (given or stop) and share == 1
    if settles and env.tabular and env.live and compiled:  # It seldom needs all of its cap.
        budget = Budget(steps=min(3 * (budget.steps or 0), MOST_LIVE_STEPS))
    return Plan(env, chosen, budget, random_starts, cap, stop, compiled, until_settled=settles)


def _task(env: Environment, world: World, time_limit: int) -> Task:
    task = env.task(world, time_limit).on(env.features)
    return dataclasses.replace(task, live=env.live, minimise=env.minimise)
