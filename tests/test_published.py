"""Figures of Sutton and Barto (2018), through `vfa.sweep`. A model read the plots' values."""

import numpy as np
import pytest

import vfa_jax as vfa

DECAYS = [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1]
MINIMA = {
    "lambda_return": [0.347, 0.276, 0.262, 0.286, 0.324, 0.368, 0.422, 0.491],  # figure 12.3
    "td": [0.347, 0.277, 0.266, 0.292, 0.333, 0.378, 0.433, 0.502],  # 12.6
    "true_online_td": [0.347, 0.276, 0.259, 0.280, 0.316, 0.360, 0.414, 0.491],  # 12.8
}


@pytest.mark.parametrize("name", MINIMA)
def test_the_19_state_walk(name):
    results = vfa.sweep(
        {
            "env": "random_walk",
            "agent": name,
            "episodes": 10,
            "seeds": 1000,  # a standard error of about 0.002
            "sweep": {
                "agent.trace_decay": DECAYS,
                "agent.step_size": {"log": [0.01, 1], "num": 48},
            },
        }
    )
    minima = results.rmse.mean(["seed", "episode"], skipna=False).min("step_size")
    np.testing.assert_allclose(minima, MINIMA[name], atol=0.012)


def test_figure_12_10():
    results = vfa.sweep(
        {
            "env": {"name": "MountainCar-v0", "max_steps_in_episode": 1e6, "max_position": 0.5},
            "features": {"name": "tile_coding", "tilings": 8, "tiles": 8},
            "agent": {"name": "sarsa", "discount": 1, "trace": "replacing", "epsilon": 0},
            "episodes": 50,
            "seeds": 100,
            "sweep": {
                "agent.step_size": [0.5 / 8, 1 / 8],
                "agent.trace_decay": [0, 0.68, 0.84, 0.92, 0.96, 0.98, 0.99],
            },
        }
    )
    published = [[283, 251, 229, 210, 194, 200, 209], [235, 211, 196, 183, 184, 186, 198]]
    steps = results.episode_length.mean(["seed", "episode"], skipna=False)
    np.testing.assert_allclose(steps, published, rtol=0.05)
