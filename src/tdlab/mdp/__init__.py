"""The sparse model, the counted model, and solvers that take only a model."""
