"""What the report of `compare` shows."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mscgl.reporting.charts import Axis, Chart, Series
from mscgl.runs.comparison import HEADER, Comparison, Spread


def read(folder: Path) -> dict[str, Any] | None:
    """The values for `comparison.html`, or None if the folder has no comparison."""
    try:
        comparison = Comparison.model_validate_json((folder / "results.json").read_bytes())
    except (OSError, ValidationError):
        return None
    spreads = {name: summary.ap for name, summary in comparison.methods.items() if summary.ap}
    ends = [one.mean + side * (one.std or 0) for one in spreads.values() for side in (-1, 1)]
    first_task = []
    for colour, (name, summary) in enumerate(comparison.methods.items()):
        after = [
            Spread.of(run.accuracy[row][0] for run in summary.runs) for row in range(len(comparison.tasks))
        ]
        points = [(row, spread.mean) for row, spread in enumerate(after, 1) if spread]
        first_task.append(Series(name, points, colour, "both"))
    return {
        "comparison": comparison,
        "header": HEADER,
        "spreads": spreads,
        "axis": Axis.covering("AP, %", ends),
        "first_task": Chart.of("tasks learned", "test accuracy on the first task, %", first_task),
    }
