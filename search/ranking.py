"""Compare trials fairly: one that was stopped only ever at a rung that both have reached."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mscgl.search.trial import Point, Trial


class Reward(NamedTuple):
    """How well a point did, from 0 to 1."""

    point: Point
    value: float


def goes_on(standings: Sequence[float], others: Iterable[Sequence[float]], keep: float) -> bool:
    """Asynchronous successive halving: whether it is in the best share at its latest rung."""
    rung = len(standings) - 1
    rivals = [other[rung] for other in others if len(other) > rung]
    return sum(rival >= standings[rung] for rival in rivals) < math.ceil(keep * (len(rivals) + 1))


def rewards(trials: Sequence[Trial]) -> list[Reward]:
    """Each trial's share of wins over the others. One that diverged gets 0, and one that crashed nothing."""
    told = [trial for trial in trials if trial.scored or trial.status == "diverged"]
    scored = [trial for trial in told if trial.scored]
    rungs = max((len(trial.standings) for trial in scored), default=1)
    table = np.reshape(
        [(*each.standings, *each.standings[-1:] * rungs)[:rungs] for each in scored], (-1, rungs)
    )
    reached = np.array([len(each.standings) if each.status == "stopped" else rungs for each in scored], int)
    own = np.take_along_axis(table, np.minimum.outer(reached, reached) - 1, axis=1)
    shares = iter((np.sign(own - own.T) + 1).sum(axis=1) / (2 * max(1, len(scored))))
    return [Reward(trial.point, float(next(shares)) if trial.scored else 0.0) for trial in told]
