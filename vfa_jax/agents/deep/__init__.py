"""Methods that are made for networks."""
