"""A run's figures on labelled rows that it has not learned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import count
from mscgl.base.settings import Settings
from mscgl.graphs.data.raw import picked
from mscgl.graphs.data.splits import TEST
from mscgl.graphs.data.targets import Classes, Target
from mscgl.graphs.data.targets.base import Columns
from mscgl.graphs.values.labels import plain_label
from mscgl.runs.answering import Wishes, answer
from mscgl.runs.matching import labelled
from mscgl.runs.offers import Offer, Offers
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.metrics import copies, interval, over_time
from mscgl.trainers.store.card import TaskCard

_NEW, _NEAR, _LEARNED = range(3)


class Figures(Settings):
    """Of some rows. Rates are in percent."""

    rows: int
    accuracy: float
    """Or, for tags and numbers, the `metric`."""
    metric: str = "accuracy"
    figures: dict[str, float] = {}  # noqa: RUF012
    """As `Measurement.figures`."""
    interval: tuple[float, float] | None
    """At 95%. A group of rows counts as one draw."""
    unseen: float
    """The share of rows in classes that the run does not have, which count as errors."""
    accepted: float
    precision: float | None
    """Among the accepted rows."""


class TaskFigures(Figures):
    """A task's, with each true class's."""

    labels_learned: str | None
    classes: dict[str, Figures]
    over_time: list[tuple[float, int, float]] = []  # noqa: RUF012
    """As `Measurement.over_time`."""


class Evaluation(Figures):
    """One version's figures over all the tasks, as `evaluate --out` writes them."""

    version: int
    tasks: dict[str, TaskFigures]
    learned: list[str] = []  # noqa: RUF012
    """The ids of the rows that are left out because a compared version has learned them."""
    near_duplicates: list[str] = []  # noqa: RUF012
    """Those that are left out because it has learned another of their group."""
    accuracy_with_near_duplicates: float
    earlier: "Evaluation | None" = None
    """Another version's, on the same rows."""


def evaluate(
    snapshots: Sequence[Snapshot], reads: Sequence[Offers], accept: float, encoding: Encoding
) -> Evaluation:
    """The first snapshot's, with any second as `earlier`. `reads` has each target's rows."""
    having = [
        one
        for one in reads
        if any(any(raw.labels or ()) for offer in one.offers for raw in offer.graphs.values())
    ]
    return _together([_evaluated(snapshots, read, accept, encoding) for read in having or reads[:1]])


def _together(targets: Sequence[Evaluation]) -> Evaluation:
    """The first target's overall figures, with every target's tasks."""
    earlier = [one.earlier for one in targets if one.earlier]
    tasks = {name: figures for one in targets for name, figures in one.tasks.items()}
    return targets[0].model_copy(update={"tasks": tasks, "earlier": _together(earlier) if earlier else None})


def _evaluated(snapshots: Sequence[Snapshot], read: Offers, accept: float, encoding: Encoding) -> Evaluation:
    parts = [_rows(snapshots, offer) for offer in read.offers]
    rows = pd.concat(parts)
    learned, near = (
        [read.ids[place] for place in rows.index[rows["seen"] == kind]] for kind in (_LEARNED, _NEAR)
    )
    if not (rows["seen"] == _NEW).any():
        known = (
            f": the run has learned {count(len(learned), 'row')}, and near-duplicates of {len(near):,} more"
        )
        raise InputError(f"there is no labelled row to measure on{known * bool(len(rows))}")
    offers = [
        _unlabelled(offer, part[part["seen"] != _LEARNED])
        for offer, part in zip(read.offers, parts, strict=True)
    ]
    asked = replace(read, offers=[offer for offer in offers if len(offer.rows)])
    first, *others = (
        _figures(one, snapshots[0], asked, rows[rows["seen"] != _LEARNED], accept, encoding)
        for one in snapshots
    )
    return first.model_copy(
        update={"learned": learned, "near_duplicates": near, "earlier": next(iter(others), None)}
    )


def _rows(snapshots: Sequence[Snapshot], offer: Offer) -> pd.DataFrame:
    """The labelled ones, by their places. A row that a task keeps for testing is as new as its user says."""
    name, raw = next(iter(offer.graphs.items()))
    nodes = labelled(raw, offer.rows)
    places, seen = offer.places[np.searchsorted(offer.rows, nodes)], np.full(len(nodes), _NEW)
    groups = places[snapshots[0].recorded(name).keys(raw, nodes).groups()] if len(nodes) else places
    for snapshot in snapshots if len(nodes) else ():
        for task in offer.graphs.keys() & snapshot.cards.keys():
            recorded, own = snapshot.recorded(task), offer.graphs[task]
            rows = replace(recorded.hashed(own, nodes), keys=recorded.keys(own, nodes).hashes)
            found, old = recorded.at(recorded.places(rows)), recorded.rows
            same = (found.ids == rows.ids) | (rows.ids == 0) | (found.ids == 0)
            kept, taught = same & (found.parts == TEST) & (found.labels < 0), old.some(old.labels >= 0)
            near = np.where(kept, taught.some(taught.intake > 0).shares_key(rows), taught.shares_key(rows))
            seen = np.maximum(seen, np.where(same & (found.labels >= 0), _LEARNED, near * _NEAR))
    columns = {"node": nodes, "label": picked(raw.labels, nodes), "seen": seen, "group": groups}
    columns["time"] = np.full(len(nodes), np.inf) if raw.times is None else raw.times[nodes]
    return pd.DataFrame(columns | {"task": name if offer.named else ""}, index=places)


