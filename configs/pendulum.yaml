# LSPI learns to balance the inverted pendulum from random episodes (Lagoudakis and Parr, 2003).
env: inverted_pendulum
agent: lspi
episodes: 1000
points: 20
seeds: 100
