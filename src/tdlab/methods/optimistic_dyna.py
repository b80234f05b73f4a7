"""The default learner for tables."""

import math

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed
from tdlab.jit.primitives import rarely
from tdlab.mdp.estimated import Outlook
from tdlab.methods.base import Method
from tdlab.methods.support.explorer import Explorer
from tdlab.methods.support.hidden_state import Fallback, NoFallback
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Array
from tdlab.values.base import Estimates
from tdlab.values.task import Task

# Why it acts as it does in a stretch of steps. The last two are for hidden state.
UNCHOSEN, OPTIMISTIC, CURIOUS, TRACING, COMPETING = range(5)
LONGEST_STRETCH = 500
# With hidden state, the shares of steps that test a policy, and that explore by the model.
COMPETING_SHARE, MODEL_SHARE = 0.25, 0.15
# It takes at least so many live or compiled steps before it stops, in case of rare events.
FEWEST_LIVE_STEPS, FEWEST_COMPILED_STEPS = 5000, 250_000


class OptimisticDyna(Method):
    """Counts what it sees, plans in those counts, and goes where it may learn most.

    It mostly acts on optimistic values. For a share `curiosity` of its steps it ignores rewards,
    and seeks what it has tried least. Its answer is the best policy in the counts, with no bonus.
    If observations prove to hide state, it learns by traces too, and answers with the policy that
    did best in real episodes. With `average`, it maximises the reward per step.
    """

    _settles = True

    curiosity: Setting[float] = Setting(0.15, low=0, high=1, search=(0.01, 0.5))
    average: Setting[bool] = Setting(False)

    @property
    def _average(self) -> bool:  # type: ignore[override]
        return self.average

    def setup(self, task: Task) -> None:
        task.require_table("OptimisticDyna's model")
        self.explorer, self.live = Explorer(task, self.gamma, self.average), Fixed(task.live)
        may_hide_state = task.live and not task.afterstates.active
        self.fallback = Fallback(task) if may_hide_state else NoFallback()
        self.steps = self.episode_steps = 0
        self.steps_by_intent = np.zeros(5, np.int64)
        self.next_plan, self.next_review = 1, 100 if task.live else 500
        # The steps at each review, and the greedy policy then.
        self.policies: list[tuple[int, Array]] = []
        self.reward_rate = 0.0

    def act(self, s: int) -> int:
        if rarely(self._intent == UNCHOSEN):
            self._intent = self._next_intent()
        if self._intent >= TRACING:
            return self.fallback.choose(s, self._intent == COMPETING, self.rng)
        return self.explorer.choose(s, self._intent == CURIOUS, self.rng)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        outcome = self.explorer.record(s, a, r, s2, discount, self.episode_steps == 0)
        self.fallback.test(self.explorer.model, s, a, r, outcome, self.episode_steps == 0)
        if self._intent >= TRACING:
            self.fallback.learn(s, a, r, s2, discount, self._intent == COMPETING)
        self.steps, self.episode_steps = self.steps + 1, self.episode_steps + 1
        self.steps_by_intent[self._intent] += 1
        is_long = self.episode_steps % LONGEST_STRETCH == 0
        if rarely(is_long) and (self.average or self._intent != COMPETING):
            self._end_stretch()

    def end_episode(self, s: int, terminated: bool) -> None:
        self._end_stretch()
        self.episode_steps = 0

    def _end_stretch(self) -> None:
        self.fallback.end_stretch(self._intent == COMPETING)
        self._intent = UNCHOSEN

    def _next_intent(self) -> int:
        """Choose whatever is behind its share of the steps."""
        spent = self.steps_by_intent
        by_model = spent[OPTIMISTIC] + spent[CURIOUS]
        if self.fallback.active:
            at_start = self.average or self.episode_steps == 0
            if at_start and spent[COMPETING] <= COMPETING_SHARE * spent[TRACING]:
                return COMPETING
            if by_model >= MODEL_SHARE * self.steps:
                return TRACING
        share = self.curiosity * (4 if self.explorer.should_confirm(self.steps) else 1)
        return CURIOUS if spent[CURIOUS] < share * by_model else OPTIMISTIC

    def _starts_again(self) -> bool:
        """An early choice may be for ever. Yet episodes lengthen, to show what comes slowly."""
        return self.episode_steps >= math.sqrt(1000 * self.steps)

    def _is_full(self) -> bool:
        return self.explorer.model.is_full()

    def _must_plan(self) -> bool:
        return self.steps >= self.next_plan or self.explorer.is_outdated

    # The rest runs in Python, between steps.

    def _plan(self, may_stop: bool) -> bool:
        """Plans grow rarer, so that their work in each step stays bounded."""
        work = self.explorer.plan()
        work_a_step = 4000 if self.live else min(max(4 * 10**7 // self.steps, 20), 4000)
        self.next_plan = self.steps + max(8, self.steps // 25, work // work_a_step)
        if self.steps < self.next_review:
            return False
        self.next_review = int(self.steps * (1.15 if self.live else 2))
        if self.fallback.is_needed():
            if self.average and self._clock.active:
                raise TdlabError(
                    "The steps depend on more than the state, and so counts give no average per "
                    "unit of time. Put all that matters in the state, or use DifferentialSarsa."
                )
            self.fallback.review(self.steps, self.explorer, self._intent == COMPETING)
            return False
        estimated = self.explorer.estimated()
        self.policies.append((self.steps, estimated.policy.astype(np.int32)))
        self.explorer.has_gaps = estimated.hardly_tried > 0
        self.reward_rate = estimated.value if self.average else 0.0
        may_stop &= self.steps >= (FEWEST_LIVE_STEPS if self.live else FEWEST_COMPILED_STEPS)
        return may_stop and estimated.is_settled()

    def _estimates(self) -> Estimates:
        measured_best = self.fallback.answer()
        return Estimates(self.explorer.q() if measured_best is None else measured_best)

    def _outlook(self) -> Outlook:
        if self.fallback.is_needed():
            return Outlook(hidden_state=True)
        return self.explorer.estimated().outlook()

    def _progress(self) -> list[tuple[int, float]]:
        length = LONGEST_STRETCH if self.average else 1
        return [(steps, total / length) for steps, total in self.fallback.measured()]
