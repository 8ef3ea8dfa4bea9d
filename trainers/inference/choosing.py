"""Answer rows that name no task: P(class) = Σ P(task) · P(class | task), over the tasks with that class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext
from mscgl.trainers.inference.predictor import Outputs, Predictor
from mscgl.trainers.inference.routing import Router

_LEAST_SHARE = 0.005
"""A task that is less likely than this for a row is not asked about it."""


@dataclass(frozen=True)
class Choice:
    """Some rows that one task has won."""

    places: np.ndarray
    """Among the rows that were asked about."""
    predictor: Predictor
    own: Outputs
    """The prediction among the task's classes, with its probability there and the task's `share`."""
    merged: Outputs
    """Positions in `classes`."""
    classes: np.ndarray
    """The names of all the tasks' classes."""


def choose(
    router: Router, contexts: Mapping[str, GraphContext], rows: np.ndarray, top: int = 1
) -> Iterator[Choice]:
    """A task ranks its classes as it does when it is named."""
    predictors = [router.tasks[name] for name in contexts]
    classes = pd.Index(dict.fromkeys(one for task in predictors for one in task.card.classes), object)
    columns = [classes.get_indexer(task.card.classes) for task in predictors]
    for places in batches(np.arange(len(rows)), sum(map(len, columns))):
        part = rows[places]
        shares = router.shares(contexts, part)
        shares = (shares - np.minimum(_LEAST_SHARE, shares.max(axis=1, keepdims=True) / 2)).clip(0)
        shares /= shares.sum(axis=1, keepdims=True)
        (total, standing), asked = np.zeros((2, len(part), len(classes)), np.float32), {}
        for place, (predictor, context) in enumerate(zip(predictors, contexts.values(), strict=True)):
            if len(some := np.flatnonzero(shares[:, place])):
                asked[place] = some, (outputs := predictor(context, part[some], whole=True))
                total[np.ix_(some, columns[place])] += shares[some, place, None] * outputs.probabilities
                standing[np.ix_(some, columns[place])] += shares[some, place, None] * outputs.standings
        best = np.argsort(-standing, kind="stable")[:, :top]
        chances = np.take_along_axis(total, best, axis=1).clip(max=1)
        inside = [pd.Index(its).get_indexer(best[:, 0]) for its in columns]
        own = np.zeros(shares.shape)
        for place, (some, outputs) in asked.items():
            assert outputs.probabilities is not None
            own[some, place] = outputs.probabilities[np.arange(len(some)), inside[place][some]]
        shares *= np.transpose(inside) >= 0
        winners = np.where(shares > 0, shares * own, -1).argmax(axis=1)
        for place, (some, outputs) in asked.items():
            if len(mine := some[winners[some] == place]):
                common = outputs.of(winners[some] == place)
                first = {"classes": inside[place][mine, None], "chances": own[mine, place, None]}
                yield Choice(
                    places[mine],
                    predictors[place],
                    replace(common, **first, share=shares[mine].sum(axis=1)),
                    replace(common, classes=best[mine], chances=chances[mine], probabilities=total[mine]),
                    classes.to_numpy(),
                )
