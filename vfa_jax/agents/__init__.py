"""Agents: a value function, an update and a policy behind one protocol."""

from vfa_jax.agents.batch_control import LSPI, FittedQ
from vfa_jax.agents.differential import DifferentialSarsa
from vfa_jax.agents.dqn import DQN, QRC
from vfa_jax.agents.emphatic import EmphaticTD
from vfa_jax.agents.episodic import LambdaReturn, LambdaReturnSarsa, MonteCarlo, MonteCarloControl
from vfa_jax.agents.gradient_td import GTD2, TDC, TDRC, GreedyGQ
from vfa_jax.agents.least_squares import LSMC, LSTD
from vfa_jax.agents.n_step import NStepSarsa, NStepTD
from vfa_jax.agents.pqn import PQN
from vfa_jax.agents.protocol import Agent
from vfa_jax.agents.replay_sgd import ReplaySGD
from vfa_jax.agents.stream_q import StreamQ
from vfa_jax.agents.td import TD, ExpectedSarsa, QLearning, Sarsa
from vfa_jax.agents.true_online import TrueOnlineSarsa, TrueOnlineTD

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
