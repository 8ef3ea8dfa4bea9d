"""Which labelled nodes train, validate and test."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.hashing import mixed
from mscgl.base.problems import Problems, count, listed, quoted
from mscgl.graphs.data.targets import CLASSES, TargetKind
from mscgl.graphs.data.task import Graph, Labelled, Task, TrainingTask, labelled_as
from mscgl.graphs.values.times import shown_time

NONE, TRAIN, VAL, TEST = range(4)
PART_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}
SPELLINGS = {
    "": NONE,
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}
SMALLEST_CLASS = 4
"""The fewest nodes that can be split 4:2:2."""
_MOST_CELLS = 2_000_000_000


@dataclass(frozen=True)
class Split:
    """A task's labels, divided."""

    classes: tuple[str, ...]
    train: Labelled
    val: Labelled
    test_nodes: np.ndarray
    test_labels: tuple[str, ...]
    class_counts: dict[str, int]
    """Labelled nodes by class or tag, in any part or none."""
    parts: np.ndarray
    """[nodes] int8: the part that each node is in."""
    groups: np.ndarray
    """[nodes], as `Labelled.groups`."""
    given: bool
    """Whether the user made it. Only then are its test labels never learned."""
    notes: tuple[str, ...]
    kind: TargetKind = CLASSES

    @property
    def sizes(self) -> dict[str, int]:
        return {"train": len(self.train.nodes), "val": len(self.val.nodes), "test": len(self.test_nodes)}

    @property
    def target(self) -> str:
        """In words."""
        size = len(self.classes)
        return {"label": f"{size} classes", "tags": f"{size - 1} tags", "number": "a number"}[
            self.kind.column
        ]

    def task(self, name: str, graph: Graph) -> Task:
        training = TrainingTask(
            name, graph, self.classes, self.train, self.val, tested=self.test_nodes, kind=self.kind
        )
        return Task(training, self.test_nodes, self.test_labels, self.groups)


def split_labels(
    ids: Sequence[str],
    labels: pd.Series,
    parts: np.ndarray | None,
    seed: int,
    where: str,
    notes: list[str],
    recorded: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
    kind: TargetKind = CLASSES,
) -> Split:
    """Follow `parts`, or else split 4:2:2, by each class's `groups` or by `times`. "" is no label.

    Where `parts` leaves the choice, a node stays in the part that was `recorded` for it.
    Training and validation never depend on the label of a node that `parts` holds out for testing.
    """
    recorded, noted = np.full(len(ids), NONE, np.int8) if recorded is None else recorded, len(notes)
    learned = np.ones(len(ids), bool) if parts is None else parts != TEST
    codes, uniques = pd.factorize(kind.type.strata(labels, learned), sort=True)
    names, written = np.asarray(uniques, dtype=object), np.asarray(labels, dtype=object)
    labelled, class_counts = written != "", kind.type.counts(written.tolist())
    if len(distinct := names[names != ""]) < 2:
        one, several = ("class", "classes") if kind.type.single else ("value", "values")
        found = f"one {one} only, {quoted(written[labelled][0])}" if len(distinct) else "no labels"
        raise InputError(f"{where}: {found}; a task needs two or more {several}")

    given = parts is not None and bool(parts.any())
    parts = _complete(parts, labelled, notes) if given and parts is not None else labelled * np.int8(TRAIN)
    groups = _usable(groups, np.flatnonzero(np.isin(parts, (TRAIN, VAL))), codes, notes)
    hold_out = functools.partial(_hold_out, parts, ids, None if kind.shared else codes, groups, seed)
    if times is not None:
        hold_out = functools.partial(_hold_out_latest, parts, ids, groups, times, notes)
    each = "each class's" if times is None else "the"
    if not given:
        hold_out(recorded, with_test=True)
        if small := [f"{quoted(name)} ({n})" for name, n in class_counts.items() if n < SMALLEST_CLASS]:
            notes.append(f"classes too small to split 4:2:2, so hardly learned: {listed(small)}")
    else:
        if not (parts == VAL).any():
            hold_out(np.where(recorded == TEST, NONE, recorded), with_test=False)
            notes.append(f"no node is marked val, so a third of {each} training nodes validate")
        _note_gaps(parts, codes, names, notes if kind.type.single else [])
        if twins := int(np.isin(groups[parts == TEST], groups[np.isin(parts, (TRAIN, VAL))]).sum()):
            notes.append(f"marked test, but of one group with a node that is learned: {count(twins, 'node')}")

    if recorded.any() and not (parts == VAL).any():
        hold_out(np.zeros_like(parts), with_test=False)
        notes.append("no earlier validation node is left, so a third of each class's training nodes validate")

    trained = names[np.unique(codes[parts == TRAIN])]
    if len(trained) < 2:
        found = f"one class only, {quoted(trained[0])}," if len(trained) else "no labelled node"
        raise InputError(f"{where}: {found} is marked train; training needs two or more classes")
    if not (parts == VAL).any():
        raise InputError(
            f"{where}: every class is too small to split, with one node to train on and none to validate: "
            + listed(map(quoted, trained))
        )
    if not (parts == TEST).any():
        notes.append("there are no labelled test nodes, so test accuracy cannot be measured")

    train, val, test = (np.flatnonzero(parts == part) for part in PART_NAMES)
    target = kind.of(kind.type.outputs(written[np.append(train, val)].tolist()))
    if not kind.type.single and target.width * len(ids) > _MOST_CELLS:
        raise InputError(f"{where}: {target.width:,} tags times {len(ids):,} rows is past {_MOST_CELLS:,}")
    return Split(
        classes=target.names,
        train=labelled_as(target, train, written[train].tolist(), groups[train]),
        val=labelled_as(target, val, written[val].tolist(), groups[val]),
        test_nodes=test,
        test_labels=tuple(written[test]),
        kind=kind,
        class_counts=class_counts,
        parts=parts,
        groups=groups,
        given=given,
        notes=tuple(notes[noted:]),
    )


