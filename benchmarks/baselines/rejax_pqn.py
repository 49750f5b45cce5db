"""rejax's PQN on CartPole-v1, vmapped over seeds, with its evaluation switched off.

    pip install rejax==0.1.3
    python rejax_pqn.py --runs 32 --steps 20480

Two layers of 64 with LayerNorm, Adam at 1e-3, 32 environments, rollouts of 32 steps,
2 epochs of 8 minibatches, lambda 0.65.
Prints environment steps per second, summed over runs, without compile time.
"""

import argparse

import gymnax
import rejax
from rejax_dqn import FiveValueStep, time_training


def steps_per_second(runs: int, steps: int) -> float:
    """Best of two timed calls of the compiled sweep."""
    env, params = gymnax.make("CartPole-v1")
    pqn = rejax.PQN.create(
        env=FiveValueStep(env),
        env_params=params,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=32,
        num_steps=32,
        num_minibatches=8,
        num_epochs=2,
        learning_rate=1e-3,
        td_lambda=0.65,
    )
    return time_training(pqn, runs, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=32)
    parser.add_argument("--steps", type=int, default=20480)
    args = parser.parse_args()
    print(round(steps_per_second(args.runs, args.steps)))
