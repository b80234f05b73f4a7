"""The method and the budget that `train` chooses, from the kind and size of the problem."""

from tdlab.envs.base import Environment
from tdlab.envs.observed import Observed
from tdlab.errors import TdlabError
from tdlab.features.bases import Adaptive
from tdlab.methods.base import Method
from tdlab.methods.differential import DifferentialQLearning, DifferentialSarsa
from tdlab.methods.one_step import QLearning
from tdlab.methods.optimistic_dyna import OptimisticDyna
from tdlab.methods.replay import ReplayQLearning
from tdlab.methods.support.schedules import Budget
from tdlab.methods.traces import SarsaLambda
from tdlab.values.task import Task

MOST_LIVE_STEPS = 1_000_000
# Replay keeps four copies of its weights.
MOST_REPLAYED_WEIGHTS = 2**22


def default_method(env: Environment, average: bool = False) -> Method:
    """Bins and features blur states together, and a model counted over them would mislead."""
    if env.is_game or env.features:
        return classic_method(env, average)
    if not isinstance(env, Observed) or env.encoding.is_exact:
        return OptimisticDyna(average=average)
    if _should_replay(env) and not average:
        return ReplayQLearning()
    return classic_method(env, average)


def _should_replay(env: Observed) -> bool:
    """A twin has few dimensions, which all matter, and new steps cost it less than old ones."""
    if env.tabular or env.is_twin or env.encoding.after:
        return False
    is_small = (env.n_states or 0) * env.n_actions <= MOST_REPLAYED_WEIGHTS
    return isinstance(env.encoding.basis, Adaptive) or (env.live and is_small)


def classic_method(env: Environment, average: bool = False) -> Method:
    """Return the method that a step size or an epsilon, given on its own, is meant for."""
    if average:
        return DifferentialQLearning() if env.tabular else DifferentialSarsa()
    return QLearning() if env.tabular else SarsaLambda()


def for_average(method: Method) -> Method:
    if not isinstance(method, OptimisticDyna):
        raise TdlabError(
            f"{type(method).__name__} maximises a discounted return. For the average reward, "
            "leave the method out, or use DifferentialQLearning or DifferentialSarsa."
        )
    return method.replace(average=True)


def default_budget(task: Task, method: Method, compiled: bool, share: float) -> Budget:
    """About a second on small tables; longer where each pair would otherwise get few visits."""
    pairs = 10_000 if task.numbered else task.n_states * task.n_actions
    effort = method._effort() if share == 1 else 1.0  # A study gives all methods the same steps.
    if not compiled:
        steps = 50_000.0
    elif task.live:
        steps = min(max(300 * pairs, 100_000), MOST_LIVE_STEPS) if task.tabular else 500_000
    elif not task.tabular:
        steps = 3_000_000
    elif task.numbered:
        steps = 20_000_000 / effort
    else:
        steps = max(min(400_000 * pairs, 60_000_000), min(2_000 * pairs, 2_000_000_000)) / effort
    steps = min(max(steps * share, min(steps, 200_000)), method._affordable(task))
    return Budget(steps=int(float(f"{steps:.2g}")))
