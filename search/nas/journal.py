"""The record of trials. A search that was cut off goes on from it."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from mscgl.base.errors import InputError, MscglError
from mscgl.base.files import content_key, write_atomically
from mscgl.base.settings import Settings
from mscgl.models.gnn.architecture import Architecture
from mscgl.search.nas.outcome import Outcome
from mscgl.search.trial import Trial
from mscgl.trainers.gnn.judging import Check


class SearchId(Settings):
    """A search is of one version of a task, on one state of the store."""

    task: str
    fingerprint: str
    generation: int
    """The store's generation that its commit makes."""


class TrialRecord(Trial):
    """An architecture's trial."""

    search: SearchId
    architecture: Architecture
    curve: tuple[Check, ...] = ()
    accuracy: float | None = None
    """The network's own, on validation nodes, at its best epoch."""
    statistics: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Of its task."""

    @property
    def gain(self) -> float:
        """The most that it added to the other members."""
        return max(check.gain for check in self.curve) if self.scored and self.curve else 0.0


class Journal:
    """`trials.jsonl`, with a line for each trial. Until a task is stored, `trials/` has their weights."""

    def __init__(self, folder: Path) -> None:
        self._path, self._outcomes = folder / "trials.jsonl", folder / "trials"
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

    def before(self, search: SearchId, most: int) -> list[list[TrialRecord]]:
        """The trials of the latest searches that came before that one."""
        earlier = [other for other in self._records if other.generation < search.generation]
        return [self.trials(other) for other in earlier[-most:]]

    def keep(self, search: SearchId, number: int, outcome: Outcome) -> None:
        self._outcomes.mkdir(exist_ok=True)
        arrays = {name: np.asarray(array, order="C") for name, array in outcome.arrays().items()}
        write_atomically(self._file(search, number), safetensors.numpy.save(arrays))

    def kept(self, search: SearchId, number: int) -> Outcome | None:
        """None if its file is gone or damaged, which only takes that trial out of the choice."""
        try:
            return Outcome.of(safetensors.numpy.load(self._file(search, number).read_bytes()))
        except (OSError, SafetensorError):
            return None

    def release(self) -> None:
        """Once a task is stored, no search that came before can go on."""
        shutil.rmtree(self._outcomes, ignore_errors=True)

    def _file(self, search: SearchId, number: int) -> Path:
        return (
            self._outcomes
            / f"{content_key(search.model_dump_json().encode()).hex()[:16]}.{number}.safetensors"
        )

    def add(self, record: TrialRecord) -> None:
        """Append a trial, durably."""
        line = record.model_dump_json(exclude={"point", "details"}).encode() + b"\n"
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
