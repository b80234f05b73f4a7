"""The one learning loop, its driver, random streams, labels and the policy protocol."""
