"""The update rules, one short file a family, and what they are built from."""
