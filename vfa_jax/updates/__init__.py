"""The equations: weights and experience in, new weights out."""
