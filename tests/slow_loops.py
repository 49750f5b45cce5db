"""Every agent as a slow NumPy loop, written from its equations, on the maze of `toy_tasks`.

They share nothing with the library but the uniform numbers that actions are drawn with.
"""

import dataclasses
import functools
import itertools

import jax
import numpy as np
from toy_tasks import Maze

from vfa_jax.training.streams import Streams


@functools.cache
def uniforms(seed, between_episodes):
    streams = Streams.of(jax.random.key(seed))

    def uniform(step):
        return streams.tick(step, step, between_episodes=between_episodes).uniform

    return np.asarray(jax.jit(jax.vmap(uniform))(np.arange(2000, dtype=np.int32)), float)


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

    def toward(self, target, s, a):
        x = self.x(s, a)
        self.w = self.w + self.step_size() * self.rho(s, a) * (target - x @ self.w) * x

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
            m.w = m.w + m.step_size() * delta * z
            average_reward += m.beta * delta


def looking_ahead(m, watkins):
    for _ in range(m.episodes):
        z, s, a = 0 * m.w, 0, m.act(0, first=True)
        for length in itertools.count(1):
            r, after, gamma, over = m.move(s, a, length)
            value = m.q(after).max() if watkins else m.policy(after) @ m.q(after)
            z = m.add_to_trace(z, s, a)
            m.w = m.w + m.step_size() * (r + gamma * value - m.x(s, a) @ m.w) * z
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


LOOPS = {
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
