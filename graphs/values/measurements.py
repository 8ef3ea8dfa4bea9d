"""Telling a column of measurements, which has no classes, from one of classes whose codes are numbers."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.values.numbers import decimal_mark, read_numbers

_FEWEST = 8
_MANY = 100
_ADVICE = "if they are codes of classes, set data.numeric_classes=true"


def refuse_measurements(sizes: Mapping[str, int], where: str, advice: str = _ADVICE) -> None:
    """`sizes` has the rows of each label.

    Codes repeat, and are padded, counted off or of one width. Measurements seldom repeat or, where there are
    very many, have fractions or thin out.
    """
    labels, rows = list(sizes), np.array(list(sizes.values()))
    numbers = read_numbers(labels, decimal_mark(labels) or ".")
    distinct, total = len(labels) / max(1, rows.sum()), count(int(rows.sum()), "row")
    order = np.argsort(numbers)[: np.isfinite(numbers).sum()]
    numbers, rows = numbers[order], rows[order]
    if len(numbers) < max(_FEWEST, 0.9 * len(labels)) or any(re.match("0[0-9]", one) for one in labels):
        return
    has_fractions = (numbers % 1 != 0).mean() > 0.5
    if not has_fractions and np.ptp(numbers) < len(numbers):
        return
    digits = np.floor(np.log10(np.abs(numbers).clip(1))) + 1
    one_width = numbers.min() > 0 and digits.min() == digits.max() >= (3 if has_fractions else 1)
    scattered = has_fractions and (numbers[0] < 0 or (rows == 1).mean() > 0.1)
    thin = len(labels) > _MANY and (scattered or _thins_out(numbers, rows))
    if distinct > 0.8 or (not one_width and (distinct > 1 / 3 or thin)):
        raise InputError(
            f"{where}: the labels look like measurements, and not like classes: {len(labels):,} "
            f"different numbers in {total}, such as {quoted(labels[0])}. "
            f"To predict them give --number, or head the column `number`; or, {advice}"
        )


def _thins_out(numbers: np.ndarray, rows: np.ndarray) -> bool:
    """Whether sorted numbers are rarer where they lie further apart, by Spearman's correlation."""
    ranks = pd.DataFrame({"gap": np.gradient(numbers).round(9), "rows": rows}).rank()
    return bool(ranks.corr().iloc[0, 1] < -0.3)
