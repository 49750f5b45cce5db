"""All that knows XLA: `cpu` makes a run one native routine, and `gpu` one kernel."""
