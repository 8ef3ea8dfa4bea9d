import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mscgl.base.errors import InputError
from mscgl.graphs.data.splits import NONE, TEST, TRAIN
from mscgl.graphs.folders.reading import DataSettings, read_graph
from mscgl.graphs.folders.recipe import Recipe, stream_recipes
from mscgl.graphs.importers.rows import read_rows
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.importing import import_table
from tests.links import loose

SHOP = Recipe(id="sku", task="department", label="kind", split="split", text=("title",), columns=("price",))
RECIPES = {
    "Home": SHOP.changed(task_values=["Home"]),
    "C#": SHOP.changed(task_values=["C#"]),
    "Films": Recipe(id="sku", label="genre", text=("plot",), task_values=("Films",)),
}


def read(table, recipes=RECIPES, **options):
    return read_rows(
        pd.DataFrame(table) if isinstance(table, dict) else table, recipes, ImportSettings(), **options
    )


def offered(rows):
    return {name: positions.tolist() for name, (positions, _) in rows.graphs.items()}


def png(shade):
    Image.new("L", (8, 8), shade).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_rows_go_to_the_task_that_they_name_or_to_all_that_can_read_them():
    table = {"SKU": [1.0, 2.0, 3.0], "title": ["a", "b", "c"], "department": ["c#", None, "HOME "]}
    rows = read(table)
    assert (rows.ids, rows.named, offered(rows)) == (["1", "2", "3"], True, {"Home": [1, 2], "C#": [0, 1]})
    assert rows.graphs["Home"][1].columns == {"price": ["", ""]}
    assert "no column 'price', so its cells count as empty" in rows.notes
    assert offered(read(table, task="Home")) == {"Home": [0, 1, 2]}
    rows = read(table, any_task=True)
    assert (rows.named, offered(rows)) == (False, {"Home": [0, 1, 2], "C#": [0, 1, 2]})
    assert rows.graphs["Home"][1] is rows.graphs["C#"][1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"title": ["a", "b"], "department": ["Home", "C"]}, "row 2: the run has no task 'C'"),
        ({"title": ["a"], "department": ["Films"]}, "no column 'plot', which the task Films reads"),
        ({"sku": ["a"], "name": ["b"]}, "no column 'title' or 'plot'; found 'sku', 'name'"),
        ({"title": []}, "no rows"),
    ],
)
def test_rows_that_no_task_can_read_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        read(table)


def test_every_row_has_its_place_unless_it_continues_another():
    table = {
        "sku": ["a", "a", "b", "b", None, "c"],
        "title": ["mug", None, "lamp", "lamp", None, "<p>pot</p>"],
        "price": [None, 2.5, 1, 1, None, 3],
        "kind": ["Mugs", None, "#N/A", "#N/A", None, "Pots"],
        "split": ["train", None, "?", "test", None, "test"],
    }
    rows = read(table, task="Home")
    graph = rows.graphs["Home"][1]
    assert (rows.ids, graph.own_ids) == (["a", "b", "b", "5", "c"], False)
    assert graph.to_encode["text"].values == ["mug", "lamp", "lamp", "", "pot"]
    assert graph.columns == {"price": ["2.5", "1", "1", "", "3"]}
    assert (graph.labels, graph.parts.tolist()) == (
        ["Mugs", "", "", "", "Pots"],
        [TRAIN, TEST, TEST, NONE, TEST],
    )


def test_one_id_in_two_tasks_is_two_rows():
    table = {"sku": ["a", "a"], "title": ["mug", "book"], "department": ["Home", "C#"], "kind": ["Mugs", ""]}
    assert offered(read(table)) == {"Home": [0], "C#": [1]}


def test_a_task_without_ids_echoes_those_of_a_table_but_does_not_match_by_them():
    recipes = {"t": Recipe(text=("title",))}
    rows = read({"id": ["x", "x"], "title": ["mug", ""]}, recipes)
    assert (rows.ids, rows.graphs["t"][1].own_ids) == (["x", "x"], False)
    with pytest.raises(InputError, match="edges name rows by their ids"):
        read({"title": ["mug", "cup"]}, recipes, edges=pd.DataFrame({"source": [1], "target": [2]}))


def test_only_the_users_own_links_join_new_rows():
    recipe = Recipe(
        id="sku", text=("title",), link_by=("brand",), nearest=True, sources={"text": {"encoder": "x"}}
    )
    table = {"sku": list("abcd"), "title": ["mug"] * 4, "brand": ["Oru", "N/A", " ORU", "N/A"]}
    edges = pd.DataFrame({"source": ["b", "old", "x"], "target": ["d", "c", "y"], "kind": "seen"})
    graph = read(table, {"t": recipe}, edges=edges).graphs["t"][1]
    assert {kind: pairs.T.tolist() for kind, pairs in graph.links.by_kind.items()} == {
        "brand": [[0, 2]],
        "seen": [[1, 3]],
    }
    assert (graph.groups, loose(graph)) == ({"brand": ["oru", "", "oru", ""]}, [(2, "old", "seen")])
    assert graph.edges.T.tolist() == [[0, 2], [1, 3]]


def test_a_server_takes_pictures_as_bytes_and_opens_nothing(tmp_path, shop):
    (tmp_path / "a.png").write_bytes(png(1))
    recipes = {"t": Recipe(image="photo", download=True, pictures=str(tmp_path))}
    sent = read({"photo": [png(1), None]}, recipes, open_paths=False).graphs["t"][1].to_encode["image"]
    assert sent.values == [png(1), ""]
    assert sent.keys[:1] == read({"photo": ["a.png"]}, recipes).graphs["t"][1].to_encode["image"].keys
    for cell in (str(tmp_path / "a.png"), shop.url + "/grey/1.png"):
        with pytest.raises(InputError, match="must hold the picture itself"):
            read({"photo": [cell]}, recipes, open_paths=False)
    assert not shop.requests


