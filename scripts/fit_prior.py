"""Write the controller's starting weights, from the tables of `benchmarks/trial_tables.py`.

    python scripts/fit_prior.py runs/tables

A trial's score is its rank on its graph, by its own loss and by the blend's with it, squared, and less a
little for its time. A ridge regression shares that out among its tokens, each by itself and times each of
the statistics.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata

from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import centred_logits, tempered_loss
from mscgl.search.nas import prior
from mscgl.trainers.stacking.selection import Selection

PENALTIES = (5, *[250] * len(prior.CONDITIONS))
TIME_COST = 0.05
"""Of a doubling, in ranks from 0 to 1."""
LONG_WEIGHT = 2
"""Of a trial of the second round, which is more like a search's."""
SHARPNESS = 60
"""Logits for each unit of rank."""


@dataclass(frozen=True)
class Table:
    """One graph's trials."""

    points: list[dict[str, Any]]
    seconds: list[float]
    statistics: dict[str, float]
    choices: dict[str, list[Any]]
    selection: Selection
    logits: np.ndarray
    """[trials, rows, classes], calibrated."""

    @classmethod
    def read(cls, path: Path) -> "Table":
        with np.load(path) as arrays:
            selection = Selection(
                Labelled(np.arange(len(arrays["labels"])), arrays["labels"]), arrays["others"]
            )
            logits = [selection.temperature(one) * one for one in centred_logits(arrays["logits"])]
            return cls(**json.loads(arrays["notes"].item()), selection=selection, logits=np.array(logits))

    def scores(self) -> np.ndarray:
        losses = [
            (tempered_loss(one, self.selection.rows.labels), self.selection.loss(one)) for one in self.logits
        ]
        scores = (1 - rankdata(losses, axis=0).mean(axis=1) / len(losses)) ** 2 - TIME_COST * np.log2(
            self.seconds
        )
        return scores - scores.mean()

    def tokens(self, point: dict[str, Any]) -> list[tuple[str, str]]:
        """Those that were a choice."""
        names = [name for name in point if len(self.choices.get(name, ())) > 1]
        return [(name.rpartition(".")[2], json.dumps(point[name])) for name in names]


def fitted(tables: Sequence[Table]) -> list[list[Any]]:
    """As `prior.shipped` gives them."""
    tokens = sorted({token for table in tables for point in table.points for token in table.tokens(point)})
    parts, targets = [], []
    for table in tables:
        counts = np.array([[table.tokens(point).count(token) for token in tokens] for point in table.points])
        kept = np.array([point["width"] is not None for point in table.points])  # others have no residuals
        weight, scores = (
            (LONG_WEIGHT if len(table.choices["residual"]) == 1 else 1) ** 0.5,
            table.scores()[kept],
        )
        parts.append(
            weight * np.kron(counts[kept] - counts[kept].mean(axis=0), prior.conditions(table.statistics))
        )
        targets.append(weight * (scores - scores.mean()))
    x, y = np.vstack(parts), np.concatenate(targets)
    weights = np.linalg.solve(x.T @ x + np.diag(np.tile(PENALTIES, len(tokens))), x.T @ y)
    rows = (SHARPNESS * weights).reshape(len(tokens), -1).round(2).tolist()
    return [[name, json.loads(value), row] for (name, value), row in zip(tokens, rows, strict=True)]


if __name__ == "__main__":
    lines = map(json.dumps, fitted([Table.read(path) for path in sorted(Path(sys.argv[1]).glob("*.npz"))]))
    Path(prior.__file__).with_name(prior.FILE).write_text("[\n" + ",\n".join(lines) + "\n]\n")
