"""A container's limits, and the cache of compiled programs."""

import os
import platform
import subprocess
import sys

import pytest

import vfa_jax as vfa
from vfa_jax.results import cgroups
from vfa_jax.sweeps import machine


@pytest.mark.parametrize(
    ("own", "files", "workers"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        (
            "3:cpu,cpuacct:/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_workers_keep_to_a_quota_of_processor_time(own, files, workers, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "_GROUPS", tmp_path)
    monkeypatch.setattr(cgroups, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "is_cpu", lambda: True)
    assert machine.count_workers() == workers


@pytest.mark.slow
def test_a_bad_entry_in_the_cache_is_replaced(tmp_path):
    cache = tmp_path / "cache"
    (tmp_path / "c.yaml").write_text("{env: random_walk, agent: td, steps: 100}")

    def run(out):
        command = [sys.executable, "-m", "vfa_jax", "run", tmp_path / "c.yaml", "--out", out]
        env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        assert (
            b"warning" not in subprocess.run(command, env=env, capture_output=True).stderr.lower()
        )
        return vfa.load(out), {path: path.read_bytes() for path in cache.glob("*-cache")}

    first, entries = run(tmp_path / "first")
    largest = max(entries, key=lambda path: len(entries[path]))
    assert platform.python_version() in largest.name
    largest.write_bytes(bad := entries[largest][:999] + bytes(9) + entries[largest][1008:])
    second, mended = run(tmp_path / "second")
    assert second.equals(first)
    assert mended[largest] != bad
    assert run(tmp_path / "third")[1][largest] == mended[largest]
