"""When something happened, as a number: seconds since 1970 for a date, and any other number as it is."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from mscgl.graphs.values.dates import date_order, read_dates
from mscgl.graphs.values.numbers import read_column

_EPOCH, _SECOND = pd.Timestamp(0, tz="UTC"), pd.Timedelta(seconds=1)
_YEAR_2000, _YEAR = 946_684_800, 365.2425 * 86_400
_DATES = 1e8, 1e11
"""Numbers between these are taken for seconds since 1970, and larger ones for parts of seconds."""
ADVICE = "write it as 2024-05-16, with or without a time of day, or as a number"


def read_times(cells: pd.Series) -> np.ndarray:
    """float64, with NaN for a cell that is empty or no time."""
    times = np.full(len(cells), np.nan)
    iso = cells.str.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").to_numpy(bool)
    times[iso] = (pd.to_datetime(cells[iso], format="ISO8601", utc=True, errors="coerce") - _EPOCH) / _SECOND
    dated = np.isnan(times) & cells.str.contains(r"[0-9][-/ 年]|[0-9]\.[0-9]+\.|[A-Za-z]{3}").to_numpy(bool)
    written = cells[dated].tolist()
    times[dated] = (_YEAR_2000 + (read_dates(written, date_order(written)) - 2000) * _YEAR).round()
    numbers = read_column(cells[~iso & ~dated])
    while (fine := np.abs(numbers) >= _DATES[1]).any():
        numbers[fine] /= 1000
    times[~iso & ~dated] = numbers
    return times


def shown_time(time: float) -> str:
    """For a reader."""
    if not _DATES[0] <= time < _DATES[1]:
        return f"{time:.10g}"
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time):%Y-%m-%d %H:%M}".removesuffix(
        " 00:00"
    )
