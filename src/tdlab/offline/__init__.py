"""From logged steps to a policy."""
