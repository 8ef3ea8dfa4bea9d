"""An output folder that one command writes at a time, and that resumes only under the same settings."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import yaml

from mscgl.base.configuration import differences, flatten, read_yaml
from mscgl.base.errors import InputError
from mscgl.base.files import refuse_uri, write_atomically
from mscgl.runs.remote import LOCK_FILE, pull, push
from mscgl.trainers.store import ParameterStore

CONFIG_FILE = "config.yaml"
_RUNS_OWN = (
    CONFIG_FILE,
    LOCK_FILE,
    "store",
    "trials",
    "audits",
    "tensorboard",
    "trials.jsonl",
    "measurements.json",
    "results.json",
    "report.html",
)


def open_store(folder: Path) -> ParameterStore:
    """The store of a run folder that exists."""
    refuse_uri(folder)
    if not ((folder / "store").is_dir() or (folder / CONFIG_FILE).is_file()):
        raise InputError(f"{folder} is not a run folder: `mscgl learn STREAM --out RUN` makes one")
    return ParameterStore(folder / "store")


def protect(outputs: Iterable[str | Path | None], run: Path, inputs: Iterable[object]) -> None:
    """Output must not replace an input, another output, or a run's or a task's file, or pass for one."""
    taken = [Path(one).expanduser().resolve() for one in inputs if isinstance(one, str | Path)]
    for output in filter(None, outputs):
        refuse_uri(output)
        path = Path(output).expanduser().resolve()
        runs = [
            parent
            for parent in path.parents
            if parent == run.resolve() or (parent / "store/manifest.json").is_file()
        ]
        stem, name = path.name.lower().partition(".")[0], path.name.lower()
        in_task = any(path.parent.glob("[Nn][Oo][Dd][Ee][Ss].*"))
        if any(path.relative_to(parent).parts[0].lower() in _RUNS_OWN for parent in runs):
            raise InputError(f"cannot write to {path}: that belongs to the run; choose another name")
        if (
            path in taken
            or (path.exists() and not path.is_file())
            or (in_task and (stem in ("nodes", "edges", "outside", "interactions") or name.endswith(".npy")))
        ):
            raise InputError(
                f"cannot write to {path}: it is an input, a folder or a device, "
                "or would be read as part of a task"
            )
        taken.append(path)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it. The system frees the lock when the process ends, however it ends."""
    refuse_uri(folder)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another mscgl command; wait for it to end") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        pull(folder)
        yield
        push(folder)
    finally:
        lock.release()


def pin_settings(folder: Path, settings: Mapping[str, Any], free: Collection[str] = ("resources",)) -> None:
    """Record the settings in a new folder, or refuse them if they differ from those recorded."""
    if (folder / CONFIG_FILE).exists():
        require_same(folder, read_yaml(folder / CONFIG_FILE), settings, free)
    else:
        require_empty(folder)
    write_settings(folder, settings)


def require_empty(folder: Path) -> None:
    """Refuse a folder that holds other files, so that none of the user's is overwritten."""
    for entry in sorted(folder.glob("[!.]*")):
        if not entry.is_dir() or any(entry.glob("[!.]*")):
            raise InputError(f"{folder} holds other files ({entry.name}); choose an empty folder")


def require_same(
    folder: Path, recorded: Mapping[str, Any], given: Mapping[str, Any], free: Collection[str] = ()
) -> None:
    """Refuse other settings than the folder's. `free` names the keys, or groups of keys, that may change."""
    loose = tuple(f"{key}." for key in free)

    def pinned(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in flatten(values).items() if not f"{key}.".startswith(loose)}

    if changes := differences(pinned(recorded), pinned(given)):
        advice = "Give the same settings, or another --out folder."
        raise InputError("\n".join([f"{folder} was started with other settings:", *changes, advice]))


def write_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    """As a file for `--config`."""
    write_atomically(
        folder / CONFIG_FILE, yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True).encode()
    )
