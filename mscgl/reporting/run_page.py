"""What the report of a run folder shows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from mscgl.reporting.charts import Chart, Series
from mscgl.reporting.classes import Breakdown
from mscgl.runs.results import Ledger, Results, labels_note
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.trainers.metrics import Measurement
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import Manifest, TaskRecord

_PRECISIONS = (90, 95, 99)
_MOST_COLUMNS = 20
"""Tasks in the table of accuracy after each task, which grows as their square."""


def read(folder: Path) -> dict[str, Any] | None:
    """The values for `run.html`, or None if the folder has no stored task."""
    store = ParameterStore(folder / "store")
    if not (manifest := store.manifest()).generation:
        return None
    ledger, journal = Ledger(folder), Journal(folder)
    results = ledger.results(manifest)
    tasks: list[dict[str, Any]] = [
        {
            "card": record.card,
            "measured": measured,
            "tfidf": tfidf if rows == "test" else None,
            "sampled": rows != "test",
            "stale": ledger.is_stale(manifest, record),
        }
        | (_tested(record.card, measured) if measured else {"tested": 0})
        | _updates(record.card)
        | _networks(record, manifest, journal)
        for record, measured, tfidf, rows in zip(
            manifest.tasks, results.measurements, results.tfidf_accuracy, results.measured_on, strict=True
        )
    ]
    rivalled = [task for task in tasks if task["measured"] and task["tfidf"] is not None]
    return {
        "results": results,
        "manifest": manifest,
        "tasks": tasks,
        "labels": labels_note([record.card for record in manifest.tasks]),
        "growth": _growth(results),
        "most_columns": _MOST_COLUMNS,
        "tfidf": fmean(task["tfidf"] for task in rivalled) if rivalled else None,
        "rivalled": len(rivalled),
    }


def _growth(results: Results) -> Chart:
    sizes: list[tuple[str, Iterable[int], int]] = [
        ("if no task shared a network", accumulate(results.dense_parameters), 7),
        ("the networks alone", results.network_parameters, 1),
        ("the store", results.stored_parameters, 0),
    ]
    series = [Series(label, list(enumerate(values, 1)), colour, "both") for label, values, colour in sizes]
    return Chart.of(
        "tasks learned", "parameters", series if any(results.network_parameters) else series[-1:], True
    )


def _tested(card: TaskCard, measured: Measurement) -> dict[str, Any]:
    trained = Counter[str]()
    for name, rows in zip(card.output_names, card.sizes, strict=False):
        trained[name] += rows
    names = [name if name in card.classes else card.renamed.get(name, name) for name in measured.classes]
    curve = Series("", [(share, precision) for _, share, precision in measured.coverage], 0)
    return {
        "tested": measured.rows,
        "breakdown": Breakdown.of(names, measured.confusions, trained, measured.accepted),
        "coverage": Chart.of("rows accepted, the most confident first, %", "precision, %", [curve]),
        "reach": {
            wanted: max((share for share, precision in curve.points if precision >= wanted), default=0)
            for wanted in _PRECISIONS
            if curve.points
        },
    }


def _updates(card: TaskCard) -> dict[str, Any]:
    fair = {at: one for at, one in enumerate(card.intakes, 1) if one.sample and one.judged}
    judged, right = (
        list(accumulate(getattr(one, name) for one in fair.values())) for name in ("judged", "right")
    )
    each = [(at, 100 * one.right / one.judged) for at, one in fair.items()]
    running = [(at, 100 * hits / rows) for at, hits, rows in zip(fair, right, judged, strict=True)]
    series = [Series("each update", each, 7, "dots"), Series("all so far", running, 0)]
    return {
        "updates": Chart.of("update", "right before taking them in, %", series),
        "judged": judged[-1] if judged else 0,
        "running": running[-1][1] if running else None,
    }


def _networks(record: TaskRecord, manifest: Manifest, journal: Journal) -> dict[str, Any]:
    card, numbers = record.card, {name: number for number, name in enumerate(manifest.names, 1)}
    trials = journal.trials(SearchId(task=card.name, fingerprint=card.search, generation=record.generation))

    def origins(*blocks: str) -> list[tuple[str, int | None, int]]:
        """The tasks that trained these cells' rows, each with its number and how many."""
        rows = Counter[str]()
        for step in (step for block in blocks for step in manifest.lineage(block)):
            rows[manifest.blocks[step].task] += manifest.blocks[step].rows
        return [(task, numbers.get(task), some) for task, some in rows.items()]

    networks: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for name, member in record.members.items():
        for block in member.blocks:
            cell = manifest.blocks[block]
            networks[name][cell.key.modality].append((cell.choice, origins(block)))
    return {
        "networks": networks,
        "origins": origins(*record.blocks),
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
