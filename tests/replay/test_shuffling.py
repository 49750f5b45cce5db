import jax
import numpy as np
from scipy import stats

from vfa_jax.replay.shuffling import shuffled


def orders(count, draws):
    keys = jax.random.split(jax.random.key(0), draws)
    return np.asarray(jax.jit(jax.vmap(lambda key: shuffled(key, count)))(keys))


def test_all_orders_of_five_are_equally_likely():
    found, counts = np.unique(orders(5, 60_000), axis=0, return_counts=True)
    assert len(found) == 120
    assert (np.sort(found) == np.arange(5)).all()
    assert stats.chisquare(counts).pvalue > 1e-3


def test_neighbours_in_a_long_order_are_unrelated():
    drawn = orders(1000, 300).astype(int)
    assert (np.sort(drawn) == np.arange(1000)).all()
    gaps = np.bincount((np.diff(drawn) % 1000).ravel())[1:]
    assert stats.chisquare(gaps).pvalue > 1e-3
