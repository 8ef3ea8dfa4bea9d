"""What a cell stands for, whichever program wrote it: a truth, a number, or the items of a list or object."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mscgl.graphs.tables.cells import cell_text

_PAIRS = (
    "true/false t/f yes/no y/n 1/0 1.0/0.0 wahr/falsch vrai/faux verdadero/falso verdadeiro/falso vero/falso "
    "waar/onwaar prawda/fałsz истина/ложь"
)
TRUTHS = {word: not place for pair in _PAIRS.split() for place, word in enumerate(pair.split("/"))}
"""In lower case, as databases, forms and spreadsheets in several languages write them."""
_DECIMAL = re.compile(r"(-?)([0-9]+)(?:[.,]([0-9]+))?")
_BRACKETED = re.compile(r"""(?s)[\[{(]\s*(?:["'\[{].*|[-0-9., ]*)[\]})]""")
_RANGE = re.compile(r"[\[(](-?[0-9]+(?:\.[0-9]+)?), ?(-?[0-9]+(?:\.[0-9]+)?)[\])]")
"""A class of numbers, as `cut` names it."""
_ANSWER_KEYS = ("choices", "labels", "label", "value", "result", "name")
"""Where annotation tools and APIs put the class in an object, beside its id, author or score."""


def number_key(cell: str) -> str:
    """One form for `7`, `007` and `7.0`, or for `1.10` and `1,1`. Any other text stays as it is."""
    if not (found := _DECIMAL.fullmatch(cell)):
        return cell
    sign, whole, fraction = found.groups("")
    return f"{sign}{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")


def items_of(value: Any, keys: tuple[str, ...] = ()) -> list[str]:
    """The distinct texts in a list or an object. Of an object that has some of `keys`, the first counts."""
    if isinstance(value, Mapping):
        value = next(([value[key]] for key in keys if key in value), list(value.values()))
    if not isinstance(value, list | tuple | set | np.ndarray):
        return [text] if (text := cell_text(value).strip()) else []
    return list(dict.fromkeys(item for inner in value for item in items_of(inner, keys)))


def labels_in(cell: Any) -> list[str] | None:
    """The labels in a list or an object, also as Python or JSON spell one. None for any other cell."""
    if isinstance(cell, str) and _BRACKETED.fullmatch(text := cell.strip()):
        if (ends := _RANGE.fullmatch(text)) and float(ends[1]) < float(ends[2]):
            return None
        for parse in (ast.literal_eval, json.loads):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                with warnings.catch_warnings(action="ignore"):
                    cell = parse(re.sub(r"'\s+'", "', '", text))  # NumPy prints no commas
                break
    is_nested = isinstance(cell, Mapping | list | tuple | set | np.ndarray)
    return items_of(cell, _ANSWER_KEYS) if is_nested else None


def unlisted(cell: Any) -> str:
    """The label of a list or an object that holds one. Several stay a list, in Python's spelling."""
    labels = labels_in(cell)
    if labels is None:
        return cell_text(cell)
    return repr(labels) if len(labels) > 1 else "".join(labels)
