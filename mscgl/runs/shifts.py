"""Refuse labels that have slipped against their rows, as when a cell was inserted in a spreadsheet.

That the run disagrees with a label proves nothing, since it does so with every correction. That it agrees
with the label of the next row, again and again, does.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.raw import RawGraph, picked
from mscgl.graphs.data.task import Labelled
from mscgl.graphs.values.labels import plain_label
from mscgl.runs.matching import labelled
from mscgl.runs.offers import Offers
from mscgl.runs.snapshot import Encoding, Snapshot

_LAGS = (1, -1, 2, -2, 3, -3)
_FEWEST_GAINED, _LEAST_AGREEMENT, _BY_CHANCE = 5, 0.4, 1e-3


def refuse_shifted(snapshot: Snapshot, read: Offers, encoding: Encoding) -> None:
    labels, guesses = np.full((2, len(read.ids)), "", object)
    for offer in read.offers:
        graphs = {
            name: raw
            for name, raw in offer.graphs.items()
            if raw.kind.type.single and (offer.named or name not in snapshot.router.unable)
        }
        if not graphs or not len(rows := labelled(first := next(iter(graphs.values())), offer.rows)):
            continue
        places, tasks = offer.places[np.searchsorted(offer.rows, rows)], np.zeros(len(rows), int)
        if len(graphs) > 1:
            contexts = {
                name: snapshot.context(name, raw, encoding, [], False) for name, raw in graphs.items()
            }
            tasks = snapshot.router.shares(contexts, rows).argmax(axis=1)
        labels[places] = picked(first.labels, rows)
        for place, (name, raw) in enumerate(graphs.items()):
            if (own := tasks == place).any():
                renamed = snapshot.cards[name].renamed
                labels[places[own]] = [renamed.get(label, label) for label in labels[places[own]]]
                guesses[places[own]] = _guesses(snapshot, name, raw, rows[own], encoding)
    codes, names = pd.factorize(np.concatenate([labels, guesses]))
    codes = np.where(names == "", -1, pd.factorize(np.array(list(map(plain_label, names)), object))[0])[codes]
    if found := shift(*codes.reshape(2, -1)):
        lag, start, end = found
        raise InputError(
            f"the labels seem shifted by {count(abs(lag), 'row')}: from {quoted(read.ids[start])} to "
            f"{quoted(read.ids[end - 1])}, the label that fits a row mostly stands "
            f"{'below' if lag > 0 else 'above'} it.\nNothing was changed. Mend them, or add --force."
        )


def shift(labels: np.ndarray, guesses: np.ndarray) -> tuple[int, int, int] | None:
    """How far down the labels have slipped, and in which stretch of rows. Both are -1 where there is none."""

    def agreeing(lag: int) -> np.ndarray:
        padded = np.pad(labels, abs(lag), constant_values=-1)
        return ((padded[abs(lag) + lag :][: len(labels)] == guesses) & (guesses >= 0)).astype(int)

    for lag in _LAGS:
        running = np.append(0, np.cumsum(agreeing(lag) - agreeing(0)))
        end = int((running - np.minimum.accumulate(running)).argmax())
        start = end - int(running[end::-1].argmin())
        stretch, gained = slice(start, end), running[end] - running[start]
        rows, hits = np.count_nonzero(guesses[stretch] >= 0), agreeing(lag)[stretch].sum()
        if (
            gained < _FEWEST_GAINED
            or hits < _LEAST_AGREEMENT * rows
            or 2 * (hits - agreeing(-lag)[stretch].sum()) < gained
        ):
            continue
        sizes = (
            np.bincount(one[stretch] + 1, minlength=2 + max(labels.max(), guesses.max()))[1:]
            for one in (labels, guesses)
        )
        if bdtrc(hits - 1, rows, min(1, np.dot(*sizes) / rows**2)) < _BY_CHANCE / len(labels):
            return lag, start, end
    return None


def _guesses(
    snapshot: Snapshot, name: str, raw: RawGraph, nodes: np.ndarray, encoding: Encoding
) -> np.ndarray:
    """Each row's class, by a model that has not seen it, or "". One that keeps its label has that."""
    recorded, predictor = snapshot.recorded(name), snapshot.predictor(name)
    card, context = recorded.card, snapshot.context(name, raw, encoding, [], False)
    before = recorded.at(recorded.rows.by_id(now := recorded.hashed(raw, nodes)))
    learned = before.counted & (before.content(now.modalities) == now.content(now.modalities))
    guesses = recorded.classes(before)
    asked = (guesses < 0) | (
        guesses != [card.positions.get(label, -1) for label in picked(raw.labels, nodes)]
    )
    guesses[asked] = -1
    if len(new := np.flatnonzero(asked & ~learned)):
        guesses[new] = predictor(context, nodes[new]).predicted
    if predictor.statistics and (seen := asked & learned).any():
        rows = Labelled(nodes[seen], before.labels[seen].astype(np.int64))
        guesses[seen] = np.take(card.outputs, predictor.statistics.unaided(context.graph, rows))
    return np.array([*card.classes, ""], object)[guesses]
