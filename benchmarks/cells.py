"""Time a training step of every correlation × aggregation, against PyG's `MessagePassing` on an edge list.

    python benchmarks/cells.py amazon_computers.npz
    python benchmarks/cells.py minesweeper --deep 32
    python benchmarks/cells.py generated --deep 64

A step is forward, cross-entropy, backward and Adam, on the whole graph. The network is two 256-wide cells or,
with --deep, ten narrow ones with self paths, batch norm and residuals. Each side's first step is not timed:
it fills the caches, gives the peak memory, and must agree with the other side's in outputs and gradients.
The last line is the geometric mean of the speed ratios.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from itertools import accumulate, product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from stock import StockCell, edge_list
from torch import Tensor, nn
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor

from mscgl.graphs.data.links import undirected
from mscgl.graphs.encoders.precision import has_bf16
from mscgl.models.gnn.cell import Cell
from mscgl.models.gnn.choices import AGGREGATIONS, CORRELATIONS, Aggregation, CellChoice
from mscgl.models.gnn.constant import Constant
from mscgl.models.sparse import Adjacency

WIDTH, DEPTH = 256, 10


class Problem(NamedTuple):
    features: Tensor
    labels: Tensor
    edges: np.ndarray
    deep: int | None
    """The width of the deep network, if that is the one to run."""


class Result(NamedTuple):
    seconds: float
    peak: int
    """Bytes of tensors, the features included."""
    first: list[Tensor]
    """The first step's outputs, and its gradients of W."""


def read(path: Path, device: torch.device, deep: int | None) -> Problem:
    """An .npz file has its own features and labels. The other graphs get random ones."""
    random = np.random.default_rng(0)
    if path.suffix == ".npz":
        with np.load(path) as file:
            parts = ("data", "indices", "indptr")
            links, attributes = (
                csr_array(tuple(file[f"{name}_{part}"] for part in parts), file[f"{name}_shape"])
                for name in ("adj", "attr")
            )
            x, labels, ends = attributes.toarray(), file["labels"], np.stack(links.nonzero())
    else:
        if path.is_dir():
            ends = pd.read_csv(path / "edges.csv", usecols=["source", "target"]).to_numpy().T
        else:
            appeal = random.lognormal(0, 1.2, 12_000)
            ends = random.choice(len(appeal), (2, 510_000), p=appeal / appeal.sum())
        x, labels = random.normal(size=(ends.max() + 1, 10)), random.integers(2, size=ends.max() + 1)
    x = torch.from_numpy((x - x.mean(0)) / x.std(0).clip(min=1e-6)).float()
    return Problem(x.to(device), torch.from_numpy(labels).long().to(device), undirected(ends), deep)


class Network(nn.Module):
    """Cells of the class given, and a head. Every instance starts from the same weights."""

    def __init__(
        self, problem: Problem, cell: type[nn.Module], choice: CellChoice, literal: bool = False
    ) -> None:
        super().__init__()
        torch.manual_seed(0)
        (nodes, inputs), width = problem.features.shape, problem.deep or WIDTH
        widths = [width] * DEPTH if problem.deep else [inputs, width]
        self.embed = nn.Linear(inputs, width) if problem.deep else None
        self.layers = nn.ModuleList(nn.Linear(before, width) for before in widths)
        self.selves = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in widths if problem.deep)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in self.selves)
        self.head = nn.Linear(width, int(problem.labels.max()) + 1)
        if problem.deep:
            choice = choice.model_copy(update={"activation": "identity", "self_path": True})
        self.cells = nn.ModuleList(cell(choice, before, literal) for before in widths)
        self.graph = Adjacency.from_edges(problem.edges, nodes).to(problem.features.device)
        self.input = Constant(problem.features)

    def forward(self) -> Tensor:
        h = self.input if self.embed is None else self.embed(self.input.features)
        for at, (cell, layer) in enumerate(zip(self.cells, self.layers, strict=True)):
            out = cell(
                h, self.graph, layer.weight, self.selves[at].weight if self.selves else None, layer.bias
            )
            h = h + self.norms[at](out).relu_() if self.norms else out
        return self.head(h)


