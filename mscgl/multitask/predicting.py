"""Label new graphs with a model from `fit`. This needs no labels and no Ray."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.graphs.collections.reading import Graphs, read_dataset
from mscgl.graphs.tables import write_table
from mscgl.graphs.values.numbers import Mark
from mscgl.multitask.records import MODEL_FILE
from mscgl.trainers.multitask.saving import load


@dataclass(frozen=True)
class Predictions:
    """A row for each node and each graph, in the input's order. A head that the model lacks leaves blanks."""

    nodes: pd.DataFrame
    """`id`, `graph`, `prediction`, `confidence`."""
    graphs: pd.DataFrame
    """`id`, `prediction`, `confidence`. A number has `low` and `high` in place of the last."""
    notes: tuple[str, ...] = ()
    """How the files were read."""


def predict(
    model: str | Path, data: Graphs, out: str | Path | None = None, *, decimal: Mark | None = None
) -> Predictions:
    """Label the data with the model in a folder. With `out`, also write nodes.csv and graphs.csv there."""
    model = Path(model).expanduser()
    path = model if model.is_file() else model / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{model}: has no {MODEL_FILE}; `mscgl multitask fit` makes one")
    saved = load(path)
    dataset = read_dataset(data, saved.description.attribute_names, decimal)
    probabilities = saved.model.probabilities(dataset.graphs.without_labels())
    owners = np.repeat(dataset.graph_ids, np.diff(dataset.graphs.node_offsets))
    tables = {
        "node": pd.DataFrame({"id": dataset.node_ids, "graph": owners[dataset.node_numbers]}),
        "graph": pd.DataFrame({"id": dataset.graph_ids}),
    }
    for table in tables.values():
        table["prediction"], table["confidence"] = "", np.nan
    for head, names in saved.description.classes.items():
        values = probabilities[head][dataset.node_numbers if head == "node" else slice(None)]
        if head in saved.model.scales:
            columns = dict(zip(("prediction", "low", "high"), values.T, strict=True))
            tables[head] = tables[head].drop(columns="confidence").assign(**columns)
            continue
        tables[head]["prediction"] = np.array(names, dtype=object)[values.argmax(axis=1)]
        tables[head]["confidence"] = values.max(axis=1).round(4)
    if out is not None:
        _write({Path(out).expanduser() / f"{head}s.csv": table for head, table in tables.items()}, data)
    return Predictions(tables["node"], tables["graph"], dataset.notes)


def _write(tables: dict[Path, pd.DataFrame], data: Graphs) -> None:
    """The outputs have the names of input tables, so only earlier predictions are replaced."""
    for path, table in tables.items():
        if isinstance(data, str | Path) and path.parent.resolve() == Path(data).expanduser().resolve():
            raise InputError(f"{path.parent}: holds the data; choose another --out folder")
        if path.is_file():
            with path.open("rb") as file:
                if file.readline(100).strip() != ",".join(table.columns).encode():
                    raise InputError(f"{path}: is not a file of predictions; choose another --out folder")
    for path, table in tables.items():
        write_table(table, path)
