"""How many trials each searcher needs for the same ensemble. With the same --out, it resumes.

    python benchmarks/searchers.py DATA TABLES --out runs/searchers [--seeds 3] [--graphs cora squirrel]

Each runs a real study of brief trials. The controller's starting weights are fitted to the TABLES of
`trial_tables.py` without the graph at hand. The study and the choice of its ensemble see half of the
validation rows, and the ensemble's loss is taken on the other half.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from measuring import kept
from real_graphs import NAMES
from trial_tables import CPU, prepared

sys.path.append(str(Path(__file__).parents[1] / "scripts"))

from fit_prior import Table, fitted

from mscgl.models.gnn.architecture import Architecture
from mscgl.runs.comparison import Spread, markdown_table, shown
from mscgl.search.nas.jobs import ArchitectureJob, Origin
from mscgl.search.nas.journal import Journal
from mscgl.search.nas.study import ArchitectureStudy
from mscgl.search.schedule import run_inline
from mscgl.search.trial import Report
from mscgl.trainers.stacking.selection import Selection

ROWS = {"random": "random", "tpe": "tpe", "unstarted": "controller", "controller": "controller"}
BUDGETS = (2, 4, 8, 12, 16, 24)
ENOUGH_WORKERS = 16
"""So that the effort limits each trial, and not their number."""


def gains(data: Path, name: str, method: str, trials: int, folder: Path, seed: int) -> dict[str, float]:
    """For each budget, the percentage of the other members' loss that the ensemble takes away."""
    search = prepared(data, name, "brief", folder, seed, method=method, workers=1)
    whole, logits = search.whole, dict[str, np.ndarray]()
    seen = np.random.default_rng(seed).random(len(whole.rows)) < 0.5
    choosing, judging = (Selection(whole.val.of(rows), whole.judge.others[rows]) for rows in (seen, ~seen))
    to_beat = whole.data().target.loss(choosing.others, choosing.rows.y)
    half = replace(
        whole, val=choosing.rows, judge=replace(whole.judge, others=choosing.others, to_beat=to_beat)
    )

    def work(
        architecture: Architecture, epochs: int, seconds: float, device: torch.device
    ) -> Iterator[Report]:
        origin = Origin(tuple(None for _ in architecture.slots()))
        for report in ArchitectureJob(half, architecture, origin, epochs, seconds)(device):
            if outcome := report.product:
                own = outcome.validation[seen]
                logits[str(architecture)] = choosing.temperature(own) * outcome.validation
                report = replace(report, product=replace(outcome, validation=own))
            yield report

    study = ArchitectureStudy(
        search.id,
        half,
        search.study.statistics,
        [],
        Journal(folder),
        lambda *job: partial(work, *job),
        lambda *_: None,
        required=True,
        worded=False,
        workers=ENOUGH_WORKERS,
    )
    study.budget = trials
    run_inline(study, CPU)
    if causes := [trial.cause for trial in study.ended if trial.status == "crashed"]:
        sys.exit(f"a trial on {name} crashed: {causes[0]}")
    assert len(study.ended) == trials
    alone, found = judging.loss(0 * judging.others), {}
    for budget in (one for one in BUDGETS if one <= trials):
        tried = [str(trial.architecture) for trial in study.ended[:budget]]
        stack = np.array([logits[one] for one in tried if one in logits] or [0 * whole.judge.others])
        shares = choosing.greedy(stack[:, seen], whole.settings.search.ensemble)
        found[str(budget)] = 100 * (1 - judging.loss(np.tensordot(shares, stack[:, ~seen], 1)) / alone)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--graphs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--trials", type=int, choices=BUDGETS, default=BUDGETS[-1])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    tables = {path: Table.read(path) for path in options.tables.glob("*.npz")}

    def run(row: str, name: str, seed: int) -> list[float]:
        others = [one for path, one in tables.items() if not path.name.startswith(f"{name}.")]
        weights: list[Any] = fitted(others) if row == "controller" else []
        with patch("mscgl.search.nas.prior.shipped", lambda: weights):
            measure = partial(gains, options.data, name, ROWS[row], options.trials)
            return list(kept(options.out / f"{name}-{row}-{seed}", measure, seed).values())

    lines = []
    for row in options.rows:
        runs = [[run(row, name, seed) for name in options.graphs] for seed in range(options.seeds)]
        lines.append([row, *(shown(Spread.of(list(seeds))) for seeds in np.mean(runs, axis=1).T)])
    print(markdown_table(["Trials", *map(str, BUDGETS[: len(lines[0]) - 1])], lines))


if __name__ == "__main__":
    main()
