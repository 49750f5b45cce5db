# DQN from pixels on MinAtar's Freeway, with the original's sticky actions.
env: {name: Freeway-MinAtar, params: {sticky_actions: 0.1}}
network: minatar_conv
agent:
  name: dqn
  step_size: 5e-4
  epsilon: {start: 1, end: 0.05, steps: 50_000}
  batch_size: 32
  learning_starts: 5000
  train_every: 4
  target_update_every: 1000
steps: 1_000_000
seeds: 4
