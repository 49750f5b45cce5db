"""Agents: a value function, an update and a policy behind one protocol."""

from vfa_jax.agents.differential import DifferentialSarsa
from vfa_jax.agents.episodic import LambdaReturn, LambdaReturnSarsa, MonteCarlo, MonteCarloControl
from vfa_jax.agents.n_step import NStepSarsa, NStepTD
from vfa_jax.agents.protocol import Agent
from vfa_jax.agents.td import TD, ExpectedSarsa, QLearning, Sarsa
from vfa_jax.agents.true_online import TrueOnlineSarsa, TrueOnlineTD

AGENTS: dict[str, type[Agent]] = {
    "monte_carlo": MonteCarlo,
    "td": TD,
    "n_step_td": NStepTD,
    "lambda_return": LambdaReturn,
    "true_online_td": TrueOnlineTD,
    "monte_carlo_control": MonteCarloControl,
    "sarsa": Sarsa,
    "n_step_sarsa": NStepSarsa,
    "lambda_return_sarsa": LambdaReturnSarsa,
    "true_online_sarsa": TrueOnlineSarsa,
    "expected_sarsa": ExpectedSarsa,
    "q_learning": QLearning,
    "differential_sarsa": DifferentialSarsa,
}
