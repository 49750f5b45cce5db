"""The textbook tasks as gymnax environments, and one adapter for any environment."""
