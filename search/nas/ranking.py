"""Compare trials fairly: only ever at an epoch that both have reached."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from mscgl.search.nas.journal import TrialRecord
from mscgl.search.searchers import Reward


def goes_on(standings: Sequence[float], others: Iterable[Sequence[float]], keep: float) -> bool:
    """Asynchronous successive halving: whether it is in the best share at its latest rung."""
    rung = len(standings) - 1
    rivals = [other[rung] for other in others if len(other) > rung]
    return sum(rival >= standings[rung] for rival in rivals) < math.ceil(keep * (len(rivals) + 1))


def rewards(trials: Sequence[TrialRecord]) -> list[Reward]:
    """Each trial's share of wins over the others. One that diverged gets 0, and one that crashed nothing."""
    scored = [trial for trial in trials if trial.scored]

    def wins(trial: TrialRecord) -> float:
        pairs = (list(zip(trial.standings, other.standings, strict=False))[-1] for other in scored)
        return fmean(0.5 if own == theirs else own > theirs for own, theirs in pairs)

    return [
        Reward(trial.architecture, wins(trial) if trial.scored else 0.0)
        for trial in trials
        if trial.scored or trial.status == "diverged"
    ]


def leaders(trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The scored trials, best first: those that got furthest, by their last standing."""
    scored = (trial for trial in trials if trial.scored)
    return sorted(scored, key=lambda trial: (-len(trial.standings), -trial.standings[-1], trial.number))
