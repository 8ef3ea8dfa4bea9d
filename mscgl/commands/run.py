"""A run folder, as a model that answers every task it has learned. None of this needs Ray."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.terminal import Terminal
from mscgl.graphs.folders.streams import task_name
from mscgl.graphs.tables import write_table
from mscgl.reporting import report
from mscgl.runs.folder import CONFIG_FILE, locked
from mscgl.runs.results import Ledger, Results
from mscgl.runs.settings import run_settings
from mscgl.runs.sources import GraphSource, load_graph
from mscgl.trainers.footprint import machine_memory
from mscgl.trainers.store import ParameterStore

if TYPE_CHECKING:
    from mscgl.trainers.predictor import Outputs

_DECIMALS = 6


class Run:
    """Always reads the folder as it is now, so it may be used while `learn` adds to it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.store = ParameterStore(self.folder / "store")
        if not (self.store.folder.is_dir() or (self.folder / CONFIG_FILE).is_file()):
            raise InputError(f"{self.folder} is not a run folder: `mscgl learn STREAM --out RUN` makes one")

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def tasks(self) -> list[str]:
        """In the order learned."""
        return self.store.manifest().names

    @property
    def results(self) -> Results:
        """What `results.json` holds."""
        return Ledger(self.folder).results(self.store.manifest())

    def predict(
        self,
        graph: GraphSource,
        task: str | None = None,
        *,
        out: str | Path | None = None,
        probabilities: bool = False,
        embeddings: str | Path | None = None,
        settings: Overrides = (),
        quiet: bool = True,
    ) -> pd.DataFrame:
        """`id`, `prediction` and `confidence` for each node of a task folder or a PyG `Data`, in its order.

        `task` defaults to the folder's name. `probabilities` adds a column `p(CLASS)` for each class. `out`
        and `embeddings` name a CSV file for the table and a `.npy` file for the node embeddings.
        """
        for path in filter(None, (out, embeddings)):
            self._protect(Path(path), graph)
        ids, classes, outputs, vectors = self._outputs(graph, task, settings, quiet)
        numbers = {"confidence": outputs.confidence}
        if probabilities and outputs.probabilities is not None:
            numbers |= {
                f"p({name})": column for name, column in zip(classes, outputs.probabilities.T, strict=True)
            }
        table = pd.DataFrame(
            {"id": ids, "prediction": np.array(classes, object)[outputs.predicted]}
            | {name: column.astype(float).round(_DECIMALS) for name, column in numbers.items()}
        )
        if out:
            write_table(table, Path(out))
        if embeddings:
            np.save(buffer := io.BytesIO(), vectors)
            write_atomically(Path(embeddings), buffer.getvalue())
        return table

    def embed(self, graph: GraphSource, task: str | None = None, *, settings: Overrides = ()) -> np.ndarray:
        """[nodes, model.fusion]: what the task's head reads."""
        return self._outputs(graph, task, settings, quiet=True)[3]

    def forget(self, task: str) -> list[str]:
        """Drop a task. Returns the tasks that build on its blocks, which therefore stay in the store."""
        with locked(self.folder):
            heirs = self.store.forget(task)
            Ledger(self.folder).publish(self.store.manifest())
            report(self.folder)
        return heirs

    def _outputs(
        self, source: GraphSource, task: str | None, overrides: Overrides, quiet: bool
    ) -> tuple[list[str], tuple[str, ...], "Outputs", np.ndarray]:
        config = self.folder / CONFIG_FILE
        settings = run_settings(config=config if config.exists() else None, settings=overrides)
        stored = self.store.load(task or self._default_task(source))
        sources = {name: record.source for name, record in stored.card.inputs.items()}
        with Terminal(quiet) as terminal:
            graph = load_graph(source, sources, settings, terminal)
        from mscgl.trainers.predictor import Predictor  # after the input's checks, as torch is slow to import

        predictor = Predictor(stored)
        scene = predictor.scene(graph, memory=machine_memory(settings.scale))
        return (
            graph.ids,
            stored.card.classes,
            predictor(scene, whole=True),
            predictor.embed(scene, settings.model.fusion),
        )

    def _default_task(self, source: GraphSource) -> str:
        name = task_name(Path(source)) if isinstance(source, str | Path) else getattr(source, "name", None)
        if name not in self.tasks:
            known = ", ".join(self.tasks) or "none yet"
            raise InputError(f"{self.folder} has no task {name!r}. Name one with --task; it has {known}")
        return name

    def _protect(self, path: Path, source: GraphSource) -> None:
        """Output must not land where it would replace an input, or be taken for one."""
        path = path.resolve()
        in_task = isinstance(source, str | Path) and path.parent == Path(source).resolve()
        is_input = in_task and (path.stem.lower() in ("nodes", "edges") or path.suffix.lower() == ".npy")
        if is_input or path.is_dir() or path.is_relative_to(self.store.folder.resolve()):
            raise InputError(f"cannot write to {path}: choose a file outside the task's folder and the store")


def load(run: str | Path) -> Run:
    """Open a run folder."""
    return Run(run)


def predict(
    run: str | Path,
    graph: GraphSource,
    task: str | None = None,
    *,
    out: str | Path | None = None,
    probabilities: bool = False,
    embeddings: str | Path | None = None,
    settings: Overrides = (),
) -> pd.DataFrame:
    """`load(run).predict(...)`."""
    return Run(run).predict(
        graph, task, out=out, probabilities=probabilities, embeddings=embeddings, settings=settings
    )


def forget(run: str | Path, task: str) -> list[str]:
    """`load(run).forget(task)`."""
    return Run(run).forget(task)
