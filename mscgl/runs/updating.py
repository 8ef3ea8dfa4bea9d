"""Take labelled rows into one learned task, without its old rows."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.hashing import mixed
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.encoders.features import encode_names
from mscgl.graphs.labels import plain_label, similar_labels
from mscgl.graphs.raw import RawGraph
from mscgl.graphs.splits import TEST
from mscgl.graphs.task import Graph, Labelled
from mscgl.runs.recorded import hashed_rows
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.members.member import NO_LABELS, News
from mscgl.trainers.store.card import Intake, TaskCard
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.weights import Trained

_MOST_REMINDERS = 4000
_FEWEST_JUDGED = 30


@dataclass(frozen=True)
class Updated:
    """What an update did to one task."""

    task: str
    added: int
    corrected: int
    unchanged: int
    new_classes: list[str]
    accuracy: float | None
    """In percent, on the new rows of old classes, before they were taken in."""
    notes: list[str]


def update_task(
    snapshot: Snapshot, name: str, raw: RawGraph, nodes: np.ndarray, encoding: Encoding
) -> tuple[Updated, Trained | None]:
    """Those labelled nodes. Gives the task's changed parts, or None if it has all of the rows already."""
    card, recorded, notes = snapshot.cards[name], snapshot.recorded(name), list[str]()
    if recorded is None:
        raise InputError(
            f"{name} was learned by release 0.1, which kept no sums. `learn --relearn {name}` adds them."
        )
    written = [(raw.labels or [])[node] for node in nodes]
    classes, labels = _classes(card, written, snapshot.reader.settings(name).merge_similar_labels, notes)
    rows = hashed_rows(raw, nodes, snapshot.manifest.salt).like(recorded)
    places, old_classes = _matched(rows, labels, recorded, card), np.append(card.outputs, -1)[recorded.labels]
    had = places >= 0
    tested = had & (recorded.parts[places] == TEST)
    same_content = had & (recorded.content()[places] == rows.content())
    taken = ~tested & ~(same_content & (old_classes[places] == labels))
    if tested.any():
        notes.append(f"test rows, which are kept for measuring and never learned: {int(tested.sum()):,}")
    unchanged = int((~taken).sum())
    if not taken.any():
        return Updated(name, 0, 0, unchanged, [], None, notes), None
    nodes, labels, places, had, same_content = (
        one[taken] for one in (nodes, labels, places, had, same_content)
    )
    new_classes = np.unique(labels[labels >= len(card.classes)])
    classes = (*card.classes, *(classes[place] for place in new_classes))
    labels = np.where(
        labels < len(card.classes), labels, len(card.classes) + np.searchsorted(new_classes, labels)
    )

    predictor, scene = snapshot.predictor(name), snapshot.scene(name, raw, encoding, notes)
    outputs = (*card.outputs, *range(len(card.classes), len(classes)))
    answers, has = predictor.answers(scene, nodes, every=True), scene.has()[nodes]
    logits = predictor.blend.logits(answers, has)
    # Of a merged class's outputs, a row goes to its likeliest.
    padded = np.pad(logits, [(0, 0), (0, len(new_classes))])
    targets = np.where(np.array(outputs) == labels[:, None], padded, -np.inf).argmax(axis=1)
    fair = ~had & (labels < len(card.classes))
    right = int((predictor(scene, nodes[fair]).predicted == labels[fair]).sum()) if fair.any() else 0
    blend = predictor.blend
    if fair.any():
        blend = blend.weighed_again(
            {key: one[:, fair] for key, one in answers.items()}, targets[fair], has[fair]
        )

    graph, added = scene.graph.unlinked().of(nodes), Labelled(np.arange(len(nodes)), targets)
    removed = Labelled(np.flatnonzero(same_content), recorded.labels[places[same_content]])
    graph, reminders, outdated = _with_known(
        snapshot, name, graph, recorded, places[had], places[had & ~same_content], encoding
    )
    text, names = card.sources.get("text"), tuple(classes[place] for place in outputs)
    named = encode_names(names, text, snapshot.settings.encoders) if text and text.encoder else None
    news = News(graph, added, removed + outdated, reminders, names, named)
    members = {key: weights for key, member in predictor.members.items() if (weights := member.take_in(news))}
    if not members:
        raise InputError(
            f"{name} is a network alone, which cannot take in rows; learn it again with --relearn"
        )

    sizes = np.pad(card.sizes, (0, len(new_classes))) + np.bincount(targets, minlength=len(outputs))
    sizes -= np.bincount(news.removed.labels, minlength=len(outputs))
    intake = Intake(added=int((~had).sum()), corrected=int(had.sum()), judged=int(fair.sum()), right=right)
    changes = {
        "classes": classes,
        "outputs": outputs,
        "sizes": tuple(sizes.tolist()),
        "intakes": (*card.intakes, intake),
    }
    card = card.model_copy(update=changes)
    # A row whose content has changed leaves its old hash, since the weights were trained on that too.
    stale = np.isin(np.arange(len(recorded.ids)), places[had & ~same_content])
    kept = replace(recorded, ids=recorded.ids * ~stale).some(
        ~np.isin(np.arange(len(stale)), places[same_content])
    )
    rows = rows.some(taken)
    rows.labels[:], rows.parts[had] = targets, recorded.parts[places[had]]
    notes += _advice(card, stale_members=len(members) < len(predictor.members))
    accuracy = 100 * right / intake.judged if intake.judged else None
    summary = Updated(
        name,
        intake.added,
        intake.corrected,
        unchanged,
        list(classes[len(classes) - len(new_classes) :]),
        accuracy,
        notes,
    )
    return summary, Trained(card, members, blend.with_outputs(len(outputs)).arrays(), kept + rows)


