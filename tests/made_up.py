"""Results with chosen numbers, laid out as a sweep's are."""

import json

import numpy as np
import xarray as xr

from vfa_jax.schema.failure import worst

HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    r"_$\frac{$ & 5% #1 ~^\ {{7*7}}",
    '=HYPERLINK("x"), ../../up',
    "[*] TD(λ) é 日本\x07--",
]
KEYS = {"agent": "agents", "env": "env.name", "states": "env.params.states", "trial": "search"}


def results(curves, metric="episode_return", diverged=None, **grid):
    """`curves` is (*grid, seeds, points). A diverged run fails at its second point."""
    curves = np.array(curves, np.float32)
    dims, (*_, seeds, points) = [*grid, "seed", "step"], curves.shape
    diverged = np.zeros(curves.shape[:-1], bool) | (False if diverged is None else diverged)
    rates = np.zeros_like(curves)
    rates[diverged, 1:], curves[diverged, 1:] = worst("reward_rate"), worst(metric)
    config = {"env": {"name": "made_up"}, "agent": {"name": "td"}, "steps": 100 * points}
    return xr.Dataset(
        {
            "reward_rate": (dims, rates),
            metric: (dims, curves, {"long_name": metric}),
            "diverged": (dims[:-1], diverged),
        },
        grid | {"seed": range(seeds), "step": 100 * np.arange(1, points + 1)},
        {
            "format_version": 2,
            "config": json.dumps(config),
            "dimensions": json.dumps({dim: KEYS.get(dim, f"agent.{dim}") for dim in grid}),
            "versions": json.dumps({"vfa-jax": "0.1.0"}),
        },
    )


def scoring(scores, metric="episode_return", diverged=None, **grid):
    """Flat curves, with these scores as (*grid, seeds)."""
    return results(np.repeat(np.array(scores, float)[..., None], 2, -1), metric, diverged, **grid)


def learning(seeds=8, points=20, metric="episode_return", **grid):
    """Noisy curves that learn best in the middle of each dimension, and diverge at the far end."""
    rng, shape = np.random.default_rng(0), [len(values) for values in grid.values()]
    places = np.meshgrid(*(np.linspace(-1, 1.2, n) for n in shape), indexing="ij")
    speed = np.exp(-sum(x**2 for x in places))[..., None] * rng.lognormal(1.5, 0.3, (*shape, seeds))
    error = 0.1 + np.exp(-speed[..., None] * np.linspace(0, 2, points))
    error *= rng.lognormal(0, 0.1, error.shape)
    diverged = (
        rng.random((*shape, seeds)) < np.asarray(sum(places) > 1.1 * len(shape))[..., None] / 2
    )
    return results(error if metric == "rmsve" else -1000 * error, metric, diverged, **grid)


def only(data, ran):
    """The sweep before the other runs were done."""
    ran = data.diverged.copy(data=np.broadcast_to(ran, data.diverged.shape))
    curves = {name: x.where(ran) for name, x in data.items() if "step" in x.dims}
    partial = data.assign(curves | {"ran": ran, "diverged": data.diverged & ran})
    return partial.assign_attrs(missing_runs=int((~ran).sum()))


def searched(data, **keys):
    """With a coordinate along `trial`, or `agent` and `trial`, for each key: (scale, values)."""
    for name, (scale, values) in keys.items():
        dims = ("agent", "trial")[-np.ndim(values) :]
        data = data.assign_coords({name: (dims, values, {"key": f"agent.{name}", "scale": scale})})
    return data


def search(trials=40, **more):
    """A search of the step size and λ."""
    decays = np.random.default_rng(0).permutation(np.linspace(0, 1, trials))
    data = learning(**more, trial=range(trials))
    return searched(
        data, step_size=("log", np.geomspace(1e-4, 1, trials)), trace_decay=("linear", decays)
    )


def stored(data, folder):
    folder.mkdir(parents=True, exist_ok=True)
    data.to_netcdf(folder / "results.nc", engine="h5netcdf")
    return folder
