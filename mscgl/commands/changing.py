"""The small changes to a run: `relabel`, `undo` and `forget`, and what they share with `update`."""

import contextlib
import difflib
from collections.abc import Iterator
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.encoders.cache import erase_cached
from mscgl.graphs.values.labels import plain_label
from mscgl.reporting import report
from mscgl.runs import audits
from mscgl.runs.folder import locked, open_store
from mscgl.runs.results import Ledger
from mscgl.runs.settings import run_settings
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Change


@contextlib.contextmanager
def changing(run: str | Path) -> Iterator[ParameterStore]:
    """Hold a run's store, and afterwards bring its results and report up to date."""
    folder = Path(run).expanduser()
    store = open_store(folder)
    with locked(folder):
        Ledger(folder)  # if that is damaged, nothing is changed
        yield store
        ledger = Ledger(folder)
        ledger.prune(store.versions())
        ledger.publish(store.manifest())
        report(folder)


def relabel(run: str | Path, task: str, old: str, new: str) -> bool:
    """Rename a class, or merge it into `new` if the task has that. Returns whether it was a merge.

    Rows that still carry the old name are read as the new one from then on.
    """
    with changing(run) as store:
        card = store.manifest().task(task).card
        spelled = {plain_label(name): name for name in card.classes}
        old, new = (spelled.get(plain_label(str(name)), str(name).strip()) for name in (old, new))
        if card.renamed.get(old) == new or (old == new and old in card.classes):
            return False
        if old not in card.classes:
            close = difflib.get_close_matches(old, card.classes) or card.classes
            raise InputError(f"{task} has no class {quoted(old)}; it has {listed(map(quoted, close))}")
        if not new:
            raise InputError("the new name is empty")
        merges = new in card.classes
        if merges and len(card.classes) == 2:
            raise InputError(f"{task} would be left with one class; `mscgl forget` drops a task")
        classes = [new if name == old else name for name in card.classes if not (merges and name == old)]
        places = {name: place for place, name in enumerate(classes)} | {old: classes.index(new)}
        renamed = {was: new if now == old else now for was, now in card.renamed.items() if was != new} | {
            old: new
        }
        outputs = tuple(places[name] for name in card.output_names)
        card = card.model_copy(update={"classes": tuple(classes), "outputs": outputs, "renamed": renamed})
        store.amend([card], Change(what=f"relabel {task} {quoted(old)} {quoted(new)}"))
    return merges


def undo(run: str | Path, to: int | None = None) -> str:
    """Return to a version of `history`, or to the one before the last change. Returns what was undone."""
    with changing(run) as store:
        return store.undo(to)


def forget(run: str | Path, task: str, *, erase: bool = False) -> list[str]:
    """Drop a task. Returns the tasks that build on its blocks, which therefore stay in the store.

    It stays in the run's earlier versions, unless `erase`. That also empties the feature cache.
    """
    with changing(run) as store:
        if erase:  # first, since only the store knows the task's encoders
            encoders = run_settings(run=store.folder.parent).encoders
            for record in (one.task(task) for one in store.versions() if task in one.names):
                erase_cached(encoders, record.card.sources)
                audits.erase(store.folder.parent)
        return store.forget(task, erase)