def _classes(
    card: TaskCard, written: list[str], merge: bool, notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """The task's classes followed by any new ones, and each label's place among them."""
    known = {plain_label(old): card.classes.index(new) for old, new in card.renamed.items()}
    known |= {plain_label(name): place for place, name in enumerate(card.classes)}
    new = sorted({label for label in written if plain_label(label) not in known})
    for group in similar_labels([*card.classes, *new]):
        if (old := [name for name in group if name in card.classes]) and (
            near := [name for name in group if name in new]
        ):
            if merge:
                known |= dict.fromkeys(map(plain_label, near), card.classes.index(old[0]))
            else:
                notes.append(
                    f"{listed(map(quoted, near))} is new beside {quoted(old[0])}; relabel merges classes"
                )
    new = [label for label in new if plain_label(label) not in known]
    known |= {plain_label(label): place for place, label in enumerate(new, len(card.classes))}
    return [*card.classes, *new], np.array([known[plain_label(label)] for label in written], np.int64)


def _matched(rows: Rows, labels: np.ndarray, recorded: Rows, card: TaskCard) -> np.ndarray:
    """Each row's place in the record, or -1.

    Where either has no id, only a row with the same content and the same label, or a test row, is the same.
    """
    places = recorded.by_id(rows)
    old_labels = np.append(card.outputs, -1)[recorded.labels]
    for wanted in (labels, np.full(len(labels), -1)):
        free = np.setdiff1d(np.flatnonzero((recorded.ids == 0) | ~rows.ids.any()), places)
        theirs, ours = (
            replace(one, contents={"row": one.content() + mixed(classes.astype(np.uint64))})
            for one, classes in (
                (recorded.some(free), old_labels[free]),
                (rows.some(places < 0), wanted[places < 0]),
            )
        )
        places[places < 0] = np.append(free, -1)[theirs.by_content(ours, in_turn=True)]
    return places


def _with_known(
    snapshot: Snapshot,
    name: str,
    graph: Graph,
    recorded: Rows,
    replaced: np.ndarray,
    changed: np.ndarray,
    encoding: Encoding,
) -> tuple[Graph, Labelled, Labelled]:
    """The graph followed by old rows: reminders, and the earlier forms of those that `changed`."""
    if not (known := snapshot.known(name)):
        return graph, NO_LABELS, NO_LABELS
    nodes = np.flatnonzero(known.task.split.parts)
    rows = hashed_rows(known.task, nodes, snapshot.manifest.salt).like(recorded)
    places = np.where((by_id := recorded.by_id(rows)) >= 0, by_id, recorded.by_content(rows, in_turn=True))
    learned = (
        (places >= 0) & (recorded.content()[places] == rows.content()) & (recorded.parts[places] != TEST)
    )
    outdated = np.flatnonzero(learned & np.isin(places, changed))
    others = np.random.default_rng(0).permutation(np.flatnonzero(learned & ~np.isin(places, replaced)))
    chosen = np.concatenate([outdated, np.sort(others[:_MOST_REMINDERS])])
    old = Labelled(len(graph.ids) + np.arange(len(chosen)), recorded.labels[places[chosen]].astype(np.int64))
    graph = graph.followed_by(snapshot.encode(name, known.rows(nodes[chosen]), encoding))
    is_outdated = np.arange(len(chosen)) < len(outdated)
    return graph, old.of(~is_outdated), old.of(is_outdated)


def _advice(card: TaskCard, stale_members: bool) -> list[str]:
    """When a relearn would pay."""
    totals = sum((Counter(intake.model_dump()) for intake in card.intakes), Counter())
    reasons, usual = [], card.validation_accuracy / 100
    if totals["judged"] >= _FEWEST_JUDGED:
        running, noise = totals["right"] / totals["judged"], (usual * (1 - usual) / totals["judged"]) ** 0.5
        if running < usual - max(0.05, 2 * noise):
            reasons.append(f"new rows have been {running:.1%} right, against {usual:.1%} in validation")
    if totals["added"] > sum(card.sizes) * (0.25 if stale_members else 0.5):
        reasons.append(f"{count(totals['added'], 'row')} of its {sum(card.sizes):,} came by updates")
    return [f"a relearn on all the rows would probably pay: {'; '.join(reasons)}"] if reasons else []
