"""One update of each deep agent against NumPy, with the gradients written out."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vfa_jax as vfa
from vfa_jax.compiler.native import compile_native

SPEC = vfa.make_task("MountainCar-v0").spec
NETWORK = vfa.MLP(hidden=(40,), activation="tanh", layer_norm="none", sparsity=0.0)
SHARED = {"network": NETWORK, "optimizer": vfa.optimizer("sgd"), "step_size": 0.1, "discount": 0.9}
REPLAYING = SHARED | {
    "batch_size": 32,
    "buffer_size": 40,
    "learning_starts": 0,
    "max_gradient_norm": None,
}
RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)
STEPS = vfa.Experience(
    RANDOM.normal(size=(12, 2)).astype(np.float32),
    2 * RANDOM.normal(size=12).astype(np.float32),
    RANDOM.normal(size=(12, 2)).astype(np.float32),
    np.arange(12) == 3,
    np.arange(12) == 7,
    RANDOM.integers(0, 3, 12).astype(np.int32),
)


def tick(step):
    return vfa.Tick(jnp.int32(step), jnp.int32(0), KEY, jnp.float32(0.5))


def flat(parameters):
    """Both layers' biases and kernels."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(parameters)]).astype(float)


def forward(w, s, dueling=False):
    """The action values, the hidden layer, and each action value's gradient."""
    outputs = 3 + dueling
    b1, w1, b2, w2 = np.split(w, [40, 120, 120 + outputs])
    w1, w2 = w1.reshape(2, 40), w2.reshape(40, outputs)
    head = np.vstack([np.ones(3), np.eye(3) - 1 / 3]) if dueling else np.eye(3)
    hidden, gradients = np.tanh(s @ w1 + b1), []
    for column in head.T:
        back = w2 @ column * (1 - hidden**2)
        gradients.append(flat([back, np.outer(s, back), column, np.outer(hidden, column)]))
    return (hidden @ w2 + b2) @ head, hidden, gradients


def window(t, n):
    """The reward, the discount and the last step of up to n steps from t."""
    reward, discount = 0.0, 1.0
    for last in range(t, min(t + n, 12)):
        reward += discount * STEPS.rewards[last]
        discount *= 0.9 * (not STEPS.terminated[last])
        if STEPS.terminated[last] or STEPS.truncated[last]:
            break
    return reward, discount, last


def after_steps(agent, size=1):
    state = agent.init(KEY, SPEC)
    for t in range(0, 12, size):
        state = agent.observe(state, jax.tree.map(lambda x, t=t: x[t : t + size], STEPS), tick(t))
    return state


def digest(agent, state, step):
    """As a sweep on a CPU compiles it."""
    on_cpu = jax.default_backend() == "cpu"
    compiled = compile_native(agent.digest, state, tick(step)) if on_cpu else jax.jit(agent.digest)
    after = compiled(state, tick(step))
    chex.assert_trees_all_equal_shapes_and_dtypes(after, state)
    return after


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber"},
        {"double": True},
        {"dueling": True},
        {"n": 3},
        {"prioritized": True},
        {"max_gradient_norm": 0.05},
        {"replay": False, "train_every": 2, "n": 2},
        {"target_network": False},
        {"target_update_every": 12},
        {"target_update_every": 1, "target_step_size": 0.25},
        {"optimizer": vfa.optimizer("adam")},
    ],
    ids=lambda options: ",".join(options),
)
def test_one_dqn_update(options):
    agent = vfa.DQN(**REPLAYING | options).bind(SPEC)
    state, importance = after_steps(agent), np.ones(32)
    if agent.target_network:
        state = state._replace(second=agent.value_function.init(jax.random.key(1)))
    times = 11 - np.asarray(agent.buffer.draw(state.ring, KEY, 32)) if agent.replay else [10, 9]
    if agent.prioritized:
        state = state._replace(priorities=state.priorities.set(jnp.arange(12), jnp.arange(1.0, 13)))
        times = np.asarray(state.priorities.draw(KEY, 32)[0])
        importance = (12 * (times + 1) / 78) ** -0.4
    w = flat(agent.weights(state))
    target, errors, direction = flat(state.second) if agent.target_network else w, [], 0
    for t, weight in zip(times, importance / importance.max(), strict=False):
        (reward, discount, last), action = window(t, agent.n), STEPS.actions[t]
        online, frozen = (
            forward(x, STEPS.next_observations[last], agent.dueling)[0] for x in (w, target)
        )
        q, _, gradients = forward(w, STEPS.observations[t], agent.dueling)
        errors.append(
            reward + discount * frozen[(online if agent.double else frozen).argmax()] - q[action]
        )
        slope = np.clip(errors[-1], -1, 1) if agent.loss == "huber" else errors[-1]
        direction += weight * slope * gradients[action] / len(times)
    direction *= min(1, (agent.max_gradient_norm or np.inf) / np.linalg.norm(direction))
    if "optimizer" in options:  # Adam's first step
        direction = direction / (np.abs(direction) + 1e-8)

    after, expected = digest(agent, state, 12), w + 0.1 * direction
    np.testing.assert_allclose(flat(agent.weights(after)), expected, atol=1e-5)
    if agent.target_network:
        share = agent.target_step_size * (12 % agent.target_update_every == 0)
        np.testing.assert_allclose(
            flat(after.second), target + share * (expected - target), atol=1e-5
        )
    if agent.prioritized:
        np.testing.assert_allclose(
            after.priorities.levels[0].ravel()[times], np.abs(errors) ** 0.6, rtol=1e-3
        )


