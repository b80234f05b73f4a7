"""Environments whose transitions are known exactly."""