def _usable(groups: np.ndarray | None, pool: np.ndarray, codes: np.ndarray, notes: list[str]) -> np.ndarray:
    """The groups, unless those of the `pool` are too few to hold any out."""
    alone = np.arange(len(codes))
    if groups is None or (distinct := len(np.unique(groups[pool]))) == len(pool):
        return alone if groups is None else groups
    found = f"{count(len(pool), 'labelled node')} are {count(distinct, 'group')}, such as a product's sizes"
    if distinct < SMALLEST_CLASS or Labelled(pool, codes[pool], groups[pool]).lone().all():
        notes.append(f"{found}: too few to hold out whole, so no figure says how new groups would fare")
        return alone
    notes.append(f"{found}; each is held out whole")
    return groups


def _hold_out(
    parts: np.ndarray,
    ids: Sequence[str],
    codes: np.ndarray | None,
    groups: np.ndarray,
    seed: int,
    recorded: np.ndarray,
    with_test: bool,
) -> None:
    """Move some groups from training to validation, and to testing.

    A group goes by one of its nodes, a recorded one if it has any. Nodes are taken in the order of a seeded
    hash of their id, so the split ignores the order of the rows. With no `codes` that hash alone decides, so
    a table's targets share one split.
    """
    pool, key = np.flatnonzero(parts == TRAIN), f"{seed % 16**16:016x}"
    luck = pd.util.hash_array(np.asarray(ids, dtype=object)[pool], hash_key=key, categorize=False)
    order = np.lexsort((mixed(luck), recorded[pool] == NONE))  # by `luck`, large groups would come first
    pool, luck = pool[order], luck[order]
    _, first, places = np.unique(groups[pool], return_index=True, return_inverse=True)
    leaders = pool[first]
    if codes is None:
        dealt = np.take([TRAIN, VAL, TRAIN, TEST], (luck[first] % np.uint64(3 + with_test)).astype(int))
        parts[pool] = np.where(recorded[leaders] == NONE, dealt, recorded[leaders])[places]
    else:
        parts[pool] = _dealt(codes[leaders], recorded[leaders], luck[first], seed, with_test)[places]


