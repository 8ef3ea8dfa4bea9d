import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base.errors import InputError, MscglError
from mscgl.graphs.data.task import Source
from mscgl.models.gnn.architecture import Architecture, ModelSettings
from mscgl.search.options import parse_cell
from mscgl.trainers.store import ParameterStore, StoreSettings
from mscgl.trainers.store.card import InputRecord, TaskCard
from mscgl.trainers.store.manifest import Change, StoreError
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import block_keys, find_reference
from mscgl.trainers.store.weights import Block, Delta, Trained, Weights


def trained(store, name, cell="gat/mean/relu+self", encoder=None, contents=None, **settings):
    """A task with random weights, on top of the blocks that the settings give it."""
    choice, model = parse_cell(cell), ModelSettings(width=6)
    architecture = Architecture(cells={"x": (choice, choice)})
    inputs = {"x": InputRecord(source=Source(encoder=encoder), width=4)}
    manifest = store.manifest().without(name)
    random = np.random.default_rng(manifest.generation)
    deltas = [
        Delta(
            key,
            choice,
            find_reference(manifest, key, choice, StoreSettings(**settings)),
            Block(
                np.sort(random.permutation(6)[:2]).astype(np.int32),
                random.normal(size=(1 + choice.self_path, 2, key.shape[1])).astype(np.float32),
            ),
        )
        for key in block_keys(architecture, inputs, model)
    ]
    card = TaskCard(
        name=name,
        fingerprint="f",
        classes=("a", "b"),
        outputs=(0, 1),
        inputs=inputs,
        validation_accuracy=50,
    )
    network = Weights({"head": random.normal(size=3).astype(np.float32)}, deltas=tuple(deltas))
    return Trained(
        card, {"network": network}, {"offsets": np.zeros(2)}, rows(*contents or [ord(name[0]), 1, 2])
    )


def rows(*contents):
    """A training, a validation and a test row."""
    return Rows(
        np.zeros(3, np.uint64), {"x": np.array(contents, np.uint64)}, np.arange(1, 4), np.array([0, 1, -1])
    )


def commit(store, name, retention="exact", change=None, **options):
    task = trained(store, name, **options)
    store.commit(task, retention, store.manifest().generation + 1, change or Change(what="learn"))
    return task.members["network"]


def dense(block):
    return block.select(2, np.arange(6), None)


def contents(store, name):
    stored = store.load(name).members["network"]
    return [stored.arrays["head"].tobytes(), *(dense(block).tobytes() for block in stored.blocks)]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abcd")), min_size=1, max_size=8))
def test_no_history_changes_another_task_or_leaves_a_file_behind(tmp_path_factory, history):
    store, expected = ParameterStore(tmp_path_factory.mktemp("store")), {}
    for forget, name in history:
        if expected.pop(name, None) and forget:
            store.forget(name)
        else:
            commit(store, name)
            expected[name] = contents(store, name)
        manifest = ParameterStore(store.folder).manifest()
        assert manifest.names == list(expected)
        assert {name: contents(store, name) for name in expected} == expected
        assert {path.name for path in store.folder.iterdir()} == {
            "manifest.json",
            *store.kept_files(),
        }
        assert bool(manifest.blocks) == bool(expected)


@pytest.mark.parametrize("retention", ["exact", "overwrite"])
def test_a_later_task_has_the_block_plus_its_delta(tmp_path, retention):
    store = ParameterStore(tmp_path)
    first, second = commit(store, "a", retention), commit(store, "b", retention, cell="gcn/max/elu")
    old, total = dense(first.deltas[0].block), dense(first.deltas[0].block) + dense(second.deltas[0].block)
    np.testing.assert_array_equal(dense(store.member("b", "network").blocks[0]), total)
    np.testing.assert_array_equal(
        dense(store.member("a", "network").blocks[0]), old if retention == "exact" else total
    )


@pytest.mark.parametrize(
    ("sharing", "expected"), [("all", "other"), ("aggregation", "akin"), ("cell", "same"), ("none", None)]
)
def test_each_strategy_takes_the_newest_block_that_it_allows(tmp_path, sharing, expected):
    store = ParameterStore(tmp_path)
    for name, cell in {"same": "gat/max/relu", "akin": "gat/max/elu", "other": "gat/mlp/relu"}.items():
        commit(store, name, cell=cell)
    commit(store, "foreign", cell="gat/max/relu", encoder="another/encoder")
    reference = (
        trained(store, "new", cell="gat/max/relu", sharing=sharing).members["network"].deltas[0].reference
    )
    assert (reference and store.manifest().blocks[reference].task) == expected


def test_chains_of_deltas_stay_short(tmp_path):
    store = ParameterStore(tmp_path)
    for number in range(8):
        commit(store, str(number), depth=2)
    manifest = store.manifest()
    assert [len(manifest.lineage(task.blocks[0])) for task in manifest.tasks] == [1, 2, 3, 3, 3, 3, 3, 3]


