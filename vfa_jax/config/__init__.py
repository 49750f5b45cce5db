"""From a file to checked agents and tasks."""
