"""Decide from a graph's size and the memory at hand whether to train on all of it, and what that costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from mscgl.base.errors import InputError
from mscgl.graphs.data.task import Labelled
from mscgl.models.gnn.architecture import HOPS, Architecture, ModelSettings
from mscgl.trainers.settings import ScaleSettings
from mscgl.trainers.store import StoreSettings

GIB = 2**30
_PROCESS = 0.7 * GIB
"""A Python process with torch loaded."""
_DEPTH_SHARE, _DEPTH_MOST = 1 / 8, 1.5 * GIB
"""What a deep or wide network may add to a worker's memory: this share of the machine's, up to so much."""
_DEEPEST_NODE = 80_000
_SAMPLED_UNITS = 64
"""What a network on a sampled graph usually computes."""
_LIMIT_FILES = {"": "sys/fs/cgroup/{}/memory.max", "memory": "sys/fs/cgroup/memory/{}/memory.limit_in_bytes"}
"""By the controller, which version 2 of cgroups does not name."""


@dataclass(frozen=True)
class Footprint:
    """How a task will be trained, and about how many bytes one worker needs for it."""

    sampled: bool
    bytes: float


def machine_memory(settings: ScaleSettings) -> float:
    """Bytes: the setting, or else the machine's total or its container's limit."""
    if settings.memory_gib:
        return settings.memory_gib * GIB
    return min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> Iterator[int]:
    """Bytes, for each cgroup of either version that holds this process. A container's own is the topmost."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if file := _LIMIT_FILES.get(controllers):
            for level in (Path(group), *Path(group).parents):
                if (text := _read(root / file.format(level))).isdigit():
                    yield int(text)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def room(memory: float) -> float:
    """The most bytes that a searched network's step may keep alive."""
    return min(_DEPTH_SHARE * memory, _DEPTH_MOST)


def row_budget(architecture: Architecture, model: ModelSettings, store: StoreSettings, first: bool) -> int:
    """The rows that a task may write in a cell."""
    rows = architecture.growth * (store.first_rows if first else store.rows)
    width = architecture.width or model.width
    return width if store.retention == "overwrite" else min(width, rows)


def epoch_cost(
    architecture: Architecture, units: int, widths: Mapping[str, int], nodes: int, edges: int
) -> tuple[float, float]:
    """About the CPU seconds that an epoch on a whole graph takes, and the bytes that it keeps alive."""
    entries, nanoseconds, numbers = 2 * edges + nodes, 0.0, 0.0
    for modality, layer, choice in architecture.slots():
        width = units if layer else widths[modality]
        products = architecture.parts(choice) * (3 if layer else 2)
        nanoseconds += 400_000 + nodes * units * (0.025 * products * width + 14)
        if architecture.width:  # Muon's iterations
            nanoseconds += 0.5 * architecture.parts(choice) * units * width * min(units, width)
        numbers += 8 * nodes * units
        if choice.correlation != "none" and (
            layer
            or choice.learned
            or choice.aggregation == "mlp"
            or architecture.relations
            or architecture.input_dropout
        ):
            carried = width if choice.aggregation == "max" else units
            nanoseconds += entries * (0.2 * carried * (1 + choice.learned) + 25 * choice.learned)
            nanoseconds += entries * 0.3 * width * (choice.correlation == "mgat" and layer > 0)
            nanoseconds += (0.3 * entries + 5 * nodes) * width * (choice.aggregation == "max")
            numbers += 8 * entries * choice.learned + 3 * nodes * carried * (choice.aggregation == "max")
    return 1e-9 * nanoseconds, 4 * numbers


def footprint(
    name: str,
    nodes: int,
    edges: int,
    widths: Mapping[str, int],
    units: int,
    settings: ScaleSettings,
    memory: float,
) -> Footprint:
    """Choose for a worker that has `memory` bytes, or refuse a task that cannot fit either way.

    `units` is the most that a cell computes. The factors count the fp32 tensors that a step keeps alive.
    """
    entries, width = 2 * edges + nodes, sum(widths.values())
    per_node, per_entry = 4 * (4 * width + 16 * units * len(widths)), 40 * len(widths)
    graph = _PROCESS + 32 * entries
    whole = graph + nodes * (per_node + 4 * HOPS * width) + entries * per_entry
    reached = min(nodes, max(settings.search_nodes, settings.batch * (1 + settings.fanout) ** 2))
    # The members and the network run one after another. Hops are kept in half precision, for labelled nodes.
    answering, hops = 12 * nodes * min(units, _SAMPLED_UNITS), 2 * nodes * width * HOPS * 0.75
    sampled = graph + 2 * nodes * width + max(answering, reached * per_node, hops)
    small = nodes <= settings.whole_nodes and whole <= memory
    sample = settings.sampling == "always" or (settings.sampling == "auto" and not small)
    need = sampled if sample else whole
    if need > memory:
        advice = "with sampling" if sample else "whole; set scale.sampling=auto"
        raise InputError(
            f"{name}: {nodes:,} nodes and {edges:,} edges need about {need / GIB:.1f} GiB to train {advice}. "
            f"A worker has {memory / GIB:.1f} GiB."
        )
    return Footprint(sample, min(memory, need + min(room(memory), _DEEPEST_NODE * nodes)))


def thin(labelled: Labelled, most: int, random: np.random.Generator) -> Labelled:
    """About `most` of the nodes, with every class in its proportion and at least once."""
    if len(labelled.nodes) <= most:
        return labelled
    classes = [np.flatnonzero(labelled.labels == label) for label in np.unique(labelled.labels)]
    share = most / len(labelled.nodes)
    kept = np.sort(
        np.concatenate([random.permutation(rows)[: max(1, int(share * len(rows)))] for rows in classes])
    )
    return labelled.of(kept)
