"""The architectures that a search may propose, as points of a space.

A cell's names start with its modality's position, then 0 for the first cell or 1 for all later ones. So a
point of one task is a point of another, whatever their modalities.
"""

import functools
import itertools
import math
from typing import cast

from optuna.distributions import CategoricalDistribution

from mscgl.graphs.data.relations import ALL, partition, traits
from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.gnn.architecture import Architecture
from mscgl.models.gnn.choices import CellChoice
from mscgl.search.options import CELL, PAPER_FRAME, parse_cell
from mscgl.search.settings import LearnerSettings
from mscgl.search.trial import Point

_OWN_CELLS = {"early": 0, "middle": 1, "late": math.inf}
"""The most that a modality has before it is joined with the others."""


class ArchitectureSpace:
    """For one task's graph, as its networks read it. `first` says that there is no block to start from."""

    def __init__(self, graph: Graph, settings: LearnerSettings, first: bool = False) -> None:
        self._modalities = modalities = dense_modalities(graph)
        self._settings, self._first, links, space = settings, first, graph.links, settings.search.space
        self._relations = functools.cache(lambda *asked: tuple(partition(links, *asked)))
        options = {name: getattr(space, name) for name in PAPER_FRAME}
        has = {
            "kinds": len(links.kinds) > 1,
            "directions": links.directed,
            "weights": links.weight is not None,
        }
        has |= {
            "decay": links.time is not None,
            "labels": graph.times is None,
        }  # or it would hear its own time's
        options |= {name: [PAPER_FRAME[name]] for name in has if not has[name]}
        if False not in space.residual or "late" not in space.fusion:  # these need a width
            options["width"] = [width for width in space.width if width] or [settings.store.first_rows]
        for (position, modality), layer in itertools.product(enumerate(modalities), (0, 1)):
            fixed = parse_cell(space.cells[modality][layer]) if modality in space.cells else None
            for name in CELL:
                options[f"{position}.{layer}.{name}"] = (
                    [getattr(fixed, name)] if fixed else getattr(space, name)
                )
        self.distributions = {
            name: CategoricalDistribution(list(dict.fromkeys(some))) for name, some in options.items()
        }

    @property
    def at_most(self) -> int:
        """The number of points, some of which may be the same architecture."""
        return math.prod(len(each.choices) for each in self.distributions.values())

    def decode(self, point: Point) -> Architecture:
        """The canonical architecture nearest to a point: a value that is absent or barred is the first."""
        values: Point = {}
        for name, each in self.distributions.items():
            wished = point.get(name, point.get(name.rpartition(".")[2], each.choices[0]))
            values[name] = wished if wished in each.choices else each.choices[0]
        return self._built(values)

    def _built(self, values: Point) -> Architecture:
        def cell(position: int, layer: int) -> CellChoice:
            choices = {name: values[f"{position}.{layer}.{name}"] for name in CELL}
            return CellChoice(**choices).canonical(self._settings.model.literal)

        depth, width = values["depth"], values["width"]
        own = int(min(depth, _OWN_CELLS[values["fusion"]])) if width else depth
        if own and len(self._modalities) == 1:
            own = depth
        towers = {
            modality: tuple(cell(position, min(layer, 1)) for layer in range(own))
            or (CellChoice.dense(cell(position, 0).activation),)
            for position, modality in enumerate(self._modalities)
        }
        dense = self._settings.store.retention == "overwrite" or (width and self._first)
        relations = self._relations(*(values[name] for name in ("kinds", "directions", "weights", "decay")))
        return Architecture(
            cells=towers,
            joint=(cell(0, 1),) * (depth - own),
            width=width,
            growth=1 if dense else values["growth"],
            residual=bool(values["residual"] and width and depth + (not own) > 1),
            norm=values["norm"],
            degree=values["degree"],
            labels=bool(values["labels"] and depth + (not own) > 1),
            relations=() if relations == (ALL,) else relations,
            input_dropout=values["input_dropout"],
            dropout=values["dropout"],
            learning_rate=values["learning_rate"],
            weight_decay=values["weight_decay"],
        )

    def encode(self, architecture: Architecture) -> Point:
        """Its values, but for those that mean nothing to it."""
        point = architecture.model_dump(exclude={"cells", "joint", "relations"}) | {
            "depth": architecture.depth
        }
        point |= traits(architecture.relations)
        half_life, decays = (
            point.pop("half_life"),
            cast(CategoricalDistribution, self.distributions["decay"]).choices,
        )
        point["decay"] = min(
            decays, key=lambda one: abs(self._relations(False, False, False, one)[0].half_life - half_life)
        )
        for position, tower in enumerate(architecture.cells.values()):
            for layer, cell in enumerate((tower if position else tower + architecture.joint)[:2]):
                names = ["activation"] if cell.correlation == "none" else CELL
                point |= {f"{position}.{layer}.{name}": getattr(cell, name) for name in names}
            early = tower[0].correlation == "none"
            point["fusion"] = ("early" if early else "middle") if architecture.joint else "late"
        return point
