"""An observation becomes a vector, and a value; weights, traces and optimizers."""
