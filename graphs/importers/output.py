"""Putting task folders into a stream: all or none, one import at a time, and losing nothing of the user's.

The tasks are written into a hidden folder. Renaming that to `ARRIVING` commits the import; the moves that
follow can be repeated, so the next import finishes what a killed one left.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mscgl.base.errors import InputError
from mscgl.base.files import refuse_uri, replacing, sync_folder
from mscgl.base.problems import count
from mscgl.graphs.folders.recipe import FILE_NAME, MARK, Recipe, folder_recipes
from mscgl.graphs.folders.streams import ARRIVING
from mscgl.graphs.importers.drafts import FEATURES, WRITTEN, Draft, ImportedTask, link_or_copy
from mscgl.graphs.tables import read_table

_STAGING, _LOCK = ".importing", ".lock"


def check_free(out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any slow work, to write where something would be lost."""
    refuse_uri(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; --out names the folder for the tasks")
    if (out / ARRIVING).exists() or any(out.glob(f"{_STAGING}*")):
        with _alone_in(out):
            pass
    for name in names:
        _check_replaceable(out / name, overwrite)


def check_not_shrunk(folder: Path, labels: Sequence[str], table: Path) -> None:
    """A few corrections must not take the place of all that a task was learned from."""
    old, new = sum(map(bool, _column(folder, "label"))), sum(map(bool, labels))
    if 2 * new < old:
        raise InputError(
            f"{folder}: --overwrite would replace {count(old, 'labelled row')} by {new:,}. To add or correct "
            f"rows, use `mscgl update RUN {table}`; to start the task afresh, delete this folder first"
        )


def write_tasks(out: Path, drafts: Iterable[Draft], overwrite: bool) -> list[ImportedTask]:
    """The tasks, each with its recipe, and the stream's recipe.json."""
    tasks = []
    recipes: dict[str, Recipe] = {}
    with _alone_in(out):
        staging = out / _STAGING
        staging.mkdir(parents=True)
        try:
            for draft in drafts:
                _check_replaceable(out / draft.name, overwrite)
                _check_features(out / draft.name, draft)
                draft.write(staging / draft.name)
                _carry_over(out / draft.name, staging / draft.name)
                tasks.append(draft.summary(out))
                recipes |= {draft.name: draft.recipe} if draft.recipe else {}
            if recipes:
                _write_recipe(out, recipes, staging)
            staging.rename(out / ARRIVING)
        finally:
            _finish(out)
    return tasks


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    """Wait for any other import into the stream, and tidy up after one that was killed."""
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / _LOCK):
            _finish(out)
            yield
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            if is_new and {path.name for path in out.iterdir()} <= {_LOCK}:
                (out / _LOCK).unlink(missing_ok=True)
                out.rmdir()


def _finish(out: Path) -> None:
    """Move in what was committed, and remove what was not."""
    for stale in out.glob(f"{_STAGING}*"):
        shutil.rmtree(stale)
    arriving = out / ARRIVING
    if not arriving.is_dir():
        return
    for new in sorted(path for path in arriving.iterdir() if not path.name.startswith(".")):
        place = out / new.name
        if new.is_dir() and place.exists():
            _check_replaceable(place, overwrite=True)
            _carry_over(place, new)
            place.rename(arriving / f".{new.name}")
        new.replace(place)
    with suppress(OSError):  # the tasks are in place, so the import has not failed
        sync_folder(out)
    shutil.rmtree(arriving.rename(out / _STAGING))


def _check_replaceable(folder: Path, overwrite: bool) -> None:
    if os.path.lexists(folder) and (folder.is_symlink() or not (folder / MARK).is_file()):
        raise InputError(f"{folder}: exists and was not made by an import; choose another --out")
    if folder.exists() and not overwrite:
        raise InputError(
            f"{folder}: already imported. To add or correct rows of a learned task, use "
            "`mscgl update RUN FILE`; to replace the task by a full export, add --overwrite"
        )


def _check_features(folder: Path, draft: Draft) -> None:
    """The rows of a .npy file that the user added go by position."""
    added = [path for path in folder.glob("*.[nN][pP][yY]") if not (draft.features and path.name == FEATURES)]
    if added and _column(folder, "id") != draft.nodes["id"].tolist():
        raise InputError(
            f"{added[0]}: has a row for each old node, and the new nodes differ; move it away first"
        )


def _column(folder: Path, name: str) -> list[str]:
    """Of a task that is about to be replaced, which need not be readable."""
    try:
        nodes = read_table(folder / "nodes.csv", ["id"], ["label", "tags", "number"])
    except InputError:
        return []
    nodes = nodes.rename(columns={"tags": "label", "number": "label"})
    return nodes[name].tolist() if name in nodes and nodes.columns.is_unique else []


def _carry_over(old: Path, new: Path) -> None:
    """Give the new folder whatever the user added to the old one."""
    for path in sorted(old.rglob("*")):
        inner = path.relative_to(old)
        if WRITTEN.fullmatch(inner.as_posix()) or os.path.lexists(new / inner):
            continue
        if path.is_symlink():
            (new / inner).symlink_to(path.readlink())
        elif path.is_dir():
            (new / inner).mkdir()
        else:
            link_or_copy(path, new / inner)


def _write_recipe(out: Path, new: dict[str, Recipe], staging: Path) -> None:
    """Tasks that relied on the stream's recipe.json get their own before it changes."""
    earlier = folder_recipes(out)
    for name, recipe in earlier.items():
        if not (out / name / MARK).stat().st_size:
            with replacing(out / name / MARK) as mark:
                mark.write_bytes(recipe.as_json())
    latest = list(new.values())[-1]
    alike = [name for name, recipe in (earlier | new).items() if recipe.reading == latest.reading]
    with replacing(staging / FILE_NAME) as temporary:
        temporary.write_bytes(latest.changed(task_values=(), tasks=sorted(alike)).as_json())
