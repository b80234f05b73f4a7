"""Gymnasium: its tables, compiled twins of its physics, and exports to it."""
