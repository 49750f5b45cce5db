"""Agents: a value function, an update and a policy behind one protocol."""

from vfa_jax.agents.batch.control import LSPI, FittedQ
from vfa_jax.agents.batch.least_squares import LSMC, LSTD
from vfa_jax.agents.batch.replay_sgd import ReplaySGD
from vfa_jax.agents.deep.dqn import DQN, QRC
from vfa_jax.agents.deep.pqn import PQN
from vfa_jax.agents.deep.stream_q import StreamQ
from vfa_jax.agents.incremental.differential import DifferentialSarsa
from vfa_jax.agents.incremental.emphatic import EmphaticTD
from vfa_jax.agents.incremental.episodic import (
    LambdaReturn,
    LambdaReturnSarsa,
    MonteCarlo,
    MonteCarloControl,
)
from vfa_jax.agents.incremental.gradient_td import GTD2, TDC, TDRC, GreedyGQ
from vfa_jax.agents.incremental.n_step import NStepSarsa, NStepTD
from vfa_jax.agents.incremental.td import TD, ExpectedSarsa, QLearning, Sarsa
from vfa_jax.agents.incremental.true_online import TrueOnlineSarsa, TrueOnlineTD
from vfa_jax.agents.protocol import Agent

AGENTS: dict[str, type[Agent]] = {
    "monte_carlo": MonteCarlo,
    "td": TD,
    "n_step_td": NStepTD,
    "lambda_return": LambdaReturn,
    "true_online_td": TrueOnlineTD,
    "gtd2": GTD2,
    "tdc": TDC,
    "tdrc": TDRC,
    "emphatic_td": EmphaticTD,
    "replay_sgd": ReplaySGD,
    "lsmc": LSMC,
    "lstd": LSTD,
    "monte_carlo_control": MonteCarloControl,
    "sarsa": Sarsa,
    "n_step_sarsa": NStepSarsa,
    "lambda_return_sarsa": LambdaReturnSarsa,
    "true_online_sarsa": TrueOnlineSarsa,
    "expected_sarsa": ExpectedSarsa,
    "q_learning": QLearning,
    "differential_sarsa": DifferentialSarsa,
    "greedy_gq": GreedyGQ,
    "lspi": LSPI,
    "fitted_q": FittedQ,
    "dqn": DQN,
    "qrc": QRC,
    "pqn": PQN,
    "stream_q": StreamQ,
}
