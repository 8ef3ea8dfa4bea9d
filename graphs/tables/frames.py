"""Rows as Python programs hold them."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd


def as_frame(rows: Any) -> Any:
    """A frame of a column, of texts, of dicts, of a dict of columns, or of another library's table.

    A column with no name is `text`. Anything else comes back as it is, or as a list if it was an iterable.
    """
    if isinstance(rows, pd.Series):
        is_records = len(rows) and isinstance(rows.iloc[0], Mapping)
        return (
            as_frame(rows.tolist()).set_axis(rows.index) if is_records else rows.to_frame(rows.name or "text")
        )
    if hasattr(rows, "to_pandas"):
        return as_frame(rows.to_pandas())
    if isinstance(rows, Mapping):
        are_columns = all(map(pd.api.types.is_list_like, rows.values()))
        lengths = {len(column) for column in rows.values()} if are_columns else ()
        return pd.DataFrame(rows if len(lengths) == 1 else [rows], dtype=object)
    if isinstance(rows, str) or hasattr(rows, "to_dict") or not isinstance(rows, Iterable):
        return rows
    items = list(rows)
    if items and all(isinstance(item, Mapping) for item in items):
        return pd.DataFrame(items, dtype=object)
    if items and all(isinstance(item, str | None) for item in items):
        return pd.DataFrame({"text": items})
    return items


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index counts as a column."""
    is_named = any(name is not None and name not in frame.columns for name in frame.index.names)
    return frame.reset_index(allow_duplicates=True) if is_named else frame
