"""Numbers with a unit behind them: `2.5 kg`, `500g`, `15.6"`, `3 years`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from mscgl.base.hashing import plain

_MEASURED = re.compile(r"([-−+]?[.,]?\d[\d., ']{0,30}?) ?((?:[^\W\d]|[°\"'′/€$£])\D{0,15}[23]?)")
_SCALES: list[dict[str, float]] = [
    {"mg": 1e-3, "g gr gram": 1, "kg kilo kilogram": 1e3, "t tonne": 1e6}
    | {"oz ounce": 28.349523125, "lb pound": 453.59237},
    {"mm": 1e-3, "cm": 1e-2, "m meter metre": 1, "km": 1e3}
    | {'in inch inche " ′′': 0.0254, "ft feet foot": 0.3048, "yd yard": 0.9144, "mi mile": 1609.344},
    {"ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l ltr liter litre": 1},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3600, "d day": 86400, "week": 604800}
    | {"month": 2629746, "yr year": 31556952},
    {"kb": 1, "mb": 1e3, "gb": 1e6, "tb": 1e9},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"w watt": 1, "kw": 1e3},
    {"wh": 1, "kwh": 1e3},
    {"mah": 1, "ah": 1e3},
]
_UNITS = {
    name: (str(quantity), size)
    for quantity, scale in enumerate(_SCALES)
    for names, size in scale.items()
    for name in names.split()
}


def commonest_unit(cells: Iterable[str]) -> str:
    """Or "" if no cell has one."""
    units = Counter(unit for _, unit in map(_split, cells) if unit)
    return min(units, key=lambda unit: (-units[unit], unit), default="")


def in_unit(cells: Sequence[str], unit: str) -> tuple[list[str], np.ndarray]:
    """Each cell's number as written, and the factor that brings it to `unit`, or NaN if none does.

    A bare number is in that unit already.
    """
    quantity, size = _size(unit)
    found = {}
    for cell in set(cells):
        number, own = _split(cell)
        its_quantity, its_size = _size(own or unit)
        found[cell] = number, its_size / size if its_quantity == quantity else np.nan
    return [found[cell][0] for cell in cells], np.array([found[cell][1] for cell in cells], np.float64)


def _split(cell: str) -> tuple[str, str]:
    found = _MEASURED.fullmatch(plain(cell))
    return (found[1], found[2].rstrip(".")) if found else (cell, "")


def _size(unit: str) -> tuple[str, float]:
    """What it measures, and how much of that it is. An unknown unit is a quantity of its own."""
    singular = unit.removesuffix("s")
    return _UNITS.get(unit) or _UNITS.get(singular) or (singular, 1)
