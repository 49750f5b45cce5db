"""Every agent as a slow NumPy loop, written from its equations, on the maze of `toy_tasks`.

They share nothing with the library but the random numbers.
"""

import dataclasses
import functools
import itertools

import jax
import numpy as np
from toy_tasks import Maze

from vfa_jax.training.streams import Streams
from vfa_jax.updates.batch_prediction import draw_row


@functools.cache
def uniforms(seed, between_episodes):
    streams = Streams.of(jax.random.key(seed))

    def uniform(step):
        return streams.tick(step, step, between_episodes=between_episodes).uniform

    return np.asarray(jax.jit(jax.vmap(uniform))(np.arange(4000, dtype=np.int32)), float)


@dataclasses.dataclass
class Slow:
    """The world and the settings. `x(s, a)` is a flat vector, and ignores a in prediction."""

    x: object
    w: np.ndarray
    alpha: object
    gamma: float
    lam: float = 0.0
    n: int = 1
    epsilon: float | None = None
    beta: float = 0.0
    kappa: float = 0.0
    interest: object = 1.0
    adagrad: bool = False
    squares: object = 0.1
    replacing: bool = False
    scale: object = 1.0
    behavior: object = (1 / 3,) * 3
    target: object = (1 / 3,) * 3
    limit: int = 10**9
    can_end: bool = True
    seed: int = 0
    episodes: int = 12
    t: int = 0

    def q(self, s):
        return np.array([self.x(s, a) @ self.w for a in range(3)])

    def policy(self, s):
        if self.epsilon is None:
            return np.broadcast_to(self.behavior, (6, 3))[s]
        greedy = self.q(s) == self.q(s).max()
        return self.epsilon / 3 + (1 - self.epsilon) * greedy / greedy.sum()

    def rho(self, s, a):
        if self.epsilon is not None:
            return 1.0
        return np.broadcast_to(self.target, (6, 3))[s, a] / self.policy(s)[a]

    def act(self, s, first=False):
        u = uniforms(self.seed, True)[self.t] if first else uniforms(self.seed, False)[self.t - 1]
        if self.epsilon is None:
            return int(np.searchsorted(np.cumsum(self.policy(s)), u, side="right"))
        if u < self.epsilon:
            return int(u / self.epsilon * 3)
        greedy = np.flatnonzero(self.q(s) == self.q(s).max())
        return greedy[int((u - self.epsilon) / (1 - self.epsilon) * len(greedy))]

    def move(self, s, a, length):
        """The reward, the next state, γ or 0, and whether the episode is over."""
        self.t += 1
        ended = Maze.ends[s, a] and self.can_end
        gamma = 0.0 if ended else self.gamma
        return Maze.rewards[s, a], Maze.moves[s, a], gamma, ended or length >= self.limit

    def step_size(self):
        return (self.alpha(self.t - 1) if callable(self.alpha) else self.alpha) * self.scale

    def change(self, direction):
        """A step of SGD or, as optax defines it, of Adagrad."""
        if self.adagrad:
            self.squares = self.squares + direction**2
            direction = direction / np.sqrt(self.squares + 1e-7)
        self.w = self.w + self.step_size() * direction

    def toward(self, target, s, a):
        x = self.x(s, a)
        self.change(self.rho(s, a) * (target - x @ self.w) * x)

    def steps(self):
        """One episode's (s, a, r, s′, γ, a′). Each a′ is chosen before the caller learns."""
        s, a = 0, self.act(0, first=True)
        for length in itertools.count(1):
            r, after, gamma, over = self.move(s, a, length)
            following = self.act(after)
            yield s, a, r, after, gamma, following
            if over:
                return
            s, a = after, following

    def add_to_trace(self, z, s, a):
        x, decayed = self.x(s, a), self.gamma * self.lam * z
        return self.rho(s, a) * (np.where(x > 0, 1, decayed) if self.replacing else decayed + x)


