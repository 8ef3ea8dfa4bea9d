"""Studies of sharing, searchers and coefficients, each by one command that resumes where it stopped.

    python benchmarks/studies.py sharing DATA/movie-genres --out runs/genres

It writes STUDY.json and STUDY.md. Studies of one stream may share a folder with each other and with
`mscgl compare`, and then reuse the runs that they have in common.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mscgl.base.configuration import as_mapping
from mscgl.base.errors import MscglError
from mscgl.base.files import replacing, write_atomically
from mscgl.base.terminal import Terminal
from mscgl.commands.compare import run_variants
from mscgl.commands.tune import write_config
from mscgl.graphs.tables import write_table
from mscgl.pipeline.method_runs import MSCGL, MethodRun
from mscgl.runs.comparison import Comparison, Spread, markdown_table, shown
from mscgl.runs.experiments import Experiment, Variant
from mscgl.runs.settings import run_settings
from mscgl.search.options import PAPER_FRAME
from mscgl.search.settings import SEARCHERS


class Row(NamedTuple):
    """A row of a study's table."""

    settings: Mapping[str, Any]
    method: str = MSCGL


NETWORK_ALONE = {"model": {"linear_path": False, "width": 64}, "training": {"refit": False, "epochs": 20}}
"""The linear path never forgets, so it would hide what these studies are about. Width and epochs are cuts."""
GAT = {
    "search.space": {"correlation": "gat", "aggregation": "mean", "activation": "elu", "self_path": True},
}
SMALL_SEARCH = {
    "search": {"trials": 3, "finalists": 1, "rungs": [5], "carry": False, "ensemble": 1},
    "search.space": PAPER_FRAME | {"self_path": True},
}
OVERWRITE = {"store.retention": "overwrite"}
GRIDS: dict[str, list[dict[str, float]]] = {
    "lwf": [{"weight": weight} for weight in (0.3, 3, 30)],
    "ewc": [{"weight": weight} for weight in (1e2, 1e4, 1e6)],
    "mas": [{"weight": weight} for weight in (0.01, 1, 100)],
    "gem": [{"margin": margin} for margin in (0, 0.5)],
    "twp": [{"weight": weight, "topology": weight} for weight in (1e1, 1e3, 1e5)],
}

STUDIES: dict[str, dict[str, Row]] = {
    "coefficients": {
        "-".join([method, *(f"{key}={value:g}" for key, value in point.items())]): Row(
            {f"baselines.{method}": point, "training.refit": False}, method
        )
        for method, grid in GRIDS.items()
        for point in grid
    },
    "controller": {name: Row({"search": {"method": name, "trials": 24}}) for name in SEARCHERS.own},
    "sharing": {
        f"{retention}-{sharing}": Row(
            NETWORK_ALONE | SMALL_SEARCH | {"store": {"retention": retention, "sharing": sharing}}
        )
        for retention in ("exact", "overwrite")
        for sharing in ("all", "aggregation", "cell", "none")
    },
    "transfer": {f"sharing-{sharing}": Row(GAT | {"store.sharing": sharing}) for sharing in ("all", "none")},
    "long": {
        "exact": Row(NETWORK_ALONE | GAT),
        "overwrite": Row(NETWORK_ALONE | GAT | OVERWRITE),
        "exact-with-linear-path": Row(GAT),
        "finetune": Row({}, "finetune"),
        "linear": Row({}, "linear"),
    },
}
_PAIRS_A_TASK = 2


def cut_into_pairs(source: Experiment, folder: Path) -> Path:
    """Write a stream of two-class tasks. Each source task gives the next two pairs of classes."""
    totals = sum((Counter(task.split.class_counts) for task in source.tasks), Counter[str]())
    classes = sorted(name for name, _ in totals.most_common(len(totals) // 2 * 2))
    pairs = list(zip(classes[::2], classes[1::2], strict=True))
    for number in range(_PAIRS_A_TASK * len(source.tasks)):
        task, pair = source.tasks[number // _PAIRS_A_TASK], pairs[number % len(pairs)]
        split, target = task.split, folder / f"{number + 1}-pair"
        nodes = pd.DataFrame({"id": task.ids, "label": "", "split": ""})
        for part, labelled in (("train", split.train), ("val", split.val)):
            nodes.loc[labelled.nodes, "label"] = np.array(split.classes)[labelled.labels]
            nodes.loc[labelled.nodes, "split"] = part
        nodes.loc[split.test_nodes, "label"], nodes.loc[split.test_nodes, "split"] = split.test_labels, "test"
        rows = np.flatnonzero(nodes["label"].isin(pair))
        ends = nodes["id"].to_numpy()[rows][task.links.among(rows, len(nodes)).edges]
        write_table(nodes.iloc[rows], target / "nodes.csv")
        write_table(pd.DataFrame({"source": ends[0], "target": ends[1]}), target / "edges.csv")
        for modality, features in task.ready.items():
            with replacing(target / f"{modality}.npy") as temporary:
                np.save(temporary, features[rows])
    return folder


def search_table(comparison: Comparison) -> str:
    """Validation accuracy, as a mean over the tasks. A trial that was stopped counts with what it reached."""

    def over_trials(summary: Callable[[list[float]], float]) -> Callable[[MethodRun], float | None]:
        return lambda run: fmean(summary([each for each in task if each is not None]) for task in run.trials)

    columns = {
        "Best trial": over_trials(max),
        "Later half of the trials": over_trials(lambda trials: fmean(trials[len(trials) // 2 :])),
        "Winner": lambda run: run.figures()["validation_ap"],
    }
    rows = [
        [name, *(shown(Spread.of(map(figure, each.runs)), digits=2) for figure in columns.values())]
        for name, each in comparison.methods.items()
    ]
    return markdown_table(["Search", *columns], rows)


def best_coefficients(comparison: Comparison) -> dict[str, Any]:
    """For each method, the point of its grid with the best validation AP."""
    scores = {
        name: each.validation_ap.mean for name, each in comparison.methods.items() if each.validation_ap
    }
    rising = (STUDIES["coefficients"][name] for name in sorted(scores, key=scores.__getitem__))
    return as_mapping({f"baselines.{row.method}": row.settings[f"baselines.{row.method}"] for row in rising})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--address")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every row")
    given = parser.parse_args(arguments)
    study, overrides = given.study, as_mapping(given.set)
    base = run_settings(settings=overrides, workers=given.workers)
    variants = {
        name: Variant(row.method, run_settings(settings=as_mapping(row.settings) | overrides))
        for name, row in STUDIES[study].items()
    }
    experiment = Experiment(given.stream, given.out, base, range(given.seeds), overrides)
    if study == "long":  # another stream, so it has a folder of its own
        with experiment.claimed():
            stream = cut_into_pairs(experiment, experiment.folder / "pairs")
        experiment = Experiment(stream, experiment.folder / "long", base, experiment.seeds)
    with Terminal() as terminal:
        comparison = run_variants(
            experiment, variants, study, given.address, terminal, study != "coefficients"
        )
        comparison.show(terminal)
        if study == "coefficients":
            write_config(experiment.folder / "coefficients.yaml", base, best_coefficients(comparison))
        if study == "controller":
            table = search_table(comparison)
            page = f"{comparison.markdown()}\n## Validation accuracy\n\n{table}\n"
            write_atomically(experiment.folder / "controller.md", page.encode())
            terminal.say(table)


if __name__ == "__main__":
    try:
        main()
    except MscglError as error:
        sys.exit(str(error))
