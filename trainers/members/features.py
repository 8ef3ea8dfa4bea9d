"""Ridge on random Fourier features (Rahimi and Recht, 2007): a Gaussian kernel that keeps no rows.

k(u, v) = exp(−Σ_i γ_i ‖x_ui − x_vi‖² / 2), over the modalities and the columns. So a brand multiplies the
likeness of two texts. The frequencies follow from hashes, and only the weights are stored.
"""

import functools
from collections.abc import Sequence

import numpy as np

from mscgl.base.hashing import gaussians, hashed
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.columns import Column, fit_columns
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch, dense_modalities
from mscgl.models.linear import ridge
from mscgl.models.linear.scaling import Scaling, normalize, stored_scalings
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_GAMMAS = (0.0, 0.03, 0.1, 0.3, 0.6, 1.0, 2.0, 4.0)


class Features(Member):
    """A row's features and columns, non-linearly."""

    targets, borrows = (Target,), False

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._scalings = stored_scalings(self.arrays)
        self._columns = [Column(**column) for column in weights.spec["columns"]]

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph) or graph.columns)

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        graph, classes, rows, held = task.graph, len(task.classes), len(trained.nodes), stacking_rows(task)
        arrays: Arrays = {}
        for name in dense_modalities(graph):
            arrays |= Scaling.fit(graph.modalities[name]).arrays(name)
        spec = {"columns": [column.model_dump(mode="json") for column in fit_columns(graph.columns)]}
        penalty, *gammas = cls(Weights(arrays, spec))._tune(graph, ridge.tuning_rows(trained, task.target))
        count = int(np.clip(ridge.affordable_width(rows, classes) // 2, 256, 4096))
        arrays |= {"gammas": np.array(gammas), "frequencies": np.array([count])}
        member, nodes = cls(Weights(arrays, spec)), np.union1d(trained.nodes, held.nodes)
        waves = member._waves(graph, nodes) if 2 * count * len(nodes) <= 2**26 else None

        def read(wanted: np.ndarray) -> np.ndarray:
            if waves is None:
                return member._waves(graph, wanted)
            return waves if np.array_equal(wanted, nodes) else waves[np.searchsorted(nodes, wanted)]

        names = task.names if task.names and dense_modalities(task.names) else None
        extra = member._waves(names, np.arange(classes)) if names else None
        weights, held_out = ridge.fit(read, trained, held, classes, penalty, extra)
        arrays |= ridge.memory(read, trained, classes, penalty) | {"weights": weights.astype(np.float16)}
        return Fit(Weights(arrays, spec), _as_logits(held_out, arrays["counts"]))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return _as_logits(self._waves(context.graph, rows) @ self._matrix, self.arrays["counts"])

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        read = functools.partial(self._waves, batch.graph)
        weights, memory = ridge.partial_fit(read, self._matrix, self.arrays, batch)
        return Weights(self.arrays | memory | {"weights": weights.astype(np.float16)}, self.weights.spec)

    @functools.cached_property
    def _matrix(self) -> np.ndarray:
        return self.arrays["weights"].astype(np.float32)

    def _points(self, graph: Graph, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each input, [rows, width] points of about unit length, or a category's [rows] hashes."""
        points = {}
        for name, scaling in self._scalings.items():
            x = np.zeros((len(rows), len(scaling.mean)), np.float32)
            if modality := graph.modalities.get(name):
                x = scaling.read(modality, rows) / np.float32(np.sqrt(x.shape[1]))
                if modality.source.encoder:  # an encoder's meaning is in the direction
                    x = normalize(x)
            points[f"modality {name}"] = x
        for column in self._columns:
            cells = column.cells(graph, rows)
            if column.knots:
                ranks = column.ranks(cells)
                both = [np.nan_to_num(ranks - 0.5) * 12**0.5, np.isnan(ranks)]
                points[f"column {column.name}"] = np.stack(both, axis=1, dtype=np.float32)
            else:
                points[f"column {column.name}"] = column.hashes(cells)
        return points

    def _waves(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """[rows, 2 · frequencies], whose dot products approach the kernel."""
        count, roots = int(self.arrays["frequencies"][0]), np.sqrt(self.arrays["gammas"], dtype=np.float32)
        phases = np.zeros((len(rows), count), np.float32)
        for (name, x), root in zip(self._points(graph, rows).items(), roots, strict=True):
            if root and x.ndim == 2:
                phases += (root * x) @ _frequencies(name, x.shape[1], count)
            elif root:
                values, places = np.unique(x, return_inverse=True)
                phases += (root * gaussians(values, count) * (values != 0)[:, None])[places]
        waves = np.empty((len(rows), 2 * count), np.float32)
        np.cos(phases, out=waves[:, :count])
        np.sin(phases, out=waves[:, count:])
        waves *= count**-0.5
        return waves

    def _tune(self, graph: Graph, some: Labelled) -> list[float]:
        """The penalty and each γ, by the leave-one-out loss of some rows under the exact kernel."""
        distances = []
        for x in self._points(graph, some.nodes).values():
            gram = x @ x.T if x.ndim == 2 else ((x[:, None] == x) & (x != 0)).astype(np.float32)
            distances.append((gram.diagonal()[:, None] + gram.diagonal()) / 2 - gram)
        stack = np.array(distances)

        def loss(values: list[float]) -> float:
            kernel = np.exp(-np.tensordot(np.array(values[1:], np.float32), stack, 1).clip(max=15))
            return ridge.held_out_loss(kernel, some, values[0])

        start = [5 if len(self._scalings) == 1 else 4] * len(self._scalings)
        start += [1 if column.knots and start else 2 for column in self._columns]
        return ridge.walk([_PENALTIES, *[_GAMMAS] * len(start)], [2, *start], loss)


def _as_logits(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ridge's, then the classes' sizes with either sign, since the members together miscount them."""
    sizes = np.broadcast_to(np.log1p(counts, dtype=np.float32), scores.shape)
    return np.stack([*ridge.as_logits(scores), sizes, -sizes])


@functools.lru_cache(maxsize=16)
def _frequencies(name: str, width: int, count: int) -> np.ndarray:
    return gaussians(hashed([name]) + np.arange(width, dtype=np.uint64), count)
