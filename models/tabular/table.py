"""A graph as a table: each row's own numbers, sums over its links, and its neighbours' means of both."""

import numpy as np

from mscgl.base.settings import Settings
from mscgl.graphs.data.columns import Column, fit_columns
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.relations import ALL, DECAYS, Relation, partition, telling
from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.linear.hops import neighbour_mean
from mscgl.models.linear.scaling import Scaling

_NARROW = 64
"""The widest features that are read."""
_VALUES = 24
"""The commonest values of a category that get a column each."""
_MOST_MEANS, _MOST_KINDS = 256, 4


class GraphTable(Settings):
    """What the columns are. It is settled on one graph, and read on any."""

    columns: tuple[Column, ...]
    values: tuple[tuple[int, ...], ...]
    """For each column that is a category, the hashes of its commonest values."""
    scalings: dict[str, tuple[list[float], list[float], float | None]]
    """For each narrow modality, the fields of its `Scaling`."""
    summed: tuple[Relation, ...]
    """Each is summed over as it is, with the weights above 0 and below, and under each half-life."""
    unit: float
    half_lives: tuple[float, ...]
    heard: tuple[Relation, ...]
    """Those whose means and labels are read, beside all the links'."""

    @classmethod
    def of(cls, graph: Graph) -> "GraphTable":
        links, columns, every = graph.links, fit_columns(graph.columns), np.arange(len(graph.ids))
        values = []
        for column in columns:
            hashes, counts = np.unique(
                column.hashes([] if column.knots else column.cells(graph, every)), return_counts=True
            )
            values.append(
                [hashes[at].item() for at in np.argsort(-counts, kind="stable")[:_VALUES] if counts[at] > 2]
            )
        kinds = sorted(partition(links, kinds=True), key=lambda one: -links.of_kind(one.kind or "").sum())
        ways = partition(links, directions=True)
        summed = [way._replace(kind=one.kind) for one in [ALL, *kinds[:_MOST_KINDS]] for way in ways]
        narrow = {name: Scaling.fit(graph.modalities[name]) for name in narrow_modalities(graph)}
        return cls(
            columns=columns,
            values=values,
            scalings={
                name: (one.mean.tolist(), one.scale.tolist(), None if np.isinf(one.limit) else one.limit)
                for name, one in narrow.items()
            },
            summed=dict.fromkeys(summed if graph.linked else ()).keys(),
            unit=abs(partition(links, weights=True)[0].unit),
            half_lives=sorted({partition(links, decay=share)[0].half_life for share in DECAYS} - {0}),
            heard=telling(links),
        )

    @property
    def widths(self) -> dict[str, int]:
        return {name: len(mean) for name, (mean, _, _) in self.scalings.items()}

    def fits(self, other: "GraphTable") -> bool:
        """Whether a graph that the other was made of has all that this one reads."""
        names, theirs = ({column.name for column in table.columns} for table in (self, other))
        links = {*self.summed} <= {*other.summed} and (other.unit or not self.unit)
        timed = other.half_lives or not self.half_lives
        return bool(names <= theirs and self.widths.items() <= other.widths.items() and links and timed)

    def own(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """A number is its rank, about 0, and NaN where it is missing. The first column is constant."""
        parts = [np.zeros((len(rows), 1))]
        for column, values in zip(self.columns, self.values, strict=True):
            cells = column.cells(graph, rows)
            if column.knots:
                parts.append(column.ranks(cells)[:, None] - 0.5)
            else:
                parts.append(column.hashes(cells)[:, None] == np.array(values, np.uint64))
        for name, (mean, scale, limit) in self.scalings.items():
            parts.append(
                Scaling(np.array(mean), np.array(scale), limit or np.inf).read(graph.modalities[name], rows)
            )
        return np.hstack(parts, dtype=np.float32, casting="unsafe")

    def sums(self, context: GraphContext) -> np.ndarray:
        """[nodes, columns]. Where links have a direction, the last are what comes in less what goes out."""
        found = {one: self._sums(context.graph, one) for one in self.summed}
        balances = [
            (found[one] - found[one._replace(direction="out")])[:, : 4 if self.unit else 1]
            for one in found
            if one.direction == "in"
        ]
        return np.hstack([*found.values(), *balances], dtype=np.float32)

    def around(self, context: GraphContext) -> np.ndarray:
        """[nodes, columns]: the sums, then means over neighbours, over theirs, and over each relation."""
        sums, graph = self.sums(context), context.graph
        usual = np.arcsinh(sums[:, : 4 if self.unit else 1])
        x = np.hstack([np.nan_to_num(self.own(graph, np.arange(len(graph.ids)))[:, 1:]), usual])
        means = [near := neighbour_mean(context, x), neighbour_mean(context, near)]
        means += [
            neighbour_mean(context, x, one) for one in self.heard[: max(0, _MOST_MEANS // x.shape[1] - 2)]
        ]
        return np.hstack([sums, *means])

    def _sums(self, graph: Graph, relation: Relation) -> np.ndarray:
        nodes, found = len(graph.ids), []

        def total(unit: float, half_life: float) -> np.ndarray:
            one = relation._replace(unit=unit, half_life=half_life)
            if one.plain:
                return np.diff(graph.adjacency(one).indptr)
            rows, _, values, _ = one.entries(graph.links, graph.times)
            return np.bincount(rows, values, nodes)

        for half_life in (0, *self.half_lives):
            found.append(links := total(0, half_life))
            if self.unit:
                pro, contra = total(self.unit, half_life), total(-self.unit, half_life)
                found += [pro, contra, pro - contra, (pro - contra) / (1 + links)]
        if self.half_lives:
            rows, _, _, ages = relation.entries(graph.links, graph.times)
            for extreme in (np.fmin, np.fmax):
                found.append(np.full(nodes, np.nan))
                extreme.at(found[-1], rows, ages / self.half_lives[-1])
        return np.stack(found, axis=1)


def narrow_modalities(graph: Graph) -> list[str]:
    return [name for name in dense_modalities(graph) if graph.modalities[name].features.shape[1] <= _NARROW]
