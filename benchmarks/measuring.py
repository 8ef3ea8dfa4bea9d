"""What the benchmarks of whole commands share: generated tasks, and the cost of a tree of processes."""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil

from mscgl.runs.comparison import Spread, shown

_CHUNK = 20_000


class Cost(NamedTuple):
    """Of a command and every process that it started."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """The sum of proportional set sizes, so shared and memory-mapped pages count once."""


def run_mscgl(*arguments: object) -> Cost:
    """Run the command, sampling its processes once a second."""
    started, peak = time.monotonic(), 0
    cpu: dict[int, float] = {}
    command = psutil.Popen([sys.executable, "-m", "mscgl", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        memory = 0
        with contextlib.suppress(psutil.Error):
            for process in [command, *command.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    memory += process.memory_full_info().pss
        peak = max(peak, memory)
        time.sleep(1)
    if command.returncode:
        sys.exit(f"mscgl {arguments[0]} ended with status {command.returncode}")
    return Cost(time.monotonic() - started, sum(cpu.values()), peak)


def generate_task(folder: Path, nodes: int, width: int = 768, degree: int = 20, seed: int = 0) -> Path:
    """Four classes, two noisy modalities, and half of the edges inside a class. Kept if it is there."""
    if (folder / "nodes.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    random, labels = np.random.default_rng(seed), np.arange(nodes) % 4
    for modality in ("text", "image"):
        centres = random.normal(0, 0.7 / width**0.5, (4, width)).astype(np.float32)
        features = np.lib.format.open_memmap(folder / f"{modality}.npy", "w+", np.float16, (nodes, width))
        for start in range(0, nodes, _CHUNK):
            rows = labels[start : start + _CHUNK]
            noise = random.random((len(rows), width), np.float32) - 0.5
            features[start : start + _CHUNK] = centres[rows] + 12**0.5 * noise
        features.flush()
    source, target = random.integers(nodes, size=(2, nodes * degree // 2))
    alike = (target - target % 4 + source % 4) % nodes
    target = np.where(random.random(len(source)) < 1 / 3, alike, target)
    pd.DataFrame({"source": source, "target": target}).to_parquet(folder / "edges.parquet")
    pd.DataFrame({"id": np.arange(nodes), "label": labels}).to_csv(folder / "nodes.csv", index=False)
    return folder


def kept(folder: Path, measure: Callable[[Path, int], Any], seed: int) -> dict[str, float]:
    """The figures of one run, which is made only if the folder has none yet."""
    if not (path := folder / "figures.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        path.write_text(json.dumps(dict(measure(folder, seed))))
    return json.loads(path.read_text())


def print_cases(
    usage: str, cases: Mapping[str, Callable[[Path, Path, int], Any]], named: bool = False
) -> None:
    """The command of a benchmark whose cases each take the data, a folder and a seed, and yield figures."""
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print("| Case | Measured |\n|---|---:|")
    for name in options.cases:
        runs = [
            kept(options.out / f"{name}-{seed}", partial(cases[name], options.data), seed)
            for seed in range(options.seeds)
        ]
        for figure in runs[0]:
            print(
                f"| {f'{name}: ' * named}{figure} | {shown(Spread.of([run[figure] for run in runs]))} |",
                flush=True,
            )
