"""The small changes to a run: `relabel`, `undo` and `forget`, and what they share with `update`."""

import contextlib
import difflib
from collections.abc import Iterator
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.targets import Numbers, Paths
from mscgl.graphs.data.targets.tags import NO_TAG
from mscgl.graphs.encoders.cache import erase_cached
from mscgl.graphs.values.labels import plain_label
from mscgl.reporting import report
from mscgl.runs import audits
from mscgl.runs.folder import locked, open_store
from mscgl.runs.remote import run_folder
from mscgl.runs.results import Ledger
from mscgl.runs.settings import run_settings
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Change


@contextlib.contextmanager
def changing(run: str | Path) -> Iterator[ParameterStore]:
    """Hold a run's store, and afterwards bring its results and report up to date."""
    folder = run_folder(run)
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

    Rows that still carry the old name are read as the new one from then on. A path takes along all those
    below it.
    """
    with changing(run) as store:
        card = store.manifest().task(task).card
        if isinstance(target := card.target, Numbers):
            raise InputError(f"{task} predicts a number, so it has no class to rename")
        spelled = {plain_label(name): name for name in card.classes if name != NO_TAG}
        tidy = target.start if isinstance(target, Paths) else str.strip
        old, new = (spelled.get(plain_label(tidy(str(name))), tidy(str(name))) for name in (old, new))
        moved = {old: new} if old in spelled.values() else {}
        if isinstance(target, Paths):
            below = (name for name in card.classes if name.startswith(old + target.separator))
            moved |= {name: new + name.removeprefix(old) for name in below}
        if (not moved and card.renamed.get(old) == new) or (old == new and moved):
            return False
        if not moved:
            close = difflib.get_close_matches(old, card.classes) or card.classes
            raise InputError(f"{task} has no class {quoted(old)}; it has {listed(map(quoted, close))}")
        if not new or (not target.single and (";" in new or new == NO_TAG)):
            raise InputError(f"{quoted(new)} cannot be a tag" if new else "the new name is empty")
        staying = set(card.classes) - moved.keys()
        classes = [moved.get(name, name) for name in card.classes if moved.get(name) not in staying]
        if len(classes) < 2:
            raise InputError(f"{task} would be left with one class; `mscgl forget` drops a task")
        places, merges = {name: place for place, name in enumerate(classes)}, len(classes) < len(card.classes)
        renamed = {was: moved.get(now, now) for was, now in card.renamed.items()} | moved
        renamed = {was: now for was, now in renamed.items() if was not in places}
        outputs = tuple(places[moved.get(name, name)] for name in card.output_names)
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
