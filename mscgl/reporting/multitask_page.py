"""What the report of `multitask cv` or `fit` shows."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from mscgl.base.errors import InputError
from mscgl.reporting.charts import Chart, Series
from mscgl.reporting.classes import Breakdown
from mscgl.runs.comparison import Spread, shown

_CURVES = {
    "loss": "training loss",
    "val_accuracy": "validation accuracy, %",
    "weight": "loss weight",
    "gradient_norm": "gradient norm",
}
_MOST_POINTS = 200


def read(folder: Path) -> dict[str, Any] | None:
    """The values for `multitask.html`, or None if the folder has no such results."""
    try:
        results = json.loads((folder / "results.json").read_bytes())
        folds = [json.loads(path.read_bytes()) for path in sorted(folder.glob("folds/*.json"))]
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise InputError(f"{folder}: its results are damaged: {error}") from None
    if "classes" not in results:
        return None
    heads = list(results["classes"])
    return {
        "folds": folds,
        "heads": [
            {
                "name": head,
                "accuracy": shown(Spread.of(fold[f"{head}_accuracy"] for fold in folds)),
                "breakdown": _breakdown(results["classes"][head], [one["confusion"][head] for one in folds])
                if head in folds[0]["confusion"]
                else None,
                "figures": {
                    name: fmean(one[f"{head}_figures"][name] for one in folds if one[f"{head}_figures"])
                    for name in folds[0].get(f"{head}_figures", ())
                },
            }
            for head in heads
            if folds
        ],
        "charts": [chart for key in _CURVES if (chart := _curves(key, heads, folds or [results])).series],
    }


def _breakdown(classes: list[str], confusions: list[list[list[int]]]) -> Breakdown:
    counts = np.sum(confusions, axis=0)
    return Breakdown.of(classes, [(true, said, counts[true, said]) for true, said in np.argwhere(counts)])


def _curves(key: str, heads: list[str], models: list[dict[str, Any]]) -> Chart:
    """A line for each head of each model's first member."""
    series = []
    for model in models:
        epochs = [epoch for epoch in model["curves"] if epoch["member"] == model["curves"][0]["member"]]
        for colour, head in enumerate(heads):
            points = [
                (epoch["epoch"], epoch[f"{head}_{key}"]) for epoch in epochs if f"{head}_{key}" in epoch
            ]
            series.append(Series(f"{head}s", points[:: 1 + len(points) // _MOST_POINTS], colour))
    return Chart.of("epoch", _CURVES[key], series)
