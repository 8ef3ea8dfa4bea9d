"""Encoded features on disk, by encoder and content."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mscgl.base.errors import MscglError
from mscgl.base.files import KEY_BYTES, content_key, replacing
from mscgl.graphs.task import Source

FORMAT = 1
"""Raise it when the features of an item change, as with another pooling or resizing."""


class FeatureCache:
    """A folder of immutable shards, each with the content keys and features of one batch.

    A shard appears by a rename, so several processes may share the folder, and any shard may be deleted.
    """

    def __init__(self, root: Path, kind: str, source: Source) -> None:
        version = content_key(f"{FORMAT} {source.revision} {source.max_tokens}".encode()).hex()
        self.folder = root / "features" / f"{kind}-{version}"

    def add(self, keys: Sequence[bytes], features: np.ndarray) -> None:
        joined = b"".join(keys)
        try:
            with replacing(self.folder / f"{content_key(joined).hex()}.npz") as temporary:
                np.savez(temporary, keys=np.frombuffer(joined, np.uint8), features=features)
        except OSError as error:
            raise MscglError(
                f"{self.folder}: cannot write to the feature cache: {error.strerror}; "
                "choose another folder with MSCGL_CACHE"
            ) from None

    def find(self, wanted: set[bytes]) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Keys and their features, a shard at a time. Each key that is found leaves `wanted`."""
        for path in sorted(self.folder.glob("[!.]*.npz")):
            if not wanted:
                return
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file) as shard:
                    keys = shard["keys"].view(f"V{KEY_BYTES}").tolist()
                    hits = [at for at, key in enumerate(keys) if key in wanted]
                    if not hits:
                        continue
                    features = shard["features"][hits]
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                continue  # damaged, as the zip's checksum shows: its items are encoded again
            found = [keys[at] for at in hits]
            wanted.difference_update(found)
            yield found, features
