# DQN on CartPole.
env: CartPole-v1
network: {name: mlp, hidden: [64, 64], layer_norm: learned}
agent:
  name: dqn
  step_size: {start: 1e-3, end: 0, steps: 80_000}
  epsilon: {start: 1, end: 0.2, steps: 10_000}
  n: 3
  train_every: 2
steps: 80_000
seeds: 8
points: 20
record: [greedy_return]
