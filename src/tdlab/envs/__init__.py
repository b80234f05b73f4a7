"""Environments: models, gridworlds, Gymnasium, compiled physics and users' simulators."""
