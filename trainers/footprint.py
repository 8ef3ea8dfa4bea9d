"""Decide from a graph's size and the memory at hand whether to train on all of it, and sample it if not."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from mscgl.base.errors import InputError
from mscgl.graphs.task import Labelled, TrainingTask
from mscgl.models.architecture import HOPS
from mscgl.trainers.settings import ScaleSettings

GIB = 2**30
_PROCESS = 0.7 * GIB
"""A Python process with torch loaded."""
_SEED_SHARE = 1 / 6
"""The share of a sampled subgraph that is labelled. The rest is their neighbours."""


@dataclass(frozen=True)
class Footprint:
    """How a task will be trained, and about how many bytes one worker needs for it."""

    sampled: bool
    bytes: float


def machine_memory(settings: ScaleSettings) -> float:
    """Bytes: the setting, or else the machine's total or its container's limit."""
    if settings.memory_gib:
        return settings.memory_gib * GIB
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else np.inf)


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
    linear = 8 * HOPS * width * min(nodes, 1.2 * settings.labels)
    sampled = graph + 2 * nodes * width + 12 * nodes * units + max(reached * per_node, linear)
    small = nodes <= settings.whole_nodes and whole <= memory
    sample = settings.sampling == "always" or (settings.sampling == "auto" and not small)
    need = sampled if sample else whole
    if need > memory:
        advice = "with sampling" if sample else "whole; set scale.sampling=auto"
        raise InputError(
            f"{name}: {nodes:,} nodes and {edges:,} edges need about {need / GIB:.1f} GiB to train {advice}. "
            f"A worker has {memory / GIB:.1f} GiB."
        )
    return Footprint(sample, need)


def thin(labelled: Labelled, most: int, random: np.random.Generator) -> Labelled:
    """About `most` of the nodes, with every class in its proportion and at least once."""
    if len(labelled.nodes) <= most:
        return labelled
    classes = [np.flatnonzero(labelled.labels == label) for label in np.unique(labelled.labels)]
    share = most / len(labelled.nodes)
    kept = np.sort(
        np.concatenate([random.permutation(rows)[: max(1, int(share * len(rows)))] for rows in classes])
    )
    return Labelled(labelled.nodes[kept], labelled.labels[kept])


def subgraph(task: TrainingTask, nodes: int, random: np.random.Generator) -> TrainingTask:
    """A task of about that many nodes: some labelled ones, and as many of their neighbours as fit."""
    graph, total = task.graph, len(task.graph.ids)
    if total <= nodes:
        return task
    seeds = _SEED_SHARE * nodes
    train, val = thin(task.train, int(0.6 * seeds), random), thin(task.val, int(0.4 * seeds), random)
    inside = np.zeros(total, bool)
    inside[train.nodes] = inside[val.nodes] = True
    touching = graph.edges[:, inside[graph.edges].any(axis=0)]
    neighbours = np.unique(touching[~inside[touching]])
    inside[random.permutation(neighbours)[: max(0, nodes - inside.sum())]] = True
    rows, number = np.flatnonzero(inside), np.cumsum(inside) - 1
    return replace(
        task,
        graph=graph.of(rows),
        tested=rows[:0],
        seen=rows[:0],
        train=Labelled(number[train.nodes], train.labels),
        val=Labelled(number[val.nodes], val.labels),
    )
