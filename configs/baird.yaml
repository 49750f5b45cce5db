# Baird's star: TD diverges off-policy, and gradient-TD does not. Try `vfa analyze baird`.
env: baird
agents:
  td: {name: td, step_size: 0.01}
  tdc: {name: tdc, step_size: 0.005, secondary_step_size: 0.05}
  tdrc: {name: tdrc, step_size: 0.005}
steps: 1000
seeds: 100
record: [weights]
