"""Plumbing that knows nothing of learning: checks, text layout, safe writes, intervals."""
