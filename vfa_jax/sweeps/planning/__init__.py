"""From a checked config to compiled programs."""
