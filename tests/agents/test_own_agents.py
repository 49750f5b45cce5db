"""What users bring to an agent is used as they meant it, or refused."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from one_state import CONFIG, TD, OneState

import vfa_jax as vfa

pytestmark = pytest.mark.usefixtures("unoptimized")

KEY = jax.random.key(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "reference"),
    [("rprop", optax.rprop), (optax.inject_hyperparams(optax.adam), optax.adam)],
)
def test_an_optimizer_that_keeps_its_step_size_takes_ours(optimizer, reference):
    def by_optax(first, shares):
        transformation, w = reference(first), jnp.zeros(1)
        state = transformation.init(w)
        for share in shares:
            change, state = transformation.update(-(1 + 0.5 * w - w), state, w)
            w += share * change
        return float(w[0])

    config = CONFIG | {"agent": TD | {"optimizer": optimizer}, "steps": 4}
    swept = vfa.sweep(config | {"sweep": {"agent.step_size": [0.001, 0.1]}}).weights.values.ravel()
    assert swept == pytest.approx([by_optax(x, [1] * 4) for x in (0.001, 0.1)], rel=1e-5)
    falling = {"agent.step_size": {"start": 0.1, "end": 0, "steps": 4}}
    scheduled = vfa.sweep(config | {"sweep": {k: [x] for k, x in falling.items()}}).weights.item()
    assert scheduled == pytest.approx(by_optax(0.1, [1, 0.75, 0.5, 0.25]), rel=1e-5)


def test_an_optimizer_that_ignores_the_step_size_is_refused():
    with pytest.raises(vfa.ConfigError, match=r"agent\.optimizer: ignores"):
        vfa.optimizer(lambda alpha: optax.adam(1e-3))


class Uncorrected(vfa.Prediction):
    def init_memory(self, weights, choice, task):
        return choice

    def learn(self, state, transition, tick):
        target = transition.outcome.reward + transition.discount * transition.next_value
        x, ratio = transition.choice.x, self.ratio(transition)
        weights = vfa.semi_gradient_step(self.v, state.weights, x, target, self.alpha(tick), ratio)
        return weights, transition.choice

    def ratio(self, transition):
        return 1.0


class Corrected(Uncorrected):
    def ratio(self, transition):
        return transition.choice.ratio


def test_off_policy_learning_needs_the_ratio():
    walk = {"env": {"name": "random_walk", "params": {"states": 5}}, "steps": 16_000, "points": 1}
    off_policy = {"step_size": 0.005, "target_policy": [0.2, 0.8]}
    assert vfa.sweep(walk | {"agent": off_policy | {"name": Corrected}}).rmsve < 0.1
    for config in {"agent": off_policy | {"name": Uncorrected}}, {"env": "baird"}:
        with pytest.raises(vfa.ConfigError, match=r"target_policy.*ratio"):
            vfa.sweep(walk | {"agent": Uncorrected} | config)
    with pytest.raises(vfa.ConfigError, match="ratio"):
        vfa.train(Uncorrected(), vfa.make_task("baird"), KEY, steps=5)

    def weights(policy):
        agent = Uncorrected(target_policy=policy)
        return vfa.train(agent, vfa.make_task("random_walk"), KEY, steps=5, points=1).weights

    found = jax.vmap(weights)(jnp.array([[0.5, 0.5], [0.2, 0.8]]))
    assert np.isnan(found).all(1).tolist() == [False, True]


def test_exact_errors_serve_only_what_they_were_made_for():
    task, agent = vfa.make_task("random_walk", states=5), vfa.TD(discount=0.9)
    errors = vfa.ValueErrors.of(agent, task)

    def rmsve(agent, task):
        return vfa.train(agent, task, KEY, steps=5, points=1, measure=errors).metrics["rmsve"][0]

    for cause, other in {
        "discount": (vfa.TD(), task),
        "target_policy": (agent.replace(target_policy=(0.2, 0.8)), task),
        "features": (agent.replace(features=vfa.Inverted()), task),
        "task": (agent, vfa.make_task("random_walk", states=5, jump=2)),
    }.items():
        with pytest.raises(vfa.ConfigError, match=f"^measure: .*{cause}"):
            rmsve(*other)
    traced = jax.vmap(lambda x: rmsve(vfa.TD(discount=x), task))(jnp.array([0.9, 0.5]))
    assert np.isnan(traced).tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("base", [vfa.QLearning, vfa.TDC])
def test_a_subclass_and_a_measure_see_plain_weights_of_any_size(base):
    class Decaying(base):
        def learn(self, state, transition, tick):
            weights, memory = super().learn(state, transition, tick)
            return jax.tree.map(lambda w: (0.9 * w).astype(w.dtype), weights), memory

    def total(cls, groups):
        agent = cls(features=vfa.Aggregation(groups=groups), trace_decay=0.8)
        measure = lambda agent, state: {"total": state.weights.sum()}  # noqa: E731
        run = vfa.train(agent, vfa.make_task(OneState), KEY, steps=30, points=1, measure=measure)
        return run.metrics["total"].item()

    for cls in Decaying, base:
        assert total(cls, 5000) == pytest.approx(total(cls, 2), rel=1e-5)


class Colliding(vfa.Features):
    size, binary, squared_norm = 3, True, 3

    def __call__(self, observation):
        return vfa.Sparse(jnp.array([1, 2, 1]))


def test_a_replacing_trace_is_1_where_indices_collide():
    agent = TD | {"trace": "replacing"}
    config = CONFIG | {"features": Colliding, "agent": agent, "steps": 1}
    results = vfa.sweep(config | {"sweep": {"agent.trace_decay": [0, 0.5]}})
    assert results.weights.values.ravel() == pytest.approx([0, 0.1, 0.1] * 2)


@pytest.mark.slow
def test_a_network_starts_from_given_parameters():
    config = CONFIG | {"features": None, "network": {"name": "mlp", "hidden": 3}, "steps": 5}
    trained = vfa.restore(vfa.sweep(config), {"env": OneState}).weights

    def from_parameters(given):
        results = vfa.sweep(config | {"agent": TD | {"step_size": 0, "initial_weights": given}})
        return vfa.restore(results, {"env": OneState}).weights

    for given in trained, {"params": trained}:
        chex.assert_trees_all_equal(from_parameters(given), trained)
    with pytest.raises(vfa.ConfigError, match=r"initial_weights\.Dense_1\.\w+: is absent"):
        from_parameters({"Dense_0": trained["Dense_0"]})
