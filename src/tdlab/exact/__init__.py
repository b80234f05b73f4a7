"""Exact answers from a model: evaluation and optimal control."""
