import collections
import gc
import os
from unittest import mock

import jax
import jax.numpy as jnp
import pytest
from hypothesis import settings

import vfa_jax as vfa
from vfa_jax.compiler import native

# Much of the suite's time is tracing, where the collector would go over jaxprs that all stay alive.
gc.set_threshold(100_000, 50, 100)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# Most of the suite's time would go to generating good code for programs that run for milliseconds,
# so XLA is told not to try. Native routines depend on how it compiles them, and keep the options
# that users have unless a test asks for `unoptimized`. So does any process that a test starts.
_usual = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
_flags = "--xla_cpu_parallel_codegen_split_count=1 "
with mock.patch.dict(os.environ, XLA_FLAGS=_flags + os.getenv("XLA_FLAGS", "")):
    jnp.zeros(1)  # XLA reads its flags once, so nothing above may import gymnax
jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
native._OPTIONS.update(_usual)
jax.config.update("jax_enable_compilation_cache", False)
jax.config.update("jax_traceback_in_locations_limit", 0)
_trial = native.compiles_for_caller
native.compiles_for_caller = lambda closed: True  # a routine that does not compile then fails

_compiled, _unoptimized_programs = [], collections.OrderedDict()
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: _compiled.append(event) if "backend_compile" in event else None
)


def pytest_collection_modifyitems(items):
    """An agent's tests share compiled programs, so they follow one another, on one worker."""

    def agent(item):
        name = getattr(item, "callspec", None) and item.callspec.params.get("name")
        return name if isinstance(name, str) and name in vfa.AGENTS else ""

    items.sort(key=agent)


def pytest_runtest_logfinish():
    """What outlives a test is in JAX's caches, so later collections need not go over it."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shared_programs(tmp_path_factory):
    """The processes that tests start keep their compiled programs here, and not in the home."""
    folder = tmp_path_factory.mktemp("programs")
    with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(folder)):
        yield


@pytest.fixture
def compilations():
    """A list that grows with each compilation."""
    _compiled.clear()
    return _compiled


@pytest.fixture
def trials(monkeypatch):
    """Routines for a caller are tried first, as for users. A list of whether each compiled."""
    found = []
    monkeypatch.setattr(
        native, "compiles_for_caller", lambda closed: found.append(_trial(closed)) or found[-1]
    )
    return found


@pytest.fixture
def unoptimized(monkeypatch):
    """Native routines compile in half the time. They round otherwise, so they are kept apart."""
    monkeypatch.setattr("vfa_jax.sweeps.planning.program_cache._kept", _unoptimized_programs)
    for key in _usual:
        monkeypatch.delitem(native._OPTIONS, key)


@pytest.fixture
def ordinary_path(monkeypatch):
    """Call it, and later sweeps go all at once through vmap, as on a TPU."""

    def switch():
        monkeypatch.setattr("vfa_jax.sweeps.planning.programs._sequential", lambda signature: None)
        monkeypatch.setattr("vfa_jax.sweeps.machine.runs_kernels", lambda: False)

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
