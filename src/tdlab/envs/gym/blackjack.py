"""Blackjack with an infinite deck, as an exact model.

The observation (sum, dealer's card, usable ace) does not say whether 21 came from the first
two cards, a natural, which can pay more. So the model has ten more states than the learner sees.
"""

import functools
import itertools
from collections import defaultdict

import numpy as np

from tdlab.envs.models.mdp import MDP
from tdlab.mdp.model import build_model

DECK = [*range(1, 11), 10, 10, 10]
CARDS = {card: DECK.count(card) / len(DECK) for card in set(DECK)}
STICK, HIT = range(2)
BUST, NATURAL = 0, 22
Hand = tuple[int, int]


def with_card(hand: Hand, card: int) -> Hand:
    """A hand is its best sum, and 1 if an ace in it counts as 11."""
    total, ace = hand
    hard = total - 10 * ace + card
    return (hard + 10, 1) if (ace or card == 1) and hard <= 11 else (hard, 0)


@functools.cache
def dealer_results(hand: Hand, first_draw: bool) -> dict[int, float]:
    """Return the chances of each final sum, of BUST and of NATURAL. The dealer sticks on 17."""
    results: dict[int, float] = defaultdict(float)
    for card, chance in CARDS.items():
        total, _ = after = with_card(hand, card)
        if total < 17:
            for result, rest in dealer_results(after, False).items():
                results[result] += chance * rest
        else:
            result = BUST if total > 21 else NATURAL if first_draw and total == 21 else total
            results[result] += chance
    return results


def blackjack(sab: bool, natural_pays_more: bool) -> MDP:
    observations = list(itertools.product(range(32), range(11), range(2)))
    number = {observation: s for s, observation in enumerate(observations)}
    naturals = {shown: len(observations) + shown - 1 for shown in CARDS}
    seen_as = np.array([*range(len(observations)), *(number[21, shown, 1] for shown in naturals)])

    def payoff(total: int, natural: bool, dealer: int) -> float:
        if natural and sab and dealer != NATURAL:
            return 1.0
        result = float(np.sign(total - min(dealer, 21)))
        return 1.5 if natural and natural_pays_more and not sab and result > 0 else result

    outcomes, terminal = [], np.ones(len(seen_as), bool)
    for s, (total, shown, ace) in enumerate(observations[seen] for seen in seen_as):
        if shown and (12 if ace else 4) <= total <= 21:
            terminal[s] = False
            for dealer, chance in dealer_results(with_card((0, 0), shown), True).items():
                reward = payoff(total, s >= len(observations), dealer)
                outcomes.append((2 * s + STICK, s, chance, reward, True))
            for card, chance in CARDS.items():
                after, after_ace = with_card((total, ace), card)
                bust = after > 21
                outcomes.append((2 * s + HIT, number[after, shown, after_ace], chance, -bust, bust))

    start = np.zeros(len(seen_as))
    for first, second, shown in itertools.product(CARDS, repeat=3):
        total, ace = with_card(with_card((0, 0), first), second)
        s = naturals[shown] if total == 21 else number[total, shown, ace]
        start[s] += CARDS[first] * CARDS[second] * CARDS[shown]
    model = build_model(
        (len(seen_as), 2), *zip(*outcomes, strict=True), start=start, terminal=terminal
    )
    return MDP(model, states=observations, seen_as=seen_as)
