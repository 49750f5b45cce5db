import jax
import pytest
from hypothesis import settings

from vfa_jax import native
from vfa_jax.sweeps import programs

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
    """Call it, and later sweeps go as they do on an accelerator: all at once, through vmap."""
    return lambda: monkeypatch.setattr(programs, "_in_turn", lambda signature: None)


@pytest.fixture
def native_only(monkeypatch):
    """Fails a sweep on a CPU that falls back to the ordinary path."""
    compile_native = native.compile_native

    def or_fail(*arguments):
        compiled = compile_native(*arguments)
        assert compiled is not None
        return compiled

    monkeypatch.setattr(native, "compile_native", or_fail)
