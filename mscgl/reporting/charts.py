"""The geometry of charts. `parts.html` draws them, and escapes every label."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Series(NamedTuple):
    """Points, joined or not. Series of one `colour` share an entry of the legend."""

    label: str
    points: Sequence[tuple[float, float]]
    colour: int
    mark: Literal["line", "dots", "both"] = "line"


@dataclass(frozen=True)
class Axis:
    """A range that ends on round numbers."""

    title: str
    ticks: list[float]

    @classmethod
    def covering(cls, title: str, values: Iterable[float], whole: bool = False) -> "Axis":
        known = list(values) or [0]
        low, high = min(known), max(known)
        rough = (high - low) / 5 or abs(high) / 20 or 1
        power = 10 ** math.floor(math.log10(rough))
        step = max(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough), whole)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls(title, [round(step * place, 12) for place in range(first, last + 1)])

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    @staticmethod
    def label(tick: float) -> str:
        return next(
            (f"{tick / size:g}{unit}" for size, unit in ((1e6, "M"), (1e3, "k")) if tick >= size), f"{tick:g}"
        )


@dataclass(frozen=True)
class Chart:
    """Series over a count, such as epochs, trials or tasks."""

    x: Axis
    y: Axis
    series: list[Series]

    @classmethod
    def of(cls, x_title: str, y_title: str, series: Iterable[Series], from_zero: bool = False) -> "Chart":
        drawn = [one for one in series if one.points]
        points = [point for one in drawn for point in one.points]
        heights = [y for _, y in points] + [0] * from_zero
        return cls(
            Axis.covering(x_title, (x for x, _ in points), True), Axis.covering(y_title, heights), drawn
        )

    @property
    def legend(self) -> dict[int, str]:
        return {one.colour: one.label for one in self.series}
