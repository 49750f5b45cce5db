"""Methods that learn from each step, or each episode, as it comes."""
