"""Gridworlds, the textbook's examples, and tasks that need exploring."""
