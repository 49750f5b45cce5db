# Runs that diverge late, at once and not at all, with intervals in which no episode ends.
env: {name: random_walk, params: {states: 9}}
steps: 60
points: 6
seeds: 2
record: [weights, greedy_return]
sweep:
  agent.name: [td, q_learning]
  agent.step_size: [0.1, 10000.0, 1.0e+30]
agent: {initial_weights: 1, discount: 0.9}
