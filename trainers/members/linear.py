"""Ridge regressions on a row's own features, and on those with its neighbours'.

logits = Σ_k Pᵏ X V_k + b, where P takes the mean over a node's neighbours. Each hop and each relation has
its own weights, so neighbours that mostly disagree with a node are as useful as those that agree. With links
come the `pairs` of all those features, for what only a combination of a node and its surroundings says.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from mscgl.graphs.data.arrays import Arrays, row_slices
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.relations import Relation, stored_relations, telling
from mscgl.graphs.data.targets import Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch, dense_modalities
from mscgl.models.linear import pairs, ridge
from mscgl.models.linear.hops import hop_features, neighbour_mean
from mscgl.models.linear.scaling import Scaling, stored_scalings
from mscgl.trainers.gnn.footprint import thin
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.stacking.transfer import transfer
from mscgl.trainers.store.weights import Weights

_PENALTIES = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_SHARES = (0.0, 0.05, 0.2, 0.5, 1.0, 3.0, 10.0)
"""The variance given to a hop or a modality."""
_WIDEST = 4096
"""Relations get blocks of their own only up to this many features in all."""
_MOST_REMINDERS = 1500
_MOST_PAIRED_NODES = 60_000
"""Answering with pairs holds each node's components in memory."""


class Linear(Member):
    """A row's own features. It is how related tasks help each other, and it takes in new rows."""

    targets = (Target,)
    hops: ClassVar[int] = 1

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.scalings, self._relations = stored_scalings(self.arrays), stored_relations(weights.spec)

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph))

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        graph, held, classes = task.graph, stacking_rows(task), len(task.classes)
        scalings = {name: Scaling.fit(graph.modalities[name]) for name in dense_modalities(graph)}
        width = sum(len(scaling.mean) for scaling in scalings.values())
        relations = telling(graph.links)[: max(0, _WIDEST // width - cls.hops)] if cls.hops > 1 else []
        context, nodes = GraphContext(graph), np.union1d(trained.nodes, held.nodes)
        blocks = [
            hop_features(context, one, name, nodes, cls.hops, relations) for name, one in scalings.items()
        ]
        del context
        some = ridge.tuning_rows(trained, task.target)
        penalty, factors = _tune(blocks, nodes, some)

        def raw(wanted: np.ndarray) -> np.ndarray:
            return _side_by_side([block[np.searchsorted(nodes, wanted)] for block in blocks])

        def read(wanted: np.ndarray) -> np.ndarray:
            return raw(wanted) * factors

        axes, share = np.empty((len(factors), 0), np.float32), 0.0
        if cls.hops > 1 and len(graph.ids) <= _MOST_PAIRED_NODES:
            room = ridge.affordable_width(len(trained.nodes), classes)
            axes, penalty, share = _pairing(raw, factors, some, room, penalty)

        def paired(wanted: np.ndarray) -> np.ndarray:
            x = raw(wanted)
            return np.hstack([x * factors, pairs.products(x @ axes) * share**0.5])

        weights, held_out = ridge.fit(paired if share else read, trained, held, classes, penalty)
        weights, of_pairs = weights[: len(factors)] * factors[:, None], weights[len(factors) :] * share**0.5
        transferred = None
        if source_models:
            earlier = np.hstack(
                [_converted(one, graph, scalings, cls.hops, relations) for one in source_models]
            )
            outputs = [name for one in source_models for name in one.classes]
            if transferred := transfer(held_out, raw(held.nodes) @ earlier, held, outputs, task.classes):
                weights = transferred.keep * weights + earlier @ transferred.mixing
                held_out = transferred.held_out
                weights[-1] += transferred.bias
                of_pairs *= transferred.keep
        arrays = _split(weights, scalings)
        if share:
            arrays["pairs"] = of_pairs.astype(np.float16)
            for name, part in zip(scalings, _by_modality(axes, scalings), strict=True):
                arrays[f"axes.{name}"] = part.astype(np.float16)
        for name, scaling in scalings.items():
            arrays |= scaling.arrays(name)
        arrays |= ridge.memory(paired if share else read, trained, classes, penalty) | {"factors": factors}
        sources = {name: graph.modalities[name].source.model_dump(mode="json") for name in scalings}
        spec = {"relations": relations, "sources": sources, "share": share}
        return Fit(Weights(arrays, spec), ridge.as_logits(held_out), borrowed=bool(transferred))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return ridge.as_logits(self._projected(context.graph, rows)[0] + self.arrays["bias"])

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        if "factors" not in self.arrays:
            return None
        arrays, context, scalings = self.arrays, GraphContext(batch.graph), self.scalings
        batch = batch.among(context.has() >= self.needs)
        if self.follows_links:
            batch = replace(batch, reminders=thin(batch.reminders, _MOST_REMINDERS, np.random.default_rng(0)))
        nodes = np.unique(
            np.concatenate([part.nodes for part in (batch.added, batch.removed, batch.reminders)])
        )
        blocks = [
            hop_features(context, one, name, nodes, self.hops, self._relations)
            for name, one in scalings.items()
        ]
        factors, root = arrays["factors"].clip(1e-9)[:, None], self.weights.spec.get("share", 0) ** 0.5
        old = np.vstack([*self._stacked("weights"), arrays["bias"]]) / factors
        if root:
            axes = np.vstack(self._stacked("axes"), dtype=np.float32)
            old = np.vstack([old, arrays["pairs"].astype(np.float32) / root])

        def read(wanted: np.ndarray) -> np.ndarray:
            x = _side_by_side([block[np.searchsorted(nodes, wanted)] for block in blocks])
            return np.hstack([x * factors.T, *([pairs.products(x[:, :-1] @ axes) * root] if root else [])])

        weights, memory = ridge.partial_fit(read, old, arrays, batch)
        memory |= {"pairs": (weights[len(factors) :] * root).astype(np.float16)} if root else {}
        return Weights(
            arrays | memory | _split(weights[: len(factors)] * factors, scalings), self.weights.spec
        )

    def _stacked(self, kind: str) -> list[np.ndarray]:
        return [block for name in self.scalings for block in self.arrays[f"{kind}.{name}"]]

    def _projected(self, graph: Graph, rows: np.ndarray | slice) -> np.ndarray:
        """X·V: [blocks, rows, outputs], and after the outputs any principal components."""
        parts = [
            scaling.read(graph.modalities[name], rows) @ self._matrices[name]
            for name, scaling in self.scalings.items()
        ]
        return np.sum(parts, axis=0)

    @cached_property
    def _matrices(self) -> Arrays:
        kinds = ["weights", "axes"] if "pairs" in self.arrays else ["weights"]
        return {
            name: np.concatenate([self.arrays[f"{kind}.{name}"] for kind in kinds], 2, dtype=np.float32)
            for name in self.scalings
        }


class LinkedLinear(Linear):
    """The same with two hops of neighbours."""

    needs, hops, follows_links, lags = Needs.LINKS, 3, True, True

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return super().reads(graph) and graph.linked

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        def whole() -> np.ndarray:
            parts = row_slices(max((one.features for one in context.graph.modalities.values()), key=np.size))
            own, near, far, *others = np.hstack([self._projected(context.graph, part) for part in parts])
            total = own + neighbour_mean(context, near + neighbour_mean(context, far))
            for relation, projected in zip(self._relations, others, strict=True):
                total += neighbour_mean(context, projected, relation)
            return total

        scores, components = np.hsplit(context.memoised(self, whole)[rows], [len(self.arrays["bias"])])
        if "pairs" in self.arrays:
            scores = scores + pairs.products(components) @ self.arrays["pairs"].astype(np.float32)
        return ridge.as_logits(scores + self.arrays["bias"])


def _side_by_side(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """[rows, features], of which the last is a constant."""
    flat = [block.reshape(len(block), block.shape[1] * block.shape[2]) for block in blocks]
    return np.concatenate([*flat, np.ones((len(flat[0]), 1))], axis=1, dtype=np.float32)


def _by_modality(matrix: np.ndarray, scalings: dict[str, Scaling]) -> list[np.ndarray]:
    """The inverse of `_side_by_side`, for [features, columns]: each modality's [blocks, width, columns]."""
    widths = np.array([len(scaling.mean) for scaling in scalings.values()])
    blocks = (len(matrix) - 1) // widths.sum()
    parts = np.split(matrix.astype(np.float32), blocks * np.cumsum(widths))[:-1]
    return [part.reshape(blocks, -1, matrix.shape[1]) for part in parts]


def _split(weights: np.ndarray, scalings: dict[str, Scaling]) -> Arrays:
    named = zip(scalings, _by_modality(weights, scalings), strict=True)
    return {f"weights.{name}": part for name, part in named} | {"bias": weights[-1].astype(np.float32)}


def _pairing(
    raw: ridge.Read, factors: np.ndarray, some: Labelled, room: float, penalty: float
) -> tuple[np.ndarray, float, float]:
    """The raw features' [features, axes] as half precision holds them, the penalty, and the pairs' share."""
    x, varying = raw(some.nodes), np.append(factors[:-1], np.float32(0))
    axes = varying[:, None] * pairs.principal_axes(x * varying, room - len(factors))
    axes = (axes / np.abs(axes).max(initial=1e-30)).astype(np.float16).astype(np.float32)
    penalty, share = pairs.tune(x * factors, x @ axes, some, penalty) if axes.size else (penalty, 0.0)
    return axes, penalty, share


def _tune(blocks: Sequence[np.ndarray], nodes: np.ndarray, some: Labelled) -> tuple[float, np.ndarray]:
    """The penalty, and a factor for each feature, by the leave-one-out loss of some rows."""
    places = np.searchsorted(nodes, some.nodes)
    samples = [block[places].astype(np.float32).transpose(1, 0, 2) for block in blocks]
    grams = np.array([[x @ x.T for x in sample] for sample in samples])
    sizes = np.einsum("mhii->mh", grams) / len(places)
    modalities, hops = sizes.shape

    def variances(values: Sequence[float]) -> np.ndarray:
        shares = np.outer([1, *values[hops - 1 :]], [1, *values[: hops - 1]]) * (sizes > 1e-6)
        return (shares / (shares.sum() * sizes).clip(1e-12)).astype(np.float32)

    def loss(values: list[float]) -> float:
        gram = np.tensordot(variances(values[1:]), grams, 2) + 1
        return ridge.held_out_loss(gram, some, values[0])

    grids = [_PENALTIES, *[_SHARES] * (hops - 1), *[_SHARES[1:]] * (modalities - 1)]
    penalty, *values = ridge.walk(grids, [4, *[2] * (hops - 1), *[3] * (modalities - 1)], loss)
    roots = zip(np.sqrt(variances(values)), blocks, strict=True)
    factors = [root.repeat(block.shape[2]) for root, block in roots]
    return penalty, np.concatenate([*factors, [1]], dtype=np.float32)


def _converted(
    source_model: SourceModel,
    graph: Graph,
    scalings: dict[str, Scaling],
    hops: int,
    relations: Sequence[Relation],
) -> np.ndarray:
    """An earlier task's [features, outputs] weights, for this task's features. Zeros where it has none."""
    earlier, outputs, parts = source_model.weights, len(source_model.weights.arrays["bias"]), []
    for name, scaling in scalings.items():
        part = np.zeros((hops + len(relations), len(scaling.mean), len(source_model.classes)), np.float32)
        same = earlier.spec["sources"].get(name) == graph.modalities[name].source.model_dump(mode="json")
        if same and len(scale := earlier.arrays[f"scale.{name}"]) == len(scaling.scale):
            weights = earlier.arrays[f"weights.{name}"] * (scaling.scale / scale).clip(0.1, 10)[:, None]
            part[:hops, :, :outputs] = weights[:hops]
            part[min(1, hops - 1), :, :outputs] += weights[hops:].sum(axis=0)
        parts.append(part.reshape(-1, part.shape[2]))
    return np.vstack([*parts, np.zeros_like(parts[0][:1])])
