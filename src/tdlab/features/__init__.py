"""From a raw observation to a state, or to features."""
