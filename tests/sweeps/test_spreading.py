"""However a sweep is split among real processes and devices, it gives the same results."""

import json
import os
import signal
import subprocess
import sys
import time

import distributed
import pytest
import xarray as xr
from interruptions import WALK

import vfa_jax as vfa
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.running import cluster
from vfa_jax.sweeps.running.collector import Collector

LONG = WALK | {"steps": 3_000_000, "seeds": 7}
EAGER = "from vfa_jax.sweeps.running import journal; journal.SHORTEST_WAIT = 0.01; "
COMMAND = "from vfa_jax.cli import app; app()"
WATCHED = """
import atexit, jax, sys, vfa_jax.sweeps.api
assert "jax.experimental.pallas" not in sys.modules  # only a kernel needs it
say = lambda text: print(text, flush=True)
jax.monitoring.register_event_listener(
    lambda name, **_: "/cache_" in name and say(name.split("_")[-1])
)
atexit.register(lambda: say(repr(jax.config.jax_compilation_cache_dir)))
"""
PATIENCE = 240


@pytest.fixture(scope="module")
def plain():
    return vfa.sweep(LONG, progress=False)


@pytest.fixture
def start(tmp_path):
    """Starts Python with these arguments. No process outlives the test."""
    (tmp_path / "long.yaml").write_text(json.dumps(LONG))
    started = []

    def start(*arguments, **environment):
        options = {"stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=os.environ | environment, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def run(start, *options, before="", **environment):
    line = "run", "long.yaml", "--out", "out", *options
    return start("-c", "import gc; gc.disable()\n" + before + COMMAND, *line, **environment)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache on Linux")
def test_killed_twice_and_resumed_with_the_program_compiled_once(plain, start, tmp_path):
    own = {"XDG_CACHE_HOME": str(tmp_path / "home"), "JAX_COMPILATION_CACHE_DIR": ""}
    missing, seen, said = [], set(), []
    for how, status in (signal.SIGKILL, -9), (signal.SIGTERM, 143):
        process = run(start, before=WATCHED + EAGER, **own)
        wait_until(lambda seen=seen, process=process: stored(tmp_path) - seen or process.poll())
        process.send_signal(how)
        said.append(set(process.communicate(timeout=PATIENCE)[0].split()))
        assert process.returncode == status
        seen = stored(tmp_path)
        missing.append(vfa.load(tmp_path / "out").missing_runs)
    assert 21 > missing[0] > missing[1] > 0
    xr.testing.assert_identical(vfa.sweep(LONG, out=tmp_path / "out"), plain)
    if machine.is_cpu():  # elsewhere, fewer runs may get a narrower program
        assert said == [{"misses"}, {"hits", "''"}]
    assert list(tmp_path.glob("home/vfa-jax/*/*-cache"))


def stored(folder):
    return set(folder.glob("out/parts/*.runs"))


@pytest.mark.slow
def test_shards_at_once_and_one_of_them_twice(plain, start, tmp_path):
    shards = [run(start, "--shard", f"{i}/2", before=EAGER) for i in (0, 1)]
    wait_until(lambda: any(tmp_path.glob("out/parts/*.sweep")))
    vfa.sweep(LONG, out=tmp_path / "out", shard="1/2")
    assert [shard.wait(PATIENCE) for shard in shards] == [0, 0]
    xr.testing.assert_identical(vfa.load(tmp_path / "out" / "results.nc"), plain)
    xr.testing.assert_identical(vfa.load(tmp_path / "out"), plain)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["sarsa", "td"])
def test_shards_share_out_every_run_once(agent):
    shards = [vfa.sweep(WALK | {"agent": agent}, shard=(i, 3)).ran for i in range(3)]
    assert (sum(shard.astype(int) for shard in shards) == 1).all()
    assert all(3 <= shard.sum() <= 6 for shard in shards)


@pytest.mark.parametrize("shard", ["3/3", "-1/3", "1", "0/0", "a/b", (1, 2, 3)])
def test_a_bad_shard_is_refused(shard):
    with pytest.raises(vfa.ConfigError, match="shard: must be i/n"):
        vfa.sweep(WALK, shard=shard)


@pytest.mark.slow
def test_four_devices_with_an_uneven_number_of_runs(plain, start, tmp_path):
    spy = (
        "from vfa_jax.sweeps.running.worker import _Launches as L; run = L.run; "
        "L.run = lambda *a: (x := run(*a), print('on', *x.action.devices(), end='\\n'))[0]; "
    )
    process = run(start, before=spy, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    shown = process.communicate(timeout=PATIENCE)[0].lower().replace("tfrt_cpu_", "cpu:")
    assert process.returncode == 0
    assert sum(f"cpu:{i}" in shown for i in range(4)) > 1
    if json.loads(plain.attrs["hardware"])["backend"] == "cpu":
        xr.testing.assert_identical(vfa.load(tmp_path / "out"), plain)


@pytest.mark.slow
def test_dask_with_late_workers_and_a_lost_one(plain, start, tmp_path, monkeypatch):
    local, found = ("--host", "127.0.0.1", "--no-dashboard"), tmp_path / "scheduler.json"
    dask = "-m", "dask"
    where = "--scheduler-file", found
    start(*dask, "scheduler", *local, "--port", 0, "--dashboard-address", "127.0.0.1:0", *where)
    options = *local, "--dashboard-address", "127.0.0.1:0", "--nthreads", 1, "--no-nanny", *where
    wait_until(found.exists)
    finished, workers = Collector.finished, []

    def join(warning):
        assert "has no workers" in warning
        workers.extend(start(*dask, "worker", *options) for _ in range(2))
        client.wait_for_workers(2, PATIENCE)

    def then_kill(collector, piece):
        finished(collector, piece)
        if collector.results.ran.sum() > 5:
            workers[0].kill()

    monkeypatch.setattr(cluster._log, "warning", join)
    monkeypatch.setattr(Collector, "finished", then_kill)
    monkeypatch.setattr(cluster, "_LONGEST_TASK_SECONDS", 0.02)  # so that runs move between workers
    with distributed.Client(scheduler_file=found) as client:
        xr.testing.assert_identical(vfa.sweep(LONG, tmp_path / "out", scheduler=client), plain)
        assert workers[0].wait(PATIENCE) == -9
        by_address = vfa.sweep(WALK, scheduler=client.scheduler.address)
    xr.testing.assert_identical(by_address, vfa.sweep(WALK))
    xr.testing.assert_identical(vfa.load(tmp_path / "out"), plain)
