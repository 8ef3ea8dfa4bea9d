"""A stored network takes in new rows and links: a sparse ψ on its blocks, held to its old answers.

loss = Σ new rows' cross-entropy + old rows × KL(old answers ‖ new), both over their sum, plus the two
penalties. The old rows are gone, so the second term is taken on the graph at hand (Li and Hoiem, 2016).
"""

import copy

import numpy as np
from torch import Tensor, nn

from mscgl.graphs.data.task import Labelled
from mscgl.trainers.gnn.batches import Batch, Showing, batches_for, classes_of
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.loop import Learner, Training
from mscgl.trainers.settings import ScaleSettings, TrainingSettings

_NEW_CLASS_BIAS = -3


class _Held(Learner):
    """A row whose label is below 0 only holds the network to its old answer."""

    def __init__(self, network: GrowingNetwork, old_classes: int, share: float) -> None:
        super().__init__()
        self.network, self._share = network, share
        network.network.head.weight.data[old_classes:] = 0
        network.network.head.bias.data[old_classes:] = _NEW_CLASS_BIAS
        self.old, self._old_classes = copy.deepcopy(network).requires_grad_(False), old_classes

    def train(self, mode: bool = True) -> "_Held":
        """The graph at hand may be a small part, so batch norm keeps its statistics."""
        self.network.train(mode)
        self.old.eval()
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.eval()
        return self

    def backward(self, batch: Batch) -> Tensor:
        logits, objective = self.network(batch), self.network.objective
        held = objective.kept(logits, self.old(batch)[:, : self._old_classes])
        loss = self._share * objective(logits, batch)
        loss = loss + (1 - self._share) * (held * (batch.labels < self._old_classes)).mean()
        (loss + self.network.penalty(batch)).backward()
        return loss.detach()

    def after_epoch(self, progress: float) -> bool:
        return self.network.after_epoch(progress)


def take_in(
    network: GrowingNetwork,
    inputs: Inputs,
    taught: Labelled,
    known: Labelled,
    old_classes: int,
    share: float,
    settings: TrainingSettings,
) -> None:
    """`share` is that of the `taught` rows among all that the network will then have learned."""
    architecture, scale = network.network.architecture, ScaleSettings()
    sampling, labels = scale if inputs.nodes > scale.whole_nodes else None, taught.by_node(inputs.nodes)
    asked = np.arange(inputs.nodes)
    if sampling:
        asked = np.union1d(taught.nodes, np.random.default_rng(0).permutation(asked)[: len(taught.nodes)])
    unshown = architecture.model_copy(update={"labels": False})
    batches = batches_for(unshown, inputs, Labelled(asked, labels[asked]), sampling=sampling)
    if architecture.labels:
        batches = Showing(batches, classes_of(known, inputs.nodes), training=True)
    Training(_Held(network, old_classes, share), batches, None, settings).run().keep_best()
