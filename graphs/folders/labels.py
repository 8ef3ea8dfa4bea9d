"""A column of labels, under the settings that say which spellings are one class."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.values.labels import NOTHING, loose_label, plain_label, similar_labels

_DOUBTFUL = ("-1", "-1.0", "N/A", "n/a", "-", "?")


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
    same = similar_labels(named, loose_label if settings.merge_similar_labels else plain_label)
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


def _described(groups: Iterable[list[str]]) -> str:
    return listed(" / ".join(map(quoted, group)) for group in groups)


def _typed(mark: str) -> str:
    """As a shell and YAML need it."""
    return mark if len(mark) > 1 else f"\"'{mark}'\""
