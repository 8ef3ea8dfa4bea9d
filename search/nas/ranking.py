"""Compare trials fairly: one that was stopped only ever at a rung that both have reached."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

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
    scored = [trial for trial in trials if trial.scored]

    def beats(*pair: Trial) -> float:
        rungs = min((len(each.standings) for each in pair if each.status == "stopped"), default=None)
        own, theirs = (each.standings[:rungs][-1] for each in pair)
        return 0.5 if own == theirs else own > theirs

    return [
        Reward(trial.point, fmean(beats(trial, other) for other in scored) if trial.scored else 0.0)
        for trial in trials
        if trial.scored or trial.status == "diverged"
    ]
