"""How many trials each searcher needs for the same ensemble, on the tables of `trial_tables.py`.

    python benchmarks/searchers.py runs/tables [--seeds 10]

A graph's table is the pool: a proposal stands for the untried point that is most like it. The controller's
starting weights are fitted without that graph. The ensemble is chosen on half of the validation rows, and
its loss is taken on the other half.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from optuna.distributions import CategoricalDistribution
from scipy.stats import rankdata

sys.path.append(str(Path(__file__).parents[1] / "scripts"))

from fit_prior import Table, fitted

from mscgl.search.nas.prior import starting_logits
from mscgl.search.ranking import Reward
from mscgl.search.searchers import searcher_for
from mscgl.search.settings import SearcherSettings
from mscgl.trainers.stacking.selection import Selection

BUDGETS = (2, 4, 6, 8, 12, 16, 24)
ROWS = {
    "random": "random",
    "tpe": "tpe",
    "controller, from nothing": "controller",
    "controller": "controller",
}
DRAWS = 8


def half(table: Table, rows: np.ndarray) -> Table:
    selection = Selection(table.selection.rows.of(rows), table.selection.others[rows])
    return replace(table, selection=selection, logits=table.logits[:, rows])


def order(table: Table, method: str, seed: int, **knowledge: object) -> Iterator[int]:
    """The places of the points that a searcher tries."""
    space = {name: CategoricalDistribution(choices) for name, choices in table.choices.items()}
    searcher = searcher_for(space, SearcherSettings(method=method), method, seed, **knowledge)
    random, scores, tried = np.random.default_rng(seed), table.scores(), []
    while left := [int(at) for at in random.permutation(len(scores)) if at not in tried]:
        wishes = [] if method == "random" else list(islice(searcher.ask(random), DRAWS))

        def likeness(at: int, wishes: list[dict] = wishes) -> float:
            shares = {
                name: np.mean([wish[name] == value for wish in wishes])
                for name, value in table.points[at].items()
            }
            return sum(share - 1 / len(table.choices[name]) for name, share in shares.items())

        tried.append(max(left, key=likeness) if wishes else left[0])
        yield tried[-1]
        ranks = rankdata(scores[tried]) / len(tried)
        searcher.tell([Reward(table.points[at], rank) for at, rank in zip(tried, ranks, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(1)
    tables = {path.name: Table.read(path) for path in sorted(options.tables.glob("*.npz"))}
    gains = defaultdict(list)
    for name, table in ((name, one) for name, one in tables.items() if ".brief." in name):
        weights = fitted([one for other, one in tables.items() if other.split(".")[0] != name.split(".")[0]])
        start = {"start": starting_logits(table.statistics, weights)}
        for seed in range(options.seeds):
            seen = np.random.default_rng(seed).random(len(table.selection.others)) < 0.5
            choosing, judging = half(table, seen), half(table, ~seen)
            alone = judging.selection.loss(0 * judging.logits[0])
            for row, method in ROWS.items():
                tried = list(
                    islice(order(choosing, method, seed, **start if row == "controller" else {}), BUDGETS[-1])
                )
                for budget in BUDGETS:
                    shares = choosing.selection.greedy(choosing.logits[tried[:budget]], 8)
                    loss = judging.selection.loss(np.tensordot(shares, judging.logits[tried[:budget]], 1))
                    gains[row, budget].append(100 * (1 - loss / alone))
    print("Percent of the other members' loss that the ensemble takes away, with its standard error.\n")
    print("| Trials |", " | ".join(map(str, BUDGETS)), "|\n" + "|---" * (1 + len(BUDGETS)) + "|")
    for row in ROWS:
        by_seed = [np.reshape(gains[row, budget], (-1, options.seeds)).mean(axis=0) for budget in BUDGETS]
        print(
            f"| {row} |",
            " | ".join(f"{one.mean():.2f} ± {one.std() / len(one) ** 0.5:.2f}" for one in by_seed),
            "|",
        )


if __name__ == "__main__":
    main()
