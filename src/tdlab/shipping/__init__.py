"""A finished policy: its table of decisions, a simple rule for it, and a file that acts as it."""
