"""The record of trials. A search that was cut off goes on from it."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Literal

import safetensors.numpy
from pydantic import ValidationError

from mscgl.base.errors import InputError, MscglError
from mscgl.base.files import write_atomically
from mscgl.base.settings import Settings
from mscgl.models.architecture import Architecture
from mscgl.trainers.checks import Check
from mscgl.trainers.store.weights import Arrays

Status = Literal["finished", "stopped", "diverged", "out of memory", "crashed"]


class SearchId(Settings):
    """A search is of one version of a task, on one state of the store."""

    task: str
    fingerprint: str
    generation: int
    """The store's generation that its commit makes."""


class TrialRecord(Settings):
    """A trial that has ended."""

    search: SearchId
    number: int
    architecture: Architecture
    status: Status
    cause: str | None = None
    curve: tuple[Check, ...] = ()
    standings: tuple[float, ...] = ()
    """Its best merit so far at each rung that it reached, and at the end if it finished."""
    accuracy: float | None = None
    """On validation nodes, at its best epoch."""
    seconds: float = 0.0
    """Spent training, on the worker."""
    host: str | None = None
    """The machine that it ran on."""

    @property
    def scored(self) -> bool:
        return self.status in ("finished", "stopped")


class Journal:
    """`trials.jsonl`, with a line for each trial, and the searcher's state after the latest tasks."""

    def __init__(self, folder: Path) -> None:
        self._path, self._states = folder / "trials.jsonl", folder / "controller"
        self._records: dict[SearchId, list[TrialRecord]] = defaultdict(list)
        content = self._path.read_bytes() if self._path.exists() else b""
        self._length = content.rfind(b"\n") + 1  # what follows is a line that a crash cut short
        for row, line in enumerate(content[: self._length].splitlines(), start=1):
            try:
                record = TrialRecord.model_validate_json(line)
            except ValidationError:
                raise InputError(f"{self._path}, line {row}: damaged. Delete the line to go on.") from None
            self._records[record.search].append(record)

    @property
    def has_scores(self) -> bool:
        """Whether any training would be lost by starting afresh."""
        return any(record.scored for records in self._records.values() for record in records)

    def trials(self, search: SearchId) -> list[TrialRecord]:
        """In the order that they ended. A trial that was run again counts once, as its latest."""
        latest: dict[int, TrialRecord] = {}
        for record in self._records.get(search, []):
            latest.pop(record.number, None)
            latest[record.number] = record
        return list(latest.values())

    def add(self, record: TrialRecord) -> None:
        """Append a trial, durably."""
        line = record.model_dump_json().encode() + b"\n"
        try:
            with self._path.open("ab") as file:
                file.truncate(self._length)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise MscglError(f"cannot write {self._path}: {error.strerror}") from None
        self._length += len(line)
        self._records[record.search].append(record)

    def keep_state(self, generation: int, state: Arrays) -> None:
        """Save the searcher just before that commit. The state before it stays, in case the commit fails."""
        write_atomically(self._states / f"{generation}.safetensors", safetensors.numpy.save(state))
        for old in self._saved(before=generation)[:-1]:
            old.unlink()

    def state(self, generation: int) -> Arrays | None:
        """The searcher as the search for that commit starts."""
        saved = self._saved(before=generation)
        try:
            return safetensors.numpy.load_file(saved[-1]) if saved else None
        except safetensors.SafetensorError:
            raise InputError(f"{saved[-1]} is damaged. Delete it to go on with a new controller.") from None

    def _saved(self, before: int) -> list[Path]:
        paths = sorted(self._states.glob("[0-9]*.safetensors"), key=lambda path: int(path.stem))
        return [path for path in paths if int(path.stem) < before]
