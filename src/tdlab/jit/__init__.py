"""The only code that knows how Numba works."""
