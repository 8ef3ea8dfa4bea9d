"""The predictor that stays loaded: from rows in any form to a table of answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.problems import count
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Numbers, Paths
from mscgl.graphs.data.targets.tags import NO_TAG
from mscgl.runs import audits
from mscgl.runs.folder import open_store
from mscgl.runs.inputs import UNLISTED, Input, Listed, TableSource
from mscgl.runs.offers import Offer, Offers
from mscgl.runs.remote import run_folder
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.inference.embedding import embed
from mscgl.trainers.store.manifest import StoreError

if TYPE_CHECKING:
    from mscgl.trainers.inference.predictor import Outputs, Predictor

_DECIMALS = 6
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Wishes:
    """What to say of each row, beside its prediction."""

    top: int = 1
    accept: float | None = None
    probabilities: bool = False
    explain: bool = False
    audit: float | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"--top must be 1 or more, not {self.top}")
        if self.accept is not None and not 0 < self.accept < 1:
            raise InputError(f"--accept is a precision between 0 and 1, such as 0.95, not {self.accept}")
        if self.audit is not None and self.accept is None:
            raise InputError("--audit holds back a share of the accepted rows, so it needs --accept")
        if self.audit is not None and not 0 < self.audit <= 1:
            raise InputError(f"--audit is a share between 0 and 1, such as 0.05, not {self.audit}")


@dataclass(frozen=True)
class Answers:
    """A row for each row of the input, in its order."""

    table: pd.DataFrame
    tasks: list[str]
    """The task that answered each."""
    notes: list[str]


class Answerer:
    """Each call answers from one whole commit, the latest. Threads may share it."""

    def __init__(
        self,
        folder: str | Path,
        *,
        known: str | Path | None = None,
        settings: Overrides = (),
        serving: bool = False,
    ) -> None:
        self._store = open_store(run_folder(folder))
        self._options = Path(known).expanduser() if known else None, settings, serving
        self._snapshot = Snapshot(self._store, *self._options)

    def snapshot(self) -> Snapshot:
        """Tasks that a commit left as they were stay loaded."""
        if self._store.manifest() is not (snapshot := self._snapshot).manifest:
            self._snapshot = snapshot = Snapshot(self._store, *self._options, earlier=snapshot)
        return snapshot

    def answer(
        self,
        source: Input,
        task: str | None = None,
        *,
        any_task: bool = False,
        top: int = 1,
        accept: float | None = None,
        probabilities: bool = False,
        explain: bool = False,
        audit: float | None = None,
        edges: "TableSource | None" = None,
        interactions: "TableSource | None" = None,
        encoding: Encoding | None = None,
    ) -> Answers:
        """See `Run.predict`."""
        wishes = Wishes(top, accept, probabilities, explain, audit)
        while True:
            snapshot = self.snapshot()
            try:
                files, encoding = Listed(edges, interactions), replace(encoding or Encoding(), done={})
                reads = snapshot.reader.read_each(source, task, any_task, files, bool(snapshot.known_folders))
                calls = {name: _Call(snapshot, wishes, encoding, one.notes) for name, one in reads.items()}
                return _side_by_side({name: call.answers(reads[name]) for name, call in calls.items()})
            except StoreError:  # two commits later, a file of this one is gone
                if self._store.manifest() is snapshot.manifest:
                    raise

    def embed(self, source: Input, task: str | None = None, listed: Listed = UNLISTED) -> np.ndarray:
        """[rows, model.fusion]."""
        snapshot = self.snapshot()
        read = snapshot.reader.read(source, task, False, listed, bool(snapshot.known_folders))
        if len(read.offers) > 1 or len(read.offers[0].graphs) > 1:
            raise InputError("embeddings of different tasks cannot be compared; name one with --task")
        ((name, raw),) = read.offers[0].graphs.items()
        context = snapshot.context(name, raw, Encoding(), [])
        return embed(snapshot.predictor(name), context, snapshot.settings.model.fusion)[: len(raw.ids)]


def answer(snapshot: Snapshot, read: Offers, wishes: Wishes, encoding: Encoding) -> Answers:
    """A row that no offer has gets empty cells."""
    return _Call(snapshot, wishes, replace(encoding, done={}), read.notes).answers(read)


def _side_by_side(targets: dict[str, Answers]) -> Answers:
    """Each of several targets has its name before its columns."""
    first = next(iter(targets.values()))
    if not any(targets):
        return first
    columns = {
        f"{name}:{column}" if name else column: one.table[column].to_numpy()
        for name, one in targets.items()
        for column in one.table.columns[1:]
    }
    notes = dict.fromkeys(note for one in targets.values() for note in one.notes)
    tasks = [", ".join(names) for names in zip(*(one.tasks for one in targets.values()), strict=True)]
    return Answers(first.table[["id"]].assign(**columns), tasks, list(notes))


@dataclass(frozen=True)
class _Call:
    snapshot: Snapshot
    wishes: Wishes
    encoding: Encoding
    notes: list[str]

    def answers(self, read: Offers) -> Answers:
        columns: Columns = {}
        ids, offers = read.ids, read.offers
        for offer in offers:
            for places, part in self._named(offer) if offer.named else self._chosen(offer):
                for name, values in part.items():
                    if name not in columns:
                        empty = {"O": "", "f": np.nan}.get(values.dtype.kind, 0)
                        columns[name] = np.full(len(ids), empty, values.dtype)
                    if columns[name].dtype != values.dtype:  # tasks of classes beside tasks of numbers
                        columns[name] = columns[name].astype(object)
                    columns[name][places] = values
        tasks, unfamiliar = columns["task"].tolist(), columns["unfamiliar"]
        if unfamiliar.any():
            self.notes.append(
                f"unlike what was learned, so never confident: {count(int(unfamiliar.sum()), 'row')}"
            )
        if self.wishes.audit and "accepted" in columns:
            columns["audit"] = self._held_back(read, columns["accepted"], self.wishes.audit)
            columns["accepted"] &= ~columns["audit"]
            if "accepted_path" in columns:
                columns["accepted_path"][columns["audit"]] = ""
        if all(offer.named for offer in offers) and len(set(tasks)) == 1:
            del columns["task"]
        if self.wishes.accept is None and not self.wishes.explain:
            del columns["unfamiliar"]
        return Answers(read.table(columns), tasks, list(dict.fromkeys(self.notes)))

    def _held_back(self, read: Offers, accepted: np.ndarray, share: float) -> np.ndarray:
        tickets = np.zeros(len(accepted), np.uint64)
        for offer in read.offers:
            name, raw = next(iter(offer.graphs.items()))
            tickets[offer.places] = audits.tickets(self.snapshot.recorded(name).hashed(raw, offer.rows))
        return audits.draw(self.snapshot.store.folder.parent, tickets, accepted, share)

    def _named(self, offer: Offer) -> Iterator[tuple[np.ndarray, Columns]]:
        ((name, raw),) = offer.graphs.items()
        context = self.snapshot.context(name, raw, self.encoding, self.notes)
        predictor = self.snapshot.predictor(name)
        whole = self.wishes.probabilities or bool(self.wishes.accept and predictor.card.kind.levels)
        outputs = predictor(context, offer.rows, self.wishes.top, whole)
        self.notes.extend(f"{name}: {note}" for note in predictor.drift(context, offer.rows))
        columns = self._columns(predictor, np.array(predictor.card.classes, object), outputs, outputs)
        yield offer.places, columns | self._reasons(predictor, context, offer.rows, outputs)

    def _chosen(self, offer: Offer) -> Iterator[tuple[np.ndarray, Columns]]:
        from mscgl.trainers.inference.choosing import choose

        snapshot, router = self.snapshot, self.snapshot.router
        unable = [
            f"{name} takes no part in choosing a task: {router.unable[name]}"
            for name in offer.graphs
            if name in router.unable
        ]
        if len(unable) == len(offer.graphs):
            raise InputError("\n".join([*unable, "name the task with --task, or in the table's task column"]))
        self.notes.extend(unable)
        contexts = {
            name: snapshot.context(name, raw, self.encoding, self.notes)
            for name, raw in offer.graphs.items()
            if name not in router.unable
        }
        for one in choose(router, contexts, offer.rows, self.wishes.top):
            context, rows = contexts[one.predictor.card.name], offer.rows[one.places]
            columns = self._columns(one.predictor, one.classes, one.merged, one.own)
            yield offer.places[one.places], columns | self._reasons(one.predictor, context, rows, one.own)

    def _reasons(
        self, predictor: "Predictor", context: GraphContext, rows: np.ndarray, own: "Outputs"
    ) -> Columns:
        if not self.wishes.explain:
            return {}
        from mscgl.trainers.inference.explaining import explain

        found = explain(predictor, context, rows, own, self.snapshot.examples(predictor.card.name))
        return {name: np.array(cells, object) for name, cells in found.items()}

    def _columns(
        self, predictor: "Predictor", classes: np.ndarray, outputs: "Outputs", own: "Outputs"
    ) -> Columns:
        """`outputs` count in `classes`, and `own` in the predictor's."""
        wishes = self.wishes
        name = predictor.card.name
        chances = outputs.chances.astype(float).round(_DECIMALS)
        columns = {"prediction": classes[outputs.predicted], "confidence": chances[:, 0]}
        if isinstance(predictor.target, Numbers):
            if wishes.accept or wishes.top > 1 or wishes.probabilities:
                self.notes.append(
                    f"{name}: a number has `low` and `high`, and no acceptance, rank or probability"
                )
            return outputs.columns | {
                "task": np.full(len(chances), name, object),
                "unfamiliar": own.unfamiliar,
            }
        if tags := outputs.columns:
            columns = tags | {"confidence": outputs.confidence.astype(float).round(_DECIMALS)}
        columns["task"] = np.full(len(chances), name, object)
        if wishes.accept is not None:
            columns["accepted"] = predictor.accepted(own, wishes.accept)
            if isinstance(paths := predictor.card.kind.of(classes.tolist()), Paths):
                columns["accepted_path"] = predictor.accepted_paths(own, outputs, paths, wishes.accept)
            if doubt := predictor.doubt(wishes.accept):
                self.notes.append(f"{name}: {doubt}")
        columns["unfamiliar"] = own.unfamiliar
        for rank in range(1, chances.shape[1]):
            columns |= {
                f"prediction_{rank + 1}": classes[outputs.classes[:, rank]],
                f"confidence_{rank + 1}": chances[:, rank],
            }
        if wishes.probabilities and outputs.probabilities is not None:
            every = outputs.probabilities.astype(float).round(_DECIMALS)
            columns |= {
                f"p({one})": column
                for one, column in zip(classes, every.T, strict=True)
                if not tags or one != NO_TAG
            }
        return columns