def test_forget_says_which_tasks_keep_its_blocks(tmp_path):
    store = ParameterStore(tmp_path)
    for name, sharing in {"a": "all", "b": "all", "c": "none"}.items():
        commit(store, name, sharing=sharing)
    assert (store.forget("a"), store.forget("c")) == (["b"], [])
    with pytest.raises(InputError, match="no task 'd'; it has b"):
        store.forget("d")


def test_a_repeated_commit_is_made_once_and_a_stale_one_is_refused(tmp_path):
    store = ParameterStore(tmp_path)
    commit(store, "a", "overwrite")
    task, change = trained(store, "b"), Change(what="learn")
    store.commit(task, "overwrite", 2, change)
    before = contents(store, "b")
    store.commit(task, "overwrite", 2, change)
    assert (store.manifest().generation, contents(store, "b")) == (2, before)
    with pytest.raises(MscglError, match="changed while c was being learned"):
        store.commit(trained(store, "c"), "exact", 2, change)


@given(st.integers(0, 6), st.floats(0, 0.999), st.sampled_from([None, 1, 32, 255]))
def test_a_cut_or_flipped_file_is_named(tmp_path_factory, which, place, flip):
    store = ParameterStore(tmp_path_factory.mktemp("store"))
    commit(store, "a")
    path = sorted(store.folder.iterdir())[which]
    content = bytearray(path.read_bytes())
    at = int(place * (len(content) - 1))
    if flip is None:
        del content[at:]
    else:
        content[at] ^= flip
    path.write_bytes(content)
    with pytest.raises(StoreError, match=path.name):
        store.verify()


def test_a_lost_manifest_is_not_taken_for_an_empty_store(tmp_path):
    commit(ParameterStore(tmp_path), "a")
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(StoreError, match=r"manifest\.json is missing"):
        commit(ParameterStore(tmp_path), "b")
    assert len(list(tmp_path.iterdir())) == 6


def test_a_newer_format_is_named(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(StoreError, match="store format 4, and this mscgl reads up to format 3"):
        ParameterStore(tmp_path).manifest()


def test_undo_returns_to_before_the_whole_command_and_never_further_to_nothing(tmp_path):
    store, change = ParameterStore(tmp_path), Change(what="learn")
    commit(store, "a", "overwrite")
    before = contents(store, "a")
    for name in "bac":
        commit(store, name, "overwrite", change)
    assert store.undo() == "learn"
    assert (store.manifest().names, contents(store, "a")) == (["a"], before)
    with pytest.raises(InputError, match="nothing to undo"):
        store.undo()


def test_ten_earlier_versions_are_kept_and_an_undo_can_be_taken_back(tmp_path):
    store, held = ParameterStore(tmp_path), {}
    for version in range(1, 14):
        commit(store, f"task {version}")
        held[version] = store.manifest().tasks
    assert [one.version for one in store.versions()] == list(range(3, 14))
    for to, expected in [(None, 12), (None, 11), (4, 4), (13, 13)]:
        store.undo(to)
        assert ParameterStore(tmp_path).manifest().tasks == held[expected]
        store.verify()
    with pytest.raises(InputError, match="no version 2; the run keeps 3, 4, 5"):
        store.undo(2)


def test_erasing_reaches_every_version_and_leaves_the_other_tasks_in_them(tmp_path):
    store = ParameterStore(tmp_path)
    commit(store, "a", sharing="none")
    own = {store.manifest().task("a").members["network"].file.name, *store.manifest().teachers}
    for name in "bc":
        commit(store, name, sharing="none")
    store.forget("a")
    commit(store, "d", sharing="none")
    store.forget("a", erase=True)
    assert not own & {path.name for path in tmp_path.iterdir()}
    store.undo(2)
    assert store.manifest().names == ["b"]
    store.verify()


def test_a_forgotten_task_can_come_back_until_it_is_erased(tmp_path):
    store = ParameterStore(tmp_path)
    commit(store, "a")
    store.forget("a")
    store.undo()
    assert store.manifest().names == ["a"]
    store.forget("a")
    store.forget("a", erase=True)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


@pytest.mark.parametrize(
    ("new", "inherits", "seen"),
    [
        ((7, 8, 9), True, []),
        ((2, 8, 9), True, [0]),
        ((7, 3, 3), True, []),
        ((7, 2, 9), True, []),
        ((7, 1, 9), False, []),
        ((7, 8, 1), False, []),
    ],
)
def test_nothing_is_inherited_that_was_trained_on_a_held_out_row_even_through_an_heir(
    tmp_path, new, inherits, seen
):
    store = ParameterStore(tmp_path)
    commit(store, "a", contents=(1, 2, 3))
    commit(store, "b", contents=(4, 5, 6))
    store.forget("a", erase=True)
    manifest, trained_on, _ = store.inheritance("c", rows(*new))
    assert (bool(manifest.blocks), np.flatnonzero(trained_on).tolist()) == (inherits, seen)
