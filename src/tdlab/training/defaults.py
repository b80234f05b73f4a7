"""The method and the budget that `train` chooses, from the kind and size of the problem."""

from tdlab.envs.base import Environment
from tdlab.methods.base import Method
from tdlab.methods.one_step import QLearning
from tdlab.methods.support.schedules import Budget
from tdlab.methods.traces import SarsaLambda
from tdlab.values.task import Task


def default_method(env: Environment) -> Method:
    return QLearning() if env.tabular else SarsaLambda()


def default_budget(task: Task, live: bool, compiled: bool, share: float, effort: float) -> Budget:
    """About a second on small tables; longer where each pair would otherwise get few visits."""
    pairs = 10_000 if task.numbered else task.n_states * task.n_actions
    if not compiled:
        steps = 50_000.0
    elif live:
        steps = min(max(300 * pairs, 100_000), 1_000_000) if task.tabular else 500_000
    elif not task.tabular:
        steps = 3_000_000
    elif task.numbered:
        steps = 20_000_000 / effort
    else:
        steps = max(min(400_000 * pairs, 60_000_000), min(2_000 * pairs, 2_000_000_000)) / effort
    steps = max(steps * share, min(steps, 200_000))
    return Budget(steps=int(float(f"{steps:.2g}")))
