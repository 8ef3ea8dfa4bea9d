"""Which folders of a stream are its tasks."""

import os
import re
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.graphs.tables import find_table
from mscgl.graphs.tables.formats import READERS

ARRIVING = ".arriving"
"""The folder that a stream holds while an import moves its tasks into place."""


def task_name(folder: Path) -> str:
    """The folder's own name, also when it is given as `.`. A link keeps the link's name."""
    return Path(os.path.abspath(folder)).name  # noqa: PTH100


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Sorts `2-x` before `10-x`."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def visible(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without those that operating systems and editors leave."""
    try:
        entries = [
            path
            for path in folder.iterdir()
            if not path.name.startswith((".", "~$", "__MACOSX", "lost+found"))
        ]
    except FileNotFoundError:
        raise InputError(f"{folder}: no such folder") from None
    except NotADirectoryError:
        raise InputError(
            f"{folder}: is a file; give the folder that holds a nodes table, or see `mscgl import`"
        ) from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    return sorted(entries, key=lambda path: natural_key(path.name))


def nodes_table(folder: Path) -> Path:
    """The nodes table, which every task folder has."""
    entries = visible(folder)
    if path := find_table(folder, "nodes"):
        return path
    found = ", ".join(path.name for path in entries[:8]) or "nothing"
    raise InputError(f"{folder}: no nodes.csv (or {', '.join(list(READERS)[1:])}); found {found}")


def candidate_folders(stream: Path) -> list[Path]:
    """The folders that are meant as tasks, whether or not they can be read."""
    entries = visible(stream)
    if (stream / ARRIVING).exists():
        raise InputError(f"{stream}: an import into it is under way or was interrupted; run the import again")
    folders = [path for path in entries if path.is_dir()]
    if own := find_table(stream, "nodes"):
        if inner := next((folder for folder in folders if find_table(folder, "nodes")), None):
            raise InputError(
                f"{stream}: holds both {own.name} and the task folder {inner.name}, so it could be "
                "one task or a stream; move one of them"
            )
        return [stream]
    if meant := [folder for folder in folders if _meant_as_task(folder)]:
        return meant
    found = ", ".join(path.name for path in entries[:8]) or "nothing"
    raise InputError(f"{stream}: no nodes.csv here or in any folder directly inside; found {found}")


def task_folders(stream: Path) -> list[Path]:
    """The task folders of a stream in natural order, or the folder itself if it is one task."""
    return [nodes_table(folder).parent for folder in candidate_folders(Path(stream))]


def _meant_as_task(folder: Path) -> bool:
    """Tables or features give a task away. Pictures alone do not, nor does a run kept beside its data."""
    names = [path.name.lower() for path in visible(folder)]
    if any(name.partition(".")[0] in ("nodes", "edges") for name in names):
        return True
    is_run = "store" in names or "results.json" in names
    return not is_run and any(name.endswith((*READERS, ".npy")) for name in names)
