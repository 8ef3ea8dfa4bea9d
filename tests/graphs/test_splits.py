import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base.errors import InputError
from mscgl.graphs.data.splits import TRAIN, split_labels
from mscgl.graphs.tables import TEXT


def split(labels, parts=None, seed=0, ids=None, recorded=None, groups=None):
    """One character a node. In `labels` a dot is no label; `parts` has t, v, e (for test) or a dot."""
    notes = []
    series = pd.Series([label.strip(".") for label in labels], dtype=TEXT)
    numbers = None if parts is None else np.array([".tve".index(part) for part in parts], np.int8)
    ids = ids or [f"n{at}" for at in range(len(labels))]
    return split_labels(ids, series, numbers, seed, "nodes.csv", notes, recorded, groups), "\n".join(notes)


@pytest.mark.parametrize(("size", "expected"), [(8, [4, 2, 2]), (100, [50, 25, 25])])
def test_each_class_is_split_4_2_2(size, expected):
    result, notes = split("a" * size + "b" * 8 + "...")
    own = [(result.train.labels == 0).sum(), (result.val.labels == 0).sum(), result.test_labels.count("a")]
    assert (own, notes) == (expected, "")
    assert sorted([*result.train.nodes, *result.val.nodes, *result.test_nodes]) == list(range(size + 8))


@given(st.integers(0, 1000))
def test_tiny_classes_are_named_and_tested_as_often_as_others(seed):
    result, notes = split("a" * 8 + "b" * 8 + "".join(map(chr, range(0x100, 0x128))), seed=seed)
    assert result.sizes == {"train": 28, "val": 14, "test": 14}
    assert len(set(result.test_labels) - set(result.classes)) == 10
    assert "too small to split 4:2:2, so hardly learned: 'Ā' (1)" in notes


@given(st.lists(st.integers(1, 6), min_size=12, max_size=40), st.integers(0, 40), st.booleans())
def test_a_group_is_in_one_part_whatever_was_recorded(sizes, seed, with_record):
    groups = np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
    labels = "".join("ab"[place % 2] * size for place, size in enumerate(sizes))
    recorded = split(labels, seed=seed + 1)[0].parts if with_record else None
    parts = split(labels, seed=seed, recorded=recorded, groups=groups)[0].parts
    assert parts.all()
    assert (parts == parts[groups]).all()


def test_the_split_follows_the_seed_and_not_the_order_of_the_rows():
    labels, ids = "ab" * 40, [f"n{at}" for at in range(80)]
    first = split(labels)[0].test_nodes.tolist()
    assert sorted(79 - split(labels[::-1], ids=ids[::-1])[0].test_nodes) == first
    assert split(labels, seed=1)[0].test_nodes.tolist() != first
    assert split(labels, "." * 80)[0].test_nodes.tolist() == first


@given(st.text("0abz.", min_size=6, max_size=6), st.sampled_from(["ttttttvv", "tttttttt"]))
def test_test_labels_never_reach_training(test_labels, parts):
    def training(held_out):
        result, _ = split("abababab" + held_out, parts + "e" * 6)
        return result.classes, [
            array.tolist()
            for part in (result.train, result.val)
            for array in (part.nodes, part.y, part.groups)
        ]

    assert training(test_labels) == training("aaabbb")


def test_gaps_in_a_given_split_are_mended_and_noted():
    result, notes = split("aaabbb.a", "ttttttt.")
    assert result.sizes == {"train": 4, "val": 2, "test": 0}
    for note in ("no node is marked val", "no labelled test", "marked train but unlabelled", "in no split"):
        assert note in notes
    result, notes = split("abacd", "ttvve")
    assert (result.classes, result.test_labels) == (("a", "b", "c"), ("d",))
    assert "never learned: 'c', 'd'" in notes
    assert "no validation node: 'b'" in notes


@pytest.mark.parametrize(
    ("labels", "parts", "message"),
    [
        ("...", None, "no labels"),
        ("abc", None, "every class is too small"),
        ("aabb", "ttve", "one class only, 'a', is marked train"),
        ("aabb", "vvee", "no labelled node is marked train"),
    ],
)
def test_what_cannot_be_learned_is_refused(labels, parts, message):
    with pytest.raises(InputError, match=message):
        split(labels, parts)


@given(st.text("ab.", max_size=40), st.integers(0, 40), st.booleans())
def test_added_rows_move_no_old_row_and_fill_each_part(added, seed, marked):
    def parts(labels):
        return "t" * len(labels) if marked else None

    old = split("ab" * 5, parts("ab" * 5), seed)[0].parts
    labels = "ab" * 5 + added
    grown = split(labels, parts(labels), seed + 1, recorded=np.pad(old, (0, len(added))))[0]
    assert grown.parts[:10].tolist() == old.tolist()
    for name, size in split(labels, parts(labels))[0].sizes.items():
        assert abs(grown.sizes[name] - size) <= 2


def test_the_users_split_wins_over_the_record_and_a_record_cannot_leave_nothing_to_validate():
    trained = np.full(8, TRAIN, np.int8)
    assert split("abababab", "ttvvee.t", recorded=trained)[0].parts.tolist() == [1, 1, 2, 2, 3, 3, 0, 1]
    result, notes = split("abababab", recorded=trained)
    assert result.sizes == {"train": 5, "val": 3, "test": 0}
    assert "no earlier validation node is left" in notes
