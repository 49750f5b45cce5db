# TD and gradient-TD off-policy on the five-state walk, with Adagrad (Ghiassian et al., 2020).
env: {name: random_walk, params: {states: 5}}
agent:
  target_policy: [0.4, 0.6]
  optimizer: {name: adagrad, initial_accumulator_value: 0}
steps: 3000
seeds: 200
sweep:
  features.name: [table, inverted, dependent]
  agent.name: [td, gtd2, tdc, tdrc]
  agent.step_size: {log: [0.0078125, 1], num: 8}
