"""Time and memory of `learn --preset quick` and `predict` as a generated graph grows.

    python benchmarks/scale.py FOLDER [--nodes 20000 200000] [--width 768] [--degree 20]

The graphs, with two modalities of that width, are written to FOLDER and kept. The last line is the
larger of the two ratios, CPU time and peak memory, of the last graph to the first.
"""

import argparse
import json
import tempfile
from pathlib import Path

from measuring import generate_task, run_mscgl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--degree", type=int, default=20)
    parser.add_argument("--memory-gib", type=float, default=16, help="what the product is told that it has")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    totals = []
    for nodes in options.nodes:
        task = generate_task(
            options.folder / f"graph-{nodes}-{options.width}", nodes, options.width, options.degree
        )
        with tempfile.TemporaryDirectory() as scratch:
            run, memory = Path(scratch) / "run", f"--set=scale.memory_gib={options.memory_gib}"
            costs = {
                "learn": run_mscgl(
                    "learn", task, "--out", run, "--preset=quick", f"--workers={options.workers}", memory
                ),
                "predict": run_mscgl("predict", run, task, "--out", Path(scratch) / "out.csv"),
            }
            accuracy = json.loads((run / "results.json").read_text())["ap"]
        print(f"{nodes:,} nodes: test accuracy {accuracy:.1f}")
        for verb, cost in costs.items():
            gib = cost.peak_bytes / 2**30
            print(f"  {verb}: {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {gib:.1f} GiB", flush=True)
        totals.append((sum(c.cpu_seconds for c in costs.values()), max(c.peak_bytes for c in costs.values())))
    time_ratio, memory_ratio = (last / first for first, last in zip(totals[0], totals[-1], strict=True))
    print(f"last over first: CPU time {time_ratio:.1f}, memory {memory_ratio:.1f}")
    print(f"{max(time_ratio, memory_ratio):.2f}")


if __name__ == "__main__":
    main()
