"""A table that is a folder of Parquet files, as Spark, polars, Hugging Face and Delta Lake write it."""

import json
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from mscgl.base.errors import InputError

_EXPORT = "export its current rows as plain Parquet"


def open_folder(folder: Path, name: Path) -> pyarrow.dataset.Dataset:
    """A partition's value is text as its folder spells it, unless the files have that column themselves."""
    found = (part for part in sorted(folder.rglob("*")) if part.suffix.lower() in (".parquet", ".pq"))
    parts = [part for part in found if not any(map(_is_hidden, part.relative_to(folder).parts))]
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{name}: the files of an Iceberg or Hudi table hold its deleted rows too; {_EXPORT}"
        )
    if (folder / "_delta_log").is_dir():
        parts = _current_parts(folder, parts, name)
    if not parts:
        raise InputError(f"{name}: is a folder with no Parquet files; name a table")
    schemas = list(map(pyarrow.parquet.read_schema, parts))
    levels = (level for part in parts for level in part.relative_to(folder).parent.parts if "=" in level)
    stored = {column for schema in schemas for column in schema.names}
    keys = dict.fromkeys(unquote(level.partition("=")[0]) for level in levels)
    partitions = pa.schema([(key, pa.string()) for key in keys if key not in stored])
    return pyarrow.dataset.dataset(
        list(map(str, parts)),
        pa.unify_schemas([*schemas, partitions], promote_options="permissive"),
        partitioning=pyarrow.dataset.partitioning(partitions, flavor="hive"),
        partition_base_dir=str(folder),
    )


def _is_hidden(name: str) -> bool:
    return name[0] == "." or (name[0] == "_" and "=" not in name)


def _current_parts(folder: Path, parts: list[Path], name: Path) -> list[Path]:
    """Those that a Delta table's log has added and not removed since. Its files sort by version."""
    current: dict[Path, object] = {}
    for entry in sorted((folder / "_delta_log").glob("[0-9]*")):
        if entry.suffix == ".parquet":
            actions = pyarrow.parquet.read_table(entry).to_pylist()
        elif entry.suffix == ".json":
            actions = [json.loads(line) for line in entry.read_bytes().splitlines() if line.strip()]
        else:
            continue
        for action in sorted(actions, key=lambda action: not action.get("remove")):
            if removed := action.get("remove"):
                current.pop(folder / unquote(removed["path"]), None)
            elif added := action.get("add") or action.get("sidecar"):
                current[folder / unquote(added["path"])] = added.get("deletionVector")
    if any(current.values()) or not current.keys() <= set(parts):
        raise InputError(f"{name}: this Delta table has deletion vectors, or files elsewhere; {_EXPORT}")
    return [part for part in parts if part in current]
