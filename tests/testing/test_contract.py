"""Every registered agent keeps the contract."""

import jax
import numpy as np
import pytest
from toy_tasks import DEEP, overlapping

import vfa_jax as vfa
from vfa_jax.schema.validation import keys_of
from vfa_jax.testing import AGENT_RULES
from vfa_jax.testing.agent_trial import AgentTrial, weights_in

NETWORK = {"hidden": (4,), "activation": "tanh", "sparsity": 0.0}
SMALL = {
    "batch_size": 4,
    "buffer_size": 16,
    "learning_starts": 3,
    "optimizer": vfa.optimizer("sgd"),
}
SMALL |= {"environments": 2, "rollout": 2, "minibatches": 2, "epsilon": 0.5}

pytestmark = [pytest.mark.parametrize("name", vfa.AGENTS), pytest.mark.usefixtures("unoptimized")]


def make(name, trace_decay=0.6):
    cls, step_size = vfa.AGENTS[name], 0.05
    traced = {"trace_decay": trace_decay} if "trace_decay" in keys_of(cls) else {}
    if name in DEEP:
        own = {key: value for key, value in SMALL.items() if key in keys_of(cls)}
        return cls(network=vfa.MLP(**NETWORK), step_size=step_size / 10, **own, **traced)
    features = vfa.from_function(overlapping)
    if "step_size" not in keys_of(cls):
        # On so few steps, fitted Q iteration really diverges unless the ridge is large.
        return cls(features=features, ridge=100 * step_size, **traced)
    return cls(features=features, step_size=step_size, initial_weights=0.1, **traced)


def main_number(name):
    return "step_size" if "step_size" in keys_of(vfa.AGENTS[name]) else "ridge"


@pytest.mark.slow
def test_an_agent_keeps_the_contract(name, compilations):
    trial = AgentTrial(make(name), numbers=[main_number(name)])
    with jax.numpy_rank_promotion("raise"):
        assert trial.compiled_episode
    # Every agent's settings learn side by side in test_agent_equations.
    AGENT_RULES.enforce(name, trial, skip=["side_by_side", "gradients"])
    assert trial.among_strangers.diverged.tolist() == [False, True, False]
    compilations.clear()
    runs, swept = trial.runs(), trial.swept({})
    assert not compilations
    assert "through_vmap" not in swept or jax.default_backend() != "cpu"
    assert not np.allclose(*runs.weights[:2])
    # Closer than the contract asks of large weights.
    np.testing.assert_allclose(weights_in(swept), runs.weights[:2], atol=1e-5)
    np.testing.assert_allclose(swept.episode_return, runs.metrics["episode_return"][:2], atol=1e-5)


@pytest.mark.slow
def test_the_gradient_through_a_run_matches_finite_differences(name):
    """At λ = 0, where a shortcut must not hide the slope."""
    numbers = {main_number(name), "trace_decay"} & {*keys_of(vfa.AGENTS[name])}
    trial = AgentTrial(make(name, trace_decay=0.0), steps=25, numbers=numbers)
    AGENT_RULES.enforce(name, trial, skip={*AGENT_RULES} - {"gradients"})
    assert trial.slopes[main_number(name)].gradient != 0
    gradients, differences, _ = np.transpose([*trial.slopes.values()])
    np.testing.assert_allclose(gradients, differences, rtol=1e-4, atol=1e-7)
