# LSTD(λ) against TD(λ) on Boyan's chain.
env: boyan_chain
agents:
  lstd: lstd
  td: {name: td, step_size: {name: inverse, start: 0.1, episodes: 1001}}
episodes: 10_000
seeds: 10
sweep:
  agent.trace_decay: {linear: [0, 1], num: 6}
