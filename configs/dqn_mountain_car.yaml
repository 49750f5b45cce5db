# DQN on Mountain Car.
env: MountainCar-v0
agent: {name: dqn, n: 5, train_every: 2}
steps: 200_000
seeds: 8
points: 20
record: [greedy_return]
