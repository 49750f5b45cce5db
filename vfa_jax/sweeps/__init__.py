"""A config is planned, run and restored."""
