"""One run: `train`, what it returns, and the step-wise agent."""
