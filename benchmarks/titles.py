"""Import, learn and predict a generated table of very many titles and classes, with the words member alone.

    python benchmarks/titles.py FOLDER [--rows 1000000] [--classes 5000]

A title has two words of its class's eight, which it shares with a few other classes, and four common ones.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import run_mscgl


def generate(rows: int, classes: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (30_000, 8))
    words = np.array(["".join(word[: 4 + at % 5]) for at, word in enumerate(letters)], object)
    labels, own = random.integers(classes, size=rows), random.integers(10_000, 30_000, size=(classes, 8))
    places = np.hstack(
        [own[labels[:, None], random.integers(8, size=(rows, 2))], random.zipf(1.2, (rows, 4)) % 10_000]
    )
    titles = map(" ".join, words[random.permuted(places, axis=1)])
    return pd.DataFrame(
        {"id": np.arange(rows), "text": list(titles), "label": [f"class {one}" for one in labels]}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=5000)
    options = parser.parse_args()
    table, stream, run = (options.folder / name for name in ("titles.csv", "stream", "run"))
    options.folder.mkdir(parents=True)
    generate(options.rows, options.classes).to_csv(table, index=False)
    for command in (
        ["import", "table", table, "--out", stream],
        [
            "learn",
            stream,
            "--out",
            run,
            "--set=members=[words]",
            "--set=scale.memory_gib=16",
            "--address=none",
        ],
        ["predict", run, table, "--out", options.folder / "predictions.csv"],
    ):
        cost = run_mscgl(*command)
        print(f"{command[0]}: {cost.cpu_seconds:.0f} CPU s, {cost.peak_bytes / 2**30:.1f} GiB", flush=True)
    print(f"test accuracy {json.loads((run / 'results.json').read_text())['ap']:.1f}")
    for name, pattern in {"store": "store/*", "results and report": "[mr]*.*"}.items():
        print(f"{name}: {sum(path.stat().st_size for path in run.glob(pattern)) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
