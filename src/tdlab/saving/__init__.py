"""Saved files, and the migration of older ones."""
