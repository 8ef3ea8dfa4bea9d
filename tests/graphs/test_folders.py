import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl import demo_data
from mscgl.base.errors import InputError
from mscgl.graphs.data.links import undirected
from mscgl.graphs.data.listing import find_ids
from mscgl.graphs.data.splits import NONE, TEST, TRAIN
from mscgl.graphs.folders.reading import read_graph, read_stream, read_task
from mscgl.graphs.folders.recipe import MARK, Recipe
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.folders.streams import task_folders
from mscgl.graphs.tables import TEXT
from tests.links import loose
from tests.streams import write_stream, write_task

NODES = "id,text,label,split\n1,a,x,train\n2,é,y,train\n3,c,x,val\n4,d,y,test\n12,e,,\n"
EDGES = "source,target\n1,2\n3,12\n"


def folder_with(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, content in ({"nodes": NODES, "edges": EDGES} | files).items():
        if isinstance(content, str):
            (folder / f"{name}.csv").write_text(content)
        else:
            np.save(folder / f"{name}.npy", content)
    return folder


def read(folder, **settings):
    return read_task(folder, DataSettings(**settings), 0)


def test_a_task_is_read_as_written(tmp_path):
    task = read(folder_with(tmp_path / "shoes", sound=np.ones((5, 3))))
    assert (task.name, task.ids) == ("shoes", ["1", "2", "3", "4", "12"])
    assert task.edges.tolist() == [[0, 2], [1, 4]]
    assert task.modalities == {"sound": (3, 0), "text": (None, 0)}
    assert task.split.sizes == {"train": 2, "val": 1, "test": 1}
    assert task.split.class_counts == {"x": 2, "y": 2}


@pytest.mark.parametrize(
    "files",
    [
        {"nodes": NODES.replace("train", " Train").replace(",val", ",validation").replace(",", ";")},
        {"nodes": NODES.replace("\n12,", "\n\n12.0,")},
        {"nodes": NODES.replace("1,a,x", "1,a,x ")},
        {"nodes": NODES.replace("é", "e\u0301")},
        {"edges": "Target,Source,weight\n2.0,1.0,1\n1,2,1\n12.0,3,1\n3,12,1\n4,4,1\n"},
    ],
)
def test_the_fingerprint_ignores_the_path_the_seed_and_the_way_of_saving(tmp_path, files):
    saved = read_task(folder_with(tmp_path / "b", **files), DataSettings(), seed=5)
    assert saved.fingerprint == read(folder_with(tmp_path / "a")).fingerprint


def test_the_fingerprint_follows_every_part_of_the_content(tmp_path):
    folder = write_task(tmp_path, nodes=16, raw=("text", "image"), widths={"sound": 2})
    seen = {read(folder).fingerprint}
    nodes = folder / "nodes.csv"
    for change in (
        lambda: nodes.write_text(nodes.read_text().replace("c0,test", "c1,test", 1)),
        lambda: nodes.write_text(nodes.read_text().replace("test", "val", 1)),
        lambda: nodes.write_text(nodes.read_text().replace("n3,", "n3,very ")),
        lambda: shutil.copy(folder / "pictures/0.png", folder / "pictures/1.png"),
        lambda: np.save(folder / "sound.npy", np.load(folder / "sound.npy")[::-1]),
        lambda: (folder / "edges.csv").unlink(),
        lambda: nodes.write_text(nodes.read_text().replace("n3,", "m3,")),
    ):
        change()
        seen.add(read(folder).fingerprint)
    assert len(seen) == 8


def with_value(value):
    features = np.zeros((5, 2))
    features[3, 1] = value
    return features


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES.replace("id,", "sku,")}, "nodes.csv: no column 'id'.*data.columns.id"),
        ({"nodes": NODES.replace("label", "genre")}, "nodes.csv: no column 'label'.*'genre'"),
        (
            {"nodes": NODES.replace("text", "title"), "edges": ""},
            "nodes.csv: the nodes have no features.*'title'",
        ),
        ({"nodes": NODES + "\n2,f,x,\n"}, "nodes.csv, row 8: duplicate id '2', first used in row 3"),
        ({"nodes": NODES + ",f,x,\n"}, "nodes.csv, row 7: the id is empty"),
        ({"nodes": NODES.replace("test", "holdout")}, "nodes.csv, row 5: split 'holdout' is not"),
        ({"nodes": NODES.replace(",y,", ",x,")}, "nodes.csv: one class only, 'x'"),
        ({"nodes": "id,text,label\n"}, "nodes.csv: has a header and no rows"),
        ({"edges": EDGES + "1,007\n"}, "edges.csv, row 4: target '007' is not the id of any node"),
        ({"edges": EDGES + ",1\n"}, "edges.csv, row 4: source is empty"),
        ({"edges": "n,a,b\n1,3,4\n"}, "edges.csv: no column 'source' or 'target'.*data.columns.source"),
        ({"f": np.zeros((4, 2))}, "f.npy: has 4 rows, but nodes.csv has 5"),
        ({"f": with_value(np.nan)}, r"f.npy, row 3: id '4' \(nodes.csv row 5\) holds NaN in column 1"),
        ({"f": with_value(-np.inf)}, "f.npy, row 3: .* holds -inf"),
        ({"f": with_value(1e300)}, r"f.npy, row 3: .* holds 1e\+300"),
        ({"f": np.zeros(5)}, r"f.npy: has shape \(5,\)"),
        ({"f": np.full((5, 1), "a")}, "f.npy: holds str"),
        ({"f": np.full((5, 1), None)}, "f.npy: holds object"),
    ],
)
def test_bad_input_names_the_file_the_row_and_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(folder_with(tmp_path, **files))


