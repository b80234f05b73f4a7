"""One run: training it, what it learned, and its grade."""
