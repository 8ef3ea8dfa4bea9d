"""CPU time of the default search on one task, against the paper's protocol on stock PyG layers.

    python benchmarks/search.py TASK_FOLDER

The paper trains 400 architectures for up to 300 epochs, validating after each, and stops after 100 without
progress. That takes hours, so it is scaled from a sample: a few epochs of `--sample` random architectures
give the time of an epoch, and `--whole` of them, trained to their end on our quicker cells, give the number
of epochs and an accuracy. Both sides run in this process, on one thread. The last line is the ratio.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from stock import StockCell

from mscgl.graphs.data.task import Task, TrainingTask
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.folders.reading import read_task
from mscgl.models.gnn.architecture import Architecture
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal
from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.schedule import run_inline
from mscgl.search.searchers import RandomSearch
from mscgl.trainers.gnn.batches import whole_graph
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.loop import Training
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore

PAPER = run_settings("paper")
TIMED_EPOCHS = 2


def default_search(task: Task) -> float:
    settings = run_settings()
    with tempfile.TemporaryDirectory() as scratch:
        store, started = ParameterStore(Path(scratch) / "store"), time.process_time()
        store.prepare()
        search = StreamSearch(
            [Assignment(task.training, "")], settings, store, Journal(Path(scratch)), Observer()
        )
        run_inline(search, torch.device("cpu"))
        seconds, predictor = time.process_time() - started, Predictor(store.load(task.training.name))
    test = predictor.measure(task, machine_memory(settings.scale))
    accuracies = f"validation {predictor.card.validation_accuracy:.1f}" + (
        f", test {test.accuracy:.1f}" if test else ""
    )
    print(f"default search: {seconds:.0f} CPU s; accuracy: {accuracies}", flush=True)
    return seconds


def paper_training(task: TrainingTask, inputs: Inputs, architecture: Architecture, stock: bool) -> Training:
    torch.manual_seed(0)
    blocks = [None for _ in architecture.slots()]
    model = GrowingNetwork(
        architecture,
        blocks,
        inputs.widths,
        len(task.classes),
        PAPER.model,
        PAPER.store,
        True,
        PAPER.training.dropout,
    )
    for layer, matrix, (*_, choice) in zip(
        model.network.layers, model.shared, architecture.slots(), strict=True
    ):
        if stock:
            twin = StockCell(
                choice.model_copy(update={"activation": "identity"}), matrix.change.shape[2], literal=True
            )
            twin.load_state_dict(layer.get_submodule("cell").state_dict())
            layer.cell = twin
    return Training(model, whole_graph(inputs, task.train), whole_graph(inputs, task.val), PAPER.training)


def stock_epoch(task: TrainingTask, inputs: Inputs, architecture: Architecture) -> float:
    stock, ours = (paper_training(task, inputs, architecture, flag) for flag in (True, False))
    with torch.no_grad():
        (batch,) = whole_graph(inputs, task.val)
        torch.testing.assert_close(stock.learner.eval()(batch), ours.learner.eval()(batch), atol=2e-3, rtol=0)
    started = time.process_time()
    stock.run(TIMED_EPOCHS)
    return (time.process_time() - started) / TIMED_EPOCHS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--sample", type=int, default=8)
    parser.add_argument("--whole", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    task = encode_task(read_task(options.task, PAPER.data, PAPER.seed), PAPER.encoders)
    training, inputs = task.training, Inputs(task.training.graph)
    space = ArchitectureSpace(list(inputs.widths), PAPER)
    points = RandomSearch(space.distributions).ask(np.random.default_rng(0))
    sample = list(map(space.decode, itertools.islice(points, options.sample)))
    epoch = fmean(stock_epoch(training, inputs, architecture) for architecture in sample)
    ours = default_search(task)
    whole = [
        paper_training(training, inputs, architecture, False).run()
        for architecture in sample[: options.whole]
    ]
    epochs, best = fmean(run.epoch for run in whole), max(run.best.accuracy for run in whole if run.best)
    paper = (PAPER.search.trials + 1) * epochs * epoch
    print(f"paper, scaled: {epoch:.2f} s an epoch × {epochs:.0f} epochs × 401 models = {paper:,.0f} CPU s")
    print(f"best validation accuracy of the {len(whole)} trained to their end: {best:.1f}")
    print(f"{paper / ours:.0f}")


if __name__ == "__main__":
    main()