class CsrGcn(Network):
    """`GCNConv` on a CSR matrix with its normalisation cached, which is PyG's fastest path."""

    def __init__(self, problem: Problem, choice: CellChoice) -> None:
        super().__init__(problem, Cell, choice)
        self.cells = nn.ModuleList(GCNConv(layer.in_features, WIDTH, cached=True) for layer in self.layers)
        for conv, layer in zip(self.cells, self.layers, strict=True):
            conv.lin.weight, conv.bias = layer.weight, layer.bias
        edges = edge_list(self.graph)
        self.matrix = to_torch_csr_tensor(edges[:, edges[0] != edges[1]], size=self.graph.sources)

    def forward(self) -> Tensor:
        h = self.input.features
        for conv in self.cells:
            h = conv(h, self.matrix).relu_()
        return self.head(h)


def timed(work: Callable[[], object], device: torch.device, seconds: float) -> float:
    """The mean time of `work` over at least `seconds`. One CPU thread is timed by its CPU time."""
    alone = device.type == "cpu" and torch.get_num_threads() == 1

    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.process_time() if alone else time.perf_counter()

    start, runs = clock(), 0
    while not runs or clock() - start < seconds:
        work()
        runs += 1
    return (clock() - start) / runs


def with_peak(work: Callable[[], Tensor], device: torch.device) -> tuple[Tensor, int]:
    """The result of `work`, and the most bytes that torch's allocator held for it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        return work(), torch.cuda.max_memory_allocated(device) - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = work()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return result, max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))


def training_step(network: Network, problem: Problem, bf16: bool = False) -> Callable[[], Tensor]:
    device = problem.features.device
    optimiser = torch.optim.Adam(network.to(device).parameters(), 1e-3)

    def step() -> Tensor:
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            out = network()
            loss = nn.functional.cross_entropy(out, problem.labels)
        loss.backward()
        optimiser.step()
        return out.detach()

    return step


def breakdown(network: Network, problem: Problem) -> str:
    """The operations that take most of a step's time on the host."""
    step = training_step(network, problem)
    step()
    with torch.autograd.profiler.profile() as profile:
        for _ in range(10):
            step()
    costs = sorted(((op.self_cpu_time_total, op.key) for op in profile.key_averages()), reverse=True)
    return ", ".join(f"{name} {cost / profile.self_cpu_time_total:.0%}" for cost, name in costs[:8])


def measure(network: Network, problem: Problem, seconds: float, bf16: bool = False) -> Result:
    device, step = problem.features.device, training_step(network, problem, bf16)
    out, peak = with_peak(step, device)
    # Back through ten layers of `max`, the inputs' last bit can move either side's gradients by a third.
    compared = network.layers[-1:] if problem.deep else network.layers
    first = [out, *(layer.weight.grad.clone() for layer in compared)]
    return Result(timed(step, device, seconds), peak + problem.features.nbytes, first)


def compare(name: str, ours: Result, stock: Result, floor: float, tolerance: float = 5e-3) -> float:
    """Print one row and return its speed ratio, or stop if the two sides computed different things."""
    error = max(float((a - b).norm() / b.norm()) for a, b in zip(ours.first, stock.first, strict=True))
    if not error < tolerance:
        raise SystemExit(f"{name}: the two sides differ by {error:.1e} of their norm")
    ratio = stock.seconds / ours.seconds
    times = f"{stock.seconds * 1e3:9.1f}{ours.seconds * 1e3:9.1f}{ratio:7.1f}{ours.seconds / floor:7.2f}"
    memory = f"{stock.peak / 2**20:9.0f}{ours.peak / 2**20:9.0f}{ours.peak / stock.peak:7.3f}"
    print(f"{name:20}{times}{memory}{error:11.0e}", flush=True)
    return ratio


