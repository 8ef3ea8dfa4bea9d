import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.task import Graph, Modality, Source
from mscgl.models.linear.scaling import Scaling
from mscgl.trainers.gnn.inputs import Inputs


def scaled(features, missing=None):
    graph = Graph(
        list(map(str, range(len(features)))),
        {"x": Modality(features, Source(), missing)},
    )
    return Inputs(graph).read("x").numpy()


@given(st.integers(0, 100), st.floats(-1e3, 1e3), st.floats(0.1, 1e3))
def test_columns_get_mean_0_and_deviation_1_and_the_input_is_left_alone(seed, shift, spread):
    features = np.random.default_rng(seed).normal(shift, spread, (50, 4)).astype(np.float32)
    before, x = features.copy(), scaled(features)
    np.testing.assert_allclose([x.mean(axis=0), x.std(axis=0) - 1], 0, atol=2e-3)
    np.testing.assert_array_equal(features, before)


def test_a_constant_column_has_scale_1():
    features = np.stack([np.full(9, 0.1), np.arange(9.0)], axis=1)
    assert Scaling.fit(Modality(features, Source())).scale[0] == 1


def test_a_missing_row_counts_for_nothing_and_reads_as_the_mean():
    x = scaled(np.array([[10.0], [0.0], [12.0]]), np.array([False, True, False]))
    assert x[:, 0].tolist() == [-1, 0, 1]


def test_a_rare_word_does_not_outweigh_a_common_one():
    words = (np.random.default_rng(0).random((1000, 2)) < [0.2, 0.002]).astype(np.float32)
    common, rare = np.ptp(scaled(words), axis=0)
    assert np.isclose(common, rare)
