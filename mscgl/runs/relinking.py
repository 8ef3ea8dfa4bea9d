"""An update as the members that read links see it: its rows in their graph, and old rows with new links."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.task import NO_LABELS, Labelled, UpdateBatch
from mscgl.runs.matching import Matched
from mscgl.runs.recorded import Recorded
from mscgl.search.nas.statistics import homophily
from mscgl.trainers.inference.intake import partial_fit
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store.card import Intake, TaskCard
from mscgl.trainers.store.weights import Trained

_FEWEST_LINKS, _SHIFT, _DENSER = 100, 0.25, 4
"""The structure has drifted if homophily has moved that far on so many links, or degrees by that factor."""


def unchanged(matched: Matched, fresh: Matched, recorded: Recorded) -> Matched:
    """The rows that are learned already, under the label that they come with."""
    same = matched.before.counted & matched.agrees(recorded)
    return matched.some(same & ~np.isin(matched.nodes, fresh.nodes), len(recorded.card.classes))


def with_links(recorded: Recorded, relinked: Matched) -> Recorded:
    """So that the same links again are nothing new."""
    links = recorded.rows.links.copy()
    links[relinked.places] = relinked.rows.links
    return replace(recorded, rows=replace(recorded.rows, links=links))


def in_graph(
    context: GraphContext,
    outputs: Sequence[int],
    classes: tuple[str, ...],
    added: Labelled,
    removed: Labelled,
    steady: Matched,
) -> UpdateBatch:
    """Of the `--known` rows, only the neighbours of the input's are taught: the others lack links here."""
    values = None if steady.values is None else steady.values[:, outputs]
    given = Labelled(steady.nodes, steady.before.labels.astype(np.int64), values=values)
    inside = np.zeros(len(context.graph.ids), np.float32)
    inside[(added + given).nodes] = 1
    old = context.known.of(inside[context.known.nodes] == 0)
    near = old.of((context.adjacency() @ inside)[old.nodes] > 0)
    return UpdateBatch(context.graph, added, removed, given + near, classes, None, known=added + given + old)


def relearned(
    predictor: Predictor, recorded: Recorded, context: GraphContext, steady: Matched, notes: list[str]
) -> Trained:
    """After an update that has only new links."""
    card = recorded.card
    linked = in_graph(context, card.outputs, card.output_names, NO_LABELS, NO_LABELS, steady)
    members, _ = partial_fit(predictor, replace(linked, reminders=NO_LABELS), linked)
    notes += structure_notes(card, linked)
    card = card.model_copy(
        update={"intakes": (*card.intakes, Intake(added=0, corrected=0, judged=0, right=0))}
    )
    return Trained(card, members, predictor.blend.arrays(), recorded.rows)


def structure_notes(card: TaskCard, linked: UpdateBatch) -> list[str]:
    """The architectures were chosen for a graph of some statistics, and an update makes no search."""
    if not (card.structure and card.linked):
        return []
    graph, then, changes = linked.graph, card.structure, []
    labels, new = linked.known.by_node(len(graph.ids)), np.isin(graph.edges, linked.added.nodes).any(axis=0)
    now, links = homophily(replace(graph, links=Links(graph.edges[:, new])) if new.any() else graph, labels)
    if links >= _FEWEST_LINKS and abs(now - then["homophily"]) > _SHIFT:
        changes.append(f"linked rows agree by {now:.2f}, against {then['homophily']:.2f}")
    degree, before = 2 * graph.edges.shape[1] / len(graph.ids), np.expm1(then["log_degree"])
    if graph.edges.shape[1] >= _FEWEST_LINKS and degree > _DENSER * before:
        changes.append(f"a row has {degree:.1f} links, against {before:.1f}")
    advice = f"Another architecture may pay, which `learn --relearn {card.name}` would search for"
    return [f"the structure has drifted: {'; '.join(changes)}. {advice}"] * bool(changes)
