import numpy as np
import xarray as xr
from scipy import stats
from support.trees import group, tree

from entrosweep.api.answers import outages
from entrosweep.core.status import Status


def network(rating):
    flows = xr.DataArray([[1, 1, 1], [0, -2, 1], [9, 0, np.nan]], dims=("outage", "edge"))
    data = group(
        {"outage": ["none", "a", "b"]},
        {"edge": ["a", "b", "c"]},
        flow=lambda c: flows,
        flow_variance=lambda c: 0.25 * (flows != 0),
    )
    data["status"][2] = Status.ISLANDED
    return tree(data.assign(rating=("edge", rating)), model="network")


def test_outages_rank_by_the_expected_number_of_overloads():
    ranking = outages(network([np.nan, 2, 0]))
    assert ranking.outage.values.tolist() == ["a", "none", "b"]
    np.testing.assert_allclose(ranking.expected_overloads, [0.5, stats.norm.sf(2), 0], atol=1e-8)
    assert ranking.islanded.values.tolist() == [False, False, True]


def test_without_ratings_they_rank_by_the_change_in_flows():
    ranking = outages(network([np.nan] * 3))
    assert ranking.outage.values.tolist() == ["b", "a", "none"]
    np.testing.assert_allclose(ranking.flow_change**2, [65 / 2, 10 / 3, 0])
