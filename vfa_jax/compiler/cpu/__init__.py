"""Rewrites that let a run be one native routine, and make that fast."""
