"""A run folder, as a model that answers every task it has learned. None of this needs Ray."""

import contextlib
import functools
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.errors import InputError
from mscgl.base.files import Scratch, write_atomically
from mscgl.base.terminal import Terminal
from mscgl.cluster.workers import workers
from mscgl.commands.changing import forget, relabel, undo
from mscgl.commands.evaluate import evaluate
from mscgl.commands.export import export
from mscgl.commands.history import history
from mscgl.commands.update import update
from mscgl.graphs.encoders.features import Mapper, silent
from mscgl.graphs.tables import write_table
from mscgl.graphs.tables.writing import check_table_name
from mscgl.runs.answering import Answerer
from mscgl.runs.evaluation import Evaluation
from mscgl.runs.folder import open_store, protect
from mscgl.runs.inputs import Input, Listed, TableSource
from mscgl.runs.remote import run_folder
from mscgl.runs.results import Ledger, Results
from mscgl.runs.snapshot import Encoding
from mscgl.runs.updating import Updated


class Run:
    """Its models stay loaded, yet each call sees the folder as it is then, whatever has changed it."""

    def __init__(
        self, folder: str | os.PathLike[str], *, known: str | Path | None = None, settings: Overrides = ()
    ) -> None:
        self.folder, self._known, self._settings = run_folder(folder), known, as_mapping(settings)
        self.store, self._given = open_store(self.folder), folder  # a temporary one lasts while it is held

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
        graph: Input,
        task: str | None = None,
        *,
        out: str | Path | None = None,
        any_task: bool = False,
        known: str | Path | None = None,
        edges: "TableSource | None" = None,
        interactions: "TableSource | None" = None,
        top: int = 1,
        accept: float | None = None,
        audit: float | None = None,
        explain: bool = False,
        probabilities: bool = False,
        embeddings: str | Path | None = None,
        settings: Overrides = (),
        address: str | None = None,
        quiet: bool = True,
    ) -> pd.DataFrame:
        """`id`, `prediction` and `confidence` for each row, in order. Notes are in `.attrs["notes"]`.

        The input is a table or a DataFrame, a task folder, a stream, or PyG `Data`. A row's task is `task`,
        or the one that its folder or task column names, or with `any_task` or no such column the likeliest.
        `known` is a stream of old rows to link to, `accept` a precision, and `top` a number of suggestions.
        `audit` holds back that share of the accepted rows, at random, for a person to label.
        `out` names a file for the table, and `embeddings` a `.npy` file. `address` encodes on a Ray cluster.
        """
        protect([out, embeddings], self.folder, [graph, edges, interactions])
        if out:
            check_table_name(out)
        if embeddings and Path(embeddings).suffix.lower() != ".npy":
            raise InputError(
                f"--embeddings {embeddings}: they are written in NumPy's format, so name a .npy file"
            )
        answerer = self._answerer_for(known, settings)
        with contextlib.ExitStack() as stack:
            mapper: Mapper = map
            if address:
                mapper = stack.enter_context(workers(address, answerer.snapshot().settings.resources)).mapper
            terminal = None if quiet else stack.enter_context(Terminal())
            answers = answerer.answer(
                graph,
                task,
                any_task=any_task,
                top=top,
                accept=accept,
                probabilities=probabilities,
                explain=explain,
                audit=audit,
                edges=edges,
                interactions=interactions,
                encoding=Encoding(mapper, terminal.progress if terminal else silent),
            )
            if terminal and answers.notes:
                terminal.say("\n".join(f"- {note}" for note in answers.notes))
        if embeddings:
            np.save(buffer := io.BytesIO(), answerer.embed(graph, task, Listed(edges, interactions)))
            write_atomically(Path(embeddings).expanduser(), buffer.getvalue())
        if out:
            write_table(answers.table, Path(out).expanduser())
        answers.table.attrs["notes"] = answers.notes
        return answers.table

    def embed(self, graph: Input, task: str | None = None, *, settings: Overrides = ()) -> np.ndarray:
        """[rows, model.fusion]: what the network's head reads or, with no network, projected inputs."""
        return self._answerer_for(None, settings).embed(graph, task)

    def update(self, rows: Input, task: str | None = None, **options: Any) -> list[Updated]:
        """`mscgl.update` on this run."""
        options = {"known": self._known, "settings": self._settings} | options
        return update(self.folder, rows, task, **options)

    def relabel(self, task: str, old: str, new: str) -> bool:
        """`mscgl.relabel` on this run."""
        return relabel(self.folder, task, old, new)

    def evaluate(self, rows: Input, task: str | None = None, **options: Any) -> Evaluation:
        """`mscgl.evaluate` on this run."""
        options = {"known": self._known, "settings": self._settings} | options
        return evaluate(self.folder, rows, task, **options)

    def history(self) -> pd.DataFrame:
        """`mscgl.history` of this run."""
        return history(self.folder)

    def undo(self, to: int | None = None) -> str:
        """`mscgl.undo` on this run."""
        return undo(self.folder, to)

    def forget(self, task: str, *, erase: bool = False) -> list[str]:
        """`mscgl.forget` on this run."""
        return forget(self.folder, task, erase=erase)

    def export(self, task: str, out: str | Path) -> Path:
        """`mscgl.export` of this run."""
        return export(self.folder, task, out)

    def files(self) -> dict[str, bytes]:
        """What it needs to answer and to learn on, by path."""
        paths = [*self.folder.glob("*.*"), *self.folder.glob("store/*")]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths if path.is_file()}

    @classmethod
    def of_files(cls, files: Mapping[str, bytes]) -> "Run":
        """The inverse of `files`, in a temporary folder."""
        folder = Scratch()
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
        return cls(folder)

    @functools.cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self.folder, known=self._known, settings=self._settings)

    def _answerer_for(self, known: str | Path | None, settings: Overrides) -> Answerer:
        if not known and not settings:
            return self._answerer
        return Answerer(
            self.folder, known=known or self._known, settings=self._settings | as_mapping(settings)
        )


def load(run: str | Path, *, known: str | Path | None = None, settings: Overrides = ()) -> Run:
    """Open a run folder. `known` and `settings` then hold for every call."""
    return Run(run, known=known, settings=settings)


def predict(run: str | Path, graph: Input, task: str | None = None, **options: Any) -> pd.DataFrame:
    """`load(run).predict(...)`."""
    return Run(run).predict(graph, task, **options)
