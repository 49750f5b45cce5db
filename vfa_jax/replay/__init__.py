"""A buffer of transitions, and drawing from it."""
