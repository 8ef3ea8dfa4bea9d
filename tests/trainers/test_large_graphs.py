import pickle

import numpy as np
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.arrays import in_half_precision
from mscgl.trainers.footprint import GIB, footprint, subgraph
from mscgl.trainers.settings import ScaleSettings
from tests.learning import learn_inline, measured, probabilities
from tests.streams import make_task

WIDTHS = {"text": 768, "image": 768}


@pytest.mark.parametrize(
    ("nodes", "memory", "sampled"),
    [(2_000, 8, False), (25_000, 8, False), (25_000, 2, True), (10**6, 13, True)],
)
def test_sampling_follows_from_size_and_memory(nodes, memory, sampled):
    chosen = footprint("task", nodes, 10 * nodes, WIDTHS, 128, ScaleSettings(), memory * GIB)
    assert chosen.sampled == sampled
    assert chosen.bytes <= memory * GIB


@pytest.mark.parametrize("sampling", ["auto", "never"])
def test_work_that_cannot_fit_is_refused_with_the_estimate(sampling):
    with pytest.raises(InputError, match=r"big: 10,000,000 nodes .* need about \d+\.\d GiB .* has 16.0 GiB"):
        footprint("big", 10**7, 10**8, WIDTHS, 128, ScaleSettings(sampling=sampling), 16 * GIB)


def test_a_subgraph_keeps_each_nodes_features_label_and_edges(tmp_path):
    task = make_task(tmp_path, nodes=600, classes=3).training
    sample = subgraph(task, 200, np.random.default_rng(0))
    rows = np.array([int(name[1:]) for name in sample.graph.ids])
    assert 150 < len(rows) <= 200
    np.testing.assert_array_equal(
        sample.graph.modalities["text"].features, task.graph.modalities["text"].features[rows]
    )
    for part, whole in [(sample.train, task.train), (sample.val, task.val)]:
        assert set(rows[part.nodes]) <= set(whole.nodes)
        assert (rows[part.nodes] % 3 == part.labels).all()
        assert set(part.labels) == {0, 1, 2}
    inside = task.graph.edges[:, np.isin(task.graph.edges, rows).all(axis=0)]
    np.testing.assert_array_equal(rows[sample.graph.edges], inside)


@pytest.mark.parametrize(
    "cells", [["sym-gat/max/relu+self", "gcn/sum/elu"], ["mgat/mlp/tanh", "cos/mean/elu+self"]]
)
def test_a_sampled_run_learns_and_chunks_predict_as_the_whole_graph_does(tmp_path, cells):
    task = make_task(tmp_path / "task", nodes=400, widths={"x": 10})
    settings = {"scale": {"search_nodes": 120, "batch": 64, "fanout": 3}, "search.space.cells.x": cells}
    store = learn_inline(tmp_path / "run", [task], settings | {"model.linear_path": False}, sampled=True)
    assert measured(store, task).accuracy > 80
    np.testing.assert_allclose(
        probabilities(store, task, memory=100_000), probabilities(store, task), atol=1e-5
    )


@pytest.mark.parametrize(
    ("shift", "scale", "halved"), [(0, 1, True), (2000, 1, False), (0, 1e6, False), (0, 1e-9, False)]
)
def test_features_are_halved_only_where_nothing_is_lost(tmp_path, shift, scale, halved):
    features = np.random.default_rng(0).normal(shift, scale, (200, 3))
    result = in_half_precision(features, tmp_path)
    assert (result.dtype == np.float16) == halved
    np.testing.assert_allclose(result, features, atol=0.01 * scale)


def test_mapped_features_are_pickled_by_reference_as_ray_needs_to_share_them(tmp_path):
    features, buffers = make_task(tmp_path).training.graph.modalities["text"].features, []
    pickle.dumps(features, protocol=5, buffer_callback=buffers.append)
    assert [buffer.raw().nbytes for buffer in buffers] == [features.nbytes]
