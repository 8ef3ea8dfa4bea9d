"""TensorBoard's event files, written at once. SummaryWriter's thread meets a full disk with a traceback."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from mscgl.base.errors import MscglError
from mscgl.search.trial import Trial


class EventFile:
    """A new file in a TensorBoard run's folder. TensorBoard follows only the newest file there."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._append([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def add(self, values: Mapping[str, float | str | None], step: int = 0) -> None:
        """Scalars and texts by tag. None is left out."""
        summaries = [
            summary.text(tag, value) if isinstance(value, str) else summary.scalar(tag, value)
            for tag, value in values.items()
            if value is not None
        ]
        self._append([Event(wall_time=time.time(), step=step, summary=each) for each in summaries])

    def add_trial(self, trial: Trial, context: Mapping[str, str], scores: Mapping[str, float | None]) -> None:
        """A row of the HParams table. TensorBoard finds the columns itself, as they differ by study."""
        leading = {**context, "origin": trial.origin, "status": trial.status}
        values: dict[str, object] = {key.title(): value for key, value in leading.items()}  # sorted first
        for key, value in trial.point.items():
            values["cell " * key[0].isdigit() + key] = value if type(value) in (int, float) else str(value)
        _, *session = summary.hparams(values, {})
        self._append([Event(wall_time=time.time(), summary=each) for each in session])
        self.add({f"result/{name}": value for name, value in {**scores, "seconds": trial.seconds}.items()})

    def _append(self, events: list[Event]) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise MscglError(f"cannot write {self._path}: {error.strerror}") from None


def log_trial(folder: Path, trial: Trial, context: Mapping[str, str]) -> None:
    """A trial of a study of settings."""
    scores = {name: value for name, value in trial.details.items() if isinstance(value, int | float)}
    scores["score"] = trial.standings[-1] if trial.scored else math.nan
    EventFile(folder / f"trial {trial.number:03}").add_trial(trial, context, scores)
