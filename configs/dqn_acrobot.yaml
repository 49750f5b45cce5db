# DQN on Acrobot, with its defaults.
env: Acrobot-v1
agent: dqn
steps: 100_000
seeds: 8
points: 20
record: [greedy_return]