def products_alone(problem: Problem, seconds: float) -> float:
    """The time of the large matrix products that a step cannot do without."""
    x = problem.features
    h = x.new_ones(len(x), problem.deep or WIDTH, requires_grad=True)
    rows, inputs = (2 * problem.deep, [h] * DEPTH) if problem.deep else (WIDTH, [x, h])
    weights = [x.new_ones(rows, each.shape[1], requires_grad=True) for each in inputs]
    grad = x.new_ones(len(x), rows)

    def work() -> None:
        for pair in zip(inputs, weights, strict=True):
            torch.autograd.grad(
                nn.functional.linear(*pair), [each for each in pair if each.requires_grad], grad
            )

    work()
    return timed(work, x.device, seconds)


def against_csr(problem: Problem, floor: float, seconds: float) -> None:
    gcn = plain("gcn", "sum")
    csr = measure(CsrGcn(problem, gcn), problem, seconds)
    compare(
        "GCNConv on CSR", measure(Network(problem, Cell, gcn, literal=True), problem, seconds), csr, floor
    )
    if has_bf16(problem.features.device.type):
        ours = measure(Network(problem, Cell, gcn, literal=True), problem, seconds, bf16=True)
        compare("the same, ours bf16", ours, csr, floor, tolerance=0.1)


def plain(correlation: str, aggregation: Aggregation) -> CellChoice:
    return CellChoice(correlation=correlation, aggregation=aggregation, activation="relu", self_path=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", type=Path, help="gnn-benchmark's .npz, a task folder, or `generated`")
    parser.add_argument("--deep", type=int, metavar="WIDTH", help="ten cells of this width")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="for both sides (default: 1)")
    parser.add_argument("--seconds", type=float, default=1.5, help="time each side this long (default: 1.5)")
    parser.add_argument(
        "--correlations", nargs="+", choices=list(CORRELATIONS.own), default=list(CORRELATIONS.own)
    )
    parser.add_argument("--aggregations", nargs="+", choices=AGGREGATIONS, default=AGGREGATIONS)
    parser.add_argument("--alone", action="store_true", help="only time our step, against the floor")
    parser.add_argument("--profile", action="store_true", help="only say where our step's time goes")
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    torch.set_num_threads(options.threads)
    device, seconds = torch.device(options.device), options.seconds
    problem = read(options.graph, device, options.deep)
    nodes, width = problem.features.shape
    print(f"{nodes:,} nodes, {problem.edges.shape[1]:,} edges, {width} features")
    print(f"device: {device}, threads: {options.threads}")
    if not torch.cuda.is_available():
        print("GPU: skipped, as there is no CUDA device")
    floor = products_alone(problem, seconds)
    print(f"matrix products alone, the floor: {floor * 1e3:.1f} ms")
    choices = [plain(*pair) for pair in product(options.correlations, options.aggregations)]
    if options.alone:
        for choice in choices:
            step = training_step(Network(problem, Cell, choice), problem)
            step()
            taken = timed(step, device, seconds)
            print(f"{choice}: {taken * 1e3:.0f} ms, {taken / floor:.2f} times the floor", flush=True)
        return
    if options.profile:
        for choice in choices:
            print(f"{choice}: {breakdown(Network(problem, Cell, choice), problem)}")
        return

    print(f"{'':20}   PyG ms  ours ms  ratio  floor  PyG MiB ours MiB  share difference")
    if not options.deep:
        against_csr(problem, floor, 3 * seconds)
    ratios = []
    for choice in choices:
        ours, stock = (
            measure(Network(problem, cell, choice), problem, seconds) for cell in (Cell, StockCell)
        )
        ratios.append(compare(f"{choice.correlation}/{choice.aggregation}", ours, stock, floor))
    print(f"lowest ratio {min(ratios):.1f}; the geometric mean of {len(ratios)} cells:")
    print(f"{geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
