"""What proposes architectures: the interface, and random search."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mscgl.models.architecture import Architecture
from mscgl.search.space import SearchSpace
from mscgl.trainers.store.weights import Arrays


class Reward(NamedTuple):
    """How well an architecture did, from 0 to 1."""

    architecture: Architecture
    value: float


class Searcher(Protocol):
    """Its state follows from what it was told alone, so replaying a journal restores it."""

    def ask(self, space: SearchSpace, random: np.random.Generator) -> Iterator[Architecture]:
        """Draw architectures without end. Each one in the space comes sooner or later."""

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        """Learn from this task's rewards so far, of which the last is new. Returns figures to log."""

    def state(self) -> Arrays:
        """All that it has learned."""

    def restore(self, state: Arrays) -> None:
        """The inverse of `state`."""


class RandomSearch:
    """Every token uniformly."""

    def ask(self, space: SearchSpace, random: np.random.Generator) -> Iterator[Architecture]:
        while True:
            yield space.decode([random.choice(options) for options in space.allowed])

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        return {"reward": rewards[-1].value}

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        """There is nothing to restore."""


def ask_for_new(
    searcher: Searcher, space: SearchSpace, seen: Container[Architecture], random: np.random.Generator
) -> Architecture:
    """The first that is not in `seen`, which must leave some."""
    return next(architecture for architecture in searcher.ask(space, random) if architecture not in seen)
