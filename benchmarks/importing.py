"""How the time of `import table` grows with the rows, and what reading one row to answer costs."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.graphs.folders.recipe import stream_recipes
from mscgl.graphs.importers.rows import read_rows
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.importing import import_table

CLASSES, REPEATS = 5000, 500


def export(rows: int) -> pd.DataFrame:
    """Titles of eight words, with a comma so that they are quoted."""
    random = np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(30_000)], object)
    titles = [" ".join(title) + ", new" for title in words[random.integers(len(words), size=(rows, 8))]]
    return pd.DataFrame({"id": np.arange(rows), "text": titles, "label": random.integers(CLASSES, size=rows)})


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table, seconds = Path(scratch, "titles.csv"), []
        for rows in (100_000, 1_000_000):
            export(rows).to_csv(table, index=False)
            started = time.process_time()
            stream = import_table(table, Path(scratch, str(rows))).stream
            seconds.append(time.process_time() - started)
            print(f"{rows:,} rows: {seconds[-1]:.1f} s, {seconds[-1] / seconds[0]:.1f} times the first")
        recipes, row, settings = stream_recipes(stream), export(1).drop(columns="label"), ImportSettings()
    started = time.process_time()
    for _ in range(REPEATS):
        read_rows(row, recipes, settings)
    print(f"one row of a frame: {1000 * (time.process_time() - started) / REPEATS:.2f} ms")


if __name__ == "__main__":
    main()
