"""The one agent-environment loop."""
