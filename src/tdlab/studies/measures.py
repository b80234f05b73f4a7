"""The curves for which a study pauses its runs: how they stand against the model, or their own."""

from collections.abc import Callable

import numpy as np

from tdlab.core.driver import Batch, Driver, column
from tdlab.core.policy import greedy, greedy_stack
from tdlab.errors import TdlabError
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.evaluation.grading import root_mean_square
from tdlab.evaluation.solution import look_ahead
from tdlab.methods.learner import Learner
from tdlab.training.plan import Plan
from tdlab.util.types import Array
from tdlab.values.base import Estimates

# Each measure's name among a study's results. Any other is an attribute of the rule.
CURVES = {
    "return": "returns",
    "length": "lengths",
    "error": "errors",
    "value": "values",
    "optimal": "optima",
    "regret": "regrets",
}
OWN = "self."
# Gives a figure for each of a driver's runs, as they stand.
Reader = Callable[[Driver[Learner]], Array]


def key_of(measure: str) -> str:
    return CURVES.get(measure, OWN + str(measure).removeprefix(OWN))


def recorded(plan: Plan) -> list[str]:
    """Return the keys of the numbers that a rule keeps, its settings among them."""
    held = vars(plan.loop(0).actor.rule).items()
    return [
        OWN + name for name, x in held if isinstance(x, int | float | np.number) and name[0] != "_"
    ]


def reader(key: str, plan: Plan, evaluator: ExactEvaluator | None) -> Reader:
    if key.startswith(OWN):
        return lambda driver: getattr(driver.runs().actor.rule, key.removeprefix(OWN))
    if evaluator is None:
        raise TdlabError(
            f"That curve needs a model, and {plan.env.name} has none. Use "
            '"return" or "length", or a number that the rule keeps.'
        )
    if key == "values":
        return lambda driver: greedy_worth(driver, evaluator)[0]
    if key == "errors" and plan.method._predicts:
        states, truth = evaluator.true_values(plan.followed)
        return lambda driver: root_mean_square(_at(estimates(driver).v, states) - truth)
    if evaluator.standard.good_enough is None and key == "optima":
        raise TdlabError('No policy can be told to be optimal here. Use the curve of "value".')
    if key == "optima":
        return lambda driver: evaluator.standard.judge(*greedy_worth(driver, evaluator))[0]
    if evaluator.mdp.seen_as is not None or (best := evaluator.optimal_q) is None:
        raise TdlabError(
            f"{plan.env.name} has no optimal action values: it has no finite optimum, or some of "
            'its states look alike. Use the curve of "value".'
        )
    return _regret(best) if key == "regrets" else _error(best, evaluator)


def _regret(best: Array) -> Reader:
    """Each step adds its action's gap. An infinite gap counts only if the action was taken."""
    with np.errstate(invalid="ignore"):
        gaps = (best.max(axis=1, keepdims=True) - best).ravel()
    ruinous, gaps = np.isinf(gaps), np.nan_to_num(gaps, posinf=0)

    def read(driver: Driver[Learner]) -> Array:
        visits = driver.runs().actor.visits().reshape(-1, len(gaps))
        return np.where(visits[:, ruinous].any(axis=1), np.inf, (visits * gaps).sum(axis=1))

    return read


def _error(best: Array, evaluator: ExactEvaluator) -> Reader:
    counted = np.isfinite(best) & evaluator.acting[:, None]
    pairs, states = np.flatnonzero(counted), np.flatnonzero(counted.any(axis=1))
    best_q, best_v = best.ravel()[pairs], best.max(axis=1)[states]

    def read(driver: Driver[Learner]) -> Array:
        q, v, _ = estimates(driver)
        if q is None and v is None:
            raise TdlabError("This method keeps no values, so it has no error.")
        miss = _at(v, states) - best_v if q is None else _at(q, pairs) - best_q
        # Relative values are fixed only up to a constant.
        return root_mean_square(miss - miss.mean(axis=1, keepdims=True) * evaluator.average)

    return read


def _at(tables: Array | None, places: Array) -> Array:
    """Keep each run's entries together, so that they sum alike in a batch of any size."""
    return column(tables).reshape(len(column(tables)), -1).take(places, axis=1)


def estimates(driver: Driver[Learner]) -> Estimates:
    """Return the tables with a first axis over runs."""
    if isinstance(driver, Batch):
        return driver.runs().actor.estimates()
    return Estimates(*(x if x is None else x[None] for x in driver.loop.actor.estimates()))


def greedy_worth(driver: Driver[Learner], evaluator: ExactEvaluator) -> tuple[Array, Array]:
    """Return the value of each run's greedy policy, and its chance of ending."""
    tables, mdp = estimates(driver), evaluator.mdp
    if tables.ranking is not None:
        return evaluator.worth(greedy_stack(tables.ranking, mdp.spaces.mask))
    looks = (look_ahead(mdp, mdp.gamma, mdp.lifted(v)) for v in column(tables.v))
    return evaluator.worth(np.array([greedy(q, None) for q in looks]))
