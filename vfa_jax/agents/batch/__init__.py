"""Methods that learn from all the steps so far."""
