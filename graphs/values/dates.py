"""Dates as tables write them: `2024-05-16T08:30Z`, `16.05.2024`, `5/16/24`, `16 May 2024`, `2024-05`.

Most cells show whether the day or the month comes first. `05/06/2024` does not, so its column decides.
pandas' parser would guess for each cell, and takes a bare word or number for a date.
"""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

Order = Literal["day", "month"]

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: at for at, name in enumerate(_NAMES.split(), 1) for end in (3, 4, None)}
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"{_PART}([-/. 年]) ?{_PART}(?:[-/., 月] ?(\d{{1,4}})[.日]?)?"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?)?)?"
)
_SERIAL = re.compile(r"[1-6][0-9]{4}(?:[.,][0-9]+)?")
"""A spreadsheet's count of days, which it shows once a cell has lost its format."""
_YEAR = timedelta(days=365.2425)


def date_order(cells: Sequence[str]) -> Order | None:
    """Which comes first, if the cells show it."""
    readings = map(_readings, set(cells))
    shown = {day is None for day, month in readings if (day is None) != (month is None)}
    return None if len(shown) != 1 else "month" if shown.pop() else "day"


def read_dates(cells: Sequence[str], order: Order | None) -> np.ndarray:
    """Years with their fractions, and NaN for a cell that is no date, or needs an `order` and has none."""
    years = {}
    for cell in set(cells):
        day, month = _readings(cell)
        date = (
            {"day": day, "month": month, None: None}[order]
            if day and month and day != month
            else day or month
        )
        years[cell] = 2000 + (date - datetime(2000, 1, 1)) / _YEAR if date else math.nan
    return np.array([years[cell] for cell in cells], np.float64)


def dated(cell: str, order: Order) -> str:
    """A date in a form that needs no order."""
    return str(_readings(cell)[order == "month"])


def _readings(cell: str) -> tuple[datetime | None, datetime | None]:
    """With the day first, and with the month first. Times are in UTC if they name their zone."""
    if _SERIAL.fullmatch(cell):
        date = datetime(1899, 12, 30) + timedelta(seconds=round(86400 * float(cell.replace(",", "."))))
        return date, date
    if not (found := _DATE.fullmatch(" ".join(cell.lower().split()))):
        return None, None
    one, mark, two, three, *clock = found.groups("")
    if len(one) == 4 and one.isdecimal() and (three or (mark == "-" and len(two) == 2)):
        orders = [(one, two, three or "1")] * 2
    elif not three:
        orders = [(two, one, "1")] * 2 if len(two) == 4 else []
    elif not (one + two).isdecimal():
        orders = [(three, two, one) if one.isdecimal() else (three, one, two)] * 2
    elif mark == ".":  # only where the day comes first; `1.2.10` is a version
        orders = [(three, two, one)] * 2 if len(one + two + three) >= 6 else []
    else:
        orders = [(three, two, one), (three, one, two)]
    return (_moment(*orders[0], clock), _moment(*orders[1], clock)) if orders else (None, None)


def _moment(year: str, month: str, day: str, clock: Sequence[str]) -> datetime | None:
    hours, minutes, seconds, half, zone, zone_minutes = clock
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours or 0)
    ahead = int(zone or 0) * 60 + int(zone[:1] + (zone_minutes or "0"))
    try:
        century = {4: 0, 2: 2000 if int(year) < 69 else 1900}[len(year)]  # as POSIX has it
        date = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day), hour)
        return date + timedelta(minutes=int(minutes or 0) - ahead, seconds=float(seconds or 0))
    except (KeyError, ValueError, OverflowError):
        return None
