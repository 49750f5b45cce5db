"""The built-in tasks, as gymnax environments."""
