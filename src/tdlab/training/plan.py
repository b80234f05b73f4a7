"""Everything about a run but its seed, with the defaults filled in."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tdlab.core.curve import Curve
from tdlab.core.loop import NEVER, Loop
from tdlab.core.random import WORLD, Random
from tdlab.core.stopping import EarlyStopping, StopRule
from tdlab.envs.base import Environment, World
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.mdp.average import require_endless
from tdlab.methods.base import Method
from tdlab.methods.catalogue import as_method
from tdlab.methods.one_step import QLearning
from tdlab.methods.support.schedules import Budget
from tdlab.methods.traces import SarsaLambda
from tdlab.util.checks import one_of, whole
from tdlab.values.task import Task


@dataclass(frozen=True)
class Plan:
    env: Environment
    method: Method
    budget: Budget
    random_starts: bool
    time_limit: int
    stop: StopRule | None
    compiled: bool

    def loop(self, seed: int, curve: Curve | None = None) -> Loop:
        """Return a loop that has not taken a step, aimed at the budget."""
        lookback = self.method.lookback(self.time_limit)
        world = self.env.world(Random(seed, WORLD), self.random_starts, lookback)
        restarts = not self.method.average_reward
        task = task_for(self.env, world, self.method, self.time_limit if restarts else NEVER)
        agent = self.method.agent(task, self.budget, seed)
        curve = curve or Curve(min(self.budget.episodes or 1024, 2**16))
        loop = Loop(world, agent, curve, EarlyStopping(self.stop), self.time_limit, restarts)
        loop.aim(self.budget.episodes, self.budget.steps)
        return loop


def plan_run(
    env: Environment,
    method: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    compiled: bool = True,
    share: float = 1.0,
) -> Plan:
    """`share` scales the default budget, for studies that need many runs."""
    random_starts = starts is not None and one_of("starts", starts, ("own", "random")) == "random"
    cap = env.cap if time_limit is None else whole("time_limit", time_limit)
    if env.live and cap > (env.time_limit or NEVER):
        raise TdlabError(
            f"{env.name} cuts its own episodes off at {env.time_limit} steps. "
            f"Make it with td.make(..., time_limit={cap})."
        )
    task = env.task(env.world(Random(0, WORLD), random_starts), cap)
    method = default_method(env) if method is None else as_method(method)
    if isinstance(env, MDP):
        if method.average_reward:
            require_endless(env.model)
        if method.predicts and getattr(method, "policy", None) is not None:
            method = method.replace(policy=env.policy_array(method.policy))
    method = method.resolved(task)
    effort = method.effort() if share == 1 else 1.0  # A study gives all methods the same steps.
    budget = Budget(episodes, steps) or default_budget(task, env.live, compiled, share, effort)
    EarlyStopping(stop)
    return Plan(env, method, budget, random_starts, cap, stop, compiled)


def default_method(env: Environment) -> Method:
    return SarsaLambda() if env.tiled else QLearning()


def task_for(env: Environment, world: World, method: Method, time_limit: int) -> Task:
    task = env.task(world, time_limit)
    return task if fingerprint.is_ours(type(method)) else dataclasses.replace(task, guarded=True)


def default_budget(task: Task, live: bool, compiled: bool, share: float, effort: float) -> Budget:
    """About a second on small tables; longer where each pair would otherwise get few visits."""
    pairs = 10_000 if task.numbered else task.n_states * task.n_actions
    if not compiled:
        steps = 50_000.0
    elif live:
        steps = 500_000 if task.tiled else min(max(300 * pairs, 100_000), 1_000_000)
    elif task.tiled:
        steps = 3_000_000
    elif task.numbered:
        steps = 20_000_000 / effort
    else:
        steps = max(min(400_000 * pairs, 60_000_000), min(2_000 * pairs, 2_000_000_000)) / effort
    steps = max(steps * share, min(steps, 200_000))
    return Budget(steps=int(float(f"{steps:.2g}")))
