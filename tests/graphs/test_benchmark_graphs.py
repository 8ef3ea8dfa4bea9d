"""Benchmark graphs, from .npz files and as PyG `Data`."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data
from typer.testing import CliRunner

from mscgl.base.errors import InputError
from mscgl.cli.importing import app
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.features import EncoderSettings, encode_graph, encode_task
from mscgl.graphs.folders.reading import read_stream
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.importers import npz
from mscgl.graphs.importers.pyg import read_data, read_data_graph
from mscgl.importing import import_npz
from tests.streams import write_task

FEATURES = np.arange(120, dtype=np.float32).reshape(40, 3)


def write_npz(path, **changes):
    """A path of 40 nodes, in five classes of 8 neighbours."""
    arrays = {"labels": np.arange(40) // 8, "class_names": np.array(list("abcde"))}
    for name, dense in (("adj", np.eye(40, k=1)), ("attr", FEATURES)):
        matrix = sparse.csr_array(dense)
        arrays |= {f"{name}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez_compressed(
        path, **{key: value for key, value in (arrays | changes).items() if value is not None}
    )
    return path


def test_classes_are_grouped_into_tasks_and_none_is_lost(tmp_path):
    result = CliRunner().invoke(
        app, ["npz", str(write_npz(tmp_path / "g.npz")), "--out", str(tmp_path / "out")]
    )
    first, second = read_stream(tmp_path / "out", DataSettings(), 0)
    assert (first.name, second.split.classes) == ("1-g-a+b", ("c", "d", "e"))
    assert second.ids == [str(at) for at in range(16, 40)]
    assert np.array_equal(second.ready["features"], FEATURES[16:])
    assert second.edges.T.tolist() == [[at, at + 1] for at in range(23)]
    assert "added to the last task: 'e'" in result.output
    assert "left out 1 edge to nodes outside the task" in result.output


def test_between_tasks_keeps_the_whole_graph_and_only_the_tasks_labels(tmp_path):
    imported = import_npz(
        write_npz(tmp_path / "g.npz"), tmp_path / "out", classes_per_task=3, between_tasks=True
    )
    tasks = read_stream(imported, DataSettings(), 0)
    assert [(len(task.ids), task.edges.shape[1]) for task in tasks] == [(40, 39)] * 2
    assert tasks[1].split.class_counts == {"d": 8, "e": 8}


def test_pickled_names_are_not_loaded(tmp_path):
    path = write_npz(tmp_path / "g.npz", class_names=np.array(list("abcde"), object), extra=np.array({}))
    imported = import_npz(path, tmp_path / "out")
    assert imported.tasks[0].classes == {"0": 8, "1": 8}
    assert "`class_names` is pickled" in imported.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "has no `labels`"),
        ({"adj_data": None}, "has no adj_data"),
        ({"labels": np.zeros(39, int)}, "39 labels, but adjacency"),
        ({"labels": np.zeros(40, int)}, "one class only"),
        ({"labels": np.zeros(40, object)}, "allow_pickle=False"),
        ({"adj_indices": np.full(39, 40)}, "cannot be read as a graph"),
        ({"attr_data": np.full(119, np.nan)}, "row 0: a feature is NaN"),
        ({"attr_shape": np.array([40, 10**9])}, "features .* past the limit"),
        ({"padding": np.zeros(2**18)}, "unpacks to 2 MiB"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, monkeypatch, changes, message):
    monkeypatch.setattr(npz, "MAX_UNPACKED", 2**20)
    with pytest.raises(InputError, match=f"g.npz.*{message}"):
        import_npz(write_npz(tmp_path / "g.npz", **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def data(**changes):
    edges = torch.tensor([[0, 1, 2, 3], [1, 0, 2, 0]])
    return Data(**{"x": torch.tensor(FEATURES), "y": torch.arange(40) % 2, "edge_index": edges} | changes)


def test_data_objects_equal_the_folder_with_the_same_content(tmp_path):
    (folder,) = read_stream(write_task(tmp_path, nodes=40, split=False), DataSettings(directed=False), 3)
    same = Data(
        edge_index=torch.tensor(folder.edges).flip(0),
        y=torch.arange(40)[:, None] % 2,
        ids=folder.ids,
        class_names=["c0", "c1"],
        **{f"x_{name}": torch.tensor(features) for name, features in folder.ready.items()},
    )
    (task,) = read_data([same], 3, directed=False)
    assert (task.name, task.fingerprint) == ("task-1", folder.fingerprint)
    assert np.array_equal(task.split.test_nodes, folder.split.test_nodes)


def test_masks_give_the_split_and_negative_labels_are_none():
    at = torch.arange(40)
    masks = {"train_mask": at < 10, "val_mask": (at >= 10) & (at < 14), "test_mask": at >= 30}
    (raw,) = read_data([data(y=torch.where(at < 2, -1, at % 2 + 5), name="books", **masks)], 0)
    task = encode_task(raw, EncoderSettings())
    assert (task.training.name, task.training.classes) == ("books", ("5", "6"))
    assert (task.training.train.nodes.tolist(), task.test_nodes[0]) == (list(range(2, 10)), 30)
    raw = read_data_graph(data(y=None, x=torch.ones(40, 2, dtype=torch.bfloat16, requires_grad=True)))
    graph = encode_graph(raw, dict.fromkeys(raw.ready, Source()), EncoderSettings())
    assert graph.edges.tolist() == [[0, 0], [1, 3]]
    assert graph.modalities["features"].features.sum() == 80


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None, "edge_index": None}, "has no features"),
        ({"x": torch.full((40, 1), torch.nan)}, "x, row 0: holds NaN"),
        ({"x_text": torch.ones(39, 1)}, "one row a node"),
        ({"y": torch.tensor([1])}, "one label for each of 40 nodes"),
        ({"number": torch.ones(3)}, "3 values for 40"),
        ({"edge_index": torch.tensor([[0], [40]])}, r"column 0: \[0, 40\] is outside"),
        ({"train_mask": torch.ones(40), "test_mask": torch.ones(40)}, "in another mask too"),
    ],
)
def test_bad_data_names_its_task_and_attribute(changes, message):
    with pytest.raises(InputError, match=f"task-2.*{message}"):
        read_data([data(), data(**changes)], 0)


def test_edge_types_are_kinds_and_only_given_ids_are_the_users():
    (task,) = read_data([data(edge_type=torch.tensor([0, 0, 1, 7]))], 0)
    assert {kind: edges.tolist() for kind, edges in task.links.by_kind.items()} == {
        "0": [[0], [1]],
        "7": [[0], [3]],
    }
    graph = read_data_graph(data(ids=list(range(100, 140))))
    assert (task.own_ids, graph.own_ids, graph.labels[:3]) == (False, True, ["0", "1", "0"])


def test_an_unnamed_graph_keeps_its_name_and_another_gets_a_free_one():
    a, b, c = (data(x=torch.tensor(FEATURES) + shift) for shift in range(3))
    taken = {task.name: task.fingerprint for task in read_data([a, b], 0)}

    def numbers(*graphs):
        return [int(task.name.removeprefix("task-")) for task in read_data(graphs, 0, taken)]

    assert (numbers(c), numbers(b), numbers(c, b, a), numbers(a, b, c)) == ([3], [2], [3, 2, 1], [1, 2, 3])
    assert numbers(a, c) == [1, 2]


def test_a_datas_group_gives_its_families():
    assert read_data_graph(data(group=torch.tensor([3, 3, -1, 0] * 10))).group_names[:4] == [
        "3",
        "3",
        "",
        "0",
    ]
    with pytest.raises(InputError, match="group: expected one for each of 40 nodes"):
        read_data_graph(data(group=["a"]))


def test_a_datas_unused_attributes_are_named():
    (task,) = read_data([data(pos=torch.ones(3), edge_attr=torch.ones(3, 2), time=torch.ones(40))], 0)
    assert "attributes not used: 'edge_attr', 'pos'" in task.notes
