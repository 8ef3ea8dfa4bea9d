"""Learn small streams in this process, without Ray, through the same search and store as `learn`."""

import math

import torch

from mscgl.graphs.data.task import NO_LABELS
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal
from mscgl.search.schedule import run_inline
from mscgl.trainers.gnn.footprint import GIB
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.threads import threads

TINY = {
    "model.width": 24,
    "model.fusion": 8,
    "store.first_rows": 8,
    "store.rows": 3,
    "store.spare_rows": 2,
    "training.epochs": 10,
    "training.learning_rate": 0.03,
    "search.trials": 3,
    "search.rungs": [5],
    "search.finalists": 1,
}
DEEP = {
    "search.space": {"depth": 4, "fusion": "early", "width": 16, "residual": True, "norm": "batch"},
    "search.space.labels": True,
    "search.space.degree": True,
    "search.space.cells.x": ["const/mean/relu+self"] * 2,
    "training": {"epochs": 60, "learning_rate": 0.03, "dropout": 0.05},
}
TINY_ARGUMENTS = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


def learn_inline(
    folder,
    tasks,
    settings=None,
    *,
    observer=None,
    sampled=False,
    preset="default",
    base=TINY,
    deadline=math.inf,
    run=run_inline,
):
    """Learn the `Task`s into the run folder, and return its store."""
    folder.mkdir(parents=True, exist_ok=True)
    store = ParameterStore(folder / "store")
    store.prepare()
    assignments = [Assignment(task.training, "fingerprint", sampled) for task in tasks]
    resolved = run_settings(preset, settings=base | (settings or {}))
    with threads(1):
        search = StreamSearch(
            assignments, resolved, store, Journal(folder), observer or Observer(), deadline=deadline
        )
        run(search, torch.device("cpu"))
    return store


def probabilities(store, task, memory=8 * GIB, known=NO_LABELS):
    predictor = Predictor(store.load(task.training.name))
    return predictor(predictor.context(task.training.graph, known, memory), whole=True).probabilities


def measured(store, task):
    return Predictor(store.load(task.training.name)).measure(task, 8 * GIB)
