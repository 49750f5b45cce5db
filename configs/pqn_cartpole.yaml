# PQN on CartPole.
env: CartPole-v1
agent:
  name: pqn
  step_size: {start: 1e-3, end: 0, steps: 500_000}
  epsilon: {start: 1, end: 0.2, steps: 100_000}
  trace_decay: 0.95
steps: 500_000
seeds: 8
points: 20
record: [greedy_return]
