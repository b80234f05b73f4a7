"""Users' step functions."""
