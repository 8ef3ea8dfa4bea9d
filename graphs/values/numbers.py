"""Numbers as shops and spreadsheets write them: `1.299,00 €`, `Rs. 1,29,999/-`, `CHF 1'299.-`, `(12.5)`.

Most cells show which of their marks is the decimal one. `2,500` and `2.500` do not, so their column decides.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

Mark = Literal[".", ","]
BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")
"""What people write for no number, in lower case."""

_OTHER: dict[str, Mark] = {".": ",", ",": "."}
_CLEAR_LEAD = 4
"""A column's mark has this many times the votes of the other, so a stray cell leaves it standing."""
_LONGEST = 400
"""Characters in a number; the largest float has 309 digits."""
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–—’‘´`٬٫٪\xa0\u2007\u2009\u202f\u3000", "---'''''.%     ", "\u200b\u200e\u200f\u061c"
)
# Only the names of currencies may stand beside a number, or `SKU123` and `500 g` would pass for numbers.
_CODES = (
    "aed|ars|aud|bam|bdt|bgn|bhd|brl|byn|cad|chf|clp|cny|cop|crc|czk|dkk|dop|dzd|egp|eur|gbp|gel|ghs|gtq|hkd|"
    "hrk|huf|idr|ils|inr|iqd|irr|isk|jod|jpy|kes|krw|kwd|kzt|lkr|mad|mxn|myr|ngn|nok|npr|nzd|omr|pen|php|pkr|"
    "pln|qar|rmb|ron|rsd|rub|sar|sek|sgd|thb|tnd|try|twd|tzs|uah|ugx|usd|uyu|vnd|xaf|xof|zar"
)
_WORDS = "euros?|dollars?|rs|rp|rm|kr|s?fr|ft|zł|zl|kč|lei|tl|din|ksh|s/|r(?= )|руб|грн|лв|р|đ|円|元|원|บาท"
_CURRENCY = rf"(?:[a-z]{{0,3}}[$¢-¥֏؋৳฿៛₠-⃀﷼￠￡￥￦](?: ?(?:{_CODES}))?|(?:{_CODES}|{_WORDS})\.?)"
_PLAIN = re.compile(r"-?[0-9]{1,99}(\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_WRITTEN = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-])? *(?P<before>%|{_CURRENCY})? *(?P<inner>[+-])?"
    r"(?P<digits>[.,]?\d+(?:[., ']\d+)*[.,]?)(?P<exponent>e[+-]?\d+)?(?P<tail>/?--?)?"
    rf" *(?P<after>%|{_CURRENCY})?(?(open)\))"
)


def _layout(mark: str) -> re.Pattern[str]:
    """Groups of three, or of two before the last (India), with one kind of separator throughout."""
    grouped = rf"(?!0)\d{{1,3}}(?P<by>[ '{_OTHER[mark]}])(?:(?:\d{{3}}(?P=by))*|(?:\d\d(?P=by))+)\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d*))?")


_LAYOUTS = {mark: _layout(mark) for mark in _OTHER}


def decimal_mark(cells: Sequence[str]) -> Mark | None:
    """The decimal mark of a column, or None if its cells do not settle it.

    Where no cell shows it, a currency does: prices have no three decimals, so `$2,500` is in thousands.
    """
    shown: Counter[str] = Counter()
    priced: Counter[str] = Counter()
    for cell in set(np.asarray(cells, dtype=object).tolist()):
        point, comma, is_price = _readings(cell)
        if (point is None) != (comma is None):
            shown["." if comma is None else ","] += 1
        elif is_price and point and comma and point != comma:
            priced["." if abs(point) > abs(comma) else ","] += 1
    votes = shown or priced
    return next((mark for other, mark in _OTHER.items() if votes[mark] > _CLEAR_LEAD * votes[other]), None)


def read_numbers(cells: Sequence[str], mark: Mark | None) -> np.ndarray:
    """float64, with NaN for a cell that is empty or no number. `12%` is 0.12.

    `mark` matters only to cells such as `2,500`, which are NaN without one.
    """
    texts = np.asarray(cells, dtype=object).tolist()
    values = dict.fromkeys(texts, math.nan)
    for cell in values:
        point, comma, _ = _readings(cell)
        if point is not None and (comma is None or comma == point or mark == "."):
            values[cell] = point
        elif comma is not None and (point is None or mark == ","):
            values[cell] = comma
    return np.fromiter(map(values.__getitem__, texts), np.float64, len(texts))


def read_column(cells: pd.Series) -> np.ndarray:
    """A whole column by its own decimal mark, and quickly if its cells are as a program writes them."""
    if cells.str.fullmatch(r"(?:-?[0-9]{1,30}(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?)?").all():
        return cells.mask(cells == "").astype("float64[pyarrow]").to_numpy(np.float64, True, np.nan)
    distinct = cells.unique().tolist()
    return read_numbers(cells.tolist(), decimal_mark(distinct) or ("," if "," in "".join(distinct) else "."))


def _readings(cell: str) -> tuple[float | None, float | None, bool]:
    """A cell's value with a decimal point and with a comma, where it has one, and if it is a price."""
    if plain := _PLAIN.fullmatch(cell):
        value = float(cell)
        return value, None if plain[1] else value, False
    parts = len(cell) <= _LONGEST and _WRITTEN.fullmatch(cell.translate(_TO_ASCII).strip().lower())
    if not parts:
        return None, None, False
    opened, sign, before, inner, digits, exponent, tail, after = parts.groups("")
    minus_last = tail == "-" and digits[-1] not in ".,"  # `12-` is negative, and `12,-` has no cents
    signs = opened + sign + inner + tail * minus_last
    if len(signs) > 1:
        return None, None, False
    is_share = "%" in (before, after)
    values: list[float | None] = []
    for mark, layout in _LAYOUTS.items():
        value = math.nan
        if (found := layout.fullmatch(digits)) and not (exponent and found["by"]):
            whole = digits.partition(mark)[0].replace(found["by"] or mark, "")
            value = float(f"{whole}.{found['fraction'] or ''}e{int(exponent[1:] or 0) - 2 * is_share}")
        values.append((value if signs in ("", "+") else -value) if math.isfinite(value) else None)
    return values[0], values[1], bool(before or after or tail == "/-") and not is_share
