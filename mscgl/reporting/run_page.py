"""What the report of a run folder shows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from mscgl.graphs.values.times import shown_time
from mscgl.reporting.charts import Chart, Series
from mscgl.reporting.classes import Breakdown
from mscgl.runs.inheriting import inheritance_notes
from mscgl.runs.results import Ledger, Results, labels_note
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.trainers.metrics import Measurement
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import BlockRecord, Manifest, TaskRecord
from mscgl.trainers.store.networks import EnsembleSpec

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
    if not measured.confusions:
        return {"tested": measured.rows, "periods": [], "reach": {}}
    trained = Counter[str]()
    for name, rows in zip(card.output_names, card.sizes, strict=False):
        trained[name] += rows
    names = [name if name in card.classes else card.renamed.get(name, name) for name in measured.classes]
    curve = Series("", [(share, precision) for _, share, precision in measured.coverage], 0)
    return {
        "tested": measured.rows,
        "breakdown": Breakdown.of(names, measured.confusions, trained, measured.accepted),
        "coverage": Chart.of("rows accepted, the most confident first, %", "precision, %", [curve]),
        "periods": [(shown_time(start), *rest) for start, *rest in measured.over_time],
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
        """The tasks that trained these blocks, each with its number and how many numbers."""
        sizes = Counter[str]()
        for step in dict.fromkeys(step for block in blocks for step in manifest.lineage(block)):
            sizes[manifest.blocks[step].task] += manifest.blocks[step].file.numbers
        return [(task, numbers.get(task), some) for task, some in sizes.items()]

    networks, stems = list[dict[str, Any]](), dict[str, BlockRecord]()
    for member in (one for one in record.members.values() if one.blocks):
        spec = EnsembleSpec.model_validate(member.spec)
        stems |= {
            name: manifest.blocks[block]
            for name, block in zip(spec.stems[::-1], member.blocks[::-1], strict=False)
        }
        for network, blocks in zip(spec.networks, spec.cells(member.blocks), strict=True):
            chains = defaultdict(list)
            for block in blocks:
                chains[manifest.blocks[block].key.modality].append(
                    (manifest.blocks[block].choice, origins(block))
                )
            origin = next((trial.origin for trial in trials if trial.number == network.trial), None)
            share = 100 * network.share / sum(one.share for one in spec.networks)
            networks.append({"record": network, "origin": origin, "share": share, "chains": chains})
    return {
        "networks": networks,
        "stems": stems,
        "origins": origins(*record.blocks),
        "inheritance": inheritance_notes(manifest, record),
        "search": _search(trials, {one["record"].trial for one in networks}),
        "proposers": Counter(trial.origin for trial in trials if trial.origin),
        "failed": sum(not trial.scored for trial in trials),
    }


def _search(trials: list[TrialRecord], chosen: Collection[int]) -> Chart:
    kinds: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    best: list[tuple[float, float]] = []
    for trial, seconds in zip(trials, accumulate(trial.seconds for trial in trials), strict=True):
        if trial.accuracy is not None:
            ended = ("stopped early", 7) if trial.status == "stopped" else ("trained to the end", 0)
            kinds[("in the ensemble", 2) if trial.number in chosen else ended].append(
                (seconds, trial.accuracy)
            )
            best.append((seconds, max([trial.accuracy, *(accuracy for _, accuracy in best[-1:])])))
    series = [Series(label, points, colour, "dots") for (label, colour), points in sorted(kinds.items())]
    return Chart.of("workers' seconds", "validation accuracy, %", [Series("best so far", best, 1), *series])
