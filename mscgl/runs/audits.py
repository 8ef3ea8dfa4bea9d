"""Rows that `predict --audit` drew at random. When they come back labelled, they are a fair sample.

A draw takes a share of all the rows. Those that would have been accepted are held back for a person, who
gets the others anyway. The run keeps their salted hashes, since a file that comes back cannot say which of
its labels anybody looked at.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.hashing import mixed
from mscgl.trainers.store.rows import Rows

FOLDER = "audits"
_KEPT_DRAWS = 100
_MOST = 0.7
"""Of a draw's rows, the share that must come back for it to stand for them all."""


def tickets(rows: Rows) -> np.ndarray:
    """[rows] uint64: what a row is known by, its id or else its content."""
    return np.where(rows.ids != 0, rows.ids, rows.content(rows.modalities))


def draw(run: Path, rows: np.ndarray, accepted: np.ndarray, share: float) -> np.ndarray:
    """[rows] bool: of those `tickets`, the accepted ones to hold back."""
    drawn = mixed(rows) / 2.0**64 < share
    if (held := drawn & accepted).any():
        content = safetensors.numpy.save(
            {"held": np.unique(rows[held]), "others": np.unique(rows[drawn & ~held])}
        )
        try:
            (run / FOLDER).mkdir(exist_ok=True)
            write_atomically(run / FOLDER / f"{time.time_ns()}.safetensors", content)
        except OSError as error:
            raise InputError(f"--audit notes its draw in {run}, and cannot: {error.strerror}") from None
        for path in _draws(run)[:-_KEPT_DRAWS]:
            path.unlink(missing_ok=True)
    return held


@dataclass(frozen=True)
class Returned:
    """The tickets of drawn rows that are in one input."""

    tickets: np.ndarray
    whole: bool
    """Whether the rows that were not accepted came back as the others did."""
    complete: bool
    """Whether most of the held rows did. If not, they may be just the mistakes."""

    @classmethod
    def among(cls, run: Path, given: np.ndarray) -> "Returned":
        found, whole, complete = [given[:0]], True, True
        for path in _draws(run):
            arrays = safetensors.numpy.load_file(path)
            held, others = (np.isin(arrays[name], given) for name in ("held", "others"))
            if held.any():
                even = others.sum() >= _MOST * held.mean() * len(others)
                found += [arrays["held"][held], arrays["others"][others & even]]
                whole, complete = whole and bool(even), complete and bool(held.mean() >= _MOST)
        return cls(np.concatenate(found), whole, complete)


def erase(run: Path) -> None:
    for path in _draws(run):
        path.unlink()


def _draws(run: Path) -> list[Path]:
    return sorted((run / FOLDER).glob("[0-9]*.safetensors"))
