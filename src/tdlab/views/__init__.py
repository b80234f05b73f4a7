"""Text, plots, animations and notebook displays."""
