"""What a policy is worth: `solve`, `evaluate` and grades."""