def test_all_problems_of_all_tasks_come_together_and_are_capped(tmp_path):
    folder_with(tmp_path / "a", nodes=NODES + "1,f,x,\n", edges=EDGES + "1,9\n" * 500, f=np.zeros((1, 1)))
    folder_with(tmp_path / "b", nodes=NODES.replace(",y,", ",x,"))
    (folder_with(tmp_path / "c") / "nodes.csv").rename(tmp_path / "c/node.csv")
    with pytest.raises(InputError) as error:
        read_stream(tmp_path, DataSettings(), 0)
    for cause in ("duplicate id", "480 more rows", "has 1 row,", "one class only", "c: no nodes.csv"):
        assert cause in str(error.value)
    assert len(str(error.value).splitlines()) == 25


def test_tasks_come_in_natural_order_and_other_folders_are_passed_over(tmp_path):
    for name in ("10-x", "2-x", "B", "a", ".hidden"):
        folder_with(tmp_path / name)
    (tmp_path / "pictures").mkdir()
    (tmp_path / "run/store").mkdir(parents=True)
    (tmp_path / "run/predictions.csv").touch()
    assert [folder.name for folder in task_folders(tmp_path)] == ["2-x", "10-x", "a", "B"]
    assert task_folders(tmp_path / "a") == [tmp_path / "a"]
    for path, message in (("pictures", "no nodes.csv here"), ("a/nodes.csv", "is a file"), ("z", "no such")):
        with pytest.raises(InputError, match=message):
            task_folders(tmp_path / path)


def test_a_stream_that_an_import_left_half_moved_is_refused(tmp_path):
    folder_with(tmp_path / "a")
    (tmp_path / ".arriving").mkdir()
    with pytest.raises(InputError, match="interrupted; run the import again"):
        task_folders(tmp_path)


def test_a_name_too_long_for_the_runs_folders_is_refused(tmp_path):
    assert read(folder_with(tmp_path / ("é" * 120))).name == "é" * 120
    with pytest.raises(InputError, match="up to 240 bytes"):
        read(folder_with(tmp_path / ("é" * 125)))


def test_other_column_names_are_mapped(tmp_path):
    files = {"nodes": NODES.replace("id,text,label", "SKU,Title,genre"), "edges": "from,to\n1,2\n3,12\n"}
    columns = {"id": "sku", "text": "title", "label": "genre", "source": "from", "target": "to"}
    mapped = read(folder_with(tmp_path / "a", **files), columns=columns)
    assert mapped.fingerprint == read(folder_with(tmp_path / "b")).fingerprint


@pytest.mark.parametrize("edges", ["", "source,target\n", "source,target", "source,target\n1,1\n"])
def test_a_task_needs_no_edges(tmp_path, edges):
    assert read(folder_with(tmp_path, edges=edges)).edges.shape == (2, 0)


def test_an_edges_file_that_would_not_be_read_is_an_error(tmp_path):
    (folder_with(tmp_path) / "edges.csv").rename(tmp_path / "edges.txt")
    with pytest.raises(InputError, match=r"edges\.txt: edges are read from"):
        read(tmp_path)