def backward_view(m):
    average_reward = 0.0
    for _ in range(m.episodes):
        z = 0 * m.w
        for s, a, r, after, gamma, following in m.steps():
            delta = r - average_reward + gamma * m.x(after, following) @ m.w - m.x(s, a) @ m.w
            z = m.add_to_trace(z, s, a)
            m.change(delta * z)
            average_reward += m.beta * delta


def looking_ahead(m, watkins):
    for _ in range(m.episodes):
        z, s, a = 0 * m.w, 0, m.act(0, first=True)
        for length in itertools.count(1):
            r, after, gamma, over = m.move(s, a, length)
            value = m.q(after).max() if watkins else m.policy(after) @ m.q(after)
            z = m.add_to_trace(z, s, a)
            m.change((r + gamma * value - m.x(s, a) @ m.w) * z)
            if over:
                break
            s, a = after, m.act(after)
            if watkins and m.q(s)[a] < m.q(s).max():
                z = 0 * z


def return_from(m, steps, lam):
    """The λ-return of the first step, under the present weights. With None, the plain one."""
    _, _, r, after, gamma, following = steps[0]
    value = m.x(after, following) @ m.w
    if len(steps) == 1:
        return r + gamma * value
    rho = m.rho(after, following)
    if lam is None:
        return r + gamma * rho * return_from(m, steps[1:], lam)
    return r + gamma * (value + lam * rho * (return_from(m, steps[1:], lam) - value))


def n_step(m):
    for _ in range(m.episodes):
        waiting = []
        for step in m.steps():
            waiting.append(step)
            if len(waiting) == m.n:
                m.toward(return_from(m, waiting, None), *waiting.pop(0)[:2])
        while waiting:
            m.toward(return_from(m, waiting, None), *waiting.pop(0)[:2])


def off_line(m, monte_carlo):
    for _ in range(m.episodes):
        steps = list(m.steps())
        for t, (s, a, *_) in enumerate(steps):
            m.toward(return_from(m, steps[t:], None if monte_carlo else m.lam), s, a)


def online_lambda_return(m):
    """By brute force: at every step, redo the episode's updates with returns cut at that step."""
    for _ in range(m.episodes):
        first, seen = m.w, []
        for s, a, r, after, gamma, following in m.steps():
            onward = m.x(after, following) @ m.w
            seen.append((m.x(s, a), m.rho(s, a), r, gamma, onward, m.step_size()))
            targets, correction = [], 0.0
            for _, rho, r, gamma, onward, _ in reversed(seen):
                targets.insert(0, r + gamma * (onward + m.lam * correction))
                previous = seen[-len(targets) - 1][4] if len(targets) < len(seen) else 0
                correction = rho * (targets[0] - previous)
            w = first
            for (x, rho, *_, alpha), target in zip(seen, targets, strict=True):
                w = w + alpha * rho * (target - x @ w) * x
            m.w = w


def gradient_td(m, gtd2=False):
    second = dataclasses.replace(m, w=0 * m.w, alpha=m.beta)
    for _ in range(m.episodes):
        z = 0 * m.w
        for s, a, r, after, gamma, following in m.steps():
            x, onward, h = m.x(s, a), m.x(after, following), second.w
            delta = r + gamma * onward @ m.w - x @ m.w
            z = m.add_to_trace(z, s, a)
            m.change(((h @ x) * x if gtd2 else delta * z) - gamma * (1 - m.lam) * (z @ h) * onward)
            second.change(delta * z - (h @ x) * x - m.kappa * h)


def greedy_gq(m):
    def greedy(s):
        return dataclasses.replace(m, epsilon=0).policy(s)

    h = 0 * m.w
    for _ in range(m.episodes):
        z, s, a = 0 * m.w, 0, m.act(0, first=True)
        for length in itertools.count(1):
            x, rho = m.x(s, a), greedy(s)[a] / m.policy(s)[a]
            r, after, gamma, over = m.move(s, a, length)
            onward = sum(p * m.x(after, b) for b, p in enumerate(greedy(after)))
            delta = r + gamma * onward @ m.w - x @ m.w
            z = m.gamma * m.lam * rho * z + x
            m.change(delta * z - gamma * (1 - m.lam) * (z @ h) * onward)
            h = h + m.beta * (delta * z - (h @ x) * x)
            if over:
                break
            s, a = after, m.act(after)