def test_a_table_is_read_as_its_import_was(tmp_path):
    table = pd.DataFrame({"sku": [f"{at:02}" for at in range(16)], "department": ["A / B", "C#"] * 8})
    table = table.assign(
        title="Salt &amp; pepper", brand=list("xxyyzzxx") * 2, price="=1", kind=list("aabb") * 4
    )
    table.to_csv(tmp_path / "a.csv")
    options = {"id": "sku", "task": "department", "label": "kind", "text": "title", "link_by": "brand"}
    imported = import_table(tmp_path / "a.csv", tmp_path / "out", columns=["price", "brand"], **options)
    rows = read(tmp_path / "a.csv", stream_recipes(imported.stream))
    assert list(rows.graphs) == ["A-B", "C#"]
    for name, (_, graph) in rows.graphs.items():
        stored = read_graph(imported.stream / name, DataSettings())
        for field in ("ids", "to_encode", "columns", "groups", "labels"):
            assert getattr(graph, field) == getattr(stored, field)
        assert np.array_equal(graph.links.by_kind["brand"], stored.links.by_kind["brand"])


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.text("a<>/p&; ", max_size=9), st.sampled_from([None, 1.0, 2.5])), min_size=1, max_size=5
    )
)
def test_a_row_is_read_the_same_alone_and_in_any_batch(cells):
    def inputs(some):
        graph = read(pd.DataFrame(some, columns=["title", "price"]), task="Home").graphs["Home"][1]
        return list(zip(graph.to_encode["text"].values, graph.columns["price"], strict=True))

    assert inputs(cells) == [inputs([row])[0] for row in cells]


def test_a_group_is_kept_from_the_import_to_later_rows_and_is_no_input(tmp_path):
    table = pd.DataFrame({"title": list("abcdefgh"), "kind": list("xxxxyyyy"), "group": "Kitchen"})
    table["model"] = ["M1", "m1", "N/A", None, 7, 7.0, "M2", "M3"]
    group_names = ["m1", "m1", "", "", "7", "7", "m2", "m3"]
    (task,) = import_table(table, tmp_path / "a", label="kind", text="title", group="model").tasks
    stored, recipes = read_graph(task.folder, DataSettings()), stream_recipes(task.folder)
    assert (stored.group_names, stored.columns, stored.edges.size) == (group_names, {}, 0)
    assert read(table, recipes).graphs["table"][1].group_names == group_names
    later = read(table[["title"]], recipes)
    assert (later.graphs["table"][1].group_names, later.notes) == (None, [])
    (task,) = import_table(table, tmp_path / "b", label="kind", text="title").tasks
    assert read_graph(task.folder, DataSettings()).group_names is None


@pytest.mark.parametrize(
    ("columns", "group_names"),
    [({}, ["x", "y"]), ({"group": "model"}, ["m", "m"]), ({"label": "group"}, None), ({"group": ""}, None)],
)
def test_a_folders_group_column_is_read_unless_it_has_another_use(tmp_path, columns, group_names):
    (tmp_path / "nodes.csv").write_text("id,text,group,model\n1,a,x,m\n2,b,y,m\n")
    assert read_graph(tmp_path, DataSettings(columns=columns)).group_names == group_names


@pytest.mark.parametrize(
    "own",
    [
        {"text": ("title", "details")},
        {"text": ("label",), "encoding": "cp1252", "header_rows": 2},
        {"id": "1", "task": None, "label": "3", "text": ("2",)},
    ],
)
def test_our_own_headers_are_read_for_any_task(tmp_path, own):
    (tmp_path / "doubts.csv").write_text(
        "id,task,label,suggestion,confidence,text,price\na,A-B,Mugs,Pots,0.9,café,2\nb,C,Pots,Mugs,0.8,pot,\n"
    )
    recipes = {
        name: SHOP.changed(task_values=[value], **own) for name, value in [("A-B", "A / B"), ("C", "C")]
    }
    rows = read(tmp_path / "doubts.csv", recipes, learning=True)
    graph = rows.graphs["A-B"][1]
    assert (offered(rows), graph.ids, graph.labels) == ({"A-B": [0], "C": [1]}, ["a"], ["Mugs"])
    assert (graph.to_encode["text"].values, graph.columns, graph.own_ids) == (
        ["café"],
        {"price": ["2"]},
        True,
    )


def test_ids_and_labels_are_enough_to_learn_from_but_not_to_answer():
    table = {"sku": ["a", "b"], "kind": ["Mugs", "Pots"], "task": ["to do", "done"]}
    graph = read(table, task="Home", learning=True).graphs["Home"][1]
    assert (graph.ids, graph.labels, graph.to_encode["text"].values) == (
        ["a", "b"],
        ["Mugs", "Pots"],
        ["", ""],
    )
    assert offered(read(table, learning=True)) == {"Home": [0, 1], "C#": [0, 1]}
    with pytest.raises(InputError, match="no column 'title'"):
        read(table, task="Home")


def test_a_row_with_no_id_does_not_turn_corrections_into_new_rows():
    table = {"sku": [None, "a"], "title": ["Spring range", "mug"], "kind": [None, "Mugs"]}
    assert read(table, task="Home", learning=True).graphs["Home"][1].own_ids
    with pytest.raises(InputError, match="row 1: the id is empty"):
        read(table | {"kind": ["Pots", "Mugs"]}, task="Home", learning=True)
