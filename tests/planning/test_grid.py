import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.designs import designs, expected_cells

from entrosweep.planning import labels
from entrosweep.planning.blocks import MAX_BLOCK_BYTES, cells_per_block, chunk_shape
from entrosweep.planning.grid import Grid, merged_cases
from entrosweep.planning.sample import Sample
from entrosweep.spec.loading import load


@settings(max_examples=80)
@given(designs(), st.integers(1, 40))
def test_blocks_cover_each_cell_exactly_once(design, budget):
    sweep, found, excluded = load(design), [], 0
    for structure in sweep.structures():
        grid = Grid.of(sweep, structure, merged_cases([], sweep), {})
        tiling = grid.tiling(budget, room=budget)
        excluded += grid.count_excluded()
        assert grid.active_counts(tiling).tolist() == [tiling.block(n).size for n in range(len(tiling))]
        for number in range(len(tiling)):
            block = tiling.block(number)
            assert block.size <= budget
            assert tiling.number(block) == number
            cells = grid.cells(block.positions(np.arange(block.size)))
            names = sorted(sweep.swept)
            found += zip(*(cells[name].tolist() for name in names), strict=True) if names else [()]
    expected = expected_cells(design, sweep.sample)
    assert sorted(found) == sorted(tuple(cell[name] for name in sorted(cell)) for cell in expected)
    assert excluded == sum(bool(design.get("exclude")) and cell["a"] > 2 for cell in expected)


def test_blocks_span_the_axes_that_share_work():
    assert chunk_shape((8, 49, 2560), (0, 2, 1), 10_000) == (1, 49, 128)
    assert chunk_shape((8, 49, 32), (0, 2, 1), 10_000) == (4, 49, 32)


def test_a_small_grid_leaves_room_to_grow_above_all_for_its_counts():
    sweep = load({"model": "moments", "axes": {"noise": [1e-3], "sigma": ["unknown"], "replicate": 2}})
    assert Grid.of(sweep, {}, [], {}).tiling(10_000, room=1024).chunks == (4, 1, 256)


def test_blocks_are_sized_by_cost_and_bytes():
    assert cells_per_block(10**6, 9, 10.0) == 1
    assert cells_per_block(10**6, 9, 0.1) == 20
    assert cells_per_block(10**6, 10**6, 1e-9) == MAX_BLOCK_BYTES // 10**6


def test_labels_are_canonical():
    assert labels.canonical(0.1 * 3) == 0.3
    assert labels.logarithmic(1e-16, 1, 49)[::3] == [float(f"1e{k}") for k in range(-16, 1)]
    assert labels.logarithmic(1e-16, 1, 49) == labels.per_decade(1e-16, 1, 3)
    assert labels.linear(-0.3, 0.6, 4) == [-0.3, 0, 0.3, 0.6]
    assert set(labels.per_decade(2e-5, 0.07, 7)) < set(labels.per_decade(1e-8, 3, 7))


def test_a_group_name_is_one_path_segment():
    assert labels.group_name({"M": 100, "data": "../a b.csv"}) == "M=100,data=..%2Fa%20b.csv"
    long = [labels.group_name({"data": "x" * 300 + end}) for end in "ab"]
    assert long[0] != long[1]
    assert len(long[0]) < 255


FACTORS = {"b": ("loguniform", 1e-6, 1e-2), "a": ("uniform", 2, 5), "c": ("normal", 1, 3)}


def test_samples_have_their_distributions():
    for method in ("sobol", "lhs", "random"):
        draws = Sample(method, 2048, FACTORS, 3).draws
        unit = [(draws["a"] - 2) / 3, (np.log10(draws["b"]) + 6) / 4, stats.norm.cdf(draws["c"], 1, 3)]
        assert min(stats.kstest(column.ravel(), "uniform").pvalue for column in unit) > 0.001
        if method == "lhs":
            assert sorted((unit[0].ravel() * 2048).astype(int)) == list(range(2048))


def test_sobol_and_random_samples_keep_their_first_points_as_they_grow():
    for method, name in itertools.product(("sobol", "random"), FACTORS):
        small, large = Sample(method, 8, FACTORS, 3), Sample(method, 64, dict(sorted(FACTORS.items())), 3)
        assert (small.draws[name] == large.draws[name][:8]).all()
