"""What a run of a default learner can say of itself, from its counts or its episodes."""

import numpy as np

from tdlab.core.loop import Snapshot
from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.exact import ExactEvaluator
from tdlab.mdp.estimated import Outlook
from tdlab.methods.base import Method
from tdlab.methods.optimistic_dyna import OptimisticDyna
from tdlab.training.plan import Plan
from tdlab.util.types import Array


def outlook(plan: Plan | None, snapshot: Snapshot) -> Outlook:
    rule = _rule(plan, snapshot)
    return Outlook() if rule is None else rule._outlook()


def greedy_curve(plan: Plan | None, snapshot: Snapshot) -> tuple[Array, Array] | None:
    """Return the steps at each review and now, and the value of the greedy policy of that time.

    Without a model, each is judged by the final counts, and not by those that chose it.
    """
    if plan is None or (rule := _rule(plan, snapshot)) is None:
        return None
    if not isinstance(rule, OptimisticDyna) or rule.fallback.is_needed():
        steps, returns = np.reshape(rule._progress(), (-1, 2)).T
        return steps, returns
    estimated = rule.explorer.estimated()
    policies = dict(rule.policies) | {snapshot.steps: estimated.policy}
    if isinstance(plan.env, MDP):
        evaluator = ExactEvaluator(plan.env, plan.env.gamma, rule.average)
        seen, mask = rule.explorer.states, plan.env.spaces.mask
        values = [evaluator.worth(_completed(each, seen, mask))[0] for each in policies.values()]
        return np.array(list(policies)), np.array(values)
    seen, mask = np.arange(len(estimated.policy)), estimated.model.mask
    guesses = [estimated.value_of(_completed(each, seen, mask)) for each in policies.values()]
    return np.array(list(policies)), np.array(guesses)


def _rule(plan: Plan | None, snapshot: Snapshot) -> Method | None:
    if plan is None or not plan.method._settles or not snapshot.steps:
        return None
    return plan.loop(0, snapshot).actor.rule


def _completed(actions: Array, states: Array, mask: Array) -> Array:
    """Return a policy that takes the first allowed action wherever it knows no other."""
    policy, states = mask.argmax(axis=1), states[: len(actions)]
    allowed = mask[states, actions]
    policy[states[allowed]] = actions[allowed]
    return policy
