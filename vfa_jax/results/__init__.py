"""The dataset and its folder, without JAX."""
