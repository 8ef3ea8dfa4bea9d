"""What the report of a run folder shows."""

from itertools import accumulate
from pathlib import Path
from typing import Any

from mscgl.reporting.charts import Chart, Confusion, Series
from mscgl.runs.results import Ledger
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.trainers.metrics import Measurement
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Manifest, TaskRecord


def read(folder: Path) -> dict[str, Any] | None:
    """The values for `run.html`, or None if the folder has no stored task."""
    store = ParameterStore(folder / "store")
    if not (manifest := store.manifest()).generation:
        return None
    results, journal = Ledger(folder).results(manifest), Journal(folder)
    sizes = [
        Series("the store", list(enumerate(results.stored_parameters, 1)), 0, "both"),
        Series(
            "a dense model for each task", list(enumerate(accumulate(results.dense_parameters), 1)), 7, "both"
        ),
    ]
    return {
        "results": results,
        "stored": manifest.stored_parameters,
        "growth": Chart.of("tasks learned", "parameters", sizes, from_zero=True),
        "tasks": [
            _task(record, measured, manifest, journal)
            for record, measured in zip(manifest.tasks, results.measurements, strict=True)
        ],
    }


def _task(
    record: TaskRecord,
    measured: Measurement | None,
    manifest: Manifest,
    journal: Journal,
) -> dict[str, Any]:
    card = record.card
    trials = journal.trials(SearchId(task=card.name, fingerprint=card.search, generation=record.generation))
    numbers = {name: number for number, name in enumerate(manifest.names, 1)}
    cells: dict[str, list[dict[str, Any]]] = {modality: [] for modality in card.inputs}
    for name in record.blocks:
        modality, choice = manifest.blocks[name].key.modality, manifest.blocks[name].choice
        blocks = [manifest.blocks[step] for step in manifest.lineage(name)]
        parts = [
            {"task": block.task, "number": numbers.get(block.task), "rows": block.rows} for block in blocks
        ]
        cells.setdefault(modality, []).append({"choice": choice, "parts": parts})
    return {
        "card": card,
        "measured": measured,
        "confusion": measured and measured.confusion and Confusion.of(measured.classes, measured.confusion),
        "cells": cells,
        "search": _search(trials),
        "failed": sum(not trial.scored for trial in trials),
    }


def _search(trials: list[TrialRecord]) -> Chart:
    scored = [
        (place, trial.accuracy, trial.status)
        for place, trial in enumerate(trials, 1)
        if trial.accuracy is not None
    ]
    best = accumulate(
        ((place, accuracy) for place, accuracy, _ in scored), lambda was, now: (now[0], max(was[1], now[1]))
    )
    series = [
        Series(
            label,
            [(place, accuracy) for place, accuracy, status in scored if status == wanted],
            colour,
            "dots",
        )
        for label, wanted, colour in (("stopped early", "stopped", 7), ("trained to the end", "finished", 0))
    ]
    return Chart.of("trial", "validation accuracy, %", [Series("best so far", list(best), 1), *series])
