"""The forms in which rows may be given to a run."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from mscgl.graphs.folders.streams import visible
from mscgl.graphs.tables import find_table
from mscgl.graphs.tables.frames import as_frame

if TYPE_CHECKING:
    from torch_geometric.data import Data

TableSource: TypeAlias = "str | Path | pd.DataFrame"
Input: TypeAlias = (
    "TableSource | pd.Series | Mapping[str, Any] | Data | Iterable[Data | Mapping[str, Any] | str]"
)


class Listed(NamedTuple):
    """The files that name a table's rows."""

    edges: "TableSource | None" = None
    interactions: "TableSource | None" = None


UNLISTED = Listed()


def opened(source: Input) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else as_frame(source)


def is_rows(source: Any) -> bool:
    """Whether it is a table, and not a stream or graphs."""
    return isinstance(source, pd.DataFrame) or (isinstance(source, Path) and _is_table(source))


def _is_table(path: Path) -> bool:
    """A file, or a folder of Parquet parts."""
    if not path.is_dir():
        return path.exists() or bool(path.suffix)
    return not find_table(path, "nodes") and any(
        entry.suffix == ".parquet"
        or ("=" in entry.name and entry.is_dir() and not find_table(entry, "nodes"))
        for entry in visible(path)
    )
