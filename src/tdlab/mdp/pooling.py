"""Estimating many probabilities at once, by empirical Bayes.

A task's randomness is often alike from state to state: the same chance of a slip, or of a demand.
So the distribution of all its outcomes' probabilities is fitted by maximum likelihood (Kiefer and
Wolfowitz, 1956), and each is then estimated by its posterior mean. Where probabilities have
nothing in common, the fitted distribution is broad, and they stay near their frequencies.
"""

import numpy as np

from tdlab.util.types import Array

# Candidate probabilities, evenly spaced in units of a frequency's standard error.
GRID = np.sin(np.linspace(0, np.pi / 2, 161)[1:]) ** 2
# With more trials, a frequency is finer than the grid, and is left as it is.
MOST_TRIALS = 2000
ROUNDS = 40


def pooled_probabilities(count: Array, trials: Array) -> Array:
    """Take how often each outcome was seen (at least once), and how often its pair was tried."""
    estimate, few = count / trials, trials <= MOST_TRIALS
    if not few.any():
        return estimate
    key = trials[few].astype(np.int64) * (MOST_TRIALS + 1) + count[few].astype(np.int64)
    kinds, kind_of, repeats = np.unique(key, return_inverse=True, return_counts=True)
    n, k = (each[:, None] for each in np.divmod(kinds, MOST_TRIALS + 1))
    log_miss = np.log(np.maximum(1 - GRID, 1e-12))
    log_likelihood = k * np.log(GRID) + (n - k) * log_miss
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    # Rare outcomes are the likeliest to have been missed. Each pair's shares k / n add up to 1.
    exposure = (repeats[:, None] * k / n * -np.expm1(n * log_miss)).sum(axis=0)
    prior = 1 / GRID
    for _ in range(ROUNDS):  # Expectation-maximisation. BLAS would round by its threads.
        evidence = np.einsum("ij,j->i", likelihood, prior)
        prior = prior * np.einsum("ij,i->j", likelihood, repeats / evidence) / exposure
    posterior = likelihood * prior
    estimate[few] = ((posterior * GRID).sum(axis=1) / posterior.sum(axis=1))[kind_of]
    return estimate
