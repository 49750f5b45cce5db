"""Exact answers from a finite model."""
