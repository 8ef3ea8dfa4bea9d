"""Whether `review` finds wrong labels, beside cleanlab on TF-IDF.

python benchmarks/trust.py RUN STREAM [--seeds 3]

RUN has learned STREAM, whose tasks have text.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import mscgl
from mscgl.graphs.data.task import Task
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.settings import DataSettings
from mscgl.trainers.baselines.tfidf import Vectoriser, Wording

_NOISE = 0.05


def words_of(folder: Path) -> Task:
    """A task with its text, and with no features."""
    return encode_task(
        read_task(folder, DataSettings(), 0), EncoderSettings(text=NO_ENCODER, image=NO_ENCODER)
    )


def spoil(folder: Path, random: np.random.Generator) -> set[str]:
    """Give some rows another class at random, and return their ids."""
    nodes = pd.read_csv(folder / "nodes.csv", dtype=str, keep_default_na=False)
    labelled = nodes.index[nodes.label != ""]
    chosen, classes = (
        random.choice(labelled, round(_NOISE * len(labelled)), False),
        nodes.label[labelled].unique(),
    )
    nodes.loc[chosen, "label"] = [
        random.choice([one for one in classes if one != old]) for old in nodes.label[chosen]
    ]
    nodes.to_csv(folder / "nodes.csv", index=False)
    return set(nodes.id[chosen])


def cleanlab_on(folder: Path) -> pd.DataFrame:
    """Each labelled row's quality, and whether it is flagged, from five folds of logistic regression."""
    raw, graph = read_task(folder, DataSettings(), 0), words_of(folder).training.graph
    nodes = np.flatnonzero(np.array(raw.labels) != "")
    texts, labels = Wording(graph)(graph, nodes), pd.factorize(np.array(raw.labels)[nodes])[0]
    model, folds = LogisticRegression(C=10), StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(
        model, Vectoriser().fit_transform(texts), labels, cv=folds, method="predict_proba"
    )
    found = {
        "quality": get_label_quality_scores(labels, chances),
        "flagged": find_label_issues(labels, chances, n_jobs=1),
    }
    return pd.DataFrame({"id": np.array(raw.ids)[nodes], "task": raw.name} | found)


def review(run: mscgl.Run, stream: Path, seed: int) -> None:
    """In each task, both get as many rows as cleanlab flags, and then as many as there are errors."""
    random, counts = np.random.default_rng(seed), []
    with tempfile.TemporaryDirectory() as scratch:
        spoiled = shutil.copytree(stream, Path(scratch) / "stream")
        wrong = {(name, one) for name in run.tasks for one in spoil(spoiled / name, random)}
        ours, theirs = (
            mscgl.review(run.folder, spoiled),
            pd.concat(cleanlab_on(spoiled / name) for name in run.tasks),
        )

    def hits(rows: pd.DataFrame) -> int:
        return len(wrong & set(zip(rows.task, rows.id, strict=True)))

    for name, rows in theirs.groupby("task"):
        mine, errors = ours[ours.task == name], sum(task == name for task, _ in wrong)
        flagged, worst = rows[rows.flagged], rows.nsmallest(errors, "quality")
        counts.append(
            [
                len(flagged),
                hits(mine[: len(flagged)]),
                hits(flagged),
                errors,
                hits(mine[:errors]),
                hits(worst),
            ]
        )
    top = len(wrong)
    totals = [
        *np.sum(counts, axis=0).reshape(2, 3),
        (top, hits(ours[:top]), hits(theirs.nsmallest(top, "quality"))),
    ]
    print(f"Seed {seed}: review lists {len(ours):,} rows, with {hits(ours):,} of the {top:,} wrong labels")
    for name, (rows, mine, rival) in zip(("as flagged", "by task", "in one list"), totals, strict=True):
        print(f"  {rows:,} rows, {name}: review finds {mine:,}, cleanlab {rival:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for seed in range(given.seeds):
        review(mscgl.load(given.run), given.stream, seed)


if __name__ == "__main__":
    main()
