import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.nas.study import PROBES
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.gnn.batches import UNASKED, Showing, batches_for, classes_of, whole_graph
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.loop import Training
from mscgl.trainers.gnn.parts import cut
from tests.gpu import needs_gpu, never_waiting
from tests.structures import rings


@given(st.integers(0, 999))
def test_a_step_learns_from_the_labels_that_it_is_not_shown(seed):
    task = rings(nodes=40).training
    torch.manual_seed(seed)
    (batch,) = Showing(whole_graph(Inputs(task.graph), task.train), classes_of(task.train, 40), training=True)
    labels, shown, asked = torch.tensor(task.train.labels), batch.known[batch.rows], batch.labels != UNASKED
    assert asked.any() and shown.equal(labels.masked_fill(asked, -1))
    logits = torch.randn(len(labels), 2)
    torch.testing.assert_close(
        functional.cross_entropy(logits, batch.labels), functional.cross_entropy(logits[asked], labels[asked])
    )


@needs_gpu
@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize("probe", PROBES, ids=["plain", "deep"])
def test_epochs_between_two_checks_never_wait_for_the_gpu(probe, in_parts):
    task, settings = rings(nodes=4000).training, LearnerSettings()
    inputs = Inputs(task.graph, torch.device("cuda"))
    architecture = ArchitectureSpace(rings().training.graph, settings, True).decode(probe)
    blocks = [None for _ in architecture.slots()]
    network = GrowingNetwork(
        architecture, blocks, inputs.widths, 2, settings.model, settings.store, True, 0.2
    )
    parts = cut(inputs.adjacency, task.train, 1000) if in_parts else []
    assert len(parts) == 4 * in_parts
    batches = batches_for(architecture, inputs, task.train, parts=parts)
    training = Training(network.cuda(), batches, None, settings.training).run(1)
    with never_waiting():
        assert training.run().epoch == settings.training.epochs
