"""Match later labelled rows with a task's classes and with its recorded rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.hashing import mixed
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.data.raw import RawGraph, picked
from mscgl.graphs.data.splits import TEST
from mscgl.graphs.data.task import Labelled
from mscgl.graphs.values.labels import plain_label, similar_labels
from mscgl.runs.offers import Offers
from mscgl.runs.recorded import Recorded
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.rows import Rows, tag_keys


@dataclass(frozen=True)
class Matched:
    """Some labelled rows of one task. Every array has an entry for each."""

    nodes: np.ndarray
    labels: np.ndarray
    """Positions in `classes`."""
    rows: Rows
    places: np.ndarray
    """In the record, or -1 for a row that is new."""
    before: Rows
    """As they are recorded."""
    groups: np.ndarray
    classes: tuple[str, ...]
    """The task's, and then any new ones."""
    variants: tuple[int, ...]
    values: np.ndarray | None
    """As a `Labelled` has them."""

    @classmethod
    def of(
        cls, recorded: Recorded, raw: RawGraph, nodes: np.ndarray, merge: bool, notes: list[str]
    ) -> "Matched":
        """With `merge`, a label that is nearly a class's name is that class."""
        card, written, values = recorded.card, picked(raw.labels, nodes), None
        if card.kind.type.single:
            classes, labels = _classes(card, written, merge, notes)
        else:
            written = [card.kind.type.renamed(label, card.renamed) for label in written]
            classes = card.kind.type.outputs(written, card.classes)
            labels, values = card.kind.of(classes).encode(written)
            notes += card.target.beyond(written)
        keys = recorded.keys(raw, nodes)
        rows = replace(
            recorded.hashed(raw, nodes),
            keys=keys.hashes,
            tags=tag_keys(Labelled(nodes, labels, values=values)),
        )
        places = _places(rows, labels, recorded)
        return cls(
            nodes,
            labels,
            rows,
            places,
            recorded.at(places),
            nodes[keys.groups()],
            classes,
            keys.variants,
            values,
        )

    @property
    def had(self) -> np.ndarray:
        return self.places >= 0

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.nodes, self.labels, self.groups, self.values)

    def agrees(self, recorded: Recorded) -> np.ndarray:
        """Whether each has the label that it was recorded with."""
        return (recorded.classes(self.before) == self.labels) & (self.before.tags == self.rows.tags)

    def same(self, inputs: set[str]) -> np.ndarray:
        """Whether those inputs are as they were recorded."""
        return self.had & (self.before.content(inputs) == self.rows.content(inputs))

    def some(self, kept: np.ndarray, old_classes: int) -> "Matched":
        """Those rows, and no new class that only others have."""
        labels = self.labels[kept]
        new = np.flatnonzero(self.labelled.of(kept).sizes(len(self.classes))[old_classes:]) + old_classes
        return replace(
            self,
            values=None
            if self.values is None
            else self.values[kept][:, np.append(np.arange(old_classes), new)],
            **{name: getattr(self, name)[kept] for name in ("nodes", "places", "groups")},
            labels=np.where(labels < old_classes, labels, old_classes + np.searchsorted(new, labels)),
            rows=self.rows.some(kept),
            before=self.before.some(kept),
            classes=(*self.classes[:old_classes], *(self.classes[place] for place in new)),
        )


def by_task(read: Offers, cards: Mapping[str, TaskCard]) -> dict[str, tuple[RawGraph, np.ndarray]]:
    """The labelled rows. One that names no task belongs to the task that has its class."""
    found: dict[str, tuple[RawGraph, np.ndarray]] = {}
    for offer in read.offers:
        usable = {name: labelled(raw, offer.rows) for name, raw in offer.graphs.items()}
        if not offer.named and len(usable) > 1:
            every = np.unique(np.concatenate(list(usable.values())))
            for name, nodes in usable.items():
                classes = set(map(plain_label, cards[name].positions))
                labels = picked(offer.graphs[name].labels, nodes)
                usable[name] = nodes[np.array([plain_label(label) in classes for label in labels], bool)]
            claims = np.bincount(np.concatenate(list(usable.values())), minlength=1 + every.max(initial=0))
            if len(unclear := every[claims[every] != 1]):
                raw = next(raw for raw in offer.graphs.values() if raw.labels)
                raise InputError(
                    f"{count(len(unclear), 'row')} with no task, whose label is not a class of just one, "
                    f"such as {quoted((raw.labels or [])[unclear[0]])}; give --task, or a task column"
                )
        for name, nodes in usable.items():
            if len(nodes) and name in found:
                raise InputError(f"{name}: only some of its rows name it; fill in the task column")
            if len(nodes):
                found[name] = offer.graphs[name], nodes
    return found


def labelled(raw: RawGraph, rows: np.ndarray) -> np.ndarray:
    """Of rows with one id, the first."""
    rows = rows[np.array(picked(raw.labels, rows), object) != ""]
    return rows[~pd.Index(picked(raw.ids, rows)).duplicated()]


def without_tests(read: Offers) -> Offers:
    """Rows that the input marks `test` are never learned."""
    offers = []
    for offer in read.offers:
        raw = next(iter(offer.graphs.values()))
        tested = np.zeros(len(offer.rows), bool) if raw.parts is None else raw.parts[offer.rows] == TEST
        if marked := len(labelled(raw, offer.rows[tested])):
            read.notes.append(f"marked test, so not taken in: {count(marked, 'row')}")
        offers.append(replace(offer, rows=offer.rows[~tested], places=offer.places[~tested]))
    return replace(read, offers=offers)


def _classes(
    card: TaskCard, written: list[str], merge: bool, notes: list[str]
) -> tuple[tuple[str, ...], np.ndarray]:
    """The task's classes followed by any new ones, and each label's place among them."""
    known = {plain_label(name): place for name, place in card.positions.items()}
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
    return (*card.classes, *new), np.array([known[plain_label(label)] for label in written], np.int64)


def _places(rows: Rows, labels: np.ndarray, recorded: Recorded) -> np.ndarray:
    """Each row's place in the record, or -1.

    Where either has no id, only a row with the same content and the same label, or a test row, is the same.
    """
    old = recorded.rows
    places, old_labels = old.by_id(rows), recorded.classes(old)
    for wanted in (labels, np.full(len(labels), -1)):
        free = np.setdiff1d(np.flatnonzero(((old.ids == 0) & (old.former == 0)) | ~rows.ids.any()), places)
        theirs, ours = (
            replace(one, contents={"row": one.content() + mixed(classes.astype(np.uint64))})
            for one, classes in (
                (old.some(free), old_labels[free]),
                (rows.some(places < 0), wanted[places < 0]),
            )
        )
        places[places < 0] = np.append(free, -1)[theirs.by_content(ours, in_turn=True)]
    return places
