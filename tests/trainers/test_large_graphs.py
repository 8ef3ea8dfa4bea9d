import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base.errors import InputError
from mscgl.graphs.data.arrays import in_half_precision
from mscgl.graphs.data.links import Links, undirected
from mscgl.graphs.data.task import Labelled
from mscgl.models.sparse import Adjacency
from mscgl.trainers.gnn.footprint import GIB, footprint
from mscgl.trainers.gnn.parts import cut
from mscgl.trainers.gnn.regions import region, subgraph
from mscgl.trainers.settings import ScaleSettings
from tests.learning import DEEP, learn_inline, measured, probabilities
from tests.streams import make_task
from tests.structures import rings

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


def test_where_links_are_local_the_subgraph_is_a_region_with_all_its_labels():
    task = rings(nodes=6000).training
    sample = subgraph(task, 1000, np.random.default_rng(0))
    assert len(sample.graph.ids) == 1000 and sample.graph.edges.shape[1] > 950
    assert len(sample.train.nodes) + len(sample.val.nodes) > 700
    rows = np.array(list(map(int, sample.graph.ids)))
    np.testing.assert_array_equal(sample.val.labels, task.val.labels[np.isin(task.val.nodes, rows)])


@pytest.mark.parametrize("degree", [0, 3, 60])
def test_a_regions_links_are_the_graphs_and_stand_for_all_neighbours(tmp_path, degree):
    edges = make_task(tmp_path, nodes=500, degree=degree).training.graph.edges
    links, nodes, inner = region(
        Adjacency.from_edges(edges, 500), torch.arange(300), 200, np.random.default_rng(0)
    )
    assert 0 < inner <= len(nodes.unique()) == 200
    found = {tuple(pair) for pair in torch.stack([nodes[links.rows], nodes[links.indices]], 1).tolist()}
    among = edges[:, np.isin(edges, nodes).all(axis=0)]
    assert {pair for pair in found if pair[0] < pair[1]} == set(map(tuple, among.T))
    totals, linked = torch.zeros(200).index_add_(0, links.rows, links.multiplicity), links.offsets.diff() > 1
    torch.testing.assert_close(totals[linked], links.degree[linked])


def test_a_deep_network_learns_on_regions_and_chunks_predict_as_the_whole_graph_does(tmp_path):
    task, scale = rings(nodes=3000), {"scale": {"search_nodes": 1000, "steps": 2}}
    store = learn_inline(tmp_path, [task], DEEP | scale | {"members": ["network"]}, sampled=True, base={})
    assert measured(store, task).accuracy > 85
    np.testing.assert_allclose(
        probabilities(store, task, memory=1_000_000), probabilities(store, task), atol=1e-4
    )


def parts_of(task, size=100):
    return cut(Adjacency.from_edges(task.graph.edges, len(task.graph.ids)), task.train, size)


@given(st.integers(900, 1600), st.integers(0, 99))
def test_parts_own_every_node_once_and_hold_all_that_two_hops_reach(nodes, seed):
    task = rings(nodes=nodes, seed=seed).training
    task = replace(task, train=Labelled(np.arange(nodes), np.arange(nodes) % 2))
    parts = parts_of(task, 200)
    assert sorted(torch.cat([part.nodes[: part.own] for part in parts]).tolist()) == list(range(nodes))
    for held, own, links in parts:
        assert own <= 200
        assert set(held.tolist()) == {
            (node + by) % nodes for node in held[:own].tolist() for by in range(-2, 3)
        }
        assert (links.offsets.diff()[:own] == 3).all()
        assert set(((held[links.rows] - held[links.indices]) % nodes).tolist()) == {0, 1, nodes - 1}


def test_a_graph_is_not_cut_if_it_is_small_or_a_small_world_or_its_classes_keep_apart(tmp_path):
    ring = rings(nodes=4000).training
    assert len(parts_of(ring, 1000)) == 4 and not parts_of(ring, 2000)
    for labelled in (
        Labelled(ring.train.nodes, ring.train.nodes // 2000),
        ring.train.of(ring.train.nodes < 900),
    ):
        assert not parts_of(replace(ring, train=labelled), 1000)
    shortcuts = undirected(np.random.default_rng(0).integers(4000, size=(2, 12_000)))
    assert not parts_of(replace(ring, graph=replace(ring.graph, links=Links(shortcuts))), 1000)


def test_parts_learn_in_fewer_epochs_than_the_whole_graph(tmp_path):
    task, brief = rings(nodes=4000), DEEP | {"members": ["network"], "training.epochs": 6}
    parts, whole = (
        measured(
            learn_inline(tmp_path / str(size), [task], brief | {"scale.part_nodes": size}, base={}), task
        )
        for size in (500, None)
    )
    assert parts.accuracy > 95 > 90 > whole.accuracy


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
