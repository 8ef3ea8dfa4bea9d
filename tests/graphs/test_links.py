import numpy as np
import pytest
from scipy import sparse

from mscgl.graphs.data.task import Modality, Source
from mscgl.graphs.importers import links
from mscgl.graphs.importers.links import link_groups, link_nearest


def ids(nodes):
    return [f"n{at}" for at in range(nodes)]


def pairs(edges):
    return set(map(tuple, edges.T.tolist()))


@pytest.mark.parametrize(("size", "edges"), [(1, 0), (2, 1), (4, 6), (11, 55), (12, 60), (5000, 25_000)])
def test_a_small_group_is_a_clique_and_a_large_one_is_sparse_but_connected(size, edges):
    members = np.tile(np.arange(2 * size), 2)
    linked = link_groups(ids(2 * size), members, members % 2, 10)
    assert linked.shape[1] == 2 * edges
    graph = sparse.coo_array((np.ones(2 * edges), tuple(linked)), shape=(2 * size, 2 * size))
    assert sparse.csgraph.connected_components(graph, directed=False)[0] == 2


@pytest.mark.parametrize("by_group", [True, False])
def test_a_table_sorted_by_label_does_not_leak_it_into_the_edges(by_group):
    if by_group:
        edges = link_groups(ids(1000), np.arange(1000), np.zeros(1000, int), 10)
    else:
        edges = link_nearest(ids(1000), [Modality(np.ones((1000, 4)), Source())], 50)
    assert 0.45 < np.mean(edges[0] // 500 == edges[1] // 500) < 0.55


def test_nearest_neighbours_equal_the_plain_formula_and_skip_what_is_missing():
    random = np.random.default_rng(0)
    features, missing = random.normal(5, 1, (60, 6)), np.arange(60) >= 50
    centred = features[:50] - features[:50].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    nearest = np.argsort(-centred @ centred.T, axis=1)[:, 1:4]
    expected = {(min(u, v), max(u, v)) for u, row in enumerate(nearest.tolist()) for v in row}
    absent = Modality(np.zeros((60, 2)), Source(), np.ones(60, bool))
    assert pairs(link_nearest(ids(60), [Modality(features, Source(), missing), absent], 3)) == expected


def test_approximate_neighbours_are_nearly_the_exact_ones(monkeypatch):
    random = np.random.default_rng(0)
    modality = Modality(random.normal(size=(1200, 12)) @ random.normal(size=(12, 40)), Source())
    exact = pairs(link_nearest(ids(1200), [modality], 5))
    monkeypatch.setattr(links, "EXACT_UP_TO", 500)
    monkeypatch.delattr(links, "_nearest")
    found = pairs(link_nearest(ids(1200), [modality], 5))
    assert len(exact & found) / len(exact | found) > 0.95
