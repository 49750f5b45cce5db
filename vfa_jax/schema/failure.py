"""What a failed run's curves hold: a value that no mean over seeds can drop."""

import math

_HIGHER_IS_BETTER = ("return", "reward", "mean_q", "stable")


def worst(metric: str) -> float:
    """−∞ for returns, rewards and their estimates, and +∞ for errors, losses and all else.

    >>> worst("episode_return"), worst("rmsve")
    (-inf, inf)
    """
    is_gain = any(word in metric for word in _HIGHER_IS_BETTER)
    return -math.inf if is_gain and "error" not in metric and "loss" not in metric else math.inf
