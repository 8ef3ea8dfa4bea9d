"""Finding an encoder's files, on the model hub or in a folder, and naming their exact version."""

import functools
import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from mscgl.base.errors import InputError
from mscgl.graphs.data.task import Source

NORMALIZE = "normalize"
"""Among `Source.layers`, scaling to length 1. The others are the folders of dense layers."""
_WANTED = ["*.json", "*.txt", "*.model", "model*.safetensors"]
"""Configuration, vocabulary and weights. Neither code nor pickles are ever fetched."""
COPIES: dict[Source, Source] = {}
"""On a cluster's worker, the encoders that were sent to it."""


def pin(name: str, owner: str | None = None) -> Source:
    """The version of an encoder that is on this machine, fetched first if there is none.

    `owner` is the hub account that a name without one belongs to.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        return in_folder(Source(), folder)
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise InputError(f"encoder {name}: no such folder")
    name, _, revision = name.partition("@")
    name = f"{owner}/{name}" if owner and "/" not in name else name
    return Source(encoder=name, revision=_snapshot(name, revision or None).name)


def in_folder(source: Source, folder: Path) -> Source:
    """The same encoder, with its files in that folder."""
    folder = folder.resolve()
    return source.model_copy(update={"encoder": str(folder), "revision": _digest(folder, source)})


def encoder_folder(source: Source) -> Path:
    """The files of exactly this version."""
    source = COPIES.get(source, source)
    assert source.encoder is not None
    folder = Path(source.encoder)
    if not folder.is_absolute():
        for name in _layer_files(source):
            encoder_file(source, name, needed=True)
        return _snapshot(source.encoder, source.revision)
    if not folder.is_dir():
        raise InputError(f"encoder {folder}: no such folder; it is needed to encode new nodes")
    if _digest(folder, source) != source.revision:
        raise InputError(f"encoder {folder}: its files have changed since the task was learned")
    return folder


def encoder_file(source: Source, name: str, needed: bool) -> Path | None:
    """One file, or None if the encoder is known to have none of that name."""
    assert source.encoder is not None
    path: Any = Path(source.encoder, name)
    if not path.is_absolute():
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(source.encoder, name, revision=source.revision)
        path = path or _fetched(source.encoder, source.revision, name)
    if isinstance(path, str | Path) and Path(path).is_file():
        return Path(path)
    if needed:
        raise InputError(f"encoder {source.encoder}: needs {name}; pickles are not loaded")
    return None


def needed_files(folder: Path, source: Source) -> list[Path]:
    """The files that make up the encoder in that folder."""
    return sorted({path for pattern in _WANTED + _layer_files(source) for path in folder.glob(pattern)})


def _layer_files(source: Source) -> list[str]:
    dense = [layer for layer in source.layers if layer != NORMALIZE]
    return [f"{layer}/{name}" for layer in dense for name in ("config.json", "model.safetensors")]


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _fetched(encoder: str, revision: str | None, name: str) -> Path:
    """Where a file lies once fetched. Only the hub's list of files, once cached, tells of an absence."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        folder = snapshot_download(encoder, revision=revision, allow_patterns=[name])
        get_cached_repo_tree(encoder, revision=revision)  # without the hub, the above takes what is here
    except Exception as error:  # as in `_snapshot`
        cause = "no answer" if isinstance(error, CachedRepoTreeNotFoundError) else gist(error)
        raise InputError(
            f"encoder {encoder}: the model hub could not be asked for {name}: {cause}; "
            "try again, or give the encoder as a folder"
        ) from None
    return Path(folder, name)


def gist(error: Exception) -> str:
    """The first paragraph of a library's message, on one line. A sentence may run over several."""
    return " ".join(str(error).strip().partition("\n\n")[0].split())[:500] or type(error).__name__


def _snapshot(name: str, revision: str | None) -> Path:
    """The local copy if there is one, so that the network is not touched; else a download."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    fetch = functools.partial(
        snapshot_download, name, revision=revision, allow_patterns=_WANTED, ignore_patterns=["*/*"]
    )
    with suppress(OSError, ValueError):
        if _is_complete(folder := Path(fetch(local_files_only=True))):
            return folder
    try:
        folder = Path(fetch())
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"encoder {name}: not a folder, not downloaded before, and the model hub did not give it: "
            + gist(error)
        ) from None
    if not _is_complete(folder):
        raise InputError(f"encoder {name}: needs config.json and model.safetensors; pickles are not loaded")
    return folder


def _digest(folder: Path, source: Source) -> str:
    if not _is_complete(folder):
        raise InputError(f"encoder {folder}: needs config.json and model.safetensors; pickles are not loaded")
    paths = needed_files(folder, source)
    return _digest_files(tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths))


@functools.cache
def _digest_files(stamped: tuple[tuple[Path, int, int], ...]) -> str:
    """The sizes and times are only there to make the cache forget a file that has changed."""
    digest = hashlib.blake2b(digest_size=20)
    for path, _, _ in stamped:
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "blake2b").digest())
    return digest.hexdigest()
