"""A trained model: its input scaling, its networks and its kernel read-out."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from mscgl.graphs.collections.collection import UNLABELLED, Collection
from mscgl.graphs.collections.folds import split
from mscgl.models.multitask.inputs import Scaling, columns
from mscgl.models.multitask.kernel import KernelReadOut
from mscgl.models.multitask.network import Network
from mscgl.trainers.multitask.loop import Epoch, Trainer
from mscgl.trainers.multitask.settings import ModelSettings
from mscgl.trainers.multitask.step import Batch, chunks


@dataclass(frozen=True)
class Model:
    """Labels graphs that have the attributes it was trained on."""

    settings: ModelSettings
    scaling: Scaling
    networks: list[Network]
    kernel: KernelReadOut | None

    def probabilities(self, graphs: Collection) -> dict[str, np.ndarray]:
        """[nodes or graphs, classes] for each head."""
        parts = [self._probabilities(graphs.take(chunk)) for chunk in chunks(graphs)]
        return {head: np.concatenate([part[head] for part in parts]) for head in parts[0]}

    @torch.no_grad()
    def _probabilities(self, graphs: Collection) -> dict[str, np.ndarray]:
        values = columns(graphs, self.settings.inputs)
        inputs = replace(graphs, attributes=self.scaling.apply(values, self.settings.inputs))
        batch = Batch.of(inputs, self.networks[0].last_shared_weight.device)
        logits = [network(batch.x, batch.links) for network in self.networks]
        mean = {
            head: torch.stack([each[head] for each in logits]).softmax(dim=2).mean(dim=0).cpu().numpy()
            for head in logits[0]
        }
        if self.kernel is not None:
            share = self.settings.kernel * self.kernel.coverage
            second = self.kernel.probabilities(_without_ramps(inputs, values))
            mean["graph"] = (1 - share) * mean["graph"] + share * second
        return mean


def train(
    graphs: Collection, classes: Mapping[str, int], settings: ModelSettings, device: torch.device
) -> Generator[Epoch, None, Model]:
    """Yields each epoch of each member, with `member` counted from 1 and its `progress` from 0 to 1."""
    values = columns(graphs, settings.inputs)
    scaling = Scaling.fit(values, settings.inputs)
    inputs = replace(graphs, attributes=scaling.apply(values, settings.inputs))
    networks = []
    for member in range(settings.members):
        training, validation = hold_out(inputs, settings, member)
        trainer = Trainer(training, validation, classes, settings, settings.seed * 1000 + member, device)
        most = settings.training.epochs_for(len(training)) + settings.training.finetune_epochs
        for epoch in trainer.run():
            yield {
                "member": member + 1,
                **epoch,
                "progress": (member + epoch["epoch"] / most) / settings.members,
            }
        networks.append(trainer.network)
    kernel = None
    if settings.kernel and "graph" in classes and graphs.graph_labels.max() != UNLABELLED:
        plain, attributes = _without_ramps(inputs, values), graphs.attributes.shape[1]
        kernel = KernelReadOut.fit(plain, attributes, classes["graph"], settings.seed)
    return Model(settings, scaling, networks, kernel)


def _without_ramps(inputs: Collection, values: np.ndarray) -> Collection:
    return replace(inputs, attributes=inputs.attributes[:, : values.shape[1]])


def hold_out(graphs: Collection, settings: ModelSettings, member: int) -> tuple[Collection, Collection]:
    """A member's training and validation graphs. Too few graphs to give up that share are all trained on."""
    share = settings.training.validation
    if share * len(graphs) < 1:
        return graphs, graphs.take(np.arange(0))
    parts = round(1 / share)
    return split(graphs, parts, member % parts, settings.seed)
