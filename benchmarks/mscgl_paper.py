"""Tables 3 to 7 of Cai et al. (2022) on one stream, and which of the paper's claims hold there.

    python benchmarks/mscgl_paper.py DATA/movie-genres --out runs/tables [--seeds 3] [--brief]

Every method has `--preset paper`, so none has a self path or a refit. In full that is days of work for one
core. `--brief` trains 6 architectures a task, for 30 epochs at ten times the rate. It resumes.
"""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from mscgl.base.configuration import as_mapping
from mscgl.base.terminal import Terminal
from mscgl.commands.compare import run_variants
from mscgl.pipeline.method_runs import MSCGL
from mscgl.runs.comparison import markdown_table
from mscgl.runs.experiments import Experiment, Variant
from mscgl.runs.settings import run_settings

BRIEF = {"epochs": 30, "learning_rate": 1e-3}
RIVALS = ("lwf", "ewc", "mas", "gem", "twp")
GAT = {"search.space": {"correlation": "gat", "aggregation": "sum", "activation": "elu"}, "search.trials": 1}
PENALTIES = {
    "neither": (0, 0),
    "sparsity": (1e-3, 0),
    "orthogonality": (0, 1e-3),
    **{f"both-1e-{power}": (10.0**-power,) * 2 for power in (2, 3, 4)},
}
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    **{method: (method, {}) for method in ("finetune", *RIVALS, MSCGL, "joint")},
    "random-search": (MSCGL, {"search.method": "random"}),
    **{name: (MSCGL, GAT | {"store": {"lambda_b": b, "lambda_o": o}}) for name, (b, o) in PENALTIES.items()},
}


def claims(ap: Mapping[str, float], af: Mapping[str, float]) -> Iterator[tuple[str, bool]]:
    """A difference counts from one point."""
    both, each = "both-1e-3", ("sparsity", "orthogonality")
    yield (
        "Table 3: MSCGL is level with every continual baseline, or ahead",
        ap[MSCGL] > max(map(ap.__getitem__, RIVALS)) - 1,
    )
    yield "Table 3: fine-tuning is the worst baseline", ap["finetune"] < min(map(ap.__getitem__, RIVALS)) - 1
    yield "Table 3: MSCGL is close to joint training", ap[MSCGL] > ap["joint"] - 1
    yield "Table 4: it forgets almost nothing", af[MSCGL] > -1
    yield "Table 5: with random search it forgets 3 points at most", af["random-search"] > -3
    for name in each:
        yield f"Table 6: {name} alone lessens forgetting", af[name] > af["neither"] + 1
    yield "Table 6: both penalties beat each alone", ap[both] > max(map(ap.__getitem__, each)) + 1
    yield "Table 7: 1e-3 is the best coefficient", ap[both] > max(ap["both-1e-2"], ap["both-1e-4"]) + 1
    yield "Table 7: a larger coefficient forgets less", af["both-1e-2"] > af["both-1e-4"] + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--brief", action="store_true")
    parser.add_argument("--address")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every row")
    given = parser.parse_args()
    brief = {"training": BRIEF, "baselines": BRIEF, "search": {"trials": 6, "controller.every": 2}}
    common = as_mapping(brief if given.brief else {}) | as_mapping(given.set)
    variants = {
        name: Variant(method, run_settings("paper", settings=common | as_mapping(own)))
        for name, (method, own) in ROWS.items()
    }
    experiment = Experiment(
        given.stream, given.out, variants[MSCGL].settings, range(given.seeds), ["encoders.text", *common]
    )
    with Terminal() as terminal:
        comparison = run_variants(experiment, variants, "paper", given.address, terminal)
    print(comparison.markdown())
    for name in (MSCGL, "random-search"):
        steps = zip(*(run.accuracy for run in comparison.methods[name].runs), strict=True)
        rows = [[f"{fmean(seeds):.1f}" for seeds in zip(*step, strict=True)] for step in steps]
        header = [f"{name}, after", *(task.name for task in experiment.tasks)]
        print(
            markdown_table(
                header, [[str(at), *row, *[""] * (len(rows) - at)] for at, row in enumerate(rows, 1)]
            )
        )
    ap, af = (
        {name: spread.mean for name, one in comparison.methods.items() if (spread := getattr(one, figure))}
        for figure in ("ap", "af")
    )
    print(
        markdown_table(
            ["Claim", "Holds"], [[claim, "yes" if holds else "no"] for claim, holds in claims(ap, af)]
        )
    )


if __name__ == "__main__":
    main()
