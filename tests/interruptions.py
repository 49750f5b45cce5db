"""Stopping a sweep at a known point, and watching what it computes."""

import contextlib
from unittest import mock

import pytest

from vfa_jax.sweeps import work
from vfa_jax.sweeps.running import journal
from vfa_jax.sweeps.running.collector import Collector

WALK = {
    "env": "random_walk",
    "agent": {"name": "sarsa", "trace_decay": 0.5},
    "steps": 400,
    "points": 4,
    "seeds": 4,
    "record": ["weights"],
    "sweep": {"agent.step_size": [0.1, 0.2, 0.4]},
}


@contextlib.contextmanager
def counting_steps(steps_per_launch=None, stop_after=None):
    """Yields a list of the steps that are computed. A sweep is interrupted after `stop_after`."""
    counted, progressed = [], Collector.progressed

    def count(collector, runs, steps):
        counted.append(steps)
        progressed(collector, runs, steps)
        if stop_after is not None and sum(counted) > stop_after:
            raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Collector, "progressed", count))
        if steps_per_launch:
            fixed = lambda pace, *_: pace._replace(steps_per_launch=steps_per_launch)  # noqa: E731
            stack.enter_context(mock.patch.object(work.Pace, "after", fixed))
        if stop_after is not None:
            stack.enter_context(mock.patch.object(journal.Journal, "patience", 0))
            stack.enter_context(pytest.raises(KeyboardInterrupt))
        yield counted


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
