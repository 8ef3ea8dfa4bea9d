"""The one format of a search space: Optuna's distributions, by name."""

import math
from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

Space = Mapping[str, BaseDistribution]


def value_at(distribution: BaseDistribution, place: float) -> Any:
    """The value that lies that far through the distribution, from 0 up to 1."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(place * len(distribution.choices))]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high = distribution.low, distribution.high
    value = low * (high / low) ** place if distribution.log else low + place * (high - low)
    return round(value) if isinstance(distribution, IntDistribution) else value


def place_of(distribution: BaseDistribution, value: Any) -> float | None:
    """The inverse of `value_at`, or None for a value outside the distribution."""
    if isinstance(distribution, CategoricalDistribution):
        choices = distribution.choices
        return (choices.index(value) + 0.5) / len(choices) if value in choices else None
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if not distribution.low <= value <= distribution.high:
        return None
    low, value, high = map(
        math.log if distribution.log else float, (distribution.low, value, distribution.high)
    )
    return (value - low) / (high - low or 1)


def inside(space: Space, point: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a point's values that the space has."""
    return {
        name: value
        for name, value in point.items()
        if name in space and place_of(space[name], value) is not None
    }