def _hold_out_latest(
    parts: np.ndarray,
    ids: Sequence[str],
    groups: np.ndarray,
    times: np.ndarray,
    notes: list[str],
    recorded: np.ndarray,
    with_test: bool,
) -> None:
    """Rows of one time stay together unless they are far too many. One that has no time trains.

    `recorded` is passed over, since what was the latest no longer is.
    """
    for part, share in [(TEST, 1 / 4)] * with_test + [(VAL, 1 / 3)]:
        pool = np.flatnonzero((parts == TRAIN) & np.isfinite(times))
        luck = pd.util.hash_array(np.asarray(ids, dtype=object)[groups[pool]], categorize=False)
        order = np.lexsort((luck, times[pool]))
        pool, luck = pool[order], luck[order]
        for keys in (times[pool], luck):
            sizes = len(pool) - 1 - np.flatnonzero(keys[1:] != keys[:-1])
            size = min(sizes.tolist(), key=lambda size: abs(size - share * len(pool)), default=0)
            if share / 4 <= size / max(1, len(pool)) <= 2 * share:
                break
        if size:
            parts[pool[-size:]] = part
            notes.append(f"by time, {PART_NAMES[part]} starts at {shown_time(times[pool[-size]])}")


def _dealt(
    codes: np.ndarray, recorded: np.ndarray, luck: np.ndarray, seed: int, with_test: bool
) -> np.ndarray:
    """Recorded groups keep their part, and the others make up what each part lacks of its share.

    The parts take turns, and each class goes on where the last one stopped. So a class of one group is tested
    as often as any other, and the test rows have as many unseen classes as new rows will.
    """
    size = np.bincount(codes)
    turns = [TRAIN, VAL, TRAIN, TEST] if with_test else [TRAIN, VAL, TRAIN]
    order = np.random.default_rng(seed).permutation(np.flatnonzero(size))
    start = np.zeros_like(size)
    start[order] = size[order].cumsum() - size[order]
    if (size > 1).sum() < 2:  # two classes must train
        start[np.argsort(-size, kind="stable")[: 2 if size.max() > 1 else None]] = 0
    shares = np.zeros((TEST + 1, len(size)), int)
    for turn, part in enumerate(turns):
        shares[part] += (size + (start - turn - 1) % len(turns)) // len(turns)
    train, val, test = (
        np.maximum(shares[part] - np.bincount(codes[recorded == part], minlength=len(size)), 0)
        for part in PART_NAMES
    )
    parts, pool = recorded.copy(), np.flatnonzero(recorded == NONE)
    fresh, lacking = np.bincount(codes[pool], minlength=len(size)), np.maximum(train + val + test, 1)
    pool = pool[np.lexsort((luck[pool], codes[pool]))]
    own = codes[pool]
    rank = np.arange(len(pool)) - np.searchsorted(own, own)
    parts[pool] = TRAIN
    parts[pool[rank < ((test + val) * fresh // lacking)[own]]] = VAL
    parts[pool[rank < (test * fresh // lacking)[own]]] = TEST
    return parts


def _complete(parts: np.ndarray, labelled: np.ndarray, notes: list[str]) -> np.ndarray:
    """The parts without the nodes that have no label."""
    for part, name in PART_NAMES.items():
        if bare := int(((parts == part) & ~labelled).sum()):
            notes.append(f"marked {name} but unlabelled, so left out of that part: {count(bare, 'node')}")
    if unused := int(((parts == NONE) & labelled).sum()):
        notes.append(f"labelled but in no split, so the label is not used: {count(unused, 'node')}")
    return np.where(labelled, parts, NONE)


def _note_gaps(parts: np.ndarray, codes: np.ndarray, names: np.ndarray, notes: list[str]) -> None:
    train, val, test = (np.bincount(codes[parts == part], minlength=len(names)) > 0 for part in PART_NAMES)
    if (untrained := (val | test) & ~train).any():
        notes.append(f"classes with no training node, never learned: {listed(map(quoted, names[untrained]))}")
    if (unchecked := train & ~val).any():
        notes.append(f"classes with no validation node: {listed(map(quoted, names[unchecked]))}")


def read_parts(nodes: pd.DataFrame, path: Path) -> np.ndarray:
    """The `split` column as part numbers."""
    if "split" not in nodes:
        return np.full(len(nodes), NONE, np.int8)
    parts = spelled_parts(nodes["split"])
    problems = Problems()
    problems.add_rows(
        path,
        nodes.index[parts.isna()],
        lambda row: f"split {quoted(nodes.at[row, 'split'])} is not train, val, test or empty",
    )
    problems.raise_if_any()
    return parts.to_numpy(np.int8)


def spelled_parts(cells: pd.Series) -> pd.Series:
    """Part numbers, and NaN for a word that names no part."""
    codes, words = pd.factorize(cells)
    return pd.Series(np.array([SPELLINGS.get(word.lower(), np.nan) for word in words])[codes], cells.index)
