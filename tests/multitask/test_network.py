from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import to_dense_adj

from mscgl.models.multitask.inputs import InputScaling, InputSettings, columns
from mscgl.models.multitask.kernel import KernelReadOut
from mscgl.models.multitask.network import MultitaskNetwork
from mscgl.models.multitask.settings import Convolution, NetworkSettings, Pooling
from mscgl.multitask.settings import settings_for
from mscgl.trainers.multitask.step import GraphBatch
from tests.multitask.proteins import make_dataset, make_parts

CPU = torch.device("cpu")
CLASSES = {"node": 2, "graph": 3}
PARTS = make_parts(12, nodes=(30, 40), density=8)
"""Dense enough that no two nodes tie in a pooling's score, which would leave the choice to rounding."""
GRAPHS = make_dataset(**PARTS).graphs


def network_of(**settings):
    torch.manual_seed(0)
    return MultitaskNetwork(3, CLASSES, NetworkSettings(**{"width": 8, "dropout": 0, "levels": 2} | settings))


def logits(network, graphs):
    batch = GraphBatch.of(graphs, CPU)
    return network(batch.x, batch.links)


@pytest.mark.parametrize(
    "settings",
    [{"convolution": name} for name in get_args(Convolution)]
    + [{"pooling": name, "convolution": "sage"} for name in get_args(Pooling)],
    ids=str,
)
def test_each_layer_trains_on_any_graph_and_ignores_the_rest_of_the_batch(settings):
    network = network_of(**settings)
    for chosen in ([10], [11], range(12)):  # one node; no edges; all
        sum(values.sum() for values in logits(network, GRAPHS.take(np.array(chosen))).values()).backward()
        assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    network.eval()
    alone = torch.cat([logits(network, GRAPHS.take(np.array([at])))["graph"] for at in range(12)])
    torch.testing.assert_close(logits(network, GRAPHS)["graph"], alone, atol=1e-4, rtol=1e-4)


@given(st.integers(0, 1000))
def test_renumbering_nodes_only_renumbers_inputs_and_outputs(seed):
    """TU files list a graph's nodes in order of label, so a model that could see the order would cheat."""
    order = np.random.default_rng(seed).permutation(len(PARTS["owners"]))
    moved = {key: PARTS[key][order] for key in ("owners", "attributes")}
    other = make_dataset(**PARTS | moved | {"edges": np.argsort(order)[PARTS["edges"]]})
    inputs = columns(other.graphs, InputSettings())[other.node_numbers]
    np.testing.assert_array_equal(inputs, columns(GRAPHS, InputSettings())[order])
    network = network_of().eval()
    before, after = logits(network, GRAPHS), logits(network, other.graphs)
    torch.testing.assert_close(after["node"][other.node_numbers], before["node"][order])
    torch.testing.assert_close(after["graph"], before["graph"])


def test_the_paper_preset_is_the_published_network():
    network = MultitaskNetwork(18, {"node": 3, "graph": 6}, settings_for("paper").network)

    def matrices(module):
        return [tuple(p.shape[::-1]) for name, p in module.named_parameters() if p.dim() == 2 and len(p) > 1]

    assert matrices(network.encoder) == [*[(18, 128)] * 2, *[(128, 128)] * 3]  # a GraphConv has two
    assert matrices(network.branches["node"]) == [*[(128, 128)] * 3, (128, 64), (64, 3)]
    assert matrices(network.branches["graph"]) == [
        *[(128, 128)] * 6,
        (768, 256),
        (256, 128),
        (128, 64),
        (64, 6),
    ]
    assert [tuple(one.shape) for one, _ in network.tied_pairs()] == [(64, 128), (64,)]


def test_structure_columns_equal_the_dense_formulas():
    adjacency = to_dense_adj(
        GraphBatch.of(GRAPHS, CPU).links.edge_index, max_num_nodes=len(GRAPHS.attributes)
    )[0]
    values = columns(GRAPHS, InputSettings())
    np.testing.assert_array_equal(values[:, 3], adjacency.sum(1))
    np.testing.assert_array_equal(values[:, 4], adjacency.matrix_power(3).diag() / 2)
    bare = replace(GRAPHS, attributes=GRAPHS.attributes[:, :0])
    np.testing.assert_array_equal(columns(bare, InputSettings(structure=False)), values[:, 3:4])


def test_scaling_ignores_units_and_survives_constant_and_missing_columns():
    values = np.c_[GRAPHS.attributes, np.full((len(GRAPHS.attributes), 2), [7.3, np.nan])].astype(np.float32)
    values[0, 0] = np.nan
    settings = InputSettings()
    one, other = (InputScaling.fit(x, settings).apply(x, settings) for x in (values, values * 1024))
    np.testing.assert_allclose(one, other, atol=1e-4, equal_nan=False)
    assert not one[:, 3:5].any()


def test_the_kernel_read_out_generalises_from_a_sample(monkeypatch):
    monkeypatch.setattr("mscgl.models.multitask.kernel.MAX_REFERENCES", 20)
    known, new = make_dataset().graphs, make_dataset(seed=1).graphs
    kernel, left_out = KernelReadOut.fit(known, attributes=3, classes=2, seed=0)
    probabilities = kernel.probabilities(new)
    assert (len(kernel.quantiles), kernel.coverage) == (20, 0.5)
    assert np.isfinite(left_out[:, 0]).sum() == 20
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == new.graph_labels).mean() > 0.9
