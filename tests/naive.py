"""Each update rule again, straight from its definition, over dense arrays and recorded episodes.

A step is (s, a, r, s2, terminated, a2), where a2 is the action chosen in s2.
"""

import numpy as np


def epsilon_greedy(row, epsilon):
    best = row == row.max()
    return epsilon / len(row) + (1 - epsilon) * best / best.sum()


def next_value(kind, q, s2, a2, epsilon):
    row = q[s2]
    if kind == "expected":
        return epsilon_greedy(row, epsilon) @ row
    return row.max() if kind == "max" else row[a2]


def n_step(episodes, q, kind, n, alpha, gamma, epsilon):
    for steps in episodes:
        for t, (s, a, *_) in enumerate(steps):
            window = steps[t : t + n]
            *_, s2, terminated, a2 = window[-1]
            g = sum(gamma**k * step[2] for k, step in enumerate(window))
            if not terminated:
                g += gamma ** len(window) * next_value(kind, q, s2, a2, epsilon)
            q[s, a] += alpha * (g - q[s, a])
    return q


def tree_backup(episodes, q, n, alpha, gamma):
    def backed_up(window):
        _, _, r, s2, terminated, a2 = window[0]
        if terminated:
            return r
        values = q[s2].copy()
        if len(window) > 1:
            values[a2] = backed_up(window[1:])
        return r + gamma * epsilon_greedy(q[s2], 0) @ values

    for steps in episodes:
        for t, (s, a, *_) in enumerate(steps):
            q[s, a] += alpha * (backed_up(steps[t : t + n]) - q[s, a])
    return q


def monte_carlo(episodes, q, first_visit, alpha, gamma, epsilon):
    counts = np.zeros_like(q)
    for steps in episodes:
        *_, s2, terminated, _ = steps[-1]
        tail = 0 if terminated else next_value("expected", q, s2, None, epsilon)
        for t in reversed(range(len(steps))):
            s, a = steps[t][:2]
            if first_visit and (s, a) in [step[:2] for step in steps[:t]]:
                continue
            g = (
                sum(gamma**k * step[2] for k, step in enumerate(steps[t:]))
                + gamma ** (len(steps) - t) * tail
            )
            counts[s, a] += 1
            q[s, a] += (alpha or 1 / counts[s, a]) * (g - q[s, a])
    return q


def traced(episodes, q, kind, lam, replacing, alpha, gamma):
    for steps in episodes:
        z = np.zeros_like(q)
        for s, a, r, s2, terminated, a2 in steps:
            if kind == "max" and q[s, a] < q[s].max():
                z[:] = 0
            error = r + (0 if terminated else gamma * next_value(kind, q, s2, a2, 0)) - q[s, a]
            z[s, a] = 1 if replacing else z[s, a] + 1
            q += alpha * error * z
            z *= gamma * lam
    return q


def online_lambda_return(episodes, q, lam, alpha, gamma):
    """The forward view, redone from the episode's start at every step."""
    for steps in episodes:
        at_start, bootstraps = q.copy(), []
        for horizon, (*_, s2, terminated, a2) in enumerate(steps, start=1):
            bootstraps.append(0 if terminated else q[s2, a2])
            targets, g = [], bootstraps[-1]
            for k in reversed(range(horizon)):
                g = steps[k][2] + gamma * ((1 - lam) * bootstraps[k] + lam * g)
                targets.insert(0, g)
            q = at_start.copy()
            for (s, a, *_), target in zip(steps, targets, strict=False):
                q[s, a] += alpha * (target - q[s, a])
    return q


def actor_critic(episodes, shape, gradient, lam, replacing, alpha, beta, gamma):
    v, p = np.zeros(shape[0]), np.zeros(shape)
    for steps in episodes:
        zv, zp = np.zeros_like(v), np.zeros_like(p)
        for s, a, r, s2, terminated, _ in steps:
            error = r + (0 if terminated else gamma * v[s2]) - v[s]
            direction = np.eye(shape[1])[a] - np.exp(p[s]) / np.exp(p[s]).sum()
            moved = slice(None) if gradient else a
            zv[s] = 1 + (0 if replacing else zv[s])
            zp[s, moved] = direction[moved] + (0 if replacing else zp[s, moved])
            v, p = v + alpha * error * zv, p + beta * error * zp
            zv, zp = gamma * lam * zv, gamma * lam * zp
    return v, p


def differential(episodes, q, kind, alpha, beta):
    rate = 0.0
    for steps in episodes:
        for s, a, r, s2, _, a2 in steps:
            error = r - rate + next_value(kind, q, s2, a2, 0) - q[s, a]
            rate += beta * error
            q[s, a] += alpha * error
    return q, rate


def maxmin(episodes, ensemble, chosen, alpha, gamma):
    steps = [step for episode in episodes for step in episode]
    for k, (s, a, r, s2, terminated, _) in zip(chosen, steps, strict=True):
        target = r + (0 if terminated else gamma * ensemble[:, s2].min(axis=0).max())
        ensemble[k, s, a] += alpha * (target - ensemble[k, s, a])
    return ensemble


def value_iteration(P, R, gamma, mask=True, sweeps=3000):
    v = np.zeros(len(P))
    for _ in range(sweeps):
        v = np.where(mask, (P * R).sum(axis=2) + gamma * P @ v, -np.inf).max(axis=1)
    return v
