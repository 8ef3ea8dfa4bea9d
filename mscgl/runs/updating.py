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
from mscgl.graphs.splits import TEST, TRAIN, VAL
from mscgl.graphs.task import Graph, Labelled
from mscgl.runs.recorded import hashed_rows
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.members.member import NO_LABELS, News, widened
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


@dataclass(frozen=True)
class _Fresh:
    """The rows that change something. Every array has an entry for each."""

    nodes: np.ndarray
    labels: np.ndarray
    """Positions in the task's classes, with the new ones last."""
    rows: Rows
    places: np.ndarray
    """In the record, or -1 for a row that is new."""
    same_content: np.ndarray

    @property
    def had(self) -> np.ndarray:
        return self.places >= 0


def update_task(
    snapshot: Snapshot, name: str, raw: RawGraph, nodes: np.ndarray, encoding: Encoding
) -> tuple[Updated, Trained | None]:
    """Those labelled nodes. Gives the task's changed parts, or None if it has all of the rows already."""
    card, recorded, notes = snapshot.cards[name], snapshot.recorded(name), list[str]()
    if recorded is None:
        raise InputError(
            f"{name} was learned by release 0.1, which kept no sums; `learn --relearn` adds them"
        )
    fresh, new_classes = _fresh(snapshot, card, recorded, raw, nodes, notes)
    unchanged = len(nodes) - len(fresh.nodes)
    if not len(fresh.nodes):
        return Updated(name, 0, 0, unchanged, [], None, notes), None
    classes = (*card.classes, *new_classes)
    outputs = (*card.outputs, *range(len(card.classes), len(classes)))

    predictor, scene = (
        snapshot.predictor(name),
        snapshot.scene(name, replace(raw, labels=None), encoding, notes),
    )
    answers, has = predictor.answers(scene, fresh.nodes, every=True), scene.has()[fresh.nodes]
    # Of a merged class's outputs, a row goes to its likeliest.
    logits = widened(predictor.blend.logits(answers, has), len(outputs))
    targets = np.where(np.array(outputs) == fresh.labels[:, None], logits, -np.inf).argmax(axis=1)
    blend, fair, right = predictor.blend, ~fresh.had & (fresh.labels < len(card.classes)), 0
    if fair.any():
        right = int((predictor(scene, fresh.nodes[fair]).predicted == fresh.labels[fair]).sum())
        blend = blend.weighed_again(
            {key: one[:, fair] for key, one in answers.items()}, targets[fair], has[fair]
        )

    counted = np.isin(recorded.parts, (TRAIN, VAL) if card.steering["training"]["refit"] else TRAIN)
    graph, reminders, outdated = _with_known(
        snapshot, name, scene.graph.unlinked().of(fresh.nodes), counted, fresh, encoding
    )
    wrong = Labelled(np.flatnonzero(fresh.same_content), recorded.labels[fresh.places[fresh.same_content]])
    text, names = card.sources.get("text"), tuple(classes[place] for place in outputs)
    news = News(
        graph,
        added=Labelled(np.arange(len(targets)), targets),
        removed=wrong.of(counted[fresh.places[fresh.same_content]]) + outdated,
        reminders=reminders,
        classes=names,
        names=encode_names(names, text, snapshot.settings.encoders) if text and text.encoder else None,
    )
    members = {key: weights for key, member in predictor.members.items() if (weights := member.take_in(news))}
    if not members:
        raise InputError(
            f"{name} is a network alone, which cannot take in rows; learn it again with --relearn"
        )

    sizes = widened(np.array(card.sizes), len(outputs)) + np.bincount(targets, minlength=len(outputs))
    sizes -= np.bincount((wrong + outdated).labels, minlength=len(outputs))
    intake = Intake(added=(~fresh.had).sum(), corrected=fresh.had.sum(), judged=fair.sum(), right=right)
    changes = {"classes": classes, "outputs": outputs, "sizes": tuple(sizes.tolist())}
    card = card.model_copy(update=changes | {"intakes": (*card.intakes, intake)})
    notes += _advice(card, stale_members=len(members) < len(predictor.members))
    accuracy = 100 * right / intake.judged if intake.judged else None
    return (
        Updated(name, intake.added, intake.corrected, unchanged, new_classes, accuracy, notes),
        Trained(
            card,
            members,
            blend.with_outputs(len(outputs)).arrays(),
            _record(recorded, counted, fresh, targets),
        ),
    )


def _fresh(
    snapshot: Snapshot, card: TaskCard, recorded: Rows, raw: RawGraph, nodes: np.ndarray, notes: list[str]
) -> tuple[_Fresh, list[str]]:
    """The rows that are no test rows and say something new in the inputs they have, and the new classes."""
    written, old = [(raw.labels or [])[node] for node in nodes], len(card.classes)
    classes, labels = _classes(card, written, snapshot.reader.settings(card.name).merge_similar_labels, notes)
    rows = hashed_rows(raw, nodes, snapshot.manifest.salt).like(recorded)
    places, given = (
        _matched(rows, labels, recorded, card),
        {name for name, keys in rows.contents.items() if keys.any()},
    )
    had, before = places >= 0, recorded.some(places)
    tested = had & (before.parts == TEST)
    if tested.any():
        notes.append(f"test rows, which are kept for measuring and never learned: {int(tested.sum()):,}")
    repeated = (
        had
        & (before.content(given) == rows.content(given))
        & (np.take(card.outputs, before.labels) == labels)
    )
    if (blank := rows.content() == 0).any():
        notes.append(
            f"rows with no text, picture or other input, so nothing to learn from: {int(blank.sum()):,}"
        )
    taken, same_content = ~tested & ~repeated & ~blank, had & (before.content() == rows.content())
    labels = labels[taken]
    new = np.unique(labels[labels >= old])
    labels = np.where(labels < old, labels, old + np.searchsorted(new, labels))
    return _Fresh(nodes[taken], labels, rows.some(taken), places[taken], same_content[taken]), [
        classes[at] for at in new
    ]


def _record(recorded: Rows, counted: np.ndarray, fresh: _Fresh, targets: np.ndarray) -> Rows:
    """A row whose content has changed leaves its old hash, since the weights were trained on that too."""
    replaced, every = fresh.places[fresh.had], np.arange(len(recorded.ids))
    parts = np.where(fresh.had & counted[fresh.places], recorded.parts[fresh.places], fresh.rows.parts)
    kept = replace(recorded, ids=recorded.ids * ~np.isin(every, replaced))
    kept = kept.some(~np.isin(every, fresh.places[fresh.same_content]))
    return kept + replace(fresh.rows, parts=parts, labels=targets.astype(np.int32))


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
    snapshot: Snapshot, name: str, graph: Graph, counted: np.ndarray, fresh: _Fresh, encoding: Encoding
) -> tuple[Graph, Labelled, Labelled]:
    """The graph followed by old rows: reminders, and the earlier forms of rows whose content has changed."""
    known, recorded = snapshot.known(name), snapshot.recorded(name)
    if not known or not recorded:
        return graph, NO_LABELS, NO_LABELS
    replaced, changed = fresh.places[fresh.had], fresh.places[fresh.had & ~fresh.same_content]
    nodes = np.flatnonzero(known.task.split.parts)
    rows = hashed_rows(known.task, nodes, snapshot.manifest.salt).like(recorded)
    places = np.where((by_id := recorded.by_id(rows)) >= 0, by_id, recorded.by_content(rows, in_turn=True))
    learned = (places >= 0) & (recorded.content()[places] == rows.content()) & counted[places]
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
