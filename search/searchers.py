"""What proposes a study's points: the interface, random search and Optuna's TPE."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import optuna

from mscgl.search.controller import Controller
from mscgl.search.ranking import Reward
from mscgl.search.settings import SEARCHERS, SearcherSettings
from mscgl.search.space import Space, inside, value_at
from mscgl.search.trial import Point

_RANDOM_TRIALS = 6
"""Trials drawn at random before TPE takes over. Optuna's 10 would use up half of a usual budget."""

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Searcher(Protocol):
    """Made from a space. Its state follows from what it was told, so replaying a journal restores it."""

    space: Space

    def ask(self, random: np.random.Generator) -> Iterator[Point]:
        """Draw points without end."""

    def tell(self, rewards: Sequence[Reward]) -> dict[str, float]:
        """Learn from the study's rewards so far, of which the last is new. Returns figures to log."""


class RandomSearch:
    """Every value from its own distribution."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._rewards: Sequence[Reward] = ()

    def ask(self, random: np.random.Generator) -> Iterator[Point]:
        while True:
            yield {name: value_at(each, random.random()) for name, each in self.space.items()}

    def tell(self, rewards: Sequence[Reward]) -> dict[str, float]:
        self._rewards = rewards
        return {"reward": rewards[-1].value}


class Tpe(RandomSearch):
    """The tree-structured Parzen estimator (Bergstra et al., 2011). Rewards change, so it starts anew."""

    def ask(self, random: np.random.Generator) -> Iterator[Point]:
        sampler = optuna.samplers.TPESampler(
            seed=int(random.integers(2**32)), n_startup_trials=_RANDOM_TRIALS
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for point, value in self._rewards:
            study.add_trial(as_optuna_trial(self.space, point, value=value))
        while True:
            yield study.ask(dict(self.space)).params


def as_optuna_trial(space: Space, point: Point, **rest: object) -> optuna.trial.FrozenTrial:
    """`rest` is for `optuna.create_trial`."""
    known = inside(space, point)
    return optuna.create_trial(params=known, distributions={name: space[name] for name in known}, **rest)  # type: ignore[arg-type]


def searcher_for(
    space: Space, settings: SearcherSettings, usual: str, seed: int, **knowledge: Any
) -> Searcher:
    """The one that the settings name, or else the usual one. Only the controller can use `knowledge`."""
    kind = SEARCHERS[settings.method or usual]
    return Controller(space, settings.controller, seed, **knowledge) if kind is Controller else kind(space)