def test_gaps_are_counted_and_bad_pictures_stop_the_task_unless_allowed(tmp_path):
    folder = write_task(tmp_path, nodes=16, raw=("text", "image"))
    nodes = pd.read_csv(folder / "nodes.csv")
    nodes.loc[0, "text"], nodes.loc[1, "image"], nodes.loc[2, "image"] = " ", "", r"pictures\2.png"
    nodes.to_csv(folder / "nodes.csv", index=False)
    assert read(folder).modalities == {"image": (None, 1), "text": (None, 1)}
    (folder / "pictures/4.png").unlink()
    (folder / "pictures/5.png").write_bytes((folder / "pictures/5.png").read_bytes()[:200])
    with pytest.raises(
        InputError, match=r"row 6: picture 'pictures/4.png' does not exist\n.*row 7: .*damaged"
    ):
        read(folder)
    task = read(folder, unreadable_pictures_as_missing=True)
    assert np.flatnonzero(task.to_encode["image"].missing).tolist() == [1, 4, 5]
    assert "no picture for 3 of 16 nodes" in task.notes


def test_labels_and_the_split_never_stop_a_prediction(tmp_path):
    folder = folder_with(tmp_path, nodes="id,text,label,Label,split\n1,a,x,x,nonsense\n", edges="")
    graph = read_graph(folder, DataSettings())
    assert (graph.ids, graph.labels, graph.parts) == (["1"], None, None)
    graph = read_graph(folder_with(tmp_path, nodes=NODES.replace("val", "holdout")), DataSettings())
    assert (graph.labels, graph.parts.tolist()) == (
        ["x", "y", "x", "y", ""],
        [TRAIN, TRAIN, TEST, TEST, NONE],
    )


PRICED = "id,column:Price,brand,link:shop,label\n1,2.5,a,s,x\n2,,b,s,y\n3,4,a,,x\n12,5,,t,y\n"


def test_marked_and_named_columns_are_inputs_and_enough_to_learn_from(tmp_path):
    task = read(folder_with(tmp_path, nodes=PRICED))
    assert (task.columns, task.groups) == ({"Price": ["2.5", "", "4", "5"]}, {"shop": ["s", "s", "", "t"]})
    assert "columns not used: 'brand'" in task.notes
    more = read(tmp_path, columns={"inputs": ["brand"]})
    assert more.columns == task.columns | {"brand": ["a", "b", "a", ""]}
    changed = read(folder_with(tmp_path, nodes=PRICED.replace("2.5", "2.6")))
    assert len({task.fingerprint, more.fingerprint, changed.fingerprint}) == 3
    with pytest.raises(InputError, match="no column 'bland', which"):
        read(tmp_path, columns={"inputs": "bland"})
    with pytest.raises(ValueError, match="labels cannot be among the inputs"):
        read(tmp_path, columns={"label": "brand", "inputs": ["Brand"]})


@pytest.mark.parametrize("header", ["Column:PRICE", "price"])
def test_an_input_is_read_under_the_name_that_was_asked_for(tmp_path, header):
    folder_with(tmp_path, nodes=PRICED.replace("column:Price", header))
    assert list(read_graph(tmp_path, DataSettings(columns={"inputs": ["Price"]})).columns) == ["Price"]


def test_a_marked_input_is_never_taken_for_the_labels(tmp_path):
    task = read(folder_with(tmp_path, nodes=PRICED.replace("column:Price", "column:label")))
    asked = DataSettings(columns={"label": "genre"})
    asked = asked.model_copy(update={"columns": asked.columns.model_copy(update={"inputs": ("label",)})})
    assert task.columns == read_graph(tmp_path, asked).columns == {"label": ["2.5", "", "4", "5"]}


def test_row_numbers_that_an_import_made_up_are_not_the_users_ids(tmp_path):
    assert read(folder_with(tmp_path)).own_ids
    (tmp_path / MARK).write_text(Recipe(id=None).model_dump_json())
    assert not read_graph(tmp_path, DataSettings()).own_ids


def test_pictures_may_be_inside_a_parquet_table(tmp_path):
    folder = write_task(tmp_path, nodes=16, raw=("image",))
    by_path, nodes = read(folder), pd.read_csv(folder / "nodes.csv")
    nodes["image"] = [(folder / cell).read_bytes() for cell in nodes["image"]]
    (folder / "nodes.csv").unlink()
    nodes.to_parquet(folder / "nodes.parquet")
    task = read(folder)
    assert (task.fingerprint, task.to_encode["image"].values) == (by_path.fingerprint, list(nodes["image"]))


def test_edges_are_kept_by_kind_and_the_released_fingerprint_stays(tmp_path):
    plain = read(folder_with(tmp_path))
    assert (plain.links.by_kind, plain.fingerprint) == ({}, "504980773cf328cda7b5403553d61279")
    task = read(folder_with(tmp_path, edges="source,target,Kind\n2,1,seen\n3,12,\n1,2,bought\n"))
    links = {kind: edges.tolist() for kind, edges in task.links.by_kind.items()}
    assert links == {"": [[2], [4]], "bought": [[0], [1]], "seen": [[0], [1]]}
    assert task.fingerprint != task.plainer[0] == plain.fingerprint
    assert read(folder_with(tmp_path, edges="source,target,kind\n1,2,\n3,12,\n")).links.by_kind == {}


