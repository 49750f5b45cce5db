# Step size × λ for Sarsa(λ) on Mountain Car: 1,344 runs.
env:
  name: MountainCar-v0
  params: {max_steps_in_episode: 1000}
features: {name: tile_coding, tilings: 8, tiles: 8}
agent: {name: sarsa, discount: 1.0, trace: replacing, epsilon: 0.0}
steps: 50_000
seeds: 32
sweep:
  agent.step_size: {log: [0.008, 0.256], num: 6}
  agent.trace_decay: [0, 0.5, 0.8, 0.9, 0.95, 0.99, 1]
