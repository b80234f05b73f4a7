"""Logs drawn from random MDPs, and how `td.fit` does on them against the known truth."""

import numpy as np
import pandas as pd
from common import header, row
from problems import delayed_rewards

import tdlab as td

GAMMA, N_STATES, N_ACTIONS, EPISODE = 0.9, 20, 3, 25


def trial(seed, samples, expert=False):
    """Log `samples` steps a pair on average. Odd seeds have rare rewards, and even ones noisy ones.

    The logged behaviour is random or, if `expert`, optimal nine times in ten.
    """
    rng = np.random.default_rng([seed, samples])
    P, R, _ = delayed_rewards(seed, N_STATES, N_ACTIONS)
    noise = 0.0 if seed % 2 else 0.5
    R = R if seed % 2 else rng.random(R.shape)
    env = td.MDP.from_arrays(P, R, np.full(N_STATES, 1 / N_STATES), gamma=GAMMA)
    best = td.solve(env)
    behaviour = np.full(R.shape, 1 / N_ACTIONS)
    if expert:
        behaviour = 0.1 * behaviour + 0.9 * np.eye(N_ACTIONS)[best.policy]

    def draw(rows):
        return (rows.cumsum(axis=1)[:, :-1] < rng.random((len(rows), 1))).sum(axis=1)

    s, dense, parts = rng.integers(N_STATES, size=-(-samples * R.size // EPISODE)), P.toarray(), []
    for t in range(EPISODE):
        a = draw(behaviour[s])
        s2 = draw(dense[s * N_ACTIONS + a])
        reward = R[s, a] + noise * rng.normal(size=len(s))
        parts.append(
            pd.DataFrame(
                {
                    "state": s,
                    "action": a,
                    "reward": reward,
                    "next_state": s2,
                    "truncated": t == EPISODE - 1,
                }
            )
        )
        s = s2
    fit = td.fit(
        pd.concat(parts).rename_axis("episode").reset_index(), gamma=GAMMA, ends="truncated"
    )

    policy = behaviour.copy()
    for state in fit.states:
        if (action := fit.act(state)) is not None:
            policy[state] = np.eye(N_ACTIONS)[action]
    logged = td.evaluate(env, behaviour).value
    gain, (low, high) = td.evaluate(env, policy).value - logged, fit.interval
    return {
        "covered": low - 1e-9 <= gain <= high + 1e-9,
        "worse": gain < -1e-9,
        "captured": gain / (best.value - logged) if best.value - logged > 1e-6 else np.nan,
        "above zero": low > 0,
    }


if __name__ == "__main__":
    header(
        "Behaviour",
        "Samples a pair",
        "Interval covers",
        "Worse than logged",
        "Gain captured",
        "Interval above 0",
    )
    for expert in (False, True):
        for samples in (2, 5, 15, 50, 5000):
            shares = pd.DataFrame(
                [trial(1000 + seed, samples, expert) for seed in range(200)]
            ).mean()
            row(
                "expert" if expert else "random",
                f"{samples:,}",
                *(f"{share:.1%}" for share in shares),
            )
