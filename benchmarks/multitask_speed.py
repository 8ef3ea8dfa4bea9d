"""Time a training epoch against the same network on PyG's stock DataLoader and layers, on one core.

    python benchmarks/multitask_speed.py DATA/tu/ENZYMES.zip

Both sides start from the same weights, and share the code of the losses and GradNorm. The stock side has
torch's fused Adam. They take turns, and the figures are the medians of their process CPU times.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from mscgl.graphs.collections.collection import Collection
from mscgl.graphs.collections.reading import read_dataset
from mscgl.models.multitask import layers, pooling
from mscgl.models.multitask.inputs import Scaling, columns
from mscgl.models.multitask.network import Network
from mscgl.multitask.settings import settings_for
from mscgl.trainers.multitask.loop import Trainer
from mscgl.trainers.multitask.optimizer import FlatAdam, flushing_denormals
from mscgl.trainers.multitask.step import GraphBatch, Step

CPU = torch.device("cpu")


def _convolve(self: Any, x: Tensor, links: Any) -> Tensor:
    edge_index = links if isinstance(links, Tensor) else links.edge_index  # SAGPooling passes the tensor
    return type(self).__base__.forward(self, x, edge_index)


def _pool(self: Any, x: Tensor, links: Any) -> tuple[Tensor, Any]:
    x, edge_index, _, batch, _, _ = pyg.SAGPooling.forward(self, x, links.edge_index, batch=links.batch)
    return x, SimpleNamespace(edge_index=edge_index, batch=batch)


def _read(self: Any, x: Tensor, links: Any) -> Tensor:
    return torch.cat([pyg.global_max_pool(x, links.batch), pyg.global_mean_pool(x, links.batch)], dim=1)


def _context(self: Any, x: Tensor, links: Any) -> Tensor:
    return x + nn.Linear.forward(self, pyg.global_mean_pool(x, links.batch))[links.batch]


STOCK: dict[type, Callable[..., Any]] = {
    layers.GCN: _convolve,
    layers.Graph: _convolve,
    layers.SAGE: _convolve,
    layers.Context: _context,
    layers.Dropout: nn.Dropout.forward,
    layers.Norm: nn.BatchNorm1d.forward,
    pooling.SAG: _pool,
    pooling.MaxMean: _read,
}


def stock_twin(network: Network) -> Network:
    """A copy in which each layer runs the `forward` that PyG or torch gives it."""
    twin = copy.deepcopy(network)
    for module in twin.modules():
        if type(module) in STOCK:
            module.forward = MethodType(STOCK[type(module)], module)
    return twin


def stock_loader(graphs: Collection, batch_size: int, shuffle: bool) -> Callable[[], Iterable[GraphBatch]]:
    """Gives an epoch's batches from PyG's DataLoader."""
    singles = (GraphBatch.of(graphs.take(np.array([number])), CPU) for number in range(len(graphs)))
    data = [Data(one.x, one.links.edge_index, y=one.labels["graph"], z=one.labels["node"]) for one in singles]
    loader = DataLoader(data, batch_size, shuffle)
    return lambda: (GraphBatch(batch.x, batch, {"node": batch.z, "graph": batch.y}) for batch in loader)


def compare(data: Path, preset: str, epochs: int) -> tuple[float, float]:
    """Seconds an epoch: stock, then ours."""
    settings, dataset = settings_for(preset), read_dataset(data)
    values = columns(dataset.graphs, settings.inputs)
    inputs = Scaling.fit(values, settings.inputs).apply(values, settings.inputs)
    graphs = replace(dataset.graphs, attributes=inputs)
    classes = {head: len(names) for head, names in dataset.classes.items()}
    trainer = Trainer(graphs, graphs.take(np.arange(0)), classes, settings, 0, CPU)
    training, twin = settings.training, stock_twin(trainer.network)
    kind = torch.optim.AdamW if training.optimizer == "adamw" else torch.optim.Adam
    adam = kind(twin.parameters(), training.learning_rate, weight_decay=training.weight_decay, fused=True)
    flat = FlatAdam(trainer.network.parameters(), training)
    loader = stock_loader(graphs, training.batch_size, shuffle=True)
    sides = [
        (loader, Step(twin, settings.loss), lambda: (adam.step(), adam.zero_grad())),
        (trainer.batches, Step(trainer.network, settings.loss), lambda: flat.step(training.learning_rate)),
    ]
    seconds: list[list[float]] = [[], []]
    with flushing_denormals():
        for _ in range(epochs + 1):
            for (batches, step, update), times in zip(sides, seconds, strict=True):
                start = time.process_time()
                for batch in batches():
                    step(batch)
                    update()
                times.append(time.process_time() - start)
    return statistics.median(seconds[0][1:]), statistics.median(seconds[1][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+", help="TU sets with node and graph labels")
    parser.add_argument("--epochs", type=int, default=7, help="timed epochs a side, after one to warm up")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Data | Network | Stock PyG, ms | mscgl, ms | Ratio |\n|---|---|---|---|---|")
    for data in arguments.data:
        for preset in ("default", "paper"):
            stock, ours = compare(data, preset, arguments.epochs)
            print(
                f"| {data.stem} | {preset} | {1000 * stock:.0f} | {1000 * ours:.0f} | {stock / ours:.2f}× |"
            )


if __name__ == "__main__":
    main()
