"""A task's networks as one torch module that needs nothing of ours, from raw features to logits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.base.errors import InputError
from mscgl.graphs.data.context import Needs
from mscgl.graphs.data.targets import Numbers, Tags
from mscgl.models.linear.scaling import ABSURD, Scaling
from mscgl.models.sparse.edge_list import EdgeList
from mscgl.trainers.inference.predictor import Predictor

_NEVER = -1e4
"""The logit of a class that the networks have not met."""


class _Stem(nn.Module):
    """One modality, as `Scaling.read` and `Stem.read` give it."""

    def __init__(self, scaling: Scaling, basis: np.ndarray | None) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.tensor(scaling.mean)), nn.Buffer(torch.tensor(scaling.scale))
        self.basis, self._limit = (
            None if basis is None else nn.Buffer(torch.tensor(basis).float()),
            scaling.limit,
        )

    def forward(self, raw: Tensor) -> Tensor:
        x = ((raw.double() - self.mean) / self.scale).float()
        excess = (x.norm(dim=1, keepdim=True) / self._limit).clamp(min=1)
        x = x / excess * (ABSURD / excess).clamp(max=1)
        return x if self.basis is None else (x @ self.basis.T).half().float()


class _Ensemble(nn.Module):
    def __init__(self, member: Any, weight: float) -> None:
        super().__init__()
        stem = member.stem
        self._names, self._factors = list(stem.scalings), [weight * one.share for one in member.spec.networks]
        self.stems = nn.ModuleList(_Stem(stem.scalings[name], stem.bases.get(name)) for name in self._names)
        self.networks = nn.ModuleList(network for network, _ in member.networks)
        self.matrices = nn.ModuleList(nn.ParameterList(matrices) for _, matrices in member.networks)

    def forward(self, features: Mapping[str, Tensor], links: Tensor, kinds: tuple[str, ...]) -> Tensor:
        x = {name: stem(features[name]) for name, stem in zip(self._names, self.stems, strict=True)}
        rows, graphs, logits = torch.arange(x[self._names[0]].shape[0], device=links.device), {}, []
        networks: Any = zip(self.networks, self.matrices, self._factors, strict=True)
        for network, matrices, factor in networks:
            relations, hops = network.architecture.relations, max(1, network.architecture.depth)
            if relations not in graphs:
                graphs[relations] = EdgeList.of(links, rows.shape[0], relations, kinds)
            logits.append(factor * network(x, [graphs[relations]] * hops, list(matrices), rows, 0 * rows - 1))
        return torch.stack(logits).sum(0)


class Exported(nn.Module):
    """`forward(features, edge_index, *further)` gives [nodes, outputs] logits. No label is shown to it."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        card, self._card = predictor.card, predictor.card
        members: dict[str, Any] = {name: one for name, one in predictor.members.items() if one.searched}
        if not members:
            raise InputError(f"{card.name} has no network; `learn --preset search` gives every task some")
        if any(one.stem.table for one in members.values()):
            raise InputError(
                f"{card.name} has no features, and the sums that stand for them cannot be exported"
            )
        weights = [float(predictor.blend.weights[name][Needs.LINKS, 0]) for name in members]
        weights = weights if any(weights) else [1.0] * len(weights)
        self.members = nn.ModuleList(map(_Ensemble, members.values(), weights))
        self.widths = {
            name: len(one.mean) for member in members.values() for name, one in member.stem.scalings.items()
        }
        relations = [
            one
            for member in members.values()
            for each in member.spec.networks
            for one in each.architecture.relations
        ]
        read = {
            "edge_type": any(one.kind is not None for one in relations),
            "edge_weight": any(one.unit for one in relations),
            "edge_time": any(one.half_life for one in relations),
        }
        self.further = [name for name in read if read[name]]
        self._tags = isinstance(predictor.target, Tags)
        self.outputs = (
            list(card.classes)
            if isinstance(predictor.target, Numbers)
            else sorted(card.classes[self._tags :])
        )
        self.apart = nn.Buffer(
            _NEVER
            * torch.tensor(
                np.array(self.outputs, object)[:, None] != np.array(card.output_names, object)
            ).float()
        )
        self.requires_grad_(False)

    def forward(self, features: dict[str, Tensor], edge_index: Tensor, *further: Tensor) -> Tensor:
        links, width = (
            self._links(edge_index, dict(zip(self.further, further, strict=True))),
            self.apart.shape[1],
        )
        parts = [member(features, links, self._card.kinds) for member in self.members]
        logits = torch.stack(
            [nn.functional.pad(one, (0, width - one.shape[1]), value=_NEVER) for one in parts]
        ).sum(0)
        logits = logits - logits[:, :1] if self._tags else logits
        if len(self.outputs) == width - self._tags:
            return logits[:, self.apart.argmax(dim=1)]
        return (logits[:, None] + self.apart).logsumexp(dim=2)

    def _links(self, edge_index: Tensor, given: Mapping[str, Tensor]) -> Tensor:
        """As `Links.tidy` leaves them: no repeats and no self-loops."""
        ends = edge_index if self._card.links.directed else edge_index.sort(dim=0).values
        zeros = 0 * ends[0].double()
        times = given.get("edge_time", zeros).double()
        ages = torch.cat([times, times.new_full((1,), -torch.inf)]).max() - times
        columns = [*ends.double(), given.get("edge_type", zeros), given.get("edge_weight", zeros + 1), ages]
        links = torch.stack([one.double() for one in columns], dim=1)[
            (ends[0] != ends[1]) & self._card.linked
        ]
        return torch.unique(links, dim=0)

    def program(self) -> torch.export.ExportedProgram:
        """For any number of nodes and of edges."""
        nodes, edges = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
        ends = torch.tensor([[0, 1, 2, 3, 4], [1, 2, 3, 4, 6]])
        further = tuple(ends[0].to(_TYPES[name], copy=True) for name in self.further)
        features = {name: torch.ones(7, width) for name, width in self.widths.items()}
        shapes = [
            {name: {0: nodes} for name in features},
            {1: edges},
            *[tuple({0: edges} for _ in further)] * bool(further),
        ]
        return torch.export.export(self.eval(), (features, ends, *further), dynamic_shapes=shapes)


_TYPES = {"edge_type": torch.int64, "edge_weight": torch.float32, "edge_time": torch.float64}
