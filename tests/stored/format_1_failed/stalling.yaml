env: {name: random_walk, params: {states: 5}}
agent: td
episodes: 4
seeds: 4
stall_after: 12
