"""Summaries of results. This layer knows nothing of JAX."""
