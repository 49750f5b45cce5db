import gc

import jax
import pytest
from hypothesis import settings

from vfa_jax import native
from vfa_jax.sweeps import machine, programs

# Much of the suite's time is tracing, where the collector would go over jaxprs that all stay alive.
gc.set_threshold(100_000, 50, 100)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: _compiled.append(event) if "backend_compile" in event else None
)


@pytest.fixture
def compilations():
    """A list that grows with each compilation."""
    _compiled.clear()
    return _compiled


@pytest.fixture
def ordinary_path(monkeypatch):
    """Call it, and later sweeps go all at once through vmap, as on a TPU."""

    def switch():
        monkeypatch.setattr(programs, "_in_turn", lambda signature: None)
        monkeypatch.setattr(machine, "runs_kernels", lambda: False)

    return switch


@pytest.fixture
def native_only(monkeypatch):
    """Fails a sweep on a CPU that falls back to the ordinary path."""
    compile_native = native.compile_native

    def or_fail(*arguments, **options):
        compiled = compile_native(*arguments, **options)
        assert compiled is not None
        return compiled

    monkeypatch.setattr(native, "compile_native", or_fail)
