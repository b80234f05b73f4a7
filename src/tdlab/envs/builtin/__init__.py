"""Gridworlds and the textbook's examples."""