def _unlabelled(offer: Offer, rows: pd.DataFrame) -> Offer:
    """Those rows, none of whose labels a neighbour may see."""
    graphs = {}
    for name, raw in offer.graphs.items():
        labels = np.array(raw.labels or [""] * len(raw.ids), object)
        labels[rows["node"]] = ""
        graphs[name] = replace(raw, labels=labels.tolist())
    return Offer(graphs, rows["node"].to_numpy(), rows.index.to_numpy(), offer.named)


def _figures(
    snapshot: Snapshot, latest: Snapshot, read: Offers, rows: pd.DataFrame, accept: float, encoding: Encoding
) -> Evaluation:
    """Classes go by their latest names. A task that this version lacks has every row wrong."""
    offers = [
        replace(one, graphs={name: one.graphs[name] for name in one.graphs if name in snapshot.cards})
        for one in read.offers
    ]
    if not (offers := [offer for offer in offers if offer.graphs]):
        raise InputError(f"version {snapshot.manifest.version} has none of the rows' tasks")
    answers = answer(snapshot, replace(read, offers=offers), Wishes(accept=accept), encoding)
    names = {
        (task, plain_label(old)): card.classes[at]
        for task, card in latest.cards.items()
        for old, at in card.positions.items()
    }
    owners = pd.Series([task for task, _ in names], [label for _, label in names])
    owner = owners[~owners.index.duplicated(keep=False)].to_dict()
    chosen, said = (
        np.array(column, object)[rows.index] for column in (answers.tasks, answers.table["prediction"])
    )
    tasks = [
        task or owner.get(plain_label(label), other)
        for task, label, other in zip(rows["task"], rows["label"], chosen, strict=True)
    ]

    def present(tasks: Sequence[str], labels: Sequence[str]) -> list[str]:
        return [
            names.get((task, plain_label(label)), label) for task, label in zip(tasks, labels, strict=True)
        ]

    def had(card: TaskCard) -> list[str]:
        return present([card.name] * len(card.classes), card.classes)

    table, known = (
        answers.table.iloc[rows.index],
        {one for card in snapshot.cards.values() for one in had(card)},
    )
    rows = rows.assign(
        task=tasks,
        label=present(tasks, rows["label"]),
        prediction=present(chosen.tolist(), list(map(str, said))),
        **{name: table[name].to_numpy() if name in table else False for name in ("accepted", "low", "high")},
    )
    rows = rows.assign(right=False, unseen=~rows["label"].isin(known))
    cards = {task: latest.cards.get(task) for task in dict.fromkeys(tasks)}
    targets = {task: card.target if card else Classes(()) for task, card in cards.items()}
    for task, target in targets.items():
        own, card = rows["task"] == task, cards[task]
        if card and not target.single:
            for name in ("label", "prediction"):
                rows.loc[own, name] = [target.renamed(one, card.renamed) for one in rows.loc[own, name]]
            rows.loc[own, "unseen"] = False
        rows.loc[own, "right"] = target.right(*_said(rows[own]))
    rows["unseen"] &= ~rows["right"]
    new = rows[rows["seen"] == _NEW]
    by_task = {
        str(task): TaskFigures(
            **_rates(own, targets[str(task)]),
            labels_learned=snapshot.cards[str(task)].all_learned if task in snapshot.cards else None,
            classes={
                str(label): Figures(**_rates(some))
                for label, some in own.groupby("label")
                if targets[str(task)].single
            },
            over_time=over_time(own["right"].to_numpy(), own["time"].to_numpy()),
        )
        for task, own in new.groupby("task")
    }
    alike = len({type(target) for target in targets.values()}) == 1
    overall = next(iter(targets.values())) if alike else None
    return Evaluation(
        **_rates(new, overall),
        version=snapshot.manifest.version,
        tasks=by_task,
        accuracy_with_near_duplicates=_rates(rows, overall)["accuracy"],
    )


def _said(rows: pd.DataFrame) -> tuple[Columns, list[str]]:
    return {name: rows[name].to_numpy() for name in ("prediction", "low", "high")}, rows["label"].tolist()


def _rates(rows: pd.DataFrame, target: Target | None = None) -> dict:
    right, accepted = rows["right"].to_numpy(), rows["accepted"].to_numpy()
    figures, single = target.figures(*_said(rows)) if target else {}, not target or target.single
    return {
        "figures": figures,
        "metric": target.metric if target else Target.metric,
        "rows": len(rows),
        "accuracy": figures[target.metric] if target and not single else 100 * right.mean(),
        "interval": interval(right, copies(rows["group"].to_numpy())) if single else None,
        "unseen": 100 * rows["unseen"].mean(),
        "accepted": 100 * accepted.mean(),
        "precision": 100 * right[accepted].mean() if accepted.any() else None,
    }
