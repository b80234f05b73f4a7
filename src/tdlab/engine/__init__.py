"""The one learning loop, and the only code that knows how Numba works."""
