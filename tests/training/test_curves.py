"""Curves of a user's own: an agent's probes, and a config's functions of the weights."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from one_state import CONFIG, TD

import vfa_jax as vfa

pytestmark = pytest.mark.usefixtures("unoptimized")

STEP_SIZES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
SHORT = CONFIG | {"agent": TD | {"step_size": 0.1}, "steps": 8, "points": 4}
SWEEP = {"sweep": {"agent.step_size": STEP_SIZES.tolist()}}
# w ← w + α(1 + w/2 − w), from 0
WEIGHTS = 2 * (1 - (1 - STEP_SIZES[:, None] / 2) ** np.array([2, 4, 6, 8]))


def multiples(weights):
    return weights[0] * jnp.arange(8.0)  # as many as there are settings side by side


class Showing(vfa.TD):
    def probes(self, state):
        return {"multiples": multiples(state.weights), "fixed": jnp.arange(8.0)}


@pytest.mark.parametrize(
    "asked",
    [
        {"curves": {"multiples": multiples}},
        {"agent": SHORT["agent"] | {"name": Showing}, "record": ["multiples", "fixed"]},
    ],
    ids=["by the config", "by the agent"],
)
def test_a_vector_is_a_curve(asked, tmp_path):
    results = vfa.sweep(SHORT | SWEEP | asked, tmp_path)
    assert results.multiples.dims == ("step_size", "seed", "step", "multiples_0")
    expected = WEIGHTS[..., None] * np.arange(8)
    np.testing.assert_allclose(results.multiples[:, 0], expected, rtol=1e-5)
    assert "fixed" not in results or (results.fixed == np.arange(8)).all()
    xr.testing.assert_identical(vfa.load(tmp_path), results)
    assert vfa.report(tmp_path).exists()


def test_a_function_is_part_of_what_a_folder_holds(tmp_path):
    def config(factor, **changes):
        return SHORT | {"curves": {"scaled": lambda w: factor * w.sum()}} | changes

    assert vfa.sweep(config(2), tmp_path).scaled[0].values == pytest.approx(2 * WEIGHTS[0])
    assert vfa.sweep(config(3)).scaled[0].values == pytest.approx(3 * WEIGHTS[0])
    grown = vfa.sweep(config(2, seeds=2), tmp_path)
    assert vfa.stats.scores(grown, "scaled", last=0, better="higher")[1] == grown.scaled[0, -1]
    with pytest.raises(vfa.ConfigError, match=r"^curves\.scaled: your code now computes"):
        vfa.sweep(config(3), tmp_path)


def test_a_failed_run_is_infinitely_bad_in_every_entry():
    config = SHORT | {"curves": {"multiples": "test_curves:multiples"}}
    results = vfa.sweep(config | {"sweep": {"agent.step_size": [0.1, 1e30]}})
    assert np.isfinite(results.multiples[0]).all()
    assert (results.multiples[1] == np.inf).all()


@pytest.mark.parametrize(
    ("curves", "message"),
    [
        ([multiples], "curves: must map names to functions"),
        ({"a/b": multiples}, "curves: the name 'a/b' must be"),
        ({"norm": "norm"}, "curves.norm: must be a function"),
        ({"weights": multiples}, "curves.weights: results use this name"),
        ({"norm": lambda w: float(w[0])}, "curves.norm: fails on the agent's weights"),
        ({"both": lambda w: {"w": w}}, "both: is a dict"),
    ],
)
def test_a_bad_curve_is_refused(curves, message):
    with pytest.raises(vfa.ConfigError, match=f"^{message}"):
        vfa.sweep(SHORT | {"curves": curves})
