"""The page of `review`: the likeliest errors, each with its text and its picture."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mscgl.graphs.data.pictures import PictureError, decode, read_picture
from mscgl.graphs.data.raw import RawTask
from mscgl.reporting.pages import write_page

MOST_ROWS = 1000
_SIDE = 160


def write_review(path: Path, table: pd.DataFrame, tasks: Mapping[str, RawTask], labelled: int) -> None:
    """The table's index holds each row's number in its task."""
    rows = [row.to_dict() | _shown(tasks[row["task"]], node) for node, row in table[:MOST_ROWS].iterrows()]
    values = {"rows": rows, "listed": len(table), "labelled": labelled, "with_splits": "split" in table}
    write_page(path, "review", "Labels to review", **values)


def _shown(task: RawTask, node: int) -> dict[str, Any]:
    text, picture = (
        task.to_encode[kind].values[node] if kind in task.to_encode else "" for kind in ("text", "image")
    )
    cells = {name: cells[node] for name, cells in task.columns.items() if cells[node]}
    return {"text": text, "cells": cells, "picture": picture and _thumbnail(picture)}


def _thumbnail(source: str | bytes) -> str:
    """A JPEG in base 64, or "" if the file has gone since it was read."""
    try:
        picture = decode(read_picture(source), at_least=_SIDE)
    except PictureError:
        return ""
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(content := io.BytesIO(), "JPEG")
    return base64.b64encode(content.getvalue()).decode()