def test_a_kind_takes_its_commonest_spelling(tmp_path):
    task = read(folder_with(tmp_path, edges="source,target,kind\n1,2,SEEN.\n2,3,seen\n3,4,seen\n"))
    assert {kind: edges.shape[1] for kind, edges in task.links.by_kind.items()} == {"seen": 3}


def test_rare_kinds_count_as_one_and_a_small_batch_is_read_under_the_tasks_kinds(tmp_path):
    common = "".join(f"1,2,k{at}\n" for at in range(8)) * 2
    task = read(folder_with(tmp_path, edges=f"source,target,kind\n{common}3,4,a\n3,12,b\n"))
    assert (len(task.links.kinds), task.links.by_kind[""].tolist()) == (9, [[2, 2], [3, 4]])
    graph = read_graph(folder_with(tmp_path, edges="source,target,kind\n1,2,K7\n3,4,a\n"), DataSettings())
    links = graph.links.read_as(task.links.kinds, task.links.reading).by_kind
    assert {kind: e.tolist() for kind, e in links.items() if e.size} == {"": [[2], [3]], "k7": [[0], [1]]}


def test_links_to_nodes_elsewhere_are_loose(tmp_path):
    folder_with(tmp_path, edges=EDGES + "old,2\nno,where\n", outside="source,target,kind\n3,far,seen\n")
    graph = read_graph(tmp_path, DataSettings(), loose=True)
    assert (graph.edges.tolist(), loose(graph)) == ([[0, 2], [1, 4]], [(1, "old", ""), (2, "far", "seen")])
    with pytest.raises(InputError, match="source 'old' is not the id of any node"):
        read_graph(tmp_path, DataSettings())


def test_a_task_split_again_keeps_the_recorded_parts(tmp_path):
    task = read(write_task(tmp_path, nodes=40, split=False))
    other = read_task(tmp_path, DataSettings(), 1)
    assert other.split.test_nodes.tolist() != task.split.test_nodes.tolist()
    again = other.resplit(task.split.parts, 1)
    assert (again.split.test_nodes.tolist(), again.notes) == (task.split.test_nodes.tolist(), task.notes)


def test_a_learned_task_has_its_own_settings_and_cannot_block_the_others(tmp_path):
    folder_with(tmp_path / "a", nodes=NODES.replace("text", "title"))
    folder_with(tmp_path / "b", nodes=NODES.replace("text", "image"))
    folder_with(tmp_path / "c")
    learned, notes = {"a": DataSettings(columns={"text": "title"}), "b": DataSettings()}, []
    assert [task.name for task in read_stream(tmp_path, DataSettings(), 0, learned, notes)] == ["a", "c"]
    assert re.fullmatch("b still answers .* picture 'a' does not exist", *notes)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_edges_become_the_sorted_set_of_unordered_pairs(pairs):
    edges = undirected(np.array(pairs, np.int32).reshape(-1, 2).T)
    assert list(map(tuple, edges.T.tolist())) == sorted({(min(p), max(p)) for p in pairs if p[0] != p[1]})


def test_ids_are_found_in_a_column_of_several_chunks_as_large_files_give():
    cells = pd.concat([pd.Series(chunk, dtype=TEXT) for chunk in (["b", "12.0"], ["c"])])
    assert find_ids(cells, pd.Series(["12", "b"])).tolist() == [1, 0, -1]


def test_reading_imports_no_torch(tmp_path):
    write_stream(tmp_path, 1, nodes=16, raw=("text", "image"))
    script = (
        "import sys, mscgl.importing; from mscgl.graphs.folders.reading import read_stream;"
        "from mscgl.graphs.folders.settings import DataSettings;"
        "read_stream(sys.argv[1], DataSettings(), 0); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_the_demo_is_three_clean_tasks_with_their_licence(tmp_path):
    tasks = read_stream(demo_data.unpack(tmp_path), DataSettings(), 0)
    assert [(len(task.ids), list(task.modalities), task.notes[1:]) for task in tasks] == [
        (nodes, ["image", "text"], []) for nodes in (360, 283, 317)
    ]
    assert all("each is held out whole" in task.notes[0] for task in tasks)
    assert "MIT License" in (tmp_path / "LICENSE.txt").read_text(encoding="utf-8")
