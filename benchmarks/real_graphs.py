"""The real graphs that the search's benchmarks run on."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from catalogues import imported
from scipy import sparse
from torch_geometric.data import Data

import mscgl
from mscgl.graphs.data.task import Task
from mscgl.graphs.encoders.features import encode_task
from mscgl.runs.settings import run_settings
from mscgl.runs.sources import read_tasks

FOLDERS = {
    "computers": "published/computers",
    "facebook": "published/facebook",
    "minesweeper": "structure/minesweeper",
    "genres": "movie-genres/3-action-thriller",
    "eras": "movie-eras/2-1985-1997",
}
NAMES = (*FOLDERS, "squirrel", "cora", "wikipedia", "traders", "counties")


def benchmark_graph(path: Path) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    """The links, features and labels of a file in gnn-benchmark's layout."""
    with np.load(path) as arrays:
        links, x = (
            sparse.csr_array(
                tuple(arrays[f"{kind}_{part}"] for part in ("data", "indices", "indptr")),
                arrays[f"{kind}_shape"],
            )
            for kind in ("adj", "attr")
        )
        return links + links.T, x, arrays["labels"]


def load(data: Path, name: str, seed: int = 0) -> Task:
    """The seed picks squirrel's published split, and splits the graphs that have none."""
    settings = run_settings(seed=seed)
    with tempfile.TemporaryDirectory() as scratch:
        (raw,) = read_tasks(_source(data, name, seed, Path(scratch)), settings)
        return encode_task(raw, settings.encoders)


def _source(data: Path, name: str, seed: int, scratch: Path) -> Path | list[Data]:
    published = data / "published"
    if name in FOLDERS:
        return data / FOLDERS[name]
    if name == "squirrel":
        arrays = np.load(published / "squirrel.npz")
        masks = {f"{part}_mask": arrays[f"{part}_masks"][seed] for part in ("train", "val", "test")}
        return [
            Data(
                x=arrays["node_features"],
                y=arrays["node_labels"],
                edge_index=arrays["edges"].T,
                name=name,
                **masks,
            )
        ]
    if name == "cora":
        links, x, y = benchmark_graph(data / "npz/cora.npz")
        return [Data(x=x.toarray(), y=y, edge_index=np.stack(links.nonzero()), name=name)]
    if name == "beauty":
        return min(filter(Path.is_dir, imported(data / "catalogues", name, scratch / name).iterdir()))
    if name == "wikipedia":
        links = published / "wikipedia-links.csv"
        mscgl.import_table(published / "wikipedia.csv", scratch, label="subject", text="title", edges=links)
    elif name == "traders":
        ratings = pd.read_csv(published / "traders/ratings.csv", dtype=str).query("time < '2013-07'")
        mscgl.import_table(published / "traders/2013-07.csv", scratch, column="days", edges=ratings)
    else:
        table = pd.read_csv(published / "counties.csv")
        columns = list(table.select_dtypes("number").columns.drop(["id", "margin"], errors="ignore"))
        table["label"] = "quarter " + pd.qcut(table["margin"], 4, labels=False).astype(str)
        mscgl.import_table(table, scratch, columns=columns, edges=published / "counties-links.csv")
    return scratch