def test_nothing_is_learned_before_learning_starts():
    agent = vfa.DQN(**REPLAYING | {"learning_starts": 13}).bind(SPEC)
    state = after_steps(agent)
    np.testing.assert_array_equal(flat(digest(agent, state, 12).weights), flat(state.weights))


def test_one_qrc_update():
    agent = vfa.QRC(**REPLAYING, secondary_step_size=0.2, regularization=0.5).bind(SPEC)
    heads = RANDOM.normal(size=(3, 40)) / 4
    state = after_steps(agent)._replace(second=jnp.asarray(heads, float))
    w = flat(state.weights)
    new_w, new_heads = w.copy(), heads.copy()
    for t in 11 - np.asarray(agent.buffer.draw(state.ring, KEY, 32)):
        (reward, discount, _), action = window(t, 1), STEPS.actions[t]
        q, hidden, gradients = forward(w, STEPS.observations[t])
        onward, _, onward_gradients = forward(w, STEPS.next_observations[t])
        delta, d = reward + discount * onward.max() - q[action], heads[action] @ hidden
        new_w += (
            0.1
            / 32
            * (delta * gradients[action] - discount * d * onward_gradients[onward.argmax()])
        )
        new_heads[action] += 0.2 / 32 * ((delta - d) * hidden - 0.5 * heads[action])
    after = digest(agent, state, 12)
    np.testing.assert_allclose(flat(after.weights), new_w, atol=1e-5)
    np.testing.assert_allclose(after.second, new_heads, atol=1e-5)


def test_two_pqn_epochs():
    shape = {
        "environments": 2,
        "rollout": 6,
        "minibatches": 1,
        "epochs": 2,
        "max_gradient_norm": None,
    }
    agent = vfa.PQN(**SHARED, **shape, trace_decay=0.7).bind(SPEC)
    state = after_steps(agent, size=2)
    w, targets = flat(state.weights), np.zeros(12)
    for t in reversed(range(12)):
        value = forward(w, STEPS.next_observations[t])[0].max()
        if t < 10 and not STEPS.truncated[t]:
            value = 0.3 * value + 0.7 * targets[t + 2]
        targets[t] = STEPS.rewards[t] + 0.9 * (not STEPS.terminated[t]) * value
    for _ in range(2):
        seen = [forward(w, s) for s in STEPS.observations]
        w = w + 0.1 / 12 * sum(
            (target - q[a]) * gradients[a]
            for (q, _, gradients), a, target in zip(seen, STEPS.actions, targets, strict=True)
        )
    np.testing.assert_allclose(flat(digest(agent, state, 12).weights), w, atol=1e-5)


def test_an_episode_of_stream_q():
    agent = vfa.StreamQ(network=NETWORK, discount=0.9, epsilon=0.6).bind(SPEC)
    states, uniforms = STEPS.observations.astype(float), np.random.default_rng(1).uniform(size=12)
    state, action = agent.start(agent.init(KEY, SPEC), STEPS.observations[0], tick(0))
    w, reward_traces, step = flat(state.weights.parameters), [0.0], jax.jit(agent.step)
    z, x, explored = 0 * w, np.zeros(2), 0
    for t in range(1, 12):
        gamma = 0.9 * (t < 11)
        following = (states[t] - states[: t + 1].mean(0)) / states[: t + 1].std(0)
        reward_traces.append(gamma * reward_traces[-1] + STEPS.rewards[t])
        reward = STEPS.rewards[t] / (np.std(reward_traces[1:]) if t > 1 else 1)
        q, _, gradients = forward(w, x)
        delta = reward + gamma * forward(w, following)[0].max() - q[action]
        z = z + gradients[action]
        w = w + min(1, 1 / (2 * max(abs(delta), 1) * np.abs(z).sum())) * delta * z
        z, x, explored = (
            0.9 * 0.8 * z * (q[action] == q.max()),
            following,
            explored + (q[action] < q.max()),
        )
        outcome = vfa.Outcome(STEPS.rewards[t], STEPS.observations[t], t == 11, False)
        state, action = step(state, outcome, tick(t)._replace(uniform=jnp.float32(uniforms[t])))
    assert 0 < explored < 10
    np.testing.assert_allclose(flat(state.weights.parameters), w, atol=1e-5)


def test_no_gradient_flows_through_the_target_of_the_losses():
    def q(table, state):
        return table[state]

    batch = vfa.Batch(*map(jnp.array, ([0], [0], [1.0], [0.5], [1])))
    table = jnp.array([[0.0], [2.0]])
    assert jax.grad(lambda w: vfa.dqn_loss(w, w, q, batch)[0])(table).tolist() == [[-2], [0]]
    heads = jnp.array([[3.0]])  # d = 3
    main, secondary = jax.grad(
        lambda w, h: vfa.qrc_loss(w, h, lambda w, s: (w[s], jnp.ones(1)), batch)[0], (0, 1)
    )(table, heads)
    assert (main.tolist(), secondary.tolist()) == ([[-2], [1.5]], [[1 + 3]])
