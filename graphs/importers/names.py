"""From a user's name for a task to the name of its folder."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.base.files import content_key
from mscgl.base.problems import quoted
from mscgl.graphs.data.targets import TargetKind
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.tables.headers import header_key
from mscgl.graphs.values.labels import plain_label

MAX_BYTES = 120
_RESERVED = re.compile(
    r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|recipe\.json|(nodes\.|lost\+found|__MACOSX).*"
)
"""On Windows, or in a stream."""


def task_key(value: str) -> str:
    """Values that differ only in letter case or width, spaces or a closing stop are one task."""
    return header_key(unicodedata.normalize("NFKC", plain_label(value))).rstrip(".。") or value


def folder_name(text: str) -> str:
    """One visible folder on any system, which needs no shell quoting and keeps any script's letters."""
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in "_.+#" else "-" for c in plain_label(text))
    name = re.sub("-+", "-", "".join(kept)).encode()[:MAX_BYTES].decode(errors="ignore")
    name = name.lstrip("-.#").rstrip("-.") or "task"
    return f"task-{name}" if _RESERVED.fullmatch(name) else name


def task_ending(kind: TargetKind) -> str:
    """What follows a task's name, where its table has several targets."""
    return f".{folder_name(kind.shared)}".encode()[: MAX_BYTES // 2].decode(errors="ignore") * bool(
        kind.shared
    )


class TaskFinder:
    """Which of some tasks a cell of the task column names."""

    def __init__(self, recipes: Mapping[str, Recipe]) -> None:
        self._recipes = recipes
        self._by_value: dict[str, list[str]] = {}
        for name, recipe in recipes.items():
            for key in {task_key(value) for value in recipe.task_values}:
                self._by_value.setdefault(key, []).append(name)

    def find(self, value: str) -> list[str]:
        """By the values that the tasks stand for, and by name those whose values were not recorded."""
        if found := self._by_value.get(task_key(value)):
            return found
        names = {name.casefold(): name for name, recipe in self._recipes.items() if not recipe.task_values}
        for name in (_distinct_name(value).casefold(), folder_name(value).casefold()):
            if name in names:
                return [names[name]]
        name = names.get(_raw_name(value).casefold(), "")
        return [name] if name and self._recipes[name].raw else []


def folder_names(values: Collection[str], existing: Mapping[str, Recipe], notes: list[str]) -> dict[str, str]:
    """The folder of each value: that of the `existing` task for it, or else one that no other value has.

    Of several spellings of one task, the earliest gives the name.
    """
    finder, taken = TaskFinder(existing), {name.casefold() for name in existing}
    first: dict[str, str] = {}
    folders: dict[str, str] = {}
    given: set[str] = set()
    for value in values:
        first.setdefault(task_key(value), value)
    chosen = set(first.values())
    for value in sorted(values, key=lambda one: (one not in chosen, folder_name(one) != one, one)):
        if (other := first[task_key(value)]) != value:
            notes.append(f"{quoted(other)} and {quoted(value)} are read as one task")
            folders[value] = folders[other]
        elif (found := finder.find(value)) and found[0] not in given:
            folders[value] = found[0]
            given.add(found[0])
        else:
            name = folder_name(value)
            folders[value] = _distinct_name(value) if name.casefold() in taken else name
            taken.add(name.casefold())
    return folders


def numbered(out: Path, names: Sequence[str]) -> list[str]:
    """Number tasks after those already in the stream. A task that is imported again keeps its number."""
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two tasks would both be named {twice[0]}; rename one of the files")
    matches = [re.fullmatch(r"([0-9]+)-(.+)", path.name) for path in (out.iterdir() if out.is_dir() else ())]
    numbers = {match[2]: int(match[1]) for match in matches if match}
    for name in names:
        numbers.setdefault(name, max(numbers.values(), default=0) + 1)
    return [f"{numbers[name]}-{name}" for name in names]


def _distinct_name(value: str) -> str:
    return f"{folder_name(value)}-{content_key(task_key(value).encode()).hex()[:6]}"


def _raw_name(value: str) -> str:
    return re.sub(r"[^\w.+]+", "-", value).encode()[:MAX_BYTES].decode(errors="ignore").strip("-.") or "task"
