"""What a run leaves in its folder, beside the settings."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.errors import InputError
from mscgl.graphs.collections.collection import HEADS, UNLABELLED, Collection
from mscgl.graphs.data.targets import Numbers
from mscgl.runs.events import EventFile
from mscgl.trainers.metrics import confusion
from mscgl.trainers.multitask.loop import Epoch

MODEL_FILE = "model.safetensors"
RESULTS_FILE = "results.json"
STUDIES_FOLDER = "studies"


def read_record(path: Path) -> dict[str, Any]:
    """A JSON file that an earlier run wrote. Empty if there is none."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}); delete it to have it made again") from None


def measure(test: Collection, predictions: Mapping[str, np.ndarray], classes: Mapping[str, int]) -> dict:
    """Each head's accuracy in percent, and its counts by true class (rows) and predicted class (columns).

    A number has R² as its accuracy, and other `figures`.
    """
    measured: dict[str, Any] = {f"{head}_accuracy": None for head in HEADS} | {"confusion": {}}
    for head, predicted in predictions.items():
        labelled = test.labels(head) != UNLABELLED
        if head in test.numbers:
            said = dict(zip(("prediction", "low", "high"), predicted[labelled].T, strict=True))
            true = list(map(repr, test.numbers[head][labelled].tolist()))
            measured[f"{head}_figures"] = figures = Numbers(()).figures(said, true) if true else {}
            measured[f"{head}_accuracy"] = figures.get(Numbers.metric)
            continue
        counts = confusion(test.labels(head)[labelled], predicted[labelled], classes[head])
        measured["confusion"][head] = counts.tolist()
        if labelled.any():
            measured[f"{head}_accuracy"] = float(100 * counts.trace() / counts.sum())
    return measured


class Board:
    """TensorBoard events for one model: a run for each member, and tags such as `loss/node`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: EventFile | None = None

    def add(self, epochs: Sequence[Epoch]) -> None:
        for epoch in epochs:
            if epoch["epoch"] == 1 or self._file is None:
                run = self._folder / f"member-{epoch['member']}"
                shutil.rmtree(run, ignore_errors=True)  # the events of an attempt that was cut short
                self._file = EventFile(run)
            named = ((name.partition("_"), value) for name, value in epoch.items())
            tags = {f"{quantity}/{head}": value for (head, _, quantity), value in named if head in HEADS}
            self._file.add(tags, int(epoch["epoch"]))
