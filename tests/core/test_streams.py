import numpy as np
from scipy import stats

from entrosweep.core.streams import Stream


def test_draws_depend_on_the_label_alone():
    together = Stream(7, "noise").normals([5, 2, 5, 9], 6)
    assert (together[0] == together[2]).all()
    assert (together[1, :3] == Stream(7, "noise").normals([2], 3)[0]).all()


def test_seeds_names_and_labels_give_independent_normal_draws():
    keys = [(0, "a", 0), (1, "a", 0), (0, "b", 0), (0, "a", 1)]
    draws = np.array([Stream(seed, name).normals([label], 20_000)[0] for seed, name, label in keys])
    assert abs(np.corrcoef(draws) - np.eye(4)).max() < 0.03
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01


def test_the_draws_are_those_that_existing_stores_hold():
    np.testing.assert_allclose(Stream(0, "a").normals([1], 2), [[0.05697433, -0.11836083]], atol=1e-8)