def emphatic(m):
    for _ in range(m.episodes):
        z, follow_on, last_rho = 0 * m.w, 0.0, 0.0
        for s, a, r, after, gamma, following in m.steps():
            interest = np.broadcast_to(m.interest, 6)[s]
            follow_on = m.gamma * last_rho * follow_on + interest
            emphasis, last_rho = m.lam * interest + (1 - m.lam) * follow_on, m.rho(s, a)
            z = last_rho * (m.gamma * m.lam * z + emphasis * m.x(s, a))
            m.change((r + gamma * m.x(after, following) @ m.w - m.x(s, a) @ m.w) * z)


@jax.jit
def replayed_rows(seed, step, rows):
    key = Streams.of(jax.random.key(seed)).tick(step, step, between_episodes=True).key
    return jax.vmap(lambda i: draw_row(jax.random.fold_in(key, 0), i, rows))(np.arange(160))


def replay(m):
    stored = []
    for _ in range(m.episodes):
        steps = list(m.steps())
        stored += [steps[t:] for t in range(len(steps))]
        for row in np.asarray(replayed_rows(m.seed, m.t, len(stored)))[: 4 * len(steps)]:
            m.toward(return_from(m, stored[row], None), *stored[row][0][:2])


def lstd(m):
    a_sum, b_sum = np.zeros((len(m.w), len(m.w))), 0 * m.w
    for _ in range(m.episodes):
        z = 0 * m.w
        for s, a, r, after, gamma, following in m.steps():
            z = m.add_to_trace(z, s, a)
            a_sum += np.outer(z, m.x(s, a) - gamma * m.x(after, following))
            b_sum += r * z
    m.w = np.linalg.solve(a_sum + m.kappa * np.eye(len(m.w)), b_sum)


def batch_control(m, policy_iteration):
    steps = [step for _ in range(m.episodes) for step in m.steps()]
    x = np.array([m.x(s, a) for s, a, *_ in steps])
    _, _, rewards, afters, gammas, _ = map(np.array, zip(*steps, strict=True))
    ridge, m.epsilon = m.kappa * np.eye(len(m.w)), 0
    for _ in range(m.n):
        by_state = [sum(p * m.x(s, a) for a, p in enumerate(m.policy(s))) for s in range(6)]
        onward = gammas[:, None] * np.array(by_state)[afters]
        if policy_iteration:
            m.w = np.linalg.solve(x.T @ (x - onward) + ridge, x.T @ rewards)
        else:
            m.w = np.linalg.solve(x.T @ x + ridge, x.T @ (rewards + onward @ m.w))


SOLVERS = {
    "lstd": lstd,
    "lsmc": lstd,
    "lspi": functools.partial(batch_control, policy_iteration=True),
    "fitted_q": functools.partial(batch_control, policy_iteration=False),
}
LOOPS = {
    "gtd2": functools.partial(gradient_td, gtd2=True),
    "tdc": gradient_td,
    "tdrc": gradient_td,
    "greedy_gq": greedy_gq,
    "emphatic_td": emphatic,
    "replay_sgd": replay,
    "monte_carlo": functools.partial(off_line, monte_carlo=True),
    "td": backward_view,
    "n_step_td": n_step,
    "lambda_return": functools.partial(off_line, monte_carlo=False),
    "true_online_td": online_lambda_return,
    "monte_carlo_control": functools.partial(off_line, monte_carlo=True),
    "sarsa": backward_view,
    "n_step_sarsa": n_step,
    "lambda_return_sarsa": functools.partial(off_line, monte_carlo=False),
    "true_online_sarsa": online_lambda_return,
    "expected_sarsa": functools.partial(looking_ahead, watkins=False),
    "q_learning": functools.partial(looking_ahead, watkins=True),
    "differential_sarsa": backward_view,
}
