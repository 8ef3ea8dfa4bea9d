"""What proposes architectures: the interface, and random search."""

from collections.abc import Container, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mscgl.models.architecture import Architecture
from mscgl.search.space import SearchSpace
from mscgl.trainers.store.weights import Arrays

_DRAWS = 20


class Reward(NamedTuple):
    """How well an architecture did, from 0 to 1."""

    architecture: Architecture
    value: float


class Searcher(Protocol):
    """Its state follows from what it was told alone, so replaying a journal restores it."""

    def ask(self, space: SearchSpace, random: np.random.Generator) -> Architecture:
        """Draw an architecture."""

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        """Learn from this task's rewards so far, of which the last is new. Returns figures to log."""

    def state(self) -> Arrays:
        """All that it has learned."""

    def restore(self, state: Arrays) -> None:
        """The inverse of `state`."""


class RandomSearch:
    """Every token uniformly."""

    def ask(self, space: SearchSpace, random: np.random.Generator) -> Architecture:
        return space.decode([random.choice(options) for options in space.allowed])

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        return {"reward": rewards[-1].value}

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        """There is nothing to restore."""


def ask_for_new(
    searcher: Searcher, space: SearchSpace, seen: Container[Architecture], random: np.random.Generator
) -> Architecture:
    """One that is not in `seen`, which must leave some. A searcher that repeats itself gives way to chance."""
    draws = 0
    while (architecture := (searcher if draws < _DRAWS else RandomSearch()).ask(space, random)) in seen:
        draws += 1
    return architecture
