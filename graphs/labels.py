"""Labels as people and their spreadsheets write them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.values import labels_in

NOTHING = re.compile(
    r"#(N/A|N/D|N/B|NV|Н/Д)|Err:\d{3}|\\N|NULL|null|\(null\)|NaN|nan|<NA>"
    r"|#[¡¿]?(DIV/0|REF|RIF|BEZUG|VALUE|VALEUR|VALORE?|WERT|NAME|NOME?|NOMBRE|NUM|ZAHL|NULL|SPILL|CALC|ERROR)[!?]"
)
"""A spreadsheet's errors in several languages, and what databases and pandas write for an empty cell."""
_DOUBTFUL = ("-1", "-1.0", "N/A", "n/a", "-", "?")
_NO_GROUP = re.compile(
    r"\W*|n[./]?a\.?|n\. a\.|k\. ?a\.|none|null|nil|nan|unknown|undefined|unspecified|missing|tb[ad]|"
    r"not (applicable|available|specified|set)|does not apply|unbranded|generic|no[ -]?(brand|name)"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def plain_label(label: str) -> str:
    """One form for the spellings that cannot mean different classes, such as `310` and `310.0`."""
    visible = unicodedata.normalize("NFC", label).translate(_INVISIBLE).replace("\u00a0", " ").strip()
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", visible)


def loose_label(label: str) -> str:
    """One form for the spellings that differ only in letter case or width, spaces, or a closing stop."""
    folded = unicodedata.normalize("NFKC", plain_label(label)).casefold()
    return "".join(folded.split()).rstrip(".,;:。")


def group_name(cell: str) -> str:
    """One form for the spellings of a shared value, and "" for the marks that stand for none."""
    name = " ".join(unicodedata.normalize("NFKC", plain_label(cell)).lower().split())
    return "" if NOTHING.fullmatch(cell) or _NO_GROUP.fullmatch(name.strip("()[]<>")) else name


def families_of(cells: Sequence[str]) -> list[str]:
    """A `group` column as `RawGraph.families`."""
    names = {cell: group_name(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def similar_labels(labels: Iterable[str]) -> list[list[str]]:
    """The groups of distinct labels that share their loose form."""
    return _groups(labels, loose_label)


def refuse_lists(labels: Iterable[str], where: str) -> None:
    """Each list or object would become a class of its own."""
    if lists := [label for label in dict.fromkeys(labels) if labels_in(label) is not None]:
        raise InputError(
            f"{where}: labels such as {listed(map(quoted, lists[:3]))} are lists or objects; "
            "put just one class in each cell"
        )


def tidy_labels(labels: pd.Series, settings: DataSettings, notes: list[str]) -> pd.Series:
    """Each class under one spelling, and "" for what stands for no label."""
    codes, written = pd.factorize(labels)
    totals = dict(zip(written, np.bincount(codes).tolist(), strict=True))
    blank = {"", *map(plain_label, settings.no_label)}
    spelling = {label: label.strip() for label in totals}
    spelling |= {
        label: "" for label in totals if plain_label(label) in blank or NOTHING.fullmatch(label.strip())
    }
    if marks := [label for label in totals if label.strip() and not spelling[label]]:
        nodes = count(sum(totals[label] for label in marks), "node")
        notes.append(f"read as no label, for {nodes}: {listed(map(quoted, marks))}")

    named = [label for label in totals if spelling[label]]
    same = similar_labels(named) if settings.merge_similar_labels else _groups(named, plain_label)
    for group in same:
        sizes: Counter[str] = Counter()
        for label in group:
            sizes[label.strip()] += totals[label]
        chosen = sizes.most_common(1)[0][0] if settings.merge_similar_labels else plain_label(group[0])
        spelling |= dict.fromkeys(group, chosen)
    if same:
        notes.append(f"spellings of one label, read as one class: {_described(same)}")
    classes = set(spelling.values()) - {""}
    if apart := similar_labels(classes):
        notes.append(
            f"labels that are nearly the same, kept as separate classes: {_described(apart)}; "
            "correct them, or set data.merge_similar_labels=true"
        )
    notes += [
        f"{quoted(mark)} is read as a class; if it means no label, set data.no_label={_typed(mark)}"
        for mark in _DOUBTFUL
        if mark in classes and len(classes) > 2
    ]
    if (false := [name for name in classes if name.lower() == "false"]) and "true" not in map(
        str.lower, classes
    ):
        notes.append(
            f"{quoted(false[0])} is read as a class; if it means no label, set data.no_label=\"'{false[0]}'\""
        )
    return pd.Series(pd.array(list(spelling.values()), labels.dtype).take(codes), labels.index)


def _groups(labels: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in sorted(set(labels)):
        groups[key(label)].append(label)
    return [group for shared, group in groups.items() if shared and len(group) > 1]


def _described(groups: Iterable[list[str]]) -> str:
    return listed(" / ".join(map(quoted, group)) for group in groups)


def _typed(mark: str) -> str:
    """As a shell and YAML need it."""
    return mark if len(mark) > 1 else f"\"'{mark}'\""
